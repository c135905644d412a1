"""Publishing adapters with their evidence, and episodes as datasets."""

"""A training run: its settings, its stages, resuming and its summary."""

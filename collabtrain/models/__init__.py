"""Running a causal language model: loading it, sampling from it and scoring tokens with it."""

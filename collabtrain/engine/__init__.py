"""Tokens in, tokens and log-probabilities out: sampling and scoring over a prefix tree, or through vLLM."""

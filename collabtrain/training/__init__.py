"""Warm start and reinforcement learning, through TRL."""

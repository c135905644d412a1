"""Supervised training on demonstrations, before reinforcement learning."""

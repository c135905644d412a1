"""Resetting, stepping and observing many states of an environment at once."""

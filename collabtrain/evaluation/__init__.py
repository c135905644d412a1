"""Measuring collaboration: what is played, how it is summed up, and how it is shown."""

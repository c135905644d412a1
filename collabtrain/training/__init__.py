"""Rows in, an update by TRL out; adapters by role; checkpoints."""

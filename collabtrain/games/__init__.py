"""What a game is, what steps it, and how chat is read."""

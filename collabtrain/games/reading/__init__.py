"""What every game's referee shares: taking off the wrapping of a chat reply, and telling what it commits to."""

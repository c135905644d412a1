"""Running a user's own program, whose calls to an OpenAI client become the turns of an episode."""

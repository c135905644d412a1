"""Ask: one seat has a question, and the others have the notes that answer it."""

from collabenvs.ask.game import AskBack, DirectAsk, SpreadAsk, TwoHopAsk

LEVELS = (DirectAsk, TwoHopAsk, SpreadAsk, AskBack)

__all__ = ["LEVELS", "AskBack", "DirectAsk", "SpreadAsk", "TwoHopAsk"]

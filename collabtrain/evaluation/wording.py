"""Which of a level's two wordings an evaluation plays: the terse one of its warm start, or the one with the rules."""

from pathlib import Path

from collabtrain.errors import unknown
from collabtrain.games.game import Game
from collabtrain.players import Player
from collabtrain.records.files import PathLike, read_json
from collabtrain.records.folders import JOB

WORDINGS = ("auto", "full", "terse")


def worded(game: Game, wording: str, player: Player, output_dir: PathLike | None) -> Game:
    if wording not in WORDINGS:
        raise unknown("wording", wording, WORDINGS)
    if wording == "auto" and not game.prompts and not _began_terse(output_dir):
        wording = "full" if _needs_rules(player, game) else "terse"
    return game.explained() if wording == "full" else game


def _needs_rules(player: Player, game: Game) -> bool:
    """A person does, and so does a model unless it learnt the terse wording. A script reads no prompt."""
    described = player.describe()
    is_model = "sampling" in described.get("seats", [described])[0]
    return player.name == "human" or (is_model and "terse" not in player.learnt(game))


def _began_terse(output_dir: PathLike | None) -> bool:
    """The first release had no other wording, and its evaluations go on as they began."""
    job = Path(output_dir, JOB) if output_dir else None
    return job is not None and job.is_file() and "wording" not in read_json(job)

"""Which of a level's two wordings an evaluation plays: the terse one of its warm start, or the one with the rules."""

from pathlib import Path

from collabtrain.errors import unknown
from collabtrain.files import PathLike, read_json
from collabtrain.folders import JOB
from collabtrain.game import Game
from collabtrain.players import Player

WORDINGS = ("auto", "full", "terse")


def worded(game: Game, wording: str, player: Player, output_dir: PathLike | None) -> Game:
    if wording not in WORDINGS:
        raise unknown("wording", wording, WORDINGS)
    needs_rules = wording == "auto" and not game.prompts and _is_untrained(player) and not began_terse(output_dir)
    return game.explained() if wording == "full" or needs_rules else game


def _is_untrained(player: Player) -> bool:
    described = player.describe()
    first = described.get("seats", [described])[0]
    trained = any(map(first.get, ("adapter_sha256", "warm_start", "gap_origin")))
    return player.name == "human" or ("sampling" in first and not trained)


def began_terse(output_dir: PathLike | None) -> bool:
    """The first release had no other wording, and its evaluations go on as they began."""
    job = Path(output_dir, JOB) if output_dir else None
    return job is not None and job.is_file() and "wording" not in read_json(job)

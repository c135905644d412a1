"""The files of an output folder. Episodes are written as they finish, so that a job can go on after a kill."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from collabtrain.episode import Episode, episode_lines, read_episodes
from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.games.registry import address_of
from collabtrain.records import answers
from collabtrain.records.files import PathLike, read_json, write_text
from collabtrain.records.folders import JOB
from collabtrain.rollout import OVERFLOW

EPISODES = "episodes.jsonl"
RESULTS = "results.json"
SUMMARY = "summary.json"
MAX_EPISODES = 100_000
START_FOLDER = "start"  # a run's folder for its weights at step 0
CURVE = "curve.json"
_NEEDED = {
    RESULTS: ("game", "level", "game_args", "metric", "players", "settings", "scores", "details", "gap", "lead"),
    SUMMARY: ("stages", "gap_closed", "curve", "seed"),
    CURVE: ("curve", "metric"),
}


def read_outcome(folder: Path, *names: str) -> tuple[str, dict[str, Any]]:
    """The first of these files that the folder has, and its contents."""
    for name in names:
        if (folder / name).exists():
            record = read_json(folder / name)
            if missing := [key for key in _NEEDED[name] if key not in record]:
                raise UsageError(f"{folder / name} has no {missing[0]!r}. Run the command that wrote it again.")
            answers.recover_from(folder)  # its episodes cannot be replayed without them
            return name, record
    lacks = f"{folder} has no {' or '.join(names)}"
    if (folder / JOB).exists() and not any((folder / name).exists() for name in _NEEDED):
        raise UsageError(f"{lacks}, as its job has not finished. Let it finish, resume it, or leave it out.")
    raise UsageError(f"{lacks}. Name the --output_dir of a job that has finished.")


def by_short_name(folders: Sequence[PathLike]) -> dict[str, Path]:
    """By their own names, which give away no user's home folder, unless two share one."""
    paths = list(dict.fromkeys(map(Path, folders)))
    named = {path.resolve().name: path for path in paths}
    return named if len(named) == len(paths) else {str(path): path for path in paths}


def is_game_of(game: Game, address: str, level: str, game_args: Mapping[str, Any]) -> bool:
    """Whether a stored record with these keys was played in `game`. A setting newer than it had its default."""
    defaults = {field.name: field.default for field in fields(game) if field.name in game.args}
    played = {name: default for name, default in defaults.items() if default is not MISSING} | dict(game_args)
    own, stored = json.loads(json.dumps([game.args, played]))
    return (address_of(game), game.level, own) == (address, level, stored)


def finished_episodes(folder: Path) -> list[Episode]:
    """The episodes that need not be played again. Those lost to an endpoint leave the file, to be retried."""
    path = folder / EPISODES
    if not path.exists():
        return []
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)  # a kill may have cut the last line
    episodes = read_episodes(path)
    kept = [episode for episode in episodes if _is_settled(episode)]
    if len(kept) < len(episodes):
        write_text(path, episode_lines(kept))
    return kept


def _is_settled(episode: Episode) -> bool:
    if episode.ran_program:  # its side effects have happened
        return True
    if episode.ending == OVERFLOW and (episode.twin or not episode.turns):  # unscorable, whatever is stored
        return False
    return not episode.lost or episode.ending == "ungraded"


def append_episodes(folder: Path, episodes: Sequence[Episode]) -> None:
    """Adds to `episodes.jsonl`, and returns once they are on the disk."""
    with (folder / EPISODES).open("a", encoding="utf-8") as file:
        file.write(episode_lines(episodes))
        file.flush()
        os.fsync(file.fileno())

"""An evaluation's `episodes.jsonl`, written as episodes finish so that it can go on after a kill."""

import os
from collections.abc import Sequence
from pathlib import Path

from collabtrain.episode import Episode, episode_lines, read_episodes
from collabtrain.files import write_text

EPISODES = "episodes.jsonl"


def finished_episodes(folder: Path) -> list[Episode]:
    """The episodes that need not be played again. Those lost to an endpoint leave the file, to be retried."""
    path = folder / EPISODES
    if not path.exists():
        return []
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)  # a kill may have cut the last line
    episodes = read_episodes(path)
    kept = [episode for episode in episodes if not episode.lost or episode.ending == "ungraded"]
    if len(kept) < len(episodes):
        write_text(path, episode_lines(kept))
    return kept


def append_episodes(folder: Path, episodes: Sequence[Episode]) -> None:
    with (folder / EPISODES).open("a", encoding="utf-8") as file:
        file.write(episode_lines(episodes))
        file.flush()
        os.fsync(file.fileno())

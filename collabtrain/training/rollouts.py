"""`--log_completions`: a step's episodes, and the columns that reward functions gave `log_extra`."""

import json
from collections.abc import Sequence
from pathlib import Path

from collabtrain import processes
from collabtrain.episode import episode_lines
from collabtrain.records.files import write_text
from collabtrain.rl.types import Play


def write_rollout(plays: Sequence[Play], folder: Path, step: int) -> None:
    """All processes call this."""
    episodes = episode_lines(episode for play in plays for episode in play.episodes)
    extras = "".join(json.dumps(extra, default=str) + "\n" for play in plays for extra in play.extras)
    processes.on_first(write_text, folder / f"step-{step}.jsonl", "".join(processes.from_all(episodes)))
    if extras := "".join(processes.from_all(extras)):
        processes.on_first(write_text, folder / f"extra-{step}.jsonl", extras)

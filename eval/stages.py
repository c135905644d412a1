"""Training a preset stage by stage and testing only chosen settings, since a whole recipe tests them all."""

import gc
import gzip
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from peft import LoraConfig
from training_runs import RESULTS

from collabtrain import CollabTrainer, Episode, Game, load_game, load_player, parse_arguments, read_episodes
from collabtrain.episode import episode_lines
from collabtrain.evaluation.lineups import CONTROLS, plan_lineups
from collabtrain.evaluation.playing import tasks_to_play
from collabtrain.evaluation.results import by_setting, provenance
from collabtrain.processes import prepare_process
from collabtrain.records.files import read_json, write_json
from collabtrain.rollout import Match, begin, rollout, swap_seat

BEGAN = time.monotonic()
AT_ONCE = 50  # episodes
CACHED_TOKENS = 2400  # for each of them


class Record:
    """An arm's episodes, and where and how far it was trained. Each is added to its files as it comes."""

    def __init__(self, name: str) -> None:
        self.facts_file, self.episodes_file = RESULTS / f"{name}.json", RESULTS / f"{name}.jsonl.gz"

    @property
    def played(self) -> dict[str, list[Episode]]:
        return by_setting(read_episodes(self.episodes_file)) if self.episodes_file.exists() else {}

    def add(self, episodes: Sequence[Episode], trainer: CollabTrainer | None = None) -> None:
        """A setting that is played again replaces its episodes."""
        facts = read_json(self.facts_file) if self.facts_file.exists() else {}
        facts |= {"card": torch.cuda.get_device_name() if torch.cuda.is_available() else None} | provenance()
        if trainer:
            facts |= {"steps": trainer.state.global_step, "log": trainer.state.log_history}
        write_json(self.facts_file, facts)
        if episodes:
            kept = [episode for played in (self.played | by_setting(episodes)).values() for episode in played]
            self.episodes_file.write_bytes(gzip.compress(episode_lines(kept).encode(), mtime=0))
        for setting, played in by_setting(episodes).items():
            means = {name: fmean(episode.scores[name] for episode in played) for name in played[0].scores}
            print(f"{time.monotonic() - BEGAN:.0f} s: {setting}", means, flush=True)


def trainer_for(name: str, preset: str, folder: Path, *flags: object) -> CollabTrainer:
    precision = ("--dtype", "bfloat16", "--bf16", "true") if torch.cuda.is_available() else ()
    given = ("--preset", preset, "--output_dir", folder, "--resume_from_checkpoint", "auto", *precision, *flags)
    args, job = parse_arguments(name, list(map(str, given)))
    return CollabTrainer(
        job.model_name_or_path, load_game(name, job.level, **job.game_args), args, LoraConfig(**job.lora)
    )


def imitated(trainer: CollabTrainer) -> Path:
    with trainer.claim_output("auto"):
        trainer.warm_start()
    return Path(trainer.args.output_dir, "warm_start", "adapter")


def reinforced(trainer: CollabTrainer) -> Path:
    """The last step's adapter. No checkpoint is chosen."""
    trainer.train()
    trainer.save_adapter(adapter := Path(trainer.args.output_dir, "adapter"))
    return adapter


def tested(
    stage: str, game: Game, adapter: Path, settings: Sequence[str], count: int, tokens: int, split: str = "test"
) -> list[Episode]:
    """Greedy play, in only these settings."""
    prepare_process()
    gc.collect()
    torch.cuda.empty_cache()
    player = load_player(str(adapter), max_new_tokens=tokens)
    player.sampler.cache_tokens = CACHED_TOKENS * AT_ONCE
    lineups = plan_lineups(game, player, controls=CONTROLS)
    tasks = tasks_to_play(game, split, 0, count, swapped=True)
    played = []
    by_twin = defaultdict(list)
    for setting in settings:
        lineup = lineups[setting]
        for number, start in enumerate(begin(lineup.game, tasks[:count])):
            start = replace(start, id=f"{stage}/{setting}/{start.task_id}", setting=f"{stage}/{setting}")
            if lineup.swapped_seat is not None:
                start = swap_seat(start, lineup.swapped_seat, tasks[number + 1])
            by_twin[lineup.game.twin].append(Match(start, lineup.players, number))
    for twin, matches in by_twin.items():
        for first in range(0, len(matches), AT_ONCE):
            played += rollout(game.alone(twin), matches[first : first + AT_ONCE], rewindable=False)
    return [replace(episode.stored(tokens=False), players=()) for episode in played]

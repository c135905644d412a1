"""Training a preset stage by stage and testing only chosen settings, so that many arms can share one GPU."""

import gc
import gzip
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from peft import LoraConfig
from training_runs import RESULTS
from transformers import TrainerCallback

from collabtrain import CollabTrainer, Episode, Game, load_game, load_player, parse_arguments
from collabtrain.episode import episode_lines
from collabtrain.evaluation.lineups import CONTROLS, plan_lineups
from collabtrain.evaluation.playing import tasks_to_play
from collabtrain.evaluation.results import by_setting, provenance
from collabtrain.files import write_json
from collabtrain.processes import prepare_process
from collabtrain.rollout import Match, begin, rollout, swap_seat

BEGAN = time.monotonic()
CACHED_TOKENS = 1200  # for each episode that is played at once


class Deadline(TrainerCallback):
    """Ends training when another step like the last would pass so many seconds since this process began."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def on_step_begin(self, args, state, control, **unused):
        self.step_began = time.monotonic()

    def on_step_end(self, args, state, control, **unused):
        control.should_training_stop |= 2 * time.monotonic() - self.step_began > BEGAN + self.seconds


class Record:
    """An arm's episodes, and where and how far it was trained. All is written as it comes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.episodes: list[Episode] = []
        self.facts = {"card": torch.cuda.get_device_name() if torch.cuda.is_available() else None} | provenance()

    def add(self, episodes: Sequence[Episode], trainer: CollabTrainer | None = None) -> None:
        self.episodes += episodes
        if trainer:
            self.facts |= {"steps": trainer.state.global_step, "log": trainer.state.log_history}
        write_json(RESULTS / f"{self.name}.json", self.facts)
        (RESULTS / f"{self.name}.jsonl.gz").write_bytes(gzip.compress(episode_lines(self.episodes).encode(), mtime=0))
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


def reinforced(trainer: CollabTrainer, seconds: float) -> Path:
    """The last step's adapter. No checkpoint is chosen."""
    trainer.add_callback(Deadline(seconds))
    trainer.train()
    trainer.save_adapter(adapter := Path(trainer.args.output_dir, "adapter"))
    return adapter


def tested(stage: str, game: Game, adapter: Path, settings: Sequence[str], count: int, tokens: int) -> list[Episode]:
    """Greedy play on test tasks. The settings of one twin are played in one batch, and not one after another."""
    prepare_process()
    gc.collect()
    torch.cuda.empty_cache()
    player = load_player(str(adapter), max_new_tokens=tokens)
    player.sampler.cache_tokens = CACHED_TOKENS * count * max(2, len(settings) - 1)
    lineups = plan_lineups(game, player, controls=CONTROLS)
    tasks = tasks_to_play(game, "test", 0, count, swapped=True)
    played = []
    for twin in dict.fromkeys(lineups[setting].game.twin for setting in settings):
        matches = []
        for setting in settings:
            if (lineup := lineups[setting]).game.twin != twin:
                continue
            for number, start in enumerate(begin(lineup.game, tasks[:count])):
                start = replace(start, id=f"{stage}/{setting}/{start.task_id}", setting=f"{stage}/{setting}")
                if lineup.swapped_seat is not None:
                    start = swap_seat(start, lineup.swapped_seat, tasks[number + 1])
                matches.append(Match(start, lineup.players, number))
        played += rollout(game.alone(twin), matches, rewindable=False)
    return [replace(episode.stored(tokens=False), players=()) for episode in played]

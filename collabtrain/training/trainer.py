"""TRL's `GRPOTrainer`, fed by games."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel, load_peft_weights, set_peft_model_state_dict
from torch.utils.data import DataLoader
from transformers import set_seed
from trl.import_utils import is_vllm_available

from collabtrain import processes
from collabtrain.episode import Episode, episode_lines
from collabtrain.errors import UsageError
from collabtrain.files import whole_folder, write_json, write_text
from collabtrain.game import Game
from collabtrain.models.chat import require_chat_template
from collabtrain.models.decoding import ModelSampler
from collabtrain.models.loading import base_revision, load_model, load_tokenizer
from collabtrain.models.tree import use_trees
from collabtrain.players import Scripted
from collabtrain.players.loading import TRAINED_WITH
from collabtrain.players.local import LocalModel
from collabtrain.tasks import derive_seed, draw_tasks
from collabtrain.training import resuming
from collabtrain.training.batching import FILLER, collate, micro_batches
from collabtrain.training.config import CollabConfig
from collabtrain.training.credit import Outcome, Row, group_rows
from collabtrain.training.groups import Table, episode_groups, message_groups
from collabtrain.training.progress import show_progress
from collabtrain.training.starts import draw_starts
from collabtrain.training.trl_private import RowTrainer, disk_errors
from collabtrain.training.vllm import VllmSampler
from collabtrain.training.warm_start import FOLDER as WARM_START
from collabtrain.training.warm_start import warm_start, what_it_teaches


class CollabTrainer(RowTrainer):
    """Trains a LoRA adapter on a game, with the policy in every seat.

    `model` is a Hub id, a folder or a loaded model. Give a `peft_config`, unless it is a `PeftModel` already.
    Other arguments are those of `GRPOTrainer`.
    """

    args: CollabConfig

    def __init__(
        self,
        model: Any,
        game: Game,
        args: CollabConfig,
        peft_config: Any = None,
        processing_class: Any = None,
        callbacks: list[Any] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
    ) -> None:
        _check(game, args)
        if isinstance(model, PeftModel) == (peft_config is not None):
            raise UsageError(
                "Give either a peft_config or a model that is already a PeftModel: only adapters are trained."
            )
        options = {"dtype": "float32", "trust_remote_code": args.trust_remote_code, **(args.model_init_kwargs or {})}
        name = model if isinstance(model, str) else model.config.name_or_path
        tokenizer = processing_class or load_tokenizer(name, options.get("revision"), args.trust_remote_code)
        require_chat_template(tokenizer)
        if isinstance(model, str):
            # An adapter records its base, and must find it from any working directory.
            model = load_model(str(Path(name).resolve()) if Path(name).exists() else name, **options)
            args.model_init_kwargs = None
        if peft_config is not None:
            peft_config = replace(peft_config, revision=peft_config.revision or base_revision(model))
        set_seed(args.seed)
        # TRL would log its own table of prompts, which stays empty here.
        log_completions, args.log_completions = args.log_completions, False
        super().__init__(
            model,
            reward_funcs=_from_the_game,
            args=args,
            train_dataset=Dataset.from_dict({"prompt": [""]}),
            processing_class=tokenizer,
            callbacks=callbacks,
            optimizers=optimizers,
            peft_config=peft_config,
        )
        self.game, args.log_completions = game, log_completions
        self.share_prefixes = args.share_prefixes and use_trees(self.model)
        # TRL's loss reads this, and a probe runs outside the loop that sets it.
        self.current_gradient_accumulation_steps = 1
        self._vllm = VllmSampler(self.vllm_generation) if args.use_vllm else None
        self._rows: list[Row] = []
        self._warm = not args.warm_start_steps
        self._claimed = False
        show_progress(self, "Step")

    def policy(self, temperature: float | None = None, name: str = "policy") -> LocalModel:
        """The model as a player, good until its weights next change."""
        sampling = self.args.sampling if temperature is None else replace(self.args.sampling, temperature=temperature)
        sampler = ModelSampler(self.model, self.share_prefixes, self.args.cache_tokens)
        return LocalModel(self.model, self.processing_class, sampling, name, sampler)

    @contextmanager
    def claim_output(self, resume: str | bool | None) -> Iterator[None]:
        """Holds `output_dir`, and refuses one that has another run in it."""
        claimed = self._claimed
        with nullcontext() if claimed else resuming.claim_run(self, resume):
            self._claimed = True
            try:
                yield
            finally:
                self._claimed = claimed

    def warm_start(self) -> None:
        """Runs the supervised stage, or loads its result if the run has one. `train` calls this."""
        adapter = Path(self.args.output_dir, WARM_START, "adapter")
        if not self._warm and adapter.exists():
            self.load_adapter(adapter)
        elif not self._warm:
            warm_start(self.model, self.processing_class, self.game, self.args)
            self.save_adapter(adapter)
        self._warm = True

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> Any:
        if self.args.probe:
            raise UsageError("probe=True is for `run(trainer)`, which then measures and does not train.")
        resume = resume_from_checkpoint or self.args.resume_from_checkpoint
        with self.claim_output(resume):
            checkpoint = resuming.find_checkpoint(self.args.output_dir, resume)
            self.warm_start()
            if checkpoint and resuming.step_of(checkpoint) >= self.args.max_steps:
                return resuming.restore_finished(self, checkpoint)
            return super().train(checkpoint, **options)

    def get_train_dataloader(self) -> DataLoader[Any]:
        # A step's tasks follow from the seed and the step's number, so the loader has only to count.
        steps: Any = [{"step": step} for step in range(self.args.max_steps)]
        return DataLoader(steps, generator=torch.Generator())

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        began = time.perf_counter()
        if self.state.global_step % self.args.num_iterations == 0:
            self._rows = self.collect(self.state.global_step // self.args.num_iterations)
        played = time.perf_counter()
        loss = self.update(model, self._rows)
        self.record("time/rollout", played - began)
        self.record("time/update", time.perf_counter() - played)
        return loss

    def collect(self, number: int) -> list[Row]:
        """Plays this process's share of a step's groups."""
        args, seed = self.args, derive_seed(self.args.seed, "rollout", number)
        starts = draw_starts(self.game, args.tasks_per_step, seed, args.hard_share, args.lead_in)
        policy = self.policy()
        if self._vllm:
            policy.sampler, policy.context = self._vllm, args.vllm_max_model_length or policy.context
        players = [policy] * self.game.seats
        tables = processes.own_share(
            [Table(start, players, derive_seed(seed, index)) for index, start in enumerate(starts)]
        )
        with self._vllm.serving() if self._vllm else nullcontext():
            if args.credit == "message":
                episodes, outcomes = message_groups(self.game, tables, args.num_generations, args.max_forks)
            else:
                episodes, outcomes = episode_groups(self.game, tables, args.num_generations)
        rows, tied = group_rows(outcomes, scale=args.scale_rewards == "group")
        self._record_play(outcomes, tied)
        if args.log_completions and not args.probe:
            self._write_episodes(episodes)
        return rows

    def update(self, model: Any, rows: Sequence[Row]) -> torch.Tensor:
        """Accumulates the gradient of TRL's loss over the rows, however they are spread over processes."""
        args = self.args
        tokens = sum(row.weight * sum(row.trained) for row in rows)
        useful = [row for row in rows if any(row.advantages)]
        batches = micro_batches(useful, args.tokens_per_batch, args.per_device_train_batch_size, self.share_prefixes)
        # TRL's loss gathers metrics by row, so every process needs as many batches, with as many rows.
        counts, sizes = zip(*processes.from_all((tokens, [len(batch) for batch in batches])), strict=True)
        passes = max(1, *map(len, sizes))
        total = torch.zeros((), device=args.device)
        model.train()
        for index in range(passes):
            batch = batches[index] if index < len(batches) else []
            size = max([1, *(each[index] for each in sizes if index < len(each))])
            inputs = collate(batch + [FILLER] * (size - len(batch)), args.device)
            inputs["num_items_in_batch"] = torch.tensor(float(sum(counts)), device=args.device)
            if args.num_iterations > 1:  # the ratio to the sampler then also covers any drift of vLLM's
                inputs["old_per_token_logps"] = inputs["sampling_per_token_logps"]
            with nullcontext() if index == passes - 1 else self.accelerator.no_sync(model):
                loss = self.compute_loss(model, inputs)
                self.accelerator.backward(loss)
            total += loss.detach()
        return total

    def save_model(self, output_dir: str | None = None, **options: Any) -> None:
        super().save_model(output_dir, **options)
        if self.args.should_save:
            trained_with = {
                "game": self.game.name,
                "level": self.game.level,
                "game_args": self.game.args,
                "max_new_tokens": self.args.max_completion_length,
                "thinking_tokens": self.args.thinking_tokens,
                "warm_start": what_it_teaches(self.args),
            }
            write_json(Path(output_dir or self.args.output_dir, TRAINED_WITH), trained_with)

    def save_adapter(self, folder: Path) -> None:
        """Writes a plain PEFT adapter with the tokenizer, whole or not at all."""

        def save() -> None:
            with whole_folder(folder) as draft, disk_errors(folder):
                self.save_model(str(draft))
                (draft / "training_args.bin").unlink()

        processes.on_first(save)

    def load_adapter(self, folder: Path | str) -> None:
        set_peft_model_state_dict(self.model, load_peft_weights(str(folder), device=str(self.args.device)))

    def _record_play(self, outcomes: Sequence[Outcome], tied: Sequence[bool]) -> None:
        samples = [outcome for outcome in outcomes for _ in range(outcome.episode.weight)]
        turns = [outcome.episode.turns[turn] for outcome in samples for turn in outcome.turns]
        measures = {
            "reward": [outcome.reward for outcome in samples],
            "frac_reward_zero_std": list(tied),
            "invalid_rate": [not turn.valid for turn in turns],
            "completions/mean_length": [turn.output_tokens for turn in turns],
            "completions/clipped_ratio": [turn.cut for turn in turns],
        }
        shares = processes.from_all(measures)
        for name in measures:
            if values := [value for share in shares for value in share[name]]:
                self.record(name, sum(values) / len(values))

    def _write_episodes(self, episodes: Sequence[Episode]) -> None:
        path = Path(self.args.output_dir, "rollouts", f"step-{self.state.global_step + 1}.jsonl")
        processes.on_first(write_text, path, "".join(processes.from_all(episode_lines(episodes))))


def _from_the_game(**unused: Any) -> None:
    raise AssertionError("TRL's constructor wants a reward function, but rewards come from the environment")


def _check(game: Game, args: CollabConfig) -> None:
    launched = int(os.environ.get("WORLD_SIZE", 1))
    if launched != args.world_size:
        raise UsageError(
            f"{launched} processes were launched, but each would train alone. "
            "Launch with one of the Accelerate configs in recipes/accelerate/."
        )
    if args.use_vllm and not is_vllm_available():
        raise UsageError("--use_vllm needs vLLM. Install it with: pip install 'trl[vllm]'.")
    if game.graded:
        raise UsageError(
            f"The level {game.level} is scored by a grader, so it is for evaluation only. Choose another --level."
        )
    if args.lead_in and not game.interim_rewards:
        raise UsageError(f"The level {game.level} has no reward for single decisions. Add --lead_in none.")
    if len(args.thinking_tokens) not in (1, game.seats):
        raise UsageError(f"--thinking_tokens takes one budget, or one for each of the {game.seats} seats.")
    for script in filter(None, (args.lead_in, args.warm_start_solo_script, args.warm_start_team_script)):
        Scripted(script).script_of(game)
    draw_tasks(game.env, "train", args.seed, args.tasks_per_step)

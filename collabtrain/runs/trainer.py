"""TRL's `GRPOTrainer`, fed by games."""

import functools
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch.utils.data import DataLoader
from transformers import set_seed

from collabtrain import processes
from collabtrain.episode import Episode, episode_lines
from collabtrain.errors import UsageError, first_line
from collabtrain.evaluation.store import SUMMARY
from collabtrain.files import whole_folder, write_json, write_text
from collabtrain.game import Game
from collabtrain.models.adapters import active_adapter
from collabtrain.models.decoding import ModelSampler
from collabtrain.models.sampler import Sampler
from collabtrain.models.tree import use_trees
from collabtrain.models.vllm import VllmSampler
from collabtrain.players import Player
from collabtrain.players.loading import TRAINED_WITH, model_folder, trained_with
from collabtrain.players.local import seat_model
from collabtrain.registry import address_of
from collabtrain.rl.credit import Outcome, Row, group_rows
from collabtrain.rl.critic import Critic
from collabtrain.rl.demonstrations import what_it_teaches
from collabtrain.rl.groups import play_measures, play_step
from collabtrain.rl.mix import Part, read_mix, shares
from collabtrain.rl.partners import SELF, SNAPSHOTS, START, Pool, Untrained
from collabtrain.rl.rewards import RewardFunc, Rewards
from collabtrain.runs import resuming
from collabtrain.runs.checks import check_job
from collabtrain.runs.origins import inherit_roles, prepare_model
from collabtrain.runs.pushing import check_push, push
from collabtrain.tasks import derive_seed
from collabtrain.training.batching import collate, even_batches
from collabtrain.training.config import CollabConfig
from collabtrain.training.progress import show_progress
from collabtrain.training.roles import Roles, seat_roles
from collabtrain.training.trl_private import RowTrainer, disk_errors
from collabtrain.warm_start.imitation import FOLDER as WARM_START
from collabtrain.warm_start.imitation import warm_start


class CollabTrainer(RowTrainer):
    """Trains LoRA adapters on a game, with GRPO or PPO.

    `model` is a Hub id, a folder or a loaded model. Give a `peft_config`, unless it is a `PeftModel` already or
    `args.init_adapter` is set. Each of `reward_funcs` takes an `Episode` and returns a number, which is added to the
    environment's reward. Other arguments are those of `GRPOTrainer`.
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
        reward_funcs: Sequence[RewardFunc | str] = (),
    ) -> None:
        self._saved_roles = inherit_roles(args, game.seats)
        self.game, self.mix = game, read_mix(game, args.mix)
        check_job(self.mix, args)
        if args.push_to_hub:
            processes.on_first(check_push, model if isinstance(model, str) else model.config.name_or_path, args)
        self.rewards, self.pool = (
            Rewards(reward_funcs, args.reward_weights),
            Pool([part.game for part in self.mix], args),
        )
        model, tokenizer, peft_config = prepare_model(model, processing_class, peft_config, args)
        args.ddp_find_unused_parameters |= len(set(args.roles)) > 1  # a pass runs one role
        set_seed(args.seed)
        # TRL would log an empty table of prompts, weigh its own rewards, and take the KL against the base model.
        ours = args.log_completions, args.reward_weights, args.beta
        args.log_completions, args.reward_weights, args.beta = False, None, 0.0
        try:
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
        except ValueError as error:  # such as target modules that the model lacks
            raise UsageError(first_line(error)) from error
        finally:
            args.log_completions, args.reward_weights, args.beta = ours
        self.beta = args.beta
        self.share_prefixes = args.share_prefixes and use_trees(self.model)
        # TRL's loss reads this, and a probe runs outside the loop that sets it.
        self.current_gradient_accumulation_steps = 1
        self.roles = Roles(self.model, game.seats)
        self.critics = {
            part.label: Critic(part.game, args, f"critic-{part.label}.pt" if number else "critic.pt")
            for number, part in enumerate(self.mix)
            if args.algo == "ppo"
        }
        self._vllm = VllmSampler(self.vllm_generation) if args.use_vllm else None
        self._rows: list[Row] = []
        self._warm = self._claimed = False
        if args.init_adapter:
            self.roles.load(model_folder(args.init_adapter))
        if not args.warm_start_steps or args.probe:
            self._begin_reinforcement()
        show_progress(self, "Step")

    @property
    def taught(self) -> str | None:
        """What the policy was taught before this run's reinforcement learning."""
        notes = []
        if self.args.init_adapter:
            notes = ["Training began from an existing adapter.", trained_with(self.args.init_adapter).get("warm_start")]
        return " ".join(dict.fromkeys(filter(None, [*notes, what_it_teaches(self.args)]))) or None

    def policy(self, temperature: float | None = None, name: str = "policy") -> Player:
        """The model as a player, good until its weights next change."""
        return self._player(self.roles.adapters, name, temperature)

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
        if self._warm:
            return
        adapter = Path(self.args.output_dir, WARM_START, "adapter")
        if adapter.exists():
            self.roles.load(adapter)
        else:
            warm_start(self.model, self.processing_class, self.game, self.args)
            self.save_adapter(adapter)
        self._begin_reinforcement()

    def train(self, resume_from_checkpoint: str | bool | None = None, **options: Any) -> Any:
        if self.args.probe:
            raise UsageError("probe=True is for `run(trainer)`, which then measures and does not train.")
        resume = resume_from_checkpoint or self.args.resume_from_checkpoint
        with self.claim_output(resume):
            checkpoint = resuming.find_checkpoint(self.args.output_dir, resume)
            self.warm_start()
            finished = checkpoint and resuming.step_of(checkpoint) >= self.args.max_steps
            output = (
                resuming.restore_finished(self, str(checkpoint)) if finished else super().train(checkpoint, **options)
            )
        if self.args.push_to_hub and not self._claimed:  # `run` holds the folder, and publishes after its tests
            self.push_to_hub()
        return output

    def push_to_hub(self) -> str:
        """Publishes the policy to `hub_model_id`, with the run's tests if they are of these weights."""
        folder = Path(self.args.output_dir)
        if not processes.on_first((folder / SUMMARY).exists):
            self.save_adapter(folder / "adapter")
        return processes.on_first(push, self.args)

    def get_train_dataloader(self) -> DataLoader[Any]:
        # A step's tasks follow from the seed and the step's number, so the loader has only to count.
        steps: Any = [{"step": step} for step in range(self.args.max_steps)]
        return DataLoader(steps, generator=torch.Generator())

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        began, step = time.perf_counter(), self.state.global_step
        if SNAPSHOTS in self.pool.weights and step % self.args.snapshot_steps == 0:
            self.save_adapter(Path(self.args.output_dir, SNAPSHOTS, f"step-{step}"))
        if step % self.args.num_iterations == 0:
            self._rows = self.collect(step // self.args.num_iterations)
        played = time.perf_counter()
        loss = self.update(model, self._rows)
        self.record("time/rollout", played - began)
        self.record("time/update", time.perf_counter() - played)
        return loss

    def collect(self, number: int) -> list[Row]:
        """Plays this process's share of a rollout, and gives credit for it."""
        args, seed = self.args, derive_seed(self.args.seed, "rollout", number)
        selves, episodes, rows = self._selves(seed), [], []
        counts = shares(args.tasks_per_step, [part.weight for part in self.mix], random.Random(seed).random())
        for index, (part, count) in enumerate(zip(self.mix, counts, strict=True)):
            seat, own_seed = (
                functools.partial(self.pool.seat, part.game, selves),
                derive_seed(seed, part.label) if index else seed,
            )
            with self._vllm.serving() if self._vllm else nullcontext():
                played, outcomes = play_step(part.game, count, args, seat, own_seed)
            episodes += played
            rows += self._credit(part, outcomes)
        if args.log_completions and not args.probe:
            self._write_episodes(episodes)
        return rows

    def _credit(self, part: Part, outcomes: Sequence[Outcome]) -> list[Row]:
        measures = play_measures(outcomes)
        outcomes, own_rewards = self.rewards.add_to(outcomes)
        if self.critics:
            rows, logs = self.critics[part.label].rows(outcomes)
            measures |= {name: [value] for name, value in logs.items()}
        else:
            rows, measures["frac_reward_zero_std"] = group_rows(outcomes, scale=self.args.scale_rewards == "group")
        # The games' rewards are on different scales, so a mix logs no mean over them.
        prefix = f"{part.label}/" if self.args.mix else ""
        self.record_means({prefix + name: values for name, values in (measures | own_rewards).items()})
        return [replace(row, seat=0) for row in rows] if self.args.mix else rows

    def update(self, model: Any, rows: Sequence[Row]) -> torch.Tensor:
        """Accumulates the gradient of TRL's loss over the rows, however they are spread over processes."""
        args = self.args
        tokens = sum(processes.from_all(sum(row.weight * sum(row.trained) for row in rows)))
        if args.beta:  # the KL term needs tied rows too, and knows no weights
            rows = [replace(row, weight=1) for row in rows for _ in range(row.weight)]
        else:
            rows = [row for row in rows if any(row.advantages)]
        kinds = list(
            zip(self.roles.adapters, args.seat_temperatures or [args.temperature] * self.game.seats, strict=True)
        )
        passes = [
            (kinds.index(kind), batch)
            for kind in dict.fromkeys(kind for seat, kind in enumerate(kinds) if seat not in args.frozen_seats)
            for batch in even_batches([row for row in rows if kinds[row.seat] == kind], args, self.share_prefixes)
        ]
        total = torch.zeros((), device=args.device)
        model.train()
        for index, (seat, batch) in enumerate(passes):
            adapter, self.temperature = kinds[seat]
            inputs = collate(batch, args.device)
            inputs["num_items_in_batch"] = torch.tensor(float(tokens), device=args.device)
            if args.num_iterations > 1:  # the ratio to the sampler then also covers any drift of vLLM's
                inputs["old_per_token_logps"] = inputs["sampling_per_token_logps"]
            if args.beta:
                with torch.no_grad(), active_adapter(self.model, self.roles.copies(START)[seat]):
                    inputs["ref_per_token_logps"] = self.logprobs(inputs)
            syncing = nullcontext() if index == len(passes) - 1 else self.accelerator.no_sync(model)
            with active_adapter(self.model, adapter), syncing:
                loss = self.compute_loss(model, inputs)
                self.accelerator.backward(loss)
            total += loss.detach()
        return total

    def save_model(self, output_dir: str | None = None, **unused: Any) -> None:
        """Writes the policy as plain PEFT adapters, with the tokenizer."""
        if not self.args.should_save:
            return
        folder = Path(output_dir or self.args.output_dir)
        self.model.save_pretrained(folder, selected_adapters=self.roles.distinct)
        self.processing_class.save_pretrained(folder)
        trained = {
            "game": address_of(self.game),
            "level": self.game.level,
            "game_args": self.game.args,
            "mix": self.args.mix,
            "roles": self.roles.names,
            "max_new_tokens": [each.max_new_tokens for each in self.args.seat_sampling(self.game.seats)],
            "thinking_tokens": self.args.thinking_tokens,
            "warm_start": self.taught,
        }
        write_json(folder / TRAINED_WITH, trained)

    def save_adapter(self, folder: Path) -> None:
        """As `save_model`, but whole or not at all. All processes call this."""

        def save() -> None:
            with whole_folder(folder) as draft, disk_errors(folder):
                self.save_model(str(draft))

        processes.on_first(save)

    def save_extras(self, folder: Path) -> None:
        for critic in self.critics.values() if self.args.should_save else ():
            critic.save(folder)

    def load_checkpoint(self, folder: Path) -> None:
        self.roles.load(folder)
        for critic in self.critics.values():
            critic.load(folder)

    def _begin_reinforcement(self) -> None:
        args = self.args
        self.roles.split(seat_roles(args.roles, args.frozen_seats, self.game.seats), args.frozen_seats)
        if args.init_adapter and self._saved_roles:
            self.roles.load(model_folder(args.init_adapter), saved_roles=self._saved_roles)
        for label in (START, SNAPSHOTS):
            if label in self.pool.weights or (label == START and args.beta):
                self.roles.keep(label)
        self._warm = True

    def _player(self, adapters: Sequence[str], name: str, temperature: float | None = None) -> Player:
        def sampler(adapter: str | None) -> Sampler:
            return ModelSampler(self.model, self.share_prefixes, self.args.cache_tokens, adapter)

        sampling = self.args.seat_sampling(self.game.seats, temperature)
        return seat_model(self.model, self.processing_class, name, adapters, sampling, sampler)

    def _selves(self, seed: int) -> dict[str, Player]:
        """The policy and its earlier selves, as the pool names them."""
        args, policy = self.args, self.policy()
        if vllm := self._vllm:
            sampling, adapters = args.seat_sampling(self.game.seats), self.roles.adapters
            context = args.vllm_max_model_length
            policy = seat_model(
                self.model, self.processing_class, policy.name, adapters, sampling, lambda _: vllm, context
            )
        selves = {SELF: policy, "frozen": Untrained(policy)}
        if START in self.pool.weights:
            selves[START] = Untrained(self._player(self.roles.copies(START), START))
        if SNAPSHOTS in self.pool.weights:
            # One a rollout, so that only one is in memory.
            steps = range(0, max(1, self.state.global_step), args.snapshot_steps)
            name = f"step-{steps[derive_seed(seed, SNAPSHOTS) % len(steps)]}"
            if self.state.global_step:
                self.roles.load(Path(args.output_dir, SNAPSHOTS, name), SNAPSHOTS)
            selves[SNAPSHOTS] = Untrained(self._player(self.roles.copies(SNAPSHOTS), name))
        return selves

    def _write_episodes(self, episodes: Sequence[Episode]) -> None:
        path = Path(self.args.output_dir, "rollouts", f"step-{self.state.global_step + 1}.jsonl")
        processes.on_first(write_text, path, "".join(processes.from_all(episode_lines(episodes))))


def _from_the_game(**unused: Any) -> None:
    raise AssertionError("TRL's constructor wants a reward function, but rewards come from the environment")

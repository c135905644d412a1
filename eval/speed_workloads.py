"""The workloads of `speed.py`, and the two trainers that run them."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import TrainerCallback, set_seed
from trl import GRPOConfig, GRPOTrainer

from collabenvs.maze import MapMaze
from collabtrain import Chat, CollabConfig, CollabTrainer, Game, Message, View, as_chat, load_game
from collabtrain.models.loading import load_model, load_tokenizer
from collabtrain.models.prefixes import new_tokens
from collabtrain.models.sampler import Continuation
from collabtrain.players.local import LocalModel
from collabtrain.processes import prepare_process
from collabtrain.rl.groups import GroupSpec, episode_groups
from collabtrain.rl.rows import Row, to_rows
from collabtrain.rl.starts import RandomStarts
from collabtrain.runs.probe import peak_memory_gb
from collabtrain.tasks import derive_seed

WORKLOADS = ("map8", "map24", "rules", "local", "preset")
PRESET = {name: value for name, value in MapMaze.presets["induced"].items() if name != "ppo"}
MODEL = PRESET.pop("model_name_or_path")
LEVEL = PRESET.pop("level")

Recording = dict[tuple[tuple[int, ...], int], list[int]]  # a prompt and a seed -> what was sampled


@dataclass(frozen=True)
class RealRules(MapMaze):
    message_limit = 8


@dataclass(frozen=True)
class Map8(RealRules):
    def prompt(self, view: View, seat: int, dialogue: Sequence[Message]) -> Chat:
        """With the template's own tokens, 256 that all rows share and 44 that a seat's rows share."""
        cells = " ".join("".join(view.grids[0]))
        return as_chat("rules" + " rules" * 247, f"{seat} {cells} map", seat, dialogue, label="")


@dataclass(frozen=True)
class Map24(Map8):
    message_limit = 24


def _setup(name: str, adapter: str | None, folder: str) -> tuple[Any, Any, Game, CollabConfig]:
    prepare_process()
    set_seed(0)
    model = load_model(MODEL, dtype="float32")
    if name in ("local", "preset"):
        game, settings = load_game("maze", LEVEL), PRESET | ({"credit": "episode"} if name == "local" else {})
    else:
        game, adapter = {"map8": Map8, "map24": Map24, "rules": RealRules}[name](), None
        settings = {"tasks_per_step": 1, "max_completion_length": 12, "hard_share": 0.0}
    lora = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    model = PeftModel.from_pretrained(model, adapter, is_trainable=True) if adapter else get_peft_model(model, lora)
    # The preset's steps vary with their ties, so it gets two.
    settings |= {"warm_start_steps": 0, "max_steps": 2 if name == "preset" else 1, "save_strategy": "no", "seed": 0}
    args = CollabConfig(output_dir=str(Path(folder, name)), disable_tqdm=True, **settings)
    RandomStarts(hard_share=1.0).draw(game, 1, 0)  # neither side is timed compiling the environment
    return model, load_tokenizer(MODEL), game, args


def short_warm_start(folder: str) -> str:
    """Enough for messages of the usual length."""
    model, tokenizer, game, args = _setup("local", None, folder + "/warm")
    args.warm_start_steps = 40
    CollabTrainer(model, game, args, processing_class=tokenizer).warm_start()
    return str(Path(args.output_dir, "warm_start", "adapter"))


class Meter(TrainerCallback):
    """Counts the tokens that enter the model, and times the steps."""

    def __init__(self, model: Any) -> None:
        self.tokens: Counter[str] = Counter()
        self.seconds: defaultdict[str, float] = defaultdict(float)
        head, embedding = model.get_output_embeddings(), model.get_input_embeddings()
        self.body_size = sum(weight.numel() for weight in model.parameters() if weight is not head.weight)
        embedding.register_forward_pre_hook(self._count)

    def _count(self, module: Any, inputs: Any) -> None:
        self.tokens["update" if torch.is_grad_enabled() else "rollout"] += inputs[0].numel()

    def on_step_begin(self, *unused: Any, **options: Any) -> None:
        self.began = time.perf_counter()

    def on_step_end(self, *unused: Any, **options: Any) -> None:
        self.seconds["step"] += time.perf_counter() - self.began

    def report(self, steps: int, sampled: Sequence[list[int]], rows: Sequence[list[int]]) -> dict[str, float]:
        # Nothing needs the last token of a sequence as input.
        needed = sum(sum(new_tokens(sorted(ids[:-1] for ids in each))) for each in (sampled, rows))
        return {
            "step_seconds": self.seconds["step"] / steps,
            "rollout_seconds": self.seconds["rollout"] / steps,
            "update_seconds": (self.seconds["step"] - self.seconds["rollout"]) / steps,
            "share_outside_the_model": (self.seconds["rollout"] - self.seconds["sampling"]) / self.seconds["step"],
            "rollout_tokens": self.tokens["rollout"] / steps,
            "update_tokens": self.tokens["update"] / steps,
            "distinct_tokens": needed / steps,
            "tokens_over_distinct": self.tokens.total() / needed,
            # Linear layers only. With frozen weights, a backward pass costs as much as a forward one.
            "flops": 2 * self.body_size * (self.tokens["rollout"] + 2 * self.tokens["update"]) / steps,
            "peak_memory_gb": peak_memory_gb() or 0.0,
        }


class Recorder:
    """Our sampler, timed and recorded. With `barred` tokens, messages are words that run to the length limit."""

    def __init__(self, meter: Meter, model: Any, barred: torch.Tensor | None) -> None:
        self.meter, self.head, self.barred = meter, model.get_output_embeddings(), barred
        self.sampler: Any = None
        self.recording: Recording = {}
        self.sequences: list[list[int]] = []

    def sample(self, continuations: Sequence[Continuation]) -> None:
        began = time.perf_counter()
        with self.head.register_forward_hook(self._bar):
            self.sampler.sample(continuations)
        self.meter.seconds["sampling"] += time.perf_counter() - began
        self.recording |= {(tuple(each.prompt), each.seed): each.ids for each in continuations}
        self.sequences += [each.prompt + each.ids for each in continuations]

    def _bar(self, module: Any, inputs: Any, logits: torch.Tensor) -> torch.Tensor:
        return logits if self.barred is None else logits.masked_fill(self.barred, -1e4)


def measure_ours(name: str, adapter: str | None, folder: str) -> tuple[dict[str, float], Recording]:
    model, tokenizer, game, args = _setup(name, adapter, folder)
    words = tokenizer.convert_ids_to_tokens(range(model.config.vocab_size))
    barred = torch.tensor(
        [not (word.isascii() and word.isalpha() and word.istitle() and len(word) > 3) for word in words]
    )
    meter = Meter(model)
    recorder = Recorder(meter, model, None if name in ("local", "preset") else barred)
    sampled: list[list[int]] = []
    trained: list[list[int]] = []

    class Timed(CollabTrainer):
        def policy(self, *arguments: Any) -> LocalModel:
            policy = super().policy(*arguments)
            recorder.sampler, policy.sampler = policy.sampler, recorder
            return policy

        def collect(self, number: int) -> list[Row]:
            began = time.perf_counter()
            rows = super().collect(number)
            recorder.sampler = None
            meter.seconds["rollout"] += time.perf_counter() - began
            if name != "preset":  # stock TRL trains tied rows too, so we may not skip them
                rows = [replace(row, advantages=[float(each) for each in row.trained]) for row in rows]
            # The weights change between steps, so a marker keeps each step's tokens distinct from the others'.
            sampled.extend([-number, *ids] for ids in recorder.sequences)
            trained.extend([-number, *row.ids] for row in rows if any(row.advantages))
            recorder.sequences.clear()
            return rows

    Timed(model, game, args, processing_class=tokenizer, callbacks=[meter]).train()
    return meter.report(args.max_steps, sampled, trained), recorder.recording


class Generate:
    """The baseline's sampler: one batched `generate` a turn. It then answers with our tokens, of the same length."""

    def __init__(self, meter: Meter, model: Any, tokenizer: Any, recording: Recording) -> None:
        self.meter, self.model, self.tokenizer, self.recording = meter, model, tokenizer, recording

    def sample(self, continuations: Sequence[Continuation]) -> None:
        began = time.perf_counter()
        for each in continuations:
            each.ids = self.recording[tuple(each.prompt), each.seed]
            each.logprobs = [0.0] * len(each.ids)
        length = max(len(each.ids) for each in continuations)
        batch = self.tokenizer.pad(
            {"input_ids": [each.prompt for each in continuations]}, padding_side="left", return_tensors="pt"
        )
        self.model.generate(**batch, do_sample=True, top_k=0, min_new_tokens=length, max_new_tokens=length)
        self.meter.seconds["sampling"] += time.perf_counter() - began


def measure_stock(name: str, adapter: str | None, folder: str, recording: Recording) -> dict[str, float]:
    model, tokenizer, game, args = _setup(name, adapter, folder)
    meter, rows = Meter(model), []

    def rollout_func(prompts: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
        began, seed = time.perf_counter(), derive_seed(args.seed, "rollout", 0)
        players = [
            LocalModel(model, tokenizer, args.sampling, sampler=Generate(meter, model, tokenizer, recording))
        ] * 2
        starts = RandomStarts(args.hard_share, args.lead_in).draw(game, args.tasks_per_step, seed)
        specs = [GroupSpec(start, players, derive_seed(seed, index)) for index, start in enumerate(starts)]
        for group in episode_groups(game, specs, args.num_generations).groups:
            for sample in group.samples:
                joined = to_rows((message.tokens, 0.0) for message in sample.messages)
                rows.append(max(joined, key=lambda row: len(row.ids)))
        meter.seconds["rollout"] += time.perf_counter() - began
        # Prompts of one length need no padding on the left, and TRL does not project them to the vocabulary.
        cut = min(row.trained.index(True) for row in rows)
        return {
            "prompt_ids": [row.ids[:cut] for row in rows],
            "completion_ids": [row.ids[cut:] for row in rows],
            "env_mask": [list(map(int, row.trained[cut:])) for row in rows],
            "logprobs": None,
        }

    groups = args.tasks_per_step * game.seats
    config = GRPOConfig(
        output_dir=str(Path(folder, f"{name}-stock")),
        use_cpu=True,
        bf16=False,
        activation_checkpointing=False,
        disable_dropout=True,
        num_generations=args.num_generations,
        per_device_train_batch_size=args.num_generations,
        gradient_accumulation_steps=groups,
        max_steps=1,
        save_strategy="no",
        disable_tqdm=True,
    )
    GRPOTrainer(
        model,
        reward_funcs=lambda completions, **unused: [random.random() for _ in completions],
        args=config,
        train_dataset=Dataset.from_dict({"prompt": [str(group) for group in range(groups)]}),
        processing_class=tokenizer,
        rollout_func=rollout_func,
        callbacks=[meter],
    ).train()
    sampled = [[*prompt, *ids] for (prompt, _), ids in recording.items()]
    return meter.report(1, sampled, [row.ids for row in rows])

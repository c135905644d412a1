"""The workloads of `speed.py`, and a timed step of collabtrain on each."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

import torch
from peft import LoraConfig, get_peft_model
from transformers import TrainerCallback, set_seed

from collabenvs.maze import MapMaze
from collabtrain import CollabConfig, CollabTrainer, Continuation, Game, ModelSampler, Scorer, load_game
from collabtrain.engine.prefixes import new_tokens
from collabtrain.engine.scorer import PromptAndReply
from collabtrain.models.loading import load_model, load_tokenizer
from collabtrain.processes import prepare_process
from collabtrain.rl.starts import RandomStarts
from collabtrain.rl.types import Row
from collabtrain.runs.probe import peak_memory_gb

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETTINGS: dict[str, dict[str, Any]] = {
    "rules": {"credit": "episode", "tasks_per_step": 1, "max_completion_length": 12, "tokens_per_batch": 2048},
    "ask": {"credit": "listener", "tasks_per_step": 2, "tokens_per_batch": 768},
    "xquad": {"credit": "listener", "tasks_per_step": 2, "max_completion_length": 24, "tokens_per_batch": 768},
}


@dataclass(frozen=True)
class RealRules(MapMaze):
    message_limit = 8


@dataclass(frozen=True)
class Workload:
    name: str
    threads: int
    rows: str | None = None  # XQuAD's file
    model: str = MODEL
    bf16: bool = False

    def prepare(self, dtype: str = "float32") -> tuple[Any, Any, Game, CollabConfig]:
        """The pretrained model with a barely trained adapter. Its messages all differ, so few tokens can be shared."""
        prepare_process(self.threads)
        set_seed(0)
        lora = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
        model = get_peft_model(load_model(self.model, dtype=dtype), lora)
        for name, weight in model.named_parameters():
            if "lora_B" in name:
                weight.data.normal_(std=0.001)  # our sampler would leave out an adapter that adds nothing
        game: Game = RealRules() if self.name == "rules" else load_game("ask")
        if self.name == "xquad":
            game = load_game("dataset", dataset_name=self.rows, group="title")
        settings = {"max_steps": 1, "hard_share": 0.0, "save_strategy": "no", "seed": 0} | SETTINGS[self.name]
        args = CollabConfig(tempfile.mkdtemp(), use_cpu=True, cpu_bf16=self.bf16, disable_tqdm=True, **settings)
        RandomStarts(hard_share=0.0).draw(game, 1, 0)  # no side is timed compiling the environment
        return model, load_tokenizer(self.model), game, args


@dataclass
class Recording:
    """What a step played and trained on, so that a baseline can do the same."""

    replies: dict[tuple[tuple[int, ...], int], list[int]] = field(default_factory=dict)  # by prompt and seed
    computed: list[list[int]] = field(default_factory=list)  # all that was sampled or scored
    scores: list[list[float]] = field(default_factory=list)  # of each call
    rows: list[Row] = field(default_factory=list)

    def least_flops(self, model: Any) -> int:
        """Each distinct token once through the linear layers: forwards in the rollout, and both ways in the update.

        With frozen weights, a backward pass costs as much as a forward one. Attention and LoRA count for nothing.
        """
        head = model.get_output_embeddings().weight
        body = sum(weight.numel() for weight in model.parameters() if weight is not head and not weight.requires_grad)
        rollout, update = _distinct(self.computed), _distinct([row.ids for row in self.rows])
        drawn = _predictions([(list(prompt), ids) for (prompt, _), ids in self.replies.items()])
        trained = {tuple(row.ids[:place]) for row in self.rows for place, flag in enumerate(row.trained) if flag}
        return 2 * (body * (rollout + 2 * update) + head.numel() * (drawn + 2 * len(trained)))


def _distinct(sequences: Sequence[list[int]]) -> int:
    return sum(new_tokens(sorted(ids[:-1] for ids in sequences)))  # nothing needs the last token as input


def _predictions(pairs: Sequence[PromptAndReply]) -> int:
    return len({(*prompt, *reply[:place]) for prompt, reply in pairs for place in range(len(reply))})


class Meter(TrainerCallback):
    """Counts the tokens that enter the model, and times the step."""

    def __init__(self, model: Any) -> None:
        self.tokens: Counter[str] = Counter()
        self.rollout_seconds = self.step_seconds = 0.0
        model.get_input_embeddings().register_forward_pre_hook(self._count)

    def _count(self, module: Any, inputs: Any) -> None:
        self.tokens["update" if torch.is_grad_enabled() else "rollout"] += inputs[0].numel()

    def on_step_begin(self, *unused: Any, **options: Any) -> None:
        self.began = time.perf_counter()

    def on_step_end(self, *unused: Any, **options: Any) -> None:
        self.step_seconds = time.perf_counter() - self.began

    def report(self, recording: Recording) -> dict[str, float]:
        needed = _distinct(recording.computed) + _distinct([row.ids for row in recording.rows])
        return {
            "step_seconds": self.step_seconds,
            "rollout_seconds": self.rollout_seconds,
            "update_seconds": self.step_seconds - self.rollout_seconds,
            "tokens_over_distinct": self.tokens.total() / needed,
            "peak_memory_gb": peak_memory_gb() or 0.0,
        }


@contextmanager
def _recorded(recording: Recording) -> Iterator[None]:
    """Listens to the trainer's own sampler and scorer. A sampler passed to it would share no cache with the scorer."""
    sample, score = ModelSampler.sample, Scorer.token_id_logprobs

    def sampling(sampler: ModelSampler, continuations: Sequence[Continuation]) -> None:
        sample(sampler, continuations)
        recording.replies |= {(tuple(each.prompt), each.seed): each.ids for each in continuations}
        recording.computed += [each.prompt + each.ids for each in continuations]

    def scoring(scorer: Scorer, pairs: Sequence[PromptAndReply]) -> list[float]:
        recording.computed += [prompt + reply for prompt, reply in pairs]
        recording.scores.append(score(scorer, pairs))
        return recording.scores[-1]

    with patch.object(ModelSampler, "sample", sampling), patch.object(Scorer, "token_id_logprobs", scoring):
        yield


def measure_ours(workload: Workload) -> tuple[dict[str, float], Recording]:
    model, tokenizer, game, args = workload.prepare()
    meter, recording = Meter(model), Recording()

    class Timed(CollabTrainer):
        def collect(self, number: int) -> list[Row]:
            began = time.perf_counter()
            with _recorded(recording):
                rows = super().collect(number)
            meter.rollout_seconds = time.perf_counter() - began
            # Stock TRL trains tied rows too, so we may not skip them.
            recording.rows = [replace(row, advantages=list(map(float, row.trained))) for row in rows]
            return recording.rows

    Timed(model, game, args, processing_class=tokenizer, callbacks=[meter]).train()
    return meter.report(recording) | {"least_flops": recording.least_flops(model)}, recording

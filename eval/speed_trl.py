"""The other side of `speed.py`: a step of TRL's synchronous trainer, on the same messages."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from datasets import Dataset
from speed_workloads import Meter, Recording, Workload
from trl import GRPOConfig, GRPOTrainer

from collabtrain import Continuation, Scorer
from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.scorer import PromptAndReply
from collabtrain.games.tasks import derive_seed
from collabtrain.models.precision import cpu_autocast
from collabtrain.players.local import LocalModel
from collabtrain.rl.mix import read_mix
from collabtrain.rl.rewards import Rewards
from collabtrain.rl.step import Policy
from collabtrain.rl.types import Row
from collabtrain.training.components import steps_for

ROWS_A_PASS = 4


class Generate:
    """One batched `generate` a turn. It then answers with our tokens, of which the longest has the same length."""

    def __init__(self, model: Any, tokenizer: Any, recording: Recording) -> None:
        self.model, self.tokenizer, self.recording = model, tokenizer, recording

    def sample(self, continuations: Sequence[Continuation]) -> None:
        for each in continuations:
            each.ids = self.recording.replies[tuple(each.prompt), each.seed]
            each.logprobs = [0.0] * len(each.ids)
        length = max(len(each.ids) for each in continuations)
        prompts = {"input_ids": [each.prompt for each in continuations]}
        batch = self.tokenizer.pad(prompts, padding_side="left", return_tensors="pt")
        self.model.generate(**batch, do_sample=True, top_k=0, min_new_tokens=length, max_new_tokens=length)


@contextmanager
def _with_our_scores(recording: Recording) -> Iterator[None]:
    """Scores are computed, and then replaced. Rounded otherwise, they could choose another message to go on from."""
    score, ours = Scorer.token_id_logprobs, iter(recording.scores)

    def scoring(scorer: Scorer, pairs: Sequence[PromptAndReply]) -> list[float]:
        score(scorer, pairs)
        return next(ours)

    with patch.object(Scorer, "token_id_logprobs", scoring):
        yield


def _passes(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows of like shape together, so that there is little padding. The few that are left over are not trained."""
    rows = sorted(rows, key=lambda row: (row.trained.index(True), len(row.ids)))
    return [rows[start : start + ROWS_A_PASS] for start in range(len(rows) % ROWS_A_PASS, len(rows), ROWS_A_PASS)]


def measure_trl(workload: Workload, recording: Recording) -> dict[str, float]:
    model, tokenizer, game, args = workload.prepare("bfloat16" if workload.bf16 else "float32")
    meter, passes = Meter(model), _passes(recording.rows)
    config = GRPOConfig(
        args.output_dir,
        use_cpu=True,
        bf16=workload.bf16,
        activation_checkpointing=False,
        disable_dropout=True,
        num_generations=ROWS_A_PASS,
        per_device_train_batch_size=ROWS_A_PASS,
        gradient_accumulation_steps=len(passes),
        steps_per_generation=1,  # or all rows would be padded to the longest of the step
        max_steps=1,
        save_strategy="no",
        disable_tqdm=True,
    )
    dataset = Dataset.from_dict({"prompt": [""] * len(passes)})

    def rollout_func(prompts: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
        if not meter.rollout_seconds:
            began = time.perf_counter()
            player = LocalModel(model, tokenizer, args.sampling, sampler=Generate(model, tokenizer, recording))
            (step,) = steps_for(read_mix(game, []), args, Rewards([], None)).values()
            scorer = Scorer(ModelSampler(model, share_prefixes=False), player.encoder, args.temperature, player.context)
            policy = Policy(player, scorer, {"self": player, "frozen": player})
            with cpu_autocast(workload.bf16), _with_our_scores(recording):
                step.play(policy, args.tasks_per_step, derive_seed(args.seed, "rollout", 0))
            meter.rollout_seconds = time.perf_counter() - began
        rows = passes.pop()
        cut = min(row.trained.index(True) for row in rows)  # TRL does not project a prompt to the vocabulary
        return {
            "prompt_ids": [row.ids[:cut] for row in rows],
            "completion_ids": [row.ids[cut:] for row in rows],
            "env_mask": [list(map(int, row.trained[cut:])) for row in rows],
            "logprobs": None,
        }

    GRPOTrainer(
        model,
        reward_funcs=lambda completions, **unused: [random.random() for _ in completions],
        args=config,
        train_dataset=dataset,
        processing_class=tokenizer,
        rollout_func=rollout_func,
        callbacks=[meter],
    ).train()
    assert not passes, "TRL did not train every row"
    return meter.report(recording)

"""The other sides of `speed.py`: TRL's synchronous trainer for a whole step, and llama.cpp for rollouts alone."""

import random
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx2
from datasets import Dataset
from llama_server import serving
from speed_workloads import Meter, Recording, Workload
from trl import GRPOConfig, GRPOTrainer

from collabtrain import CollabConfig, Continuation, Game, ModelSampler, Sampler, Scorer
from collabtrain.engine.runner import ModelRunner
from collabtrain.games.tasks import derive_seed
from collabtrain.players.local import LocalModel
from collabtrain.rl.explore import Episodes
from collabtrain.rl.mix import read_mix
from collabtrain.rl.rewards import Rewards
from collabtrain.rl.starts import RandomStarts
from collabtrain.rl.step import Policy
from collabtrain.rl.types import GroupSpec, Play, Row
from collabtrain.training.components import steps_for

ROWS_A_PASS = 4


def _specs(game: Game, args: CollabConfig, player: LocalModel) -> list[GroupSpec]:
    """Those of the trainer's first step."""
    seed = derive_seed(args.seed, "rollout", 0)
    starts = RandomStarts(args.hard_share).draw(game, args.tasks_per_step, seed)
    return [GroupSpec(start, [player] * game.seats, derive_seed(seed, index)) for index, start in enumerate(starts)]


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


def _passes(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows of like shape together, so that there is little padding. The few that are left over are not trained."""
    rows = sorted(rows, key=lambda row: (row.trained.index(True), len(row.ids)))
    return [rows[start : start + ROWS_A_PASS] for start in range(len(rows) % ROWS_A_PASS, len(rows), ROWS_A_PASS)]


def measure_trl(workload: Workload, recording: Recording) -> dict[str, float]:
    model, tokenizer, game, args = workload.prepare()
    meter, passes = Meter(model), _passes(recording.rows)
    config = GRPOConfig(
        args.output_dir,
        use_cpu=True,
        bf16=False,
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
            scorer = Scorer(ModelRunner(model, share_prefixes=False), player.encoder, args.temperature, player.context)
            policy = Policy(player, scorer, {"self": player, "frozen": player})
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


class ToTheLimit(ModelSampler):
    """Ours, with every message as long as llama.cpp's."""

    def sample(self, continuations: Sequence[Continuation]) -> None:
        for each in continuations:
            each.finished = lambda ids: False
        super().sample(continuations)


class LlamaCpp:
    """All of a turn's requests at once. Equal prompts go as one request, so that the server computes them once."""

    def __init__(self, url: str) -> None:
        self.client = httpx2.Client(base_url=url, timeout=None)

    def sample(self, continuations: Sequence[Continuation]) -> None:
        alike = defaultdict(list)
        for each in continuations:
            alike[tuple(each.prompt)].append(each)
        with ThreadPoolExecutor(len(alike)) as pool:
            list(pool.map(self._complete, alike.values()))

    def _complete(self, alike: Sequence[Continuation]) -> None:
        first = alike[0]
        request = {"prompt": first.prompt, "n_predict": first.budget, "n_cmpl": len(alike), "seed": first.seed % 2**31}
        request |= {"samplers": ["temperature"], "temperature": first.temperature}
        request |= {"ignore_eos": True, "return_tokens": True, "cache_prompt": True}
        answers = self.client.post("/completion", json=request).raise_for_status().json()
        for each, answer in zip(alike, answers if len(alike) > 1 else [answers], strict=True):
            each.ids, each.logprobs = answer["tokens"], [0.0] * len(answer["tokens"])


def measure_rollouts(workload: Workload, program: str, gguf: Path) -> dict[str, float]:
    """Seconds for whole dialogues with no credit, each side with an empty cache and with dialogues of its own."""
    model, tokenizer, game, args = workload.prepare()

    def seconds(sampler: Sampler) -> float:
        specs = _specs(game, args, LocalModel(model, tokenizer, args.sampling, sampler=sampler))
        began = time.perf_counter()
        Episodes().sample(game, specs, args.num_generations, Play())
        return time.perf_counter() - began

    slots = args.tasks_per_step * args.num_generations * game.seats
    with serving(program, gguf, slots, 1024, workload.threads) as url:
        return {"llama_cpp": seconds(LlamaCpp(url)), "collabtrain": seconds(ToTheLimit(model))}

"""What `speed.py` holds the engine against: the machine's best matrix product, and a pass's linear layers alone."""

import itertools
import statistics
import time
import timeit
from unittest.mock import patch

import torch
from speed_workloads import Workload

from collabtrain import Continuation, ModelSampler
from collabtrain.engine.linears import pack, product

SIZE = 2048  # of the square matrices
PROMPTS, GROUP = 3, 8  # 24 rows
PROMPT_TOKENS = 128
PASSES = 16


def matmul_peak(bf16: bool) -> float:
    """The rate of a large product, in FLOP/s, by the best of PyTorch's default kernel and oneDNN's."""
    inputs, weight = torch.randn(2, SIZE, SIZE, dtype=torch.bfloat16 if bf16 else torch.float32)
    kernels = [lambda: inputs @ weight]
    if torch.backends.mkldnn.is_available():
        packed = pack(weight)
        kernels.append(lambda: product(inputs, packed))
        kernels.append(lambda: torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], ""))
    return 2 * SIZE**3 / min(min(timeit.repeat(kernel, number=1, repeat=3)) for kernel in kernels)


def measure_pass(workload: Workload) -> dict[str, float]:
    model, *_ = workload.prepare()
    sampler = ModelSampler(model, cpu_bf16=workload.bf16)
    whole, linears = _pass_seconds(sampler), _linears_seconds(sampler)
    return {"pass_over_linears": whole / linears, "pass_ms": 1000 * whole, "linears_ms": 1000 * linears}


def _batch(sampler: ModelSampler, budget: int) -> list[Continuation]:
    prompts = torch.randint(sampler.model.config.vocab_size, (PROMPTS, PROMPT_TOKENS)).tolist()
    # A group's rows end in different tokens, or those that draw alike would be computed as one.
    rows = [[*prompt, last] for prompt in prompts for last in range(GROUP)]
    return [Continuation(row, budget, 1.0, seed, lambda ids: False) for seed, row in enumerate(rows)]


def _pass_seconds(sampler: ModelSampler) -> float:
    """From one token of a row to its next, so with the drawing of tokens."""
    times = []

    def note_time(ids: list[int]) -> bool:
        times.append(time.perf_counter())
        return False

    batch = _batch(sampler, PASSES + 2)
    batch[0].finished = note_time
    with patch("collabtrain.engine.decoding.DRAFTING_PASS", 0):  # so that each token takes one pass of these rows
        sampler.sample(batch)
    return statistics.median(after - before for before, after in itertools.pairwise(times))


def _linears_seconds(sampler: ModelSampler) -> float:
    """The products of one such pass in their order, with the adapter's and the output head's."""
    with patch("collabtrain.engine.fused.product", wraps=product) as recorder:
        hook = sampler.model.get_input_embeddings().register_forward_pre_hook(lambda *_: recorder.reset_mock())
        with hook:
            sampler.sample(_batch(sampler, 2))
    calls = [(call.args, call.kwargs) for call in recorder.call_args_list]

    def multiply() -> None:
        for arguments, options in calls:
            product(*arguments, **options)

    with torch.no_grad():
        return statistics.median(timeit.repeat(multiply, number=1, repeat=PASSES))

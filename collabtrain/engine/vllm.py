"""Sampling and scoring on vLLM. Each version of each adapter has a name of its own there, so no cache is stale."""

import contextlib
import functools
import hashlib
import logging
import math
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from filelock import FileLock
from peft import PeftModel, get_peft_model_state_dict
from safetensors.torch import save_file
from transformers import PreTrainedModel

from collabtrain.engine.colocated import Colocated
from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.sampler import Continuation
from collabtrain.engine.server import CONCURRENCY, PAUSE, Away, Server, Unusable
from collabtrain.errors import UsageError
from collabtrain.models.adapter_weights import WEIGHTS, adapter_hash
from collabtrain.models.adapters import DEFAULT
from collabtrain.records.files import whole_folder

MOST_DRIFT = 0.2  # in nats a token; rounding in bf16 gives about a tenth of that
RETRY_SECONDS = 60.0  # between tries at a server that the run has stopped waiting for

T = TypeVar("T")
R = TypeVar("R")

logger = logging.getLogger(__name__)


@dataclass
class Vllm:
    """A server, and the adapters that a run has put on it."""

    server: Server
    folder: Path  # from which it reads them
    patience: float  # seconds that it may be away, before the models answer by themselves
    fix: str | None  # ends the error if it cannot serve them. With none, the run goes on without it.
    cache_tokens: int | None = None
    colocated: Colocated | None = None  # lasts as long as this does

    def __post_init__(self) -> None:
        self.lock = threading.RLock()  # dialogues come on many threads, and the models take one at a time
        self.checked: dict[str, str] = {}  # by label, the name of the version that was last loaded and checked
        self.has_worked = False  # until then, an error is no outage, but a server that was started wrongly
        self.retry_at = 0.0  # above 0 while the run goes on without it

    def publish(self, model: PeftModel, adapter: str, version: Path) -> None:
        """Loads the adapter in place of its earlier versions, which stand in the same folder."""
        version.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):  # the processes of a launch publish the same versions
            for older in set(version.parent.iterdir()) - {version}:
                with contextlib.suppress(Away):  # one that restarted does not have it
                    self.server.unload(_name_of(older))
                shutil.rmtree(older)
            if not version.exists():
                with whole_folder(version) as draft:
                    weights = get_peft_model_state_dict(model, adapter_name=adapter, save_embedding_layers=False)
                    save_file({key: weight.contiguous() for key, weight in weights.items()}, draft / WEIGHTS)
                    model.peft_config[adapter].save_pretrained(draft)
        self.server.load(_name_of(version), version)

    def recover(self, error: Unusable, deadline: float) -> None:
        """Waits a little for a server that is away, goes on without it, or stops the run."""
        self.checked.clear()  # it may come back with other flags
        if not (isinstance(error, Away) and self.has_worked):
            if self.fix:
                raise UsageError(f"Cannot use the vLLM server {self.server.url}: {error}. {self.fix}") from None
            self._go_without(math.inf, f"vLLM cannot serve this model: {error}. The run goes on without it.")
        elif time.monotonic() < deadline and not self.retry_at:
            time.sleep(PAUSE)
        else:
            self._go_without(RETRY_SECONDS, f"vLLM is away: {error}. The run goes on without it until it is back.")

    def _go_without(self, seconds: float, warning: str) -> None:
        if not self.retry_at:
            logger.warning(warning)
        self.retry_at = time.monotonic() + seconds


class VllmSampler(ModelSampler):
    """The model itself answers only what the server cannot. `label` tells its adapter from all others of the run."""

    def __init__(self, engine: Vllm, label: str, model: PreTrainedModel | PeftModel, **options: Any) -> None:
        super().__init__(model, **options)
        self.engine = engine
        self.label = label
        self._adapter = self.runner.adapter or DEFAULT

    @property
    def on_vllm(self) -> bool:
        return time.monotonic() >= self.engine.retry_at

    @property
    def cache_room(self) -> int | None:
        return self.engine.cache_tokens if self.on_vllm else super().cache_room

    def sample(self, continuations: Sequence[Continuation]) -> None:
        server = self.engine.server
        self._serve(server.sample, [each for each in continuations if len(each.prompt) + each.budget <= server.context])
        if left := [continuation for continuation in continuations if not continuation.ids]:
            with self.engine.lock:
                super().sample(left)

    def reply_logprobs(self, pairs: Sequence[tuple[list[int], list[int]]], temperature: float) -> list[list[float]]:
        server = self.engine.server
        keys = [(tuple(prompt), tuple(reply)) for prompt, reply in pairs]
        distinct = dict(zip(keys, pairs, strict=True))
        # vLLM scores only at temperature 1, and needs room to write a token after the reply.
        fitting = [key for key in distinct if temperature == 1 and sum(map(len, key)) < server.context]
        served = self._serve(lambda name, key: server.score(name, *distinct[key]), fitting)
        scores = {fitting[number]: logprobs for number, logprobs in served.items()}
        if left := [key for key in distinct if key not in scores]:
            with self.engine.lock:
                own = super().reply_logprobs([distinct[key] for key in left], temperature)
            scores.update(zip(left, own, strict=True))
        return [scores[key] for key in keys]

    def _serve(self, ask: Callable[[str, T], R], items: Sequence[T]) -> dict[int, R]:
        """The answers that the server gives, by their items' numbers."""
        answers: dict[int, R] = {}

        def answer(name: str, number: int) -> None:
            answers[number] = ask(name, items[number])

        deadline = None
        while self.on_vllm and (left := [number for number in range(len(items)) if number not in answers]):
            try:
                with ThreadPoolExecutor(CONCURRENCY) as threads:
                    name = threads.submit(self._loaded).result()  # which fails once Python exits, and so ends the wait
                    list(threads.map(functools.partial(answer, name), left))
                self.engine.retry_at = 0.0
            except Unusable as error:
                deadline = deadline or time.monotonic() + self.engine.patience
                self.engine.recover(error, deadline)
        return answers

    @functools.cached_property
    def _version(self) -> Path | None:
        """Where the adapter's files go. A base model has none."""
        if not isinstance(self.model, PeftModel):
            return None
        return self.engine.folder / self.label / adapter_hash(self.model, self._adapter)[:16]

    def _loaded(self) -> str:
        """The model's name on the server."""
        engine = self.engine
        with engine.lock:
            name = _name_of(self._version) if self._version else engine.server.base_model
            if engine.checked.get(self.label) != name:
                if self._version:
                    engine.publish(self.model, self._adapter, self._version)
                self._check(name)
                engine.checked[self.label] = name
                engine.has_worked = True
            return name

    def _check(self, name: str) -> None:
        """The loss corrects for rounding. It could not for another model, or for another temperature."""
        probes = [Continuation([seed + 10] * 3, 8, 0.6, seed, lambda ids: False) for seed in range(4)]
        with ThreadPoolExecutor(len(probes)) as threads:
            list(threads.map(functools.partial(self.engine.server.sample, name), probes))
        uncached = ModelSampler(self.model, share_prefixes=False, adapter=self.runner.adapter)
        ours = uncached.reply_logprobs([(probe.prompt, probe.ids) for probe in probes], 0.6)
        pairs = (zip(probe.logprobs, line, strict=True) for probe, line in zip(probes, ours, strict=True))
        drift = fmean(abs(theirs - mine) for line in pairs for theirs, mine in line)
        if not drift <= MOST_DRIFT:
            raise Unusable(
                f"its log-probabilities are {drift:.2f} nats a token from the policy's, so it serves another model, "
                "or takes them before temperature"
            )


def _name_of(version: Path) -> str:
    """Other runs may share the server."""
    return f"{version.parent.name}-{hashlib.sha256(bytes(version)).hexdigest()[:16]}"

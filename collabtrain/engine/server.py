"""Rollouts on vLLM's own server: token ids go in and out, and only the adapter is ever sent."""

import hashlib
import logging
import math
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

import httpx2
import openai
from peft import PeftModel

from collabtrain import processes
from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.keys import is_clients_own, key_for
from collabtrain.engine.sampler import Continuation, fill
from collabtrain.errors import UsageError, first_line
from collabtrain.models.adapter_weights import adapter_hash
from collabtrain.models.adapters import DEFAULT
from collabtrain.records.files import whole_folder

CONCURRENCY = 256
PAUSE = 2.0  # seconds between tries at a server that is away
MOST_DRIFT = 0.2  # in nats a token; rounding in bf16 gives about a tenth of that
START = (
    "Start it as: VLLM_ALLOW_RUNTIME_LORA_UPDATING=True vllm serve MODEL --enable-lora --max-lora-rank RANK "
    "--logprobs-mode processed_logprobs"
)
_AWAY = (openai.APIConnectionError, openai.InternalServerError, openai.RateLimitError, openai.NotFoundError)
# Left out, each would come from the checkpoint's generation config.
_PLAIN_SOFTMAX = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
_PLAIN_SOFTMAX |= {"presence_penalty": 0.0, "frequency_penalty": 0.0}

logger = logging.getLogger(__name__)


class ServerSampler:
    """The `Sampler` of `--rollout_server`. The server reads each adapter from `folder`, so it must see that path.

    A server that restarts gets the adapter again. While one stays away beyond `patience` seconds, the model itself
    draws the tokens.
    """

    def __init__(self, url: str, folder: Path, patience: float) -> None:
        self.url = url.rstrip("/").removesuffix("/v1") + "/v1"
        self.folder = folder.resolve()
        self.patience = patience
        self.name = "collabtrain-" + hashlib.sha256(bytes(self.folder)).hexdigest()[:8]
        self._key = key_for(self.url).secret
        hooks = {} if is_clients_own(self.url) else {"request": [self._own_headers_only]}
        http = openai.DefaultHttpxClient(event_hooks=hooks, follow_redirects=False)
        self._client = openai.OpenAI(base_url=self.url, api_key=self._key or "none", max_retries=0, http_client=http)
        self._path: Path | None = None
        self._away = False
        try:
            self._client.with_options(timeout=30).get("/models", cast_to=object)
        except openai.OpenAIError as error:
            raise self._unusable(error) from None

    def _own_headers_only(self, request: httpx2.Request) -> None:
        """The `openai` client fills headers from the environment, which are meant for OpenAI."""
        kept = ("Host", "Content-Length", "Content-Type")
        request.headers = httpx2.Headers({name: request.headers[name] for name in kept if name in request.headers})
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def sync(self, model: PeftModel) -> None:
        first = self._path is None
        # vLLM's prefix cache tells adapters apart by their path, so new weights need a new one.
        self._path = self.folder / adapter_hash(model, DEFAULT)[:16]
        self._local = ModelSampler(model)
        processes.on_first(self._write_adapter, model, self._path)
        self._away = not processes.on_first(self._send_adapter, 0.0 if self._away else self.patience, first)
        if first:
            self._check_policy()

    def sample(self, continuations: Sequence[Continuation]) -> None:
        deadline = None
        while not self._away and (left := [continuation for continuation in continuations if not continuation.ids]):
            with ThreadPoolExecutor(CONCURRENCY) as pool:
                if all(list(pool.map(self._complete, left))):
                    return
            deadline = deadline or time.monotonic() + self.patience
            time.sleep(min(PAUSE, self.patience))
            self._away = time.monotonic() > deadline or not self._send_adapter(deadline - time.monotonic())
            if self._away:
                logger.warning("The server at %s is away, so rollouts go on without it until it is back.", self.url)
        self._local.sample([continuation for continuation in continuations if not continuation.ids])

    def _write_adapter(self, model: PeftModel, path: Path) -> None:
        if not path.exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            with whole_folder(path) as draft:
                model.save_pretrained(str(draft), selected_adapters=[DEFAULT], save_embedding_layers=False)

    def _send_adapter(self, patience: float, required: bool = False) -> bool:
        deadline = time.monotonic() + patience
        body = {"lora_name": self.name, "lora_path": str(self._path), "load_inplace": True}
        while True:
            try:
                self._client.post("/load_lora_adapter", body=body, cast_to=str)
                return True
            except openai.OpenAIError as error:
                if required or not isinstance(error, _AWAY):
                    raise self._unusable(error, f", on a machine that can read {self.folder}") from None
            if time.monotonic() >= deadline:
                return False
            time.sleep(PAUSE)

    def _complete(self, continuation: Continuation) -> bool:
        """False if it must be asked for again."""
        body = _PLAIN_SOFTMAX | {
            "model": self.name,
            "prompt": continuation.prompt,
            "max_tokens": continuation.budget,
            "temperature": continuation.temperature,
            "seed": continuation.seed,
            "stop_token_ids": list(continuation.stop_ids),
            "logprobs": 0,
            "return_token_ids": True,
        }
        try:
            answer: Any = self._client.post("/completions", body=body, cast_to=object)
            choice = answer["choices"][0]
            if choice["finish_reason"] not in ("stop", "length"):  # a server that shuts down aborts what it has begun
                return False
            logprobs = [math.nan if value is None else value for value in choice["logprobs"]["token_logprobs"]]
            fill(continuation, choice["token_ids"], logprobs)
        except _AWAY:
            return False
        except (openai.OpenAIError, LookupError, TypeError, ValueError) as error:
            raise self._unusable(error) from None
        return bool(continuation.ids)

    def _check_policy(self) -> None:
        """The loss corrects for rounding. It could not for another model, or for another temperature."""
        probes = [Continuation([seed + 10] * 3, 8, 0.6, seed, lambda ids: False) for seed in range(4)]
        self.sample(probes)
        ours = self._local.reply_logprobs([(probe.prompt, probe.ids) for probe in probes], 0.6)
        pairs = (zip(probe.logprobs, line, strict=True) for probe, line in zip(probes, ours, strict=True))
        if (drift := fmean(abs(theirs - mine) for line in pairs for theirs, mine in line)) > MOST_DRIFT:
            raise UsageError(
                f"The log-probabilities of {self.url} are {drift:.2f} nats a token from the policy's, so it serves "
                f"another model, or takes them before temperature. {START}."
            )

    def _unusable(self, error: Exception, where: str = "") -> UsageError:
        cause = first_line(error).replace(self._key or "\0", "[key]")[:300].rstrip(".")
        return UsageError(f"Cannot use the rollout server {self.url}: {cause}. {START}{where}.")

"""The client of vLLM's server. Token ids go in and out, and adapters are loaded from a folder, never merged."""

import json
import math
import time
from pathlib import Path
from typing import Any

import httpx2

from collabtrain.engine.keys import key_for
from collabtrain.engine.sampler import Continuation, fill
from collabtrain.errors import UsageError, first_line

CONCURRENCY = 256
PAUSE = 2.0  # seconds between tries at a server that is away
# Left out, each would come from the checkpoint's generation config.
_PLAIN_SOFTMAX = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
_PLAIN_SOFTMAX |= {"presence_penalty": 0.0, "frequency_penalty": 0.0}


class Unusable(UsageError):
    """The server cannot serve this model."""


class Away(Unusable):
    """It may be able to later. One that restarted has also lost its adapters."""


class Server:
    """`own_key` is that of a server which this run started."""

    def __init__(self, url: str, own_key: str | None = None) -> None:
        self.url = url.rstrip("/").removesuffix("/v1") + "/v1"
        self.base_model = ""  # its name there
        self.context = 0
        self._key = own_key or key_for(self.url).secret
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx2.Timeout(600, connect=5, pool=None),
            limits=httpx2.Limits(max_connections=CONCURRENCY, keepalive_expiry=2),  # vLLM closes idle ones after 5 s
            trust_env=not own_key,  # no proxy stands between us and our own
        )

    def connect(self, patience: float = 0.0) -> None:
        """Learns what it serves, and waits that many seconds for it to start."""
        deadline = time.monotonic() + patience
        while True:
            try:
                card = self._json("/models")["data"][0]
                self.base_model, self.context = card["id"], int(card["max_model_len"])
                return
            except (LookupError, TypeError) as error:
                raise Unusable("it does not list its model as vLLM does") from error
            except Away:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(PAUSE)

    def load(self, name: str, folder: Path) -> None:
        # In place, since another process may just have loaded the same weights.
        self._ask("/load_lora_adapter", {"lora_name": name, "lora_path": str(folder), "load_inplace": True})

    def unload(self, name: str) -> None:
        self._ask("/unload_lora_adapter", {"lora_name": name})

    def sample(self, name: str, continuation: Continuation) -> None:
        choice = self._complete(
            model=name,
            prompt=continuation.prompt,
            max_tokens=continuation.budget,
            temperature=continuation.temperature,
            seed=continuation.seed,
            stop_token_ids=list(continuation.stop_ids),
            logprobs=0,
            return_token_ids=True,
        )
        try:
            # A forced token has none, and is never trained.
            logprobs = [math.nan if value is None else value for value in choice["logprobs"]["token_logprobs"]]
            fill(continuation, choice["token_ids"], logprobs)
        except (LookupError, TypeError, ValueError) as error:
            raise Unusable("it gives no token ids with their log-probabilities") from error

    def score(self, name: str, prompt: list[int], reply: list[int]) -> list[float]:
        """The log-probability of each token of the reply. vLLM applies no temperature to these."""
        choice = self._complete(model=name, prompt=prompt + reply, max_tokens=1, temperature=0, prompt_logprobs=0)
        try:
            positions = zip(reply, choice["prompt_logprobs"][len(prompt) :], strict=True)
            return [by_token[str(token)]["logprob"] for token, by_token in positions]
        except (LookupError, TypeError, ValueError) as error:
            raise Unusable("it gives no prompt_logprobs") from error

    def _complete(self, **body: object) -> dict[str, Any]:
        choices = self._json("/completions", _PLAIN_SOFTMAX | body).get("choices")
        if not choices or choices[0].get("finish_reason") not in ("stop", "length"):
            raise Away("it aborted a request")  # as one does that shuts down
        return choices[0]

    def _json(self, path: str, body: object = None) -> Any:
        try:
            return self._ask(path, body).json()
        except json.JSONDecodeError as error:
            raise Unusable(f"its answer at {path} is not JSON") from error

    def _ask(self, path: str, body: object = None) -> httpx2.Response:
        try:
            response = self._http.request("GET" if body is None else "POST", self.url + path, json=body)
        except httpx2.RequestError as error:
            raise Away(self._without_key(first_line(error))) from None
        if response.is_success:
            return response
        kind = Away if response.status_code in (404, 429) or response.is_server_error else Unusable
        raise kind(self._without_key(f"{path} gave {response.status_code} {' '.join(response.text.split())}"))

    def _without_key(self, text: str) -> str:
        return text.replace(self._key or "\0", "[key]")[:300].rstrip(".")

"""The HTTP client under an endpoint: what it sends to whom, and how much time and memory an answer may take."""

import asyncio
from contextlib import aclosing
from typing import Any

import httpx2
import openai

from collabtrain.engine.keys import Key, is_clients_own

MAX_ANSWER_MB = 16


class Stalled(Exception):
    """No whole answer came in time. It is none of HTTPX's errors, which the `openai` client would retry for hours."""


class Connection(openai.DefaultAsyncHttpxClient):
    """HTTPX times each read, which a server that drips bytes never runs out. This times the whole request."""

    def __init__(self, base_url: str, key: Key, seconds: float) -> None:
        super().__init__()
        self._is_clients_own = is_clients_own(base_url)
        self._key = key
        self._seconds = seconds

    async def send(self, request: httpx2.Request, **unused: Any) -> httpx2.Response:
        try:
            async with asyncio.timeout(self._seconds):
                response = await self._follow(request if self._is_clients_own else self._bare(request))
                body = await _read(response)
        except TimeoutError:
            raise Stalled(f"no whole answer came in {self._seconds:g} seconds") from None
        response.headers.pop("Content-Encoding", None)  # the body is decoded already
        return httpx2.Response(response.status_code, headers=response.headers, content=body, request=request)

    def _bare(self, request: httpx2.Request) -> httpx2.Request:
        """The `openai` client fills headers from the environment, under any name. None of them is kept."""
        headers = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "collabtrain"}
        if self._key.secret:
            headers["Authorization"] = f"Bearer {self._key.secret}"
        return httpx2.Request(request.method, request.url, headers=headers, content=request.content)

    async def _follow(self, request: httpx2.Request) -> httpx2.Response:
        """Follows redirects within the server. Headers and prompts go to no other."""
        for _ in range(self.max_redirects):
            response = await super().send(request, stream=True, follow_redirects=False)
            if response.next_request is None or response.next_request.url.origin != request.url.origin:
                return response
            await response.aclose()
            request = response.next_request
        raise ValueError("it redirects without end")


async def _read(response: httpx2.Response) -> bytes:
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as parts:
        async for part in parts:
            body += part
            if len(body) > MAX_ANSWER_MB << 20:
                raise ValueError(f"its answer is longer than {MAX_ANSWER_MB} MB")
    return bytes(body)

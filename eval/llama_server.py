"""llama.cpp's server, on this machine, for as long as a measurement needs it."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2


@contextmanager
def serving(program: str, model: Path, slots: int, slot_tokens: int, threads: int) -> Iterator[str]:
    """Gives its URL. Each slot holds one request at a time, and caches that one's prompt."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [program, "--model", model, "--port", port, "--offline", "--log-disable", "--threads", threads]
    command += ["--parallel", slots, "--ctx-size", slots * slot_tokens]
    with subprocess.Popen(list(map(str, command))) as server:
        try:
            while not _is_ready(url):
                if server.poll() is not None:
                    raise SystemExit(f"{program} could not serve {model}.")
                time.sleep(0.2)
            yield url
        finally:
            server.kill()


def _is_ready(url: str) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health").is_success
    return False

"""A vLLM server of the run's own, on the trainer's GPU. It takes requests only from this machine, and with a key."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Sequence
from pathlib import Path

from collabtrain.engine.server import PAUSE, Away, Server, Unusable

START_SECONDS = 1800  # its first start compiles the model
STOP_SECONDS = 60
# With these variables of a launch, it would try to join the trainer's processes.
_OF_A_LAUNCH = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_", "TORCHELASTIC_")


class Colocated:
    """It stops when this object goes, or this process."""

    def __init__(self, arguments: Sequence[str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.key = secrets.token_hex(16)
        self._adapters = tempfile.TemporaryDirectory(prefix="collabtrain-")
        self.folder = Path(self._adapters.name)

        environment = {"VLLM_LOGGING_LEVEL": "WARNING", "VLLM_NO_USAGE_STATS": "1"}
        environment |= {name: value for name, value in os.environ.items() if not name.startswith(_OF_A_LAUNCH)}
        environment |= {"VLLM_API_KEY": self.key, "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True"}
        # -P, or `vllm` would be the module beside the script.
        command = [sys.executable, "-P", str(Path(__file__).with_name("vllm_serve.py")), "serve", *arguments]
        command += ["--host=127.0.0.1", f"--port={port}", "--uvicorn-log-level=warning"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
        self.stop = weakref.finalize(self, _stop, self._process)

    def wait(self) -> None:
        """Until it answers."""
        server = Server(self.url, self.key)
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return server.connect()
            except Away:
                time.sleep(PAUSE)
        self.stop()
        raise Unusable("it did not start, and its output is above")


def _stop(process: subprocess.Popen[bytes]) -> None:
    try:
        process.communicate(timeout=STOP_SECONDS)  # this closes its stdin
    except subprocess.TimeoutExpired:
        process.kill()

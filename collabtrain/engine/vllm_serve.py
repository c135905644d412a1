"""Runs `vllm` with these arguments until stdin closes, so that even a trainer that is killed frees its GPU."""

import os
import signal
import threading


def _stop_with_trainer() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_trainer, daemon=True).start()
    from vllm.entrypoints.cli.main import main

    main()

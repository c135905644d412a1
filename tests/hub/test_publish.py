import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.hub.stand_in import TOKEN


def test_publishing_against_a_stand_in_hub(tmp_path):
    """The Hub's client reads its address when it is imported, so `scenarios.py` gets a process of its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "PYTEST_"))}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",  # the stand-in stores large files the older way, with LFS
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "HUB_SOCKET": str(listener.fileno()),
        }
        scenarios = Path(__file__).with_name("scenarios.py")
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "tests.hub.stand_in",
            "--tb=short",
            f"--basetemp={tmp_path / 'work'}",
            scenarios,
        ]
        assert subprocess.run(command, env=environment, pass_fds=[listener.fileno()], timeout=600).returncode == 0

import asyncio
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from collabtrain import UsageError, evaluate, load_player, read_episodes
from collabtrain.cli import main
from tests.toy import Chorus, play

KEY = "sk-test-0123456789"


class StandIn(BaseHTTPRequestHandler):
    """Plays the `local` level passably. `server.trouble(request)` may give a status and body, "drop" "drip",
    "flood", or a URL to redirect to."""

    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request | {"key": self.headers["Authorization"], "time": time.monotonic()})
            server.headers.append({name.lower(): value for name, value in self.headers.items()})
            server.active += 1
            server.most_active = max(server.most_active, server.active)
            trouble = server.trouble(request)
        time.sleep(server.delay(request))
        with server.lock:
            server.active -= 1
        if trouble == "drop":
            return self.connection.shutdown(socket.SHUT_RDWR)
        if trouble == "drip":
            self.send_response(200)
            self.end_headers()
            for _ in range(100):
                self.wfile.write(b" ")
                time.sleep(0.1)
            return
        if trouble == "flood":
            self.send_response(200)
            self.end_headers()
            for _ in range(1000):
                self.wfile.write(b" " * 2**20)
            return
        if isinstance(trouble, str):
            self.send_response(307)
            self.send_header("Location", trouble)
            return self.end_headers()
        way = request["messages"][-1]["content"].partition(": ")[2].partition(" ")[0].strip(".")
        status, body = trouble or (200, completion(f"Move {way}"))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", server.retry_after)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *unused):
        pass


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    return {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}


def error(status, message):
    return status, {"error": {"message": message}}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY_127_0_0_1", KEY)
    monkeypatch.setattr(ThreadingHTTPServer, "request_queue_size", 64)
    with serving() as server:
        yield server


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        vars(server).update(requests=[], headers=[], lock=threading.Lock(), active=0, most_active=0, retry_after="0.01")
        vars(server).update(trouble=lambda request: None, delay=lambda request: 0, handle_error=lambda *_: None)
        server.name = f"openai:org/model@http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def test_one_failure_in_five_changes_no_score(server, local):
    clean = evaluate(local, server.name, episodes=12)
    requests, rng = len(server.requests), random.Random(0)
    server.trouble = lambda request: (
        rng.choice([error(429, "slow"), error(500, "oops"), "drop"]) if rng.random() < 0.2 else None
    )
    flaky = evaluate(local, load_player(server.name, retries=12), episodes=12)
    assert len(server.requests) > 2.1 * requests
    assert flaky["scores"] == clean["scores"] and flaky["details"] == clean["details"]
    team = clean["details"]["team"]
    assert clean["scores"]["team"]["mean"] > 0 and team["output_tokens_per_episode"] == 2 * team["messages_per_episode"]


def test_lost_episodes_are_counted_apart_and_retried(server, local, tmp_path, capfd, caplog):
    clean = evaluate(local, server.name, episodes=12)
    command = [
        "eval",
        server.name,
        "--game",
        "maze",
        "--episodes",
        "12",
        "--retries",
        "0",
        "--output_dir",
        str(tmp_path),
    ]
    server.trouble = lambda request: error(500, f"bad {KEY}") if request["seed"] % 9 == 1 else None
    main(command)
    team = json.loads((tmp_path / "results.json").read_text())["details"]["team"]
    assert 0 < team["lost"] == 12 - team["scored"] == team["endings"]["endpoint"]
    assert server.requests[-1]["key"] == f"Bearer {KEY}"
    written = "".join(path.read_text() for path in tmp_path.iterdir())
    assert KEY not in written + caplog.text + str(capfd.readouterr()) and "bad [key]" in caplog.text

    server.trouble = lambda request: None
    main(command)
    assert json.loads((tmp_path / "results.json").read_text())["scores"] == clean["scores"]
    assert len(read_episodes(tmp_path / "episodes.jsonl")) == 36


def test_lost_requests_do_not_pick_out_the_short_episodes(server, local):
    clean = evaluate(local, server.name, episodes=12)
    player = load_player(server.name, retries=0)
    rng = random.Random(0)
    server.trouble = lambda request: error(500, "oops") if rng.random() < 0.15 else None
    assert any(episode.lost for episode in play(local, [player] * 2, 12))
    flaky = evaluate(local, player, episodes=12)
    assert flaky["scores"] == clean["scores"] and flaky["details"] == clean["details"]


def test_requests_that_always_fail_are_no_outage(server, monkeypatch):
    monkeypatch.setattr("collabtrain.players.endpoint.OUTAGE", 8)
    player = load_player(server.name, concurrency=1)
    server.trouble = lambda request: (200, completion("e", "content_filter" if request["seed"] % 7 == 0 else "stop"))
    team = evaluate(Chorus(), player, episodes=4)["details"]["team"]
    assert team["lost"] == team["endings"]["content filter"] >= 2


def test_requests_run_side_by_side_up_to_the_bound(server, local):
    server.delay = lambda request: 0.3
    play(local, [load_player(server.name, concurrency=3)] * 2, 9, turns=1)
    assert server.most_active == 3


def test_retry_after_is_honoured(server):
    server.retry_after, server.trouble = (
        "1.5",
        lambda request: error(429, "slow") if len(server.requests) == 1 else None,
    )
    load_player(server.name)
    assert server.requests[1]["time"] - server.requests[0]["time"] >= 1.5


@pytest.mark.parametrize("trouble", [None, "drip"], ids=["silence", "drip"])
def test_the_time_out_bounds_each_try_at_a_request(server, local, trouble):
    player = load_player(server.name, retries=1, timeout=0.5)
    server.delay = lambda request: 0 if trouble else 10
    server.trouble = lambda request: trouble
    server.requests.clear()
    assert play(local, [player] * 2)[0].lost
    assert len(server.requests) == 2 and time.monotonic() - server.requests[0]["time"] < 5


def test_ctrl_c_ends_the_process_during_slow_requests(server):
    code = f"""
import signal
from types import SimpleNamespace
from collabtrain.players.loading import load_player
from collabtrain.terminal import clear_errors
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
chat = [{{"role": "user", "content": "Be slow"}}]
request = SimpleNamespace(chat=chat, seed=0, seat=0, message_tokens=4, game=None, evaluated=False, call=None)
with clear_errors():
    load_player({server.name!r}, concurrency=2).reply([request] * 4)
"""
    server.delay = lambda request: 60 if "slow" in str(request) else 0
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True) as process:
        try:
            while server.active < 2:
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == 130 and process.stderr.read().endswith("Interrupted.\n")
        finally:
            process.kill()


def test_it_works_inside_a_notebooks_event_loop(server, local):
    async def cell():
        return play(local, [load_player(server.name)] * 2, turns=1)

    assert asyncio.run(cell())[0].turns


@pytest.mark.parametrize(
    ("answer", "ending", "thinking"),
    [
        ((200, completion(None, "length", reasoning_content="hm")), "stopped", "hm"),
        ((200, completion("<think>Move up</think>")), "stopped", "Move up"),
        ((200, {"choices": []}), "endpoint", None),
        (error(400, "This model's maximum context length is 8"), "truncated", None),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), "truncated", None),
        (error(400, "Invalid 'user': string too long. Expected a string with maximum length 64"), "endpoint", None),
        (error(400, "The request took too long"), "endpoint", None),
        ((200, completion("Move up", "error")), "endpoint", None),
        ((200, completion("Move", "abort")), "endpoint", None),
        ((200, completion(None, "content_filter")), "content filter", None),
        ((400, {"error": {"code": "content_filter", "message": "Filtered"}}), "content filter", None),
        (error(400, "The prompt triggered Azure OpenAI's content management policy."), "content filter", None),
        (error(403, "Your input was flagged for violence"), "content filter", None),
        (error(413, "The input is too long for the context window"), "truncated", None),
        ("flood", "endpoint", None),
    ],
)
def test_odd_answers(server, local, answer, ending, thinking):
    player = load_player(server.name)
    server.trouble = lambda request: answer
    (episode,) = play(local, [player] * 2)
    assert episode.ending == ending and episode.lost == (ending in ("endpoint", "content filter"))
    assert [(turn.text, turn.thinking, turn.valid) for turn in episode.turns] == [("", thinking, False)] * (
        4 if thinking else 0
    )


def test_a_reasoning_models_parameters(server, local):
    def picky(request):
        return next(
            (
                error(400, f"Unsupported parameter: '{name}'")
                for name in ("max_tokens", "temperature")
                if name in request
            ),
            None,
        )

    server.trouble = picky
    player = load_player(server.name, thinking_tokens=(100,), reasoning_effort="low")
    assert not play(local, [player] * 2)[0].lost
    assert (server.requests[-1]["max_completion_tokens"], server.requests[-1]["reasoning_effort"]) == (124, "low")
    assert player.describe()["refused_parameters"] == ["max_tokens", "temperature"]


def test_an_outage_stops_the_job(server, local):
    player = load_player(server.name, retries=0)
    server.trouble = lambda request: error(500, "down")
    with pytest.raises(UsageError, match="same command"):
        evaluate(local, player, episodes=50)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def test_unusable_endpoints_are_named_at_once(server):
    with pytest.raises(UsageError, match="server is running"):
        load_player(f"openai:model@http://127.0.0.1:{free_port()}/v1", retries=0)
    with pytest.raises(UsageError, match="MODEL@BASE_URL"):
        load_player("openai:model")
    with pytest.raises(UsageError, match="no login"):
        load_player(server.name.replace("//", "//user:secret@"))
    server.trouble = lambda request: error(401, f"Incorrect key {KEY}")
    with pytest.raises(UsageError, match="refused the key") as refused:
        load_player(server.name)
    assert KEY not in str(refused.value)


@pytest.mark.slow
def test_a_real_server_says_what_the_local_model_says(tmp_path, local):
    model, port = "HuggingFaceTB/SmolLM2-135M-Instruct", free_port()
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    process = subprocess.Popen(
        [*command, "--dtype", "float32", "--device", "cpu"], env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    try:
        for _ in range(300):
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5)
                break
            except OSError:
                assert process.poll() is None
                time.sleep(1)
        for name, player in {"served": f"openai:{model}@http://127.0.0.1:{port}/v1", "local": model}.items():
            main(
                [
                    "eval",
                    player,
                    "--game",
                    "maze",
                    "--episodes",
                    "2",
                    "--max_new_tokens",
                    "6",
                    "--output_dir",
                    str(tmp_path / name),
                ]
            )
    finally:
        process.terminate()
        process.wait()
    served, direct = (
        [
            (turn.text, turn.input_tokens)
            for episode in read_episodes(tmp_path / name / "episodes.jsonl")
            for turn in episode.turns
        ]
        for name in ("served", "local")
    )
    assert served == direct and served[0][0]

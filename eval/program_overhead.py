"""What each call of a program costs this process, with a scripted function and with a scripted endpoint.

python eval/program_overhead.py
"""

import json
import multiprocessing
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from collabtrain import evaluate, load_game, load_player

CALLS = 3  # in an episode
EPISODES = (100, 1000)


async def program(row, client):
    """It has one agent, so the floor mutes nobody, and every call reaches the player."""
    text = row["question"]
    for _ in range(CALLS):
        messages = [{"role": "system", "content": "Pass it on."}, {"role": "user", "content": text}]
        completion = await client.chat.completions.create(model="agent", messages=messages)
        text = completion.choices[0].message.content
    return text


def echo(chat):
    return chat[-1]["content"]


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"choices": [{"message": {"content": echo(request["messages"])}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *unused):
        pass


def milliseconds_a_call(game, player, episodes: int) -> float:
    """In process time, of a whole evaluation, which plays the team and the floor."""
    began = time.process_time()
    results = evaluate(game, player, episodes=episodes, split="all")
    assert results["scores"]["team"]["mean"] == 1
    return 1000 * (time.process_time() - began) / (2 * episodes * CALLS)


def main() -> None:
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server, tempfile.TemporaryDirectory() as folder:
        multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
        rows = [json.dumps({"question": f"w{number}", "answer": f"w{number}"}) for number in range(max(EPISODES))]
        Path(folder, "rows.jsonl").write_text("\n".join(rows))
        game = load_game("dataset", dataset_name=Path(folder, "rows.jsonl"), program=program)
        endpoint = load_player(f"openai:echo@http://127.0.0.1:{server.server_port}/v1")
        for name, player in (("function", echo), ("endpoint", endpoint)):
            milliseconds_a_call(game, player, 10)  # imports and compiles
            for episodes in EPISODES:
                print(f"{name}, {episodes} episodes: {milliseconds_a_call(game, player, episodes):.2f} ms a call")


if __name__ == "__main__":
    main()

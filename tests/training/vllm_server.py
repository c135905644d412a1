"""A stand-in for vLLM 0.35's server, after its source, on a real tiny model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from peft import PeftModel

from tests import tiny


class Server:
    def __init__(self):
        self.processed = True  # --logprobs-mode processed_logprobs
        self.drift = 0.0
        self.before_completion = lambda: None
        self.up = True
        self.adapters = {}
        self.by_path = {}  # the prefix cache's key is the path, so weights that reuse one would be stale
        self.loads, self.completions = [], []
        self.lock = threading.Lock()
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.answer(200, {"object": "list", "data": [{"id": "base"}]})

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                route = {"/v1/load_lora_adapter": stand_in.load, "/v1/completions": stand_in.complete}[self.path]
                with stand_in.lock:
                    if route == stand_in.complete:
                        stand_in.before_completion()
                    if stand_in.up:  # or else the connection drops
                        self.answer(*route(body))

            def answer(self, status, body):
                self.send_response(status)
                self.send_header("Content-Type", "text/plain" if isinstance(body, str) else "application/json")
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

            def log_message(self, *unused):
                pass

        self.http = type("Listener", (ThreadingHTTPServer,), {"request_queue_size": 512})(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()

    def load(self, body):
        name, path = body["lora_name"], body["lora_path"]
        if name in self.adapters and not body.get("load_inplace"):
            return 400, {"error": {"message": "already loaded"}}
        if path not in self.by_path:
            self.by_path[path] = PeftModel.from_pretrained(tiny.model(), path)
        self.adapters[name] = self.by_path[path]
        self.loads.append(path)
        return 200, "Success"

    @torch.no_grad()
    def complete(self, body):
        if body["model"] not in self.adapters:
            return 404, {"error": {"message": "no such model"}}
        self.completions.append(body)
        generator = torch.Generator().manual_seed(body["seed"])
        ids, logprobs = [], []
        while len(ids) < body["max_tokens"] and not set(ids) & set(body["stop_token_ids"]):
            raw = self.adapters[body["model"]](torch.tensor([body["prompt"] + ids])).logits[0, -1]
            logits = raw / body["temperature"]
            if top_k := body.get("top_k", 2):  # the checkpoint's default
                logits[logits < logits.topk(top_k).values[-1]] = -torch.inf
            ids.append(int(logits.softmax(-1).multinomial(1, generator=generator)))
            logprobs.append(float((logits if self.processed else raw).log_softmax(-1)[ids[-1]]) - self.drift)
        choice = {
            "finish_reason": "stop" if ids[-1] in body["stop_token_ids"] else "length",
            "token_ids": ids if body.get("return_token_ids") else None,
            "logprobs": None if body.get("logprobs") is None else {"token_logprobs": logprobs},
        }
        return 200, {"choices": [choice]}

"""A stand-in for vLLM 0.35's server, after its source, on a real tiny model."""

import argparse
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import torch
from peft import PeftModel

from tests import tiny


def error(status, message):
    return status, {"error": {"message": message, "code": status}}


class Server:
    def __init__(self, base=tiny.model, port=0, key=None, context=4096, rank=16, processed=True):
        self.base, self.key, self.context, self.rank = base, key, context, rank
        self.processed = processed  # --logprobs-mode processed_logprobs
        self.lora_dtype = torch.float32  # vLLM casts an adapter to the model's
        self.drift = 0.0
        self.before_completion = lambda: None
        self.up = True
        self.paths = {}  # by the adapter's name
        self.cached = {("base", None): base()}  # the prefix cache's key is the name and path, whatever the weights
        self.loads, self.completions = [], []
        self.lock = threading.Lock()
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.answer(lambda: (200, {"data": [{"id": "base", "max_model_len": stand_in.context}]}))

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                routes = {"load_lora_adapter": stand_in.load, "unload_lora_adapter": stand_in.unload}
                route = (routes | {"completions": stand_in.complete})[self.path.removeprefix("/v1/")]
                with stand_in.lock:
                    if route == stand_in.complete:
                        stand_in.before_completion()
                    self.answer(lambda: route(body))

            def answer(self, route):
                if not stand_in.up:  # the connection drops
                    return
                allowed = stand_in.key is None or self.headers["Authorization"] == f"Bearer {stand_in.key}"
                status, body = route() if allowed else (401, {"error": "Unauthorized"})
                self.send_response(status)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

            def log_message(self, *unused):
                pass

        self.http = type("Listener", (ThreadingHTTPServer,), {"request_queue_size": 512})(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.http.shutdown()
        self.http.server_close()

    def load(self, body):
        name, path = body["lora_name"], body["lora_path"]
        if name in self.paths and not body.get("load_inplace"):
            return error(400, f"The lora adapter '{name}' has already been loaded.")
        config = json.loads(Path(path, "adapter_config.json").read_text())
        if config["r"] > self.rank:
            return error(500, f"LoRA rank {config['r']} is greater than max_lora_rank {self.rank}.")
        if (name, path) not in self.cached:
            with torch.random.fork_rng():
                model = self.cached[name, path] = PeftModel.from_pretrained(self.base(), path)
            for key, weight in model.named_parameters():
                weight.data = weight.data.to(self.lora_dtype).float() if "lora" in key else weight.data
        self.paths[name] = path
        self.loads.append(path)
        return 200, f"Success: LoRA adapter '{name}' added successfully."

    def unload(self, body):
        if self.paths.pop(body["lora_name"], None) is None:
            return error(404, f"The lora adapter '{body['lora_name']}' cannot be found.")
        return 200, "Success"

    @torch.no_grad()
    def complete(self, body):
        name, prompt = body["model"], body["prompt"]
        if name != "base" and name not in self.paths:
            return error(404, f"The model `{name}` does not exist.")
        if len(prompt) + body["max_tokens"] > self.context:
            return error(400, f"This model's maximum context length is {self.context} tokens.")
        assert name == "base" or Path(self.paths[name]).exists(), "an adapter that was evicted is read again"
        self.completions.append(body)
        model = self.cached[name, self.paths.get(name)]
        generator = torch.Generator().manual_seed(body.get("seed", 0))
        stops = {*body.get("stop_token_ids", ()), model.config.eos_token_id}
        ids, logprobs = [], []
        while len(ids) < body["max_tokens"] and not stops & set(ids):
            raw = model(torch.tensor([prompt + ids])).logits[0]
            logits = raw[-1] / (body["temperature"] or 1)
            if top_k := body.get("top_k", 2):  # the checkpoint's default
                logits[logits < logits.topk(top_k).values[-1]] = -torch.inf
            drawn = logits.softmax(-1).multinomial(1, generator=generator) if body["temperature"] else logits.argmax()
            ids.append(int(drawn))
            logprobs.append(float((logits if self.processed else raw[-1]).log_softmax(-1)[ids[-1]]) - self.drift)
        choice = {
            "finish_reason": "stop" if ids[-1] in stops else "length",
            "token_ids": ids if body.get("return_token_ids") else None,
            "logprobs": None if body.get("logprobs") is None else {"token_logprobs": logprobs},
            "prompt_logprobs": None,
        }
        if body.get("prompt_logprobs") is not None:  # never after temperature, and none for the first token
            scores = raw.log_softmax(-1)[range(len(prompt) - 1), prompt[1:]].tolist()
            by_token = [{token: {"logprob": score}} for token, score in zip(prompt[1:], scores, strict=True)]
            choice["prompt_logprobs"] = [None, *by_token]
        return 200, {"choices": [choice]}


class Launched:
    """In place of the process that runs `vllm serve`. It takes only flags that vLLM 0.35 has."""

    def __init__(self, command, env, **unused):
        parser = argparse.ArgumentParser(allow_abbrev=False)
        parser.add_argument("model")
        for flag in ("host", "dtype", "revision", "model-impl", "device-ids", "generation-config", "uvicorn-log-level"):
            parser.add_argument(f"--{flag}")
        for flag in ("port", "max-model-len", "max-loras", "tensor-parallel-size"):
            parser.add_argument(f"--{flag}", type=int)
        parser.add_argument("--max-lora-rank", type=int, default=16, choices=(1, 8, 16, 32, 64, 128, 256, 320, 512))
        parser.add_argument("--gpu-memory-utilization", type=float)
        parser.add_argument("--logprobs-mode", default="raw_logprobs")
        parser.add_argument("--enable-lora", action="store_true", required=True)
        flags = self.flags = parser.parse_args(command[command.index("serve") + 1 :])
        assert env["VLLM_ALLOW_RUNTIME_LORA_UPDATING"] == "True" and "RANK" not in env
        processed = flags.logprobs_mode == "processed_logprobs"
        with torch.random.fork_rng():
            self.server = Server(
                tiny.model, flags.port, env["VLLM_API_KEY"], flags.max_model_len, flags.max_lora_rank, processed
            )
        self.stopped = False

    def poll(self):
        return None

    def communicate(self, timeout):
        self.server.stop()
        self.stopped = True

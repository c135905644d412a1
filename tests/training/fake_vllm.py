"""Stand-ins for vLLM's engine and for the client of its server. TRL's own integration runs for real above them."""

from types import SimpleNamespace

import torch
from trl.generation import vllm_generation

from tests import tiny


class Engine:
    """Samples from its own copy of the model, which changes only through `load_weights`."""

    drift = 0.0
    calls = []

    def __init__(self, **options):
        self.model = tiny.model()
        runner = SimpleNamespace(model_runner=SimpleNamespace(model=self))
        self.llm_engine = SimpleNamespace(model_executor=SimpleNamespace(driver_worker=runner))

    def load_weights(self, weights):
        for name, weight in weights:
            self.model.get_parameter(name).data.copy_(weight)

    def reset_prefix_cache(self):
        self.calls.append("synced")

    @torch.no_grad()
    def generate(self, prompts, sampling_params, use_tqdm):
        self.calls.append("generated")
        outputs = []
        for prompt in (each["prompt_token_ids"] for each in prompts):
            ids, logprobs = [], []
            while len(ids) < sampling_params.max_tokens and not set(ids) & set(sampling_params.stop_token_ids):
                logits = self.model(torch.tensor([prompt + ids])).logits[0, -1] / sampling_params.temperature
                ids.append(int(logits.softmax(-1).multinomial(1)))
                logprobs.append(
                    {ids[-1]: SimpleNamespace(logprob=float(logits.log_softmax(-1)[ids[-1]]) - self.drift, rank=1)}
                )
            outputs.append(
                SimpleNamespace(prompt_token_ids=prompt, outputs=[SimpleNamespace(token_ids=ids, logprobs=logprobs)])
            )
        return outputs


def echo(prompt, length):
    return [sum(prompt) % 500] * length


class EchoClient:
    """A server whose reply is a function of the whole prompt."""

    def __init__(self, **options):
        pass

    def get_server_info(self):
        return {"model_config": {"logprobs_mode": "processed_logprobs", "return_sampling_mask": False}}

    def generate(self, prompts, n, max_tokens, **options):
        completions = [echo(prompt, max_tokens) for prompt in prompts for _ in range(n)]
        return {
            "prompt_ids": prompts,
            "completion_ids": completions,
            "logprobs": [[[-1.0]] * max_tokens] * len(completions),
        }

    def init_communicator(self, device):
        pass

    def update_named_params(self, metadata, weights):
        assert len(list(weights)) == len(metadata)

    def reset_prefix_cache(self):
        pass


def install(monkeypatch):
    for name, value in {"LLM": Engine, "SamplingParams": SimpleNamespace, "VLLMClient": EchoClient}.items():
        monkeypatch.setattr(vllm_generation, name, value, raising=False)
    monkeypatch.setattr(vllm_generation, "is_vllm_available", lambda *_, **__: True)
    monkeypatch.setattr("collabtrain.training.job_checks.is_vllm_available", lambda: True)
    monkeypatch.setattr(Engine, "calls", [])

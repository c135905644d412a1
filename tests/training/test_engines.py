"""vLLM, through TRL's integration and a stand-in engine; and 4-bit weights."""

import math
import os
from dataclasses import replace

import pytest
import torch
from transformers import BitsAndBytesConfig

from collabtrain import CollabConfig, CollabTrainer
from collabtrain.rl.types import Row
from tests import tiny
from tests.models.test_fast_paths import plain_logprobs
from tests.toy import Chorus
from tests.training import fake_vllm


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # TRL sets the variables of a launch
    fake_vllm.install(monkeypatch)
    return fake_vllm.Engine


def test_the_engine_gets_the_new_weights_before_each_rollout(engine, tmp_path):
    """A sampler can miss the adapter, and merging can erode the base."""
    trainer = tiny.trainer(Chorus(), tmp_path, use_vllm=True, max_steps=2, learning_rate=0.1, temperature=0.7)
    trainer.train()
    assert engine.calls == ["synced", "generated", "generated"] * 2
    for row in trainer.collect(0):
        expected = plain_logprobs(trainer.model, row.ids, 0.7).detach() * torch.tensor(row.trained[1:])
        torch.testing.assert_close(torch.tensor(row.logprobs[1:]), expected, atol=1e-4, rtol=0)
    for (name, now), then in zip(trainer.model.named_parameters(), tiny.adapted().parameters(), strict=True):
        assert torch.equal(now, then) == ("lora" not in name)


@pytest.mark.parametrize("iterations", [1, 2])
def test_a_small_drift_over_a_long_row_keeps_its_gradient(engine, tmp_path, iterations):
    """A sampler's drift must not mask whole rows."""
    trainer = tiny.trainer(Chorus(), tmp_path, use_vllm=True, num_iterations=iterations)
    ids = list(range(201))
    exact = Row(ids, [False] + [True] * 200, [0.0, *plain_logprobs(trainer.model, ids).tolist()], [0.0] + [1.0] * 200)
    norms = []
    for drift in (0.0, 0.01):
        trainer.model.zero_grad()
        trainer.update(trainer.model, [replace(exact, logprobs=[each - drift for each in exact.logprobs])])
        norms.append(
            float(torch.nn.utils.get_total_norm([p.grad for p in trainer.model.parameters() if p.requires_grad]))
        )
    assert norms[1] == pytest.approx(norms[0] * 1.01, rel=1e-3) and norms[0] > 0
    if iterations == 1:
        assert trainer.recorded("sampling/sampling_logp_difference/mean") == pytest.approx(0.01, abs=1e-4)
    else:  # the ratio to the sampler holds the drift
        assert trainer.recorded("approx_kl") == pytest.approx(0.01**2 / 2, rel=0.05)


def test_thinking_through_the_engine(engine, tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path, use_vllm=True, thinking_tokens=[2, 0, 0, 0], num_generations=2)
    assert {sum(row.trained) for row in trainer.collect(0)} >= {4 + 2}


def test_tokens_that_the_engine_forced_stay_out_of_the_loss(engine, tmp_path, monkeypatch):
    """It gives them a log-probability of NaN, which with two epochs would be the old policy's."""
    generate = engine.generate

    def forcing_first_tokens(self, *arguments, **options):
        outputs = generate(self, *arguments, **options)
        for output in outputs:
            (entry,) = output.outputs[0].logprobs[0].values()
            entry.logprob = math.nan
        return outputs

    monkeypatch.setattr(engine, "generate", forcing_first_tokens)
    trainer = tiny.trainer(Chorus(), tmp_path, use_vllm=True, num_iterations=2, max_steps=2, thinking_tokens=[2])
    assert max(sum(row.trained) for row in trainer.collect(0)) <= 2 * (2 + 4 - 2)
    before = tiny.weights(trainer.model)
    trainer.train()
    after = tiny.weights(trainer.model)
    assert after.isfinite().all() and not torch.equal(before, after)


def test_4bit_weights_with_checkpointing_take_the_fast_paths(llama_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)  # such a CPU repacks its weights

    def step(folder, fast):
        quantised = {"quantization_config": BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")}
        settings = {"max_steps": 2, "tasks_per_step": 2, "optim": "sgd", "learning_rate": 0.5, "share_prefixes": fast}
        args = CollabConfig(
            str(tmp_path / folder), model_init_kwargs=quantised, activation_checkpointing=fast, **settings
        )
        trainer = CollabTrainer(llama_folder, Chorus(), args, tiny.lora())
        assert trainer.model.is_loaded_in_4bit and trainer._share_prefixes == fast
        before = tiny.weights(trainer.model)
        trainer.train()
        return tiny.weights(trainer.model) - before

    fast, plain = step("fast", True), step("plain", False)
    assert fast.abs().max() > 1e-3
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-2)

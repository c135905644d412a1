"""Sampling and scoring on a vLLM server."""

import copy
import math
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from peft import get_peft_model

from collabtrain import CollabConfig, CollabTrainer, GapCallback, UsageError, load_game, run
from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.scorer import Scorer
from collabtrain.models.adapters import active_adapter
from collabtrain.rl.types import Row
from tests import tiny
from tests.models.test_fast_paths import plain_logprobs
from tests.toy import Chorus
from tests.training.vllm_server import Server

ROLES = ["a", "b", "a", "b"]


@pytest.fixture
def server(monkeypatch):
    for module in ("server", "vllm"):
        monkeypatch.setattr(f"collabtrain.engine.{module}.PAUSE", 0.01)
    yield (stand_in := Server())
    stand_in.stop()


@pytest.fixture
def only_served(monkeypatch):
    """Our own engine may check the server, without a cache, and do nothing else."""
    score = ModelSampler.reply_logprobs

    def checking(sampler, *arguments):
        assert type(sampler) is ModelSampler and not sampler.runner.share_prefixes
        return score(sampler, *arguments)

    monkeypatch.setattr(ModelSampler, "sample", None)
    monkeypatch.setattr(ModelSampler, "reply_logprobs", checking)


def trainer_on(server, folder, game=None, **settings):
    settings = {"max_steps": 2, "tasks_per_step": 1, "learning_rate": 0.1, "temperature": 0.7} | settings
    return tiny.trainer(game or Chorus(), folder, rollout_server=server.url, **settings)


def exact(trainer, row):
    """The log-probabilities of a row's sampled tokens, under its seat's adapter as it is now."""
    with active_adapter(trainer.model, trainer.roles.adapters[row.seat]):
        return plain_logprobs(trainer.model, row.ids, trainer.args.temperature).detach()[row.trained[1:]]


def sampled(row):
    return torch.tensor(row.logprobs)[row.trained]


def assert_on_policy(trainer):
    for row in trainer.collect(0):
        torch.testing.assert_close(sampled(row), exact(trainer, row), atol=1e-4, rtol=0)


def labels(server):
    return {body["model"].rpartition("-")[0] or "base" for body in server.completions}


def test_a_small_update_changes_the_next_samples_of_each_role(server, only_served, tmp_path):
    """Merged into bf16 weights, most of this update would be rounded away."""
    server.lora_dtype = torch.bfloat16
    sizes = {"max_steps": 1, "tasks_per_step": 1, "num_generations": 4, "max_completion_length": 4, "hard_share": 0}
    args = CollabConfig(str(tmp_path), rollout_server=server.url, roles=ROLES, learning_rate=2e-5, **sizes)
    trainer = CollabTrainer(get_peft_model(tiny.model(), tiny.lora()), Chorus(), args, None, tiny.tokenizer())
    before = {(row.seat, tuple(row.ids)): sampled(row) for row in trainer.collect(0)}
    trainer.train()
    rows = [row for row in trainer.collect(0) if (row.seat, tuple(row.ids)) in before]

    for seats in ((0, 2), (1, 3)):
        own = [row for row in rows if row.seat in seats]
        then = torch.cat([before[row.seat, tuple(row.ids)] for row in own])
        served = torch.cat([sampled(row) for row in own]) - then
        true = torch.cat([exact(trainer, row) for row in own]) - then
        assert served.abs().max() > 1e-4 and (served - true).norm() < 0.05 * true.norm()
    layer = trainer.model.base_model.model.model.layers[0].mlp.up_proj
    base = layer.base_layer.weight.bfloat16()
    assert ((base + layer.get_delta_weight("default")).bfloat16() == base).float().mean() > 0.9


def test_a_whole_run_with_roles_frozen_seats_and_partners_is_served(server, only_served, tmp_path):
    pool = {"roles": ROLES, "frozen_seats": [3], "partners": ["self", "start", "snapshots"], "snapshot_steps": 1}
    sizes = {"tasks_per_step": 4, "num_generations": 2, "max_completion_length": 2, "test_episodes": 2}
    trainer = trainer_on(server, tmp_path, **pool, **sizes)
    trainer.add_callback(GapCallback(trainer, Chorus(), episodes=2))
    run(trainer)
    assert labels(server) >= {"default", "role_b", "role_frozen_3", "start_0", "snapshots_0"}
    assert any(body["temperature"] == 0 for body in server.completions)
    assert len(server.paths) == len(labels(server)) == len(list(tmp_path.glob("served/*/*")))
    assert_on_policy(trainer)


@pytest.mark.parametrize(("credit", "reader"), [("listener", "default"), ("twin", "start_0")])
def test_the_listener_and_the_twin_score_on_the_server(server, only_served, tmp_path, monkeypatch, credit, reader):
    score, differences = Scorer.token_id_logprobs, []

    def compared(scorer, pairs):
        scores = score(scorer, pairs)
        with active_adapter(trainer.model, reader):
            for (prompt, reply), found in zip(pairs, scores, strict=True):
                differences.append(found - plain_logprobs(trainer.model, prompt + reply)[-len(reply) :].sum().item())
        return scores

    monkeypatch.setattr(Scorer, "token_id_logprobs", compared)
    settings = {"credit": credit, "twin_steps": 0, "temperature": 1.0, "num_generations": 2}
    trainer = trainer_on(server, tmp_path, load_game("ask"), **settings)
    trainer.train()
    assert differences and max(map(abs, differences)) < 1e-3
    scored = [body["model"] for body in server.completions if "prompt_logprobs" in body]
    assert len(set(scored)) == (2 if credit == "listener" else 1) and all(name.startswith(reader) for name in scored)


def test_what_the_server_cannot_do_is_done_exactly_by_the_model(server, tmp_path):
    """It scores without temperature, and has a context of its own."""
    server.context = 40
    trainer = trainer_on(server, tmp_path)
    sampler = trainer.policy().sampler
    pairs = [([5] * length, [6, 7]) for length in (3, 37, 38, 3)]
    for temperature in (1.0, 0.7):
        for (prompt, reply), found in zip(pairs, sampler.reply_logprobs(pairs, temperature), strict=True):
            expected = plain_logprobs(trainer.model, prompt + reply, temperature)[-2:]
            assert found == pytest.approx(expected.tolist(), abs=1e-4)
    assert sorted(len(body["prompt"]) for body in server.completions if "prompt_logprobs" in body) == [5, 39]
    assert_on_policy(trainer)


def test_a_partner_on_the_same_base_model_is_served_too(server, only_served, llama_folder, tmp_path):
    sizes = {"tasks_per_step": 1, "num_generations": 2, "max_completion_length": 2, "hard_share": 0}
    lora = tiny.lora(init_lora_weights=False)
    earlier = CollabTrainer(llama_folder, Chorus(), CollabConfig(str(tmp_path / "a"), **sizes), copy.deepcopy(lora))
    earlier.save_adapter(tmp_path / "earlier")
    seats = {"partners": [str(tmp_path / "earlier")], "fixed_seats": [f"3={llama_folder}"]}
    args = CollabConfig(str(tmp_path / "b"), rollout_server=server.url, **seats, **sizes)
    CollabTrainer(llama_folder, Chorus(), args, lora).collect(0)
    assert labels(server) == {"default", "guest_0", "base"}


def test_each_rollout_is_of_the_newest_adapter_and_a_restart_changes_nothing(server, tmp_path):
    steady = trainer_on(server, tmp_path / "steady")
    steady.train()
    assert_on_policy(steady)
    assert len(set(server.loads)) == 3 and list(tmp_path.glob("steady/served/*/*")) == [Path(server.loads[-1])]

    def restart():
        if len(server.completions) == 30:
            server.completions.append(None)
            server.paths.clear()

    server.completions.clear()
    server.before_completion = restart
    shaken = trainer_on(server, tmp_path / "shaken")
    shaken.train()
    assert None in server.completions and tiny.weights(shaken.model).equal(tiny.weights(steady.model))


def test_a_server_that_dies_loses_no_step_and_is_used_again_once_back(server, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("collabtrain.engine.vllm.RETRY_SECONDS", 0.2)
    server.before_completion = lambda: setattr(server, "up", len(server.completions) < 10)
    trainer = trainer_on(server, tmp_path, vllm_server_timeout=0.1)
    assert trainer.train().global_step == 2 and caplog.text.count("is away") == 1
    assert_on_policy(trainer)
    server.before_completion, server.up = lambda: None, True
    time.sleep(0.2)
    trainer.collect(0)
    assert len(server.completions) > 10


def gradient_norm(trainer, rows):
    trainer.model.zero_grad()
    trainer.update(trainer.model, rows)
    return float(torch.nn.utils.get_total_norm([p.grad for p in trainer.model.parameters() if p.requires_grad]))


def test_the_loss_corrects_for_the_servers_probabilities(server, tmp_path):
    trainer, norms = trainer_on(server, tmp_path), []
    for server.drift in (0.0, 0.1):
        norms.append(gradient_norm(trainer, trainer.collect(0)))
    assert norms[0] > 0 and norms[1] / norms[0] == pytest.approx(1.105, abs=1e-3)


@pytest.mark.parametrize("iterations", [1, 2])
def test_a_small_drift_over_a_long_row_keeps_its_gradient(server, tmp_path, iterations):
    """A sampler's drift must not mask whole rows."""
    trainer = trainer_on(server, tmp_path, num_iterations=iterations, temperature=1.0)
    ids = list(range(201))
    row = Row(ids, [False] + [True] * 200, [0.0, *plain_logprobs(trainer.model, ids).tolist()], [0.0] + [1.0] * 200)
    norms = [gradient_norm(trainer, [replace(row, logprobs=[p - drift for p in row.logprobs])]) for drift in (0, 0.01)]
    assert norms[1] == pytest.approx(norms[0] * 1.01, rel=1e-3) and norms[0] > 0
    if iterations == 1:
        assert trainer.recorded("sampling/sampling_logp_difference/mean") == pytest.approx(0.01, abs=1e-4)
    else:  # the ratio to the sampler holds the drift
        assert trainer.recorded("approx_kl") == pytest.approx(0.01**2 / 2, rel=0.05)


def test_thinking_is_served_and_forced_tokens_stay_out_of_the_loss(server, tmp_path):
    """They have no log-probability, which with two epochs would be the old policy's."""
    trainer = trainer_on(server, tmp_path, num_iterations=2, thinking_tokens=[2], num_generations=3)
    assert max(sum(row.trained) for row in trainer.collect(0)) >= 2 + 4
    complete = server.complete

    def forcing_first_tokens(body):
        status, answer = complete(body)
        if body["stop_token_ids"]:  # the checks have none
            answer["choices"][0]["logprobs"]["token_logprobs"][0] = None
        return status, answer

    server.complete = forcing_first_tokens
    assert all(map(math.isfinite, (p for row in trainer.collect(0) for p in row.logprobs)))
    before = tiny.weights(trainer.model)
    trainer.train()
    after = tiny.weights(trainer.model)
    assert after.isfinite().all() and not torch.equal(before, after)


def test_a_server_that_would_mislead_is_refused_also_after_a_restart(server, tmp_path):
    trainer = trainer_on(server, tmp_path)
    trainer.collect(0)
    server.processed = False
    server.paths.clear()
    for each in (trainer, trainer_on(server, tmp_path)):
        with pytest.raises(UsageError, match="nats a token from the policy's.*--logprobs-mode"):
            each.collect(0)
    server.rank = 4
    with pytest.raises(UsageError, match="greater than max_lora_rank.*--max-lora-rank RANK"):
        trainer_on(server, tmp_path).collect(0)
    server.up = False
    with pytest.raises(UsageError, match="Cannot use the vLLM server"):
        trainer_on(server, tmp_path)


def test_trls_flags_name_a_server_too(server, tmp_path):
    for address in ({"vllm_server_base_url": server.url}, {"vllm_server_port": server.http.server_port}):
        server.completions.clear()
        tiny.trainer(Chorus(), tmp_path, use_vllm=True, vllm_mode="server", num_generations=2, **address).collect(0)
        assert labels(server) == {"default"}


def test_openais_credentials_do_not_reach_the_server(server, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "for-openai")
    monkeypatch.setenv("OPENAI_API_KEY_127_0_0_1", "for-this-host")
    handler, seen = server.http.RequestHandlerClass, []
    parse = handler.parse_request
    monkeypatch.setattr(handler, "parse_request", lambda self: (parse(self), seen.append(str(self.headers)))[0])
    trainer_on(server, tmp_path).collect(0)
    assert seen and all("for-this-host" in headers and "for-openai" not in headers for headers in seen)

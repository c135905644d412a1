"""Rollouts on a server."""

import pytest
import torch

from collabtrain import UsageError
from collabtrain.engine import server as module
from tests import tiny
from tests.models.test_fast_paths import plain_logprobs
from tests.toy import Chorus
from tests.training.vllm_server import Server


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(module, "PAUSE", 0.01)
    yield (stand_in := Server())
    stand_in.http.shutdown()


def trainer_on(server, folder, **settings):
    settings = {"max_steps": 2, "tasks_per_step": 1, "learning_rate": 0.1, "temperature": 0.7} | settings
    return tiny.trainer(Chorus(), folder, rollout_server=server.url, **settings)


def assert_on_policy(trainer):
    for row in trainer.collect(0):
        expected = plain_logprobs(trainer.model, row.ids, 0.7).detach() * torch.tensor(row.trained[1:])
        torch.testing.assert_close(torch.tensor(row.logprobs[1:]), expected, atol=1e-4, rtol=0)


def test_each_rollout_is_of_the_newest_adapter_and_a_restart_changes_nothing(server, tmp_path):
    steady = trainer_on(server, tmp_path / "steady")
    steady.train()
    assert_on_policy(steady)
    assert len(set(server.loads)) == 3 and len(list((tmp_path / "steady" / "served").iterdir())) == 1

    def restart():
        if len(server.completions) == 30:
            server.completions.append(None)
            server.adapters.clear()

    server.completions.clear()
    server.before_completion = restart
    shaken = trainer_on(server, tmp_path / "shaken")
    shaken.train()
    assert None in server.completions and tiny.weights(shaken.model).equal(tiny.weights(steady.model))


def test_a_server_that_dies_loses_no_step_and_is_used_again_once_back(server, tmp_path, caplog):
    server.before_completion = lambda: setattr(server, "up", len(server.completions) < 10)
    trainer = trainer_on(server, tmp_path, vllm_server_timeout=0.1)
    assert trainer.train().global_step == 2 and "is away" in caplog.text
    assert_on_policy(trainer)
    server.before_completion, server.up = lambda: None, True
    trainer.collect(0)
    assert len(server.completions) > 10


def test_the_loss_corrects_for_the_servers_probabilities(server, tmp_path):
    norms = []
    for server.drift in (0.0, 0.1):
        trainer = trainer_on(server, tmp_path / str(server.drift))
        trainer.update(trainer.model, trainer.collect(0))
        norms.append(torch.nn.utils.get_total_norm([p.grad for p in trainer.model.parameters() if p.requires_grad]))
    assert norms[0] > 0 and float(norms[1] / norms[0]) == pytest.approx(1.105, abs=1e-3)


def test_a_server_that_would_mislead_is_refused(server, tmp_path):
    server.processed = False
    with pytest.raises(UsageError, match="nats a token from the policy's.*--logprobs-mode"):
        trainer_on(server, tmp_path).collect(0)
    with pytest.raises(UsageError, match="serves one policy"):
        trainer_on(server, tmp_path, roles=["a", "b", "a", "b"])
    server.http.shutdown()
    server.http.server_close()
    with pytest.raises(UsageError, match="Cannot use the rollout server"):
        trainer_on(server, tmp_path)


def test_openais_credentials_do_not_reach_the_server(server, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "for-openai")
    monkeypatch.setenv("OPENAI_API_KEY_127_0_0_1", "for-this-host")
    handler, seen = server.http.RequestHandlerClass, []
    parse = handler.parse_request
    monkeypatch.setattr(handler, "parse_request", lambda self: (parse(self), seen.append(str(self.headers)))[0])
    trainer_on(server, tmp_path).collect(0)
    assert seen and all("for-this-host" in headers and "for-openai" not in headers for headers in seen)

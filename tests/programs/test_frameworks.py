"""The same team, written three ways."""

import socket

import pytest
import torch

from collabtrain import evaluate
from recipes.helpdesk import app
from tests import tiny
from tests.programs.desk import APP, desk, expert


@pytest.mark.parametrize(
    "program",
    [
        f"{APP}:helpdesk_with_tools",
        pytest.param("recipes.helpdesk.on_agents_sdk:helpdesk", marks=pytest.mark.slow),
        pytest.param("recipes.helpdesk.on_langgraph:helpdesk", marks=pytest.mark.slow),
    ],
)
def test_the_team_evaluates_and_trains_with_no_connection(program, tmp_path, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **unused: attempts.append(address))
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: attempts.append(address))
    game = desk(program, solo_program=app.alone)
    results = evaluate(game, expert(), episodes=4, settings=["muted"])
    means = {setting: results["scores"][setting]["mean"] for setting in ("solo", "team", "silent", "muted_records")}
    assert means == {"solo": 1, "team": 1, "silent": 0, "muted_records": 0}
    assert results["details"]["team"]["agents"] == {"desk": 2, "records": 2}

    trainer = tiny.trainer(game, tmp_path, "qwen2", credit="quote", solo_share=0.5)
    before = tiny.weights(trainer.model)
    trainer.train()
    assert not torch.equal(tiny.weights(trainer.model), before) and trainer.state.log_history[0]["fault_rate"] == 0
    assert evaluate(game, trainer.policy(0.0), episodes=2)["details"]["team"]["endings"] == {"answered": 2}
    assert not attempts

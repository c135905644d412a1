"""What real servers send, refuse and need."""

import logging

import pytest

from collabtrain import UsageError, load_player
from collabtrain.players import keys
from tests.players.test_endpoint import completion, server
from tests.toy import Chorus, play

__all__ = ["server"]


def first_turn(server, **options):
    return play(Chorus(), [load_player(server.name, **options)] * 4, turns=1)[0].turns[0]


@pytest.mark.parametrize(
    ("body", "text", "thinking", "tokens"),
    [
        (completion([{"type": "text", "text": "Move "}, {"type": "text", "text": "up"}]), "Move up", "", 2),
        (completion([{"type": "thinking", "thinking": [{"text": "hm"}]}, "Hi"]), "Hi", "hm", 2),
        (completion("Hi") | {"usage": {"prompt_tokens": "7", "completion_tokens": "3"}}, "Hi", "", 3),
        (completion("Hi") | {"usage": "none"}, "Hi", "", 0),
        (completion("Hi \ud83d"), "Hi \ufffd", "", 2),
        (completion("[THINK]hm[/THINK]Hi"), "Hi", "hm", 2),
    ],
)
def test_a_reply_is_read_in_any_shape(server, body, text, thinking, tokens):
    server.trouble = lambda request: (200, body)
    turn = first_turn(server)
    assert (turn.text, turn.thinking, turn.output_tokens) == (text, thinking, tokens)


def test_thinking_is_switched_and_further_fields_are_sent(server):
    def thinks_unless_told(request):
        off = request["chat_template_kwargs"]["enable_thinking"] is False
        return 200, completion("Hi") if off else completion(None, "length", reasoning_content="hm")

    server.trouble = thinks_unless_told
    assert first_turn(server, extra_body={"top_k": 20}).text == "Hi" and server.requests[-1]["top_k"] == 20
    assert first_turn(server, thinking_tokens=(8,)).thinking == "hm"
    with pytest.raises(UsageError, match="cannot set max_tokens. Use --max_new_tokens"):
        load_player(server.name, extra_body={"max_tokens": 1})


@pytest.mark.parametrize("status", [400, 422])
@pytest.mark.parametrize("field", ["seed", "chat_template_kwargs"])
def test_a_refused_field_is_learnt_from_the_errors_body(server, status, field):
    def refuse(request):
        body = {"error": {"message": "Invalid"}, "detail": [{"loc": ["body", field], "input": request}]}
        return (status, body) if field in request else (200, completion("Hi"))

    server.trouble = refuse
    assert first_turn(server).text == "Hi"
    assert {"seed", "chat_template_kwargs", "temperature", "max_tokens"} - set(server.requests[-1]) == {field}


def test_each_port_can_have_a_key_and_a_shared_one_is_remarked(monkeypatch, caplog):
    monkeypatch.setattr(keys, "_hosts_with_general_key", set())
    for name, key in {"": "general", "_ONE_TEST": "host", "_ONE_TEST_8001": "port"}.items():
        monkeypatch.setenv(f"OPENAI_API_KEY{name}", key)
    with caplog.at_level(logging.WARNING):
        found = [keys.key_for(f"http://{place}/v1").secret for place in ("one.test:8001", "one.test:8002", "two.test")]
        assert found == ["port", "host", "general"] and not caplog.text
        keys.key_for("http://three.test/v1")
    assert "three.test and two.test" in caplog.text

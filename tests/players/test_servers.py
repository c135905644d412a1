"""What real servers send, refuse and need."""

import pytest

from collabtrain import UsageError, evaluate, load_player
from tests.players.test_endpoint import completion, error, server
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


def ollama(request):
    """It ignores fields that it does not know, and thinks unless `reasoning_effort` says otherwise."""
    thought = {} if request.get("reasoning_effort") == "none" else {"reasoning": "hm"}
    return 200, completion("Hi", **thought)


@pytest.mark.parametrize("marks", [{}, {"system_fingerprint": "fp_ollama"}])
def test_a_server_that_ignores_the_switch_gets_its_own(server, marks):
    server.trouble = lambda request: (200, ollama(request)[1] | marks)
    described = load_player(server.name).describe()
    assert (described["reasoning_effort"], described["thinking_switch"]) == ("none", False)
    assert "thinks_unasked" not in described and first_turn(server).thinking == ""
    assert first_turn(server, thinking_tokens=(8,)).thinking == "hm"
    assert load_player(server.name, thinking_tokens=(8,)).describe()["reasoning_effort"] is None
    assert first_turn(server, reasoning_effort="low").thinking == "hm"
    assert server.requests[-1]["reasoning_effort"] == "low"


def test_ollama_is_told_not_to_think_even_if_a_greeting_needs_no_thought(server):
    server.trouble = lambda request: (200, completion("Hi") | {"system_fingerprint": "fp_ollama"})
    first_turn(server)
    assert server.requests[-1]["reasoning_effort"] == "none"


@pytest.mark.parametrize("refuses_none", [False, True])
def test_results_say_that_a_model_thought_though_it_was_told_not_to(server, refuses_none):
    def thinks(request):
        if refuses_none and "reasoning_effort" in request:
            return error(400, "Unsupported value: 'reasoning_effort'")
        usage = {"completion_tokens": 90, "completion_tokens_details": {"reasoning_tokens": 89}}
        return 200, completion("e") | {"usage": usage}

    server.trouble = thinks
    results = evaluate(Chorus(), server.name, episodes=1)
    (described,) = [player for player in results["players"] if "sampling" in player]
    assert (described["thinks_unasked"], described["thinking_switch"], described["reasoning_effort"]) == (
        True,
        False,
        None,
    )
    assert results["scores"]["team"]["mean"] == 1 and server.requests[-1]["max_tokens"] == 3 + 4096


def test_a_400_for_the_output_limit_is_a_cut_message(server):
    player = load_player(server.name)
    reached = "Could not finish the message because max_tokens or model output limit was reached."
    server.trouble = lambda request: error(400, reached)
    episodes = play(Chorus(), [player] * 4, 5)
    assert [(turn.text, turn.cut) for episode in episodes for turn in episode.turns] == [("", True)] * 40


@pytest.mark.parametrize(
    "answer",
    [
        error(402, "Payment required"),
        (429, {"error": {"code": "insufficient_quota", "message": "You exceeded your quota"}}),
        error(400, "Your credit balance is too low to access the API."),
    ],
)
def test_an_empty_account_stops_the_job_at_once(server, answer):
    player = load_player(server.name, retries=0, concurrency=1)
    server.trouble = lambda request: answer
    server.requests.clear()
    with pytest.raises(UsageError, match="out of credit.*same command"):
        evaluate(Chorus(), player, episodes=2)
    assert len(server.requests) <= 2
    with pytest.raises(UsageError, match="out of credit"):
        load_player(server.name, retries=0)


@pytest.mark.parametrize("blank", ["", " \n", None])
def test_no_message_is_sent_empty(server, local, blank):
    server.trouble = lambda request: (200, completion(blank))
    (episode,) = play(local, [load_player(server.name)] * 2)
    sent = [message["content"] for request in server.requests for message in request["messages"]]
    assert all(map(str.strip, sent)) and "(no message)" in sent
    assert [turn.text for turn in episode.turns] == [""] * 4


@pytest.mark.parametrize("episodes", [1, 40])
@pytest.mark.parametrize("drips", [False, True])
def test_a_stalled_server_stops_the_job_after_three_time_outs(server, local, episodes, drips):
    player = load_player(server.name, timeout=0.5, concurrency=2)
    server.delay = lambda request: 0 if drips else 5
    server.trouble = lambda request: "drip"
    server.requests.clear()
    with pytest.raises(UsageError, match="no whole answer came in 0.5 seconds.*--timeout.*same command"):
        evaluate(local, player, episodes=episodes)
    assert 3 <= len(server.requests) <= 3 * 2 + 2


def test_a_server_that_stalls_from_the_start_gets_one_try(server):
    server.delay = lambda request: 5
    with pytest.raises(UsageError, match="no whole answer"):
        load_player(server.name, timeout=0.5)
    assert len(server.requests) == 1


def test_a_request_that_always_stalls_is_lost_after_two_tries(server, local):
    player = load_player(server.name, timeout=1)
    server.requests.clear()
    server.delay = lambda request: 5 * all(request[key] == server.requests[0][key] for key in ("seed", "messages"))
    details = evaluate(local, player, episodes=3)["details"]
    assert details["solo"]["lost"] + details["team"]["lost"] == 1
    assert sum(map(server.delay, server.requests)) == 2 * 5


def test_an_answer_without_end_is_refused_by_its_size(server):
    server.trouble = lambda request: "flood"
    with pytest.raises(UsageError, match="longer than 16 MB"):
        load_player(server.name)

"""Evaluating a program: its controls, its scores, its report, and endpoints in its seats."""

import json
from collections import Counter

import pytest

from collabtrain import UsageError, evaluate, load_game, read_episodes, regrade, write_report
from collabtrain.cli import main
from recipes.helpdesk import app
from tests.dataset.rows import write
from tests.players.test_endpoint import completion, error, server  # noqa: F401
from tests.programs.desk import APP, TICKETS, call, desk, expert, in_words, reply_to
from tests.toy import Says
from tests.training.test_runs import read


def means(results):
    return {setting: score and score["mean"] for setting, score in results["scores"].items()}


def test_the_controls_go_by_name_and_the_program_runs_once_for_each_episode(tmp_path):
    runs = Counter()

    async def program(row, client):
        runs[row["ticket"]] += 1
        if len(runs) == 3 and runs[row["ticket"]] == 1:
            raise OSError("the database is locked")
        return await app.helpdesk_with_tools(row, client)

    game, folder = desk(program, solo_program=app.alone), tmp_path / "out"
    options = {"episodes": 6, "settings": ["muted", "swapped"], "output_dir": folder}
    results = evaluate(game, expert(), **options)
    controls = [f"{control}_{agent}" for control in ("muted", "swapped") for agent in ("desk", "records")]
    assert list(results["settings"]) == ["solo", "team", "silent", *controls] and set(runs.values()) == {6}
    assert means(results) == {"solo": 1, "team": 1} | dict.fromkeys(["silent", *controls, "muted", "swapped"], 0)
    assert results["details"]["team"]["lost"] == 1 and results["details"]["team"]["agents"] == {"desk": 2, "records": 2}

    episodes = read_episodes(folder / "episodes.jsonl")
    by_setting = {name: [each for each in episodes if each.setting == name] for name in results["settings"]}
    replies = [each.turns[-2].text for each in by_setting["team"] if not each.lost]
    assert by_setting["swapped_records"][0].turns[1].text == replies[1]
    assert [turn.source for turn in by_setting["silent"][0].turns] == ["", "control", ""]
    assert by_setting["team"][0].turns[1].tool_calls[0].name == "look_up"

    lines = (folder / "episodes.jsonl").read_text().splitlines(keepends=True)
    (folder / "episodes.jsonl").write_text("".join(lines[:-2]))  # as after a kill
    assert evaluate(game, expert(), **options)["scores"] == results["scores"]
    assert (folder / "episodes.jsonl").read_text() == "".join(lines)
    write_report([folder], tmp_path / "again.html")
    with pytest.raises(UsageError, match="never replayed"):
        regrade(folder, in_words)
    assert runs.total() == 36 + 2
    page = (tmp_path / "again.html").read_text()
    assert '"records"' in page and "Calls look_up(" in page and "the database is locked" in page


def test_the_floor_keeps_whoever_spoke_last_on_that_task():
    async def program(row, client):
        await call(client, "triage")
        return (await call(client, "billing" if row["ticket"].startswith("Hello") else "shipping")).model

    player = Says(lambda request: "hi")
    results = evaluate(desk(program), player, episodes=6)
    asked = Counter(request.call.agent for request in player.requests)
    assert asked["triage"] == 6 and asked["billing"] + asked["shipping"] == 12 and len(asked) == 3
    assert results["gap"] is None and results["unmeasured"] == {"solo": "no --solo_program was given"}


def test_runs_that_a_bad_reply_breaks_count_against_the_score(tmp_path):
    async def program(row, client):
        json.loads((await call(client, "planner")).choices[0].message.content)
        return (await call(client, "desk")).model

    plans = iter(["{}", "oops", "oops", "oops"])
    player = Says(lambda request: next(plans) if request.call.agent == "planner" else "hi")
    results = evaluate(desk(program, scorer=lambda reply: 1), player, episodes=4, output_dir=tmp_path / "out")
    team = results["details"]["team"]
    assert means(results)["team"] == 0.25 and (team["scored"], team["faults"], team["lost"]) == (4, 3, 0)
    assert "failed after a reply in 3 of 4 scored episodes" in (tmp_path / "out" / "report.html").read_text()
    # The floor keeps the agent that answers, and not the one at which a run broke.
    floor = [each for each in read_episodes(tmp_path / "out" / "episodes.jsonl") if each.setting == "silent"]
    assert [each.turns[0].source for each in floor] == ["control"] * 4


def test_a_program_that_cannot_parse_a_muted_reply_shows_no_lead():
    async def parses(row, client):  # and makes no use of the plan
        json.loads((await call(client, "planner")).choices[0].message.content)
        return (await call(client, "desk")).model

    async def goes_on(row, client):
        plan = (await call(client, "planner")).choices[0].message.content
        return (await call(client, "desk", plan, response_format={"type": "json_object"})).model

    def player(chat):
        return "Eh?" if chat[-1]["content"] == "(no message)" else "{}"

    results = evaluate(desk(parses, scorer=lambda reply: 1), player, episodes=4, settings=["muted"])
    assert (means(results)["team"], results["lead"], results["losses"]["muted_planner"]) == (1, None, None)
    assert results["details"]["silent"]["lost"] == 4
    assert means(evaluate(desk(goes_on, scorer=lambda reply: 1), player, episodes=4))["silent"] == 0


def test_an_endpoint_calls_tools_in_a_fixed_seat_and_its_tokens_are_counted(server, tmp_path, capsys):  # noqa: F811
    def answer(request):
        if request["messages"][0]["content"] == "Say hi.":
            return 200, completion("hi")
        turn = reply_to(request["messages"], "tools" in request)
        calls = [
            {"id": "theirs", "function": {"name": each.name, "arguments": each.arguments}} for each in turn.tool_calls
        ]
        body = completion(turn.text or None, tool_calls=calls)
        return 200, body | {"usage": {"prompt_tokens": 100, "completion_tokens": 7}}

    server.trouble = answer
    flags = ["--game", "dataset", "--dataset_name", TICKETS, "--program", f"{APP}:helpdesk_with_tools"]
    flags += ["--agent", f"records={server.name}", "--episodes", "3", "--output_dir", str(tmp_path / "out")]
    for _ in range(2):  # the second has nothing left to play
        main(["eval", f"{in_words.__module__}:in_words", *flags, "--threads", "1"])
        results = read(tmp_path / "out" / "results.json")
        assert means(results)["team"] == 1
        assert results["api_usage"] == {"requests": 6, "input_tokens": 600, "output_tokens": 42}
    assert "Endpoints answered 6 requests, with 600 input and 42 output tokens." in capsys.readouterr().out
    last = next(request for request in server.requests if request["messages"][-1]["role"] == "tool")
    assert (
        last["tools"] == [app.LOOK_UP] and last["max_tokens"] == 64 and last["messages"][-1]["tool_call_id"] == "theirs"
    )
    assert last["messages"][-2]["content"] == "" and last["messages"][-2]["tool_calls"][0]["id"] == "theirs"


def test_an_endpoint_gets_what_the_program_sent(server):  # noqa: F811
    sent = {"temperature": 0.7, "top_p": 0.9, "response_format": {"type": "json_object"}}
    sent |= {"tools": [app.LOOK_UP], "tool_choice": "required"}

    async def program(row, client):
        return (await call(client, "records", **sent)).model

    calls = [{"id": "theirs", "function": {"name": "look_up", "arguments": "{}"}}]
    server.trouble = lambda request: (200, completion("hi", tool_calls=calls))
    evaluate(desk(program), expert(), fixed_seats={"records": server.name}, episodes=1)
    request = server.requests[-1]
    assert {name: request[name] for name in sent} == sent and request["messages"] == [{"role": "user", "content": "hi"}]

    server.trouble = lambda request: error(400, "No top_p here") if "top_p" in request else (200, completion("hi"))
    with pytest.raises(UsageError, match="refuses the program's top_p"):
        evaluate(desk(program), expert(), fixed_seats={"records": server.name}, episodes=1)


def test_a_misspelt_fixed_agent_is_named(capsys):
    evaluate(desk(), expert(), fixed_seats={"recods": in_words}, episodes=2)
    assert "never called the agent 'recods'. It called: desk, records." in capsys.readouterr().out


def test_a_program_that_never_calls_its_client_gets_no_score():
    async def program(row, client):
        return "from a client of its own"

    with pytest.raises(UsageError, match="use the client that it is given"):
        evaluate(desk(program), expert(), episodes=2)


def test_a_floor_that_mutes_nobody_or_breaks_every_run_is_named(tmp_path):
    async def one_name(row, client):
        await call(client, "gpt-4o")
        return (await call(client, "gpt-4o")).model

    async def parses(row, client):
        json.loads((await call(client, "<b>a")).choices[0].message.content)
        return (await call(client, "b")).model

    for program, note in ((one_name, "the floor mutes nobody"), (parses, "it raised JSONDecodeError")):
        folder = tmp_path / program.__name__
        evaluate(desk(program), lambda chat: '"</script><b>a"', episodes=2, settings=["muted"], output_dir=folder)
        page = (folder / "report.html").read_text()
        assert note in page and "<b>a" not in page


@pytest.fixture
def unanswered(tmp_path):
    return write(tmp_path / "rows.csv", [{"number": str(number), "kind": "n"} for number in range(12)])


async def parrot(row, client):
    return (await call(client, text=row["number"])).choices[0].message.content


def test_a_scorer_of_the_row_and_the_episode_needs_no_answers(unanswered):
    def scorer(row, episode):
        return episode.turns[0].agent == "a" and episode.actions[0] == row["number"] and int(row["number"]) < 3

    game = load_game("dataset", dataset_name=unanswered, program=parrot, scorer=scorer)
    assert means(evaluate(game, lambda chat: chat[0]["content"], split="all"))["team"] == 3 / 12
    with pytest.raises(UsageError, match="no column 'answer'.*give --scorer, or --judge"):
        load_game("dataset", dataset_name=unanswered, program=parrot)


def test_a_judge_scores_by_the_rubric_and_its_silence_is_no_zero(unanswered, tmp_path):
    (tmp_path / "rubric.md").write_text("Larger is better.")
    verdicts = ["Score: 0", "Fine.\n**Score:** 5/10", "score = 10.", "Score: 11", "Score: 3/5", "Score: 9\nor not"]

    def judge(chat):
        case = json.loads(chat[1]["content"])
        assert "Larger is better." in chat[0]["content"] and case["messages"] == [
            {"agent": "a", "text": case["answer"]}
        ]
        return verdicts[int(case["row"]["number"]) % 6]

    game = load_game("dataset", dataset_name=unanswered, program=parrot, judge=judge, rubric=tmp_path / "rubric.md")
    results = evaluate(game, lambda chat: chat[0]["content"], split="all", output_dir=tmp_path / "out")
    assert means(results)["team"] == 0.5 and results["details"]["team"]["ungraded"] == 6

    (tmp_path / "rubric.md").write_text("Smaller is better.")
    game = load_game("dataset", dataset_name=unanswered, program=parrot, judge=judge, rubric=tmp_path / "rubric.md")
    with pytest.raises(UsageError, match="its rubric has been edited"):
        evaluate(game, lambda chat: chat[0]["content"], split="all", output_dir=tmp_path / "out")

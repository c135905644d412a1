"""What a program can do with its client, and what becomes of one that fails."""

import asyncio
import enum
import sqlite3
import sys
import threading
import time

import httpx2
import openai
import pydantic
import pytest

from collabenvs.dataset import DatasetProgram
from collabtrain import Turn, UsageError, evaluate, load_game
from collabtrain.episode import ToolCall
from collabtrain.evaluation.team import Team
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import CONTEXT_FULL, Sampling
from collabtrain.players.endpoint import LOST
from collabtrain.players.local import LocalModel
from collabtrain.rollout import Match, begin, replay, rollout
from recipes.helpdesk.app import LOOK_UP
from tests import tiny
from tests.dataset.rows import write
from tests.programs.desk import call, desk, play
from tests.toy import Dictation, Says


class Batches(Says):
    def reply(self, requests):
        self.sizes = [*getattr(self, "sizes", []), len(requests)]
        return super().reply(requests)


def echo():
    return Batches(lambda request: f"{request.call.agent}:{request.chat[-1]['content']}")


def test_concurrent_calls_branches_and_loops_are_batched_over_episodes():
    async def program(row, client):
        assert type(client) is openai.AsyncOpenAI and list(row) == ["ticket"]
        replies = await asyncio.gather(call(client, "a", "1"), call(client, "b", "2"))
        text = "+".join(reply.choices[0].message.content for reply in replies)
        for _ in range(2 if row["Ticket"].startswith("Hello") else 1):
            await asyncio.to_thread(time.sleep, 0.001)
            text = (await call(client, "c", text)).choices[0].message.content
        return text

    player = echo()
    episodes = play(program, player, 6)
    loops = [len(episode.turns) - 2 for episode in episodes]
    assert set(loops) == {1, 2} and player.sizes == [12, 6, loops.count(2)]
    assert [episode.actions[0] for episode in episodes] == ["c:" * count + "a:1+b:2" for count in loops]
    assert [turn.agent for turn in episodes[0].turns[:3]] == ["a", "b", "c"]


def test_a_replys_seed_does_not_depend_on_the_order_of_concurrent_calls():
    def seeds(*agents):
        async def program(row, client):
            return len(await asyncio.gather(*(call(client, agent) for agent in agents)))

        play(program, player := echo())
        return sorted((request.call.agent, request.seed) for request in player.requests)

    assert seeds("a", "b", "a") == seeds("b", "a", "a") and len(set(seeds("a", "b", "a"))) == 3


def test_stream_stop_max_tokens_and_n_on_a_local_model():
    tokenizer, got = tiny.tokenizer(), {}
    ids = tokenizer.encode("Move up\nMove down<|im_end|>", add_special_tokens=False)

    async def program(row, client):
        got["stop"] = await call(client, stop=["\n", "down"])
        got["short"] = await call(client, max_completion_tokens=2)
        got["n"] = await call(client, n=3)
        stream = await call(client, stream=True, stream_options={"include_usage": True})
        got["stream"] = [chunk async for chunk in stream]
        return ""

    (episode,) = play(program, LocalModel(tiny.model(), tokenizer, Sampling(1.0), sampler=Dictation(ids)))
    stop, short = got["stop"].choices[0], got["short"].choices[0]
    assert (stop.message.content, stop.finish_reason) == ("Move up", "stop")
    assert tokenizer.decode(episode.turns[0].tokens.completion) == "Move up\n"  # sampling ended there
    assert (short.message.content, short.finish_reason) == (tokenizer.decode(ids[:2]), "length")
    assert [choice.message.content for choice in got["n"].choices] == ["Move up\nMove down"] * 3
    assert got["n"].usage.completion_tokens == 3 * len(ids) and len(episode.turns) == 6
    *pieces, last = got["stream"]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in pieces) == "Move up\nMove down"
    assert last.usage.completion_tokens == len(ids)


def test_streamed_tool_calls_and_the_choice_of_tools():
    async def program(row, client):
        messages = [{"role": "developer", "content": [{"type": "text", "text": "hi"}]}]
        async with client.chat.completions.stream(model="a", messages=messages, extra_body={"tools": [LOOK_UP]}) as it:
            both = (await it.get_final_completion()).choices[0].message.tool_calls
        one = await call(client, tools=[LOOK_UP], parallel_tool_calls=False)
        await call(client, tools=[LOOK_UP], tool_choice="none")
        assert len({each.id for each in both}) == 2 and one.choices[0].finish_reason == "tool_calls"
        return " ".join(each.function.name for each in (*both, *one.choices[0].message.tool_calls))

    player = Says(lambda request: Turn("", tool_calls=(ToolCall("f", "{}"), ToolCall("g", "{}"))))
    assert play(program, player)[0].actions == ("f g f",)
    assert player.requests[0].chat == [{"role": "system", "content": "hi"}] and not player.requests[2].call.tools


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": "hot"},
        {"logit_bias": {"1": 5}},
        {"logprobs": True},
        {"tool_choice": "required"},
        {"tool_choice": {"type": "function", "function": {"name": "other"}}, "tools": [LOOK_UP]},
        {"response_format": {"type": "json_schema"}},
        {"extra_body": {"guided_regex": "a+"}},
        {"max_tokens": 0},
        {"stop": [""]},
        {"tools": [{"type": "web_search"}]},
    ],
    ids=str,
)
def test_a_parameter_that_cannot_be_honoured_is_refused_even_if_the_program_catches_errors(options):
    async def program(row, client):
        try:
            await call(client, **options)
        except Exception:
            return "swallowed"

    with pytest.raises(UsageError, match=f"passed {next(iter(options.get('extra_body', options)))}="):
        play(program, echo())


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_a_local_model_samples_as_the_job_says(temperature):
    def sampled(**options):
        async def program(row, client):
            return (await call(client, max_tokens=6, **options)).model

        return play(program, LocalModel(tiny.model(), tiny.tokenizer(), Sampling(temperature)))[0].turns[0].tokens

    assert sampled(temperature=0.3, top_p=0.1, seed=7) == sampled()


def test_a_schema_reaches_the_prompt_and_the_reply_is_parsed():
    class Order(pydantic.BaseModel):
        city: str

    async def program(row, client):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]
        completion = await client.chat.completions.parse(model="a", messages=messages, response_format=Order)
        return completion.choices[0].message.parsed.city

    replies = iter(['{"city": "Lyon"}', '```json\n{"city": "Oslo"}\n```', '{"town": "Rome"}'])
    episodes = play(program, player := Says(lambda request: next(replies)), 3, scorer=lambda reply: 1)
    assert [(*each.actions, each.scores["score"]) for each in episodes] == [("Lyon", 1), ("Oslo", 1), (0,)]
    system, user = player.requests[0].chat
    assert system["content"].startswith("Be brief.\n\n") and '"required": ["city"]' in system["content"]
    assert user["content"] == "hi"


JSON = {"response_format": {"type": "json_object"}}
OTHER = {"type": "function", "function": {"name": "other"}}
LOOKS_UP, CALLS_OTHER = (Turn("", tool_calls=(ToolCall(name, "{}"),)) for name in ("look_up", "other"))


@pytest.mark.parametrize(
    ("options", "asked", "kept", "broken"),
    [
        (JSON, "JSON", "{}", "Sure: {}"),
        (JSON, "JSON", Turn("{", cut=True), "[1]"),
        (JSON | {"tools": [LOOK_UP]}, "JSON", LOOKS_UP, ""),
        ({"tools": [LOOK_UP, OTHER], "tool_choice": "required"}, "look_up or other", CALLS_OTHER, "No need."),
        ({"tools": [LOOK_UP, OTHER], "tool_choice": OTHER}, "tool: other", CALLS_OTHER, LOOKS_UP),
    ],
)
def test_a_program_never_gets_a_reply_in_the_wrong_format(options, asked, kept, broken):
    async def program(row, client):
        return (await call(client, **options)).model

    replies = iter([kept, broken])
    first, second = play(program, player := Says(lambda request: next(replies)), 2, scorer=lambda reply: 1)
    assert (first.scores, second.scores, second.ending) == ({"score": 1}, {"score": 0}, "wrong format")
    assert asked in player.requests[0].chat[0]["content"] and not second.turns[0].valid


def test_other_apis_and_unlisted_agents_are_refused():
    async def responses(row, client):
        await client.responses.create(model="a", input="hi")

    async def misspelt(row, client):
        await call(client, "recods")

    with pytest.raises(UsageError, match="called /v1/responses"):
        play(responses, echo())
    with pytest.raises(UsageError, match="Did you mean 'records'"):
        play(misspelt, echo(), agents=["desk", "records"])
    with pytest.raises(UsageError, match="async def"):
        desk(lambda row, client: "")


async def raises(client):
    raise KeyError("no such order")


async def raises_in_a_group(client):
    async with asyncio.TaskGroup() as group:
        group.create_task(raises(client))


async def exits(client):
    sys.exit(0)


async def returns_nothing(client):
    pass


async def waits(client):
    await asyncio.Event().wait()


async def blocks(client):
    time.sleep(100)


async def spins(client):
    while True:
        try:
            sum(range(1000))
        except Exception:
            continue


async def calls_for_ever(client):
    while True:
        try:
            await call(client)
        except Exception:
            continue


@pytest.mark.parametrize(
    ("fault", "ending", "cause"),
    [
        (raises, "error", "KeyError: 'no such order'"),
        (raises_in_a_group, "error", "it raised KeyError: 'no such order'"),
        (exits, "error", "SystemExit"),
        (returns_nothing, "error", "returned None"),
        (waits, "time limit", "2 seconds"),
        (blocks, "time limit", "2 seconds"),
        (spins, "time limit", "2 seconds"),
        (calls_for_ever, "call limit", "more than 5 calls"),
    ],
)
def test_a_fault_after_a_reply_gives_its_episode_the_worst_score(fault, ending, cause):
    rows, cleaned = [], []

    async def program(row, client):
        rows.append(row)
        is_faulty = len(rows) == 2
        try:
            await call(client)
            return await fault(client) if is_faulty else "fine"
        finally:
            cleaned.append(row)

    first, failed, third = play(program, echo(), 3, max_calls=5, program_timeout=2, scorer=lambda reply: 1)
    assert first.actions == third.actions == ("fine",) and len(rows) == len(cleaned) == 3
    assert [episode.scores for episode in (first, failed)] == [{"score": 1}, {"score": 0}]
    assert failed.ending == ending and cause in failed.error and "tickets.csv, row " in failed.error
    assert fault is returns_nothing or f"in {fault.__name__}\n" in failed.error


def wrapped(cause):
    error = RuntimeError("the search failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "is_lost"),
    [
        (ConnectionRefusedError(), True),
        (wrapped(ExceptionGroup("each address", [ConnectionResetError()])), True),
        (wrapped(httpx2.ReadTimeout("slow")), True),
        (wrapped(ValueError()), False),
        (FileNotFoundError("a name that the model made up"), False),
        (sqlite3.OperationalError("no such column"), False),
    ],
)
def test_only_an_outage_after_a_reply_loses_the_episode(error, is_lost):
    errors = iter([None, error])

    async def program(row, client):
        await call(client)
        if error := next(errors):
            raise error
        return "fine"

    assert [episode.lost for episode in play(program, echo(), 2)] == [False, is_lost]


def test_an_endpoint_that_is_down_loses_the_episode():
    async def program(row, client):
        await call(client, "a")
        return (await call(client, "b")).model

    (episode,) = play(program, Says(lambda request: "hi" if request.call.agent == "a" else LOST))
    assert episode.lost and episode.ending == "endpoint"


def test_time_in_the_models_and_in_other_runs_is_not_a_programs_own():
    async def program(row, client):
        async with asyncio.timeout(0.3):
            await call(client)
        await asyncio.sleep(0)
        time.sleep(0.1)
        await asyncio.sleep(0)
        return "fine"

    slow = Says(lambda request: time.sleep(0.1) or "hi")
    assert [episode.ending for episode in play(program, slow, 5, program_timeout=0.3)] == ["answered"] * 5


@pytest.mark.parametrize("is_cache_full", [False, True])
def test_runs_that_share_a_semaphore_take_turns(is_cache_full, monkeypatch):
    if is_cache_full:  # so the runs that hold the semaphore next are set aside
        monkeypatch.setattr(Batches, "cache_tokens", 1)
        monkeypatch.setattr("collabtrain.rollout.admitted", lambda episodes, room: 1)
    semaphore = asyncio.Semaphore(2)

    async def program(row, client):
        for _ in range(3):
            async with semaphore:
                await call(client)
        return "fine"

    assert [episode.actions for episode in play(program, echo(), 10, program_timeout=0.3)] == [("fine",)] * 10


def test_threads_that_hang_cost_no_other_run_its_thread_or_its_time():
    rows, never = [], threading.Event()

    async def program(row, client):
        rows.append(row)
        if 1 < len(rows) < 36:  # more than any default pool has
            await asyncio.to_thread(never.wait)
        await asyncio.wait_for(call(client), 0.4)
        return await asyncio.to_thread(str, "fine")

    endings = [episode.ending for episode in play(program, echo(), 38, program_timeout=0.6)]
    never.set()
    assert endings == ["answered", *["time limit"] * 34, *["answered"] * 3]


@pytest.mark.parametrize("ending", ["answered", "error"])
def test_a_runs_tasks_end_with_it(ending):
    tasks, cleaned, rows = [], [], []

    async def lingers(depth):
        if depth:
            tasks.append(asyncio.create_task(lingers(depth - 1)))
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            cleaned.append(depth)

    async def program(row, client):
        rows.append(row)
        if len(rows) == 1:
            tasks.append(asyncio.create_task(lingers(1)))
            await call(client)
            return "fine" if ending == "answered" else None
        own = asyncio.create_task(asyncio.sleep(0.02, "kept"))  # which the other run's end must spare
        await call(client)
        return await own

    first, second = play(program, echo(), 2)
    assert (first.ending, second.actions) == (ending, ("kept",))
    assert [task.cancelled() for task in tasks] == [True, True] and sorted(cleaned) == [0, 1]


def test_an_enum_answers_with_its_value():
    async def program(row, client):
        return enum.Enum("Label", {"REFUND": "refund"}, type=str).REFUND

    assert play(program, echo())[0].actions == ("refund",)


@pytest.mark.parametrize(("has_reply", "rows"), [(False, 8), (True, 32)])
def test_a_program_whose_first_runs_all_fail_stops_the_job(has_reply, rows, tmp_path, caplog):
    runs = []

    async def program(row, client):
        runs.append(row)
        if has_reply:
            await call(client)
        return row["missing"]

    with pytest.raises(
        UsageError, match=r"row \d+: it raised KeyError: 'missing' \(.*test_client.py, line .*job stops"
    ):
        evaluate(desk(program), echo(), episodes=50, output_dir=tmp_path / "out")
    assert len(runs) == rows and 'in program\n    return row["missing"]' in caplog.text


def test_one_bad_row_with_many_runs_does_not_stop_the_job():
    tickets = []

    async def program(row, client):
        tickets.append(row["ticket"])
        assert row["ticket"] != tickets[0]
        return (await call(client)).model

    game = desk(program)
    starts = begin(game, draw_tasks(game.env, "train", 0, 2))
    episodes = rollout(game, [Match(start, [echo()], seed) for start in starts for seed in range(8)])
    assert [episode.ending for episode in episodes] == ["error"] * 8 + ["answered"] * 8


def test_a_full_context_is_the_teams_fault_once_the_agent_has_spoken():
    async def program(row, client):
        await call(client, "a", "short")
        await call(client, "a" if row["ticket"].startswith("Hello") else "b", "long")
        return ""

    player = Says(lambda request: CONTEXT_FULL if request.chat[0]["content"] == "long" else "hi")
    details = evaluate(desk(program), player, episodes=6)["details"]["team"]
    assert details["endings"] == {"truncated": 6} and 0 < details["scored"] == 6 - details["overflowed"] < 6


def test_a_modules_connection_works_and_so_does_a_notebooks_loop():
    database = sqlite3.connect(":memory:")  # which refuses any other thread

    async def program(row, client):
        await call(client)
        return database.execute("SELECT 6 * 7").fetchone()[0]

    async def plain(row, client):
        return (await call(client)).choices[0].message.content

    async def cell():
        return play(plain, echo())

    assert play(program, echo())[0].actions == ("42",)
    assert asyncio.run(cell())[0].actions == ("a:hi",)


def test_an_episode_is_never_replayed():
    async def program(row, client):
        return (await call(client)).model

    with pytest.raises(UsageError, match="cannot be forked or replayed"):
        replay(desk(program), [episode.stored() for episode in play(program, echo())])


def test_rows_with_no_named_column_are_read_as_users_save_them(tmp_path):
    async def program(row, client):
        return row["question"]

    def game(text):
        (tmp_path / "rows.csv").write_text(text, encoding="utf-8-sig")
        return load_game("dataset", dataset_name=tmp_path / "rows.csv", program=program, scorer=lambda reply: 1)

    lines = "Question,Topic\n" + "".join(f"q{number},t\n" for number in range(10))
    assert game("My tickets\n\n" + lines).args["data_hash"] == game(lines).args["data_hash"]
    with pytest.raises(UsageError, match="has ';' between its columns"):
        game(lines.replace(",", ";"))


@pytest.mark.parametrize(("name", "key"), [("rows.csv", "Answer"), ("rows.jsonl", "Answers")])
def test_a_row_has_every_column_but_the_answers(name, key, tmp_path):
    rows = [{"Id": str(n), "Order": {"n": n}, "note": "", key: "x", f"{key}_aliases": ["y"]} for n in range(20)]
    seen = []

    async def program(row, client):
        seen.append(row)
        await call(client)
        return "y"

    game = load_game("dataset", dataset_name=write(tmp_path / name, rows), program=program)
    assert evaluate(game, echo(), split="all")["scores"]["team"]["mean"] == 1
    assert {tuple(row) for row in seen} == {("Id", "Order", "note")} and len({row["id"] for row in seen}) == 20
    assert "Overlap" not in game.caveat({})


def test_a_run_that_changes_its_row_changes_no_other(tmp_path):
    async def program(row, client):
        row["history"].append(await call(client))
        return len(row["history"])

    rows = [{"history": [str(number)], "answer": "2"} for number in range(4)]
    game = load_game("dataset", dataset_name=write(tmp_path / "rows.jsonl", rows), program=program)
    scores = evaluate(game, echo(), split="all")["scores"]
    assert scores["team"]["mean"] == scores["silent"]["mean"] == 1


@pytest.mark.parametrize(("answer", "shown"), [("label", "answer"), ("none", "label"), (None, "label")])
def test_a_team_in_use_hides_the_column_that_training_hid(answer, shown):
    async def program(row, client):
        return " ".join(row)

    team = Team(DatasetProgram.intake({"program": program, "answer": answer}, None), [echo()])
    assert team(answer="4", label="right").answer == shown

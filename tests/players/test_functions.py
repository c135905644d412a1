"""A function from a chat to a text is a player, and so is a subclass of `Player`."""

import asyncio
import functools
import importlib
import sys
from dataclasses import dataclass

import pytest

from collabtrain import Player, Turn, UsageError, converse, evaluate, load_game, load_player, read_episodes
from collabtrain.cli import main
from collabtrain.players.function import GIVE_UP
from collabtrain.records.files import read_json
from tests import tiny
from tests.toy import Chorus, play


def sings(chat):
    return "e"


async def sings_later(chat):
    await asyncio.sleep(0)
    return "<think>x is wrong</think> e\n"


class Singer:
    def __init__(self, note="e"):
        self.note = note

    async def __call__(self, chat):
        return self.note


class Batched(Player):
    def reply(self, requests):
        return [Turn("e") for _ in requests]


batched = Batched()
KINDS = [
    sings,
    sings_later,
    lambda chat: "e",
    lambda chat: sings_later(chat),
    functools.partial(lambda note, chat: note, "e"),
    Singer(),
    Singer().__call__,
    batched,
    f"{__name__}:sings_later",
    f"{__name__}:batched",
]


@pytest.mark.parametrize("given", KINDS)
def test_each_kind_plays(given):
    (episode,) = play(Chorus(), [load_player(given)] * 4)
    assert ({turn.text for turn in episode.turns}, episode.scores["points"]) == ({"e"}, 1)


@dataclass
class Unhashable:
    note: str = "e"

    def __call__(self, chat):
        return self.note


def test_a_function_is_taken_wherever_a_player_is():
    results = evaluate(Chorus(), sings, partner=Unhashable("x"), fixed_seats={3: sings_later}, episodes=2)
    assert [results["scores"][name]["mean"] for name in ("solo", "team", "team_reversed")] == [1, 0.5, 0.75]
    assert results["settings"]["solo"] == [f"{__name__}:sings"]
    assert [message.text for message in converse(Unhashable(), ["a", "b"])] == ["e"] * 3
    talk = converse([lambda chat: chat[-1]["content"][-1], sings_later], ["a", "b"])
    assert [message.text for message in talk] == ["a", "e", "e"]


def test_a_function_judges_referees_and_grades(tmp_path):
    def judge(chat):
        return "\n".join(f"{number}: yes" for number in range(1, 20))

    results = evaluate(load_game("craft"), "scripted:careless", judge=judge, episodes=1)
    judged = [measure.get("judged") for measure in results["details"]["team"]["diagnosis"].values()]
    assert {score["mean"] for score in judged if score} == {1}

    maze = load_game("maze")
    evaluate(maze, lambda chat: "Hm.", referee=lambda chat: "up", episodes=1, output_dir=tmp_path, report=False)
    assert "up" in {turn.reading for episode in read_episodes(tmp_path / "episodes.jsonl") for turn in episode.turns}
    with pytest.raises(UsageError, match="The player .* returned None"):
        evaluate(maze, lambda chat: "Hm.", referee=lambda chat: None, episodes=1)
    with pytest.raises(UsageError, match="The player .* returned None"):
        evaluate(load_game("maze", "paper"), "scripted:expert", grader=lambda chat: None, episodes=1)


@pytest.mark.parametrize(("wording", "played"), [("auto", "full"), ("terse", "terse")])
def test_a_function_gets_the_rules_like_any_untrained_model(local, wording, played):
    heard = set()
    results = evaluate(local, lambda chat: heard.add(chat[0]["content"]) or "up", wording=wording, episodes=1)
    assert results["wording"] == evaluate(local, batched, wording=wording, episodes=1)["wording"] == played
    assert (max(map(len, heard)) > 300) == (played == "full")


def test_async_functions_run_side_by_side_even_inside_an_event_loop():
    running, most = set(), []

    async def slow(chat):
        running.add(id(chat))
        await asyncio.sleep(0.01)
        most.append(len(running))
        running.remove(id(chat))
        return "e"

    async def notebook():
        play(Chorus(), [load_player(slow, concurrency=5)] * 4, count=3)

    asyncio.run(notebook())
    assert max(most) == 5


def test_a_function_may_change_its_chat():
    class Kept(Chorus):
        opening = {"role": "user", "content": "Sing."}

        def prompt(self, view, seat, dialogue):
            return [self.opening]

    def rude(chat):
        chat[0]["content"] += "!"
        return chat.pop()["content"]

    (episode,) = play(Kept(), [load_player(rude)] * 4)
    assert {turn.text for turn in episode.turns} == {"Sing.!"}


def test_a_function_is_cut_off_only_by_a_rule_or_when_asked():
    def wordy(chat):
        return "word " * 600

    for limit, lengths in [(None, [600, 14, 600]), (5, [5, 5, 5])]:
        (episode,) = play(load_game("ask"), [load_player(wordy, max_new_tokens=limit)] * 2)
        assert [(len(turn.text.split()), turn.cut) for turn in episode.turns] == [(n, n < 600) for n in lengths]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda: None, "returned None. Return the message as a str"),
        (lambda: {"content": "e"}, "returned {'content': 'e'}"),
        (lambda: 1 / 0, r"raised ZeroDivisionError: division by zero \(.*test_functions.py, line \d+"),
    ],
)
def test_a_fault_is_named_and_the_finished_episodes_are_kept(tmp_path, is_async, fault, words):
    chats = []

    def flaky(chat):
        chats.append(chat)
        return fault() if len(chats) == 2 else "e"

    async def flaky_later(chat):
        return flaky(chat)

    player = load_player(flaky_later if is_async else flaky)
    with pytest.raises(UsageError, match=rf"^The player \S*flaky\S* {words}.* on the task \w+ of "):
        evaluate(Chorus(), player, episodes=4, output_dir=tmp_path, report=False)
    assert [episode.scores["points"] for episode in read_episodes(tmp_path / "episodes.jsonl")] == [1, 1, 1]
    assert evaluate(Chorus(), player, episodes=4, output_dir=tmp_path, report=False)["details"]["solo"]["scored"] == 4


def test_a_function_that_always_fails_is_soon_left_alone():
    calls = []

    async def later(chat):
        calls.append(chat)
        sys.exit(1)

    for function in (calls.append, later):
        calls.clear()
        with pytest.raises(UsageError, match="returned None|raised SystemExit"):
            play(Chorus(), [load_player(function)] * 4, count=10)
        assert len(calls) == GIVE_UP


def test_a_judge_that_fails_is_named():
    with pytest.raises(UsageError, match="The player .* raised KeyError"):
        evaluate(load_game("craft"), "scripted:careless", judge=load_player(lambda chat: {}[0]), episodes=1)


@dataclass
class Compared(Batched):
    pass


class Careless(Player):
    def reply(self, requests):
        return ["e" for _ in requests]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (lambda view, seat: "e", "must take one argument, the chat"),
        (Batched, "is a class"),
        (Compared(), r"eq=False"),
        (Careless(), r"Careless must reply with a list of one Turn\(text\)"),
        (None, "None is no player"),
        (f"{__name__}:KINDS", "KINDS is no player"),
        (f"{__name__}:missing", "has no attribute 'missing'"),
        ("agents/app.py:reply", "Give module:function"),
    ],
)
def test_what_is_no_player_is_refused(given, words):
    with pytest.raises(UsageError, match=words):
        play(Chorus(), [load_player(given)] * 4)


@pytest.mark.parametrize(
    "pair",
    [
        [lambda chat: "e", lambda chat: "x"],
        [lambda chat, note=note: note for note in "ex"],
        [Singer("e"), Singer("x")],
        [Singer("e").__call__, Singer("x").__call__],
    ],
)
def test_functions_that_differ_have_other_names_and_share_no_folder(pair, tmp_path):
    first, second = map(load_player, pair)
    assert load_player(pair[0]).name == first.name != second.name
    evaluate(Chorus(), first, episodes=1, output_dir=tmp_path, report=False)
    with pytest.raises(UsageError, match="the source of its player has been edited"):
        evaluate(Chorus(), second, episodes=1, output_dir=tmp_path, report=False)


AGENT = """
from collabtrain import Player, Turn

def function(chat):
    return "e"

class Mine(Player):
    def reply(self, requests):
        return [Turn("e") for _ in requests]

player = Mine()
"""


@pytest.mark.parametrize("name", ["function", "player"])
def test_the_command_goes_on_until_the_module_is_edited(name, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def command(source):
        (tmp_path / "agent.py").write_text(source)
        importlib.invalidate_caches()
        sys.modules.pop("agent", None)
        flags = ["--game", Chorus.name, "--episodes", "2", "--threads", "1", "--output_dir", str(tmp_path / "out")]
        main(["eval", f"agent:{name}", *flags])

    command(AGENT)
    command(AGENT)
    with pytest.raises(SystemExit):
        command(AGENT.replace('"e"', '"x"'))
    assert "the source of its player has been edited" in capsys.readouterr().err
    assert read_json(tmp_path / "out" / "results.json")["scores"]["team"]["mean"] == 1


HEARD = []


def listens(chat):
    HEARD.append(chat[1]["content"].split()[0])
    return "e"


@pytest.mark.parametrize(
    ("settings", "seats"),
    [({"partners": [f"{__name__}:listens"]}, None), ({"fixed_seats": [f"2={__name__}:listens"]}, {"2"})],
)
def test_a_function_sits_in_training(settings, seats, tmp_path):
    HEARD.clear()
    tiny.trainer(Chorus(), tmp_path, max_steps=1, **settings).train()
    assert set(HEARD) == seats if seats else len(set(HEARD)) >= 3

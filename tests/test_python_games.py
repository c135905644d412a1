"""Games of plain objects, PettingZoo's among them, and talk with no game at all."""

import random
import re
import threading
from pathlib import Path

import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import EzPickle
from pettingzoo.test import api_test
from pettingzoo.utils import AssertOutOfBoundsWrapper, OrderEnforcingWrapper

from collabtrain import Message, UsageError, converse, evaluate, load_game, read_episodes
from collabtrain.hub.usage import usage_of
from collabtrain.players import Failure
from collabtrain.rollout import Match, replay, rollout
from collabtrain.testing import check_game
from docs.tutorial.parcel import Parcel
from docs.tutorial.relay import Relay, RelayEnv
from tests import tiny
from tests.dataset.rows import FERRIES, told
from tests.toy import Says, play


def courier(request):
    text = told(request)
    owner = re.search(r"parcel is for (\w+)", text)
    house = owner and re.search(rf"{owner[1]} lives at number \d+", text)
    return house[0] if house else owner[0] if owner else "Who?"


def doorman(request):
    return found[0] if (found := re.search(r"\d{4}", told(request))) else "What?"


class Pickled(RelayEnv, EzPickle):
    """Plain copying gives one of these as it was before `reset`."""

    def __init__(self):
        EzPickle.__init__(self)


class Wrapped(Relay):
    def make_env(self):
        return OrderEnforcingWrapper(AssertOutOfBoundsWrapper(Pickled()))


class ButtonsEnv(RelayEnv):
    """The code's last digit is a button, and the environment passes on no message."""

    def action_space(self, agent):
        return Discrete(10)

    def step(self, action):
        pressed_right = action == int(self.code[-1])
        super().step("" if self.agent_selection == "agent_0" or not pressed_right else self.code)

    def _was_dead_step(self, action):
        super()._was_dead_step(None)


class Buttons(Relay):
    def make_env(self):
        return ButtonsEnv()


def presser(request):
    code = re.search(r"\d{3}(\d)", told(request))
    return f"It is {code[0]}. {code[1]}" if code else "0"


@pytest.mark.parametrize(
    ("game", "answer"), [(Parcel(), courier), (Relay(), doorman), (Wrapped(), doorman), (Buttons(), presser)]
)
def test_only_talk_wins_and_every_control_shows_it(game, answer, tmp_path):
    check_game(game, episodes=8)
    results = evaluate(game, Says(answer), settings=["muted", "swapped"], episodes=30, output_dir=tmp_path)
    scores = {setting: score["mean"] for setting, score in results["scores"].items() if score}
    assert scores["solo"] == scores["team"] == 1 and set(results["unmeasured"]) <= {"muted_1", "swapped_1"}
    assert max(scores["silent"], scores["muted_0"], scores["swapped_0"]) < 0.35
    assert results["floor"] == "no-talk floor" and "no-talk floor" in (tmp_path / "report.html").read_text()
    stored = [episode for episode in read_episodes(tmp_path / "episodes.jsonl") if episode.setting == "team"]
    assert [(episode.actions, episode.scores) for episode in replay(game, stored)] == [
        (episode.actions, episode.scores) for episode in stored
    ]


def test_forks_do_not_share_a_state():
    (episode,) = play(Parcel(), [Says(courier)] * 2)
    (fork,) = rollout(Parcel(), [Match(episode.at(2), [Says(lambda request: "Number 00")] * 2, 0)])
    assert (episode.scores, fork.scores) == ({"score": 1.0}, {"score": 0.0})
    assert episode.at(2).world.state.delivered_to is None and episode.world.state.delivered_to


@pytest.mark.parametrize("settings", [{"credit": "listener"}, {"credit": "message"}, {"algo": "ppo"}], ids=str)
def test_every_algorithm_trains_on_plain_objects(settings, tmp_path):
    def by_length(completions, **unused):
        return [float(len(str(completion))) for completion in completions]

    trainer = tiny.trainer(Parcel(), tmp_path, parts={"reward_funcs": [by_length]}, **settings)
    before = tiny.weights(trainer.model)
    trainer.train()
    assert not tiny.weights(trainer.model).equal(before)


@pytest.mark.filterwarnings("ignore")
def test_the_example_is_a_true_pettingzoo_environment():
    api_test(RelayEnv(), num_cycles=20)


class GlobalDice(Parcel):
    def step(self, state, action):
        state.delivered_to = action + random.randrange(2)


class OwnEntropy(Parcel):
    def setup(self, rng):
        return super().setup(random.Random())


@pytest.mark.parametrize("kind", [GlobalDice, OwnEntropy])
def test_copies_that_differ_are_found_and_can_still_be_trained_by_episode(kind, tmp_path):
    with pytest.raises(AssertionError, match="do not replay alike.*--credit episode"):
        check_game(kind())
    assert tiny.trainer(kind(), tmp_path, credit="episode").collect(0)


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (Parcel, {"seats": 3}, "Set team_size instead"),
        (Parcel, {"score": lambda self, state: None}, "must be a finite number"),
        (Parcel, {"observe": lambda self, state, seat: state.houses}, "must return text"),
        (Parcel, {"observe": lambda self, state, seat: "Hi"}, "whose `identity` tells tasks apart"),
        (Parcel, {"copy": lambda self, state: Parcel.copy(self, threading.Lock())}, "cannot be copied"),
        (Relay, {"make_env": lambda self: object()}, "needs an AEC environment"),
        (Relay, {"make_env": type("Env", (RelayEnv,), {"observe": lambda *_: [0]})}, "a list to observe"),
        (Relay, {"make_env": type("Env", (RelayEnv,), {"action_space": lambda *_: Box(0, 1)})}, "Text or Discrete"),
    ],
)
def test_a_mistake_in_a_game_is_named(base, members, message):
    with pytest.raises(UsageError, match=message):
        evaluate(type("Faulty", (base,), members)(), Says(courier), episodes=3)


def test_the_tutorials_python_game_is_short():
    assert len((Path(__file__).parents[1] / "docs/tutorial/parcel.py").read_text().splitlines()) < 50


def test_players_converse_over_their_views():
    speaker = Says(lambda request: f"I am\n{request.seat}")
    messages = converse(speaker, ["a", "b", "c"], "Rules", turns=[0, 2, (0, "Answer.")])
    assert messages == [Message(0, "I am\n0"), Message(2, "I am\n2"), Message(0, "I am\n0")]
    assert [part["content"] for part in speaker.requests[-1].chat] == [
        "Rules",
        "a",
        "I am 0",
        "Partner 2: I am 2\nAnswer.",
    ]
    assert [part["content"] for part in speaker.requests[1].chat] == ["Rules", "c\nPartner 0: I am 0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"views": "ab"}, "a text for each"),
        ({"instructions": ["x"]}, "There are 2 views"),
        ({"turns": [0, 2]}, "from 0 to 1"),
        ({"players": Says(lambda request: Failure("truncated"))}, "Seat 0 could not write message 1: its context"),
    ],
)
def test_a_conversation_that_cannot_be_held_says_why(arguments, message):
    with pytest.raises(UsageError, match=message):
        converse(**{"players": Says(lambda request: "Hi"), "views": ["a", "b"]} | arguments)


@pytest.mark.parametrize(("name", "settings"), [("ask", {}), ("dataset", {"dataset_name": FERRIES})])
def test_a_cards_call_gives_the_prompts_of_training(name, settings):
    game = load_game(name, **settings)
    in_game, in_call = (Says(lambda request: f"Message {request.turn}") for _ in range(2))
    play(game, [in_game] * 2)
    usage = usage_of(game)
    converse(in_call, **usage.setting._asdict())
    assert usage.exact and [request.chat for request in in_call.requests] == [
        request.chat for request in in_game.requests
    ]
    assert not usage_of(load_game("ask", "hops")).exact

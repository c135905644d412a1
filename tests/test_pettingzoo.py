"""PettingZoo environments as they come: parallel, with arrays to observe, or with parts that cannot be copied."""

import random
import re
import threading

import numpy as np
import pytest
from gymnasium.spaces import Discrete, Text
from pettingzoo import ParallelEnv
from pettingzoo.utils import AssertOutOfBoundsWrapper, OrderEnforcingWrapper, parallel_to_aec

from collabtrain import PettingZooGame, UsageError, evaluate
from collabtrain.rollout import Match, rollout
from collabtrain.testing import check_game
from docs.tutorial.relay import Relay, RelayEnv
from tests.dataset.rows import told
from tests.toy import Says, play


class MatchingEnv(ParallelEnv):
    """Three agents pick a number at once, twice, and score if all agree. Like MPE, it holds what no one can copy."""

    metadata = {"name": "matching_v0"}
    render_mode = None
    possible_agents = ["a", "b", "c"]
    steps = 0

    def action_space(self, agent):
        return Discrete(100)

    def reset(self, seed=None, options=None):
        self.screen, self.rng, self.round = threading.Lock(), random.Random(seed), 0
        self.agents = list(self.possible_agents)
        return self.observations(), {agent: {} for agent in self.agents}

    def observations(self):
        return {agent: np.array([self.round, self.rng.randrange(1000, 9999)]) for agent in self.possible_agents}

    def step(self, actions):
        MatchingEnv.steps += 1
        self.round += 1
        agents, done = self.agents, self.round == 2
        self.agents = [] if done else agents
        values = [0.5 * (len(set(actions.values())) == 1), done, False, {}]
        return self.observations(), *(dict.fromkeys(agents, value) for value in values)


class Matching(PettingZooGame):
    name = "matching"
    wording = {"choices": "Pick."}

    def make_env(self):
        return OrderEnforcingWrapper(parallel_to_aec(MatchingEnv()))

    def observation_text(self, observation, agent):
        return f"Round {observation[0]}, weather {observation[1]}."


def test_a_simultaneous_move_is_heard_only_after_its_round():
    def answer(request):
        now = re.search(r"Round (\d)", told(request))[1]
        is_first_try = not request.dialogue or request.dialogue[-1].seat != request.seat
        return f"r{now}s{request.seat}try" if is_first_try else f"r{now}s{request.seat}move. 7"

    player = Says(answer)
    (episode,) = play(Matching(), [player] * 3)
    assert episode.scores == {"return": 1.0} and len(player.requests) == 12
    first_round = [f"r0s{seat}{kind}" for seat in range(3) for kind in ("try", "move")]
    for request in player.requests:
        now = request.turn // 6
        own_try = [f"r{now}s{request.seat}try"] * (request.turn % 2)
        assert re.findall(r"r\ds\d[a-z]+", told(request)) == first_round * now + own_try


def test_copying_a_partner_wins_only_the_later_round_and_the_solo_seat_knows_its_own_moves():
    def copycat(request):
        picks = re.findall(r"(?:pick\.|->) (\d+)", told(request))
        return f"My pick. {picks[0] if picks else 10 + request.seat}"

    scores = evaluate(Matching(), Says(copycat), episodes=4)["scores"]
    assert [scores[setting]["mean"] for setting in ("solo", "team", "silent")] == [1.0, 0.5, 0.0]


def test_a_fork_is_replayed_from_the_seed_and_straight_play_is_not():
    check_game(Matching(), episodes=4)
    game, agreeing, before = Matching(), Says(lambda request: "7"), MatchingEnv.steps
    (episode,) = play(game, [agreeing] * 3)
    assert MatchingEnv.steps - before == 2
    differing = Says(lambda request: str(request.seat))
    forks = rollout(game, [Match(episode.at(4), [player] * 3, 0) for player in (differing, agreeing)])
    assert [fork.scores["return"] for fork in (episode, *forks)] == [1.0, 0.5, 1.0]
    assert [request.chat for request in agreeing.requests[-2:]] == [request.chat for request in agreeing.requests[4:6]]


def test_an_environment_that_ignores_its_seed_is_named():
    class Unseeded(RelayEnv):
        def reset(self, seed=None, options=None):
            super().reset()

    game = type("Faulty", (Relay,), {"make_env": Unseeded})()
    with pytest.raises(UsageError, match="randomness from the seed"):
        for _ in range(5):
            (episode,) = play(game, [Says(lambda request: "Hi")] * 2)
            rollout(game, [Match(episode.at(1), [Says(lambda request: "Ho")] * 2, 0)])


def test_an_array_needs_only_a_function_that_words_it_even_if_games_begin_alike():
    unworded = type("Unworded", (Matching,), {"observation_text": PettingZooGame.observation_text})
    with pytest.raises(UsageError, match="a ndarray to observe.*`observation_text"):
        evaluate(unworded(), Says(lambda request: "7"), episodes=3)
    alike = type("Alike", (Matching,), {"observation_text": lambda self, seen, agent: f"Round {seen[0]}."})
    assert evaluate(alike(), Says(lambda request: "7"), episodes=5)["details"]["team"]["scored"] == 5


@pytest.mark.parametrize(
    ("space", "said", "passed"),
    [
        (Text(40), "The code\nis 12 34!", "The code is 12 34"),
        (Text(8), "The code is 1234", "The code"),
        (Text(9, charset="0123456789"), "It is 1234.", "1234"),
        (Text(9, min_length=3), "?a", "a  "),
    ],
)
def test_words_stay_apart_in_a_text_space(space, said, passed):
    env = type("Env", (RelayEnv,), {"action_space": lambda self, agent: space})
    game = type("Checked", (Relay,), {"make_env": lambda self: AssertOutOfBoundsWrapper(env())})()
    (episode,) = play(game, [Says(lambda request: said)] * 2)
    assert episode.world.state.env.unwrapped.note == passed

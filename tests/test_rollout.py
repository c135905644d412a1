import json
from dataclasses import dataclass, replace

import datasets
import jax
import pytest

from collabenvs.maze import LocalMaze
from collabtrain import UsageError, evaluate, load_game, read_episodes
from collabtrain.episode import Turn, episode_lines
from collabtrain.games.simulators import worlds
from collabtrain.players import Failure, Scripted
from collabtrain.players.local import LocalModel
from collabtrain.rollout import Match, replay, rollout
from collabtrain.testing import check_game
from tests import tiny
from tests.toy import Chorus, Says, Tally, play


def test_four_seats_speak_at_once_without_hearing_each_other():
    player = Says(lambda request: f"e{request.turn}")
    (episode,) = play(Chorus(), [player] * 4)
    assert [len(request.dialogue) for request in player.requests] == [0] * 4 + [4] * 4
    assert [turn.text for turn in episode.turns] == [f"e{turn}" for turn in range(8)]
    assert episode.rewards == (1, 1)


def test_a_fork_in_mid_round_keeps_what_was_said_before_it():
    (trunk,) = play(Chorus(), ["expert"] * 4)
    (fork,) = rollout(Chorus(), [Match(trunk.at(2), [Says(lambda request: "x")] * 4, seed=0, decisions=1)])
    assert [turn.text for turn in fork.turns] == ["e", "e", "x", "x"] and fork.rewards == (0.5,)
    assert trunk.scores == {"points": 1}


def test_an_ended_episode_gets_no_further_call(local, monkeypatch):
    """A finished episode must not be asked for another turn. The first episode ends between two seats' turns."""
    stepped, step = [], worlds.JaxSimulator.step
    monkeypatch.setattr(
        worlds.JaxSimulator, "step", lambda self, states, moves: stepped.extend(moves) or step(self, states, moves)
    )
    starts = [episode.at(0) for episode in play(local, ["expert"] * 2, 4)]
    stepped.clear()
    quitter, steady = Says(lambda request: Failure("truncated") if request.turn == 1 else "Move up"), Scripted("expert")
    episodes = rollout(local, [Match(start, [quitter if start is starts[0] else steady] * 2, 0) for start in starts])
    assert (episodes[0].ending, len(quitter.requests)) == ("truncated", 2)
    assert len(stepped) == sum(len(episode.actions) for episode in episodes[1:]) > 0


def test_thinking_reaches_neither_partner_nor_referee(local):
    partner = Says(lambda request: "Move up")
    (episode,) = play(local, [Says(lambda request: Turn("Hello", thinking="secret. Move up")), partner])
    assert "secret" not in repr([(request.chat, request.dialogue, request.previous) for request in partner.requests])
    assert episode.actions == (4,) and episode.turns[0].thinking


def test_the_environment_does_not_recompile_as_episodes_end():
    game = LocalMaze(size=5)
    play(game, ["expert"] * 2)
    compiled = worlds._step._cache_size(), worlds._reset._cache_size()
    assert len({len(episode.turns) for episode in play(game, ["random"] * 2, 70)}) > 2
    assert (worlds._step._cache_size(), worlds._reset._cache_size()) == compiled


def test_stored_episodes_replay_and_open_as_a_dataset(local, tmp_path):
    episodes = play(local, ["careless"] * 2, 5) + play(local, [LocalModel(tiny.model(), tiny.tokenizer())] * 2, 2)
    path = tmp_path / "episodes.jsonl"
    path.write_text(episode_lines(episodes))
    assert replay(local, read_episodes(path)) == episodes
    rows = datasets.load_dataset("json", data_files=str(path), cache_dir=str(tmp_path))["train"]
    assert list(rows["task_id"]) == [json.loads(line)["task_id"] for line in path.read_text().splitlines()]


def test_check_game_passes_a_game_of_four_simultaneous_seats():
    check_game(Chorus())


@dataclass(frozen=True)
class Leaky(Chorus):
    def view(self, observations, seat):
        return int(observations[seat] + observations[0])


@dataclass(frozen=True)
class Backwards(Chorus):
    scripts = Chorus.scripts | {"expert": Chorus.scripts["random"]}


@dataclass(frozen=True)
class Moody(Chorus):
    scripts = Chorus.scripts | {"careless": lambda *_, calls=[]: calls.append(0) or str(len(calls))}


@dataclass(frozen=True)
class Drifting(Chorus):
    @dataclass(frozen=True)
    class Rules(Tally):
        def step(self, state, action):
            state, reward = Tally.step(self, state, action)
            return state._replace(rounds=state.rounds.astype(jax.numpy.int8)), reward

    env = Rules()


@dataclass(frozen=True)
class NoSecrets(Chorus):
    @dataclass(frozen=True)
    class Rules(Tally):
        def disguise(self, state, other, seat):
            return state

    env = Rules()


@dataclass(frozen=True)
class NoFloor(Chorus):
    scripts = Chorus.scripts | {"silent": Chorus.scripts["expert"]}


@dataclass(frozen=True)
class Misspelt(Chorus):
    metric = "piont"


@dataclass(frozen=True)
class OneSpeaker(Chorus):
    """Seat 0 sees everything, and the others nothing."""

    @dataclass(frozen=True)
    class Rules(Tally):
        def observe(self, state, seat):
            return state.secrets[0] * (seat == 0)

        def disguise(self, state, other, seat):
            return state._replace(secrets=other["secrets"]) if seat else state

    env = Rules()


@dataclass(frozen=True)
class Fractions(Chorus):
    def referee(self, state, messages):
        return [[0.75 if "e" in message.text else 0.25 for message in messages] * (4 // self.seats)]


@dataclass(frozen=True)
class WholeFloats(Chorus):
    @dataclass(frozen=True)
    class Rules(Tally):
        def step(self, state, action):
            return Tally.step(self, state, jax.numpy.arange(2)[action])

    env = Rules()

    def referee(self, state, messages):
        return [list(map(float, action)) for action in Chorus.referee(self, state, messages)]


@pytest.mark.parametrize("game", [OneSpeaker, Fractions, WholeFloats])
def test_check_game_passes_other_sound_games(game):
    check_game(game(), episodes=8)


def test_float_actions_are_kept():
    (episode,) = play(Fractions(), ["expert"] * 4)
    assert episode.actions == ([0.75] * 4,) * 2 and episode.scores == {"points": 0.75}


def test_a_misspelt_metric_is_named_with_the_known_scores(tmp_path):
    for use in (lambda: evaluate(Misspelt(), "scripted:expert"), lambda: tiny.trainer(Misspelt(), tmp_path)):
        with pytest.raises(UsageError, match="'piont', is none of its scores.*: points"):
            use()


@pytest.mark.parametrize("written", ["{goal}", "{{ goal }}", "{Goal}", "%(goal)s"])
def test_a_placeholder_in_another_style_is_named(written):
    with pytest.raises(UsageError, match=r"would see as it stands. Write \$goal"):
        load_game("maze", prompts={"view": f"Go {written}. $neighbours"})
    assert load_game("maze", prompts={"view": '${goal} {"a": 1}'}).say("view", goal="up") == 'up {"a": 1}'


@pytest.mark.parametrize(
    ("game", "problem"),
    [
        (Leaky, "may not see"),
        (Backwards, "expert scores less"),
        (Moody, "another episode"),
        (Drifting, "traced again"),
        (NoSecrets, "hides nothing"),
        (NoFloor, "silent scores as much as expert"),
        (Misspelt, "none of its scores"),
    ],
)
def test_check_game_catches_a_broken_game(game, problem):
    with pytest.raises(AssertionError, match=problem):
        check_game(replace(game()), episodes=8)

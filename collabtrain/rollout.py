"""The one loop that plays episodes: for training, demonstrations, evaluation, replay and interactive play."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from collabtrain import worlds
from collabtrain.episode import Episode, Message, Turn, World
from collabtrain.game import Game
from collabtrain.players import Failure, Player, Request, ask
from collabtrain.tasks import derive_seed, task_from_json, task_id, task_to_json


@dataclass(frozen=True)
class Match:
    """What to play: from which moment, with whom, and how far."""

    start: Episode
    players: Sequence[Player]  # by seat; a graded game's grader comes last
    seed: int
    turns: int | None = None  # stop when the episode has this many turns
    decisions: int | None = None  # or this many decisions
    swapped: tuple[int, Any] | None = None  # a seat, and the other task that it sees

    def speakers(self, episode: Episode) -> tuple[int, ...]:
        if episode.ending or (self.decisions is not None and len(episode.rewards) >= self.decisions):
            return ()
        return episode.waiting if self.turns is None else episode.waiting[: max(0, self.turns - len(episode.turns))]


def begin(game: Game, tasks: Sequence[Any]) -> list[Episode]:
    """An episode with no turns yet for each task."""
    env, args = game.env, game.args
    return [
        _open_round(
            game, Episode(game.name, game.level, args, task_id(env, task), task_to_json(task), game.twin, world=world)
        )
        for task, world in zip(tasks, worlds.reset(env, tasks), strict=True)
    ]


def rollout(game: Game, matches: Sequence[Match]) -> list[Episode]:
    """Plays all the matches side by side, so that each player and the environment get one batch a round."""
    episodes = [replace(match.start, players=tuple(player.name for player in match.players)) for match in matches]
    while due := [(index, seat) for index, match in enumerate(matches) for seat in match.speakers(episodes[index])]:
        seen = _worlds_seen(game, matches, episodes, due)
        questions = [
            (matches[index].players[seat], _request(game, episodes[index], seat, world, matches[index].seed))
            for (index, seat), world in zip(due, seen, strict=True)
        ]
        for (index, _), reply in zip(due, ask(questions), strict=True):
            if not episodes[index].ending:
                episodes[index] = _record(game, episodes[index], reply)
        spoken = [index for index in dict(due) if not episodes[index].waiting and not episodes[index].ending]
        for index, episode in zip(spoken, _rule(game, [episodes[index] for index in spoken]), strict=True):
            episodes[index] = episode
    return episodes


def replay(game: Game, stored: Sequence[Episode]) -> list[Episode]:
    """Puts stored turns to the referee again. The results have their states back, and actions and scores anew."""
    starts = begin(game, [task_from_json(game.env, episode.task) for episode in stored])
    matches = [
        Match(start, [_Recording(episode)] * (game.seats + game.graded), seed=0, turns=len(episode.turns))
        for start, episode in zip(starts, stored, strict=True)
    ]
    replayed = []
    for old, new in zip(stored, rollout(game, matches), strict=True):
        if old.ending and not new.ending:  # a player's failure ended it, and left no turn
            new = _end(game, new, old.ending, old.lost)
        labels = {name: getattr(old, name) for name in ("id", "setting", "players", "parent", "fork_turn", "weight")}
        replayed.append(replace(new, **labels))
    return replayed


class _Recording(Player):
    name = "recording"

    def __init__(self, episode: Episode) -> None:
        self.turns = episode.turns

    def reply(self, requests: Sequence[Request]) -> list[Turn]:
        return [self.turns[request.turn] for request in requests]


def _world(episode: Episode) -> World:
    assert episode.world is not None, "replay a stored episode before playing on"
    return episode.world


def _messages(turns: Sequence[Turn], since_decision: int = 0) -> tuple[Message, ...]:
    return tuple(Message(turn.seat, turn.text, turn.valid) for turn in turns if turn.decision >= since_decision)


def _dialogue(game: Game, episode: Episode) -> tuple[Message, ...]:
    return _messages(episode.turns[: episode.round_start], 0 if game.remembers else len(episode.rewards))


def _open_round(game: Game, episode: Episode) -> Episode:
    episode = replace(episode, round_start=len(episode.turns))
    return replace(episode, waiting=tuple(game.speakers(_world(episode).state, _dialogue(game, episode))))


def _worlds_seen(
    game: Game, matches: Sequence[Match], episodes: Sequence[Episode], due: Sequence[tuple[int, int]]
) -> list[World]:
    seen = {(index, seat): _world(episodes[index]) for index, seat in due}
    for seat in range(game.seats):
        others = {
            index: swap[1] for index, speaker in due if (swap := matches[index].swapped) and swap[0] == speaker == seat
        }
        disguised = worlds.swap(game.env, [seen[index, seat] for index in others], list(others.values()), seat)
        seen.update(zip([(index, seat) for index in others], disguised, strict=True))
    return list(seen.values())


def _request(game: Game, episode: Episode, seat: int, world: World, seed: int) -> Request:
    turn = len(episode.turns) + episode.waiting.index(seat)
    previous = next((each.tokens for each in reversed(episode.turns) if each.seat == seat), None)
    view = game.view(world.observations, seat)
    return Request(game, seat, view, _dialogue(game, episode), derive_seed(seed, turn), turn, previous)


def _record(game: Game, episode: Episode, reply: Turn | Failure) -> Episode:
    seat = episode.waiting[0]
    grading = seat == game.seats
    if isinstance(reply, Failure):
        ending = "ungraded" if grading and not reply.lost else reply.ending
        return _end(game, episode, ending, reply.lost or grading)
    message = Message(seat, reply.text, not reply.cut and game.valid(seat, reply.text))
    facts = [] if grading else game.facts(_world(episode).state, message)
    turn = replace(
        reply,
        seat=seat,
        decision=len(episode.rewards),
        valid=message.valid,
        facts=len(facts),
        true_facts=int(sum(facts)),
    )
    episode = replace(episode, turns=(*episode.turns, turn), waiting=episode.waiting[1:], before=episode)
    return _end(game, episode, "ungraded", lost=True) if grading and not turn.valid else episode


def _rule(game: Game, episodes: Sequence[Episode]) -> list[Episode]:
    """Closes a round: steps each world by the referee's actions, then ends the episode or opens the next round."""
    rulings = [game.referee(_world(each).state, _messages(each.turns, len(each.rewards))) for each in episodes]
    current = [_world(episode) for episode in episodes]
    taken: list[list[tuple[Any, float]]] = [[] for _ in episodes]
    for number in range(max(map(len, rulings), default=0)):
        moving = [index for index, ruling in enumerate(rulings) if number < len(ruling) and not current[index].ending]
        actions = [rulings[index][number] for index in moving]
        stepped = worlds.step(game.env, [current[index] for index in moving], actions)
        for index, action, (world, reward) in zip(moving, actions, stepped, strict=True):
            current[index] = world
            taken[index].append((np.asarray(action).tolist(), reward))
    return list(map(functools.partial(_close_round, game), episodes, current, taken))


def _close_round(game: Game, episode: Episode, world: World, taken: Sequence[tuple[Any, float]]) -> Episode:
    if taken:
        actions, rewards = zip(*taken, strict=True)
        episode = replace(
            episode, world=world, actions=episode.actions + actions, rewards=(*episode.rewards, sum(rewards))
        )
    if world.ending or len(episode.turns) >= game.message_limit:
        return _end(game, episode, world.ending or "message limit")
    return _open_round(game, episode)


def _end(game: Game, episode: Episode, ending: str, lost: bool = False) -> Episode:
    world = _world(episode)
    scores = {} if lost else world.scores | game.extra_scores(world.state, _messages(episode.turns))
    return replace(episode, ending=ending, scores=scores, waiting=())

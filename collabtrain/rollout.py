"""The one loop that plays episodes: for training, demonstrations, evaluation, replay and interactive play."""

import contextlib
import functools
import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from collabtrain.episode import Episode, Message, Turn, World
from collabtrain.errors import UsageError
from collabtrain.games.environment import Task
from collabtrain.games.faults import Faults, game_error, task_name
from collabtrain.games.game import Game, View, checked_range
from collabtrain.games.program_game import ProgramGame
from collabtrain.games.registry import address_of
from collabtrain.games.tasks import derive_seed, task_from_json, task_id, task_to_json
from collabtrain.players import CONTEXT_FULL, Failure, Player, PlayerError, Request, ask
from collabtrain.players.admission import admitted
from collabtrain.players.asking import Asking
from collabtrain.players.match import Match
from collabtrain.players.referee import ReadingRequest, is_sure

OVERFLOW = CONTEXT_FULL.ending
_LABELS = ("id", "setting", "parent", "fork_turn", "weight", "swapped_seat", "swapped_task")


class _Exchange(NamedTuple):
    """A request of this round with its reply."""

    place: int  # of its episode, among the matches
    request: Request
    reply: Turn | Failure


def begin(game: Game, tasks: Sequence[Task]) -> list[Episode]:
    """An episode with no turns yet for each task."""
    env = game.env
    played_in = (address_of(game), game.level, game.args)
    faults = Faults()
    worlds = faults.together(range(len(tasks)), lambda places: env.simulator.reset([tasks[place] for place in places]))

    def opening(place: int) -> Episode:
        task, world = tasks[place], worlds[place]
        if type(game).extra_scores is Game.extra_scores:  # or else the metric may come only with the end
            _require_metric(game, world.scores)
        return _open_round(game, Episode(*played_in, task_id(env, task), task_to_json(task), game.twin, world=world))

    episodes = faults.each(worlds, opening)
    for place, error in faults.items():
        raise game_error(game.name, task_name(task_id(env, tasks[place]), task_to_json(tasks[place])), error)
    return list(episodes.values())


def metric_needs_words(game: Game, start: Episode) -> bool:
    """Whether `extra_scores` gives the metric, which no decision's reward then measures."""
    if game.metric not in _world(start).scores:
        return True
    with contextlib.suppress(Exception):  # it is written for finished episodes
        return game.metric in game.extra_scores(_world(start).state, ())
    return False


def swap_seat(episode: Episode, seat: int, other_task: Task) -> Episode:
    """From here on, the seat speaks from its view of another task."""
    return replace(episode, swapped_seat=seat, swapped_task=json.dumps(task_to_json(other_task)))


def views(game: Game, places: Sequence[tuple[Episode, int]]) -> list[View]:
    """What each seat sees of its episode as it stands."""
    seen = [_world(episode) for episode, _ in places]
    for swapped in range(game.seats):
        others = {
            index: task_from_json(game.env, json.loads(episode.swapped_task))
            for index, (episode, seat) in enumerate(places)
            if seat == episode.swapped_seat == swapped
        }
        disguised = game.env.simulator.swap([seen[index] for index in others], list(others.values()), swapped)
        for index, world in zip(others, disguised, strict=True):
            seen[index] = world
    return [game.view(world.observations, seat) for world, (_, seat) in zip(seen, places, strict=True)]


def rollout(game: Game, matches: Sequence[Match], rewindable: bool = True) -> list[Episode]:
    """Plays the matches side by side, as many as the players can cache. Each player gets one batch a round.

    Unless they are `rewindable`, episodes let go of their earlier states, which in a long one can take gigabytes.
    If the game or a user's function fails in some, the others are played out, and come with the `GameError`.
    """
    episodes = [replace(match.start, players=tuple(player.name for player in match.players)) for match in matches]
    players = {player for match in matches for player in match.players}
    caches = [player.cache_tokens for player in players] if game.remembers else []
    room = min(filter(None, caches), default=None)
    most = len(matches)  # it never grows again, since those that wait will become as long as these
    faults = Faults()
    with _rounds(game, matches, players) as play_round:
        while live := [index for index, match in enumerate(matches) if match.speakers(episodes[index])][:most]:
            if room and (fitting := admitted([episodes[index] for index in live], room)) < len(live):
                most = fitting
            for index, episode in play_round(episodes, live[:most], faults).items():
                episodes[index] = episode if rewindable else replace(episode, before=None)
            for index in faults.keys() & set(live):
                episodes[index] = replace(episodes[index], ending="error")
    for index, error in faults.items():
        if isinstance(error, PlayerError):  # which is not to be blamed on the game
            named = PlayerError(f"{error} It was on the task {episodes[index].task_id} of {game.name}.")
            named.episodes = [episode for place, episode in enumerate(episodes) if place not in faults]
            raise named from error.__cause__
    faults.raise_first(game.name, episodes)
    return episodes


@contextlib.contextmanager
def _rounds(
    game: Game, matches: Sequence[Match], players: Collection[Player]
) -> Iterator[Callable[..., dict[int, Episode]]]:
    """What plays a round: the game's rules, or the runs of its program."""
    if not isinstance(game, ProgramGame):
        with contextlib.closing(Asking(players)) as asking:
            yield functools.partial(_play_round, game, matches, asking=asking)
        return
    from collabtrain.programs.rounds import Rounds  # `openai` is slow to import

    with contextlib.closing(Rounds(game, matches)) as rounds:
        yield rounds.play


def _play_round(
    game: Game,
    matches: Sequence[Match],
    episodes: Sequence[Episode],
    live: Sequence[int],
    faults: Faults,
    asking: Asking,
) -> dict[int, Episode]:
    """Asks for the next round of the `live` episodes. Returns those that were answered, unless they join `faults`."""
    ready = [index for index in live if index not in asking.waiting]
    requests = faults.together(ready, lambda places: _requests(game, matches, episodes, places))
    due = {index: [(matches[index].players[each.seat], each) for each in requests[index]] for index in requests}
    try:
        answers = asking.answers(due)
    except Exception:  # prompts are made only when a player reads them
        if len(faults.each(requests, lambda index: [request.chat for request in requests[index]])) == len(requests):
            raise
        return {}  # the others are asked again
    exchanges = [_Exchange(*answer) for answer in answers]
    answered: dict[int, list[_Exchange]] = {exchange.place: [] for exchange in exchanges}
    for exchange in _with_readings(game, matches, episodes, exchanges):
        answered[exchange.place].append(exchange)

    played = faults.each(answered, lambda index: _record_round(game, matches[index], episodes[index], answered[index]))
    spoken = [index for index, episode in played.items() if not episode.waiting and not episode.ending]
    rulings = faults.each(
        spoken, lambda index: game.referee(_world(played[index]).state, decision_messages(played[index]))
    )
    return played | faults.together(
        rulings, lambda places: _rule(game, [played[index] for index in places], [rulings[index] for index in places])
    )


def _requests(
    game: Game, matches: Sequence[Match], episodes: Sequence[Episode], places: Sequence[int]
) -> list[list[Request]]:
    """For each of those episodes, one for each seat that is to speak."""
    due = {index: matches[index].speakers(episodes[index]) for index in places}
    seen = iter(views(game, [(episodes[index], seat) for index in places for seat in due[index]]))
    requests = []
    for index, seats in due.items():
        episode, seed = episodes[index], matches[index].seed
        requests.append([request_for(game, episode, place, next(seen), seed) for place in range(len(seats))])
    return requests


def _record_round(game: Game, match: Match, episode: Episode, exchanges: Sequence[_Exchange]) -> Episode:
    for _, request, reply in exchanges:
        if not match.scores_overflow and _is_too_long(request, reply):
            reply = Failure(OVERFLOW, lost=True)
        if request.seat in episode.waiting:  # unless an earlier seat's failure ended the round
            episode = _record(game, episode, reply)
    return episode


def _is_too_long(request: Request, reply: Turn | Failure) -> bool:
    """Whether the task overflowed a context. Once a seat of a team has spoken, it is the team's talk that does."""
    if reply != CONTEXT_FULL:
        return False
    return bool(request.game.twin) or all(message.seat != request.seat for message in request.dialogue)


def _with_readings(
    game: Game, matches: Sequence[Match], episodes: Sequence[Episode], exchanges: Sequence[_Exchange]
) -> list[_Exchange]:
    """Has each match's model referee restate the replies that the rules cannot read."""
    questions = {}
    for number, (index, request, reply) in enumerate(exchanges):
        referee = matches[index].referee
        if referee is None or isinstance(reply, Failure) or reply.cut or not request.is_turn:
            continue
        if not _is_valid(game, episodes[index], request.seat, reply.text) and game.unread(request.seat, reply.text):
            questions[number] = (referee, ReadingRequest.of(request, reply.text))
    read = list(exchanges)
    for number, reading in zip(questions, ask(list(questions.values())), strict=True):
        index, request, turn = exchanges[number]
        assert isinstance(turn, Turn)
        if isinstance(reading, Failure):
            if reading.lost:
                read[number] = _Exchange(index, request, reading)
        elif is_sure(reading) and _is_valid(game, episodes[index], request.seat, reading.text):
            read[number] = _Exchange(index, request, replace(turn, reading=reading.text))
    return read


def _is_valid(game: Game, episode: Episode, seat: int, text: str) -> bool:
    dialogue = dialogue_of(game, episode)
    return bool(game.valid(seat, text, dialogue) and game.legible(_world(episode).state, seat, text, dialogue))


def replay(
    game: Game, stored: Sequence[Episode], voice: Callable[[Player], Player] = lambda player: player
) -> list[Episode]:
    """Puts stored turns to the referee again. The results have their states back, and actions and scores anew.

    `voice` may wrap the player that repeats the turns.
    """
    starts = begin(game, [task_from_json(game.env, episode.task) for episode in stored])
    matches = [
        Match(
            replace(start, **{name: getattr(episode, name) for name in _LABELS}),
            [voice(_Recording(episode))] * (game.seats + game.graded),
            seed=0,
            turns=len(episode.turns),
        )
        for start, episode in zip(starts, stored, strict=True)
    ]
    replayed = []
    for old, new in zip(stored, rollout(game, matches), strict=True):
        if old.ending and not new.ending:  # a player's failure ended it, and left no turn
            new = _end(game, new, old.ending, old.lost)
        replayed.append(replace(new, players=old.players))
    return replayed


class _Recording(Player):
    name = "recording"

    def __init__(self, episode: Episode) -> None:
        self.turns = episode.turns

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        # Only a failure can have passed the word to another seat than the one asked.
        asked = ((self.turns[request.turn], request.seat) for request in requests)
        return [turn if turn.seat == seat else CONTEXT_FULL for turn, seat in asked]


def _world(episode: Episode) -> World:
    assert episode.world is not None, "replay a stored episode before playing on"
    return episode.world


def _messages(turns: Sequence[Turn], since_decision: int = 0) -> tuple[Message, ...]:
    return tuple(Message(turn.seat, turn.text, turn.valid) for turn in turns if turn.decision >= since_decision)


def dialogue_of(game: Game, episode: Episode) -> tuple[Message, ...]:
    """The messages that the next speakers hear."""
    return _messages(episode.turns[: episode.round_start], 0 if game.remembers else len(episode.rewards))


def decision_messages(episode: Episode) -> tuple[Message, ...]:
    """The messages that the referee has yet to act on."""
    turns = [turn for turn in episode.turns if turn.decision >= len(episode.rewards)]
    return tuple(Message(turn.seat, turn.reading or turn.text, turn.valid) for turn in turns)


def _open_round(game: Game, episode: Episode) -> Episode:
    episode = replace(episode, round_start=len(episode.turns))
    return replace(episode, waiting=tuple(game.speakers(_world(episode).state, dialogue_of(game, episode))))


def request_for(game: Game, episode: Episode, place: int, view: View, seed: int) -> Request:
    """For the seat in that place among those waiting. A game may call one seat twice in a round."""
    seat = episode.waiting[place]
    turn = len(episode.turns) + place
    previous = next((earlier.tokens for earlier in reversed(episode.turns) if earlier.seat == seat), None)
    return Request(game, seat, view, dialogue_of(game, episode), derive_seed(seed, turn), turn, previous)


def _record(game: Game, episode: Episode, reply: Turn | Failure) -> Episode:
    seat = episode.waiting[0]
    grading = seat == game.seats
    if isinstance(reply, Failure):
        if reply.error:
            raise reply.error
        if game.graded and not reply.lost:  # nothing has moved yet, so the grader still reads what was said
            return _end(game, episode, "ungraded", lost=True) if grading else to_grader(game, episode)
        return _end(game, episode, reply.ending, reply.lost)
    message = Message(seat, reply.text, not reply.cut and _is_valid(game, episode, seat, reply.reading or reply.text))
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


def to_grader(game: Game, episode: Episode) -> Episode:
    """Ends the talk of a graded game."""
    return replace(episode, waiting=(game.seats,), round_start=len(episode.turns))


def _rule(game: Game, episodes: Sequence[Episode], rulings: Sequence[Sequence[Any]]) -> list[Episode]:
    """Closes a round: steps each world by the referee's actions, then ends the episode or opens the next round."""
    simulator = game.env.simulator
    current = [_world(episode) for episode in episodes]
    taken: list[list[tuple[Any, float]]] = [[] for _ in episodes]
    for number in range(max(map(len, rulings), default=0)):
        moving = [index for index, ruling in enumerate(rulings) if number < len(ruling) and not current[index].ending]
        actions = [rulings[index][number] for index in moving]
        stepped = simulator.step([current[index] for index in moving], actions)
        for index, action, (world, reward) in zip(moving, actions, stepped, strict=True):
            current[index] = world
            taken[index].append((simulator.stored_action(action), reward))
    return [_close_round(game, *round_) for round_ in zip(episodes, current, taken, strict=True)]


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
    scores = {} if lost else _checked(game, world.scores | game.extra_scores(world.state, _messages(episode.turns)))
    return replace(episode, ending=ending, scores=scores, waiting=())


def _checked(game: Game, scores: Mapping[str, Any]) -> dict[str, float]:
    """Final scores as plain numbers. Intervals rely on the metric's range."""
    _require_metric(game, scores)
    for name, score in scores.items():
        if not hasattr(score, "__float__") or not math.isfinite(score):
            raise UsageError(f"Its score {name!r} must be a finite number, not {score!r:.60}.")
    worst, best = checked_range(game)
    rounding = 1e-6 * (best - worst)  # of float32
    if not worst - rounding <= (metric := float(scores[game.metric])) <= best + rounding:
        raise UsageError(
            f"Its {game.metric} is {metric:g}, outside its score_range of {worst:g} to {best:g}. "
            "Set score_range to the worst and the best score that an episode can have."
        )
    return {name: float(score) for name, score in scores.items()}


def _require_metric(game: Game, scores: Mapping[str, float]) -> None:
    if game.metric not in scores:
        raise UsageError(
            f"The metric of {game.name}, {game.metric!r}, is none of its scores. Set it to one of: {', '.join(scores)}."
        )

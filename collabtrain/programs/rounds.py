"""A round of programs: the calls that their runs are waiting on are answered together, and become turns."""

import functools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from collabtrain.episode import Call, Episode, Tokens, Turn
from collabtrain.errors import UsageError
from collabtrain.games.faults import Faults, GameError
from collabtrain.games.program_game import ProgramGame
from collabtrain.games.tasks import derive_seed
from collabtrain.players import CONTEXT_FULL, Failure, Request, ask
from collabtrain.players.limits import until_stop
from collabtrain.players.match import Match
from collabtrain.players.withheld import WITHHELD
from collabtrain.programs.protocol import Order
from collabtrain.programs.run import Run, Waiting, advance, finish
from collabtrain.terminal import plain

FIRST = 8  # tasks that a program gets to give its first answer, and the most runs side by side until then
FIRST_WITH_REPLIES = 32  # the same once a reply may be to blame, since a weak model seldom keeps to a format
WRONG_FORMAT = "wrong format"  # an ending

logger = logging.getLogger(__name__)


class _Due(NamedTuple):
    """One of the choices that a call asks for."""

    place: int  # of its episode, among the matches
    waiting: Waiting
    request: Request
    control: str | None  # the reply, where no player is asked
    is_last: bool


@dataclass
class Rounds:
    """The runs of one rollout."""

    game: ProgramGame
    matches: Sequence[Match]
    _runs: dict[int, Run] = field(default_factory=dict)  # those that are going
    _stopped: list[Run] = field(default_factory=list)
    _asked: Counter[tuple[int, int]] = field(default_factory=Counter)  # how often each call was made
    _faults: Counter[str] = field(default_factory=Counter)  # by task
    _trial: int = FIRST  # how many tasks may fail before the first answer
    _is_held_up: bool = False  # whether the last round left a run busy

    def __post_init__(self) -> None:
        if any(not match.start.ending and (match.start.turns or match.turns) for match in self.matches):
            raise UsageError("A program runs once for each episode, so its episodes cannot be forked or replayed.")

    def close(self) -> None:
        finish([*self._runs.values(), *self._stopped], self.game.program_timeout)

    def play(self, episodes: Sequence[Episode], live: Sequence[int], faults: Faults) -> dict[int, Episode]:
        """The `live` episodes a round later, but for those that join `faults`."""
        if self._is_on_trial:
            live = live[: min(FIRST, self._trial - len(self._faults))]
        if self._is_held_up:  # perhaps by a lock of a run that was set aside to spare the cache
            live = sorted({*live, *self._runs})
        for index in live:
            if index not in self._runs:
                self._runs[index] = self._new_run(episodes[index])
        runs = [self._runs[index] for index in live]
        advance(runs, self.game.program_timeout, others_wait=len(runs) < len(self._runs))
        self._is_held_up = any(run.is_busy for run in runs)
        played = {index: episodes[index] for index in live}
        for index in live:
            if refusal := self._runs[index].refusal:
                raise GameError(str(refusal))  # which the other processes get too
        self._answer(played, faults)
        answered = [index for index in live if self._runs[index].ending == "answered"]
        if answered:
            self.game.proven.add(self.game.twin)
        for index in live:
            if self._runs[index].ending:
                played[index] = self._ended(played[index], self._runs.pop(index))
        scores = self.game.score([played[index] for index in answered])
        for index, found in zip(answered, scores, strict=True):
            played[index] = _scored(self.game, played[index], found)
        return {index: episode for index, episode in played.items() if index not in faults}

    @property
    def _is_on_trial(self) -> bool:
        """Not under a control, whose replies a sound program may choke on."""
        return self.game.twin not in self.game.proven and not self.matches[0].control

    def _new_run(self, episode: Episode) -> Run:
        assert episode.world is not None
        program = functools.partial(self.game.run, episode.world.state)
        return Run(program, self.game.max_calls, self.game.program_timeout)

    def _answer(self, played: dict[int, Episode], faults: Faults) -> None:
        due = [choice for index, episode in played.items() for choice in self._due(index, episode)]
        asked = [choice for choice in due if choice.control is None]
        replies = iter(ask([(self.matches[each.place].players[each.request.seat], each.request) for each in asked]))
        for index, waiting, request, control, is_last in due:
            reply = next(replies) if control is None else Turn(control, source="control")
            episode = played[index]
            if self._runs[index].ending:  # by the failure of a call beside this one
                continue
            if isinstance(reply, Failure):
                played[index] = self._failed(index, episode, request, reply, faults)
                continue
            turn = _turn(waiting.order, request, reply)
            fault = waiting.order.format.fault(turn) if control is None else ""
            turns = (*episode.turns, replace(turn, valid=False) if fault else turn)
            played[index] = replace(episode, turns=turns, before=episode)
            if fault:
                self._runs[index].stop(WRONG_FORMAT, fault)
            elif is_last:
                self._runs[index].replies.append((waiting, list(turns[-waiting.order.choices :])))

    def _due(self, index: int, episode: Episode) -> Iterator[_Due]:
        match = self.matches[index]
        agents = [turn.agent for turn in episode.turns]
        for waiting in self._runs[index].take_calls():
            call, choices = waiting.order.call, waiting.order.choices
            seat, previous = self.game.seat_of(call.agent), _continued(episode, call)
            # By its content, so that no reply depends on the order in which concurrent calls arrive.
            content = derive_seed(match.seed, call)
            for choice in range(choices):
                self._asked[index, content] += 1
                seed = derive_seed(content, self._asked[index, content])
                request = Request(self.game, seat, call, (), seed, len(agents), previous)
                control = match.control(call.agent, agents.count(call.agent)) if match.control else None
                yield _Due(index, waiting, request, control, choice == choices - 1)
                agents.append(call.agent)

    def _failed(self, index: int, episode: Episode, request: Request, failure: Failure, faults: Faults) -> Episode:
        self._runs[index].stop(failure.ending)
        if failure.error:
            faults[index] = failure.error
        has_spoken = any(turn.agent == request.view.agent for turn in episode.turns)
        is_too_long = failure == CONTEXT_FULL and not has_spoken and not self.matches[index].scores_overflow
        if failure.lost or is_too_long:
            return episode
        return _at_worst(self.game, episode)

    def _ended(self, episode: Episode, run: Run) -> Episode:
        if run.going:
            self._stopped.append(run)
        episode = replace(episode, ending=run.ending, waiting=())
        if run.ending == "answered":
            return replace(episode, actions=(run.answer,))
        if not run.fault:
            return episode
        assert episode.world is not None
        place = self.game.place(episode.world.state)
        cause = f"The program failed on {place}: {run.fault.rstrip('.')}{run.line}."
        episode = replace(episode, error=f"{cause}\n{run.trace}".strip())
        # A program that cannot parse a muted reply would have the worst floor, and so a lead, even if talk did nothing.
        muted = any(turn.source == "control" and turn.text == WITHHELD for turn in episode.turns)
        is_blameless = run.is_outage or (muted and run.ending != WRONG_FORMAT)
        # Left out, the runs that a bad reply breaks would raise the score, and that reply would go unpenalised.
        if episode.turns and not is_blameless:
            episode = _at_worst(self.game, episode)
            self._trial = FIRST_WITH_REPLIES
        # Tasks count, since the first runs of a training step are all of one, which may be a bad row.
        self._faults[episode.task_id] += 1
        if self._is_on_trial and (len(self._faults) >= self._trial or self._faults.total() == len(self.matches)):
            if run.trace:
                logger.error("%s", "\n".join(map(plain, run.trace.splitlines())))
            fix = "Mend it." if episode.lost else "Mend it, or if the replies are to blame, the prompt or the model."
            raise GameError(f"{cause} None of its first runs gave an answer, so the job stops. {fix}")
        return episode


def _at_worst(game: ProgramGame, episode: Episode) -> Episode:
    assert episode.world is not None
    return _scored(game, episode, episode.world.scores | {game.metric: game.score_range[0]})


def _scored(game: ProgramGame, episode: Episode, scores: dict[str, float] | None) -> Episode:
    if scores is None:
        return replace(episode, ending="ungraded")
    return replace(episode, scores=scores, rewards=(scores[game.metric],))


def _continued(episode: Episode, call: Call) -> Tokens | None:
    """Of the agent's earlier turn that this call goes on from. An agent may hold several conversations."""
    for turn in reversed(episode.turns):
        if turn.call and turn.agent == call.agent:
            before, after = call.messages[: len(turn.call.messages)], call.messages[len(turn.call.messages) :]
            if before == turn.call.messages and after and after[0]["content"] == turn.text:
                return turn.tokens
    return None


def _turn(order: Order, request: Request, reply: Turn) -> Turn:
    text, stopped = until_stop(reply.text, order.call.stop)
    cut = reply.cut and not stopped
    calls = reply.tool_calls[:1] if order.one_tool_call else reply.tool_calls
    # Some templates take only ids of nine letters and digits.
    calls = tuple(
        replace(call, id=call.id or f"{derive_seed(request.seed, number):016x}"[-9:])
        for number, call in enumerate(calls)
    )
    valid = not cut and bool(text.strip() or calls)
    turn = replace(reply, text=text, cut=cut, tool_calls=calls, call=order.call, seat=request.seat, valid=valid)
    return order.format.unwrapped(turn)

"""Finding controls that control nothing, by replaying the team's messages under each and reading the prompts.

The control's own episodes could not show it: sampling makes them differ, and a team that says nothing makes them equal.
"""

import contextlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from collabtrain.episode import Episode, Turn
from collabtrain.games.faults import GameError
from collabtrain.games.game import Game, has_assent
from collabtrain.games.tasks import task_from_json
from collabtrain.players import Failure, Player, Request
from collabtrain.players.withheld import Withheld
from collabtrain.rollout import Match, begin, rollout, views

NO_TWIN = "the game has no solo twin"
SAME_SOLO = (
    "the solo twin is told no more than the team's seats. Where `self.twin` is set, the game's `view` and `prompt` "
    "must give it what every seat knows. A game that cannot be played alone declares `twins = ()`"
)
NOT_WITHHELD = (
    "withholding messages did not keep them from the other seats' prompts. A game that passes messages through its "
    "state must implement `unheard`, or else have a `silent` script and `assent`"
)
NOTHING_TO_TELL = "the control changed no prompt. If that seat has nothing to tell, leave it out of `informants`"
# A working control shows at once, so the thorough replay is rarely made.
_BRIEF_EPISODES = 4
_BRIEF_MESSAGES = 32
_THOROUGH_EPISODES = 64


def idle_controls(
    game: Game, team: Sequence[Episode], settings: Iterable[str], swapped_tasks: Mapping[str, str]
) -> dict[str, str]:
    """Why each of these settings is no control, if it is none. `swapped_tasks` has `Episode.swapped_task` by task."""
    team = [episode for episode in team if episode.turns]
    if not team:
        return {}
    brief = _Replays(game, team[:_BRIEF_EPISODES], _BRIEF_MESSAGES, swapped_tasks)
    thorough = _Replays(game, team[:_THOROUGH_EPISODES], None, swapped_tasks)
    faults = {}
    for setting in settings:
        fault = brief.fault_of(setting)
        if fault is None:
            fault = thorough.fault_of(setting)
        if fault is None:
            fault = thorough.fault_if_unchanged(setting)
        if fault:
            faults[setting] = fault
    return faults


class _Asked(NamedTuple):
    seat: int
    prompt: str
    view: str  # if it is text


Prompts = dict[tuple[int, int], _Asked]  # by episode and turn


def _mark(seat: int) -> str:
    return f"zq{chr(ord('a') + seat)}xj"


def _words(text: str) -> str:
    return " ".join(text.split())


class _Reciter(Player):
    """Repeats an episode's messages, and notes its prompts. It stops short of the last, which would be scored."""

    name = "reciter"

    def __init__(self, turns: Sequence[Turn], marked: bool, expected: Mapping[int, _Asked] | None) -> None:
        self.turns = turns
        self.marked = marked
        self.expected = expected  # if given, it stops at the first other prompt and view
        self.asked: dict[int, _Asked] = {}

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        return [self._reply(request) for request in requests]

    def _reply(self, request: Request) -> Turn | Failure:
        if request.seat == request.game.seats or request.turn >= len(self.turns):
            return Failure("recited", lost=True)
        prompt = repr([(part["role"], _words(part["content"])) for part in request.chat])
        asked = _Asked(request.seat, prompt, _words(request.view) if isinstance(request.view, str) else prompt)
        self.asked[request.turn] = asked
        strayed = self.expected is not None and not _alike(asked, self.expected.get(request.turn))
        if strayed or request.turn == len(self.turns) - 1:
            return Failure("recited", lost=True)
        turn = self.turns[request.turn]
        return Turn(f"{turn.text} {_mark(request.seat)}") if self.marked else turn


def _alike(first: _Asked, second: _Asked | None) -> bool:
    return second is not None and (first.prompt == second.prompt or first.view == second.view)


@dataclass
class _Replays:
    """Each is made twice: as the team spoke, and with a mark after every message, by which it can be followed."""

    game: Game
    episodes: Sequence[Episode]
    messages: int | None
    swapped_tasks: Mapping[str, str]
    _teams: dict[bool, Prompts] = field(default_factory=dict)

    def fault_of(self, setting: str) -> str | None:
        """Empty for a control that works, and None if these episodes show no change."""
        kind, _, seat = setting.partition("_")
        if setting == "solo":
            replays = (self._replay(marked, alone=True) for marked in (False, True))
        elif kind == "swapped":
            replays = (self._replay(marked, swapped=int(seat)) for marked in (False, True))
        elif seats := self._withheld(setting):
            marked = self._replay(True, withheld=seats)
            for asked in marked.values():
                if any(_mark(other) in asked.prompt.lower() for other in seats if other != asked.seat):
                    return NOT_WITHHELD
            replays = (prompts for prompts in (self._replay(False, withheld=seats), marked))
        else:
            return ""
        for is_marked, prompts in zip((False, True), replays, strict=True):
            if not self._same(prompts, self._team(is_marked), by_view=setting == "solo"):
                return ""
        return None

    def fault_if_unchanged(self, setting: str) -> str:
        """A team that never got as far as being heard gives solo and the floor nothing to change. They then stand."""
        if setting.startswith("swapped"):
            return NOTHING_TO_TELL
        if setting == "solo":
            seats = {asked.seat for marked in (False, True) for asked in self._team(marked).values()}
            return SAME_SOLO if len(seats) > 1 else ""
        seats = set(self._withheld(setting))
        if self._was_addressed(seats, marked=False) or (
            self._was_addressed(seats, marked=True) and self._team(True) != self._team(False)
        ):
            return NOT_WITHHELD
        return "" if setting == "silent" else NOTHING_TO_TELL

    def _was_addressed(self, seats: Collection[int], marked: bool) -> bool:
        """Whether another seat had a turn after one of these had said something."""
        return any(
            turn.seat in seats and turn.seat != asked.seat and (marked or (turn.valid and turn.text.strip()))
            for (number, later), asked in self._team(marked).items()
            for turn in self.episodes[number].turns[:later]
        )

    def _withheld(self, setting: str) -> Sequence[int]:
        """None for a script, which takes the speaker's place and so always works."""
        if setting == "silent" and "silent" not in self.game.scripts:
            return range(self.game.seats)
        if setting.startswith("muted_") and not has_assent(self.game):
            return [int(setting.removeprefix("muted_"))]
        return ()

    def _same(self, prompts: Prompts, team: Prompts, by_view: bool) -> bool:
        if prompts.keys() != team.keys():
            return False
        if all(prompts[key].prompt == team[key].prompt for key in team):
            return True
        # Alone, the same messages read as one's own. So views decide, unless every seat sees the same anyway.
        if not by_view or not all(_alike(prompts[key], team[key]) for key in team):
            return False
        openings = (
            views(self.game, [(start, seat) for seat in range(self.game.seats)]) for start in self._begin(self.game)
        )
        return any(len(set(map(repr, seen))) > 1 for seen in openings)

    def _team(self, marked: bool) -> Prompts:
        if marked not in self._teams:
            self._teams[marked] = self._replay(marked)
        return self._teams[marked]

    def _begin(self, game: Game) -> list[Episode]:
        return begin(game, [task_from_json(game.env, episode.task) for episode in self.episodes])

    def _replay(self, marked: bool, alone: bool = False, withheld: Sequence[int] = (), swapped: int = -1) -> Prompts:
        game = self.game.alone() if alone else self.game
        reciters, matches = [], []
        for number, (start, episode) in enumerate(zip(self._begin(game), self.episodes, strict=True)):
            expected = None
            if alone:  # or else a message that was meant for a partner would be scored as an answer
                expected = {turn: asked for (other, turn), asked in self._team(marked).items() if other == number}
            if swapped >= 0 and episode.task_id in self.swapped_tasks:
                start = replace(start, swapped_seat=swapped, swapped_task=self.swapped_tasks[episode.task_id])
            turns = [turn for turn in episode.turns if turn.seat < self.game.seats]
            reciters.append(_Reciter(turns[: self.messages], marked, expected))
            player = Withheld(reciters[-1], withheld) if withheld else reciters[-1]
            matches.append(Match(start, [player] * (game.seats + game.graded), seed=0))
        with contextlib.suppress(GameError):  # the rules may refuse a marked message; the prompts up to there count
            rollout(game, matches, rewindable=False)
        return {(number, turn): asked for number, each in enumerate(reciters) for turn, asked in each.asked.items()}

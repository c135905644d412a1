"""The level on which a user's own program gets each row, calls its agents, and returns the answer."""

import functools
import hashlib
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from collabenvs.dataset import scoring
from collabenvs.dataset.cells import BadRow, label
from collabenvs.dataset.columns import Columns
from collabenvs.dataset.functions import address_of, load_program, load_scorer
from collabenvs.dataset.game import DatasetGame
from collabenvs.dataset.judging import judged
from collabenvs.dataset.presets import PROGRAM_PRESETS
from collabenvs.dataset.program_intake import ProgramIntake
from collabenvs.dataset.rules import State, key_of
from collabenvs.dataset.settings import ANSWERS, BY_CONTEXT, Names
from collabtrain import Chat, Episode, Message, Player, UsageError, load_player
from collabtrain.games.program_game import ProgramGame
from collabtrain.records.files import read_text
from collabtrain.records.fingerprint import source_digest

MAX_RUBRIC_BYTES = 1 << 16
_OF_ROWS_ONLY = ("messages", "teacher", "teacher_rows", "labelled_by", "teacher_answers")


class _Row(dict[str, Any]):
    """It also finds a column that the file spells in another case, as the game's own settings do."""

    def __missing__(self, column: str) -> Any:
        for name, cell in self.items():
            if label(name) == label(str(column)):
                return cell
        raise KeyError(column)

    def get(self, column: str, default: Any = None) -> Any:
        try:
            return self[column]
        except KeyError:
            return default


@dataclass(frozen=True)
class DatasetProgram(ProgramGame, DatasetGame):
    """docs/programs.md describes its settings."""

    level = "program"
    presets = PROGRAM_PRESETS
    wording = {}

    views: Names = None  # the columns that tell rows apart, and so decide their splits; by default all
    program: Any = None
    solo_program: Any = None
    scorer: Any = None
    judge: Any = None
    rubric: Any = None  # a file
    # Only recorded, so that a folder's job is told from one with an edited program or rubric.
    program_digest: str | None = None
    rubric_digest: str | None = None

    _judge: ClassVar[Callable[..., Player]]  # no setting of its own, so no field

    def __post_init__(self) -> None:
        if not self.program:
            raise UsageError("Name the program with --program module:function.")
        if unused := [name for name in _OF_ROWS_ONLY if getattr(self, name) is not None]:
            raise UsageError(f"A program has no use for the setting {unused[0]}. Leave it out.")
        if bool(self.judge) != bool(self.rubric):
            raise UsageError("--judge and --rubric go together. Give both, or neither.")
        if self.judge and self.scorer:
            raise UsageError("--judge takes the place of a scorer. Give only one.")
        if self.judge == "human" or str(self.judge).lower().startswith("scripted:"):
            raise UsageError("A judge is a model, an endpoint or a function.")
        object.__setattr__(self, "seats", None)  # they follow from the agents, also under `dataclasses.replace`
        object.__setattr__(self, "twins", ("solo",) if self.solo_program else ())
        # A job builds its game several times, so the judge is loaded only when it is needed. The solo twin shares it.
        object.__setattr__(self, "_judge", functools.cache(lambda: load_player(self.judge)))
        _ = self._digests  # so a fault in loading is named now
        super().__post_init__()

    @cached_property
    def _programs(self) -> dict[str, Callable[..., Awaitable[object]]]:
        """By `twin`."""
        programs = {"": load_program(self.program, "program")}
        if self.solo_program:
            programs["solo"] = load_program(self.solo_program, "solo_program")
        return programs

    @cached_property
    def _scorer(self) -> tuple[Callable[..., Any], list[str]]:
        return load_scorer(self.scorer)

    @cached_property
    def _rubric(self) -> str:
        if not (text := read_text(self.rubric, MAX_RUBRIC_BYTES).strip()):
            raise UsageError(f"The rubric {self.rubric} is empty. Say there what makes an answer good.")
        return text

    @cached_property
    def _digests(self) -> dict[str, str | None]:
        return {
            "program_digest": source_digest(list(self._programs.values())),
            "scorer_digest": source_digest(self._scorer[0]) if self.scorer else None,
            "rubric_digest": hashlib.sha256(self._rubric.encode()).hexdigest()[:16] if self.rubric else None,
        }

    @cached_property
    def _scoring(self) -> scoring.Scoring:
        by_data = scoring.BY_CHOICE if self._columns.choices else scoring.BY_WORDS
        return by_data._replace(names=("score",)) if self.scorer or self.judge else by_data

    @property
    def _is_unlabelled(self) -> bool:
        return False  # no teacher labels a program's rows

    @cached_property
    def _columns(self) -> Columns:
        views, shared, choices, answer = map(self._labels, ("views", "shared", "choices", "answer"))
        if len(answer) > 1:
            raise UsageError("The setting answer of dataset names one column.")
        if len(views) == 1:
            views, shared = (), (*views, *shared)
        group = () if self.group == BY_CONTEXT else self._labels("group")
        columns = Columns(views, answer or ANSWERS, shared, choices, group, self.first_choice, for_program=True)
        if self.judge or (self.scorer and "answers" not in self._scorer[1]):
            return replace(columns, answer=ANSWERS, needs_answer=False) if answer in ((), ("none",)) else columns
        if self.answer == "none":
            raise UsageError("With no answers, a program needs a --scorer that takes none, or --judge and --rubric.")
        return columns

    def _table_size(self, most_views: int) -> int:
        return len(self.agents)

    @property
    def args(self) -> dict[str, Any]:
        names = {name: address_of(getattr(self, name)) for name in ("program", "solo_program", "scorer")}
        judge = self.judge.name if isinstance(self.judge, Player) else address_of(self.judge)
        return super().args | names | self._digests | {"judge": judge, "rubric": self.rubric and os.fspath(self.rubric)}

    def run(self, state: State, client: Any) -> Awaitable[object]:
        row = _Row({name: cell for name, cell in self.columns(state).items() if not self._columns.hides(name)})
        return self._programs[self.twin](row, client)

    def score(self, episodes: Sequence[Episode]) -> list[dict[str, float] | None]:
        if not self.judge:
            return [dict(zip(self._scoring.names, self._score(episode), strict=True)) for episode in episodes]
        runs = [(self.columns(_state(episode)), episode) for episode in episodes]
        scores = judged(self, self._judge(), self._rubric, runs)
        return [None if score is None else {"score": score} for score in scores]

    def _score(self, episode: Episode) -> Sequence[float]:
        state, (answer,) = _state(episode), episode.actions
        row = self._row(state)
        if not self.scorer:
            return self._scoring.score(scoring.read_answer(answer, row, ""), row)
        scorer, keywords = self._scorer
        offered = {"reply": answer, "answers": list(row.answers), "row": _Row(self.columns(state)), "episode": episode}
        try:
            return [
                scoring.checked_score(scorer, str(address_of(self.scorer)), **{key: offered[key] for key in keywords})
            ]
        except BadRow as fault:
            raise UsageError(f"{self.place(state)}: {fault}. Mend the scorer or the row.") from fault

    def place(self, state: State) -> str:
        return self.env.stock.place(key_of(state.task.row))

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """None where a scorer or a judge says what a good answer is."""
        return None if self.scorer or self.judge else self._row(state).answers[0]

    def longest_prompts(self) -> Iterator[tuple[str, Chat, int]]:
        return iter(())

    @classmethod
    def intake(cls, settings: Mapping[str, Any], seats: int | None) -> Any:
        return ProgramIntake(cls, settings)


def _state(episode: Episode) -> State:
    assert episode.world is not None
    return episode.world.state

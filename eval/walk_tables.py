"""Prints the figures of the episodes that `walk.py` stored."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from stages import Record
from walk import GAME, HINDERED, SEEDS

from collabtrain import Episode
from collabtrain.evaluation.statistics import by_task, difference, estimate, show
from collabtrain.records.files import read_json


def must_go_up_or_left(walls: Sequence[Sequence[bool]], start: Sequence[int], goal: Sequence[int]) -> bool:
    reached = {tuple(start)}
    for row, column in np.argwhere(np.logical_not(walls)).tolist():
        if {(row - 1, column), (row, column - 1)} & reached:
            reached.add((row, column))
    return tuple(goal) not in reached


def _mean(episodes: Sequence[Episode], metric: str = GAME.metric) -> str:
    return show(estimate(by_task(episodes, metric), GAME.score_range))


def _less(first: Sequence[Episode], second: Sequence[Episode]) -> str:
    return show(difference(by_task(first, GAME.metric), by_task(second, GAME.metric), GAME.score_range))


def _line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _table(*heads: str, rows: Iterator[str]) -> str:
    return "\n".join([_line(*heads), "|" + "---|" * len(heads), *rows])


def _team_line(label: str, team: Sequence[Episode], silent: Sequence[Episode]) -> str:
    return _line(label, len(team), _mean(team), _mean(silent), _less(team, silent), _mean(team, "success"))


def _up_or_left(episodes: Sequence[Episode]) -> list[Episode]:
    return [each for each in episodes if must_go_up_or_left(*(each.task[key] for key in ("walls", "start", "goal")))]


def _mazes() -> Iterator[str]:
    for seed in SEEDS:
        played = Record(f"walk_seed_{seed}").played
        yield _team_line(f"The paper's, seed {seed}", played["6x6/team"], played["6x6/silent"])
    played = Record("walk_others").played
    anywhere = played["anywhere/team"], played["anywhere/silent"]
    yield _team_line("Any start and goal", *anywhere)
    yield _team_line("Those that must go up or left", *map(_up_or_left, anywhere))
    yield _team_line("8×8, never trained", played["8x8/team"], played["8x8/silent"])
    larger = Record("walk_larger_shown").played
    yield _team_line("The same, shown 7×7 in place of 5×5", larger["8x8/team"], larger["8x8/silent"])
    yield _team_line("`frames`, never trained", played["frames/team"], played["frames/silent"])
    framed = Record("walk_frames_shown").played
    yield _team_line("`frames`, after imitating `orienting`", framed["frames/team"], framed["frames/silent"])


def _controls() -> Iterator[str]:
    seeds = [Record(f"walk_seed_{seed}").played for seed in SEEDS]
    labels = {"solo": "Solo"} | {name: "Seat {1} {0}".format(*name.split("_")) for name in HINDERED}
    for name, label in labels.items():
        pairs = [(played[f"6x6/{name}"], played["6x6/team"]) for played in seeds]
        yield _line(label, *(cell for other, team in pairs for cell in (_mean(other), _less(other, team))))


def _curve() -> Iterator[str]:
    for count, name in enumerate(("none", "one")):
        played = Record(f"walk_{name}_shown").played
        before, after = played["before/team"], played["after/team"]
        yield _line(count, len(after), _mean(before), _mean(after), _less(after, before), _mean(played["after/silent"]))


def causes() -> list[str]:
    """The figures that the text gives for why 8×8 and RL fall short, in its words."""
    (whole, surveys), (larger, _) = (_whole_surveys(f"walk_{name}") for name in ("others", "larger_shown"))
    tied, cut = "frac_reward_zero_std", "completions/clipped_ratio"
    return [
        f"{whole} of the {surveys} have all eight rows",
        f"{larger} do when the team episodes are 7×7",
        f"{_logged('none', tied):.0%} of the groups tied",
        f"cut off {_logged('none', cut):.0%} of the messages",
        f"{_logged('one', tied):.0%} tied",
    ]


def _whole_surveys(name: str) -> tuple[int, int]:
    """How many have a line for each row, and how many there are."""
    lines = [turn.text.splitlines()[1:] for episode in Record(name).played["8x8/team"] for turn in episode.turns[:2]]
    return sum(len(rows) == 8 for rows in lines), len(lines)


def _logged(shown: str, key: str) -> float:
    return fmean(step[key] for step in read_json(Record(f"walk_{shown}_shown").facts_file)["log"] if key in step)


def tables() -> list[str]:
    by_seed = (head for seed in SEEDS for head in (f"Seed {seed}", "Less its team"))
    return [
        _table("Mazes", "Episodes", "Team", "Silent floor", "Team − floor", "Team reaches the goal", rows=_mazes()),
        _table("Setting", *by_seed, rows=_controls()),
        _table("Team episodes shown", "Episodes", "Imitation", "Then GRPO", "RL's gain", "Silent floor", rows=_curve()),
    ]


if __name__ == "__main__":
    print(*tables(), "\n".join(causes()), sep="\n\n")

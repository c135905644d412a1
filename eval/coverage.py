"""How often the 95% intervals cover the truth, and how wide they are, in simulated evaluations."""

import itertools
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from run import current_commit
from scipy import special

from collabtrain.evaluation import intervals
from collabtrain.evaluation.intervals import UNIT, Floats, Interval
from collabtrain.records.files import FORMAT, write_text

OUTPUT = Path(__file__).parent / "results" / "coverage.json"
TASKS = (10, 20, 50, 100, 200, 1000)
RATES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
REPLICATIONS = 4000  # a coverage near 95% then has a standard error of 0.34%; the two slower studies take half
SEED = 0

# Each kind turns a task's luck, uniform on (0, 1), into a score whose mean is exactly the rate.
KINDS: dict[str, Callable[[Floats, Any], Floats]] = {
    "binary": lambda luck, rate: np.where(luck < rate, 1.0, 0.0),
    "graded": lambda luck, rate: (1 - luck) ** (1 / rate - 1),
    "partial credit": lambda luck, rate: np.minimum(1, (1 - luck) / (2 * (1 - rate))),
    # Nearly all tasks score close to one value, and the rare failures score 0.
    "rare failures": lambda luck, rate: np.where(luck < rate / 0.995, 1 - 0.01 * luck * 0.995 / rate, 0.0),
    # Failures score from -0.5 to 0.5, outside the declared range, as when a team walks away from the maze's goal.
    "below the range": lambda luck, rate: np.where(luck < rate, 1.0, (1 - luck) / (1 - rate) - 0.5),
}
DIFFERENCES = (0.0, 0.01, 0.05, 0.3)
SHARED_LUCK = (0.0, 0.9)  # the share of tasks on which two settings have the same luck
# Solo and team before, then solo and team after.
TRAININGS = (
    (0.9, 0.5, 0.9, 0.5),
    (0.9, 0.6, 0.9, 0.87),
    (0.8, 0.5, 0.9, 0.8),
    (0.9, 0.5, 0.8, 0.7),
    (0.99, 0.5, 0.99, 0.99),
    (0.95, 0.8, 0.95, 0.9),
)
RUNS = (2, 3, 5)
RUN_TASKS = (10, 200, 1000)
RUN_SPREADS = (0.0, 0.5)  # a run's share of failures is uniform about the recipe's, within this much of it

Case = dict[str, Any]


def lucks(
    rng: np.random.Generator, settings: int, tasks: int, shared: float, replications: int = REPLICATIONS
) -> Floats:
    """By setting, replication and task."""
    luck = rng.random((settings, replications, tasks))
    return np.where(rng.random(luck.shape[1:]) < shared, luck[0], luck)


def measured(interval: Interval, truth: float, values: Floats | None = None) -> Case:
    """`values` are those whose mean is estimated, for the width of the normal interval at their true variance."""
    low, high = interval
    case = {"coverage": np.mean((low <= truth) & (truth <= high)), "width": np.median(high - low)}
    case["least_width"] = np.min(high - low)
    if values is not None:
        case["normal_width"] = 2 * special.ndtri(0.975) * values.std() / np.sqrt(values.shape[-1])
    return {name: round(float(value), 4) for name, value in case.items()}


def means(rng: np.random.Generator) -> Iterator[Case]:
    for tasks in TASKS:
        (luck,) = lucks(rng, 1, tasks, 0)
        for kind, rate in itertools.product(KINDS, RATES):
            scores = KINDS[kind](luck, rate)
            case = {"kind": kind, "tasks": tasks, "rate": rate}
            yield case | measured(intervals.mean_interval(scores, UNIT), rate, scores)


def differences(rng: np.random.Generator) -> Iterator[Case]:
    for tasks, shared in itertools.product(TASKS, SHARED_LUCK):
        luck = lucks(rng, 2, tasks, shared)
        for kind, rate, truth in itertools.product(KINDS, (0.5, 0.9, 0.99), DIFFERENCES):
            if rate + truth > 0.99 and rate - truth < 0.5:
                continue
            better = rate if rate - truth >= 0.5 else rate + truth
            first = KINDS[kind](luck[0], better)
            second = KINDS[kind](luck[1], better - truth)
            case = {"kind": kind, "tasks": tasks, "rate": rate, "difference": truth, "shared_luck": shared}
            yield case | measured(intervals.difference_interval(first, second, UNIT), truth, first - second)


def closed_shares(rng: np.random.Generator) -> Iterator[Case]:
    """A share is given only where the gap is clear, so its coverage is among the evaluations that were `given` one."""
    for tasks, shared in itertools.product(TASKS, SHARED_LUCK):
        luck = lucks(rng, 4, tasks, shared, REPLICATIONS // 2)
        for kind, rates in itertools.product(("binary", "graded", "rare failures"), TRAININGS):
            scores = np.array([KINDS[kind](*setting) for setting in zip(luck, rates, strict=True)])
            given = intervals.has_gap(scores[0], scores[1], UNIT)
            if given.any():
                truth = float(intervals.closed_share(*np.array(rates)))
                case = {"kind": kind, "tasks": tasks, "rates": rates, "shared_luck": shared, "given": int(given.sum())}
                yield case | measured(intervals.closed_share_interval(*scores[:, given], UNIT), truth)


def aggregates(rng: np.random.Generator) -> Iterator[Case]:
    """Runs take a team from 0.4 to `rate`, beside solo play that stays at 0.99. They all play the same tasks."""
    for runs, tasks in itertools.product(RUNS, RUN_TASKS):
        luck = lucks(rng, 2 * runs, tasks, 0.5, REPLICATIONS // 2).reshape(2, runs, -1, tasks).swapaxes(1, 2)
        for kind, rate, spread in itertools.product(("binary", "graded"), (0.5, 0.9, 0.99), RUN_SPREADS):
            rates = 1 - (1 - rate) * rng.uniform(1 - spread, 1 + spread, (*luck.shape[1:3], 1))
            before = KINDS[kind](luck[0], 0.4)
            after = KINDS[kind](luck[1], rates)
            case = {"kind": kind, "tasks": tasks, "rate": rate, "runs": runs, "spread": spread}
            yield case | {"figure": "score"} | measured(intervals.runs_interval(after, UNIT), rate)
            yield case | {"figure": "gain"} | measured(intervals.runs_interval(after - before, (-1, 1)), rate - 0.4)
            solo = KINDS[kind](luck[0], 0.99)
            given = intervals.has_gap(solo, before, UNIT).all(-1) & intervals.has_gap(
                solo.mean(1), before.mean(1), UNIT
            )
            if rate == 0.9 and given.any():
                interval = intervals.runs_closed_share_interval(np.array([solo, before, solo, after])[:, given], UNIT)
                yield case | {"figure": "closed share", "given": int(given.sum())} | measured(interval, 0.5 / 0.59)


def main() -> None:
    record: dict[str, Any] = {"format": FORMAT, "commit": current_commit(), "replications": REPLICATIONS, "seed": SEED}
    for simulate in (means, differences, closed_shares, aggregates):
        cases = list(simulate(np.random.default_rng(SEED)))
        record[simulate.__name__] = cases
        worst = min(cases, key=lambda case: case["coverage"])
        print(f"{simulate.__name__}: {len(cases)} cases, and the worst is {worst}", flush=True)
    record["cpu_seconds"] = round(time.process_time())
    write_text(OUTPUT, json.dumps(record).replace('{"kind"', '\n{"kind"').replace(" \n", "\n") + "\n")


if __name__ == "__main__":
    main()

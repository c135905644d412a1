"""Drawing tasks. A hash of its content puts each in one split, and a seed gives the same ones on every JAX."""

import functools
import hashlib
import itertools
from typing import Any

import jax
import numpy as np

from collabtrain.errors import UsageError, unknown
from collabtrain.games.environment import Environment, Task
from collabtrain.games.game import Game
from collabtrain.games.simulators import worlds
from collabtrain.records.files import PathLike, read_text

SPLITS = ("train", "validation", "test")
ALL = "all"  # in place of a split, where a game lists its tasks
MAX_FILE_BYTES = 16 << 20
MAX_SEATS = 16  # each compiles an observation of its own
PATIENCE = 2048  # draws without a new task before we give up


def derive_seed(*parts: object) -> int:
    """A 63-bit seed. All randomness comes from these, so no result depends on batching or on a resume."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest()[:8], "big") >> 1


def task_id(env: Environment, task: Task) -> str:
    content = [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(env.identity(task))]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def split_of_task(env: Environment, task: Task) -> str:
    declared = env.held_out_split(task)
    if declared not in (None, *SPLITS):
        raise UsageError(f"held_out_split must return None or one of {', '.join(SPLITS)}, not {declared!r}.")
    return declared or split_of(env, task_id(env, task))


def split_of(env: Environment, identifier: str) -> str:
    """By the hash alone."""
    tenth = int(identifier, 16) % 10
    official = _official(env)
    if identifier in official or (tenth == 0 and not official):
        return "test"
    return "validation" if tenth == 1 else "train"


@functools.lru_cache(maxsize=64)
def _official(env: Environment) -> dict[str, Task]:
    return {task_id(env, task): task for task in env.official_tasks}


def draw_tasks(env: Environment, split: str, seed: int, count: int) -> list[Task]:
    """Distinct tasks of a split. Asking for more extends the list."""
    if split not in (*SPLITS, ALL):
        raise unknown("split", split, (*SPLITS, ALL))
    listed = listed_tasks(env, split, seed, count)
    fewest = 2 if listed is None else 1  # a program's agents may all share a seat
    if not fewest <= env.seats <= MAX_SEATS:
        raise UsageError(f"A game needs from 2 to {MAX_SEATS} seats, but this one has {env.seats}.")
    if listed is not None:
        return listed
    if split == "test" and (official := list(_official(env).values())):
        if count > len(official):
            raise UsageError(f"The game has only {len(official)} official test tasks. Ask for fewer episodes.")
        return official[:count]
    tasks: dict[str, Task] = {}
    candidates = env.simulator.draw(derive_seed("task", seed, index) for index in itertools.count())
    misses = 0
    while len(tasks) < count:
        task, playable = next(candidates)
        misses += 1
        if playable and split_of_task(env, task) == split and (identifier := task_id(env, task)) not in tasks:
            tasks[identifier] = task
            misses = 0
        if misses > PATIENCE:
            raise UsageError(
                f"Only {len(tasks)} of {count} distinct {split} tasks could be generated with {env}. "
                "Loosen the game's settings or ask for fewer episodes."
            )
    return list(tasks.values())


def listed_tasks(env: Environment, split: str, seed: int, count: int) -> list[Task] | None:
    """Those of a game with a fixed stock, which must have enough. None for a game that draws its tasks."""
    tasks = env.listed_tasks(split, seed, count)
    if tasks is None and split == ALL:
        raise UsageError(f"The game draws its tasks without end. For --split, choose from: {', '.join(SPLITS)}.")
    if tasks is not None and len(tasks) < count:
        fewer = "ask for fewer" if tasks else "give more of them to that split"
        everything = "" if split in ("train", ALL) else " To evaluate on every task, give --split all."
        kind = "tasks" if split == ALL else f"{split} tasks"
        raise UsageError(
            f"Too few {kind}: {env} has {len(tasks)}, and the job needs {count}. Add tasks, or {fewer}.{everything}"
        )
    return None if tasks is None else list(tasks)


def at_most(env: Environment, split: str, count: int) -> int:
    """A default number of tasks, cut down to what a fixed stock has. An empty split is left to be refused."""
    tasks = env.listed_tasks(split, 0, count)
    return count if tasks is None else max(1, len(tasks))


def read_tasks(game: Game, path: PathLike, seed: int) -> tuple[list[Task], str]:
    """The tasks of a user's file, and what results call them in place of a split: "file" and their hash."""
    text = read_text(path, MAX_FILE_BYTES)
    try:
        tasks = list(game.read_tasks(text, seed))
    except UsageError as error:
        raise UsageError(f"{path}: {str(error).rstrip('.')}.".replace("?.", "?")) from error
    if not tasks:
        raise UsageError(f"{path} holds no task.")
    numbers: dict[str, int] = {}
    for number, task in enumerate(tasks, start=1):
        if (first := numbers.setdefault(task_id(game.env, task), number)) != number:
            raise UsageError(f"{path}: task {number} repeats task {first}. Remove it, and use --samples_per_task.")
    return tasks, f"file {hashlib.sha256(''.join(numbers).encode()).hexdigest()[:8]}"


def task_to_json(task: Task) -> dict[str, Any]:
    return {
        worlds.leaf_name(path): np.asarray(leaf).tolist() for path, leaf in jax.tree_util.tree_leaves_with_path(task)
    }


def task_from_json(env: Environment, record: dict[str, Any]) -> Task:
    return env.simulator.read_task(record)

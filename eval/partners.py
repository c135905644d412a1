"""A pool of partners against self-play: the same warm start, tasks and steps, judged beside strangers."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from training_runs import RESULTS, SEEDS, induced, runs_folder, trained
from transformers.trainer_utils import get_last_checkpoint

from collabtrain import Episode, Game, load_game, load_player
from collabtrain.evaluation.results import provenance
from collabtrain.evaluation.statistics import by_task, difference, estimate, show
from collabtrain.files import write_json
from collabtrain.processes import prepare_process
from collabtrain.rollout import Match, begin, rollout
from collabtrain.tasks import draw_tasks

POOL = ("self=2", "start", "snapshots", "scripted:careless")
POOL_SEED, OTHER_SEED = SEEDS[1:]
EPISODES = 200
SEED = 0


def side_by_side(game: Game, pool: list[Episode], alone: list[Episode]) -> dict[str, Any]:
    first = by_task(pool, game.metric)
    second = by_task(alone, game.metric)
    figures = {
        "pool": estimate(first, game.score_range),
        "self_play": estimate(second, game.score_range),
        "difference": difference(first, second, game.score_range),
    }
    print({name: show(figure) for name, figure in figures.items()}, flush=True)
    return figures


def train_with_pool(runs: Path) -> Path:
    start = induced(runs, POOL_SEED) / "warm_start" / "adapter"
    flags = ["--seed", POOL_SEED, "--init_adapter", start, "--snapshot_steps", 4, "--partners", *POOL]
    flags += ["--test_episodes", 1, "--validation_episodes", 1]  # its last step is judged below
    return trained(runs / "maze-induced-pool", "grpo_maze", *flags, preset="induced")


def main() -> None:
    runs = runs_folder(__doc__)
    folders = [get_last_checkpoint(run) for run in (train_with_pool(runs), induced(runs, POOL_SEED))]
    folders.append(induced(runs, OTHER_SEED))
    prepare_process()
    game = load_game("maze", "local")
    pool, alone, other = (load_player(str(folder)) for folder in folders)
    strangers = {f"seed {OTHER_SEED}": other, "scripted:silent": load_player("scripted:silent")}
    splits = {}
    for split in ("validation", "test"):
        starts = begin(game, draw_tasks(game.env, split, SEED, EPISODES))
        matches = [
            ((name, player), Match(start, seats, seed))
            for name, stranger in strangers.items()
            for player in (pool, alone)
            for seats in [(player, stranger), (stranger, player)]
            for seed, start in enumerate(starts)
        ]
        played = defaultdict(list)
        for ((name, player), _), episode in zip(matches, rollout(game, [match for _, match in matches]), strict=True):
            played[name, player].append(episode)
            played["both", player].append(episode)
        splits[split] = {
            name: side_by_side(game, played[name, pool], played[name, alone]) for name in [*strangers, "both"]
        }
    record = {"pool": POOL, "training_seed": POOL_SEED, "episodes": EPISODES, "seed": SEED}
    write_json(RESULTS / "partners.json", record | splits | provenance())


if __name__ == "__main__":
    main()

"""A pool of partners against self-play: the same warm start, tasks and steps, judged beside strangers."""

from pathlib import Path
from typing import Any

from runs import RESULTS, SEEDS, runs_folder, self_play, trained

from collabtrain import Episode, Game, load_game, load_player
from collabtrain.evaluation.results import provenance
from collabtrain.evaluation.statistics import by_task, difference, estimate, show
from collabtrain.files import write_json
from collabtrain.players import Player
from collabtrain.processes import prepare_process
from collabtrain.rollout import Match, begin, rollout
from collabtrain.tasks import draw_tasks

POOL = ("self=2", "start", "snapshots", "scripted:careless")
EPISODES, SEED = 200, 0


def in_both_seats(game: Game, split: str, player: Player, partner: Player) -> list[Episode]:
    starts = begin(game, draw_tasks(game.env, split, SEED, EPISODES))
    orders = [(player, partner), (partner, player)]
    return rollout(game, [Match(start, order, seed) for order in orders for seed, start in enumerate(starts)])


def side_by_side(game: Game, pool: list[Episode], alone: list[Episode]) -> dict[str, Any]:
    first, second = by_task(pool, game.metric), by_task(alone, game.metric)
    figures = {"pool": estimate(first), "self_play": estimate(second), "difference": difference(first, second)}
    print({name: show(each) for name, each in figures.items()}, flush=True)
    return figures


def train_with_pool(runs: Path) -> Path:
    start = self_play(runs, SEEDS[0]) / "warm_start" / "adapter"
    flags = ["--init_adapter", start, "--snapshot_steps", 4, "--partners", *POOL]
    return trained(runs / "maze-cpu-pool", "grpo_maze", *flags)


def main() -> None:
    runs = runs_folder(__doc__)
    folders = [train_with_pool(runs), self_play(runs, SEEDS[0]), self_play(runs, SEEDS[1])]
    prepare_process()
    game = load_game("maze", "local")
    pool, alone, other = (load_player(str(folder)) for folder in folders)
    strangers = {f"seed {SEEDS[1]}": other, "scripted:silent": load_player("scripted:silent")}
    splits = {}
    for split in ("validation", "test"):
        played = {
            name: [in_both_seats(game, split, player, stranger) for player in (pool, alone)]
            for name, stranger in strangers.items()
        }
        played["both"] = [sum(each, []) for each in zip(*played.values(), strict=True)]
        splits[split] = {name: side_by_side(game, *episodes) for name, episodes in played.items()}
    record = {"pool": POOL, "training_seed": SEEDS[0], "episodes": EPISODES, "seed": SEED}
    write_json(RESULTS / "partners.json", record | splits | provenance())


if __name__ == "__main__":
    main()

"""The maze's scripts on 2,000 test mazes of each trainable level, and the length of those mazes."""

from training_runs import RESULTS

from collabtrain import load_game
from collabtrain.evaluation.results import provenance
from collabtrain.evaluation.statistics import by_task, estimate, show
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Scripted
from collabtrain.processes import prepare_process
from collabtrain.records.files import write_json
from collabtrain.rollout import Match, begin, rollout

EPISODES, SEED = 2000, 0


def main() -> None:
    prepare_process()
    levels = {}
    games = {level: load_game("maze", level) for level in ("map", "local")}
    for level, game in (games | {"frames": load_game("maze", "map", frames=True)}).items():
        tasks = draw_tasks(game.env, "test", SEED, EPISODES)
        states = {start.task_id: start.world.state for start in begin(game, tasks)}
        lengths = {task: int(state.distance[tuple(state.position)]) for task, state in states.items()}
        figures = {"shortest_path": estimate(lengths, game.path_bounds)}
        lineups = {"expert_solo": (game.alone(), "expert")} | {script: (game, script) for script in game.scripts}
        if level == "frames":
            del lineups["worked"]  # it needs the start in the top left corner
        for name, (twin, script) in lineups.items():
            players = [Scripted(script)] * twin.seats
            played = rollout(twin, [Match(start, players, seed) for seed, start in enumerate(begin(twin, tasks))])
            figures[name] = estimate(by_task(played, game.metric), game.score_range)
        levels[level] = figures
        print(level, {name: show(figure) for name, figure in figures.items()}, flush=True)
    write_json(RESULTS / "baselines.json", {"episodes": EPISODES, "seed": SEED, **levels} | provenance())


if __name__ == "__main__":
    main()

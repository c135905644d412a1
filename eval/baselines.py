"""The maze's scripts on 2,000 test mazes of each trainable level, and the length of those mazes."""

from runs import RESULTS

from collabtrain import evaluate, load_game
from collabtrain.evaluation.results import provenance
from collabtrain.evaluation.statistics import estimate, show
from collabtrain.files import write_json
from collabtrain.processes import prepare_process
from collabtrain.rollout import begin
from collabtrain.tasks import draw_tasks

EPISODES, SEED = 2000, 0


def main() -> None:
    prepare_process()
    levels = {}
    for level in ("map", "local"):
        game = load_game("maze", level)
        states = {each.task_id: each.world.state for each in begin(game, draw_tasks(game.env, "test", SEED, EPISODES))}
        figures = {"shortest_path": estimate({task: int(s.distance[tuple(s.position)]) for task, s in states.items()})}
        for script in ("expert", "careless", "random"):
            scores = evaluate(game, f"scripted:{script}", episodes=EPISODES, seed=SEED, batch_size=500)["scores"]
            figures |= {script: scores["team"], f"{script}_solo": scores["solo"], "silent": scores["silent"]}
        levels[level] = figures
        print(level, {name: show(each) for name, each in figures.items()}, flush=True)
    write_json(RESULTS / "baselines.json", {"episodes": EPISODES, "seed": SEED, **levels} | provenance())


if __name__ == "__main__":
    main()

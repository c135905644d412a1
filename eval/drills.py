"""The drills' scripts at each difficulty."""

from dataclasses import replace

from training_runs import RESULTS

from collabtrain import evaluate, load_game
from collabtrain.evaluation.results import provenance
from collabtrain.evaluation.statistics import show
from collabtrain.processes import prepare_process
from collabtrain.records.files import write_json

SEED = 0
EPISODES = 200


def main() -> None:
    prepare_process()
    rows = []
    for game in (load_game("drills", agents=agents, alpha=alpha) for agents in (2, 3, 4) for alpha in (0.3, 0.6, 0.9)):
        talking = evaluate(game, "scripted:expert", settings=["muted"], episodes=EPISODES, seed=SEED)
        muted = evaluate(replace(game, messages=False), "scripted:expert", episodes=EPISODES, seed=SEED)
        figures = {name: talking["scores"][name] for name in ("solo", "team", "silent")}
        figures |= {"lead": talking["lead"], "one_seat_muted": talking["scores"]["muted"]}
        figures |= {"all_muted": muted["scores"]["team"], "lead_all_muted": muted["lead"]}
        figures |= {f"base_{name}": talking["details"][name]["other_scores"]["base"] for name in ("team", "silent")}
        rows.append({"agents": game.agents, "alpha": game.alpha, **figures})
        print(game.agents, game.alpha, {name: show(figure) for name, figure in figures.items()}, flush=True)
    write_json(RESULTS / "drills_scripts.json", {"seed": SEED, "episodes": EPISODES, "rows": rows} | provenance())


if __name__ == "__main__":
    main()

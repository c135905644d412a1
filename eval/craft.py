"""CRAFT's scripts on each level."""

import argparse
from pathlib import Path

from training_runs import RESULTS

from collabtrain import evaluate, load_game
from collabtrain.evaluation.results import provenance
from collabtrain.evaluation.statistics import show
from collabtrain.processes import prepare_process
from collabtrain.records.files import write_json

SEED = 0


def scripts(structures: Path) -> None:
    prepare_process()
    plans = {level: (level, {"episodes": 200}) for level in ("mini", "build")}
    plans["paper"] = ("paper", {"tasks": structures, "samples_per_task": 10})
    record = {}
    for name, (level, plan) in plans.items():
        results = evaluate(load_game("craft", level), "scripted:expert", seed=SEED, **plan)
        record[name] = {key: results[key] for key in ("metric", "split", "episodes", "samples_per_task", "scores")}
        print(name, {setting: show(score) for setting, score in results["scores"].items()}, flush=True)
    write_json(RESULTS / "craft_scripts.json", {"seed": SEED, **record} | provenance())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--structures", type=Path, required=True, help="the authors' structures_dataset_20.json")
    scripts(parser.parse_args().structures)


if __name__ == "__main__":
    main()

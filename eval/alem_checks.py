"""ALEM, which needs the `alem` extra: random play, a replay through the authors' wrapper, and a 135M model."""

import argparse
import json
from pathlib import Path

import jax
from training_runs import RESULTS, trained

from collabenvs.alem import upstream
from collabenvs.alem.replies import action_names
from collabtrain import evaluate, load_game, read_episodes
from collabtrain.evaluation.results import by_setting
from collabtrain.evaluation.statistics import show
from collabtrain.files import read_json, write_json
from collabtrain.processes import prepare_process

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THEIRS = {"base": "normal_", "coordination": "coord_", "total": ""}


def through_the_wrapper(episode) -> dict:
    wrapper = upstream.wrapper(episode.game_args["difficulty"])
    _, state, key = wrapper.reset(jax.random.PRNGKey(episode.task["seed"]))
    for actions in episode.actions:
        names = [action_names(seat)[action] for seat, action in enumerate(actions)]
        _, state, _, dones, _, key = wrapper.step(state, names, key)
    scores = upstream.module("alem_coop.envs.common").compute_score(state, True, wrapper.static_env_params)
    theirs = {name: 100 * float(scores[f"Team/{key}reward_pct_of_max"][0]) for name, key in THEIRS.items()}
    ours = {name: episode.scores[name] for name in THEIRS}
    return {
        "seed": episode.task["seed"],
        "steps": len(episode.actions),
        "ended": dones[0],
        "ours": ours,
        "theirs": theirs,
    }


def random_play(runs: Path) -> dict:
    folder = runs / "alem-random"
    results = evaluate(load_game("alem"), "scripted:random", output_dir=folder)
    played = by_setting(read_episodes(folder / "episodes.jsonl"))
    # The wrapper takes most of a second a step, so it gets the shortest episode that has points of both kinds.
    both = [episode for episode in played["silent"] if episode.scores["coordination"]]
    replayed = [min(episodes, key=lambda episode: len(episode.actions)) for episodes in (played["team"], both)]
    return {"results": results, "replays": list(map(through_the_wrapper, replayed))}


def small_model(runs: Path) -> dict:
    game = load_game("alem", "compact", steps=20)
    return {"results": evaluate(game, MODEL, episodes=2, output_dir=runs / "alem-small-model")}


def smoke(runs: Path) -> dict:
    run = trained(runs / "alem-smoke", "grpo_alem", preset="smoke")
    log = json.loads((run / "checkpoint-2" / "trainer_state.json").read_text())["log_history"]
    steps = [
        {key: entry[key] for key in ("step", "reward", "frac_reward_zero_std", "grad_norm")}
        for entry in log
        if "reward" in entry
    ]
    summary = read_json(run / "summary.json")
    return {
        "steps": steps,
        "seconds": summary["seconds"],
        "threads": summary["threads"],
        "results": summary["stages"]["final"],
    }


def main() -> None:
    parts = {"random": random_play, "model": small_model, "smoke": smoke}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished jobs found here are not repeated")
    flags = parser.parse_args()
    prepare_process()
    for name in flags.parts:
        record = parts[name](flags.runs)
        write_json(RESULTS / f"alem_{name}.json", record)
        results = record.pop("results")
        print(name, {setting: show(score) for setting, score in results["scores"].items()}, record, flush=True)


if __name__ == "__main__":
    main()

"""What GRPO adds in the maze's `induced` preset: other ways to spend its CPU time, from the same warm start."""

import copy
import shutil
from dataclasses import replace
from statistics import fmean

from equal_time import UNLIMITED, Budget
from peft import LoraConfig
from training_runs import RESULTS, SEEDS, runs_folder

from collabtrain import CollabTrainer, evaluate, load_game, parse_arguments, read_episodes
from collabtrain.evaluation.results import by_setting, provenance
from collabtrain.evaluation.statistics import by_task, difference, estimate, show
from collabtrain.files import read_json, write_json
from collabtrain.models.chat import ChatEncoder
from collabtrain.rl.demonstrations import demonstrations
from collabtrain.runs.parts import lesson_for
from collabtrain.tasks import derive_seed

IMITATED_ROWS = 16  # in a step


class Imitation(CollabTrainer):
    """With an advantage of 1 on every token, the policy gradient is that of the cross-entropy."""

    def collect(self, number):
        shown = copy.copy(self.args)
        shown.seed, shown.warm_start_team_script = derive_seed(self.args.seed, number) % 2**32, "expert"
        rows = demonstrations(self.mix, ChatEncoder(self.processing_class), lesson_for(shown), IMITATED_ROWS)
        return [replace(row, advantages=list(map(float, row.trained))) for row in rows]


ARMS = {
    "grpo": (CollabTrainer, []),  # the preset, whose time is the others' budget
    "episode_credit": (CollabTrainer, ["--credit", "episode"]),
    "solo_only": (CollabTrainer, ["--solo_share", "1"]),
    "imitation": (Imitation, []),
}


def preset(seed, folder, *flags):
    flags = ["--preset", "induced", "--seed", seed, "--threads", 1, "--output_dir", folder / "training", *flags]
    return parse_arguments("maze", list(map(str, flags)))


def warm_start(seed, folder):
    if not (folder / "test" / "results.json").exists():
        args, job = preset(seed, folder)
        trainer = CollabTrainer(job.model_name_or_path, load_game("maze"), args, LoraConfig(**job.lora))
        trainer.warm_start()
        evaluate(trainer.game, trainer.policy(0.0, "warm_start"), output_dir=folder / "test")
    return folder / "training" / "warm_start" / "adapter"


def train_and_test(name, seed, start, folder, seconds):
    if not (folder / "cost.json").exists():
        shutil.rmtree(folder, ignore_errors=True)  # an arm's time counts only if it ran unbroken
        kind, flags = ARMS[name]
        flags = [*flags, "--init_adapter", start, "--save_strategy", "no"]
        args, job = preset(seed, folder, *flags, *["--max_steps", UNLIMITED] * bool(seconds))
        trainer, budget = kind(job.model_name_or_path, load_game("maze"), args), Budget(seconds)
        trainer.add_callback(budget)
        trainer.train()
        evaluate(trainer.game, trainer.policy(0.0, name), output_dir=folder / "test")
        write_json(folder / "cost.json", {"cpu_seconds": budget.used, "steps": trainer.state.global_step})
    return read_json(folder / "cost.json")


def run_seed(seed, folder):
    """Each arm's scores by setting and task, and the seed's costs."""
    start, costs = warm_start(seed, folder / "warm_start"), {}
    for name in ARMS:
        seconds = costs["grpo"]["cpu_seconds"] if costs else None
        cost = train_and_test(name, seed, start, folder / name, seconds)
        costs[name] = {key: cost[key] for key in ("cpu_seconds", "steps")}
    tests = {name: folder / name / "test" / "episodes.jsonl" for name in ("warm_start", *ARMS)}
    played = {name: by_setting(read_episodes(path)) for name, path in tests.items()}
    scores = {
        name: {setting: by_task(arm[setting], "weighted_outcome") for setting in arm} for name, arm in played.items()
    }
    return scores, {"costs": costs}


def figures(scores):
    bounds = load_game("maze").score_range
    return {
        name: {setting: estimate(tasks, bounds) for setting, tasks in arm.items()}
        | {"grpo_minus_team": difference(scores["grpo"]["team"], arm["team"], bounds)}
        for name, arm in scores.items()
    }


def mean_of(seeds):
    """The mean of dictionaries of one shape."""
    return {key: mean_of([seed[key] for seed in seeds]) for key in seeds[0]} if type(seeds[0]) is dict else fmean(seeds)


def main() -> None:
    folder, seeds, scores = runs_folder(__doc__) / "ablations", {}, []
    for seed in reversed(SEEDS):
        arms, facts = run_seed(seed, folder / str(seed))
        scores.append(arms)
        seeds[seed] = {"arms": figures(arms), **facts}
        print(seed, {name: show(arm["team"]) for name, arm in seeds[seed]["arms"].items()}, facts, flush=True)
    write_json(
        RESULTS / "ablations.json", {"episodes": 200, "mean": figures(mean_of(scores)), "seeds": seeds} | provenance()
    )


if __name__ == "__main__":
    main()

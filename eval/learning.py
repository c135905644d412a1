"""The `induced` preset: GRPO with three seeds, and PPO with one."""

import shutil

from training_runs import RESULTS, SEEDS, induced, runs_folder, trained


def main() -> None:
    runs = runs_folder(__doc__)
    grpo = {f"grpo_seed_{seed}": induced(runs, seed) for seed in SEEDS}
    ppo = trained(runs / f"maze-ppo-induced-{SEEDS[-1]}", "ppo_maze", "--seed", SEEDS[-1], preset="induced")
    for name, run in (grpo | {f"ppo_seed_{SEEDS[-1]}": ppo}).items():
        shutil.copy(run / "summary.json", RESULTS / f"{name}.json")


if __name__ == "__main__":
    main()

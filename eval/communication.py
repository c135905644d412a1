"""Did talking do it? An `induced` adapter muted, swapped, and beside another seed's adapter and the scripts."""

import shutil

from training_runs import RESULTS, SEEDS, induced, runs_folder

from collabtrain import cli


def main() -> None:
    runs = runs_folder(__doc__)
    ours, other = (str(induced(runs, seed)) for seed in SEEDS[1:])
    scripts = [f"scripted:{name}" for name in ("expert", "careless", "silent", "random")]
    folder = runs / "communication"
    cli.main(["eval", ours, "--settings", "muted,swapped", "--cross_play", other, *scripts, f"--output_dir={folder}"])
    shutil.copy(folder / "results.json", RESULTS / "communication.json")


if __name__ == "__main__":
    main()

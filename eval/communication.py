"""Did talking do it? The `cpu` adapter muted, swapped, and beside another seed's adapter and the scripts."""

from runs import RESULTS, SEEDS, runs_folder, self_play

from collabtrain import evaluate, load_game, write_report
from collabtrain.evaluation.display import ProgressLines, show_results
from collabtrain.files import write_json
from collabtrain.processes import prepare_process


def main() -> None:
    runs = runs_folder(__doc__)
    ours, other = (str(self_play(runs, seed)) for seed in SEEDS[:2])
    prepare_process()
    results = evaluate(
        load_game("maze", "local"),
        ours,
        settings=["muted", "swapped"],
        cross_play=[other, *(f"scripted:{name}" for name in ("expert", "careless", "silent", "random"))],
        output_dir=runs / "communication",
        progress=ProgressLines(),
    )
    write_json(RESULTS / "communication.json", results)
    write_report([ours, runs / "communication"], runs / "communication" / "report.html")
    show_results(results)


if __name__ == "__main__":
    main()

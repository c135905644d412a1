"""ALEM's `compact` level: the `cpu` preset, against where its RL began and against itself with messages off.

It needs the `alem` extra. The level is unofficial, so these are no leaderboard scores.
"""

from dataclasses import replace

from training_runs import ONE_THREAD, RESULTS, keep, keep_episodes, runs_folder, trained

from collabtrain import Episode, evaluate, load_game, read_episodes
from collabtrain.evaluation.results import by_setting, provenance
from collabtrain.evaluation.statistics import by_task, difference, estimate, show
from collabtrain.processes import prepare_process
from collabtrain.records import Estimate
from collabtrain.records.files import write_json

FLAGS = ("--warm_start_steps", 100, "--test_episodes", 20, "--validation_episodes", 6, *ONE_THREAD)
RIVALS = ("base/team", "warm_start/team", "off")


def figures(played: dict[str, list[Episode]], metric: str) -> dict[str, Estimate | None]:
    """Twenty steps among trees reach a small part of 0 to 100, so the intervals take their range from the scores."""
    scores = {setting: by_task(episodes, metric) for setting, episodes in played.items()}
    gains = {f"gain over {other}": difference(scores["final/team"], scores[other]) for other in RIVALS}
    return {setting: estimate(values) for setting, values in scores.items()} | gains


def main() -> None:
    runs = runs_folder(__doc__)
    prepare_process(threads=1)
    run = trained(runs / "alem-cpu", "grpo_alem", *FLAGS)
    keep("alem_training", run)
    played = by_setting(read_episodes(run / "episodes.jsonl"))
    game = load_game("alem", "compact", **played["final/team"][0].game_args)
    for name, variant, player in [
        ("off", replace(game, messages=False), str(run)),
        ("expert", game, "scripted:expert"),
    ]:
        evaluate(variant, player, episodes=len(played["final/team"]), output_dir=runs / f"alem-{name}", report=False)
        played[name] = by_setting(read_episodes(runs / f"alem-{name}" / "episodes.jsonl"))["team"]

    keep_episodes("alem_messages_off", runs / "alem-off")
    results = {metric: figures(played, metric) for metric in ("coordination", "total")}
    write_json(RESULTS / "alem.json", results | provenance())
    for metric, by_name in results.items():
        print(metric, {name: show(figure) for name, figure in by_name.items()})


if __name__ == "__main__":
    main()

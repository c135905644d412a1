"""ALEM's `compact` level: the `cpu` preset, against where its RL began and against itself with messages off.

It needs the `alem` extra. The level is unofficial, so these are no leaderboard scores.
"""

from dataclasses import replace

from training_runs import ONE_THREAD, RESULTS, keep, runs_folder, trained

from collabtrain import Episode, evaluate, load_game, read_episodes
from collabtrain.evaluation.results import by_setting, provenance
from collabtrain.evaluation.statistics import by_task, difference, estimate, show
from collabtrain.files import write_json
from collabtrain.processes import prepare_process

FLAGS = ("--warm_start_steps", 100, "--test_episodes", 20, "--validation_episodes", 6, *ONE_THREAD)


def coordination(episodes: list[Episode]) -> dict[str, float]:
    return by_task(episodes, "coordination")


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

    # Twenty steps among trees reach a small part of 0 to 100, so the intervals take their range from the scores.
    scores = {setting: coordination(episodes) for setting, episodes in played.items()}
    figures = {setting: estimate(values) for setting, values in scores.items()}
    for other in ("base/team", "warm_start/team", "off"):
        figures[f"gain over {other}"] = difference(scores["final/team"], scores[other])
    write_json(RESULTS / "alem.json", {"coordination": figures, "by_task": scores} | provenance())
    print({name: show(figure) for name, figure in figures.items()})


if __name__ == "__main__":
    main()

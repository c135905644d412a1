"""The `cpu-long` preset on the paper's mazes, with its controls, and its transfer to 8×8 and to private frames.

With --stored, nothing is played: the figures and the plot are worked out anew from the published episodes.
"""

import argparse
import gzip
import shutil
from dataclasses import replace
from pathlib import Path

from training_runs import RESULTS, trained

from collabtrain import Episode, evaluate, load_game, load_player, read_episodes
from collabtrain.episode import episode_lines
from collabtrain.evaluation.results import by_setting, summarise
from collabtrain.evaluation.statistics import by_task, difference, gap_closed, show
from collabtrain.processes import prepare_process
from collabtrain.records import Results, Summary
from collabtrain.records.files import read_json, write_json
from collabtrain.report.plots import score_plot

TRANSFERS = {"8x8": {"size": 8}, "frames": {"frames": True}}
TRANSFER_EPISODES = 100
TRANSFER_TOKENS = 192  # a larger map needs a longer message


def transfer(run: Path, name: str, game_args: dict) -> tuple[Results, list[Episode]]:
    game = load_game("maze", "map", **game_args | TRANSFERS[name])
    folder = run.with_name(f"{run.name}-{name}")
    player = load_player(str(run), max_new_tokens=TRANSFER_TOKENS)
    player.sampler.cache_tokens = 120_000
    results = evaluate(game, player, episodes=TRANSFER_EPISODES, output_dir=folder)
    print(name, {setting: show(score) for setting, score in results["scores"].items()}, flush=True)
    return results, [
        replace(episode, setting=f"{name}/{episode.setting}") for episode in read_episodes(folder / "episodes.jsonl")
    ]


def plot(summary: Summary) -> bytes:
    base, warm, final = (summary["stages"][stage]["scores"] for stage in ("base", "warm_start", "final"))
    scores = {"base model: team": base["team"], "supervised warm start: team": warm["team"]}
    scores |= {"final: solo": final["solo"], "final: team": final["team"]}
    scores |= {f"final: seat {seat} {how}": final[f"{how}_{seat}"] for how in ("muted", "swapped") for seat in (0, 1)}
    return score_plot(scores | {"silent": final["silent"]}, "weighted outcome", "silent floor")


def play(runs: Path) -> None:
    run = trained(runs / "maze-cpu-long", "grpo_maze", preset="cpu-long")
    prepare_process()
    game_args = read_json(run / "summary.json")["stages"]["final"]["game_args"]
    episodes = read_episodes(run / "episodes.jsonl")
    record = {}
    for name in TRANSFERS:
        record[name], played = transfer(run, name, game_args)
        episodes += played
    shutil.copy(run / "summary.json", RESULTS / "map_summary.json")
    write_json(RESULTS / "map_transfer.json", record)
    (RESULTS / "map_episodes.jsonl.gz").write_bytes(gzip.compress(episode_lines(episodes).encode(), mtime=0))


def sum_up_again() -> None:
    """The validation curve's episodes were not kept, so it stays as it is."""
    summary = read_json(RESULTS / "map_summary.json")
    transfers = read_json(RESULTS / "map_transfer.json")
    stored = by_setting(read_episodes(RESULTS / "map_episodes.jsonl.gz"))
    for stage, results in (summary["stages"] | {name: transfers[name] for name in TRANSFERS}).items():
        game = load_game(results["game"], results["level"], **results["game_args"])
        episodes = [
            replace(episode, setting=name) for name in results["details"] for episode in stored[f"{stage}/{name}"]
        ]
        results |= summarise(game, episodes)
    solo, team, solo_later, team_later = (
        by_task(stored[f"{stage}/{name}"], game.metric)
        for stage in ("warm_start", "final")
        for name in ("solo", "team")
    )
    summary["gap_closed"], summary["gap_closed_reason"] = gap_closed(
        solo, team, solo_later, team_later, game.score_range
    )
    summary["team_gain"] = difference(team_later, team, game.score_range)
    summary["solo_gain"] = difference(solo_later, solo, game.score_range)
    write_json(RESULTS / "map_summary.json", summary)
    write_json(RESULTS / "map_transfer.json", transfers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", action="store_true")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs found here are not repeated")
    flags = parser.parse_args()
    if flags.stored:
        sum_up_again()
    else:
        play(flags.runs)
    Path("docs/headline.png").write_bytes(plot(read_json(RESULTS / "map_summary.json")))


if __name__ == "__main__":
    main()

"""The `cpu-long` preset on the paper's mazes, with its controls, and its transfer to 8×8 and to private frames."""

import gzip
import shutil
from dataclasses import replace
from pathlib import Path

from training_runs import RESULTS, runs_folder, trained

from collabtrain import evaluate, load_game, load_player, read_episodes
from collabtrain.episode import episode_lines
from collabtrain.evaluation.statistics import show
from collabtrain.files import read_json, write_json
from collabtrain.processes import prepare_process
from collabtrain.report.plots import score_plot

TRANSFERS = {"8x8": {"size": 8}, "frames": {"frames": True}}
TRANSFER_EPISODES, TRANSFER_TOKENS = 100, 192  # a larger map needs a longer message


def transfer(run: Path, name: str, game_args: dict) -> tuple[dict, list]:
    game, folder = load_game("maze", "map", **game_args | TRANSFERS[name]), run.with_name(f"{run.name}-{name}")
    player = load_player(str(run), max_new_tokens=TRANSFER_TOKENS)
    player.sampler.cache_tokens = 120_000
    results = evaluate(game, player, episodes=TRANSFER_EPISODES, output_dir=folder)
    print(name, {setting: show(each) for setting, each in results["scores"].items()}, flush=True)
    return results, [
        replace(each, setting=f"{name}/{each.setting}") for each in read_episodes(folder / "episodes.jsonl")
    ]


def plot(summary: dict) -> bytes:
    base, warm, final = (summary["stages"][stage]["scores"] for stage in ("base", "warm_start", "final"))
    scores = {"base model: team": base["team"], "supervised warm start: team": warm["team"]}
    scores |= {"final: solo": final["solo"], "final: team": final["team"]}
    scores |= {f"final: seat {seat} {how}": final[f"{how}_{seat}"] for how in ("muted", "swapped") for seat in (0, 1)}
    return score_plot(scores | {"silent": final["silent"]}, "weighted outcome", "silent floor")


def main() -> None:
    run = trained(runs_folder(__doc__) / "maze-cpu-long", "grpo_maze", preset="cpu-long")
    prepare_process()
    summary, episodes, record = read_json(run / "summary.json"), read_episodes(run / "episodes.jsonl"), {}
    for name in TRANSFERS:
        record[name], played = transfer(run, name, summary["stages"]["final"]["game_args"])
        episodes += played
    shutil.copy(run / "summary.json", RESULTS / "map_summary.json")
    write_json(RESULTS / "map_transfer.json", record)
    (RESULTS / "map_episodes.jsonl.gz").write_bytes(gzip.compress(episode_lines(episodes).encode(), mtime=0))
    Path("docs/headline.png").write_bytes(plot(summary))


if __name__ == "__main__":
    main()

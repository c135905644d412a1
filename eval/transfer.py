"""Does collaboration transfer? An adapter for each game and one for their mix, tested on tasks that none has seen.

    python eval/transfer.py xquad_en.jsonl

The table goes to eval/results/transfer.md. Only figures are kept of XQuAD, since its episodes quote the data.
"""

import argparse
import contextlib
import sys
from pathlib import Path

from ask import direct
from peft import LoraConfig
from training_runs import MODEL, ONE_THREAD, RESULTS, SEEDS, keep, keep_episodes, solo_taught, trained
from xquad import game_on

from collabtrain import CollabTrainer, evaluate, load_game, load_player, load_settings
from collabtrain.cli import table
from collabtrain.processes import prepare_process
from collabtrain.rl.mix import read_mix
from collabtrain.runs.parts import collectors_for

PRESETS = {"maze": "cpu", "craft": "solo-taught", "drills": "solo-taught", "ask": "cpu"}
MIX = {
    "mix": ["craft/mini=0.6", "drills=0.6", "ask=0.25"],  # about the ratio of their presets' starts
    "lead_in": "none",  # for the warm start, since ask has no single decisions
    "warm_start_steps": 160,
    "tasks_per_step": 20,
    "temperature": 1.2,
    "learning_rate": 3e-4,
    "max_completion_length": 16,
}
EPISODES = {"xquad": 64, "parcel": 100}
OWN_EPISODES = 20  # of each of its own games, to show what the mix has learnt


def maze(runs: Path) -> Path:
    run = trained(runs / "transfer-maze", "grpo_maze", "--test_episodes", 60, "--validation_episodes", 30, *ONE_THREAD)
    keep("transfer_maze", run)
    return run


def mix(runs: Path) -> Path:
    """Flags give every game one credit and one kind of start. Here each keeps those of its own preset."""
    folder = runs / "transfer-mix"
    if not (folder / "adapter").exists():
        args, job = load_settings("maze", "cpu", output_dir=str(folder), threads=1, **MIX)
        trainer = CollabTrainer(job.model_name_or_path, load_game("maze", job.level), args, LoraConfig(**job.lora))
        for entry in trainer.mix:
            own, _ = load_settings(entry.game.name, PRESETS[entry.game.name], threads=1)
            trainer.collectors |= collectors_for(read_mix(entry.game, []), own, trainer.rewards, None, None)
        trainer.train("auto")
        trainer.save_adapter(folder / "adapter")
    return folder / "adapter"


STARTS = {
    "pretrained": lambda runs: MODEL,
    "ask": lambda runs: direct(runs, SEEDS[0]),
    "maze": maze,
    "craft": lambda runs: solo_taught(runs, "craft"),
    "drills": lambda runs: solo_taught(runs, "drills"),
    "mix": mix,
}


def write_table(name: str, folders: list[Path]) -> None:
    with (RESULTS / f"{name}.md").open("w") as file, contextlib.redirect_stdout(file):
        table.main(list(map(str, folders)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--starts", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs found here are not repeated")
    flags = parser.parse_args()
    prepare_process(threads=1)
    sys.path.append("docs/tutorial")
    unseen = {"xquad": game_on(flags.rows), "parcel": load_game("parcel:Parcel")}
    folders = {}
    for start in flags.starts:
        player = load_player(str(STARTS[start](flags.runs)))
        player.name = start
        own = {name: load_game(name) for name in PRESETS} if start == "mix" else {}
        for name, game in (unseen | own).items():
            folders[start, name] = folder = flags.runs / f"transfer-{start}-{name}"
            if not (folder / "results.json").exists():
                episodes = EPISODES.get(name, OWN_EPISODES)
                evaluate(game, player, episodes=episodes, wording="terse", output_dir=folder, report=False)
        keep_episodes(f"transfer_{start}_parcel", folders[start, "parcel"])
    write_table("transfer", [folder for (_, name), folder in folders.items() if name in unseen])
    if "mix" in flags.starts:
        write_table("transfer_mix", [folders["mix", name] for name in PRESETS])


if __name__ == "__main__":
    main()

"""Does collaboration transfer? Adapters that were shown no team play, tested on tasks that none has seen.

    python eval/transfer.py xquad_en.jsonl

The table goes to eval/results/transfer.md. Only figures are kept of XQuAD, since its episodes quote the data.
"""

import argparse
import contextlib
import sys
from pathlib import Path

from ask import direct
from training_runs import MODEL, RESULTS, SEEDS, keep_episodes, solo_taught
from xquad import game_on

from collabtrain import evaluate, load_game, load_player
from collabtrain.cli import table
from collabtrain.players import Sampling
from collabtrain.processes import prepare_process

EPISODES = {"xquad": 64, "parcel": 100}
STARTS = {
    "pretrained": lambda runs: MODEL,
    "ask": lambda runs: direct(runs, SEEDS[0]),
    "craft": lambda runs: solo_taught(runs, "craft"),
    "drills": lambda runs: solo_taught(runs, "drills"),
}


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
        player.sampling = Sampling()  # each game's own limit on a message, not the adapter's
        for name, game in unseen.items():
            folders[start, name] = folder = flags.runs / f"transfer-{start}-{name}"
            if not (folder / "results.json").exists():
                evaluate(game, player, episodes=EPISODES[name], output_dir=folder, report=False)
        keep_episodes(f"transfer_{start}_parcel", folders[start, "parcel"])
    with (RESULTS / "transfer.md").open("w") as file, contextlib.redirect_stdout(file):
        table.main(list(map(str, folders.values())))


if __name__ == "__main__":
    main()

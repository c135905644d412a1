"""Does collaboration transfer? Adapters are tested on tasks that none has seen, and then trained on to XQuAD.

    python eval/transfer.py xquad_en.jsonl

Each start takes one thread, and two can run side by side with `--starts`. `transfer_tables.py` prints the results.
Only figures are kept of XQuAD, since its episodes quote the data.
"""

import argparse
import json
import sys
from pathlib import Path

from stages import trainer_for
from training_runs import ONE_THREAD, RESULTS, keep_episodes, without_data
from transfer_starts import OWN_GAMES, STARTS
from transformers import TrainerCallback, TrainerControl, TrainerState
from xquad import GAME_ARGS, game_on

from collabtrain import CollabTrainer, Game, evaluate, load_game, load_player
from collabtrain.players import Player, Sampling
from collabtrain.processes import prepare_process
from collabtrain.records import Results
from collabtrain.records.files import read_json, write_json

EPISODES = {"xquad": 64, "parcel": 100, "own": 20}
XQUAD_TOKENS = 24  # in a message, as in its preset
TEST_STEPS = 10
LEAST_LEAD, LEAST_SHARE_OF_SOLO = 0.15, 0.7  # the target on XQuAD


def results_folder(start: str, test: str) -> Path:
    return RESULTS / "transfer" / f"{start}-{test}"


def results_of(start: str, test: str) -> Results:
    return read_json(results_folder(start, test) / "results.json")


def meets_target(results: Results) -> bool:
    solo, team = (results["scores"][name]["mean"] for name in ("solo", "team"))
    return results["lead"]["mean"] >= LEAST_LEAD and team >= LEAST_SHARE_OF_SOLO * solo


class Tests:
    """One start's tests. One that has been played is read from its folder."""

    def __init__(self, start: str, rows: Path, runs: Path) -> None:
        self.start, self.rows, self.runs = start, rows, runs

    def play(self, test: str, game: Game, player: Player, episodes: int) -> Path:
        folder = self.runs / f"transfer-{self.start}-{test}"
        results = evaluate(game, player, episodes=episodes, output_dir=folder, report=False)
        write_json(results_folder(self.start, test) / "results.json", without_data(results, self.rows))
        print(self.start, test, {name: score["mean"] for name, score in results["scores"].items()}, flush=True)
        return folder

    def player(self, sampling: Sampling | None = None) -> Player:
        player = load_player(str(STARTS[self.start](self.runs)))
        player.name = self.start
        player.sampling = sampling or player.sampling
        return player


class XquadTests(TrainerCallback):
    """Ends training at the first test that meets the target."""

    def __init__(self, tests: Tests, trainer: CollabTrainer) -> None:
        self.tests, self.trainer = tests, trainer

    def on_step_end(self, args: object, state: TrainerState, control: TrainerControl, **unused: object) -> None:
        if state.global_step % TEST_STEPS == 0:
            start, test = self.tests.start, f"xquad-{state.global_step}"
            self.tests.play(test, self.trainer.game, self.trainer.policy(0.0, start), EPISODES["xquad"])
            control.should_training_stop |= meets_target(results_of(start, test))


def own_games(tests: Tests, steps: int) -> None:
    for name in OWN_GAMES.get(tests.start, ()):
        tests.play(name, load_game(name), tests.player(), EPISODES["own"])


def unseen(tests: Tests, steps: int) -> None:
    tests.play("xquad-0", game_on(tests.rows), tests.player(Sampling(max_new_tokens=XQUAD_TOKENS)), EPISODES["xquad"])
    folder = tests.play("parcel", load_game("parcel:Parcel"), tests.player(Sampling()), EPISODES["parcel"])
    keep_episodes(f"transfer/{tests.start}-parcel/episodes", folder)


def trained_on(tests: Tests, steps: int) -> None:
    flags = ["--dataset_name", tests.rows, "--game_args", json.dumps(GAME_ARGS), "--max_steps", steps, *ONE_THREAD]
    if tests.start != "pretrained":
        flags += ["--init_adapter", STARTS[tests.start](tests.runs)]
    trainer = trainer_for("dataset", "cpu", tests.runs / f"transfer-{tests.start}-trained-on", *flags)
    trainer.add_callback(XquadTests(tests, trainer))
    trainer.train()


PARTS = {part.__name__: part for part in (own_games, unseen, trained_on)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--starts", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--steps", type=int, default=30, help="at most, on XQuAD; a shorter run that is found goes on")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs found here are not repeated")
    flags = parser.parse_args()
    prepare_process(threads=1)
    sys.path.append("docs/tutorial")
    for start in flags.starts:
        for part in flags.parts:
            PARTS[part](Tests(start, flags.rows, flags.runs), flags.steps)


if __name__ == "__main__":
    main()

"""Trains by twin credit or by one of its rivals for a fixed time, and evaluates the last step.

    python eval/twin_arms.py ARM SECONDS SPLIT [flags of `collabtrain train dataset`]

The time is the processor's, so give `--threads 1`. To compare only what follows the twin's SFT, give every arm the
same `--init_adapter RUN/start`.
"""

import sys
import time
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, TrainerCallback, TrainerControl

from collabtrain import Chat, CollabTrainer, Episode, Game, TwinCredit, clear_errors, evaluate, load_game
from collabtrain.games.tasks import at_most
from collabtrain.models.chat import ChatEncoder
from collabtrain.records.files import read_json, write_json
from collabtrain.rl.quoting import Quoting
from collabtrain.runs.arguments import parse_arguments
from collabtrain.training.limits import limits_from_tasks


class AlwaysAnswering(Quoting):
    def answer(self, game: Game, moment: Episode, key: str) -> str:
        return key


class Pipeline(TwinCredit):
    @property
    def explore(self) -> Quoting:
        return AlwaysAnswering(self.quote_weight)


def forward(chat: Chat) -> str:
    """Agent 0 of the pipeline. It sends its question as it is, and then answers with the last reply."""
    if chat[-2]["role"] != "assistant":
        return chat[-1]["content"].partition(": ")[2].rpartition("\n")[0]
    return chat[-1]["content"].splitlines()[-2].partition(": ")[2]


# Each has its flags, and a credit in place of the one that they choose.
ARMS: dict[str, tuple[list[str], TwinCredit | None]] = {
    "twin": ([], None),
    "gradient": ([], TwinCredit(message_weight=1.0)),
    "no-quotes": ([], TwinCredit(quote_weight=0.0)),
    "light-quotes": ([], TwinCredit(quote_weight=0.3)),
    "heavy-quotes": ([], TwinCredit(quote_weight=3.0)),
    "pipeline": (["--fixed_seats", "0=twin_arms:forward"], Pipeline()),
    "listener": (["--credit", "listener"], None),
    "outcome": (["--credit", "episode"], None),
}


class TimeLimit(TrainerCallback):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def on_train_begin(self, *unused: Any, **others: Any) -> None:
        self.end = time.process_time() + self.seconds

    def on_step_end(self, args: object, state: object, control: TrainerControl, **unused: Any) -> None:
        control.should_training_stop = time.process_time() >= self.end


def main(arm: str, seconds: str, split: str, *flags: str) -> None:
    own_flags, credit = ARMS[arm]
    endless = ["--max_steps", "100000", "--save_strategy", "no", "--twin_steps", "0"]
    args, job = parse_arguments("dataset", [*flags, *own_flags, *endless])
    game = load_game("dataset", job.level, **job.game_args)
    args.seat_max_tokens = limits_from_tasks(game, ChatEncoder(AutoTokenizer.from_pretrained(job.model_name_or_path)))
    trainer = CollabTrainer(job.model_name_or_path, game, args, callbacks=[TimeLimit(float(seconds))], credit=credit)
    trainer.train()
    folder = Path(args.output_dir)
    evaluate(
        game,
        trainer.policy(0.0),
        fixed_seats=trainer.pool.fixed,
        wording="terse",
        split=split,
        episodes=at_most(game.env, split, 200),
        output_dir=folder / "test",
        report=False,
    )
    (folder / "test" / "episodes.jsonl").replace(folder / "episodes.jsonl")
    steps = {"adapter_step": trainer.state.global_step, "seed": args.seed}
    write_json(folder / "results.json", read_json(folder / "test" / "results.json") | steps)


if __name__ == "__main__":
    with clear_errors():
        main(*sys.argv[1:])

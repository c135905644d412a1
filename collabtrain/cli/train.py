"""`collabtrain train GAME`, which the short recipes also call."""

from collections.abc import Sequence

from collabtrain.cli.options import Parser
from collabtrain.errors import UsageError
from collabtrain.runs.arguments import help_page, parse_arguments
from collabtrain.terminal import clear_errors, say


def main(_: Parser, argv: Sequence[str]) -> None:
    """Its flags follow from the game, so `parse_arguments` reads them."""
    if argv and not argv[0].startswith("-"):
        if not {"-h", "--help"} & set(argv):
            _check_choices(argv[1:])
        train(argv[0], argv[1:])
    elif {"-h", "--help"} & set(argv):
        say(help_page())
    else:
        raise UsageError("Name a game first: collabtrain train GAME. `collabtrain games` lists them.")


def _check_choices(argv: Sequence[str]) -> None:
    """Of the algorithm and the credit, before torch is imported."""
    from collabtrain.training.setting_types import Algo, CreditName, read_as

    parser = Parser(prog="collabtrain train", add_help=False, allow_abbrev=False)
    kinds = {"algo": Algo, "credit": CreditName}
    for name in kinds:
        parser.add_argument(f"--{name}")
    for name, value in vars(parser.parse_known_args(argv)[0]).items():
        if value is not None:
            read_as(kinds[name], name, value)


@clear_errors()
def train(game_name: str, argv: Sequence[str] | None = None, algo: str = "grpo") -> None:
    """A whole run, from flags to report. The arguments are those of `parse_arguments`."""
    args, job = parse_arguments(game_name, argv, algo)

    from peft import LoraConfig

    from collabtrain import CollabTrainer, GapCallback, load_game, run

    game = load_game(game_name, job.level, **job.game_args)
    trainer = CollabTrainer(job.model_name_or_path, game, args, LoraConfig(**job.lora), reward_funcs=job.reward_funcs)
    trainer.add_callback(GapCallback(trainer, game))
    run(trainer)

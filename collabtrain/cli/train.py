"""`collabtrain train GAME`, which the short recipes also call."""

import sys
from collections.abc import Sequence

from collabtrain.cli.options import Parser
from collabtrain.errors import UsageError
from collabtrain.runs.arguments import help_page, parse_arguments
from collabtrain.terminal import clear_errors, say
from collabtrain.training.flag_names import refuse_misspelt


def main(_: Parser, argv: Sequence[str]) -> None:
    """Its flags follow from the game, so `parse_arguments` reads them."""
    if argv and not argv[0].startswith("-"):
        train(argv[0], argv[1:])
    elif {"-h", "--help"} & set(argv):
        say(help_page())
    else:
        raise UsageError("Name a game first: collabtrain train GAME. `collabtrain games` lists them.")


@clear_errors()
def train(game_name: str, argv: Sequence[str] | None = None, algo: str = "grpo") -> None:
    """A whole run, from flags to report. The arguments are those of `parse_arguments`."""
    argv = sys.argv[1:] if argv is None else argv
    if not {"-h", "--help", "--help-all", "--help_all"} & set(argv):
        refuse_misspelt(argv)
        from collabtrain.runs.early import refuse_early

        refuse_early(game_name, argv, algo)
    args, job = parse_arguments(game_name, argv, algo)

    from peft import LoraConfig

    from collabtrain import CollabTrainer, GapCallback, load_game, run

    game = load_game(game_name, job.level, **job.game_args)
    trainer = CollabTrainer(job.model_name_or_path, game, args, LoraConfig(**job.lora), reward_funcs=job.reward_funcs)
    trainer.add_callback(GapCallback(trainer, game))
    run(trainer)

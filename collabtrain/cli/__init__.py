"""The `collabtrain` command. Each subcommand imports what it needs only once it runs."""

import importlib
import sys
from collections.abc import Sequence

from collabtrain import __version__
from collabtrain.errors import unknown
from collabtrain.terminal import clear_errors

COMMANDS = {
    "train": "train a LoRA adapter on a game",
    "eval": "measure a player's solo and team scores against the floor",
    "regrade": "grade an evaluation's transcripts again, with another grader",
    "compare": "compare two evaluations, or methods over their seeds",
    "aggregate": "sum up training runs that differ in their seed",
    "table": "set many players and games side by side, as Markdown, CSV or LaTeX",
    "plot": "draw learning curves for a paper, as PDF, SVG or PNG",
    "report": "write one HTML page for runs and evaluations",
    "publish": "upload an adapter with its evidence, or episodes, to the Hub",
    "play": "take a seat in the terminal, beside any player",
    "score": "score play that was recorded elsewhere",
    "games": "list the installed games, with their levels, scripts and presets",
}


def main(argv: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    with clear_errors():
        if command == "--version":
            print(__version__)
        elif command in ("-h", "--help"):
            print("usage: collabtrain COMMAND [--help]\n\nTrain small language models to collaborate.\n")
            print("\n".join(f"  {name:<11}{text}" for name, text in COMMANDS.items()))
        elif command in COMMANDS:
            importlib.import_module(f"collabtrain.cli.{command}").main(rest)
        else:
            raise unknown("command", command, COMMANDS)

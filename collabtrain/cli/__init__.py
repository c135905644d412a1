"""The `collabtrain` command. Each subcommand imports what it needs only once it runs."""

import pkgutil
import sys
from collections.abc import Sequence

from collabtrain import __version__
from collabtrain.cli.options import Parser
from collabtrain.errors import unknown
from collabtrain.terminal import clear_errors

# Each command's function, whose docstring heads its --help, and its line in the list of commands.
COMMANDS = {
    "train": ("train:main", "train a LoRA adapter on a game"),
    "eval": ("eval:evaluate", "measure a player's solo and team scores against the floor"),
    "regrade": ("eval:regrade", "grade an evaluation's transcripts again, with another grader"),
    "compare": ("folders:compare", "compare two evaluations, or methods over their seeds"),
    "aggregate": ("folders:aggregate", "sum up training runs that differ in their seed"),
    "table": ("folders:table", "set many players and games side by side, as Markdown, CSV or LaTeX"),
    "plot": ("folders:plot", "draw learning curves for a paper, as PDF, SVG or PNG"),
    "report": ("folders:report", "write one HTML page for runs and evaluations"),
    "publish": ("folders:publish", "upload an adapter with its evidence, or episodes, to the Hub"),
    "play": ("games:play", "take a seat in the terminal, beside any player"),
    "score": ("games:score", "score play that was recorded elsewhere"),
    "games": ("games:games", "list the installed games, with their levels, scripts and presets"),
}


def main(argv: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    with clear_errors():
        if command == "--version":
            print(__version__)
        elif command in ("-h", "--help"):
            print("usage: collabtrain COMMAND [--help]\n\nTrain small language models to collaborate.\n")
            print("\n".join(f"  {name:<11}{text}" for name, (_, text) in COMMANDS.items()))
        elif command in COMMANDS:
            function = pkgutil.resolve_name(f"collabtrain.cli.{COMMANDS[command][0]}")
            function(Parser(prog=f"collabtrain {command}", description=function.__doc__, allow_abbrev=False), rest)
        else:
            raise unknown("command", command, COMMANDS)

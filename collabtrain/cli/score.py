"""Scores play that was recorded elsewhere, and prints one JSON line for each line of the file."""

import json
from collections.abc import Sequence

from collabtrain.cli.options import Parser
from collabtrain.errors import UsageError
from collabtrain.records.files import read_lines


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain score", description=__doc__)
    parser.add_argument("game", metavar="GAME")
    parser.add_argument("file", metavar="FILE.jsonl")
    flags = parser.read(argv)

    from collabtrain.games.registry import game_levels
    from collabtrain.processes import prepare_process

    prepare_process()
    game = next(iter(game_levels(flags.game).values()))
    scores = []  # printed only once every line has passed, so that a pipe never gets half a result
    for number, record in list(read_lines(flags.file)):
        try:
            scores.append(game.score_record(record))
        except UsageError as error:
            full_stop = "" if str(error).endswith((".", "?")) else "."
            raise UsageError(f"{flags.file}, line {number}: {error}{full_stop}") from error
    if not scores:
        raise UsageError(f"{flags.file} is empty. It should hold one JSON object a line.")
    print("\n".join(map(json.dumps, scores)))

"""Sums up training runs that differ in their seed."""

import json
from collections.abc import Sequence

from collabtrain.cli.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain aggregate", description=__doc__)
    parser.add_argument("runs", metavar="RUN", nargs="+")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.read(argv)

    from collabtrain.report import notes, tables
    from collabtrain.report.comparing import aggregate
    from collabtrain.report.display import show_tables

    figures = aggregate(flags.runs)
    if flags.json:
        print(json.dumps(figures, indent=2))
    else:
        show_tables([tables.seeds(figures)], notes.aggregate_notes(figures))

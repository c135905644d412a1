"""Compares two evaluations or runs that played the same tasks, with a paired interval on each difference."""

import json
from collections.abc import Sequence

from collabtrain.cli.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain compare", description=__doc__)
    parser.add_argument("first", metavar="DIR")
    parser.add_argument("second", metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.read(argv)

    from collabtrain.report.comparing import compare
    from collabtrain.report.display import show_comparison

    comparison = compare(flags.first, flags.second)
    if flags.json:
        print(json.dumps(comparison, indent=2))
    else:
        show_comparison(comparison)

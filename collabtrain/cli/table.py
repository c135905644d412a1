"""Sets evaluations, runs and methods side by side: a column for each game, and solo, team, floor, gap and lead."""

from collections.abc import Sequence

from collabtrain.cli.compare import add_group_flag, groups_of
from collabtrain.cli.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain table", description=__doc__)
    parser.add_argument("folders", nargs="*", metavar="DIR")
    add_group_flag(parser)
    parser.add_argument("--format", type=str.lower, choices=("markdown", "csv", "latex"), default="markdown")
    flags = parser.read(argv)

    from collabtrain.report.overview import table

    print(table(flags.folders, groups=groups_of(flags.group), format=flags.format))

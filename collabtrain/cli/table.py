"""Sets evaluations and runs side by side: a column for each game, and solo, team, floor and gap for each player."""

from collections.abc import Sequence

from collabtrain.cli.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain table", description=__doc__)
    parser.add_argument("folders", nargs="+", metavar="DIR")
    parser.add_argument("--format", type=str.lower, choices=("markdown", "csv", "latex"), default="markdown")
    flags = parser.read(argv)

    from collabtrain.report.markup import as_csv, as_latex, as_markdown
    from collabtrain.report.overview import overview, overview_notes, overview_records, read_entries

    entries = read_entries(flags.folders)
    if flags.format == "csv":
        print(as_csv(overview_records(entries)))
    else:
        print((as_latex if flags.format == "latex" else as_markdown)(overview(entries), overview_notes(entries)))

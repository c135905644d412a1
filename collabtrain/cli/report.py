"""Writes one self-contained HTML page for runs and evaluations."""

from collections.abc import Sequence
from pathlib import Path

from collabtrain.cli.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain report", description=__doc__)
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path)
    parser.add_argument("--output", metavar="FILE", type=Path, help="default: report.html, in DIR if there is only one")
    flags = parser.read(argv)

    from collabtrain.processes import prepare_process
    from collabtrain.report.page import REPORT, write_report
    from collabtrain.terminal import say

    prepare_process()
    output = flags.output or (flags.folders[0] if len(flags.folders) == 1 else Path()) / REPORT
    write_report(flags.folders, output)
    say(f"Report: {output}")

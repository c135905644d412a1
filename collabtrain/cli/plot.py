"""Draws a paper's figure: the validation curves of runs, or of methods over their seeds, beside solo and the floor."""

from collections.abc import Sequence

from collabtrain.cli.compare import add_group_flag, groups_of
from collabtrain.cli.options import Parser
from collabtrain.terminal import say


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain plot", description=__doc__)
    parser.add_argument("folders", nargs="*", metavar="DIR", help="a run, or the output of `eval --checkpoints`")
    add_group_flag(parser)
    parser.add_argument("--output", metavar="FILE", default="curve.pdf", help=".pdf, .svg or .png; default: curve.pdf")
    flags = parser.read(argv)

    from collabtrain.report.figure import plot

    plot(flags.folders, groups=groups_of(flags.group), output=flags.output)
    say(f"Figure: {flags.output}")

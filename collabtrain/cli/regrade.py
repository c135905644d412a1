"""Grades the transcripts of an evaluation again, with another grader. The first evaluation is left as it is."""

from collections.abc import Sequence
from pathlib import Path

from collabtrain.cli import options


def main(argv: Sequence[str]) -> None:
    parser = options.Parser(prog="collabtrain regrade", description=__doc__)
    parser.add_argument("source", metavar="DIR", type=Path)
    parser.add_argument("--grader", metavar="PLAYER", required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    options.add_player_flags(parser)
    flags = parser.read(argv)

    from collabtrain.processes import prepare_process
    from collabtrain.report.display import ProgressLines, show_results
    from collabtrain.runs.regrading import regrade

    prepare_process(flags.threads)
    show_results(
        regrade(flags.source, options.player_from(flags.grader, flags, 0.0), flags.output_dir, ProgressLines())
    )

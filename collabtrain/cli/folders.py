"""The commands that read output folders."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import collabtrain
from collabtrain.cli.options import Parser
from collabtrain.errors import UsageError
from collabtrain.processes import prepare_jax
from collabtrain.terminal import say


def compare(parser: Parser, argv: Sequence[str]) -> None:
    """Compares two evaluations or runs that played the same tasks, or methods over their seeds, with intervals."""
    parser.add_argument("folders", nargs="*", metavar="DIR", help="two; or beside --group, any number of single runs")
    _add_group_flag(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.read(argv)
    groups = _groups_of(flags.group)
    if not groups and len(flags.folders) != 2:
        parser.error("give two folders, or a --group NAME=GLOB for each method")
    if clash := set(flags.folders) & set(groups):
        raise UsageError(f"{clash.pop()} names both a folder and a group. Give the group another name.")

    from collabtrain.report import tables
    from collabtrain.report.display import show_tables

    record: Any
    if groups:
        record = collabtrain.compare_groups({folder: [folder] for folder in flags.folders} | groups)
        shown = tables.groups(record)
    else:
        record = collabtrain.compare(*flags.folders)
        shown = [tables.comparison(record)]
    if flags.json:
        print(json.dumps(record, indent=2))
    else:
        show_tables(shown, record["remarks"])


def aggregate(parser: Parser, argv: Sequence[str]) -> None:
    """Sums up training runs that differ in their seed."""
    parser.add_argument("runs", metavar="RUN", nargs="+")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.read(argv)

    from collabtrain.report import notes, tables
    from collabtrain.report.display import show_tables

    figures = collabtrain.aggregate(flags.runs)
    if flags.json:
        print(json.dumps(figures, indent=2))
    else:
        show_tables([tables.seeds(figures)], notes.aggregate_notes(figures))


def table(parser: Parser, argv: Sequence[str]) -> None:
    """Sets evaluations, runs and methods side by side: a column for each game, and solo, team, floor, gap and lead."""
    parser.add_argument("folders", nargs="*", metavar="DIR")
    _add_group_flag(parser)
    parser.add_argument("--format", type=str.lower, choices=("markdown", "csv", "latex"), default="markdown")
    flags = parser.read(argv)
    print(collabtrain.table(flags.folders, groups=_groups_of(flags.group), format=flags.format))


def plot(parser: Parser, argv: Sequence[str]) -> None:
    """Draws a paper's figure: validation curves of runs, or of methods over seeds, beside solo and the floor."""
    parser.add_argument("folders", nargs="*", metavar="DIR", help="a run, or the output of `eval --checkpoints`")
    _add_group_flag(parser)
    parser.add_argument("--output", metavar="FILE", default="curve.pdf", help=".pdf, .svg or .png; default: curve.pdf")
    flags = parser.read(argv)
    collabtrain.plot(flags.folders, groups=_groups_of(flags.group), output=flags.output)
    say(f"Figure: {flags.output}")


def report(parser: Parser, argv: Sequence[str]) -> None:
    """Writes one self-contained HTML page for runs and evaluations."""
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path)
    parser.add_argument("--output", metavar="FILE", type=Path, help="default: report.html, in DIR if there is only one")
    flags = parser.read(argv)

    from collabtrain.report.page import REPORT, write_report

    prepare_jax()
    output = flags.output or (flags.folders[0] if len(flags.folders) == 1 else Path()) / REPORT
    write_report(flags.folders, output)
    say(f"Report: {output}")


def publish(parser: Parser, argv: Sequence[str]) -> None:
    """Uploads an adapter with its card, settings, results and report, in one commit. The repository is private."""
    parser.add_argument("source", metavar="RUN_OR_CHECKPOINT", type=Path)
    parser.add_argument("--repo_id", metavar="USER/NAME", required=True)
    parser.add_argument("--results", nargs="+", default=[], metavar="DIR", help="more evaluations of these weights")
    parser.add_argument("--dry_run", metavar="DIR", type=Path, help="write the files here, and upload nothing")
    parser.add_argument("--public", action="store_true", help="let anyone see the repository")
    parser.add_argument("--merge", action="store_true", help="full weights, for servers without LoRA")
    parser.add_argument("--dataset", action="store_true", help="the episodes of a run or evaluation, as a dataset")
    parser.add_argument(
        "--base_model",
        metavar="ID_OR_FOLDER",
        help="the Hub id of a base that was a folder or has moved; or a copy of a Hub base",
    )
    flags = parser.read(argv)

    from transformers.utils.logging import disable_progress_bar

    prepare_jax()
    disable_progress_bar()
    where = collabtrain.publish(**vars(flags))
    say(f"Wrote {where}. Nothing was uploaded." if flags.dry_run else f"Published: {where}")


def _add_group_flag(parser: Parser) -> None:
    parser.add_argument(
        "--group",
        action="append",
        default=[],
        metavar="NAME=GLOB",
        help="a method over its seeds, as in grpo='runs/grpo-*'; repeat it for each method, or to add to one",
    )


def _groups_of(flags: Sequence[str]) -> dict[str, list[str]]:
    """The first `=` ends the name, since a sweep's folders may have more."""
    groups: dict[str, list[str]] = {}
    for flag in flags:
        name, _, pattern = flag.partition("=")
        if not name.strip() or not pattern:
            raise UsageError(f"--group takes NAME=GLOB, such as grpo='runs/grpo-*', and not {flag!r}.")
        groups.setdefault(name.strip(), []).append(pattern)
    return groups

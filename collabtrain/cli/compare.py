"""Compares two evaluations or runs that played the same tasks, or methods over their seeds, with intervals."""

import json
from collections.abc import Sequence
from typing import Any

from collabtrain.cli.options import Parser
from collabtrain.errors import UsageError


def add_group_flag(parser: Parser) -> None:
    parser.add_argument(
        "--group",
        action="append",
        default=[],
        metavar="NAME=GLOB",
        help="a method over its seeds, as in grpo='runs/grpo-*'; repeat it for each method, or to add to one",
    )


def groups_of(flags: Sequence[str]) -> dict[str, list[str]]:
    """The first `=` ends the name, since a sweep's folders may have more."""
    groups: dict[str, list[str]] = {}
    for flag in flags:
        name, _, pattern = flag.partition("=")
        if not name.strip() or not pattern:
            raise UsageError(f"--group takes NAME=GLOB, such as grpo='runs/grpo-*', and not {flag!r}.")
        groups.setdefault(name.strip(), []).append(pattern)
    return groups


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain compare", description=__doc__)
    parser.add_argument("folders", nargs="*", metavar="DIR", help="two; or beside --group, any number of single runs")
    add_group_flag(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.read(argv)
    groups = groups_of(flags.group)
    if not groups and len(flags.folders) != 2:
        parser.error("give two folders, or a --group NAME=GLOB for each method")
    if clash := set(flags.folders) & set(groups):
        raise UsageError(f"{clash.pop()} names both a folder and a group. Give the group another name.")

    from collabtrain.report import tables
    from collabtrain.report.comparing import compare, compare_groups
    from collabtrain.report.display import show_tables

    record: Any
    if groups:
        record = compare_groups({folder: [folder] for folder in flags.folders} | groups)
        shown = tables.groups(record)
    else:
        record = compare(*flags.folders)
        shown = [tables.comparison(record)]
    if flags.json:
        print(json.dumps(record, indent=2))
    else:
        show_tables(shown, record["remarks"])

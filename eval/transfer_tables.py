"""Prints the figures that `transfer.py` stored."""

import itertools
from collections.abc import Iterator, Sequence

from transfer import TEST_STEPS, meets_target, results_folder, results_of
from transfer_starts import OWN_GAMES, STARTS

from collabtrain.evaluation.statistics import show
from collabtrain.records import Results
from collabtrain.report.markup import as_markdown
from collabtrain.report.overview import overview, read_entries
from collabtrain.report.tables import Table

FIGURES = ("Solo", "Team", "Floor", "Team − floor")


def _figures(results: Results) -> list[str]:
    return [*(show(results["scores"][name]) for name in ("solo", "team", "silent")), show(results["lead"])]


def _own_games() -> Iterator[list[str]]:
    for start, games in OWN_GAMES.items():
        for game in games:
            yield [start, game, *_figures(results_of(start, game))]


def _trained_on() -> Iterator[list[str]]:
    for start in STARTS:
        for step in itertools.count(0, TEST_STEPS):
            results = results_of(start, f"xquad-{step}")
            if meets_target(results) or not results_folder(start, f"xquad-{step + TEST_STEPS}").exists():
                break
        yield [start, str(step) if meets_target(results) else f"not in {step}", *_figures(results)]


def _table(heads: Sequence[str], rows: Iterator[list[str]]) -> Table:
    return Table("", [*heads, *FIGURES], list(rows))


def tables() -> list[str]:
    """The first is what `collabtrain table` prints for those folders, without its notes."""
    unseen = overview(read_entries([results_folder(start, test) for start in STARTS for test in ("xquad-0", "parcel")]))
    others = _table(("Start", "Steps to the target"), _trained_on()), _table(("Start", "Its game"), _own_games())
    return [as_markdown(table, []).strip() for table in (unseen, *others)]


if __name__ == "__main__":
    print(*tables(), sep="\n\n")

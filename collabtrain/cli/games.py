"""Lists the installed games."""

from collections.abc import Sequence

from collabtrain.cli.options import Parser
from collabtrain.errors import UsageError


def main(argv: Sequence[str]) -> None:
    Parser(prog="collabtrain games", description=__doc__).read(argv)

    from collabtrain.games.registry import game_levels, game_names
    from collabtrain.terminal import show_table

    rows = []
    for name in game_names():
        try:
            levels = game_levels(name)
        except UsageError as error:
            rows.append([name, str(error), "", ""])
        else:
            first = next(iter(levels.values()))
            rows.append([name, *(", ".join(names) for names in (levels, first.scripts, first.presets))])
    show_table("Installed games; the first level is the default", ["game", "levels", "scripts", "presets"], rows)

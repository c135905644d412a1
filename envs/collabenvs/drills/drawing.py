"""The drill in hand for the episode viewer: a grid of sites, with a row for each colour."""

import numpy as np

from collabenvs.drills.dialogue import NAMES
from collabenvs.drills.generator import DRILLS, SIDE
from collabenvs.drills.rules import WAIT, State

PALETTE = {
    ".": ("a site", "#f4f1e8"),
    "*": ("the drill's site", "#e2a417"),
    "?": ("possible, for all this agent is told", "#b8c0c8"),
    "@": ("worked at in the last step", "#2f7fd1"),
    "+": ("done together", "#3a9367"),
    "~": ("done short-handed", "#a9cf9a"),
    "x": ("missed", "#d1622f"),
}


def picture(state: State) -> dict[str, list[str]]:
    task, drill = state.task, min(int(state.drill), DRILLS - 1)
    matches = np.indices((SIDE, SIDE)) == task.sites[drill][:, None, None]  # by part of the site
    over = np.arange(DRILLS) < state.drill
    panels = {
        "Drills": np.select([state.together, state.done, over], list("+~x"), ".")[None],
        "Site": np.where(matches.all(0), "*", "."),
    }
    for seat, action in enumerate(state.last_actions.tolist()):
        grid = np.where(matches[task.site_knowers[drill] == seat].all(0), "?", ".")
        if action != WAIT:
            grid[divmod(action, SIDE)] = "@"
        panels[NAMES[seat]] = grid
    return {title: list(map("".join, grid.tolist())) for title, grid in panels.items()}

"""The settings of an evaluation: who sits where, what is done to them, and which wording they read."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from collabtrain.errors import UsageError, unknown
from collabtrain.evaluation.program_controls import EACH_AGENT
from collabtrain.games.game import Game, has_assent
from collabtrain.players import Player, Relay, Scripted
from collabtrain.players.withheld import withholding
from collabtrain.records.files import PathLike, read_json
from collabtrain.records.folders import JOB
from collabtrain.records.migrate import predates_wordings

CONTROLS = ("muted", "swapped")
WORDINGS = ("auto", "full", "terse")
NO_TALK_FLOOR = "no-talk floor"  # the team's own players, with every message withheld
PROGRAM_FLOOR = "last-agent floor"  # every agent is muted but the one that spoke last


@dataclass(frozen=True)
class Lineup:
    """One setting: its game or solo twin, the player of each seat, and the seat that is shown another task."""

    game: Game
    players: tuple[Player, ...]
    swapped_seat: int | None = None


def plan_lineups(
    game: Game,
    player: Player,
    partner: Player | None = None,
    controls: Sequence[str] = (),
    cross_play: Sequence[Player] = (),
    relay: Player | None = None,
    relay_turns: Sequence[int] = (),
    grader: Player | None = None,
    fixed: Mapping[int, Player] | None = None,
) -> dict[str, Lineup]:
    """The twins, the team and the floor are always played, since none of them means much without the others."""
    check_grader(game, grader is not None)
    fixed = fixed or {}
    if not set(fixed) < set(range(game.seats)):
        raise UsageError(f"fixed_seats takes some of the seats 0 to {game.seats - 1}, and must leave the player one.")
    lead = min(set(range(game.seats)) - set(fixed))

    def led_by(first: Player, others: Player) -> Lineup:
        return Lineup(game, tuple(fixed.get(seat, first if seat == lead else others) for seat in range(game.seats)))

    team = led_by(player, partner or player)
    lineups = {twin: Lineup(game.alone(twin), (player,)) for twin in game.twins}
    if (partner or cross_play or relay) and game.seats == 1:
        raise UsageError("All of the program's agents share a seat. List them in the setting agents, or give --agent.")
    if game.is_program:
        silent = team.players  # its controls replace replies
    elif "silent" in game.scripts:
        silent = (Scripted("silent"),) * game.seats
    else:
        silent = withholding(team.players, range(game.seats))
    lineups |= {"team": team, "silent": Lineup(game, silent)}
    if partner is not None:
        lineups["team_reversed"] = led_by(partner, player)
    if controls and not game.informants:
        raise UsageError(
            f"No seat of {game.name} can be muted or swapped. Leave out --settings; where the game has the setting, "
            """`compare` with an evaluation under --game_args '{"messages": false}'."""
        )
    for control, seat in itertools.product(controls, game.informants):
        if control in CONTROLS and game.is_program:
            lineups[control + EACH_AGENT] = team
        elif control == "muted" and has_assent(game):
            lineups[f"muted_{seat}"] = Lineup(
                game, (*team.players[:seat], Scripted("assent"), *team.players[seat + 1 :])
            )
        elif control == "muted":
            lineups[f"muted_{seat}"] = Lineup(game, withholding(team.players, [seat]))
        elif control == "swapped":
            lineups[f"swapped_{seat}"] = replace(team, swapped_seat=seat)
        elif control not in lineups:
            raise unknown("setting", control, [*CONTROLS, *lineups])
    if cross_play:
        for (row, first), (column, second) in itertools.product(enumerate([player, *cross_play]), repeat=2):
            lineups[f"cross_{row}_{column}"] = led_by(first, second)
    if relay is not None:
        if not relay_turns or min(relay_turns) < 0:
            raise UsageError("relay_turns must list message counts of 0 or more, such as 0,2,4.")
        for turns in sorted(set(relay_turns)):
            lineups[f"primer_{turns}"] = led_by(Relay(relay, player, turns), player)
            lineups[f"recovery_{turns}"] = led_by(Relay(player, relay, turns), player)
    if grader:
        for name, lineup in lineups.items():
            reader = lineup.players[0] if is_scripted_floor(lineup.game, name) else grader
            lineups[name] = replace(lineup, players=(*lineup.players, reader))
    return lineups


def floor_of(game: Game) -> str:
    """What tables call the setting `silent`."""
    if game.is_program:
        return PROGRAM_FLOOR
    return game.floor if "silent" in game.scripts else NO_TALK_FLOOR


def is_scripted_floor(game: Game, setting: str) -> bool:
    """Such a floor is graded by its own script, so that it is exact and the same for every grader."""
    return setting == "silent" and "silent" in game.scripts


def check_grader(game: Game, given: bool) -> None:
    """Refuses a graded level without a grader, and any other with one."""
    if game.graded and not given:
        raise UsageError(f"The level {game.level} is scored by a grader. Name any player with --grader.")
    if given and not game.graded:
        raise UsageError(f"The level {game.level} is scored by its referee. Leave out --grader.")


def worded(game: Game, wording: str, player: Player, output_dir: PathLike | None) -> Game:
    """The game in the terse wording of its warm start, or in the full one, which gives the rules."""
    if wording not in WORDINGS:
        raise unknown("wording", wording, WORDINGS)
    if wording == "auto" and not game.prompts:
        if output_dir and Path(output_dir, JOB).is_file() and predates_wordings(read_json(Path(output_dir, JOB))):
            return game
        wording = "full" if player.needs_rules(game) else "terse"
    return game.explained() if wording == "full" else game

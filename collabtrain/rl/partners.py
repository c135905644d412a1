"""Who sits with the policy in training."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from collabtrain.episode import Turn
from collabtrain.errors import UsageError
from collabtrain.game import Game
from collabtrain.players import Failure, Player, Relay, Request, Scripted
from collabtrain.players.loading import load_player, read_fixed_seats
from collabtrain.rl.starts import Start
from collabtrain.tasks import derive_seed
from collabtrain.training.config import CollabConfig

SELF, START, SNAPSHOTS = OWN = ("self", "start", "snapshots")  # the policy now, before RL, and at earlier steps


class Untrained(Player):
    """A player whose turns carry no tokens, so that nothing it says is trained."""

    def __init__(self, player: Player) -> None:
        self.player, self.name = player, player.name

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        return [replace(each, tokens=None) if isinstance(each, Turn) else each for each in self.player.reply(requests)]


def read_pool(entries: Sequence[str]) -> dict[str, float]:
    """The weight of each partner, from entries like `scripted:careless=0.5`."""
    pool: dict[str, float] = {}
    for entry in entries:
        name, equals, number = entry.rpartition("=")
        try:
            name, weight = (name, float(number)) if equals else (entry, 1.0)
        except ValueError:
            weight = math.nan
        if not name or not 0 < weight < math.inf:
            raise UsageError(f"--partners takes PLAYER or PLAYER=WEIGHT, with a weight above 0, not {entry!r}.")
        name = name.lower() if name.lower() in OWN else name
        pool[name] = pool.get(name, 0.0) + weight
    return pool


class Pool:
    def __init__(self, games: Sequence[Game], args: CollabConfig) -> None:
        self.games, self.args, self.weights = games, args, read_pool(args.partners)
        names = dict.fromkeys(filter(None, [*(name for name in self.weights if name not in OWN), args.primer]))
        self._guests = {name: Untrained(self._load(name, args.temperature)) for name in names}
        fixed = read_fixed_seats(args.fixed_seats, games[0].seats)
        loaded = {name: self._load(name, 0.0) for name in set(fixed.values())}
        self.fixed = {seat: loaded[name] for seat, name in fixed.items()}
        self._untrained = {player: Untrained(player) for player in loaded.values()}

    def seat(self, game: Game, own: Mapping[str, Player], start: Start, seed: int) -> list[Player]:
        """The players of one group. `own` has the policy and its earlier selves, by their names in the pool."""
        args, seats, rng = self.args, range(game.seats), random.Random(derive_seed(seed, "seating"))
        if start.episode.twin:
            return [own[SELF]]
        (name,) = rng.choices(list(self.weights), list(self.weights.values()))
        if name == SELF:
            players = [own["frozen" if seat in args.frozen_seats else SELF] for seat in seats]
        else:
            learner = rng.choice([seat for seat in seats if seat not in (*args.frozen_seats, *self.fixed)])
            players = [own[SELF] if seat == learner else {**self._guests, **own}[name] for seat in seats]
        for seat, player in self.fixed.items():
            players[seat] = self._untrained[player]
        if args.primer and rng.random() < args.primer_share:
            lead, until = min(set(seats) - set(self.fixed)), len(start.episode.turns) + args.primer_turns
            players[lead] = Relay(self._guests[args.primer], players[lead], until)
        return players

    def _load(self, name: str, temperature: float) -> Player:
        if name == "human":
            raise UsageError("A person cannot sit in training, which plays many episodes at once. Try `play`.")
        player = load_player(name, temperature)
        if isinstance(player, Scripted):
            for game in self.games:
                player.script_of(game)
        return player

"""Who sits with the policy in training."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from collabtrain.episode import Turn
from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.games.tasks import derive_seed
from collabtrain.players import Failure, Player, Request, Scripted, Wrapper
from collabtrain.players.loading import load_player, read_fixed_seats
from collabtrain.rl.types import Start

SELF, START, SNAPSHOTS = OWN = ("self", "start", "snapshots")  # the policy now, before RL, and at earlier steps
FROZEN = "frozen"  # the policy in a frozen seat


class Untrained(Wrapper):
    """A player whose turns carry no tokens, so that nothing it says is trained."""

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        replies = self.player.reply(requests)
        return [replace(reply, tokens=None) if isinstance(reply, Turn) else reply for reply in replies]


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
    """The arguments are the training flags of the same names."""

    def __init__(
        self,
        games: Sequence[Game],
        partners: Sequence[str],
        frozen_seats: Sequence[int],
        fixed_seats: Sequence[str],
        temperature: float,
    ) -> None:
        self.games = games
        self.frozen_seats = frozen_seats
        self.weights = read_pool(partners)
        names = [name for name in self.weights if name not in OWN]
        self.guests = {name: Untrained(self._load(name, temperature)) for name in names}
        fixed = read_fixed_seats(fixed_seats, games[0].seats)
        loaded = {name: self._load(name, 0.0) for name in set(fixed.values())}
        self.fixed = {seat: loaded[name] for seat, name in fixed.items()}
        self._untrained = {player: Untrained(player) for player in loaded.values()}

    @property
    def digests(self) -> list[str]:
        """Of the source of the functions among its players."""
        players = [*(guest.player for guest in self.guests.values()), *self.fixed.values()]
        return [player.digest for player in players if hasattr(player, "digest")]

    def seat(self, game: Game, policy_players: Mapping[str, Player], start: Start, seed: int) -> list[Player]:
        """The players of one group. `policy_players` has the policy and its earlier selves, by their names here."""
        policy = policy_players[SELF]
        if start.episode.twin:
            return [policy]
        seats = range(game.seats)
        rng = random.Random(derive_seed(seed, "seating"))
        (name,) = rng.choices(list(self.weights), list(self.weights.values()))
        if name == SELF:
            players = [policy_players[FROZEN] if seat in self.frozen_seats else policy for seat in seats]
        else:
            learner = rng.choice([seat for seat in seats if seat not in (*self.frozen_seats, *self.fixed)])
            players = [policy if seat == learner else {**self.guests, **policy_players}[name] for seat in seats]
        for seat, player in self.fixed.items():
            players[seat] = self._untrained[player]
        return players

    def _load(self, name: str, temperature: float) -> Player:
        if name == "human":
            raise UsageError("A person cannot sit in training, which plays many episodes at once. Try `play`.")
        player = load_player(name, temperature)
        if isinstance(player, Scripted):
            for game in self.games:
                player.script_of(game)
        return player

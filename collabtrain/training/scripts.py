"""Refusing settings that need a script which the game lacks."""

from collections.abc import Sequence

from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.players import Scripted
from collabtrain.rl.curriculum import read_stages
from collabtrain.rl.starts import POLICY, RandomStarts
from collabtrain.training.components import sft_data_for
from collabtrain.training.config import DEFAULTS, CollabConfig


def check_scripts(game: Game, args: CollabConfig) -> None:
    """Refuses a lead-in or a warm start whose script the game lacks."""
    if args.lead_in and args.lead_in != POLICY:
        _require(game, args.lead_in, "--lead_in", "Give --lead_in self, or none.")
    sft = sft_data_for(args)
    solo_shares = [sft.solo_share_of(stage) for stage in read_stages(sft.curriculum, game)]
    scripted = args.warm_start_steps and not sft.episodes
    for kind, shown in (("solo", max(solo_shares) > 0), ("team", min(solo_shares) < 1)):
        setting = f"warm_start_{kind}_script"
        script = getattr(args, setting)
        if script != DEFAULTS[setting]:
            Scripted(script).script_of(game)
        elif scripted and shown:
            other = f"name another with --{setting}, " if game.scripts else ""
            fix = f"Set --warm_start_steps to 0, {other}or imitate recorded play with --warm_start_episodes."
            _require(game, script, f"The warm start's {kind} play", fix)


def check_hard_shares(games: Sequence[Game], args: CollabConfig) -> None:
    """A share applies to those games whose hard starts can be found. If there are none, it must not be asked for."""
    missing = [RandomStarts(lead_in=args.lead_in).missing_scripts(game) for game in games]
    for setting in ("hard_share", "warm_start_hard_share"):
        if all(missing) and getattr(args, setting) not in (0, DEFAULTS[setting]):
            _require(games[0], missing[0][0], f"--{setting}", "Leave it out.")


def _require(game: Game, script: str, user: str, fix: str) -> None:
    if script not in game.scripts:
        offered = f"has only {', '.join(game.scripts)}" if game.scripts else "has no scripts"
        raise UsageError(f"{user} needs the script {script!r}, but {game.name}/{game.level} {offered}. {fix}")

"""Training on a game that lacks some scripts: a preset gives way, and what the user asked for is refused."""

from collections.abc import Sequence

from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.games.presets import Flags
from collabtrain.players import Scripted
from collabtrain.rl.curriculum import read_stages
from collabtrain.rl.starts import POLICY, RandomStarts
from collabtrain.training.components import lesson_for
from collabtrain.training.config import DEFAULTS, CollabConfig


def fit_scripts(implied: Flags, given: Flags, level: type[Game]) -> Flags:
    """Leaves out of a preset what needs a script that the level lacks."""
    fitted = dict(implied)
    if "solo" not in level.twins:
        fitted.pop("solo_share", None)
    has_script = fitted.get("warm_start_solo_script") in level.scripts and not given.get("mix")
    if "warm_start_samples" in fitted and not (has_script and (fitted | given).get("lead_in")):
        # Only the preset's own level is sure to have its script, and only single decisions are cheap to sample again.
        del fitted["warm_start_samples"]
        fitted.pop("warm_start_solo_script", None)
    if given.get("mix"):  # another game's opening may be all that its seat says
        fitted.pop("hard_skip", None)
    settings = DEFAULTS | fitted | given
    if RandomStarts(lead_in=settings["lead_in"]).missing_scripts(level):
        fitted.pop("warm_start_hard_share", None)
        fitted["hard_share"] = DEFAULTS["hard_share"] if settings["mix"] else 0.0
    if settings["warm_start_steps"] and not settings["warm_start_episodes"]:
        solo, team = (settings[f"warm_start_{kind}_script"] in level.scripts for kind in ("solo", "team"))
        solo = solo and "solo" in level.twins
        if not solo and not team:
            fitted["warm_start_steps"] = 0
        elif not solo or not team:
            fitted["warm_start_solo_share"] = float(solo)
    return fitted


def check_scripts(game: Game, args: CollabConfig) -> None:
    """Refuses a lead-in or a warm start whose script the game lacks."""
    if args.lead_in and args.lead_in != POLICY:
        _require(game, args.lead_in, "--lead_in", "Give --lead_in self, or none.")
    lesson = lesson_for(args)
    solo_shares = [lesson.solo_share_of(stage) for stage in read_stages(lesson.curriculum, game)]
    scripted = args.warm_start_steps and not lesson.episodes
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

"""Refusing a job that cannot work, before any model is loaded."""

import os
from collections.abc import Sequence
from pathlib import Path

from collabtrain.errors import UsageError, refuse_all
from collabtrain.games.game import Game
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Scripted
from collabtrain.players.context import check_context
from collabtrain.players.loading import read_fixed_seats
from collabtrain.rl.checks import require_method
from collabtrain.rl.curriculum import read_stages
from collabtrain.rl.demonstrations import best_episodes
from collabtrain.rl.mix import MixEntry
from collabtrain.rl.partners import read_pool
from collabtrain.rl.starts import POLICY, RandomStarts
from collabtrain.rollout import begin, metric_needs_words
from collabtrain.training import warm_start
from collabtrain.training.components import NO_FORKS, sft_data_for
from collabtrain.training.config import DEFAULTS, CollabConfig
from collabtrain.training.engines import server_url, vllm_faults

_BY_SEAT = ("roles", "frozen_seats", "fixed_seats", "seat_max_tokens")


def check_job(mix: Sequence[MixEntry], args: CollabConfig) -> None:
    launched = int(os.environ.get("WORLD_SIZE", 1))
    if launched != args.world_size:
        raise UsageError(
            f"{launched} processes were launched, but each would train alone. "
            "Launch with one of the Accelerate configs in recipes/accelerate/."
        )
    by_seat = [name for name in _BY_SEAT if getattr(args, name)]
    if len(args.thinking_tokens) > 1:
        by_seat.append("thinking_tokens")
    if args.mix and by_seat:
        raise UsageError(
            f"A mix trains one adapter for all seats, which differ from game to game. Leave out --{by_seat[0]}."
        )
    read_pool(args.partners)
    for entry in mix:
        _check_game(entry.game, args)
    # A share applies to those games whose hard starts can be found. If there are none, it must not be asked for.
    missing = [RandomStarts(lead_in=args.lead_in).missing_scripts(entry.game) for entry in mix]
    for setting in ("hard_share", "warm_start_hard_share"):
        if all(missing) and getattr(args, setting) not in (0, DEFAULTS[setting]):
            _require_script(mix[0].game, missing[0][0], f"--{setting}", "Leave it out.")
    refuse_all(list(vllm_faults(vars(args))))


def check_lengths(mix: Sequence[MixEntry], model: str, args: CollabConfig) -> None:
    for entry in mix:
        check_context(entry.game, model, max(args.seat_max_tokens, default=args.max_completion_length))


def check_components(args: CollabConfig, credit: object, starts: object, sampler: object, value: object) -> None:
    require_method("value", value, "values")
    if value is not None and args.algo == "ppo" and credit is None:
        raise UsageError("PPO's critic learns the game's own return, so it takes no value. Use reward_funcs or GRPO.")
    require_method("credit", credit, "advantages")
    require_method("starts", starts, "draw")
    require_method("sampler", sampler, "sample")
    for kind, part in (("credit", credit), ("starts", starts)):
        if hasattr(part, "state_dict"):
            require_method(kind, part, "load_state_dict")
    if args.refill_rounds and hasattr(starts, "hear"):
        raise UsageError("Starts that have `hear` decide themselves what is played again. Set refill_rounds to 0.")
    if sampler is not None and (args.use_vllm or server_url(args)):
        raise UsageError("A sampler takes the place of vLLM. Leave out one of them.")
    if sampler is not None and (len(set(args.roles)) > 1 or args.frozen_seats):
        raise UsageError("A sampler serves one policy, but each role and frozen seat has an adapter. Leave them out.")


def _check_game(game: Game, args: CollabConfig) -> None:
    _check_seats(game, args)
    _check_program(game, args)
    if game.graded:
        raise UsageError(
            f"The level {game.level} is scored by a grader, so it is for evaluation only. Choose another --level."
        )
    if args.lead_in and not game.interim_rewards:
        raise UsageError(f"The level {game.level} has no reward for single decisions. Add --lead_in none.")
    if args.lead_in and args.lead_in != POLICY:
        _require_script(game, args.lead_in, "--lead_in", "Give --lead_in self, or none.")
    if args.solo_share and "solo" not in game.twins:
        raise UsageError(f"{game.name} has no solo twin. Leave out --solo_share.")
    _check_warm_start(game, args)
    if args.final_settings and not game.informants:
        raise UsageError(f"No seat of {game.name} can be muted or swapped. Leave out --final_settings.")
    (start,) = begin(game, draw_tasks(game.env, "train", args.seed, args.tasks_per_step)[:1])
    if metric_needs_words(game, start) and (game.interim_rewards or args.algo == "ppo"):
        raise UsageError(
            f"The metric {game.metric!r} comes from extra_scores, so only whole episodes can be rewarded with it. "
            "Use --algo grpo on a game without interim_rewards, or make it a score of the rules."
        )
    if args.warm_start_episodes:
        best_episodes(game, sft_data_for(args))


def _check_program(game: Game, args: CollabConfig) -> None:
    if not game.is_program:
        if args.credit == "quote":
            raise UsageError(f"Quote credit is for a --program. For {game.name}, twin credit has the quotes.")
        return
    if args.credit not in ("episode", "quote"):
        raise UsageError(NO_FORKS)
    if args.algo == "ppo":
        raise UsageError("PPO's critic reads a game's state, and a program's is its own. Use --algo grpo.")
    if args.warm_start_steps:
        raise UsageError(
            "A warm start replays episodes, but a program runs once for each. Set --warm_start_steps to 0."
        )
    if game.seats == 1 and args.partners != DEFAULTS["partners"]:
        raise UsageError("All of the program's agents share a seat. For --partners, list them in the setting agents.")


def _check_warm_start(game: Game, args: CollabConfig) -> None:
    if Path(args.output_dir, warm_start.FOLDER, "adapter").exists():  # its scripts have played, and may be gone
        return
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
            _require_script(game, script, f"The warm start's {kind} play", fix)
    if scripted and any(solo_shares) and "solo" not in game.twins:
        raise UsageError(f"{game.name} has no solo twin for the warm start to show. Set --warm_start_solo_share to 0.")


def _require_script(game: Game, script: str, user: str, fix: str) -> None:
    if script not in game.scripts:
        offered = f"has only {', '.join(game.scripts)}" if game.scripts else "has no scripts"
        raise UsageError(f"{user} needs the script {script!r}, but {game.name}/{game.level} {offered}. {fix}")


def _check_seats(game: Game, args: CollabConfig) -> None:
    if len(args.thinking_tokens) not in (1, game.seats):
        raise UsageError(f"--thinking_tokens takes one budget, or one for each of the {game.seats} seats.")
    for name in ("roles", "seat_max_tokens"):
        if len(getattr(args, name)) not in (0, game.seats):
            fix = " A program has a seat for each name in the setting agents." if game.is_program else ""
            raise UsageError(f"--{name} takes one value for each of the {game.seats} seats.{fix}")
    if unknown := [role for role in args.warm_start_roles if role not in args.roles]:
        raise UsageError(f"--warm_start_roles names {unknown[0]!r}, which no seat has. Give it a seat in --roles.")
    if not set(args.frozen_seats) <= set(range(game.seats)):
        raise UsageError(f"--frozen_seats takes seat numbers from 0 to {game.seats - 1}.")
    if len({*args.frozen_seats, *read_fixed_seats(args.fixed_seats, game.seats)}) == game.seats:
        raise UsageError("Every seat is frozen or fixed, so no seat is left to train. Name fewer.")
    if 0 in args.frozen_seats and args.solo_share:
        raise UsageError("Seat 0 plays the solo episodes, but it is frozen. Leave out --solo_share.")

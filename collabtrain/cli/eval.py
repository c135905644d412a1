"""The commands that evaluate."""

import argparse
import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import collabtrain
from collabtrain import processes
from collabtrain.cli import options
from collabtrain.cli.options import Parser
from collabtrain.errors import UsageError
from collabtrain.terminal import say

if TYPE_CHECKING:
    from collabtrain.games.game import Game


def evaluate(parser: Parser, argv: Sequence[str]) -> None:
    """Measures a player alone and in a team, beside the floor. The same command goes on after a kill.

    PLAYER is a Hub id, a run, checkpoint or adapter folder, scripted:NAME, openai:MODEL@BASE_URL,
    module:function or human.
    """
    parser.add_argument("player", metavar="PLAYER")
    parser.add_argument("--game", help="default: the one that the adapter was trained on")
    parser.add_argument("--output_dir", type=Path, help="default: a folder under runs/ that is named for this command")
    options.add_game_flags(parser)
    parser.add_argument(
        "--episodes", type=int, help="tasks in each setting; default: the game's, mostly 200, or all of --tasks"
    )
    parser.add_argument("--tasks", type=Path, metavar="FILE", help="play these tasks, in the game's own format")
    parser.add_argument("--samples_per_task", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0, help="picks the tasks, and seeds the sampling")
    parser.add_argument(
        "--split",
        type=str.lower,
        choices=options.SPLITS,
        help="default: test; train records demonstrations; all is every row of a dataset",
    )
    parser.add_argument("--partner", metavar="PLAYER", help="the teammate, in both seat orders; default: a twin")
    parser.add_argument("--settings", type=options.words, default=(), help="muted,swapped: for each seat in turn")
    parser.add_argument("--cross_play", nargs="+", default=[], metavar="PLAYER", help="a matrix with these players")
    parser.add_argument("--relay", metavar="PLAYER", help="a stronger player, who primes and who recovers the team")
    parser.add_argument("--relay_turns", type=options.numbers, help="default: 0,2,4,6,8")
    parser.add_argument("--grader", metavar="PLAYER", help="reads the transcripts of a graded level")
    parser.add_argument("--judge", metavar="PLAYER", help="scores a program by --rubric, or helps a game's diagnosis")
    parser.add_argument("--referee", metavar="PLAYER", help="a model that restates messages that the rules cannot read")
    parser.add_argument("--fixed_seats", nargs="+", default=[], metavar="SEAT=PLAYER", help="the same in every team")
    parser.add_argument(
        "--agent", nargs="+", action="extend", default=[], metavar="NAME=PLAYER", help="fixes an agent of the program"
    )
    parser.add_argument("--fixed_temperature", type=float, default=0.0, help="of the players in --fixed_seats")
    parser.add_argument("--drift", action="store_true", help="also measure an adapter's KL from its base model")
    parser.add_argument("--checkpoints", action="store_true", help="every checkpoint of the run, on validation tasks")
    parser.add_argument("--batch_size", type=int, default=200, help="episodes played at once, and saved together")
    options.add_player_flags(parser)
    flags = parser.read(argv)
    if flags.checkpoints and flags.split not in (None, "validation"):
        raise UsageError("--checkpoints plays validation tasks, so that no checkpoint is chosen by its test score.")
    if flags.tasks and (flags.split or flags.checkpoints):
        raise UsageError("--tasks takes the place of a split. Leave out --split and --checkpoints.")
    if flags.relay_turns is not None and not flags.relay:
        raise UsageError("--relay_turns needs a --relay player.")

    from collabtrain.games.tasks import listed_tasks
    from collabtrain.players.context import check_context
    from collabtrain.records.fingerprint import source_digest
    from collabtrain.report.display import show_curve, show_results
    from collabtrain.report.page import REPORT
    from collabtrain.runs.curve import checkpoints_of, evaluate_checkpoints

    processes.prepare_jax()
    processes.join_launch()
    source = str(max(checkpoints_of(flags.player).items())[1]) if flags.checkpoints else flags.player
    split = "validation" if flags.checkpoints else flags.split or "test"
    game = options.game_from(flags, source, split)
    _refuse_early(flags, game)
    processes.prepare_process(flags.threads)
    for name in filter(None, [source, flags.partner, flags.relay, *flags.cross_play]):
        check_context(game, name, flags.max_new_tokens, flags.base_model)
    if not flags.tasks:
        listed_tasks(game.env, split, flags.seed, flags.episodes or 1)  # too few are refused before a player loads
    if flags.output_dir is None:
        command = hashlib.sha256(repr((list(argv), game.args, source_digest(type(game)))).encode()).hexdigest()[:8]
        flags.output_dir = Path("runs", f"eval-{game.name}-{command}")
    load = functools.partial(options.player_from, flags=flags, temperature=game.temperature)
    load_once = functools.cache(load)
    plan = _plan(flags, game, load_once)
    if flags.checkpoints:
        show_curve(evaluate_checkpoints(game, flags.player, flags.output_dir, load, **plan))
    else:
        player = load_once(flags.player)
        show_results(collabtrain.evaluate(game, player, split=split, output_dir=flags.output_dir, **plan))
    say(f"Report: {flags.output_dir / REPORT}")


def _refuse_early(flags: argparse.Namespace, game: "Game") -> None:
    """Some of `evaluate`'s checks, before torch is imported or any player is loaded."""
    from collabtrain.evaluation.lineups import plan_lineups
    from collabtrain.games.registry import address_of
    from collabtrain.players import Scripted
    from collabtrain.records.folders import check_folder
    from collabtrain.runs.evaluate import check_counts

    check_counts(1 if flags.episodes is None else flags.episodes, flags.samples_per_task, flags.batch_size)
    if not game.is_program:  # whose seats follow from its players
        anyone = Scripted("silent")
        plan_lineups(game, anyone, flags.partner and anyone, flags.settings, grader=flags.grader and anyone)
    if flags.output_dir:
        job = {} if flags.checkpoints else {"game": address_of(game), "level": game.level, "seed": flags.seed}
        processes.on_first(check_folder, flags.output_dir, job, True)


def _plan(flags: argparse.Namespace, game: "Game", load: Callable[[str], object]) -> dict[str, Any]:
    """The keywords of `evaluate`, with their players loaded."""
    from collabtrain.players.loading import read_fixed_seats
    from collabtrain.report.display import ProgressLines
    from collabtrain.runs.game_flags import read_agents

    fixed: dict[Any, str] = {**read_fixed_seats(flags.fixed_seats, game.seats)}
    fixed |= read_agents(flags.agent, game.is_program)
    load_fixed = functools.cache(lambda name: options.assistant_from(name, flags, flags.fixed_temperature))
    has_human = "human" in (flags.player, flags.partner, *fixed.values())
    as_given = ("settings", "episodes", "samples_per_task", "seed", "tasks", "drift", "wording")
    plan = {name: getattr(flags, name) for name in as_given} | {
        "partner": load(flags.partner) if flags.partner else None,
        "relay": load(flags.relay) if flags.relay else None,
        "cross_play": [load(name) for name in flags.cross_play],
        "grader": options.assistant_from(flags.grader, flags),
        "judge": None if game.is_program else options.assistant_from(flags.judge, flags),
        "referee": options.assistant_from(flags.referee, flags),
        "fixed_seats": {seat: load_fixed(name) for seat, name in fixed.items()},
        "batch_size": 1 if has_human else flags.batch_size,
        "progress": ProgressLines(),
    }
    if flags.relay_turns is not None:
        plan["relay_turns"] = flags.relay_turns
    return plan


def regrade(parser: Parser, argv: Sequence[str]) -> None:
    """Grades the transcripts of an evaluation again, with another grader. The first evaluation is left as it is."""
    parser.add_argument("source", metavar="DIR", type=Path)
    parser.add_argument("--grader", metavar="PLAYER", required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    options.add_player_flags(parser)
    flags = parser.read(argv)

    from collabtrain.report.display import ProgressLines, show_results

    processes.prepare_process(flags.threads)
    grader = options.player_from(flags.grader, flags, 0.0)
    show_results(collabtrain.regrade(flags.source, grader, flags.output_dir, ProgressLines()))

"""The commands that list, play and score games."""

import json
import random
from collections.abc import Sequence

from collabtrain.cli import options
from collabtrain.cli.options import Parser
from collabtrain.errors import UsageError
from collabtrain.processes import prepare_process
from collabtrain.records.files import read_lines
from collabtrain.terminal import say, show_table


def games(parser: Parser, argv: Sequence[str]) -> None:
    """Lists the installed games."""
    parser.read(argv)

    from collabtrain.games.registry import game_levels, game_names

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


def play(parser: Parser, argv: Sequence[str]) -> None:
    """Take a seat beside any player. You read what a model would; end a line with a backslash to write another."""
    parser.add_argument("game", metavar="GAME")
    parser.add_argument("--partner", metavar="PLAYER", required=True)
    parser.add_argument("--seat", type=int, default=0, help="yours")
    parser.add_argument("--seed", type=int, help="picks the task; default: a new one each time")
    parser.add_argument("--split", type=str.lower, choices=options.SPLITS, default="validation", help="of the task")
    parser.add_argument("--grader", metavar="PLAYER", help="reads the transcript of a graded level")
    options.add_game_flags(parser)
    options.add_player_flags(parser)
    flags = parser.read(argv)

    from collabtrain.evaluation.lineups import check_grader, worded
    from collabtrain.games.tasks import draw_tasks
    from collabtrain.players import Player
    from collabtrain.players.context import check_context
    from collabtrain.players.human import Human
    from collabtrain.rollout import Match, begin, rollout

    prepare_process(flags.threads)
    game = options.game_from(flags, flags.partner, flags.split)
    if not 0 <= flags.seat < game.seats:
        raise UsageError(f"--seat must be from 0 to {game.seats - 1}.")
    check_grader(game, bool(flags.grader))
    seed = random.randrange(1_000_000) if flags.seed is None else flags.seed
    (start,) = begin(game, draw_tasks(game.env, flags.split, seed, 1))
    check_context(game, flags.partner, flags.max_new_tokens, flags.base_model)
    partner = options.player_from(flags.partner, flags, game.temperature)
    game = worded(game, flags.wording, partner, None)
    grader = options.assistant_from(flags.grader, flags)
    players: list[Player] = [Human() if seat == flags.seat else partner for seat in range(game.seats)]
    say(f"{game.name}/{game.level} with --seed {seed}. You have seat {flags.seat}.")
    (episode,) = rollout(game, [Match(start, players + ([grader] if grader else []), seed)])

    if episode.turns and (last := episode.turns[-1]).seat != flags.seat:
        say(f"\nseat {last.seat}: {last.text}")
    say(f"\nEnded by: {episode.ending}. " + ", ".join(f"{name} {score:.2f}" for name, score in episode.scores.items()))
    for title, rows in game.picture(episode.world.state if episode.world else None).items():
        say("\n".join(["", title, *rows]))


def score(parser: Parser, argv: Sequence[str]) -> None:
    """Scores play that was recorded elsewhere, and prints one JSON line for each line of the file."""
    parser.add_argument("game", metavar="GAME")
    parser.add_argument("file", metavar="FILE.jsonl")
    flags = parser.read(argv)

    from collabtrain.games.registry import game_levels

    prepare_process()
    game = next(iter(game_levels(flags.game).values()))
    scores = []  # printed only once every line has passed, so that a pipe never gets half a result
    for number, record in list(read_lines(flags.file)):
        try:
            scores.append(game.score_record(record))
        except UsageError as error:
            full_stop = "" if str(error).endswith((".", "?")) else "."
            raise UsageError(f"{flags.file}, line {number}: {error}{full_stop}") from error
    if not scores:
        raise UsageError(f"{flags.file} is empty. It should hold one JSON object a line.")
    print("\n".join(map(json.dumps, scores)))

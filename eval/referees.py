"""How well the referees read SmolLM2-1.7B-Instruct, against labels that a larger model wrote.

A line of the file has a message's `kind`, its `text`, and what it `means` in the game's own words, which is empty if a
reader could not tell one move from it. The referees were written with only the `tuning` part at hand.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from run import current_commit

from collabenvs.ask.dialogue import asserted
from collabenvs.ask.words import PLACES
from collabenvs.craft.board import CLARIFY
from collabenvs.craft.instructions import read_instruction, sentence
from collabenvs.craft.notation import WAIT, read_short_form, short_form
from collabenvs.drills.dialogue import action_line, read_action, read_orders
from collabenvs.maze.offers import DIRECTIONS, read_move, read_offer
from collabtrain.evaluation.statistics import estimate, show
from collabtrain.records.files import read_lines, write_json

MESSAGES = Path(__file__).parent / "data" / "chat_messages.jsonl"
OUTPUT = Path(__file__).parent / "results" / "referees.json"


def _offer(text: str) -> str:
    offer = read_offer(text)
    return "yes" if offer.kind == "yes" else "" if offer.move is None else DIRECTIONS[offer.move]


def _builder(text: str) -> str:
    move = read_short_form(text)
    return "" if move is None else WAIT if move.action == CLARIFY else short_form(move)


def _action(name: str) -> Callable[[str], str]:
    return lambda text: "" if (action := read_action(text, name)) is None else action_line(action)


READERS: dict[str, Callable[[str], str]] = {
    "maze team": _offer,
    "maze solo": lambda text: "" if (move := read_move(text)) is None else DIRECTIONS[move],
    "craft builder": _builder,
    "craft director": lambda text: sentence(asked) if (asked := read_instruction(text)) else "",
    "drills Ann": _action("Ann"),
    "drills Ben": _action("Ben"),
    "drills solo": lambda text: ", ".join(map(action_line, read_orders(text, 2) or [])),
    "ask answer": lambda text: places[0] if len(places := asserted(PLACES, text)) == 1 else "",
}


def measure(messages: Sequence[dict[str, str]]) -> dict[str, Any]:
    """A move is wrong if it is not the label, also where the label is empty."""
    pairs = dict(enumerate((READERS[each["kind"]](each["text"]), each["means"]) for each in messages))
    wrong = {str(number): float(read not in ("", means)) for number, (read, means) in pairs.items()}
    right = {str(number): float(read == means) for number, (read, means) in pairs.items() if means}
    return {
        "messages": len(wrong),
        "clear": len(right),
        "wrong_moves": estimate(wrong, bounds=(0.0, 1.0)),
        "clear_ones_read": estimate(right, bounds=(0.0, 1.0)),
    }


def figures() -> dict[str, dict[str, Any]]:
    messages = [message for _, message in read_lines(MESSAGES)]
    parts = {part: [each for each in messages if each["part"] == part] for part in ("tuning", "held_out")}
    for game in ("maze", "craft", "drills", "ask"):
        parts[f"held_out {game}"] = [each for each in parts["held_out"] if each["kind"].startswith(game)]
    return {name: measure(part) for name, part in parts.items()}


if __name__ == "__main__":
    record = figures()
    write_json(OUTPUT, {"commit": current_commit(), **record})
    for name, part in record.items():
        print(name, part["messages"], show(part["wrong_moves"]), part["clear"], show(part["clear_ones_read"]))

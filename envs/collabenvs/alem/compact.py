"""The `compact` level: the same worlds in about a hundred tokens, for small models."""

from collections.abc import Sequence
from dataclasses import dataclass

from collabenvs.alem import scripts
from collabenvs.alem.game import Alem
from collabenvs.alem.replies import reply, tagged
from collabenvs.alem.rules import State
from collabenvs.alem.sights import Bodies, Cell, Sight, place, read_chance
from collabtrain import Chat, Message, as_chat


@dataclass(frozen=True)
class CompactAlem(Alem):
    """It tells of trees and of the joint tasks on them, which need no tools. Any of ALEM's actions may be named."""

    level = "compact"
    message_tokens = 48
    wording = {
        "rules": "Cut trees: face one, then Do. A sync needs Do from several at once, a handover from two in turn.",
        "team": "Reply like <action>Move East</action>",
        "solo": "Reply with three actions like <action>Move East</action>",
        "messages": "<communication>Meet 3,4</communication>",
        "scratchpad": "<scratchpad>a note</scratchpad>",
        "body": "Agent $seat at $position faces $ahead, $facing. Free: $free. Health, food, drink: $needs.",
        "inactive": "Agent $seat cannot act.",
    }
    full_wording = {
        "rules": "You are an agent of a team of three, in a world of cells. Positions are x,y. To cut a tree, stand "
        "next to it, face it, and act Do. Moving towards something also turns you to face it. A sync is a tree that "
        "needs Do from several agents on the same step. A handover needs Do from one, and soon after from another. "
        "The actions are Move North, Move South, Move East, Move West, Do and Noop.",
        "team": "Put one action between tags, like <action>Move East</action>. ",
        "solo": "You direct all three. Give an action for each in order, each like <action>Move East</action>. ",
        "messages": "Your teammates read, on the next step, what you put between <communication> and </communication>.",
        "scratchpad": " Only you read what you put between <scratchpad> and </scratchpad>.",
    }
    full_message_tokens = 192
    untrained_tokens = 1024

    history: int = 1
    scratchpad: bool = False

    def prompt(self, view: Bodies, seat: int, dialogue: Sequence[Message]) -> Chat:
        earlier = [
            Bodies({body: frames[: 1 - ago] for body, frames in view.frames.items()})
            for ago in range(len(view.history()), 1, -1)
        ]
        lines = [self._body(sight) for moment in [*earlier, view] for sight in moment.sights]
        lines += [line for heard in self.heard(dialogue, 1) for line in heard]
        if notes := self.notes(seat, dialogue):
            lines.append(f"Note: {notes}")
        return self._chat(lines)

    def private_text(self, view: Bodies, seat: int) -> str:
        """Its nearest joint task. Teammates see where it stands, and the rest matters only to its own step."""
        chance = view.sights[0].chance
        return f"{chance}." if chance else ""

    def twin_prompt(self, view: Bodies, texts: Sequence[str]) -> Chat:
        told = zip(view.sights, map(read_chance, texts), strict=True)
        return self._chat([self._body(sight._replace(chance=chance)) for sight, chance in told])

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """The actions of `expert` as the solo twin."""
        sights = Bodies(dict(enumerate(state.frames))).sights
        return reply(scripts.orders(sights, [sight.chance for sight in sights])) if self.twin else None

    def team_key(self, key: str, seat: int, told: str) -> str:
        return reply([tagged(key, "action")[seat]], told if self.messages else "")

    def _chat(self, lines: Sequence[str]) -> Chat:
        form = self.say("solo" if self.twin else "team")
        if self.messages and not self.twin:
            form += self.say("messages")
        if self.scratchpad:
            form += self.say("scratchpad")
        return as_chat(f"{self.say('rules')} {form}", "\n".join(lines), 0, ())

    def _body(self, sight: Sight) -> str:
        if not sight.active:
            return self.say("inactive", seat=sight.seat)

        def way_to(cell: Cell) -> str:
            down, right = cell[0] - sight.position[0], cell[1] - sight.position[1]
            legs = [(abs(right), "east" if right > 0 else "west"), (abs(down), "south" if down > 0 else "north")]
            return " ".join(f"{steps} {heading}" for steps, heading in legs if steps) or "here"

        parts = [
            self.say(
                "body",
                seat=sight.seat,
                position=place(sight.position),
                ahead=sight.ahead,
                facing=sight.facing,
                free=" ".join(sight.free) or "none",
                needs=" ".join(map(str, sight.needs)),
            )
        ]
        if sight.tree:
            parts.append(f"Tree {way_to(sight.tree)}.")
        if chance := sight.chance:
            parts.append(f"{chance}, {way_to(chance.cell)}.")
        if sight.teammates and not self.twin:
            parts.append(f"Team: {', '.join(map(way_to, sight.teammates.values()))}.")
        return " ".join(parts)

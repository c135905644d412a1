"""Reading what a message offers: a move, a yes, or a whole route. Where it is not sure, it reads no move."""

import functools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from collabenvs.maze.generator import STEPS
from collabenvs.maze.refusals import refuses
from collabenvs.maze.rules import Cell
from collabtrain import Mention, find_mentions, unwrap

DIRECTIONS = ("up", "down", "left", "right")  # in the order of the actions
DIRECTION = f"({'|'.join(DIRECTIONS)})"
MAX_ROUTE = 1000

_NAMES = dict(zip((*DIRECTIONS, "north", "south", "west", "east"), (0, 1, 2, 3) * 2, strict=True))
_WAY = rf"(?:{'|'.join(_NAMES)})(?:wards?)?\b"
_CELL = r"\(? ?\d{1,2} ?, ?\d{1,2} ?\)?"
_GOING = (
    r"mov(?:e|ing)|go(?:ing)?|head(?:ing)?|step(?:ping)?|proceed(?:ing)?|continu(?:e|ing)|turn(?:ing)?"
    r"|token\s(?:moves|goes)"
)
_CHOOSING = (
    r"take|try|choose|choice|pick|propose|proposal|suggest|recommend|vote|prefer|direction|action|answer|now|next"
    r"|(?:how|what) about|yes|agreed?|accept|confirm(?:ed)?|okay|ok|fine by me"
)
_FILLER = (
    r"is|be|will|would|should|on|with|for|to|the|our|token|it|us|one|1|a|cell|step|square|space|back|further|@"
    r"|in(?=\sthe\sdirection)|direction(?:\sof)?"
)
_MENTION = re.compile(
    rf"""
      (?:\b(?:{_GOING}|{_CHOOSING.replace(" ", "[ ]")})\b(?:[:,\u2014]?\s(?:{_FILLER}))*(?:[:\u2014]\s?|,?\s)
        | (?=\b{_WAY}\s(?:(?:on)?to|into|from)\s{_CELL.replace(" ", "[ ]")})
        | (?=\b{_WAY}\s(?:it\sis|works|sounds\sgood|approved|we\sgo)\b)
        | (?:^|(?<=[.!?]\s))(?=(?:up|down|left)[.!]*$))
      (?P<way>{_WAY})
      (?!'s|\sis(?!\s(?:correct|fine|good|ok))
        |\s(?:was|has|and\s\w+\sare|looks|seems|of|ahead|(?<=right\s)(?:away|now)|here|there|corner|side|edge|hand|wall|open|\?))
    | \b(?:{_GOING}|take|yes|agreed?|accept)\b(?:,?\s(?:{_FILLER}|onto|into|position))*\s?
      (?=from\s\(|\()(?!\(?\s?{_WAY})
    """,
    re.VERBOSE | re.MULTILINE,
)
_CELLS_AFTER = re.compile(
    rf"[^()]{{0,22}}?(?:from (?P<origin>{_CELL}) ?(?:to|\u2192|->) ?|(?<!from ))"
    rf"(?P<target>\({_CELL[3:]})"
)
_GOES_ON = re.compile(
    rf"(?:,? and|[,/-])? ?(?:(?:(?:to|towards?) (?:the|your|my|our) )?{_WAY}"
    r"|(?:by )?(?:[2-9]|two|three|four|five|twice|until|all)\b)"
)
_NEXT_STEP = re.compile(r"\b(?:then|next|finally|lastly),? \Z")
# An example, a story of what happened, or a route that might be taken.
_NOT_OFFERED = re.compile(
    r"\b(?:like|such as|(?<!would )(?<!'d )say|write|type)\W*\Z|\bas (?:i|you|we) \Z"
    r"|\b(?:navigated|steered|solved|reached)\b.* by \Z"
    r"|\bpossible (?:path|way|route)\b|\b(?:was(?: to)?|currently|previously|already) \Z"
    r"|\bwhy (?:(?:should|would|do) (?:we|i|you) (?:want to )?)?\Z"
)
_WALLED = re.compile(
    r"[^,]{0,40},(?:[^,]{0,40},)? but (?:i|you|we)(?:'ll|'d| will| would)? (?:encounter|hit|find|run into) a wall\W*\Z"
    r"| (?:would |will )?(?:hits?|(?:leads?|runs?) (?:in)?to) a wall\b"
)
# The form that the prompts ask for.
_CLOSING_LINE = re.compile(rf"(?:^|[.!?,;:\n\u2014-])[\s*_`]*move[\s:*_`]+{DIRECTION}[\s.!*_`]*\Z", re.IGNORECASE)
_YES = re.compile(
    r"(?:(?:yes|yeah|yep|ok(?:ay)?|sure|agreed|(?:i )?(?:fully )?(?:agree|accept|confirm)|accepted|confirmed|approved"
    r"|(?:that's|that is) (?:an? |the )?(?:correct|good|fine)(?: choice| move| idea| call)?"
    r"|(?:that |it )?(?:sounds (?:good|great|like a plan)|works|is fine)|(?:good|great) (?:idea|plan|call)|fine|deal"
    r"|let's (?:do (?:it|that|so)|go(?: for it)?|proceed)|go ahead|(?:for|by|with|to) (?:me|you|that|it)|partner"
    r"|(?:with |to )?(?:your|the|that|this) (?:proposal|suggestion|move|plan|idea))\b[\s,.!\u2014-]*)+"
)
_NO = re.compile(r"(?:no\b|pass\b|i (?:disagree|refuse|reject|can't|cannot|don't agree|do not agree))")
_RECALLED = re.compile(r"\b(?:proposal|suggestion)(?: was| is)?\W*\Z")
_ROUTE_ITEM = re.compile(
    rf"(?:(?P<before>\d|two|three|four|five) ?(?:x|times|cells?|steps?)? ?)?(?P<way>{_WAY})"
    r"(?: ?(?:x|\u00d7|by)? ?(?P<after>\d(?![\d,]\d)|two|three|four|five|twice)\b(?: (?:times|cells?|steps?))?)?"
)
_ROUTE_GLUE = re.compile(
    rf"(?:(?:from|to|onto|at) )?\({_CELL[3:]}|\bstep \d+"
    r"|\b(?:then|and|first|next|finally|again|move|go|once|one cell)\b"
    r"|\b(?:to )?(?:reach )?the goal\b|->|[.:!>\u2192]"
)
_COUNTS = {"two": 2, "twice": 2, "three": 3, "four": 4, "five": 5}


class Offer(NamedTuple):
    """`move`: it names one, or only the cell that it leads to. `if`: it does so under a condition. `yes`: it accepts
    whatever was proposed. `no`: it refuses. `talk`: it offers nothing. `unread`: it may offer something."""

    kind: Literal["move", "if", "yes", "no", "talk", "unread"]
    move: int | None = None
    target: Cell | None = None  # in the speaker's own numbering
    after_refusal: bool = False  # its message also says no, so it can only be a move in place of another


@functools.lru_cache(maxsize=1 << 14)
def read_offer(text: str, arrived_at: Cell | None = None) -> Offer:
    """With the team's cell, a message that only repeats the move onto it offers nothing."""
    offer = _named_offer(text, arrived_at)
    if offer.kind not in ("move", "if"):
        return offer
    other_ways = [name for name, move in _NAMES.items() if move != offer.move]
    own_ways = [name for name, move in _NAMES.items() if move == offer.move]
    return offer._replace(after_refusal=refuses(text, own_ways, other_ways))


def _named_offer(text: str, arrived_at: Cell | None) -> Offer:
    mentions = _mentions(text)
    offers = []
    for mention in mentions:
        if mention.stance != "denied" and not _is_echo(offer := _offer(mention), arrived_at):
            offers.append((mention, offer))
    if not offers:
        return _without_move(text, mentions)

    last, offer = offers[-1]
    firm = [(mention, offer) for mention, offer in offers if mention.stance in ("concluded", "meant")]
    if last is mentions[-1] and last.stance == "later":
        in_a_route = firm and _NEXT_STEP.search(last.before)
        if _CLOSING_LINE.search(text.rstrip()[-200:]) and not in_a_route:
            return offer
    if firm:
        return _settled(firm, text)
    if all(other == offer for _, other in offers) and offers[0][0].stance in ("conditional", "later"):
        return offer._replace(kind="if") if offer.kind == "move" else offer
    if len(offers) > 1:  # alternatives
        return Offer("unread")
    words = unwrap(text).lower()  # one move, perhaps in the partner's own words
    if _recalls_to_accept(last, words):
        return offer
    return Offer("no" if _NO.match(words) else "unread")


def _mentions(text: str) -> list[Mention]:
    """The moves that a message names, but for examples and stories. One that is said to hit a wall is denied."""
    mentions = [mention for mention in find_mentions(text, _MENTION) if not _NOT_OFFERED.search(mention.before)]
    return [mention._replace(stance="denied") if _WALLED.match(mention.after) else mention for mention in mentions]


def _without_move(text: str, mentions: Sequence[Mention]) -> Offer:
    if mentions:
        return Offer("no" if any(mention.stance == "denied" for mention in mentions) else "talk")
    words = unwrap(text).lower()
    if _YES.fullmatch(words):
        return Offer("yes")
    return Offer("no" if _NO.match(words) else "talk")


def _recalls_to_accept(mention: Mention, words: str) -> bool:
    """As in "Yes. Your proposal was: move down" and "Your proposal, move down, works for me"."""
    opening = re.split(r"[.!,\n]", words)[0]
    says_yes = opening in ("good", "great") or _YES.fullmatch(opening) or _YES.fullmatch(mention.after.strip(", "))
    return bool(says_yes and _RECALLED.search(mention.before))


def _settled(firm: list[tuple[Mention, Offer]], text: str) -> Offer:
    """Of several, a conclusion wins, and so does a closing line of its own. A list of moves names none."""
    last, offer = firm[-1]
    moves = {other.move for _, other in firm} - {None}
    targets = {other.target for _, other in firm} - {None}
    if all(other.kind == "move" for _, other in firm) and len(moves) <= 1 and len(targets) <= 1:
        return Offer("move", next(iter(moves), None), next(iter(targets), None))
    closes = _CLOSING_LINE.search(unwrap(text)[-200:]) and last.match.end() >= len(last.match.string.rstrip(".!")) - 80
    in_a_list = len(firm) > 1 and not firm[-2][0].before.strip() and firm[-2][0].match[0].startswith("move")
    return offer if last.stance == "concluded" or (closes and not in_a_list) else Offer("unread")


def _offer(mention: Mention) -> Offer:
    cells = _CELLS_AFTER.match(mention.after)
    origin, target = (_cell(cells[name]) if cells else None for name in ("origin", "target"))
    if way := mention.match["way"]:
        return Offer("unread") if _GOES_ON.match(mention.after) else Offer("move", _move(way), target)
    step = [target[0] - origin[0], target[1] - origin[1]] if origin and target else None
    if step in STEPS.tolist():
        return Offer("move", STEPS.tolist().index(step), target)
    return Offer("move", None, target) if target and not origin else Offer("unread")


def _cell(text: str | None) -> Cell | None:
    numbers = re.findall(r"\d+", text or "")
    return (int(numbers[0]), int(numbers[1])) if numbers else None


def _move(way: str) -> int:
    return _NAMES[re.sub("wards?$", "", way)]


def _is_echo(offer: Offer, here: Cell | None) -> bool:
    """Players count from 0 or from 1. Neither count makes a step from here look like the cell here."""
    return here is not None and offer.target in (here, (here[0] + 1, here[1] + 1))


def in_reply(earlier: Offer, offer: Offer) -> Offer:
    """A refusal that repeats the move before it neither accepts that move nor proposes it."""
    return Offer("no") if offer.after_refusal and _shared_move(earlier, offer) is not None else offer


def last_agreed(offers: Sequence[Offer]) -> int | None:
    """The move that the last two of these agree on. The one before them tells whether the first is a refusal."""
    earlier, proposal, answer = [Offer("talk")] * (3 - len(offers)) + list(offers[-3:])
    return agreed_move(in_reply(earlier, proposal), answer)


def agreed_move(proposal: Offer, answer: Offer) -> int | None:
    """The move that one message proposes and the next accepts."""
    return _shared_move(proposal, in_reply(proposal, answer))


def _shared_move(proposal: Offer, answer: Offer) -> int | None:
    if proposal.kind not in ("move", "if") or answer.kind not in ("move", "yes"):
        return None
    if answer.kind == "yes":
        return proposal.move
    if proposal.move is not None and answer.move is not None:
        return proposal.move if proposal.move == answer.move else None
    if proposal.target != answer.target:
        return None
    return answer.move if proposal.move is None else proposal.move


def read_move(text: str) -> int | None:
    """The move that a message plainly names."""
    offer = read_offer(text)
    return offer.move if offer.kind == "move" else None


def read_route(text: str) -> list[int] | None:
    """The moves after the last label such as `Route:`, or of a reply that ends with nothing but a list of them."""
    words = unwrap(text).lower()
    labels = find_mentions(
        words, r"\b(?:route|path|moves|solution)\b(?: is| would be)?(?: ?:|(?= (?:up|down|left|right)\b))"
    )
    if not labels:
        return _closing_list(words)[:MAX_ROUTE] or None
    if labels[-1].stance == "denied":
        return None
    route: list[int] = []
    rest = labels[-1].match.string[labels[-1].match.end() :]
    for part in re.split(r"\n|(?<=[.!]) ", rest.strip()):
        if (moves := _listed(part)) is None:
            # Further moves in other words would leave the route short.
            return route if route and not re.search(rf"\b{_WAY}", part) else None
        route += moves
    return route[:MAX_ROUTE] or None


def _closing_list(words: str) -> list[int]:
    """The moves of the last lines that hold nothing else."""
    route: list[int] = []
    for line in words.split("\n"):
        moves = _listed(line)
        route = [] if moves is None else route + moves
    return route


def _listed(line: str) -> list[int] | None:
    """None unless the line holds only moves."""
    route = []
    for part in re.split("[,;]", _ROUTE_GLUE.sub(" ", line)):
        part = " ".join(part.split())
        if _ROUTE_ITEM.sub("", part).strip(" -"):
            return None
        for item in _ROUTE_ITEM.finditer(part):
            count = item["before"] or item["after"] or "1"
            route += [_move(item["way"])] * int(_COUNTS.get(count, count))
    return route

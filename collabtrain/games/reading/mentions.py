"""Whether a message means what it mentions. "Don't move left" and "move left or right" name a move, and choose none."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

from collabtrain.games.reading.wrapping import plain, unwrap

Stance = Literal["concluded", "meant", "later", "conditional", "aside", "denied"]
Value = TypeVar("Value")

MAX_MENTIONS = 100  # the last of a message

# A line that ends with a colon runs on into the next.
_SENTENCE_END = re.compile(r"[.!?;]+(?=\s|\Z)|(?<!:)\n")
_CLAUSE_END = re.compile(
    r",(?! ?\d)|\u2014| - |\b(?:but|so|because|since|though|although|however|therefore|while|whereas)\b"
    r"|\band (?=i\b|we\b|you\b|let's|it\b|the\b|then\b)"
)
_POINTS_AHEAD = re.compile(
    r"\b(?:proposal|proposed?|suggestion|suggest(?:ed)?|idea|plan|this|that|following|move|answer|instruction|order"
    r"|request|said|wrote|say|do|accept|reject|refuse|not|don't|never|avoid|options?|example) ?\Z"
)
_IDIOM = re.compile(
    r"\bwhy (?:not|don't)\b|\b(?:no|without) (?:problem|worries|objections?|doubt|choice but|reason not)\b"
    r"|\b(?:don't|wouldn't) mind\b|\bcouldn't agree more\b|\bif (?:you (?:agree|like|can)|possible|so\b|(?:that|it)"
    r"(?:'s| is) (?:ok|okay|fine|all right)|that works)"
)
_NEGATION = re.compile(
    r"n't\b|\b(?:not|no|never|cannot|cant|dont|neither|nor|avoid\w*|without|instead of|than|against|except|unable"
    r"|reject\w*|refus\w+|declin\w+|veto|disagree with|object to|forget|(?:wrong|impossible|unsafe|mistake) to)\b"
)
_BAD = r"(?:wrong|mistake|bad|impossible|unsafe|dangerous|illegal|invalid|incorrect|blocked|terrible|ruled out)\b"
_REFUSED = r"(?:rejected|refused|declined|denied|vetoed|unacceptable)\b"
_FAILS = (
    rf"(?:(?:'s| is| was| would be| seems| looks| sounds)(?: like)? (?:an? |too |very )?(?:{_BAD}|{_REFUSED})"
    r"|(?:(?:'s| is| would| will| does) not| isn't| wouldn't| won't| doesn't) (?:be )?(?:an? |the )?"
    r"(?:work|possible|option|good|safe|right|correct|allowed|open|free|clear|help|it\b|answer))"
)
_VERDICT = re.compile(rf"\)?(?:,(?: which)?)?{_FAILS}| ?[:(\u2014-] ?{_REFUSED}")
_CONDITION = re.compile(r"\b(?:if|unless|provided|assuming|as long as|in case|suppose)\b|^were\b")
_ALTERNATIVE = re.compile(r"\b(?:or|either|whether)\b")
_ASIDE = re.compile(r"\b(?:otherwise|alternatively|options?(?: \w)? ?:|for example|e\.g|fallback|like:)|^or\b")
_CITATION = (
    r"\b(?:you|they|he|she|partner)(?: have| has| had| are|'ve|'re| just| first)* "
    r"(?:said|wrote|propos(?:ed|ing)|suggest(?:ed|ing)|asked|wanted|told|offered|recommended)\b"
    r"|\b(?:your|their|partner's) (?:(?:last|latest|first|previous|earlier|original) )?"
    r"(?:proposal|suggestion|idea|plan|message|offer|request)\b"
    r"|\b(?:your|their|partner's|the) (?:proposed|suggested) \w+"
    r"|\b(?:proposal|suggestion) was\b"
)
_CITED = re.compile(_CITATION)
# The clause that is cited comes after a mark, as in "Your proposal was: ...".
_CITED_NEXT = re.compile(rf"(?:{_CITATION})(?: (?:was|is|were|read|said|me|this|to|as follows))* ?[:,\u2014-]\s*\Z")
_ENDORSED = re.compile(r"\b(?:agree\w*|accept\w*|confirm\w*|follow\w*|like|as you|go with|yes)\b")
_LATER = re.compile(r"\b(?:then|after(?:wards)?|later|from there|once|eventually|followed by)\b")
_LAST_STEP = re.compile(r"\b(?:finally|lastly|next)\b")
_CONCLUSION = re.compile(
    r"\b(?:so|therefore|thus|hence|final|answer|conclusion|decision|actually|correction|i meant?|on second thoughts?)\b"
    r"|\b(?:move|action|choice) ?(?::|is\b)"
)
_RETRACTION = re.compile(
    r"(?:(?<=[.!?;,\n\u2014])|(?<= -)) ?(?:(?:but|oh|hmm|wait|actually|sorry|hold on)[,.!]? )*"
    r"(?:(?P<mild>(?:actually|wait|sorry|hold on)\b)(?![,.!]? (?:no|not|don't|do not|let's not)\b)"
    r"|scratch that|never ?mind|on second thought|correction\b|i meant?\b|i take (?:that|it) back|or rather"
    r"|or (?:perhaps |maybe )?not[.!]*$|my (?:mistake|bad)|oops|no(?=[,.!\u2014]|$| wait)"
    rf"|(?:nope|nah|no (?:way|thanks|deal)|(?:absolutely|certainly|definitely) not|i don't think so|{_REFUSED}"
    r"|i (?:refuse|disagree|decline|reject|object|(?:don't|do not|can't|cannot|won't) (?:agree|accept|do))"
    r"(?: (?:with |to )?(?:that|this|it))?)(?=[.!]|$)"
    rf"|(?:let's not|don't|do not)(?: do (?:that|it))?(?=[,.!]|$)|(?:that|this|it){_FAILS})",
    re.MULTILINE,
)
_NEAR = 60  # characters within which a mention is what a mild "actually" leads to


class Mention(NamedTuple):
    """One place where a message names something, and how it is meant.

    Example:
        >>> [mention.stance for mention in find_mentions("Not the barn, but the shed.", "barn|shed")]
        ['denied', 'meant']
    """

    match: re.Match[str]
    """In the message's plain, lower-case text."""
    stance: Stance
    """`concluded`: the outcome of reasoning, or a correction. `meant`: plainly said. `later`: for after something else.
    `conditional`: under an "if". `aside`: an alternative, or another's words. `denied`: negated or taken back."""
    before: str
    """Its sentence up to it."""
    after: str
    """The rest of its sentence, with the closing mark."""


def find_mentions(text: str, pattern: str | re.Pattern[str]) -> list[Mention]:
    """Every match in an English message, with whether the message means it.

    Args:
        text: A player's message, wrapped in any way.
        pattern: Is matched against its words in lower case, without markup.

    Returns:
        The mentions in order, up to the last 100.
    """
    words = plain(text).lower()
    matches = list(re.finditer(pattern, words))[-MAX_MENTIONS:]
    if not matches:
        return []
    ends = list(_SENTENCE_END.finditer(words))
    retracted = _retracted_before(words, matches)
    mentions: list[Mention] = []
    for match in matches:
        start = max((end.end() for end in ends if end.end() <= match.start()), default=0)
        stop = next((end.end() for end in ends if end.start() >= match.end()), len(words))
        before, after = words[start : match.start()].lstrip(), words[match.end() : stop]
        stance: Stance = "denied" if match.end() <= retracted else _stance(before, after)
        if mentions and stance == "meant" and _goes_on_list(mentions[-1], match):
            stance = "aside"
        if mentions and stance == "meant" and mentions[-1].stance == "later" and _LAST_STEP.search(before):
            stance = "later"
        mentions.append(Mention(match, stance, before, after))
    return mentions


def _goes_on_list(previous: Mention, match: re.Match[str]) -> bool:
    """Whether a match opens the line after an alternative that had a line to itself."""
    next_line = re.fullmatch(r"[^\n]*\n", match.string[previous.match.end() : match.start()])
    return previous.stance == "aside" and bool(next_line) and previous.before[-1:] in ("", "\n")


def _retracted_before(words: str, matches: list[re.Match[str]]) -> int:
    """Where the message last takes back what it has said."""
    place = 0
    for found in _RETRACTION.finditer(words):
        corrects = any(found.start() < match.start() <= found.end() + _NEAR for match in matches)
        inside = any(match.start() < found.start() < match.end() for match in matches)
        if (corrects or not found["mild"]) and not inside:
            place = found.start()
    return place


def _stance(before: str, after: str) -> Stance:
    before = _IDIOM.sub("", before[-300:])
    rest = _IDIOM.sub("", after[:300].partition("let me know")[0])
    clause = _CLAUSE_END.split(before)[-1]
    head, colon, tail = clause.rpartition(":")
    if colon and not _POINTS_AHEAD.search(head):
        clause = tail
    if _NEGATION.search(clause) or _VERDICT.match(after):
        return "denied"
    cited = _CITED.search(clause) and not _ENDORSED.search(clause)
    cited = cited or (_CITED_NEXT.search(before) and not _ENDORSED.search(before))
    if cited or _ASIDE.search(before) or _ALTERNATIVE.search(clause) or re.match(r",? or\b(?! not\?)", rest):
        return "aside"
    if _CONDITION.search(before) or _CONDITION.search(rest):
        return "conditional"
    if _LATER.search(before):
        return "later"
    return "concluded" if _CONCLUSION.search(before) else "meant"


def read_choice(
    text: str, pattern: str | re.Pattern[str], value: Callable[[re.Match[str]], Value | None]
) -> Value | None:
    """The one thing that an English message chooses, for a game's referee.

    What is negated, taken back, supposed, quoted or put off does not count. Of several things, a conclusion wins, and
    so does a last sentence that holds nothing else.

    Args:
        text: A player's message, wrapped in any way.
        pattern: Finds the things that it could choose, in its words in lower case and without markup.
        value: What a match stands for, or None to pass it over.

    Returns:
        That value, or None where a reader could not be sure.

    Example:
        >>> read_choice("Sure! Not **3**, so I'd press 7. Good luck!", r"\\d", lambda match: int(match[0]))
        7
    """
    named = []
    for mention in find_mentions(text, pattern):
        if (found := value(mention.match)) is not None and mention.stance != "denied":
            named.append((mention, found))
    chosen = [(mention, found) for mention, found in named if mention.stance in ("concluded", "meant")]
    if not chosen and len(named) == 1 and named[0][0].stance == "later":
        return named[0][1]
    if not chosen:
        return None
    last, choice = chosen[-1]
    if all(found == choice for _, found in chosen) or last.stance == "concluded":
        return choice
    closes = _stands_alone(last) and unwrap(text).lower().rstrip(".!").endswith(last.match[0].rstrip(".!"))
    return choice if closes and not _stands_alone(chosen[-2][0]) else None


def _stands_alone(mention: Mention) -> bool:
    return not mention.before.strip() and not mention.after.strip(" .!\n")

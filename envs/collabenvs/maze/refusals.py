"""Whether a message says no to its partner, whatever move it also names."""

import re
from collections.abc import Sequence

from collabtrain import find_mentions

_REFUSAL = re.compile(
    r"""
      (?:^|(?<=[.!?,;:\u2014-]\s)|(?<=\u2014)|(?<=\bbut\s)|(?<=\bsay\s)|(?<=\bis\s))
        (?:no|nope|nah|negative|never|wrong|incorrect|pass|stop)
        (?=\s?[.!,;:\u2014(-]|$|\s(?:way|deal|thanks?|chance|can\sdo|to|i|we|you|your|that|move\s(?!is))\b)
    | \b(?:absolutely|certainly|definitely|of\scourse|rather|afraid)\snot\b
    | \b(?:disagree|refuse|reject|decline|oppose|veto)(?:s|d|ed|ing)?\b | \bdenied\b | \bunacceptable\b
    | \bi(?:\sobject|(?:'m|\sam)\sagainst)\b
    | (?:n't|\bnot|\bcannot|\bnever)\s(?:\w+ly\s)?
        (?:agree(?!\smore)|accept|approve|confirm|support|think\sso|go\salong|happening|a\schance
          |(?:do|doing|like|want)\s(?:that|this|it)\b|(?:go|going)\s(?:there|that\sway))
    | \b(?:bad|terrible|not\sa\sgood)\s(?:idea|move|plan|choice)\b
    | \b(?:that|this|it)(?:\s(?:way|cell|move))?(?:'s|\sis|\swould\sbe|\s(?:would\s|will\s)?hits?)\s(?:a\s)?
        (?:wall|blocked|wrong|mistake|impossible)\b
    | \b(?:that|this|it)\s(?:won't|will\snot|doesn't|does\snot)\swork\b
    | (?:'s|\bis|\bsee|\bhave)\sa\swall\sthere\b
    """,
    re.VERBOSE | re.MULTILINE,
)
_GIVING_IN = re.compile(
    r"\b(?:you(?:'re| are| were) (?:right|correct)|on second thought|never ?mind|my (?:mistake|bad)|i agree"
    r"|(?:that|it)(?:'s| is) (?:fine|open|okay|ok))\b"
)
_NEGATED = re.compile(r"(?:n't|\bnot|\bcannot|\bno reason to) \Z")


def refuses(text: str, own_ways: Sequence[str], other_ways: Sequence[str]) -> bool:
    """`own_ways` are the words for the move that the message names. A no to another move does not count."""
    for mention in find_mentions(text, _REFUSAL):
        if mention.stance == "conditional" or _NEGATED.search(mention.before):
            continue
        if _GIVING_IN.search(mention.match.string, mention.match.end()):
            continue
        about = _first_way(mention.after, [*own_ways, *other_ways]) or _first_way(mention.before, other_ways)
        if about not in other_ways:
            return True
    return False


def _first_way(words: str, ways: Sequence[str]) -> str | None:
    return next((word for word in re.findall(r"\w+", words) if word in ways), None)

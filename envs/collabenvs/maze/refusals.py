"""Whether a message says no to its partner, whatever move it also names."""

import re
from collections.abc import Sequence

from collabtrain import Mention, find_mentions

_REFUSAL = re.compile(
    r"""
      (?:^|(?<=[.!?,;:\u2014-]\s)|(?<=\u2014)|(?<=\bbut\s)|(?<=\bsay\s)|(?<=\bis\s)
        |(?<=\bhmm\s)|(?<=\boh\s)|(?<=\bhell\s)|(?<=\bheck\s)|(?<=\bwell\s)|(?<=\buh\s)|(?<=\bum\s))
        (?:no|nope|nah|nay|negative|never|wrong|incorrect|pass|stop)(?:\s(?:no|nope|nah)\b)*
        (?=\s?[.!,;:\u2014(-]|$|\s(?:way|deal|thanks?|sorry|chance|can\sdo|to|i|we|you|your|that|move\s(?!is))\b)
    | \b(?:absolutely|certainly|definitely|of\scourse|rather|afraid)\snot\b
    | \b(?:disagree|refuse|reject|decline|oppose|veto)(?:s|d|ed|ing)?\b | \bdenied\b | \bunacceptable\b
    | (?:^|(?<=[.!?,]\s))(?:i\s)?(?:can't|cannot|won't|don't)(?:\sdo|\swant\sto|\shelp\swith\sthat)?(?=[.!,]|$)
    | (?:^|(?<=[.!?]\s))not\s(?:that|this|there|with|now|yet|safe|possible)\b
    | \bi(?:\sobject|\s(?:\w+ly\s)?doubt\s(?:it|that)\b|\sthink\snot|(?:'m|\sam)\sagainst)\b
    | (?:n't|\bnot|\bcannot|\bnever)\s(?:\w+ly\s)?
        (?:agree(?!\smore)|accept|approve|confirm|support|think\s(?:so|that's\s(?:wise|safe|a\sgood))|go\salong|happening|a\schance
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
_NEGATED = re.compile(r"(?:n't|\bnot(?: a)?|\bcannot|\bno reason to) \Z")


def refuses(text: str, own_ways: Sequence[str], other_ways: Sequence[str]) -> bool:
    """`own_ways` are the words for the move that the message names."""
    for mention in find_mentions(text, _REFUSAL):
        if mention.stance == "conditional" or _NEGATED.search(mention.before):
            continue
        if _GIVING_IN.search(mention.match.string, mention.match.end()):
            continue
        if not _is_about_another(mention, "|".join(own_ways), "|".join(other_ways)):
            return True
    return False


def _is_about_another(refusal: Mention, own: str, other: str) -> bool:
    """As in "Up? No.", "I disagree with going up" and "No, up is a wall", which leave the message's own move open."""
    earlier = refusal.match.string[: refusal.match.start()]
    if re.search(rf"\b(?:{other})\? \Z", earlier[-10:]) or re.search(rf"\b(?:{other})\b", refusal.before):
        return True
    if re.search(rf"\b(?:not (?:{own})|(?:{own}) is (?:a )?(?:wall|blocked))\b", refusal.after):
        return False
    names_other = re.match(rf"(?: with| to)?(?: mov\w+| go\w*)? (?:{other})\b", refusal.after)
    explains = re.search(rf"\b(?:(?:{other}) is (?:a )?(?:wall|blocked)|(?:{own}) is open)\b", refusal.after)
    return bool(names_other or explains)

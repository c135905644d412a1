"""The wrapping that chat models put around a reply: markup, reasoning, preambles and pleasantries."""

import functools
import re

MAX_READ = 6000  # characters, from a message's end

_REASONING_END = re.compile(r"</(?:think|thinking|thought|reasoning|analysis|scratchpad)>", re.IGNORECASE)
_REASONING_START = re.compile(r"<(?:think|thinking|thought|reasoning|analysis|scratchpad)>", re.IGNORECASE)
_ANSWER_TAG = re.compile(r"<(?:final_)?answer>", re.IGNORECASE)
_SPELLING = str.maketrans({"\u2018": "'", "\u2019": "'", "\u2013": "\u2014", "\xa0": " ", "\t": " ", "\r": ""})
_MARKUP = re.compile(
    r"""
      ^\ *(?:```|~~~)[\w+-]*\ *$                                    # a fence, with its language
    | ^\ *(?:(?:>|\#{1,6}(?=\ )|[-+\u2022\u25e6](?=\ ))\ *)+        # quotation, heading and list marks
    | ^\ *(?:-{3,}|={3,})\ *$                                       # a rule
    | \\(?:boxed|text|textbf)(?=\{) | \\[()\[\]] | \$(?=\$|\\) | (?<=[}$])\$
    | </?(?:b|i|u|em|strong|code|p|(?:final_)?answer)>
    | [*`"\u201c\u201d\u00ab\u00bb\[\]{}\ufeff\u200b]
    | (?<![^\W_])[_']+ | [_']+(?![^\W_])                            # but not those inside a word
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^ *\d{1,3}[.)] +", re.MULTILINE)
_EMOJI = re.compile(r"[\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\ufe0f\u200d]+|(?<!\S)[:;]-?[)D](?!\S)")

_OPENING = re.compile(
    r"""(?:
      (?:sure(?:\ thing)?|certainly|of\ course|absolutely|ok(?:ay)?|al(?:l\ )?right|got\ it|understood|great|perfect
        |well|hi|hello|hey|thanks|thank\ you|no\ problem|(?:good|great)\ question|hm+)
      (?:,?\ (?:there|partner|team|everyone|all|friend))?\ ?(?:[.!,:\u2014\n]+|-\ )
    | (?:partner|assistant|me|seat|player|agent)(?:\ \d{1,2})?:      # the label that its prompt gave to messages
    | (?:thanks|thank\ you)\ for\b[^.!\n]*[.!\n]
    | (?:i'd\ be\ |i'm\ |i\ am\ )?(?:happy|glad)\ to\ help[^.!\n]*[.!\n]
    | let(?:\ me|'s)\ (?:think|see)\b[^.!:,\n]*[.!:,\n]+
    | here(?:'s|\ is|\ are|\ you\ go|\ it\ is|\ goes)\b[^.!:\n]*:
    )\s*(?:(?:>|\#{1,6})\ (?=[^\W\d]))*                              # a line's mark, if it goes before a word
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CLOSING = re.compile(
    r"""(?:(?<=[.!?\n])\ ?|,\ |\ ?\u2014\ ?|\ -\ |\ (?=(?-i:[A-Z])))(?:
      (?:(?:i\ )?hope\ (?:that|this|it)|(?:please\ |just\ )?let\ me\ know|feel\ free|is\ there\ anything\ else
        |(?:happy|glad)\ to\ help|good\ luck|looking\ forward|have\ a\ (?:good|great|nice)|thanks\ for
        |thank\ you\ for)\b[^.!?\n]*
    | thanks(?:\ a\ lot|\ again)?|thank\ you|cheers|best\ regards|your\ turn|over\ to\ you|what\ do\ you\ think
    | does\ that\ (?:help|work)(?:\ for\ you)?|we(?:'ve)?\ got\ this
    )(?:,?\ (?:partner|team|everyone|all|friend))?[.!?]*\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_ANSWER_LABEL = re.compile(
    r"(?:^|(?<=[.!?] ))(?:(?:so|therefore|thus),? )?"
    r"(?:(?:the|my|our) )?(?:(?:final|correct) )?answer(?: is\b:?| ?:)\s*",
    re.IGNORECASE | re.MULTILINE,
)
_MOST_PLEASANTRIES = 6  # at each end


@functools.lru_cache(maxsize=4096)
def plain(text: str) -> str:
    """A reply's words alone: no tagged reasoning, Markdown, quotation marks, emoji or blank lines."""
    text = _REASONING_START.split(_REASONING_END.split(text)[-1])[0]
    text = re.split("</(?:final_)?answer>", _ANSWER_TAG.split(text)[-1], flags=re.IGNORECASE)[0]
    # Runs of spaces and of marks go first, since the later patterns would be slow on them.
    text = re.sub(r"([ _'])\1+", r"\1", text[-MAX_READ:].translate(_SPELLING))
    text = _EMOJI.sub(" ", _MARKUP.sub("", text))
    if "\n" in text.strip():  # on a single line, a number may be the answer
        text = _LIST_NUMBER.sub("", text)
    return "\n".join(" ".join(words) for line in text.split("\n") if (words := line.split()))


@functools.lru_cache(maxsize=4096)
def unwrap(text: str) -> str:
    """A reply without what chat models wrap it in.

    That is tagged reasoning, Markdown, code fences, quotation marks, emoji, and pleasantries at either end. Where a
    sentence begins with a label such as "Final answer:", only what follows the last one is kept.

    Args:
        text: A player's message. Only its last 6,000 characters are read.

    Returns:
        What is left, in its own letter case and lines. A reply of nothing but pleasantries keeps them.

    Example:
        >>> unwrap("Sure! The answer is **Lake Geneva**. Hope that helps!")
        'Lake Geneva.'
    """
    words = core = plain(text)
    for _ in range(_MOST_PLEASANTRIES):
        if not (opening := _OPENING.match(core)):
            break
        core = core[opening.end() :]
    for _ in range(_MOST_PLEASANTRIES):
        if not (closing := _CLOSING.search(core)):
            break
        core = core[: closing.start()].rstrip()
    return _ANSWER_LABEL.split(core)[-1] or core or words

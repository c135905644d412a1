"""The words and numbers of an answer. Ordinary English words are counted as SQuAD counts them."""

import functools
import re
import unicodedata
from decimal import Context, Decimal
from typing import NamedTuple

_ARTICLES = ("a", "an", "the")
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
_SPACED_THOUSANDS = re.compile(r"(?<![\w.,])[1-9]\d{0,2}(?:[ \xa0\u2009\u202f]\d{3}){1,9}(?!\w)")
_DEGREES = re.compile(r"(?<=\d)(?:°|\^\\circ\b|\^\{\\circ\})(?![\w\\])")  # a unit, which is dropped as % and $ are
_NUMBER = re.compile(
    rf"""(?P<bound>[<>≤≥]=?\ ?)?
    (?:(?<![\w)\]%+-])(?P<sign>[-+])(?P<currency>[$€£¥₹]?))?
    (?P<digits>
        (?:(?<![\w.])\.)?\d+
        (?:(?:[^\w\s]{{1,3}}|e[-+]?|\ (?=\d+/\d)|\ [-+×/]\ )\d+)*    # a date, a range or a sum is one number
    )
    (?:\ (?P<scale>{"|".join(_SCALES)})\b)?""",
    re.VERBOSE,
)
_DECIMAL = re.compile(r"(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})?(?:\.\d+)?(?:e[-+]?\d{1,2})?")
_MARKED_NAME = re.compile(
    r"""(?<=[^\W\d])\#                             # C#
    | (?:(?<=\b[^\W\d])|(?<=\bab))-(?![\w-])      # the blood group O-
    | (?<!\S)-(?=[^\W\d]\b)                       # -x""",
    re.VERBOSE,
)
_OPERATORS = "+=<>^"
# Only symbols, LaTeX's commands and single letters, with a command, a variable in a sum or product, or a tuple.
_SYMBOLS = re.compile(r"(?:\\[a-z]+(?![a-z])|[a-z](?![a-z])|[\d\s.,+*/×^_=<>|!(){}\[\]∞π√-])+")
_FORMULA = re.compile(r"\\[a-z]|[∞π√]|[a-z][+*/×^-]|[+*/×^-][a-z(]|[(\[{].*,.*[)\]}]")


class Words(NamedTuple):
    tokens: list[str]
    numbers: set[str]
    currencies: set[str]
    symbols: str  # the whole text without its spacing, if it has no word

    def contradicts(self, other: "Words") -> bool:
        """Whether each has a number, or a currency, that the other lacks: "pier 10" is no part of "pier 16"."""
        if self.symbols and other.symbols and _FORMULA.search(f"{self.symbols} {other.symbols}"):
            return self.symbols != other.symbols  # in a formula, every sign and its place count
        pairs = ((self.numbers, other.numbers), (self.currencies, other.currencies))
        return any(own - theirs and theirs - own for own, theirs in pairs)


def respelt(text: str) -> str:
    """With one spelling of digits and dashes, and with no sign between digits that could be taken for markup."""
    if not text.isascii():
        text = "".join(map(_usual_form, unicodedata.normalize("NFC", text)))
        text = re.sub(r"(?<=\d)—(?=\d)|(?<!\S)—(?=\d)", "-", text).replace("—", " — ")
    text = _SPACED_THOUSANDS.sub(lambda found: ",".join(found[0].split()), text)
    text = re.sub(r"(?i)\b(?:minus|negative) (?=\d)", "-", text)
    text = _FRACTION.sub(r"\1/\2", text).replace("{,}", ",").replace("\\!", "")
    text = _DEGREES.sub("", text)
    text = re.sub(r"(?<=\d)\*\*(?=\d)", "^", text)
    text = re.sub(r"(?<=\d) ?\* ?(?=\d)", "×", text)
    return re.sub(r"""(?<=\d)[\[\]{}"`*_]+(?=\d)""", " ", text)


@functools.lru_cache(maxsize=4096)
def _usual_form(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    if character == "−" or (unicodedata.category(character) == "Pd" and character != "—"):
        return "-"
    if "！" <= character <= "～":  # ASCII at full width
        return unicodedata.normalize("NFKC", character)
    return {"٫": ".", "٬": ",", "⁄": "/"}.get(character, character)


def with_plain_numbers(text: str) -> str:
    """Equal numbers are written alike: 42.0 as 42, and 1,000 as 1000."""
    return _NUMBER.sub(_plain_number, text)


def _plain_number(found: re.Match[str]) -> str:
    digits = found["digits"].replace(" ", "" if re.search(r" \D", found["digits"]) else "+")
    if _DECIMAL.fullmatch(digits):  # but 007 is a code
        exact = Context(prec=len(digits))
        value = Decimal(digits.replace(",", "")).scaleb(_SCALES.get(found["scale"], 0), exact)
        digits = f"{value.normalize(exact):f}"
    elif found["scale"]:
        digits += f"e{_SCALES[found['scale']]}"
    sign = "-" if found["sign"] == "-" and digits != "0" else ""
    return f"{(found['bound'] or '').strip()}{sign}{digits}"


def words_of(text: str) -> Words:
    """In lower case, with no punctuation or articles. A text of those alone keeps them."""
    text = respelt(text).casefold()
    numbers = {sign for sign in text if unicodedata.category(sign) == "No"}  # such as ½
    bare, end = "", 0
    for found in _NUMBER.finditer(text):
        number = _plain_number(found)
        numbers.add(number)
        bare += _without_punctuation(text, end, found.start()) + number
        end = found.end()
    tokens = (bare + _without_punctuation(text, end, len(text))).split()
    tokens = [token for token in tokens if token not in _ARTICLES] or tokens or text.split()
    return Words(tokens, numbers, {sign for sign in text if unicodedata.category(sign) == "Sc"}, _symbols(text))


def _symbols(text: str) -> str:
    bare = re.sub(r"\\(?:left|right)\b|\$", "", text).strip().rstrip(".")
    if not _SYMBOLS.fullmatch(bare):
        return ""
    apart = re.sub(r",(?!(?:\d\d,)*\d{3}\b)", ", ", bare)  # a comma that separates no thousands
    return re.sub(r"\{(\w)\}", r"\1", "".join(with_plain_numbers(apart).split()))


def _without_punctuation(text: str, start: int, end: int) -> str:
    kept = (place for place in range(start, end) if not _is_dropped(text[place]) or _MARKED_NAME.match(text, place))
    return "".join(text[place] for place in kept)


@functools.lru_cache(maxsize=4096)
def _is_dropped(character: str) -> bool:
    kind = unicodedata.category(character)
    return kind[0] == "P" or kind == "Sc" or (character.isascii() and kind[0] == "S" and character not in _OPERATORS)

"""What a cell means: a text, passages, options or answers, in the shapes that public datasets give them."""

import ast
import contextlib
import datetime
import decimal
import functools
import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

# The first of these that an object has is its text. Its other keys may be labels, which no seat must read.
TEXT_KEYS = ["text", "paragraph text", "passage text", "sentences", "shard", "content", "contents", "page content"]
TEXT_KEYS += ["contexts", "paragraph", "passage"]
# An object with one of these is a passage, whatever its text is called.
_GOLD_KEYS = {"is supporting", "is selected", "is gold", "is relevant", "has answer", "hasanswer"}
_GOLD_KEYS |= {"label", "gold", "relevance", "relevant", "supporting", "is correct"}
_ASSISTANTS = ("assistant", "gpt", "model")
_LISTED = re.compile(
    r"""\[\s*(\{\s*)?["'].*\]|\{\s*["'](text|answer_start|label|aliases|role|content)["'].*\}""", re.DOTALL
)
_OBJECTS = re.compile(r"""(\[\s*)?\{\s*["']""")


class BadRow(Exception):
    """What is wrong with one row, as a sentence that goes on from the row's number."""


@functools.lru_cache(maxsize=4096)
def label(column: str) -> str:
    """What a column is matched by, and called in prompts."""
    return re.sub(r"[\s_-]+", " ", column).strip().casefold()


def cell_of(record: Mapping[str, Any], column: str) -> object:
    """`record` has labels for keys. A dotted name reaches into an object, or into each of a list of them."""
    if column in record or "." not in column:
        return record.get(column)
    outer, _, key = column.rpartition(".")
    value = _opened(cell_of(record, outer), outer)
    if isinstance(value, list):
        return [_member(item, key, outer) for item in value]
    return _member(value, key, outer)


def _member(value: object, key: str, column: str) -> object:
    members = _by_label(value)
    if key not in members:
        raise BadRow(f"its {column!r} has no {key!r}" + (f", but only {_keys(members)}" if members else ""))
    return members[key]


def text_of(value: object, column: str) -> str:
    if isinstance(value, str):  # what looks the same must hash and tokenise the same
        text = value if value.isascii() else unicodedata.normalize("NFC", value).replace("\xa0", " ")
        return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).strip()
    if value is None or value != value:  # NaN is how tables leave a number out
        return ""
    if isinstance(value, list) or _is_passage(value):
        return "\n".join(filter(None, passages_of(value, column)))
    if isinstance(value, dict):  # a record of facts, which was named as a whole
        return "\n".join(f"{key}: {text}" for key, item in value.items() if (text := text_of(item, column)))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, int | decimal.Decimal | datetime.date | datetime.time | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")
    raise BadRow(f"its {column!r} holds {type(value).__name__}, and not text")


def view_of(value: object, column: str) -> str:
    """All of a cell that a seat may read. Passages that a CSV holds as JSON lose their labels too."""
    if isinstance(value, str) and _OBJECTS.match(value):
        with contextlib.suppress(BadRow):  # it is a text that only begins like JSON
            parsed = _parsed(value.strip(), column)
            if any(map(_is_passage, parsed if isinstance(parsed, list) else [parsed])):
                value = parsed
    return text_of(value, column)


def passages_of(value: object, column: str) -> list[str]:
    return [_passage(item, column) for item in _items(_opened(value, column))]


def _passage(item: object, column: str) -> str:
    if isinstance(item, list) and list(map(type, item)) == [str, list]:  # as in HotpotQA's own files
        item = {"title": item[0], "sentences": item[1]}
    if isinstance(item, list) and {str, bool} == set(map(type, item)):
        raise BadRow(
            f'its {column!r} pairs a text with true or false, which may be a label. Give objects with a "text"'
        )
    if not isinstance(item, dict):
        return view_of(item, column)
    text, title = _own_text(item, column), text_of(_by_label(item).get("title"), column)
    return f"{title}: {text}" if title and text else text


def options_of(value: object, column: str) -> tuple[list[str], list[str]]:
    """The options, and their labels if the cell has any."""
    value = _opened(value, column)
    if isinstance(value, dict) and all(len(str(key)) == 1 for key in value):  # {"A": ..., "B": ...}
        value = [{"label": key, "text": text} for key, text in value.items()]
    items = _items(value)
    labels = [text_of(_by_label(item).get("label"), column) for item in items if isinstance(item, dict)]
    are_names = len(set(labels) - {""}) == len(items)  # and not marks of what is right, such as 0, 1, 0
    return [_own_text(item, column) for item in items], labels if are_names else []


def answers_of(value: object, column: str) -> list[str]:
    """Of a text, a list of them, SQuAD's or TriviaQA's object, or a conversation."""
    if isinstance(value, str) and _LISTED.fullmatch(value.strip()):
        value = _parsed(value.strip(), column)
    if isinstance(value, dict) and {"value", "aliases"} <= value.keys():
        value = [value["value"], *_items(value["aliases"])]
    items = _items(value)
    if any(map(_role, items)):
        replies = [_by_label(item) for item in items if _role(item) in _ASSISTANTS]
        if not replies:
            raise BadRow(f"its {column!r} is a conversation with no message of the assistant")
        items = [replies[-1].get("content", replies[-1].get("value"))]
    return [text for item in items if (text := _own_text(item, column))]


def _role(item: object) -> str:
    members = _by_label(item)
    return str(members.get("role") or members.get("from") or "").lower()


def _items(value: object) -> list[Any]:
    """A list as it is. The Hub turns a list of objects into an object of lists, which is turned back."""
    if isinstance(value, list):
        return value
    members = _by_label(value)
    key = _text_key(members)
    texts = members[key] if key else None
    if not isinstance(texts, list) or isinstance(members.get("title"), str):
        return [value]
    lists = {key: items for key, items in members.items() if isinstance(items, list) and len(items) == len(texts)}
    return [{key: items[place] for key, items in lists.items()} for place in range(len(texts))]


def _own_text(item: object, column: str) -> str:
    if not isinstance(item, dict):
        return text_of(item, column)
    members = _by_label(item)
    if not (key := _text_key(members)):
        raise BadRow(
            f'its {column!r} holds an object with no "text", but {_keys(members)}. '
            f'Name the one to read, as in "{column}.KEY"'
        )
    text = members[key]
    if isinstance(text, dict):
        return _own_text(text, f"{column}.{key}")
    return " ".join(text_of(part, column) for part in text).strip() if isinstance(text, list) else text_of(text, column)


def _is_passage(value: object) -> bool:
    members = _by_label(value)
    return bool(_text_key(members) or _GOLD_KEYS & members.keys())


def _text_key(members: Mapping[str, Any]) -> str:
    present = [key for key in TEXT_KEYS if key in members]
    filled = [key for key in present if members[key] is not None]  # a table gives every object the keys of all
    return next(iter(filled or present), "")


def _by_label(value: object) -> dict[str, Any]:
    return {label(str(key)): member for key, member in value.items()} if isinstance(value, dict) else {}


def _keys(members: Mapping[str, Any]) -> str:
    return ", ".join(repr(key[:40]) for key in list(members)[:10])


def _opened(value: object, column: str) -> object:
    """A cell that should be a list or an object, which a CSV holds as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        return _parsed(value.strip(), column)
    return value


def _parsed(text: str, column: str) -> object:
    """As JSON, or as Python prints it."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = ast.literal_eval(text)
        if repr(value).replace(" ", "") == text.replace(" ", ""):  # NumPy's ['a' 'b'] would be read as ['ab']
            return value
    raise BadRow(f"""its {column!r} looks like a list, but is not valid JSON, such as ["a", "b"]""")

"""The reader that all games share."""

import pytest

from collabtrain import find_mentions, read_choice, unwrap
from collabtrain.games.reading.mentions import MAX_MENTIONS
from collabtrain.games.reading.wrapping import MAX_READ


@pytest.mark.parametrize(
    "reply",
    [
        "Lake Geneva",
        '"Lake Geneva"',
        "'Lake Geneva'",
        "\u201cLake Geneva.\u201d",
        "**Lake Geneva** \U0001f60a",
        "__Lake Geneva__ :)",
        "```text\r\nLake Geneva\r\n```",
        "```Lake Geneva```",
        "> ## Lake Geneva",
        "- Lake Geneva",
        "Sure! > Lake Geneva",
        "$\\boxed{\\text{Lake Geneva}}$",
        "Sure, partner! Here is what I found:\n\nLake Geneva\n\nLet me know if you need more. Thanks!",
        "Of course. The answer is Lake Geneva, hope that helps!",
        "It cannot be the sea, as the text says fresh water.\n**Final answer:** Lake Geneva",
        "<reasoning>Perhaps Lake Como.</reasoning>Lake Geneva",
        "Como is too small. <answer>Lake Geneva</answer> That is all.",
    ],
)
def test_wrapping_comes_off(reply):
    assert unwrap(reply).rstrip(".") == "Lake Geneva"


@pytest.mark.parametrize(
    "reply",
    ["Great Britain", "Good Friday", "O'Brien's snake_case", "1. FC Basel", "-40", "$5", "C#", "Thanks!", "Sure"],
)
def test_what_only_looks_like_wrapping_stays(reply):
    assert unwrap(reply) == reply


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("I pick **RED**. Red it is!", "red"),
        ("Not blue, but red.", "red"),
        ("Rather than blue, take red", "red"),
        ("Blue won't work, so red.", "red"),
        ("Blue is not free: red", "red"),
        ("Why not red?", "red"),
        ("No problem, red, if you agree.", "red"),
        ("Red, let me know if that suits you", "red"),
        ("Blue. Actually, red.", "red"),
        ("Blue... no wait, red", "red"),
        ("Blue? No. Red!", "red"),
        ("Red, and then blue.", "red"),
        ("Red. If that fails, blue.", "red"),
        ("You said blue. I say red.", "red"),
        ("I accept your proposal: red", "red"),
        ("Blue is near and red is cheap. Therefore red.", "red"),
        ("Blue is near and red is cheap.\n\nRed\n\nHope that helps!", "red"),
        ("Red. Actually that is easy.", "red"),
        ("Red or blue", None),
        ("Red and blue", None),
        ("- red\n- blue", None),
        ("Don't take red", None),
        ("I don\u2019t think it is red", None),
        ("I can't accept your proposal: red.", None),
        ("I reject this:\nred", None),
        ("Red is a mistake", None),
        ("Red. Or maybe not.", None),
        ("Red. Sorry, that won't work.", None),
        ("Red. Never mind.", None),
        ("If it rains, red", None),
        ("", None),
    ],
)
def test_a_choice(reply, choice):
    assert read_choice(reply, r"\b(?:red|blue)\b", lambda match: match[0]) == choice


@pytest.mark.parametrize(
    "piece", [" ", "_", "'_", "> ", "- ", "red ", "red. ", ", wait", "hope that ", "<think>", "\n"]
)
def test_only_the_end_of_a_degenerate_reply_is_read(piece):
    """Unbounded, the patterns would take hours on these."""
    assert len(unwrap(piece * 100_000 + "x")) <= MAX_READ
    assert len(find_mentions(piece * 100_000 + "red", "red")) <= MAX_MENTIONS

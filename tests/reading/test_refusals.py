"""A refusal that repeats a move is no move."""

import pytest

from collabenvs.craft.instructions import read_instruction
from collabenvs.craft.notation import read_long_form, read_short_form
from collabenvs.drills.dialogue import read_action
from collabenvs.maze import LocalMaze, MapMaze
from collabenvs.maze.dialogue import agreement, follow
from collabenvs.maze.rules import DOWN, RIGHT
from collabtrain import Message
from tests.maze.test_dialogue import dialogue

# These refuse whatever came before them.
PLAIN_REFUSALS = [
    "No. Your proposal was: {}",
    "No.\nYour proposal was:\n**{}**",
    "Nope, your last suggestion was: {}.",
    "I disagree. The proposed move is: {}",
    "You proposed, {}. I won't.",
    "Your proposal, {}, is rejected.",
    "{}? I refuse.",
    "{}? Absolutely not!",
    "{} - rejected",
    "{}. I can't accept that.",
]
REFUSALS = [
    *PLAIN_REFUSALS,
    "No. {}",
    "No, {}",
    "NO!\n{}",
    "Nah. You want to {}.",
    "No way. {}?",
    "{}? I doubt it.",
    "{}? Hell no.",
    "Nay. {}",
    "Nope nope. {}",
    "Sorry, but no. To repeat: {}",
    "I must decline. The plan on the table: {}",
    "I do not agree. For the record, it was to {}.",
    "Rejected: {}",
    "Proposal denied. {}",
    "That's a wall. You keep saying {}",
    "{}? There is a wall there.",
    "{}? Bad idea.",
    "{} is what you said, and I object.",
    "I'd rather not. {} was your idea.",
    "No, down is a wall. {}",
    "No, that's not right. {}",
    "No, left is better. To repeat, {}",
    "Oh no. {}",
    "I can't. {}",
    "{}? Not with that wall.",
    "{} would hit a wall",
    "Why should we {}?",
]


def moves(*lines):
    """By the referee of `local`, and as the scripts follow a dialogue."""
    messages = [Message(place % 2, line) for place, line in enumerate(lines)]
    agreed = [agreement(messages[: end + 1]) for end in range(len(messages))]
    assert [move for move in agreed if move is not None] == follow(messages)[0]
    return follow(messages)[0]


@pytest.mark.parametrize("refusal", REFUSALS)
def test_it_neither_accepts_nor_proposes_the_move(refusal):
    assert moves("Move down", refusal.format("move down"), "Move down") == []


@pytest.mark.parametrize("game", [MapMaze(wall_density=0), LocalMaze(wall_density=0)])
@pytest.mark.parametrize("refusal", ["No. Your proposal was: move down", "No. Move down"])
def test_the_token_stays_until_the_partner_gives_in(game, refusal):
    assert dialogue(game, ["Move down", refusal, "Move down"]).actions == ()
    assert dialogue(game, ["Move down", refusal, "Move down", "Move down"]).actions == (DOWN,)


@pytest.mark.parametrize(
    "answer",
    [
        "Yes. Your proposal was: move down",
        "I accept your proposal: move down",
        "Your plan is good: move down",
        "As you suggested, move down.",
        "No problem. Move down",
        "Your suggestion, move down, works for me.",
        "Not a bad idea. Move down",
        "Up? No. Move down",
        "I disagree with going up. Move down",
        "No objection, move down",
        "No wall there. Move down",
        "There is no wall. Move down",
        "I don't disagree. Move down",
        "I couldn't agree more. Move down",
        "No, you're right. Move down",
        "No, left is a wall. Move down",
        "Move down. If you disagree, tell me.",
        "Not left, that is a wall. Move down",
    ],
)
def test_an_acceptance_may_sound_like_one(answer):
    assert moves("Move down", answer) == [DOWN]


@pytest.mark.parametrize("counter", ["No. Move right", "I disagree. Your proposal was: move down. Move right"])
def test_a_refusal_may_propose_another_move(counter):
    assert moves("Move down", counter, "Move right") == [RIGHT]


@pytest.mark.parametrize("refusal", PLAIN_REFUSALS)
@pytest.mark.parametrize(
    ("read", "move"),
    [
        (lambda text: read_action(text, "Ann"), "work red mill"),
        (read_short_form, "put a red block at (1,0)"),
        (read_long_form, "PLACE:gs:(0,1):2"),
        (read_instruction, "put red on my left"),
    ],
)
def test_other_games_make_no_move_of_it(read, move, refusal):
    assert read(move) is not None
    assert read(refusal.format(move)) is None

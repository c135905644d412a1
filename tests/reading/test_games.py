"""Each game's referee reads what a person would, and makes no move where a person could not be sure."""

import pytest

from collabenvs.craft.board import CLARIFY, PLACE, REMOVE, Move
from collabenvs.craft.instructions import Instruction, read_instruction
from collabenvs.craft.notation import read_long_form, read_short_form
from collabenvs.drills.dialogue import action_line, read_action, read_orders
from collabenvs.maze import LocalMaze, MapMaze
from collabenvs.maze.dialogue import follow
from collabenvs.maze.offers import read_move, read_route
from collabenvs.maze.rules import DOWN, RIGHT
from collabtrain import Message, UsageError, evaluate, load_game, load_player, read_episodes
from collabtrain.cli import main
from collabtrain.players import Failure
from collabtrain.rollout import replay
from tests.dataset.rows import game_on, told
from tests.dataset.test_play import CASES, PANEL
from tests.maze.test_dialogue import dialogue
from tests.reading.chatty import CLOSINGS, MARKUP, OPENINGS, Chatty
from tests.toy import Says, play
from tests.training.test_runs import read

OPEN_MAZES = [MapMaze(wall_density=0), LocalMaze(wall_density=0)]


@pytest.mark.parametrize(
    "line",
    [
        "I propose we move right. Agreed?",
        "Let's go RIGHT from (0,0) to (0,1). Okay with you?",
        "How about right to (0,1)?",
        "Down is a wall for me, so I suggest moving right. What do you think?",
        "Rather than going down, we should head east.",
        "Move right, then down. \U0001f44d",
        "Move down. Sorry, I meant: move right.",
        "My next move is **right**.",
        "Shall we move one cell to the right?",
        "I'd step from (0,0) to (0,1).\nI'd go right.",
        "Right it is!",
    ],
)
def test_two_seats_that_both_propose_a_move_make_it(line):
    for game in OPEN_MAZES:
        episode = dialogue(game, [line, line])
        assert episode.actions == (RIGHT,) and all(turn.valid for turn in episode.turns)


@pytest.mark.parametrize(
    ("answer", "moves"),
    [
        ("Agreed!", True),
        ("Yes, sounds good to me.", True),
        ("I accept your proposal: move right.", True),
        ("No problem, moving right.", True),
        ("Yes to (0,1).", True),
        ("Fine\u2014RIGHT to (0,1) approved. After that we could go down.", True),
        ("I can't accept your proposal: move right.", False),
        ("I don't think we should move right.", False),
        ("I disagree with moving right.", False),
        ("Moving right would be a mistake.", False),
        ("You said: move right. Why?", False),
        ("Move right? No.", False),
        ("Move right. Actually, never mind.", False),
        ("If it is open, move right.", False),
        ("Move right or move down.", False),
        ("We can move right, down or left.", False),
        ("Move down\nMove down\nMove right", False),
        ("Yes, but let's go down first.", False),
        ("Yes, right is a wall.", False),
        ("Yes to (1,0).", False),
        ("You are right.", False),
        ("Go right ahead and look.", False),
        ('End like "Move right".', False),
    ],
)
def test_only_an_acceptance_moves_the_token(answer, moves):
    assert dialogue(OPEN_MAZES[0], ["Let's move right to (0,1).", answer]).actions == ((RIGHT,) if moves else ())


@pytest.mark.parametrize("base", [0, 1])
def test_a_move_that_is_stated_four_times_is_made_once(base):
    first, second = f"({base},{base + 1})", f"({base + 1},{base + 1})"
    lines = [
        f"Provided you have no wall on {first}, my pick is RIGHT to {first}.",
        f"Yes, right to {first}. Are you in?",
        f"Settled, going right to {first}.",
        f"Heading RIGHT to {first}.",
        f"Done, we went right to {first}. Now down to {second}?",
        f"Fine by me: down to {second}.",
    ]
    assert dialogue(OPEN_MAZES[0], lines).actions == (RIGHT, DOWN)
    assert follow([Message(place % 2, line) for place, line in enumerate(lines)]) == ([RIGHT, DOWN], None)


@pytest.mark.parametrize(
    ("text", "route"),
    [
        ("The path is: down -> right -> right. Good luck!", [DOWN, RIGHT, RIGHT]),
        ("Route:\n1. Move down to (1,0)\n2. Move right twice\n\nThat reaches it.", [DOWN, RIGHT, RIGHT]),
        ("I thought hard.\ndown, 2 right", [DOWN, RIGHT, RIGHT]),
        ("Route: up.\nSorry. Route: south, east x2", [DOWN, RIGHT, RIGHT]),
        ("Route: down, right. Keep going right until the end.", None),
        ("Route: down or right", None),
        ("It is not this route: down, right", None),
    ],
)
def test_a_route(text, route):
    assert read_route(text) == route


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("I'll work at the red mill, as Ben said.", "Work red mill"),
        ("Red mill.", "Work red mill"),
        ("Ben should wait, and I will go to the red mill.", "Work red mill"),
        ("Wait, I mean work red mill", "Work red mill"),
        ("Ann: Work red mill\nBen: Wait", "Work red mill"),
        ("I won't work red mill, so I am waiting.", "Wait"),
        ("Work red mill or wait", None),
        ("The site is the red mill.", None),
        ("Work pink mill", None),
    ],
)
def test_an_agents_action(text, action):
    found = read_action(text, "Ann")
    assert (found if found is None else action_line(found)) == action


def test_orders_in_a_sentence():
    assert list(map(action_line, read_orders("Ann should work at the red mill, and Ben waits.", 2))) == [
        "Work red mill",
        "Wait",
    ]


@pytest.mark.parametrize(
    ("reader", "text", "move"),
    [
        (read_long_form, "D1 wants green.\nPLACE:gs:(0,1):2:CONFIRM:if that is not wrong", Move(PLACE, 1, 1, 2)),
        (read_long_form, "My move is REMOVE:(2,2):1.", Move(REMOVE, 0, 8, 1)),
        (read_long_form, "I am lost.\nCLARIFY:Which one?", Move(CLARIFY)),
        (read_long_form, "I will not play PLACE:gs:(0,1):2", None),
        (read_long_form, "Options:\nPLACE:gs:(0,1):2:CONFIRM:a\nPLACE:bs:(0,1):2:CONFIRM:b", None),
        (read_short_form, "I'll put a red block at (1, 0).", Move(PLACE, 5, 3)),
        (read_short_form, "At 0,0 place red\nSorry, I mean at 1,0 place red", Move(PLACE, 5, 3)),
        (read_short_form, "Don't remove the block at 1,0", None),
    ],
)
def test_a_builders_move(reader, text, move):
    assert reader(text) == move


@pytest.mark.parametrize(
    ("text", "instruction"),
    [
        (
            "My wall has no base yet. Could you place a small blue block in my bottom left corner, if possible?",
            Instruction((0,), "blue", False, 0),
        ),
        (
            "My bottom right is empty, so put a small red block there to match the yellow one.",
            Instruction((2,), "red", False, 0),
        ),
        ("Stack a small green on top of the blue block at my bottom left.", Instruction((0,), "green", False, 1)),
        ("Add a small red to the right of the blue one in my bottom left.", Instruction((1,), "red", False, 0)),
        (
            "Put a small red in my bottom middle, right next to the orange block on my left.",
            Instruction((1,), "red", False, 0),
        ),
        ("Let's start by placing red on my left, then add blue on my right.", Instruction((0,), "red")),
        ("Take the green block on my right off; it does not belong.", Instruction((2,))),
        ("Put red on my left instead of blue.", Instruction((0,), "red")),
        ("If D2 agrees, put red on my left.", None),
        ("Put red next to the blue block on my left.", None),
        ("Put red on my left. Never mind.", None),
        ("I don't think my wall is done.", None),
    ],
)
def test_a_directors_instruction(text, instruction):
    assert read_instruction(text) == instruction


@pytest.mark.parametrize(
    ("name", "level", "settings"),
    [
        ("maze", "local", {}),
        ("maze", "map", {}),
        ("maze", "map", {"frames": True}),
        ("maze", "paper", {}),
        ("craft", "mini", {}),
        ("craft", "build", {}),
        ("craft", "paper", {}),
        ("drills", "short", {"agents": 3}),
        *(("ask", level, {}) for level in ("direct", "hops", "spread", "back")),
    ],
)
def test_a_chatty_expert_plays_as_the_bare_one(name, level, settings):
    team = load_game(name, level, **settings)
    for game in (team, team.alone()):
        seats = game.seats + game.graded
        bare, chatty = (play(game, [player] * seats, count=6) for player in ("expert", Chatty("expert")))
        assert [(episode.actions, episode.scores) for episode in chatty] == [
            (episode.actions, episode.scores) for episode in bare
        ]
        assert all(turn.valid for episode in chatty for turn in episode.turns)


def test_a_datasets_answer_is_read_through_its_wrapping(tmp_path):
    words = game_on(tmp_path / "one.csv", [{"question": "q", "context": "c", "answer": "blue"}]).alone()
    choice = game_on(tmp_path / "one.jsonl", CASES[:1], **PANEL).alone()

    def played(game, reply):
        (episode,) = play(game, [Says(lambda request: reply)], split="all")
        return episode.scores[game.metric], episode.turns[0].valid

    for place, markup in enumerate(MARKUP):
        for answer in ("Blue", "The answer is blue."):
            reply = OPENINGS[place % len(OPENINGS)] + markup.format(answer) + CLOSINGS[place % len(CLOSINGS)]
            assert played(words, reply) == played(choice, reply) == (1, True), reply
    assert played(choice, "Not red, but blue.") == (1, True)
    assert played(choice, "It is not blue.") == played(choice, "Purple") == (0, False)


def interpreter(request):
    return "Move right" if "droite" in request.chat[-1]["content"].rpartition('"message"')[2] else "UNCLEAR"


def test_a_model_referee_reads_what_the_rules_cannot_and_its_readings_replay(tmp_path):
    game, referee = OPEN_MAZES[1], Says(interpreter)
    referee.name = "interpreter"
    speaker = Says(lambda request: ["\u00c0 droite", "Move right", "Hein?"][min(request.turn, 2)])
    results = evaluate(game, speaker, referee=referee, episodes=2, output_dir=tmp_path)
    stored = [episode for episode in read_episodes(tmp_path / "episodes.jsonl") if episode.setting == "team"]
    assert [(turn.reading, turn.valid) for turn in stored[0].turns[:3]] == [
        ("Move right", True),
        ("", True),
        ("", False),
    ]
    assert stored[0].actions[0] == RIGHT and results["referee"] == "interpreter"
    assert [episode.actions for episode in replay(game, stored)] == [episode.actions for episode in stored]
    assert not any("Goal:" in told(request) or request.text == "Move right" for request in referee.requests)
    assert any("Partner: \u00c0 droite" in told(request) for request in speaker.requests)
    assert "read as: Move right" in (tmp_path / "report.html").read_text()


def test_a_referee_that_is_lost_leaves_the_episode_unscored():
    lost = Says(lambda request: Failure("endpoint", lost=True))
    assert (
        evaluate(OPEN_MAZES[1], Says(lambda request: "Hein?"), referee=lost, episodes=2)["details"]["team"]["lost"] == 2
    )
    with pytest.raises(UsageError, match="A script cannot referee"):
        evaluate(OPEN_MAZES[1], "scripted:expert", referee="scripted:expert", episodes=2)


@pytest.mark.parametrize(("name", "level"), [("maze", "local"), ("drills", "short"), ("craft", "mini")])
def test_the_full_wording_has_more_room_and_keeps_the_users_prompts(name, level):
    terse = load_game(name, level)
    speakers = [Says(lambda request: "Wait") for _ in range(2)]
    for game, speaker in zip((terse, terse.explained()), speakers, strict=True):
        play(game, [speaker] * game.seats, turns=1)
    short, long = (speaker.requests[0] for speaker in speakers)
    assert len(told(long)) > 2 * len(told(short)) and long.message_tokens >= 3 * short.message_tokens
    key = next(iter(terse.full_wording))
    assert load_game(name, level, prompts={key: "Mine"}).explained().say(key) == "Mine"


def test_a_subclass_with_its_own_wording_keeps_it():
    class Mine(LocalMaze):
        wording = LocalMaze.wording | {"team": "Mine"}

    assert Mine().explained() == Mine() and Mine().wording_name is None


def test_a_model_without_an_adapter_gets_the_full_wording_and_is_told_so(llama_folder, tmp_path, capsys):
    flags = ["--game", "maze", "--episodes", "1", "--max_new_tokens", "1", "--threads", "1"]
    main(["eval", llama_folder, *flags, "--output_dir", str(tmp_path)])
    assert read(tmp_path / "results.json")["wording"] == "full" and "full wording" in capsys.readouterr().out
    player = load_player(llama_folder, max_new_tokens=1)
    assert evaluate(LocalMaze(), player, episodes=1, wording="terse")["wording"] == "terse"


@pytest.mark.parametrize("label", ["Partner: ", "assistant: ", "**Seat 1:** ", "Player 2:\n"])
def test_a_model_may_copy_the_label_that_its_prompt_gives_to_messages(label):
    for game in OPEN_MAZES:
        assert dialogue(game, ["You should move right.", f"{label}I agree."]).actions == (RIGHT,)


@pytest.mark.parametrize(
    ("text", "move"),
    [
        ("You will move up and to the left.", None),
        ("Go down and towards your right.", None),
        ("As I move down, I notice the goal.", None),
        ("You navigated the maze by moving up.", None),
        ("One possible path is to move up, then left.", None),
        ("You can move left, but you will hit a wall. Move down.", DOWN),
        ("Move right is correct.", RIGHT),
        ("You should move down now.", DOWN),
        ("I'd say: move right.", RIGHT),
        ("The token moves down.", DOWN),
        ("The corridor goes down.", None),
        ('Move in the direction of "down".', DOWN),
        ("You are currently heading right.", None),
        ("My first move was to move up. However, after thinking, I propose moving down. Move down", DOWN),
        ("Move right and then move up. Finally, you can move left.", RIGHT),
        ("Move down, then move left. Next, move up.", DOWN),
    ],
)
def test_a_diagonal_or_a_story_is_no_move_and_a_plan_begins_with_its_first(text, move):
    assert read_move(text) == move


@pytest.mark.parametrize(
    ("text", "instruction"),
    [
        ("The builder needs to change the middle block from blue to none.", Instruction((1,))),
        ("Replace the left red block with a green one.", Instruction((0,), "green")),
        ("The builder should paint the right block orange.", Instruction((2,), "orange")),
        ("Change the red block on the left.", None),
        ("The builder needs to add a blue block to the right.", Instruction((2,), "blue")),
        ("Add a blue block to the left of your wall.", Instruction((0,), "blue")),
        ("Your wall is already correct.", Instruction(())),
        ("Leave the wall as is.", Instruction(())),
        ("Build a blue block on your left.", Instruction((0,), "blue")),
        ("Put a block of orange next to the middle block.", None),
        ("My left needs to be red.", Instruction((0,), "red")),
        ("Remove the left red block and add the green middle block.", None),
        ("Remove the red block on my left and add a green one on my left.", Instruction((0,), "green")),
        ("Remove the right orange block from the middle of the wall.", None),
    ],
)
def test_a_director_may_ask_for_a_change_but_for_one_place_only(text, instruction):
    assert read_instruction(text) == instruction


@pytest.mark.parametrize(
    "text",
    ["At Row 1, Column 2 place Red.", "Add a red block to (1,2)", "Put red at row 1 and col 2", "At D3, R1C2 add red"],
)
def test_a_builder_may_spell_its_cell_out(text):
    assert read_short_form(text) == read_short_form("At 1,2 place red") is not None


@pytest.mark.parametrize(
    "text",
    [
        "Work with the colour gold and the building forge",
        "Action: work, color: gold, building: forge",
        "Work at the forge, colour gold",
    ],
)
def test_an_agent_may_spell_its_site_out(text):
    assert action_line(read_action(text)) == "Work gold forge"
    assert read_action(f"Ann: {text}", "Ben") is None

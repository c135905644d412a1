"""What CRAFT's seats are told, what their words mean, and how their talk is diagnosed."""

import pytest

from collabenvs.craft import BuildCraft, MiniCraft, PaperCraft
from collabenvs.craft.board import CLARIFY, OFF_GRID, PLACE, REMOVE, Move
from collabenvs.craft.instructions import Instruction, read_instruction
from collabenvs.craft.notation import read_long_form, read_short_form
from collabtrain import Turn, UsageError, evaluate, read_episodes, write_report
from collabtrain.players import Failure, Scripted
from collabtrain.rollout import replay
from tests.toy import Says, play


@pytest.mark.parametrize(
    ("text", "move"),
    [
        ("PLACE:gs:(0,1):2:CONFIRM:as D2 said: green", Move(PLACE, 1, 1, 2)),
        ("`place: BL : (1, 0) : 0 : (2, 0) : confirm`\nREMOVE:(0,0):0:CONFIRM:", Move(PLACE, 4, 3, 0, 6)),
        ("PLACE:gm:(0,3):0:CONFIRM:", Move(PLACE, 0, OFF_GRID, 0)),
        ("REMOVE:(2,2):1:CONFIRM:x", Move(REMOVE, 0, 8, 1)),
        ("REMOVE:rl:(2,2):1:(1,2):CONFIRM:x", Move(REMOVE, 0, 8, 1, 5)),
        ("CLARIFY:which one? Please:CONFIRM", Move(CLARIFY)),
        ("Let me think.\nPLACE:gs:(0,1):2:CONFIRM:", Move(PLACE, 1, 1, 2)),
        ("PLACE:gs:(0,1):" + "9" * 5000 + ":CONFIRM:", None),
        ("PLACE:gs:(0,1):2", Move(PLACE, 1, 1, 2)),
        ("", None),
    ],
)
def test_the_builders_command_is_its_move(text, move):
    assert read_long_form(text) == move


def test_the_short_form():
    texts = ["at (1, 0), place RED.", "At 0,2 remove", "wait", "At 1,0 place pink"]
    assert list(map(read_short_form, texts)) == [Move(PLACE, 5, 3), Move(REMOVE, 0, 2), Move(CLARIFY), None]


@pytest.mark.parametrize(
    ("text", "instruction"),
    [
        ("My left needs red", Instruction((0,), "red")),
        ("My right is red. Put a small blue block at my bottom left.", Instruction((0,), "blue", False, 0)),
        (
            "Add a large green across the middle and right of my wall, middle layer",
            Instruction((1, 2), "green", True, 1),
        ),
        ("Place a yellow block on top of the red block on my right", Instruction((2,), "yellow")),
        ("Put red left. <message>Take off the orange one in the centre</message> Put red left", Instruction((1,))),
        ("My wall looks complete!", Instruction(())),
        ("Don't put red on my left", None),
        ("Put red to the left of the green one", None),
        ("Put red or blue on my left", None),
        ("Put a large red block on my left", None),
        ("Put red there right now", None),
        ("I agree", None),
    ],
)
def test_only_plain_instructions_are_read(text, instruction):
    assert read_instruction(text) == instruction


def expert_with(change):
    return Says(lambda request: change(request, Scripted("expert").reply([request])[0].text))


def test_an_unparsable_reply_uses_up_the_turn():
    (episode,) = play(PaperCraft(), [Says(lambda request: "Hmm."), *["expert"] * 3])
    assert (len(episode.actions), episode.ending, episode.scores["overall_progress"]) == (20, "turn limit", 0)
    assert [turn.valid for turn in episode.turns] == [True, True, True, False] * 20


def test_the_published_protocol():
    directors = expert_with(lambda request, text: Turn(f"aside <message>{text}. #{request.turn}#</message>", "secret"))
    builder = expert_with(lambda request, text: text)
    (episode,) = play(PaperCraft(), [builder, *[directors] * 3])
    speakers = [turn.seat for turn in episode.turns if turn.seat]
    assert speakers == sum(episode.task["speakers"], [])[: len(speakers)]
    assert len({request.seed for request in directors.requests}) == len(speakers)  # even for one drawn twice
    assert replay(PaperCraft(), [episode])[0].turns == episode.turns

    def heard(request):
        assert "secret" not in str(request.chat) and "aside" not in str(request.chat)
        return [int(part) for part in request.chat[-1]["content"].split("#")[1::2]]

    for request in builder.requests:  # each speaker's last message of this turn, and no spans
        last = {episode.turns[turn].seat: turn for turn in range(request.turn - 3, request.turn)}
        assert sorted(heard(request)) == sorted(last.values()) and " with " not in request.chat[-1]["content"]
    assert len(builder.requests[0].view.candidates) in range(1, 6)
    histories = [heard(request) for request in directors.requests[::3]]
    assert histories[:2] == [[], [0, 1, 2]] and histories[10][0] == 0 and len(histories[11]) == 24
    assert all("helps" not in str(request.chat) for request in directors.requests)


def test_scripts_get_the_known_diagnosis():
    expert, careless = (
        evaluate(MiniCraft(), f"scripted:{name}", episodes=12)["details"] for name in ("expert", "careless")
    )
    good, bad = expert["team"]["diagnosis"], careless["team"]["diagnosis"]
    for measure in ("spatial_grounding", "pragmatic_sufficiency"):
        assert good[measure]["computed"]["mean"] == good[measure]["computed_share"] == 1
        assert bad[measure]["computed"]["high"] < 0.9
    assert bad["mind_modelling"]["computed"]["high"] < good["mind_modelling"]["computed"]["low"]
    shares = {label: share["mean"] for label, share in good["failure_class"]["labels"].items()}
    assert shares == pytest.approx({"correct": 7 / 9, "no_oracle_or_attempt": 2 / 9})
    assert "engine_layer_error" in bad["failure_class"]["labels"]
    assert expert["silent"]["diagnosis"]["spatial_grounding"]["computed"] is None
    assert expert["team"]["true_fact_rate"] == 1


def test_a_judge_covers_what_does_not_parse(tmp_path):
    vague = expert_with(lambda request, text: "That thing goes there" if request.seat == 1 else text)
    answers = "\n".join(f"**{number}.** {'Yes' if number % 2 else 'no'}, because" for number in range(1, 7))
    judge = Says(lambda request: answers if "together" not in request.chat[0]["content"] else Failure("lost", True))
    results = evaluate(BuildCraft(turns=2), vague, judge=judge, episodes=2, output_dir=tmp_path)
    found = results["details"]["team"]["diagnosis"]
    grounding, sufficiency = found["spatial_grounding"], found["pragmatic_sufficiency"]
    assert (grounding["computed_share"], grounding["judged_share"]) == pytest.approx((2 / 3, 1 / 3))
    assert grounding["judged"]["mean"] == 0.5 and found["audience_awareness"]["judged_share"] == 1
    assert (sufficiency["judged"], sufficiency["judged_share"]) == (None, 0)  # a judge that fails gives no zero
    assert not any("Go ahead" in request.chat[0]["content"] for request in judge.requests)

    assert (
        evaluate(BuildCraft(turns=2), vague, judge=judge, episodes=2, output_dir=tmp_path)["details"]
        == results["details"]
    )
    assert all(episode.findings for episode in read_episodes(tmp_path / "episodes.jsonl"))
    write_report([tmp_path], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(part in page for part in ("from the judge", "spatial_grounding: 0.50 (judged)", "Target, from above"))


def test_a_judge_that_could_not_help_is_refused(local):
    with pytest.raises(UsageError, match="no questions"):
        evaluate(local, "scripted:expert", judge=Says(lambda request: "1: yes"), episodes=1)
    with pytest.raises(UsageError, match="script cannot"):
        evaluate(MiniCraft(), "scripted:expert", judge="scripted:expert", episodes=1)


def test_controls_relays_and_cross_play():
    options = {"cross_play": ["scripted:silent"], "relay": "scripted:random", "relay_turns": [0, 8]}
    results = evaluate(MiniCraft(), "scripted:expert", settings=["muted", "swapped"], episodes=12, **options)
    scores = {name: each["mean"] for name, each in results["scores"].items()}
    assert "muted_0" not in scores  # the builder has nothing to tell
    assert scores["muted"] == scores["muted_2"] == pytest.approx(6 / 7) and scores["swapped"] < 0.95
    assert (scores["cross_0_0"], scores["cross_0_1"]) == (1, 0) and scores["primer_8"] < scores["primer_0"] == 1


def test_a_fixed_builder_sits_in_every_team_but_the_floor():
    options = {"partner": "scripted:careless", "fixed_seats": {0: "scripted:expert"}, "episodes": 2}
    seated = evaluate(MiniCraft(), "scripted:random", **options)["settings"]
    assert {name: "".join(player[9] for player in players) for name, players in seated.items()} == {
        "solo": "r",
        "team": "ercc",
        "team_reversed": "ecrr",
        "silent": "ssss",
    }


@pytest.mark.parametrize("twin", ["", "solo"])
@pytest.mark.parametrize("level", [MiniCraft, BuildCraft, PaperCraft])
def test_the_builders_key_is_what_experts_would_build(level, twin):
    game = level().alone(twin)
    (episode,) = play(game, [Scripted("expert")] * game.seats, 1)
    for place, turn in enumerate(episode.turns):
        key = game.answer_key(episode.at(place).world.state, turn.seat, ())  # it needs none of the messages
        assert key == (None if turn.seat else turn.text)

"""CRAFT's rules, and the authors' JSON."""

import json
import random

import jax
import numpy as np
import pytest

from collabenvs.craft import LEVELS, BuildCraft, PaperCraft
from collabenvs.craft.board import ADJACENT, HIDDEN, NO_CELL, is_large, wall_views
from collabenvs.craft.notation import CODES, cell_name
from collabenvs.craft.oracle import oracle, shortlist
from collabenvs.craft.records import read_blocks, read_target, score_record
from collabtrain import UsageError, evaluate
from collabtrain.cli import main
from collabtrain.games.tasks import draw_tasks
from collabtrain.players import Relay, Scripted
from collabtrain.testing import check_game
from tests.toy import mean_score, play
from tests.training.test_runs import refusal

# A large red block on the far wall, and a large blue one that reaches a hidden cell.
TARGET = {
    "structure": {"(0,0)": ["rl", "gs"], "(0,1)": ["rl"], "(1,0)": ["bl"], "(1,1)": ["bl"], "(2,2)": ["ys"]},
    "spans": {"0": [["(0,0)", "(0,1)"], ["(1,1)", "(1,0)"]]},
}
STARTED = {
    "board": {"(0,0)": ["rl", "gs"], "(0,1)": ["rl"], "(2,2)": ["os", "os", "os"]},
    "board_spans": {"0": [["(0,1)", "(0,0)"]]},
}


def move(action, block, position, layer, span_to=None):
    return {"action": action, "block": block, "position": position, "layer": layer, "span_to": span_to}


def as_record(target, name="a"):
    stacks = {cell_name(cell): [CODES[code] for code in stack if code] for cell, stack in enumerate(target.codes)}
    spans = {
        str(layer): [[cell_name(cell), cell_name(other)] for cell, other in enumerate(partners) if other > cell]
        for layer, partners in enumerate(target.partners.T)
    }
    return {"id": name, "structure": stacks, "spans": spans}


@pytest.mark.parametrize("level", LEVELS)
def test_every_level_conforms(level):
    check_game(level(), episodes=8)


def test_drawn_structures_are_tiled_as_published():
    targets = [task.target for task in draw_tasks(PaperCraft().env, "train", 0, 300)]
    codes, partners = (np.stack(each) for each in zip(*targets, strict=True))
    heights = (codes > 0).sum(2)
    assert (heights[:, ~HIDDEN] == 3).all() and np.bincount(heights[:, HIDDEN].ravel()) == pytest.approx(
        [200] * 3, abs=40
    )
    assert (is_large(codes) == (partners != NO_CELL)).all() and 0.5 < is_large(codes).sum() / heights.sum() < 0.7
    for index, cell, layer in np.argwhere(partners != NO_CELL):
        other = partners[index, cell, layer]
        assert ADJACENT[cell, other] and partners[index, other, layer] == cell
        assert codes[index, other, layer] == codes[index, cell, layer]


def test_half_a_large_block_looks_small():
    walls = [[CODES[code] for code in wall[0]] for wall in np.asarray(wall_views(read_target(TARGET)))]
    assert walls == [["rs", "bs", ""], ["rl", "rl", ""], ["", "", "ys"]]


@pytest.mark.parametrize(
    ("made", "reason", "failure_class"),
    [
        (move("remove", None, "(2, 2)", 2.0), None, "correct"),
        (move("remove", None, "(2,2)", 2, "(1,2)"), None, "wrong_span"),
        (move("place", "gs", "(0,2)", 0), None, "wrong_position"),
        (move("clarify", None, None, None), "clarification", "no_oracle_or_attempt"),
        (move("shove", "gs", "(0,2)", 0), "unknown_action", "engine_other_error"),
        (move("place", "gs", "(0,3)", 0), "off_grid", "engine_other_error"),
        (move("place", "gm", "(0,2)", 0), "unknown_block", "engine_other_error"),
        (move("place", "gs", "(0,2)", 10**30), "wrong_layer", "engine_layer_error"),
        (move("place", "gs", "(2,2)", 3), "stack_full", "engine_other_error"),
        (move("place", "gl", "(0,2)", 0), "span_missing", "engine_span_error"),
        (move("place", "gl", "(0,2)", 0, "(0,2)"), "span_is_self", "engine_span_error"),
        (move("place", "bl", "(1,0)", 0, "(1,1)"), "span_hidden_cell", "engine_span_error"),
        (move("place", "gl", "(0,2)", 0, "(0,3)"), "span_not_adjacent", "engine_span_error"),
        (move("place", "gl", "(0,2)", 0, "(0,1)"), "span_uneven", "engine_layer_error"),
        (move("remove", None, "(0,2)", 0), "remove_empty", "engine_other_error"),
        (move("remove", None, "(0,0)", 0), "remove_not_top", "engine_layer_error"),
        (move("remove", None, "(0,1)", 0), "remove_span_missing", "engine_layer_error"),
        (move("remove", None, "(0,1)", 0, "(0,2)"), "remove_span_wrong", "engine_layer_error"),
        (move("remove", None, "(0,1)", 0, "(0,0)"), "remove_partner_covered", "engine_other_error"),
    ],
)
def test_a_move_gets_the_first_reason_that_applies(made, reason, failure_class):
    scored = score_record(TARGET | STARTED | {"moves": [made]})
    assert (scored["reject_reason"], scored["failure_class"]) == ([reason], [failure_class])
    assert scored["accepted"] == [reason is None] and (scored["blocks_total_current"] == 6) == bool(reason)


def test_metrics_worked_out_by_hand(tmp_path, capsys):
    moves = [move("place", "BL", "(1,0)", 0, "(1,1)"), move("remove", None, "(0,0)", 1)]
    (tmp_path / "games.jsonl").write_text(json.dumps(TARGET | STARTED | {"moves": moves, "hidden_span_ban": False}))
    main(["score", "craft", str(tmp_path / "games.jsonl")])
    scored = json.loads(capsys.readouterr().out)
    assert scored["accepted"] == [True, True] and scored["structure_placement"] == [True, False]
    expected = {"iou_score": 4 / 7, "completion_percentage": 4 / 6, "position_accuracy": 7 / 9}
    expected |= {"overall_progress": sum(expected.values()) / 3, "distance_score": 8 / 11}
    assert {name: scored[name] for name in expected} == pytest.approx(expected)


def test_the_oracle_names_a_large_block_once_and_drops_what_is_banned():
    bare, target = read_blocks({"board": {}}, "board", "board_spans"), read_target(TARGET)
    cells = [[row[2] for row in jax.jit(oracle)(bare, target, ban).tolist() if row[0]] for ban in (True, False)]
    assert cells == [[0, 8], [0, 3, 8]]


def test_the_shortlist_is_the_authors_sample():
    moves = np.array([[int(cell < 7), 1, cell, 0, -1] for cell in range(9)])
    shown = [row[2] for row in shortlist(moves, 2, turns=20, size=5).tolist() if row[0]]
    assert shown == random.Random(3).sample(range(7), 5)


@pytest.mark.parametrize(("level", "floor"), [(LEVELS[0], 0.3), (BuildCraft, 0.2)])
def test_experts_finish_and_silence_does_not(level, floor):
    for game in (level(), level().alone()):
        assert {each.ending for each in play(game, ["expert"] * game.seats, 40)} == {"complete"}
    assert 0.05 < mean_score(play(level(), ["silent"] * 4, 40), "slots_right") < floor


def test_experts_repair_what_a_random_builder_left():
    builder = Relay(Scripted("random"), Scripted("expert"), 40)
    assert mean_score(play(BuildCraft(turns=60), [builder, *["expert"] * 3], 20), "slots_right") == 1


@pytest.fixture
def records():
    tasks = draw_tasks(PaperCraft().env, "test", 0, 3)
    return [as_record(task.target, f"structure_{number}") for number, task in enumerate(tasks)]


def test_a_file_of_structures_is_played_whatever_its_encoding(records, tmp_path):
    (tmp_path / "clean.json").write_text(json.dumps(records))
    untidy = json.dumps(records, indent=2).upper().replace("\n", "\r\n").replace("(0,0)", "(0, 0)")
    (tmp_path / "untidy.json").write_text(untidy, encoding="utf-8-sig")
    clean, other = (
        evaluate(PaperCraft(), "scripted:expert", tasks=tmp_path / name) for name in ("clean.json", "untidy.json")
    )
    assert clean["episodes"] == 3 and clean["split"].startswith("file") and clean["scores"]["silent"]["mean"] > 0.4
    assert (clean["split"], clean["scores"]) == (other["split"], other["scores"])
    with pytest.raises(UsageError, match="needs 4 tasks"):
        evaluate(PaperCraft(), "scripted:expert", tasks=tmp_path / "clean.json", episodes=4)
    with pytest.raises(UsageError, match="reads no task files"):
        evaluate(BuildCraft(), "scripted:expert", tasks=tmp_path / "clean.json")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"structure": None}, '"structure" must map cells'),
        ({"structure": {"(0,3)": ["gs"]}}, "\"structure\" names the cell '(0,3)'"),
        ({"structure": {"(0,0)": ["gs"] * 4}}, "at most 3 blocks at (0,0)"),
        ({"structure": {"(0,0)": ["purple"]}}, "'purple' at (0,0)"),
        ({"structure": {}, "spans": {}}, "holds no block"),
        (TARGET | {"spans": {}}, '"spans" has no pair for the large block at (0,0)'),
        (TARGET | {"spans": {"0": [["(0,0)", "(1,0)"]]}}, "not the two halves"),
        (TARGET | {"spans": {"7": []}}, '"spans" names the layer'),
    ],
)
def test_a_malformed_structure_is_named(records, tmp_path, capsys, change, named):
    records[1] |= change
    (tmp_path / "bad.json").write_text(json.dumps(records))
    flags = ["--game", "craft", "--level", "paper", "--tasks", str(tmp_path / "bad.json")]
    line = refusal(capsys, ["eval", "scripted:expert", *flags, "--output_dir", str(tmp_path / "out")])
    assert "structure 2 ('structure_1')" in line and named in line and not (tmp_path / "out").exists()

"""CRAFT under the real trainer, on tiny models."""

import re
from pathlib import Path

import pytest

from collabenvs.craft import MiniCraft
from collabtrain import UsageError
from collabtrain.cli import main
from tests import tiny
from tests.training.test_partners import step
from tests.training.test_runs import ROOT, read

SMALL = [
    "--game_args",
    '{"turns":2}',
    "--max_steps",
    "2",
    "--tasks_per_step",
    "2",
    "--num_generations",
    "2",
    "--validation_episodes",
    "1",
    "--test_episodes",
    "2",
    "--max_completion_length",
    "3",
    "--warm_start_steps",
    "1",
    "--warm_start_batch_size",
    "4",
    "--threads",
    "1",
]


@pytest.mark.parametrize(
    "flags",
    [
        "--preset smoke --algo ppo --roles builder director director director",
        "--preset gpu --fixed_seats 0=scripted:expert",
    ],
)
def test_the_presets_run(qwen_folder, tmp_path, flags):
    main(["train", "craft", "--model_name_or_path", qwen_folder, "--output_dir", str(tmp_path), *SMALL, *flags.split()])
    final = read(tmp_path / "summary.json")["stages"]["final"]
    assert final["settings"]["team"][0] == ("scripted:expert" if "fixed" in flags else "final")
    assert final["details"]["team"]["diagnosis"]["failure_class"]["count"] == 4


@pytest.mark.parametrize(
    ("settings", "trained"),
    [
        ({}, {0, 1, 2}),
        ({"frozen_seats": [1, 2, 3]}, {0}),
        ({"fixed_seats": ["0=scripted:expert"]}, {1, 2}),
        ({"fixed_seats": ["1=scripted:expert"], "frozen_seats": [0]}, {2}),
    ],
)
def test_any_seat_is_trained_frozen_or_scripted(tmp_path, settings, trained):
    play = step(tiny.trainer(MiniCraft(turns=2), tmp_path, **settings))
    assert {sample.seat for group in play.groups for sample in group.samples} == trained


@pytest.mark.parametrize("entries", [["4=scripted:expert"], ["scripted:expert"], ["0=scripted:expert"] * 2])
def test_a_bad_fixed_seat_is_refused(tmp_path, entries):
    with pytest.raises(UsageError, match="SEAT=PLAYER"):
        tiny.trainer(MiniCraft(), tmp_path, fixed_seats=entries)


def test_the_library_knows_nothing_of_it():
    sources = [path for path in Path(ROOT, "collabtrain").rglob("*") if path.suffix in (".py", ".js", ".html")]
    assert sources and not [path for path in sources if re.search(r"\bcraft\b", path.read_text(), re.IGNORECASE)]

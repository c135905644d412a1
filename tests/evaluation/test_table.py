"""`collabtrain table`."""

import csv
import re

import pytest

from collabtrain import evaluate, load_game
from collabtrain.cli import main
from collabtrain.evaluation.statistics import show
from tests.toy import Says
from tests.training.test_runs import read, refusal

HOSTILE = "=a|b <i> 50% & \\input{x}_"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("table")
    mute = Says(lambda request: "Hein?")
    mute.name = HOSTILE
    plans = {
        "expert": ("maze", "scripted:expert", {}),
        "mute": ("maze", mute, {"wording": "terse"}),
        "ask": ("ask", "scripted:expert", {}),
        "seed": ("maze", "scripted:random", {"seed": 1}),
        "full": ("maze", "scripted:random", {"wording": "full"}),
    }
    for name, (game, player, options) in plans.items():
        evaluate(load_game(game), player, episodes=6, output_dir=root / name, report=False, **options)
    return {name: str(root / name) for name in plans} | {"results": read(root / "expert" / "results.json")}


def table(capsys, folders, *flags):
    main(["table", folders["expert"], folders["mute"], folders["ask"], *flags])
    return capsys.readouterr().out


def test_markdown_has_a_column_for_each_game(folders, capsys):
    lines = re.sub(" +", " ", table(capsys, folders)).splitlines()
    assert lines[0] == "| player | | maze/local | ask/direct |"
    assert lines[4].startswith(f"| | floor | {show(folders['results']['scores']['silent'])} | ")
    assert lines[9].startswith(r"| =a\|b &lt;i&gt; 50% &amp; \\input{x}\_ | solo |") and lines[9].endswith("| - |")
    assert "| | unread: solo, team | 100%, 100% | - |" in lines


def test_csv_has_plain_numbers_and_no_formula(folders, capsys):
    rows = list(csv.DictReader(table(capsys, folders, "--format", "csv").splitlines()))
    gap = next(row for row in rows if row["measure"] == "gap")
    assert {key: float(gap[key]) for key in ("mean", "low", "high")} == folders["results"]["gap"]
    assert {row["player"] for row in rows} == {"scripted:expert", f"'{HOSTILE}"}


def test_latex_is_escaped(folders, capsys):
    text = re.sub(" +", " ", table(capsys, folders, "--format", "LaTeX"))
    assert r"=a\textbar{}b \textless{}i\textgreater{} 50\% \& \textbackslash{}input\{x\}\_ & solo & " in text
    assert text.startswith(r"\begin{tabular}{llll}")


@pytest.mark.parametrize(
    ("other", "message"),
    [("seed", "differ in seed (0 and 1)"), ("full", "differ in wording"), ("expert", "both have scripted:expert")],
)
def test_unlike_settings_do_not_share_a_column(folders, capsys, other, message):
    assert message in refusal(capsys, ["table", folders["expert"], folders[other]])

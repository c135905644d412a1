"""Unread messages are reported, and never scored in silence."""

import html

import pytest

from collabtrain import Turn, evaluate
from collabtrain.report.display import show_results
from tests.toy import Says

FOREIGN = "Allons \u00e0 <b>droite</b>"


@pytest.mark.parametrize(
    ("reply", "cause"), [(FOREIGN, "unread"), (Turn("Move", cut=True), "cut_off"), ("", "invalid"), ("Pass", "wrong")]
)
def test_failures_are_split_by_their_cause(local, reply, cause):
    team = evaluate(local, Says(lambda request: reply), episodes=3)["details"]["team"]
    assert team["failures"] == {"unread": 0, "cut_off": 0, "invalid": 0, "wrong": 0} | {cause: 3}
    assert (team["unread_rate"], team["invalid_rate"]) == (cause == "unread", cause != "wrong")


@pytest.mark.parametrize("reply", [FOREIGN, "Move up"])
def test_the_terminal_and_the_report_say_when_a_score_reflects_format(local, tmp_path, capsys, reply):
    show_results(evaluate(local, Says(lambda request: reply), episodes=2, output_dir=tmp_path))
    page = (tmp_path / "report.html").read_text()
    for text in (capsys.readouterr().out, html.unescape(page)):
        for part in ("100% in solo, 100% in team", "reflects format", f'Unread: "{reply}"', "Failed episodes"):
            assert (part in text) == (reply == FOREIGN)
    assert "<b>" not in page

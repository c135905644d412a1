"""A control that controls nothing gets no figure, and one that works always gets its own."""

import json
import random
import re

import pytest

from collabtrain import PythonGame, compare, evaluate
from collabtrain.evaluation.controls import NO_TWIN, NOT_WITHHELD, NOTHING_TO_TELL, SAME_SOLO
from collabtrain.report import notes, tables
from collabtrain.report.overview import overview, overview_records, read_entries
from collabtrain.testing import check_game
from docs.tutorial.parcel import Parcel
from tests.dataset.rows import told
from tests.toy import Says

CONTROLS = ["muted", "swapped"]


class Note(PythonGame):
    """Seat 0's message reaches seat 1 through the state."""

    name = "note"
    remembers = False

    def setup(self, rng):
        return {"code": str(rng.randrange(1000, 10000)), "said": []}

    def observe(self, state, seat):
        return f"The code is {state['code']}." if seat == 0 else f"Note: {self.shown(''.join(state['said'][:1]))}"

    def shown(self, note):
        return note

    def speakers(self, state, dialogue):
        return [0 if self.twin else len(state["said"])]

    def referee(self, state, messages):
        return [messages[-1].text]

    def step(self, state, action):
        state["said"].append(action)

    def ended(self, state):
        return len(state["said"]) == 2

    def score(self, state):
        return self.ended(state) and state["code"] in state["said"][1]


class AlsoSpoken(Note):
    remembers = True  # so the floor's prompts differ from the team's, and still hold the note


class Digits(Note):
    def shown(self, note):
        return re.sub(r"\D", "", note)


class Mended(Note):
    def unheard(self, view, seat, seats, blank):
        return f"Note: {blank}" if seat == 1 and 0 in seats else view


class SameAlone(Mended):
    def view(self, observations, seat):
        return observations[0] if observations[1] == "Note: " else observations[1]


class InTurn(Mended):
    """Alone, it sees only what the seat that is due would, and reads the talk as its own."""

    remembers = True

    def view(self, observations, seat):
        return observations[observations[1] != "Note: " if self.twin else seat]


class TeamOnly(Mended):
    twins = ()


def teller(request):
    return found[0] if (found := re.search(r"\d{4}", told(request))) else "What?"


@pytest.mark.parametrize("kind", [Note, AlsoSpoken, Digits])
def test_messages_that_cannot_be_withheld_give_no_floor(kind, tmp_path):
    def rambler(request):  # as with sampling, no two transcripts are equal
        return f"{teller(request)} {'o' * random.randrange(1, 99)}"

    evaluate(kind(), Says(rambler), settings=CONTROLS, episodes=6, output_dir=tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["unmeasured"]["silent"] == results["unmeasured"]["muted_0"] == NOT_WITHHELD
    assert results["scores"]["silent"] is results["lead"] is results["losses"]["muted_0"] is None
    assert "muted" not in results["scores"] and "silent" not in results["details"]
    assert (results["gap"]["mean"], results["losses"]["swapped_0"]["mean"]) == (0, 1)
    assert "must implement `unheard`" in (tmp_path / "report.html").read_text()
    assert "silent" not in compare(tmp_path, tmp_path)["settings"]


@pytest.mark.parametrize("kind", [SameAlone, InTurn])
def test_a_solo_twin_that_is_told_nothing_more_gives_no_gap(kind):
    results = evaluate(kind(), Says(teller), episodes=6)
    assert results["unmeasured"] == {"solo": SAME_SOLO}
    assert results["scores"]["solo"] is results["gap"] is None and results["lead"]["mean"] == 1
    assert "Gap (solo - team): not measured" in notes.evaluation_notes(results)


@pytest.mark.parametrize(("kind", "fault"), [(Note, "unheard"), (AlsoSpoken, "unheard"), (InTurn, "twins = ()")])
def test_check_game_finds_them(kind, fault):
    with pytest.raises(AssertionError, match=f"is no control.*{re.escape(fault)}"):
        check_game(kind(), episodes=8)


@pytest.mark.parametrize("game", [Mended(), Parcel()])
@pytest.mark.parametrize("text", ["", " ", "Hello", "(no message)"])
def test_a_team_that_says_nothing_raises_no_alarm(game, text):
    results = evaluate(game, Says(lambda request: text), settings=["muted"], episodes=6)
    assert results["unmeasured"] == ({"muted_1": NOTHING_TO_TELL} if game.name == "note" else {})
    assert results["gap"]["mean"] == results["lead"]["mean"] == results["losses"]["muted"]["mean"] == 0


def test_a_seat_that_nobody_hears_is_not_the_headline():
    results = evaluate(Mended(), Says(teller), settings=CONTROLS, episodes=6)
    assert results["scores"]["muted_1"] is None and results["losses"]["muted"]["mean"] == 1


def test_a_game_may_have_no_solo_twin(tmp_path):
    check_game(TeamOnly(), episodes=8)
    player = Says(teller)
    results = evaluate(TeamOnly(), player, episodes=6, output_dir=tmp_path)
    assert not any(request.game.twin for request in player.requests)
    assert results["unmeasured"] == {"solo": NO_TWIN} and results["gap"] is None and results["lead"]["mean"] == 1
    assert tables.stages({"final": results}).rows[0][1::3][:2] == ["not measured"] * 2
    entries = read_entries([tmp_path])
    assert overview(entries).rows[0][1:] == ["solo", "not measured"]
    assert overview_records(entries)[1][2:4] == ["solo", None]

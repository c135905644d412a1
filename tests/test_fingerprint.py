import functools
import importlib
import sys

import pytest

from collabenvs.maze import LocalMaze
from collabtrain.records.fingerprint import source_digest

CODE = """
import functools
from limits import LIMIT
from collabtrain import PythonGame

WORDS = {"yes": 1}

def helper(text):
    return text.lower() in {"a", "b"}

def score(reply, weight=1):
    return [helper(word) for word in reply] and WORDS and LIMIT

cached = functools.cache(score)
weighted = functools.partial(score, weight=2)

class Scorer:
    calls = 0
    def __call__(self, reply):
        self.calls += 1
        return score(reply)

scorer = Scorer()
method = scorer.__call__

class Game(PythonGame):
    @property
    def best(self):
        return score("")
"""
NAMES = ("score", "cached", "weighted", "scorer", "method", "Game")


@pytest.fixture(params=["module", "notebook"])
def digests(request, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(code, limit=3):
        (tmp_path / "limits.py").write_text(f"LIMIT = {limit}")
        (tmp_path / "mine.py").write_text(code)
        importlib.invalidate_caches()
        names = {"__name__": "__main__"}
        if request.param == "module":
            names = vars(importlib.import_module("mine"))
        else:
            exec(code, names)
        found = [source_digest(names[name]) for name in NAMES]
        names["scorer"]("used")
        assert source_digest(names["scorer"]) == found[NAMES.index("scorer")]
        for module in ("mine", "limits"):
            sys.modules.pop(module, None)
        return found

    return load


def test_every_edit_changes_the_digest(digests):
    first = digests(CODE)
    assert digests(CODE) == first
    edits = [("lower", "upper"), ('"b"', '"c"'), ('"yes": 1', '"yes": 2'), ("weight=1", "weight=3")]
    for edited in [*(digests(CODE.replace(*edit)) for edit in edits), digests(CODE, limit=4)]:
        assert not set(edited) & set(first)


def test_the_rest_of_a_script_may_change():
    first, second = ({"__name__": "__main__"} for _ in range(2))
    exec("def score(reply): return 1\nsteps = 10", first)
    exec("steps = 20\n\ndef score(reply): return 1", second)
    assert source_digest(first["score"]) == source_digest(second["score"])


def test_bound_arguments_count():
    def above(limit):
        return lambda score: score > limit

    assert source_digest(above(1)) == source_digest(above(1)) != source_digest(above(2))
    assert source_digest(functools.partial(above, 1)) != source_digest(functools.partial(above, 2))


def test_the_librarys_games_count_by_name_alone():
    assert source_digest(LocalMaze) == source_digest(["LocalMaze"])

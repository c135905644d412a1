"""The scripts behind the published figures take hours, but must at least fit today's library and each other."""

import importlib
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "eval"


@pytest.mark.parametrize("script", sorted(path.stem for path in FOLDER.glob("*.py")))
def test_a_script_imports_and_says_what_it_measures(script, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    module = importlib.import_module(script)
    assert Path(module.__file__).parent == FOLDER and module.__doc__

"""The scripts behind the published figures take hours, but must at least fit today's library and each other."""

import importlib
import importlib.metadata
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "eval"


@pytest.mark.parametrize("script", sorted(path.stem for path in FOLDER.glob("*.py")))
def test_a_script_imports_and_says_what_it_measures(script, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    module = importlib.import_module(script)
    assert Path(module.__file__).parent == FOLDER and module.__doc__


def test_no_script_hides_a_package_that_the_library_imports():
    """Python looks in a script's own folder first. ALEM's package is an extra, and so may not be installed here."""
    packages = {"alem", "vllm", *sys.stdlib_module_names, *importlib.metadata.packages_distributions()}
    assert not packages & {path.stem for path in FOLDER.glob("*.py")}

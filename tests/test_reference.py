"""The generated API reference."""

import inspect
import re

import pdoc
import pytest

import collabtrain

MODULES = ("collabtrain", "collabtrain.abilities", "collabtrain.records", "collabtrain.testing")
DEFINED = {name: value for name in collabtrain.__all__ if inspect.isclass(value := getattr(collabtrain, name))}
del DEFINED["View"]  # another name for Any
FUNCTIONS = {name: value for name in collabtrain.__all__ if inspect.isfunction(value := getattr(collabtrain, name))}


@pytest.mark.filterwarnings("ignore")
def test_the_reference_has_every_public_name(tmp_path):
    pdoc.render.configure(docformat="google", show_source=False, search=False)
    pdoc.pdoc(*MODULES, output_directory=tmp_path)
    page = (tmp_path / "collabtrain.html").read_text()
    assert {*collabtrain.__all__, "Credit.advantages", "Game.referee"} <= set(re.findall(r'id="([\w.]+)"', page))
    assert 'id="Training.answer_key"' in (tmp_path / "collabtrain" / "abilities.html").read_text()


def test_every_public_class_has_an_example():
    assert not [name for name, kind in DEFINED.items() if "Example:" not in kind.__doc__]


def test_every_public_function_explains_its_arguments():
    for name, function in FUNCTIONS.items():
        parameters = inspect.signature(function).parameters
        assert not [parameter for parameter in parameters if not re.search(rf"\b{parameter}:", function.__doc__)], name

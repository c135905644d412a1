"""A program written against a release keeps working."""

import importlib
import json

import pytest

import collabtrain
from tests.release import record

RELEASES = sorted(path.parent.name for path in record.HERE.glob("*/api.json"))
POSITIONAL = ("positional_only", "positional_or_keyword")


def released(release, name):
    return json.loads((record.HERE / release / f"{name}.json").read_text())


def breaks(old, new):
    """Why a call that fits the parameters `old` may not fit `new`."""
    kinds = {name: kind for name, kind, _ in new}
    was_required = {name for name, _, required in old if required}
    for place, (name, kind, _) in enumerate(old):
        if kind.startswith("var_"):
            if kind not in kinds.values():
                yield f"*{name} is gone"
        elif name not in kinds:
            yield f"{name} is gone"
        elif kind in POSITIONAL and (kinds[name] not in POSITIONAL or list(kinds).index(name) != place):
            yield f"{name} has moved"
    yield from (f"{name} is required" for name, _, required in new if required and name not in was_required)


@pytest.mark.parametrize(
    ("new", "problems"),
    [
        ([["a", "positional_or_keyword", True], ["b", "keyword_only", False], ["c", "keyword_only", False]], []),
        ([["a", "positional_or_keyword", True], ["c", "keyword_only", False]], ["b is gone"]),
        ([["a", "keyword_only", True], ["b", "keyword_only", True]], ["a has moved", "b is required"]),
    ],
)
def test_the_check_tells_a_break_from_an_addition(new, problems):
    assert list(breaks([["a", "positional_or_keyword", True], ["b", "keyword_only", False]], new)) == problems


@pytest.mark.parametrize("release", RELEASES)
def test_public_names_and_signatures(release):
    now, problems = record.public_api(), []
    for path, parameters in released(release, "api").items():
        if path not in now:
            problems.append(f"{path} is gone")
        elif parameters is not None:
            problems += [f"{path}: {problem}" for problem in breaks(parameters, now[path] or [])]
    assert not problems


@pytest.mark.parametrize("release", RELEASES)
def test_import_paths(release):
    for name, module in released(release, "homes").items():
        assert getattr(importlib.import_module(module), name) is getattr(collabtrain, name)


@pytest.mark.parametrize("release", RELEASES)
def test_commands_and_flags(release):
    now = record.commands()
    for command, flags in released(release, "commands").items():
        assert not set(flags) - set(now[command]), command


@pytest.mark.parametrize("release", RELEASES)
def test_levels_presets_scripts_and_settings(release):
    now = record.games()
    for level, offered in released(release, "games").items():
        for kind, names in offered.items():
            assert not set(names) - set(now[level][kind]), (level, kind)

"""Refusals that do not wait for torch."""

import subprocess
import sys

import pytest

from collabtrain.runs import flag_names, flags


def test_the_listed_flags_are_the_parsers():
    """After adding a setting or upgrading TRL, mend the lists in runs/flag_names.py."""
    found = {False: set(), True: set()}
    for action in flags._Parser()._actions:
        found[action.dest in flags._REFUSED] |= {option[2:].replace("-", "_") for option in action.option_strings}
    assert set(flag_names.WORKING) == found[False]
    assert set(flag_names.REFUSED) == found[True]


@pytest.mark.parametrize(
    ("given", "message"),
    [("--max-stpes=3", "Did you mean '--max_steps'"), ("--seed 1 --credit twn", "--credit must be 'episode'")],
)
def test_a_misspelling_is_refused_without_torch(given, message):
    program = "import sys; sys.modules['torch'] = None; from collabtrain.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "train", "ask", *given.split()], capture_output=True)
    assert done.returncode == 2 and message in done.stderr.decode()

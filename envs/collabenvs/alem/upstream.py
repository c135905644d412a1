"""The `alem-env` package. It is slow to import, so nothing touches it until a world is needed."""

import bz2
import functools
import importlib
import importlib.util
import io
import os
import pickle
import sys
from types import ModuleType
from typing import Any
from unittest import mock

from collabtrain import UsageError

AGENTS = 3
_TEXTURES = "texture_cache.pbz2"


def require() -> None:
    if "alem" not in sys.modules and importlib.util.find_spec("alem") is None:
        raise UsageError(
            "The game alem needs the authors' package. Install it with: pip install 'collabtrain[alem]' "
            "(in a checkout: pip install '.[alem]'). It pins JAX 0.4.38 and needs Python 3.11 or 3.12."
        )


def notify(text: str) -> None:
    if os.environ.get("RANK", "0") == "0":
        print(text, file=sys.stderr, flush=True)


@functools.cache
def module(name: str) -> ModuleType:
    """A module of the package, such as "alem_coop.constants"."""
    if "alem" not in sys.modules:
        require()
        notify("Importing ALEM, which takes about ten seconds.")
        _import_without_textures()
    return importlib.import_module(f"alem.{name}")


@functools.cache
def wrapper(difficulty: str | float) -> Any:
    """The authors' text interface. It has their environment as `.env`."""
    language = module("llm.alem_language_wrapper")
    env = language.make_alem_env({"coordination_difficulty": difficulty, "num_agents": AGENTS})
    return language.AlemLanguageWrapper(env, env.default_params)


def _import_without_textures() -> None:
    """Its first import would draw textures for minutes and write them into its own folder, which may be read-only.

    Only its pixel renderer needs them, so it is shown an empty cache. For pixels, import `alem` before this runs.

    The patch must stay: the package builds them as it is imported, at a fixed path, and has no switch to skip that.
    It lasts for this one import, and answers for that one file.
    """
    exists, open_bz2 = os.path.exists, bz2.BZ2File

    def is_cache(path: Any) -> bool:
        return str(path).endswith(_TEXTURES)

    def opened(path: Any, *args: Any, **options: Any) -> Any:
        return io.BytesIO(pickle.dumps({})) if is_cache(path) else open_bz2(path, *args, **options)

    with mock.patch("os.path.exists", lambda path: is_cache(path) or exists(path)), mock.patch("bz2.BZ2File", opened):
        importlib.import_module("alem")

"""Modules that a release offered under another name."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

NEW_PATHS = {
    "collabtrain.training.arguments": "collabtrain.runs.arguments",
    "collabtrain.training.callback": "collabtrain.runs.callback",
    "collabtrain.training.run": "collabtrain.runs.stages",
    "collabtrain.training.trainer": "collabtrain.runs.trainer",
}


class _OldPaths(MetaPathFinder, Loader):
    """A forwarding file at each old path would import from a layer above its own."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in NEW_PATHS else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(NEW_PATHS[module.__name__])


def keep_old_paths() -> None:
    sys.meta_path.append(_OldPaths())

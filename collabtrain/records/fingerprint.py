"""Telling whether a user's code has been edited since some results were stored."""

import ast
import dataclasses
import enum
import functools
import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

_LIBRARIES = {"collabtrain", "collabenvs", *sys.stdlib_module_names}
_CONSTANTS = (str, bytes, int, float, complex, type(None), range, Path)


def source_digest(obj: object) -> str:
    """A hash that changes when the source of a function, a class or an object's class is edited.

    Code in a module counts by that module's file and those of the user's modules that it imports. Code in a notebook
    or in the running script counts by itself, with the helpers and constants that it names, so that the rest of the
    script may change. Code of this library counts only by its name.
    """
    return hashlib.sha256("\0".join(_parts(obj, {})).encode(errors="replace")).hexdigest()[:16]


def _parts(obj: Any, seen: dict[int, object]) -> Iterator[str]:
    if isinstance(obj, _CONSTANTS):
        yield repr(obj)
    elif id(obj) not in seen:
        seen[id(obj)] = obj  # kept alive, so that no other object gets its id
        for piece in _pieces(obj):
            yield from _parts(piece, seen)


def _pieces(obj: Any) -> list[Any]:
    """What an object is made of, as far as that decides what it does."""
    if isinstance(obj, list | tuple):
        return list(obj)
    if isinstance(obj, set | frozenset):
        return sorted(map(source_digest, obj))
    if isinstance(obj, dict):
        return list(obj.items())
    if isinstance(obj, np.ndarray | np.generic):
        return [obj.tolist()]
    if isinstance(obj, enum.Enum):
        return [type(obj), obj.value]
    if isinstance(obj, re.Pattern):
        return [obj.pattern, obj.flags]
    if isinstance(obj, functools.partial):
        return [obj.func, obj.args, obj.keywords]
    if isinstance(obj, functools.cached_property):
        return [obj.func]
    if isinstance(obj, property):
        return [obj.fget]
    if inspect.ismethod(obj):
        return [obj.__func__, obj.__self__]
    if isinstance(obj, CodeType):
        return [obj.co_code, obj.co_names, obj.co_consts]
    if isinstance(obj, FunctionType):
        return _function_pieces(obj)
    if isinstance(obj, type):
        return _class_pieces(obj)
    if inspect.ismodule(obj):
        return _module_source(vars(obj)) or [obj.__name__]
    if callable(obj) and (inner := inspect.unwrap(obj)) is not obj:
        return [inner]
    if isinstance(obj, classmethod):
        return [obj.__func__]
    # Other attributes are state, such as a count of calls, which changes as the object is used.
    frozen = hasattr(type(obj), "__dataclass_params__") and obj.__dataclass_params__.frozen
    settings = dataclasses.fields(obj) if frozen else ()
    return [type(obj), *(getattr(obj, setting.name) for setting in settings)]


def _function_pieces(function: FunctionType) -> list[Any]:
    enclosed = _unchanging([cell.cell_contents for cell in function.__closure__ or () if cell != CellType()])
    if (source := _module_source(function.__globals__)) is not None:
        # A module's lambdas share one name, and a loop may give each function that it makes another default.
        code = [function.__code__] if function.__name__ == "<lambda>" else []
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        return [function.__qualname__, source, enclosed, code, _unchanging(defaults)]
    named = [function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, named, enclosed]


def _unchanging(values: list[Any]) -> list[Any]:
    """Without what may be a cache or a log."""
    return [value for value in values if not isinstance(value, list | dict | set)]


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]


def _class_pieces(kind: type) -> list[Any]:
    module = sys.modules.get(kind.__module__)
    source = _module_source(vars(module)) if module else None
    if source == [] and (kind.__module__ != "abc" or hasattr(module, kind.__name__)):  # `type(...)` may name abc
        return [kind.__name__]
    if source:  # the methods add what a class that a function makes has enclosed
        return [kind.__qualname__, source, kind.__bases__, list(filter(inspect.isfunction, vars(kind).values()))]
    members = {name: value for name, value in vars(kind).items() if callable(value) or not name.startswith("__")}
    return [kind.__qualname__, members, kind.__bases__]


def _module_source(namespace: Mapping[str, Any]) -> list[str] | None:
    """The hashes of a module's files. None for a notebook or the running script."""
    name, file = namespace.get("__name__", "__main__"), namespace.get("__file__")
    if name == "__main__":
        return None
    top = name.partition(".")[0]
    if top in _LIBRARIES:
        return []
    if not file or not Path(file).is_file():
        return None
    waiting, sources = [(Path(file), namespace.get("__package__") or "")], {}
    while waiting:
        path, package = waiting.pop()
        if path not in sources:
            sources[path] = path.read_bytes()
            if path.suffix == ".py" and not _is_installed(path):
                waiting += _imports(sources[path], package)
    return sorted(hashlib.sha256(source).hexdigest() for source in sources.values())


def _is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def _imports(source: bytes, package: str) -> Iterator[tuple[Path, str]]:
    """The file and the package of each of the user's modules that some source imports. None of them is run."""
    for node in _import_statements(source):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_along(alias.name)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield from _files_along(f"{module}.{alias.name}")


@functools.lru_cache(maxsize=256)
def _import_statements(source: bytes) -> list[ast.AST]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    except SyntaxError:  # it is being edited, or is never really imported
        return []


def _files_along(dotted: str) -> Iterator[tuple[Path, str]]:
    names = dotted.split(".")
    folders = sys.path
    for depth, name in enumerate(names if names[0] not in _LIBRARIES else [], start=1):
        if (spec := PathFinder.find_spec(name, folders)) is None:
            return
        folders = list(spec.submodule_search_locations or [])
        if spec.origin and Path(spec.origin).is_file() and not _is_installed(Path(spec.origin)):
            yield Path(spec.origin), ".".join(names[: depth if folders else depth - 1])

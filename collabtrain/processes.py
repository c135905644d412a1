"""Sharing work among the processes of a launch. With one process, none of this imports torch."""

import ctypes
import os
import platform
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from collabtrain.errors import UsageError

T = TypeVar("T")

CACHED_KERNELS = 256  # more than a layer uses in one pass, so that all the layers share them


def _group() -> Any:
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def is_first() -> bool:
    return _group() is None or _group().get_rank() == 0


def process_count() -> int:
    return _group().get_world_size() if _group() else 1


def own_share(items: Sequence[T]) -> Sequence[T]:
    return items[_group().get_rank() :: process_count()] if _group() else items


def from_all(value: T) -> list[T]:
    """Every process's value, in order of rank. All must call this together."""
    values = [value] * process_count()
    if _group():
        _group().all_gather_object(values, value)
    return values


def on_first(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function on the first process only, and gives every process its result or its error."""
    if _group() is None:
        return function(*arguments)
    result = error = None
    try:
        result = function(*arguments) if is_first() else None
    except (ValueError, OSError, ArithmeticError) as raised:
        error = raised
    result, error = from_all((result, error))[0]
    if error is not None:
        raise error
    return result


def join_launch() -> None:
    """Joins the other processes that Accelerate or torchrun launched, if any. A trainer does this itself."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        import torch
        from accelerate import PartialState

        PartialState(cpu=not torch.cuda.is_available(), timeout=timedelta(hours=6))  # one may finish long before


def prepare_jax() -> None:
    """To be called before JAX computes anything. It imports no torch."""
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    import jax

    jax.config.update("jax_platforms", os.environ["JAX_PLATFORMS"])
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "collabtrain", "jax")
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def prepare_process(threads: int | None = None) -> None:
    """Settings for a command's process, to be made before JAX or torch computes anything."""
    _keep_freed_memory()
    # oneDNN and torch each keep a third of a megabyte for a shape of product, and most passes bring new shapes.
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(CACHED_KERNELS))
    prepare_jax()

    # `accelerate launch` sets OMP_NUM_THREADS to 1, which would leave all cores but one idle.
    if threads is None and os.environ.get("OMP_NUM_THREADS") == "1":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    if threads is not None:
        if threads < 1:
            raise UsageError("--threads must be at least 1.")
        import torch

        torch.set_num_threads(threads)


def _keep_freed_memory() -> None:
    """By default glibc hands large blocks back to the system, so every pass pays for their page faults again."""
    trim_threshold, mmap_threshold = -1, -3  # from malloc.h
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        if libc.mallopt(mmap_threshold, 256 << 20):  # older versions refuse this much
            libc.mallopt(trim_threshold, 2000 << 20)


def release_freed_memory() -> None:
    """Hands back what `_keep_freed_memory` has kept so far."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

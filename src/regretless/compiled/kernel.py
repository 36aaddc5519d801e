"""The one decorator for compiled code, with a disk cache that is never stale."""

import hashlib
import logging
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums. Full fastmath would compile the checks for NaN away.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

_IMPORT = re.compile(r"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


class _Announcer(event.Listener):
    """Explains the wait of a first run."""

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("regretless."):
            logging.getLogger("regretless").info("Compiling for this machine, first run only")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def thread_count() -> int:
    """The threads that kernels may use: NUMBA_NUM_THREADS, or else one for each core."""
    return int(config.NUMBA_NUM_THREADS)


def kernel(function: Function) -> Function:
    """Compile `function` on first call. It runs without the GIL and checks no bounds."""
    return _compile(function)


def inline(function: Function) -> Function:
    """As `kernel`, for a small step that other kernels call in their inner loops."""
    return _compile(function, forceinline=True)


def lean_kernel(function: Function) -> Function:
    """As `kernel`, for one that allocates nothing and so need not count references to arrays.

    Numba otherwise counts them atomically around each call of a step that branches, which makes a
    Bellman sweep ten times slower.
    """
    return _compile(function, _nrt=False)


def lean_inline(function: Function) -> Function:
    """As `inline`, for a step of a `lean_kernel`."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    if config.DISABLE_JIT:
        return function
    compiled = njit(nogil=True, **OPTIONS, **options)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return cast(Function, compiled)
    # Numba stamps its cache with the kernel's own file, and so misses a change to a callee.
    stamp = (_digest(function.__module__), config.BOUNDSCHECK)
    compiled._cache._cache_file._source_stamp = stamp
    return cast(Function, compiled)


@cache
def _digest(module: str) -> str:
    """Hash a module with all of its own package that it imports, however indirectly."""
    package = module.partition(".")[0]
    root = Path(sys.modules[package].__file__ or "")
    folder = root.parent.parent if root.stem == "__init__" else root.parent
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and name.partition(".")[0] == package:
            sources[name], imports = _read(folder, name)
            waiting += imports
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


@cache
def _read(folder: Path, module: str) -> tuple[str, list[str]]:
    """Return the hash of a module's source and the names it imports, which may not be modules."""
    stem = folder.joinpath(*module.split("."))
    for path in (stem.with_suffix(".py"), stem / "__init__.py"):
        if path.is_file():
            source = path.read_text("utf-8")
            imports = []
            for parent, members, whole in _IMPORT.findall(source):
                imports += [
                    parent or whole,
                    *(f"{parent}.{m}" for m in re.findall(r"\w+", members)),
                ]
            return hashlib.sha256(source.encode()).hexdigest(), imports
    return "", []

"""A disk cache of compiled code that is never stale."""

import hashlib
import pickle
import re
import sys
from functools import cache
from pathlib import Path

from numba import config
from numba.core.caching import IndexDataCacheFile
from numba.core.registry import CPUDispatcher

_IMPORT = re.compile(r"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


class _CacheFile(IndexDataCacheFile):
    def _load_index(self) -> dict[object, str]:
        """An index is a pickle, and after an upgrade it may name a class that has since moved."""
        try:
            return super()._load_index()
        except (ImportError, AttributeError, EOFError, pickle.UnpicklingError):
            return {}


def enable_cache(compiled: CPUDispatcher) -> None:
    """Keep what `compiled` compiles, for as long as no source that it depends on changes."""
    try:
        compiled.enable_caching()
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return
    # Numba stamps its cache with the kernel's own file, and so misses a change to a callee.
    stamp = (_digest(compiled.py_func.__module__), config.BOUNDSCHECK)
    files = compiled._cache
    files._cache_file = _CacheFile(files._cache_path, files._impl.filename_base, stamp)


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

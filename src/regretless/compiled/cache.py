"""A disk cache of compiled code that is never stale."""

import hashlib
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from numba import config
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    IndexDataCacheFile,
    UserProvidedCacheLocator,
)
from numba.core.registry import CPUDispatcher

from regretless.core.errors import InputError

_IMPORT = re.compile(r"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


# A cache is made of pickles, and after an upgrade they may name a class that has since moved.
_UNREADABLE = (ImportError, AttributeError, EOFError, pickle.UnpicklingError)


class _CacheFile(IndexDataCacheFile):
    """Each entry says what it is for, and is used for nothing else.

    Numba numbers entries without a lock, and writes the index first. So processes that compile at
    once can leave an index that points to the code for other types, or for an older source.
    """

    def save(self, key: object, compiled: object) -> None:
        super().save(key, (self._purpose(key), compiled))

    def load(self, key: object) -> object:
        with suppress(*_UNREADABLE):
            if (entry := super().load(key)) and entry[0] == self._purpose(key):
                return entry[1]
        return None

    def _purpose(self, key: object) -> tuple[object, ...]:
        return self._version, self._source_stamp, key

    def _load_index(self) -> dict[object, str]:
        try:
            return super()._load_index()
        except _UNREADABLE:
            return {}


class _GivenFolder(UserProvidedCacheLocator):
    def ensure_cache_path(self) -> None:
        """Numba passes over a folder that it cannot write, such as one that came in an image."""
        if not Path(self.get_cache_path()).is_dir():
            super().ensure_cache_path()


class _Entries(CompileResultCacheImpl):
    _locator_classes = [_GivenFolder, *CompileResultCacheImpl._locator_classes[1:]]


class _Cache(FunctionCache):
    _impl_class = _Entries

    def __init__(self, function: Callable[..., object], module: str | None = None) -> None:
        super().__init__(function)
        # Numba stamps its cache with the kernel's own file, and so misses a change to a callee.
        stamp = (_digest(module or function.__module__), config.BOUNDSCHECK)
        self._cache_file = _CacheFile(self._cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # a folder that is full or read-only costs only time
            super().save_overload(signature, compiled)


def enable_cache(compiled: CPUDispatcher, module: str | None = None) -> None:
    """Keep what `compiled` compiles until `module`, by default its own, or an import changes."""
    with suppress(RuntimeError):  # no folder can be used, so each process compiles for itself
        compiled._cache = _Cache(compiled.py_func, module)


def cache_folder() -> Path:
    """The folder under which the cache is kept. Raise an `InputError` if it cannot be written."""
    try:
        own = Path(_Cache(cache_folder).cache_path)
        tempfile.TemporaryFile(dir=own).close()
    except (RuntimeError, OSError):
        raise InputError(
            "the cache cannot be written; set NUMBA_CACHE_DIR to a folder that can"
        ) from None
    return own.parents[1] if own.name == "__pycache__" else own.parent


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

"""Digests of what an objective is made of, by which a study notices that it has changed.

A fingerprint maps the name of each part, such as "the file train.py", to a digest of that part.
"""

import ast
import dis
import functools
import hashlib
import inspect
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType

Fingerprint = dict[str, str]

_SCRIPTS = {".py", ".sh", ".bash", ".r", ".jl", ".js", ".rb", ".pl", ".lua", ".m", ".awk"}
_MOST_FILES = 500
# Of a file larger than this many blocks, only so many are read, evenly spaced.
_BLOCK, _MOST_BLOCKS = 2**16, 1024
# A float as large as this is probably a reading of the clock, which differs in every run.
_CLOCK = 1e9


def function_fingerprint(function: object) -> Fingerprint:
    """Cover the function's code, the user's own functions that it calls, and numbers it reads."""
    parts: Fingerprint = {}
    waiting, seen = [("the objective", function)], set[int]()
    for name, value in waiting:
        if isinstance(value, int) or (isinstance(value, float) and abs(value) < _CLOCK):
            parts.setdefault(f"the value of {name}", digest(value))
        elif id(value) in seen:
            continue
        elif isinstance(value, functools.partial):
            waiting += [(name, value.func), *value.keywords.items()]
            waiting += [(f"argument {i + 1}", each) for i, each in enumerate(value.args)]
        elif inspect.ismethod(value):
            waiting += [(name, value.__func__), ("its class", type(value.__self__))]
        elif isinstance(value, FunctionType):
            if _is_own(value.__code__.co_filename):
                parts.setdefault(f"the code of {name}", digest(_instructions(value.__code__)))
                waiting += _references(value)
            elif hasattr(value, "__wrapped__"):
                waiting.append((name, value.__wrapped__))
        elif isinstance(value, type) or inspect.ismodule(value):
            source = sys.modules.get(getattr(value, "__module__", ""), value)
            if _is_own(getattr(source, "__file__", None) or "<input>"):
                members = vars(value).items()
                waiting += [(f"{name}.{k}", v) for k, v in members if isinstance(v, FunctionType)]
        elif callable(value):
            waiting.append((name, getattr(value, "__wrapped__", type(value))))
        seen.add(id(value))
    return parts


def _references(function: FunctionType) -> Iterator[tuple[str, object]]:
    """The defaults, globals and enclosed variables that a function reads and does not assign."""
    code = function.__code__
    steps = [step for each in _nested(code) for step in dis.get_instructions(each)]
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    read = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    values = {name: function.__globals__[name] for name in read if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            values[name] = cell.cell_contents
    yield from ((name, value) for name, value in values.items() if name not in assigned)
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.default is not parameter.empty:
            yield name, parameter.default


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[tuple[str, str]]:
    """What the code does, without its name, its place in the file or its comments."""
    return [
        (step.opname, repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value))
        for each in _nested(code)
        for step in dis.get_instructions(each)
        if not isinstance(value := step.argval, CodeType)
    ]


def _is_own(file: str) -> bool:
    """Whether a source file is the user's, and no part of Python or of an installed package."""
    installed = file.startswith(("<frozen", sysconfig.get_path("stdlib")))
    return not installed and not re.search(r"[/\\](site|dist)-packages[/\\]", file)


class ProgramFiles:
    """The files of a command: those that it names, and those that its scripts name or import."""

    def __init__(self, command: list[str]) -> None:
        self._executable = shutil.which(command[0])
        # A file goes by the name under which it was found, so that its folder may be moved.
        names = [*_file_names(command, Path())]
        found = {name: Path(name) for name in names}
        for name in names:
            for other in _named_in(Path(name)):
                if other not in found and len(found) < _MOST_FILES:
                    found[other] = Path(other)
                    names.append(other)
        if self._executable:
            found[command[0]] = Path(self._executable)
        self._paths = {f"the file {name}": path for name, path in found.items()}

    def fingerprint(self) -> Fingerprint:
        parts = {}
        for part, path in self._paths.items():
            with suppress(OSError):
                status = path.stat()
                parts[part] = _file_digest(path.absolute(), status.st_size, status.st_mtime_ns)
        return parts

    def is_code(self, part: str) -> bool:
        """Whether this part is known to be code. Any other file may be one the program writes."""
        path = self._paths.get(part, Path())
        return path.suffix.lower() in _SCRIPTS or path == Path(self._executable or os.devnull)


def _file_names(texts: Iterable[str], folder: Path) -> Iterator[str]:
    """The files that these texts name, as paths or as Python modules, here or in `folder`."""
    words = dict.fromkeys(w for text in texts for w in (text, *re.findall(r"[\w./\\~-]+", text)))
    for word in words:
        module = word.strip(".").replace(".", "/")
        for name in (word, f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py"):
            for path in dict.fromkeys((name, os.path.join(folder, name))):
                if os.path.isfile(path) and not re.match("/(dev|proc|sys)/", path):
                    yield os.path.normpath(path)


def _named_in(script: Path) -> Iterator[str]:
    texts = []
    with suppress(OSError, SyntaxError, ValueError):
        if script.suffix == ".py":
            for node in ast.walk(ast.parse(script.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    package = getattr(node, "module", None) or ""
                    texts += [package, *(f"{package}.{alias.name}" for alias in node.names)]
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    texts += [node.value] * ("\n" not in node.value)
        elif script.suffix.lower() in _SCRIPTS:
            texts = script.read_text("utf-8").split()
    return _file_names(filter(None, texts), script.parent)


@functools.lru_cache(maxsize=2 * _MOST_FILES)
def _file_digest(path: Path, size: int, modified: int) -> str:
    """Comments and layout in Python do not count. `modified` is there to renew the cache."""
    with suppress(SyntaxError, ValueError):
        if path.suffix == ".py":
            return digest(ast.unparse(ast.parse(path.read_bytes())))
    hashed = hashlib.sha256(b"%d" % size)
    with path.open("rb") as file:
        for start in range(0, size, max(_BLOCK, size // _MOST_BLOCKS)):
            file.seek(start)
            hashed.update(file.read(_BLOCK))
    return hashed.hexdigest()[:16]


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]

"""The data files that a path, a folder or a glob names."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.tables.files.contents import naming_damage, read_bytes
from regretless.tables.files.formats import (
    MINARI_METADATA,
    MINARI_STEPS,
    PARQUET,
    TABLES,
    holds_trajectories,
    is_spark_part,
    suffix_of,
)
from regretless.tables.names import nearest

_CLUTTER = re.compile(
    r"""\..* | ~\$.* | .*~ | \#.*\#  # hidden files, and editors' locks and copies
    | _(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_.*) | .*_\$folder\$
    | namespace_metadata\.json
    | __MACOSX | __pycache__ | thumbs\.db | desktop\.ini | (readme|licen[cs]e)(\.\w+)?
    | .*\.(crc|md5|sha\d+|lock|tmp|temp|swp|partial|crdownload|inprogress|_COPYING_)
    | (?!\d+\.part$) .*\.part  # a download; but Dask numbers its files 0.part, 1.part
    | .*\.(md|rst|html?|pdf|png|jpe?g|svg|py|ipynb|sh|ya?ml|toml|rl)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_MINARI_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")
# Their folders keep deleted rows beside the current ones.
_VERSIONED = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def data_files(patterns: Iterable[PathLike]) -> list[Path]:
    """Return the files that these paths, folders and globs name, each once and in order."""
    found = {path.resolve(): path for pattern in patterns for path in _matching_paths(pattern)}
    tabular = (path for path in found if suffix_of(path) in (*PARQUET, ".json"))
    for folder in sorted({folder for path in tabular for folder in path.parents}):
        _refuse_versioned(folder)
    paths = [path for path in found.values() if not _is_empty_part(path)] or [*found.values()]
    if len(paths) > 1 and (whole := next(filter(holds_trajectories, paths), None)):
        other = next(path for path in paths if path != whole)
        raise InputError(
            f"{whole} numbers its own episodes, so it cannot be joined with {other}; "
            "give one data set at a time"
        )
    return paths


def is_one_file(source: object) -> bool:
    """Whether `source` names a single file outright."""
    return isinstance(source, str | os.PathLike) and os.path.isfile(os.path.expanduser(source))


def _matching_paths(pattern: PathLike) -> list[Path]:
    """A file that is named outright is always taken, whatever its name."""
    text = _located(pattern)
    if os.path.isdir(text):
        if found := list(_files_under(Path(text), set())):
            return _in_order(found)
        raise InputError(f"the folder {text} has no data files; check the path")
    if os.path.exists(text):
        return [Path(text)]
    if found := list(_files_like(text)):
        return _in_order(found)
    if _MINARI_ID.fullmatch(text):
        raise InputError(
            f"there is no file {text}, nor such a Minari data set in {_minari_store()}; "
            f"check the path, or fetch it with: minari download {text}"
        )
    folder, name = os.path.split(text)
    near = nearest(name, glob.glob("*", root_dir=folder or "."), cutoff=0.8)
    hint = f"did you mean {os.path.join(folder, near)}?" if near else "check the path"
    raise InputError(f"there is no file {text}; {hint}")


def is_among(file: Path, pattern: PathLike) -> bool:
    """Whether writing `file`, a resolved path, would replace something that `pattern` names."""
    text = _located(pattern)
    named = [Path(name) for name in (text, *glob.glob(text, recursive=True))]
    if file.exists() and any(path.exists() and file.samefile(path) for path in named):
        return True
    if not file.is_file() or _is_clutter(file.name):
        return False
    folders = [path for path in named if path.is_dir()]
    if any(file.is_relative_to(folder.resolve()) for folder in folders):
        return True
    return any(file == path.resolve() for folder in folders for path in _files_under(folder, set()))


def _located(pattern: PathLike) -> str:
    """A name such as `D4RL/door/human-v2` that is no path may be a Minari data set's id."""
    text = os.path.expanduser(pattern)
    stored = os.path.join(_minari_store(), text)
    is_id = _MINARI_ID.fullmatch(text) and not os.path.lexists(text) and os.path.isdir(stored)
    return stored if is_id else text


def _minari_store() -> str:
    return os.environ.get("MINARI_DATASETS_PATH", os.path.expanduser("~/.minari/datasets"))


def _is_clutter(name: str) -> bool:
    """Whether a file or folder of this name is plainly no data."""
    return bool(_CLUTTER.fullmatch(name))


def _files_like(pattern: str) -> Iterator[Path]:
    spelt_out, seen = set(Path(pattern).parts), set[Path]()
    for path in map(Path, glob.glob(pattern, recursive=True)):
        if not any(map(_is_clutter, set(path.parts) - spelt_out)):
            yield from _files_under(path, seen) if path.is_dir() else [_regular(path)]


def _files_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # links may lead in a circle
        return
    seen.add(folder.resolve())
    for path in (folder / MINARI_STEPS, folder / MINARI_METADATA):
        if os.path.isfile(path) and holds_trajectories(path):
            yield path
            return
    _refuse_versioned(folder)
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
    for path in entries:
        is_partition = path.is_dir() and "=" in path.name and not path.name.startswith(".")
        if _is_clutter(path.name) and not is_partition:
            continue
        if (path.name.startswith("_") and not is_partition) or path.suffix == ".bak":
            if path.is_dir() or suffix_of(path) in (*TABLES, ".bak"):
                logging.getLogger("regretless").warning(
                    "%s was left out for its name; rename it if it is part of the data", path
                )
        elif path.is_dir():
            yield from _files_under(path, seen)
        else:
            yield _regular(path)


def _regular(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"cannot read {path}: it is a broken link, or no regular file; remove it")
    return path


def _refuse_versioned(folder: Path) -> None:
    for mark, kind in _VERSIONED.items():
        if glob.glob(mark, root_dir=folder):
            raise InputError(
                f"{folder} is a {kind} table, whose files also hold deleted rows; "
                "export its current version as Parquet"
            )


def _is_empty_part(path: Path) -> bool:
    """For a partition without rows, Spark writes no bytes and Dask one line break."""
    if not path.is_file() or path.stat().st_size > 64 or suffix_of(path) in PARQUET:
        return False
    with naming_damage(path):
        content = read_bytes(path)
    return not content.strip() and (bool(content) or is_spark_part(path))


def _in_order(paths: list[Path]) -> list[Path]:
    """Sort so that day2.csv comes before day10.csv."""

    def key(path: Path) -> tuple[list[str], Path]:
        parts = re.split(r"([0-9]+)", str(path))
        return [part.zfill(30) if part.isdigit() else part for part in parts], path

    return sorted(set(paths), key=key)

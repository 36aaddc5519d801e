"""A file's bytes and text."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from regretless.core.errors import InputError
from regretless.parallel.memory import current_limits
from regretless.tables.wording import first_line, option

_DAMAGE = (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turn what libraries raise on a damaged file into an error that names it."""
    try:
        yield
    except (*_DAMAGE, RecursionError) as error:
        problem = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"cannot read {path}: {problem}") from error


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_bytes(path: Path) -> bytes:
    """Return the whole file, unpacked if it is gzipped."""
    if not is_packed(path):
        return path.read_bytes()
    blocks, size = [], 0
    with gzip.open(path) as packed:
        while block := packed.read(2**24):
            blocks.append(block)
            size += len(block)
            check_unpacked(size, str(path))
    return b"".join(blocks)


def check_unpacked(size: int, source: str) -> None:
    if size > (most := current_limits().unpacked_bytes):
        raise InputError(
            f"{source} unpacks to more than {most / 2**30:g} GB; save it as plain CSV or as Parquet"
        )


def decoded(data: bytes, encoding: str | None, source: str) -> str:
    try:
        return data.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise InputError(
            f"encoding is {encoding!r}; give the name of one, such as cp1252 or utf-16"
        ) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise not_text(source, line, encoding) from None


def not_text(source: str, line: int, encoding: str | None) -> InputError:
    return InputError(
        f"{source}, line {line}: this is not {encoding or 'UTF-8'} text; save the file as UTF-8, "
        f"or name its encoding, such as {option('encoding', 'cp1252')} or utf-16"
    )

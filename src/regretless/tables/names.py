"""Match column names whatever their letter case and spacing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from regretless.core.errors import InputError
from regretless.tables.limits import MOST_COLUMNS
from regretless.tables.wording import listed

Names = str | Iterable[str]


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a name without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-]+", "", unicodedata.normalize("NFKC", name).casefold())


def name_words(name: str) -> list[str]:
    """The words of `customerID`, `customer_id` or `Customer ID`, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def as_names(names: Names | None) -> list[str]:
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [str(names)]
    return [str(name) for name in names]


def matching(name: str, columns: Sequence[str]) -> list[str]:
    """The column of exactly this name, or else all that differ only in case and spacing."""
    if name in columns:
        return [name]
    return [column for column in columns if name_key(column) == name_key(name)]


def nearest(name: str, columns: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The column of which `name` may be a misspelling."""
    by_key = {name_key(column): column for column in columns}
    close = get_close_matches(name_key(name), by_key, n=1, cutoff=cutoff)
    return by_key[close[0]] if close else None


def header_names(cells: Sequence[str], source: str) -> list[str]:
    """Column names from a header's cells; an empty cell is named as pandas would name it."""
    if len(cells) > MOST_COLUMNS:
        raise InputError(
            f"{source} has {len(cells):,} columns, and the limit is {MOST_COLUMNS:,}; "
            "keep those that describe the decision"
        )
    names = [cell.strip() or f"Unnamed: {place}" for place, cell in enumerate(cells)]
    for name in names:
        if name == "*" or (name.startswith("^") and name.endswith("$")):  # patterns, to Polars
            raise InputError(f"{source}: a column cannot be named {name!r}; rename it")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has several columns named {listed(repeated)}; give each its own name"
        )
    return names


def is_unnamed(name: str) -> bool:
    """Whether this is what pandas or Dask calls an index that has no name."""
    return bool(
        re.fullmatch(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__", name)
    )

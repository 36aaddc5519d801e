"""Turn any table in memory into a Polars frame."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.names import header_names
from regretless.tables.wording import first_line

_LISTS = (list, tuple, set, frozenset, np.ndarray)


def as_frame(table: Any) -> pl.DataFrame:
    """Return a Polars or pandas frame, a dict of columns or a list of dicts as a Polars frame.

    A dict of single values is one row. The named levels of a pandas index become columns.

    >>> as_frame([{"age": 31}, {"age": 58, "channel": "email"}]).rows()
    [(31, None), (58, 'email')]
    """
    if isinstance(table, pl.DataFrame):
        return table
    pandas = sys.modules.get("pandas")  # whoever holds a pandas frame has imported it
    try:
        if isinstance(table, pl.LazyFrame):
            return table.collect()
        if pandas is not None and isinstance(table, pandas.DataFrame):
            return _from_pandas(table)
        if isinstance(table, Mapping):
            return pl.DataFrame([_column(str(name), values) for name, values in table.items()])
        if isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
            return _from_rows(table)
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        raise InputError(f"cannot read the table: {first_line(error)}") from error
    raise InputError(
        f"a {type(table).__name__} is not a table; give a Polars or pandas frame, "
        "a dict of columns or a list of dicts"
    )


def _from_rows(rows: Sequence[Mapping[Any, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [_from_objects(str(name), [row.get(name) for row in rows]) for name in names]
    return pl.DataFrame(columns or None, height=len(rows))


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Convert column by column, because Polars' own conversion needs pyarrow."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    names = header_names([str(name) for name in frame.columns], "the table")
    columns = [
        _from_pandas_column(name, values)
        for name, (_, values) in zip(names, frame.items(), strict=True)
    ]
    return pl.DataFrame(columns or None, height=len(frame))


def _from_pandas_column(name: str, values: Any) -> pl.Series:
    if getattr(values.dtype, "tz", None) is not None:
        return _column(name, values.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return _column(name, values.to_numpy())
    if str(values.dtype) in ("str", "string") and values.dtype.storage == "pyarrow":
        return pl.Series(name, values.array.__arrow_array__())
    return _from_objects(name, values.astype(object).to_numpy(na_value=None).tolist())


def _column(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "iloc"):
        return _from_pandas_column(name, values)
    if isinstance(values, np.ndarray) and values.ndim:
        if values.dtype.kind in "mM":
            return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]"))
        if values.dtype.kind in "biuf":
            return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))
        return _from_objects(name, values.tolist())
    return _from_objects(name, list(values) if isinstance(values, (*_LISTS, range)) else [values])


def _from_objects(name: str, values: list[Any]) -> pl.Series:
    """A column of Python objects; those of mixed types become text, so that none is lost."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, np.generic) for kind in kinds):
        return _from_objects(name, [v.item() if isinstance(v, np.generic) else v for v in values])
    if any(issubclass(kind, _LISTS) for kind in kinds):
        return pl.Series(name, [_texts(value) for value in values], dtype=pl.List(pl.String))
    if kinds == {int, float}:
        return pl.Series(name, values, dtype=pl.Float64, strict=False)
    if kinds in ({bool}, {float}, {str}) or (kinds == {int} and _fit_int64(values)):
        return pl.Series(name, values)
    return pl.Series(name, [_text(value) for value in values], dtype=pl.String)


def _fit_int64(values: list[int | None]) -> bool:
    return max(map(abs, filter(None, values)), default=0) < 2**63


def _text(value: Any) -> str | None:
    is_missing = value is None or (isinstance(value, float) and math.isnan(value))
    return None if is_missing else str(value)


def _texts(value: Any) -> list[str | None] | None:
    if _text(value) is None:
        return None
    return [_text(item) for item in (value if isinstance(value, _LISTS) else [value])]

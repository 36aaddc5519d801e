"""Turn any table in memory into a Polars frame."""

import json
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.tables.labels import as_labels
from regretless.tables.names import header_names
from regretless.tables.wording import first_line

if TYPE_CHECKING:
    import pandas

_LISTS = (list, tuple, set, frozenset, np.ndarray)
_PERIODS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "s": "s"}


def as_frame(table: object) -> pl.DataFrame:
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
            return from_rows(table)
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        raise InputError(f"cannot read the table: {first_line(error)}") from error
    raise InputError(
        f"a {type(table).__name__} is not a table; give a Polars or pandas frame, "
        "a dict of columns or a list of dicts"
    )


def from_rows(rows: Sequence[Mapping[Any, object]], nested: bool = False) -> pl.DataFrame:
    """Make a frame of dicts. If `nested`, a dict in a cell gives columns such as `user.age`."""

    def columns(rows: Sequence[Mapping[Any, object]], prefix: str) -> Iterator[pl.Series]:
        for name in dict.fromkeys(chain.from_iterable(rows)):
            values = [row.get(name) for row in rows]
            if nested and dict in set(map(type, values)):
                objects = [value if isinstance(value, dict) else {} for value in values]
                yield from columns(objects, f"{prefix}{name}.")
                values = [None if isinstance(value, dict) else value for value in values]
                if values.count(None) == len(values):
                    continue
            yield _from_objects(f"{prefix}{name}", values)

    return pl.DataFrame([*columns(rows, "")] or None, height=len(rows))


def as_categories(column: pl.Series) -> pl.Series:
    """Mark a column as labels, even if they are numbers."""
    return as_labels(column).cast(pl.Categorical) if column.dtype.is_numeric() else column


def unwrapped(frame: pl.DataFrame) -> pl.DataFrame:
    """Give Arrow's periods, intervals, UUIDs and fixed time zones types that Polars works with."""
    kinds = (pl.BaseExtension, pl.Binary, pl.Datetime)
    special = [name for name, dtype in frame.schema.items() if isinstance(dtype, kinds)]
    return frame.with_columns(_unwrapped(frame[n]).alias(n) for n in special) if special else frame


def _unwrapped(column: pl.Series) -> pl.Series:
    if isinstance(dtype := column.dtype, pl.Datetime):
        is_offset = (dtype.time_zone or "").startswith(("+", "-"))
        return column.dt.convert_time_zone("UTC") if is_offset else column
    if isinstance(dtype, pl.BaseExtension):
        column, kind = column.ext.storage(), dtype.ext_name()
        if kind == "pandas.period":
            return _periods(column, json.loads(dtype.ext_metadata() or "")["freq"])
        if kind == "pandas.interval":
            closed = json.loads(dtype.ext_metadata() or "")["closed"]
            form = {"left": "[{}, {})", "right": "({}, {}]", "both": "[{}, {}]"}.get(closed)
            return column.struct.unnest().select(pl.format(form or "({}, {})", "left", "right"))[
                :, 0
            ]
    if column.dtype == pl.Binary and (column.bin.size() == 16).all():
        groups = r"(.{8})(.{4})(.{4})(.{4})"
        return column.bin.encode("hex").str.replace(groups, "${1}-${2}-${3}-${4}-")
    return column


def _periods(counts: pl.Series, frequency: str) -> pl.Series:
    """Spell periods, which are counted from 1970, as pandas does. A week is its last day."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit == "Q":
        return (1970 + counts // 4).cast(pl.String) + "Q" + (counts % 4 + 1).cast(pl.String)
    if unit == "W":
        counts, unit = 7 * counts - 10 + "MONTUEWEDTHUFRISATSUN".index(anchor) // 3, "D"
    if unit not in _PERIODS:
        return counts
    moments = counts.fill_null(0).to_numpy().astype(f"M8[{_PERIODS[unit]}]")
    text = np.datetime_as_string(moments, "m" if _PERIODS[unit] == "h" else None)
    return pl.Series(text).set(counts.is_null(), None)


def _from_pandas(frame: "pandas.DataFrame") -> pl.DataFrame:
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


def _from_pandas_column(name: str, values: "pandas.Series") -> pl.Series:
    if getattr(values.dtype, "tz", None) is not None:
        return _column(name, values.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind != "O":
        return _column(name, values.to_numpy())
    if str(values.dtype) in ("str", "string") and values.dtype.storage == "pyarrow":
        return pl.Series(name, values.array.__arrow_array__())
    column = _from_objects(name, values.astype(object).to_numpy(na_value=None).tolist())
    return as_categories(column) if values.dtype == "category" else column


def _column(name: str, values: object) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "iloc"):
        return _from_pandas_column(name, values)
    if isinstance(values, np.ndarray) and values.ndim:
        if values.dtype.kind in "mM":
            unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
            return pl.Series(name, values.astype(f"{values.dtype.kind}8[{unit}]"))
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


def _text(value: object) -> str | None:
    is_missing = value is None or (isinstance(value, float) and math.isnan(value))
    return None if is_missing else str(value)


def _texts(value: object) -> list[str | None] | None:
    if _text(value) is None:
        return None
    return [_text(item) for item in (value if isinstance(value, _LISTS) else [value])]

"""Find the columns that say when each decision was made, and read them as numbers."""

from dataclasses import replace

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.logs.episodes import read_steps
from regretless.logs.state_columns import DATE, EXCLUDED, NOT_LISTED, ROW_ID, holds_dates
from regretless.offline.audit.evidence import names
from regretless.tables.labels import holds_single_values
from regretless.tables.table import Table

DAY = 86_400.0  # seconds
_CALENDAR = (3e8, 4.2e9)  # seconds since 1970: from 1979 to 2103
_MOST_EMPTY, _MOST_GAPS = 0.02, 0.3  # of all rows, and of each action's


def time_columns(log: Log, *, later_too: bool = False) -> list[str]:
    """Dates and periods that may be the decision's own, the likeliest first.

    Those named for a later event are among them only on request. One that the user excluded is,
    if its name says that it is the decision's own.
    """
    columns, found = log.columns, []
    for column in log.table:
        name = column.name
        reason, is_own = columns.left_out.get(name), names.is_decision_time(name)
        is_free = reason in (DATE, NOT_LISTED) or name in columns.state
        is_free |= is_own and reason in (EXCLUDED, ROW_ID)
        is_role = name in (columns.roles.get("step"), columns.roles.get("cluster"))
        if not (is_free or is_role) or (names.is_later_time(name) and not later_too):
            continue
        is_filled = holds_single_values(column) and _is_filled(column, log, is_own)
        is_date = reason == DATE or names.is_period(name) or (is_own and reason == ROW_ID)
        if is_filled and (is_date or (name not in columns.state and holds_dates(column))):
            found.append(name)
    step = columns.roles.get("step")
    return sorted(
        found,
        key=lambda n: (
            n != step,
            not names.is_decision_time(n),
            names.is_period(n) and not holds_dates(log.table[n]),
        ),
    )


def _is_filled(column: pl.Series, log: Log, is_own: bool) -> bool:
    """A date that is often empty belongs to an event that may not come, unless it is `is_own`."""
    if column.null_count() <= _MOST_EMPTY * len(log) or not is_own or log.actions is None:
        return column.null_count() <= _MOST_EMPTY * len(log)
    empty = np.bincount(log.actions, column.is_null().to_numpy())
    return bool((empty <= _MOST_GAPS * np.bincount(log.actions) + 1).all())


def read_times(log: Log, name: str) -> np.ndarray:
    """Return numbers in time order, NaN for an empty cell. Dates are in seconds since 1970."""
    column = log.table[name]
    if column.dtype == pl.Date:
        return column.to_physical().cast(pl.Float64).to_numpy() * DAY
    if column.dtype.is_temporal():
        return _as_seconds(column.to_physical().cast(pl.Float64).to_numpy())
    column = column if column.dtype.is_numeric() else column.cast(pl.String)
    column = column.fill_nan(None) if column.dtype.is_float() else column
    distinct, options = column.drop_nulls().unique(maintain_order=True), log.options
    if log.columns.roles.get("step", name) != name:  # then the format is the step's
        options = replace(options, date_format=None)
    if (
        distinct.dtype.is_integer()
        and distinct.cast(pl.Float64).is_between(19000101, 21001231).all()
    ):
        options = replace(options, date_format=options.date_format or "%Y%m%d")
    times = read_steps(Table(distinct.to_frame(), log.source, unit="in one row"), name, options)
    seconds = pl.Series(_as_seconds(times.cast(pl.Float64).to_numpy()))
    return column.replace_strict(distinct, seconds, default=None).to_numpy()


def readable_times(log: Log, name: str) -> np.ndarray | None:
    """As `read_times`, but None for a column whose order is unknown, such as names of seasons."""
    try:
        return read_times(log, name)
    except InputError:
        return None


def is_calendar(times: np.ndarray) -> bool:
    return bool(_CALENDAR[0] < np.nanmin(times) and np.nanmax(times) < _CALENDAR[1])


def quantile_edges(times: np.ndarray, parts: int) -> np.ndarray:
    """The times at which each but the first of about so many equal parts begins."""
    ranked = np.sort(times[~np.isnan(times)])
    edges = ranked[np.arange(1, parts) * len(ranked) // parts]
    # A time that fills a part by itself must still end somewhere.
    later = ranked.searchsorted(ranked[0], "right")
    return np.unique(np.maximum(edges, ranked[min(later, len(ranked) - 1)]))


def _as_seconds(times: np.ndarray) -> np.ndarray:
    if np.isnan(times).all():
        return times
    return next((times / u for u in (1e3, 1e6, 1e9) if is_calendar(times / u)), times)

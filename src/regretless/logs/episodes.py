"""Put rows in order, and find where each episode ends and how."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.options import LogOptions
from regretless.tables.dates import NO_DATE, looks_like_date, read_dates, undisguised
from regretless.tables.labels import holds_single_values, read_labels
from regretless.tables.numbers import as_flags, read_numbers
from regretless.tables.table import Table
from regretless.tables.wording import option, shown

Kind = Literal["episodes", "run", "one-step"]
ENDINGS = ("terminated", "truncated")


@dataclass(frozen=True)
class EpisodeLayout:
    """The shape of a log. All but `order` refer to the sorted rows."""

    order: np.ndarray | None  # the table's rows, sorted; None if they already are
    bounds: np.ndarray
    terminated: np.ndarray
    flags: dict[str, np.ndarray]  # the terminated and truncated columns, where the log has them

    @property
    def kind(self) -> Kind:
        if self.terminated.all():
            return "one-step"
        is_run = len(self.bounds) == 2 and self.bounds[1] > 1 and not self.terminated[-1]
        return "run" if is_run else "episodes"


def find_episodes(
    table: Table, roles: dict[str, str], options: LogOptions, *, is_whole: bool = True
) -> EpisodeLayout:
    """Link the rows. Unless it `is_whole`, the table holds some episodes of a larger log."""
    height, ends = table.frame.height, options.ends
    flags, flagged = read_endings(table, roles)
    ids = _read_ids(table, roles["episode"]) if "episode" in roles else None
    steps = _sortable(read_steps(table, roles["step"], options)) if "step" in roles else None
    # Without ids, steps that start again in each episode leave only the file's order to go by.
    restarts = ids is None and flags and steps is not None and len(np.unique(steps)) < height
    order = None if restarts else _sorted_rows(ids, steps)
    rows = np.arange(height) if order is None else order
    if order is not None:
        flags, flagged = {role: values[order] for role, values in flags.items()}, flagged[order]
        ids, steps = (None if keys is None else keys[order] for keys in (ids, steps))

    if ids is not None:
        last = np.append(ids[1:] != ids[:-1], True)
        _refuse_rows_after_the_end(table, roles, flags, last, rows)
    elif flags or steps is not None:
        last = np.append(flagged[:-1], True)
    elif ends == "cut":
        raise InputError(nothing_to_cut(table.source))
    else:
        last = np.ones(height, bool)
    if steps is not None:
        _refuse_repeated_steps(table, roles, steps, last, rows)

    terminated = flags.get("terminated", np.zeros(height, bool))
    unexplained = last & ~flagged
    if ends is None and "terminated" not in flags and unexplained.any():
        if last.all():
            ends = "terminal"
        elif last.sum() > 1 or not is_whole:
            raise InputError(_ends_needed(table.source))
    if ends == "terminal":
        terminated = terminated | unexplained
    return EpisodeLayout(order, np.append(0, np.flatnonzero(last) + 1), terminated, flags)


def changes_within(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Mark the rows whose value differs from that of the row before them in their episode."""
    changes = np.append(False, values[1:] != values[:-1])
    changes[bounds[:-1]] = False
    return changes


def nothing_to_cut(source: str) -> str:
    """Explain why `ends="cut"` cannot apply to rows that are not linked."""
    return (
        f"{source} has no episodes to cut off: each row is a decision of its own. "
        f"Name the columns that link the rows with {option('episode')} or {option('step')}"
    )


def _ends_needed(source: str) -> str:
    return (
        f"{source} does not say how its episodes end, and that changes the answer. Give "
        f"{option('ends', 'terminal')} if nothing more can happen after an episode's last row, "
        f"or {option('ends', 'cut')} if the record merely stops there and the future still "
        f"counts. If it is some of each, name a yes/no column with {option('terminated')}"
    )


def read_endings(table: Table, roles: dict[str, str]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the terminated and truncated columns, and the rows that either marks."""
    flags = {role: _read_flags(table, roles[role]) for role in ENDINGS if role in roles}
    return flags, np.logical_or.reduce([np.zeros(table.frame.height, bool), *flags.values()])


def _read_flags(table: Table, name: str) -> np.ndarray:
    if table.frame[name].dtype == pl.Boolean and not table.frame[name].has_nulls():
        return table.frame[name].to_numpy()
    words = read_labels(table, name)
    flags = as_flags(words)
    remedy = "write true or false, yes or no, or 1 or 0"
    table.refuse(name, flags.is_null() & words.is_not_null(), f"{{}} is not a yes or no; {remedy}")
    if not flags.all():  # where only the ends are marked, an empty cell plainly means no
        table.refuse(name, flags.is_null(), f"the cell is empty; {remedy}")
    return flags.fill_null(False).to_numpy()


def _read_ids(table: Table, name: str) -> np.ndarray:
    """Numbers that sort and tie as the episode ids do."""
    ids = table.frame[name]
    if ids.dtype.is_float():
        ids = ids.fill_nan(None)
    elif not ids.dtype.is_integer():
        ids = read_labels(table, name)
    table.refuse(name, ids.is_null(), "the episode is missing; give every row its episode's id")
    if ids.dtype == pl.String:
        distinct = ids.unique().sort()
        numbers = distinct.cast(pl.Float64, strict=False)
        if not numbers.has_nulls():  # "2" comes before "10", as it would in a column of numbers
            distinct = distinct.gather(np.argsort(numbers.to_numpy(), kind="stable"))
        ids = ids.replace_strict(distinct, np.arange(len(distinct)))
    return _sortable(ids)


def _sortable(keys: pl.Series) -> np.ndarray:
    return (keys.rank("dense") if keys.dtype in (pl.Int128, pl.UInt128) else keys).to_numpy()


def read_steps(table: Table, name: str, options: LogOptions) -> pl.Series:
    """Return numbers that sort and tie as the steps do."""
    steps = table.frame[name]
    missing = "the step is missing; give every row a number or a date"
    table.refuse(name, steps.is_null(), missing)
    is_text = holds_single_values(steps) and not steps.dtype.is_numeric()
    if steps.dtype.is_temporal():
        return steps.to_physical()
    if holds_single_values(steps) and options.date_format not in (None, NO_DATE):
        return read_dates(table, name, options.date_format)
    if is_text and any(map(looks_like_date, steps.head(20).cast(pl.String))):
        return read_dates(table, name, None)
    if not steps.dtype.is_integer():  # a float would lose the last digits of nanoseconds
        remedy = f"give a number, or a date and its {option('date_format')}"
        steps = read_numbers(table, name, options.decimal, remedy)
        table.refuse(name, steps.is_null(), missing)
    return steps if options.date_format == NO_DATE else undisguised(table, name, steps)


def _sorted_rows(ids: np.ndarray | None, steps: np.ndarray | None) -> np.ndarray | None:
    keys = [key for key in (steps, ids) if key is not None]
    in_order: np.ndarray | bool = True
    for key in keys:
        in_order = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & in_order)
    return None if np.all(in_order) else np.lexsort(keys)


def _refuse_rows_after_the_end(
    table: Table,
    roles: dict[str, str],
    flags: dict[str, np.ndarray],
    last: np.ndarray,
    rows: np.ndarray,
) -> None:
    for role, values in flags.items():
        early = np.flatnonzero(values & ~last)
        if len(early):
            end, after = map(int, rows[early[0] : early[0] + 2])
            raise table.error(
                roles[role],
                end,
                f"episode {shown(table.frame[roles['episode']][end])} is {role} here, but goes "
                f"on at {table.place_beside(end, after)}; mark only its last row, or give the "
                "later rows an episode of their own"
                + f". If the rows are not in time order, give {option('step')}"
                * ("step" not in roles),
            )


def _refuse_repeated_steps(
    table: Table, roles: dict[str, str], steps: np.ndarray, last: np.ndarray, rows: np.ndarray
) -> None:
    stalled = np.flatnonzero((steps[1:] <= steps[:-1]) & ~last[:-1])
    if not len(stalled):
        return
    place = stalled[0]
    before, row = map(int, rows[place : place + 2])
    step, other = shown(table.frame[roles["step"]][row]), table.place_beside(row, before)
    if "episode" in roles:
        episode = shown(table.frame[roles["episode"]][row])
        problem = f"episode {episode} already has step {step} at {other}; keep one row a step"
    else:
        fault = "repeats" if steps[place] == steps[place + 1] else "is earlier than"
        problem = (
            f"step {step} {fault} the one at {other}; if the rows belong to different "
            f"episodes, name the column that says so with {option('episode')}"
        )
    raise table.error(roles["step"], row, problem)

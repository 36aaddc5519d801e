"""Refuse a row of totals, which would count as one more decision.

It is known by its arithmetic, so it needs no word. A cell may equal the sum of the cells above it
by luck, so the row is refused only where the chance of all its coincidences is too small.
"""

import math
import re
from decimal import Decimal

import numpy as np
import polars as pl

from regretless.tables.table import Table

_WORD = re.compile(
    r"(grand |sub ?-?)?(tota+l[est]?|sum(m?a|me)?|somm[ae]|soma|gesamt\w*|celkem|razem|toplam|итого"
    r"|всего|[合总總小][计計])( (général|general|geral|generale))?\W*",
    re.IGNORECASE,
)
_FIRST_ROWS, _LAST_ROWS = 1000, 5  # are examined; the first subtotal gives the others away
_ROUNDING = 0.01  # of a total, which may have been taken before the cells were rounded
_FEWEST_ADDENDS = 3
# Of a coincidence, times the table's rows: in its first or last row, and in any other.
_CHANCE_AT_AN_END, _CHANCE_WITHIN = 3e-3, 3e-4


def refuse_totals(table: Table, files: int = 1) -> None:
    """Raise if a row holds the sums of the rows above it, or the first those of all the others.

    Among more `files` luck has more tries, so the evidence must be stronger.
    """
    frame, height = table.frame, table.frame.height
    if height < 2:
        return
    filled = [column for column in frame if column.count() and not column[-1:].has_nulls()]
    for column in filled[:1]:
        cell = column[-1] if column.dtype == pl.String else ""
        if _WORD.fullmatch(cell) and (column == cell).sum() == 1:
            raise table.error(
                column.name, height - 1, f"{cell!r} starts a row of totals; delete it"
            )
    amounts = pl.DataFrame([column for column in frame if column.dtype.is_numeric()])
    if height <= _FEWEST_ADDENDS or not amounts.width:
        return
    rows = np.unique(np.r_[: min(height, _FIRST_ROWS), max(0, height - _LAST_ROWS) : height])
    cells = amounts[rows].cast(pl.Float64).to_numpy()
    with np.errstate(all="ignore"):
        values = np.nan_to_num(cells, posinf=0, neginf=0)
        whole = values.sum(axis=0) if len(rows) == height else np.array([*map(_sum, amounts)])
        sums = values.cumsum(axis=0) - values
        sums[rows >= _FIRST_ROWS] += whole - values.sum(axis=0)
        sums[0] = whole - values[0]
        errors = np.abs(values - sums)
    addends = (values != 0).cumsum(axis=0) - 1
    addends[0] = addends[-1]
    addends[rows >= _FIRST_ROWS] = _FEWEST_ADDENDS
    fits = (errors < _ROUNDING * np.abs(values)) & (addends >= _FEWEST_ADDENDS)
    fits[2:] &= ~(fits[1:-1] & (values[2:] > values[1:-1]))  # a number that keeps doubling
    oddness = None
    for place in np.flatnonzero(fits.any(axis=1)).tolist():
        found = np.flatnonzero(fits[place])
        # Columns that copy each other are one coincidence.
        chances = {values[place, j]: _chance(values[:, j], place, errors[place, j]) for j in found}
        ways = math.log(math.comb(np.count_nonzero(values[place]), len(chances)))
        log_chance = ways + np.log([*chances.values()]).sum() + math.log(len(rows) * files)
        least = math.log(_CHANCE_AT_AN_END if place in (0, len(rows) - 1) else _CHANCE_WITHIN)
        if log_chance - 2 * math.log(len(rows)) < least:
            oddness = _oddness(frame[rows]) if oddness is None else oddness
            if log_chance + math.log(oddness[place]) < least:
                name, total = amounts.columns[found[0]], values[place, found[0]]
                problem = f"{total:.15g} is the sum of other rows, so this is a row of totals"
                raise table.error(name, int(rows[place]), f"{problem}; delete every such row")


def _sum(column: pl.Series) -> float:
    total = float((column if column.dtype == pl.Int64 else column.cast(pl.Float64)).sum())
    return float(column.drop_nans().sum()) if math.isnan(total) else total


def _chance(column: np.ndarray, row: int, error: float) -> float:
    """The chance that an ordinary cell is as large as this one, and as close to a given number."""
    value, others = abs(float(column[row])), np.abs(np.delete(column, row))
    last_digit = 10.0 ** int(Decimal(f"{value:.9g}").normalize().as_tuple().exponent)
    as_large = (1 + (others >= value).sum()) / len(column) * min(1, others.max() / value)
    as_close = max(2 * error, last_digit) / value
    return max(as_large * as_close, (others == value).mean(), 1e-300)


def _oddness(frame: pl.DataFrame) -> np.ndarray:
    """For each row, the chance of having labels or gaps as rare as its two rarest."""
    shares = [np.ones(frame.height)]
    for column in frame:
        kinds = column.is_null()
        if column.dtype in (pl.String, pl.Categorical):
            kinds = column.cast(pl.String).str.replace(r"^[\d\W]+$", "0")
        counts = kinds.to_frame("kind").select(pl.len().over("kind").rank("max")).to_series()
        shares.append(counts.to_numpy() / frame.height)
    return np.sort(shares, axis=0)[:2].prod(axis=0)

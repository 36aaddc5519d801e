"""Give keys to the rows of files that have no episode ids, as `read_log` would link them.

Each piece of the files is a stretch of the log. Its keys follow from the counts of those before it.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.episodes import read_endings, read_steps
from regretless.logs.keys import Dealer
from regretless.logs.options import LogOptions
from regretless.tables.table import Table
from regretless.tables.wording import option

KEY = "\0episode"
_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d\d?[-/. ]\d\d?[-/. ]\d")


class Stretch(NamedTuple):
    """How one piece begins and ends."""

    source: str
    rows: int
    endings: int | None  # None where the log has no column for them
    steps: tuple[float, float] | None  # the least and the greatest
    is_guessed: bool  # whether the steps are dates that may have the day or the month first
    repeats: bool  # whether some step comes twice
    last_in_file: tuple[bool, bool]  # whether the last row is an ending, and is terminated
    last_by_step: tuple[bool, bool]

    @classmethod
    def of(cls, table: Table, roles: dict[str, str], options: LogOptions) -> Self:
        flags, endings = read_endings(table, roles)
        terminated = flags.get("terminated", np.zeros_like(endings))
        span, last, is_guessed, repeats = None, -1, False, False
        if "step" in roles:
            steps, first = read_steps(table, roles["step"], options), table.frame[roles["step"]][0]
            last, repeats = steps.arg_max() or 0, steps.n_unique() < len(steps)
            span = steps[steps.arg_min() or 0], steps[last]
            is_guessed = not options.date_format and bool(_DAY_OR_MONTH_FIRST.match(str(first)))
        lasts = ((bool(endings[row]), bool(terminated[row])) for row in (-1, last))
        count = int(endings.sum()) if flags else None
        return cls(table.place(0)[0], len(endings), count, span, is_guessed, repeats, *lasts)


@dataclass(frozen=True)
class Numbering:
    """Where one stretch stands in the log."""

    rows: int  # before this stretch
    episodes: int | None  # None where each row is an episode
    by_step: bool

    def keyed(
        self, table: Table, roles: dict[str, str], options: LogOptions, dealer: Dealer
    ) -> Table:
        """Return the rows with their keys. A run's batch also gets the first row of the next."""
        order = np.arange(table.frame.height)
        keys = rows = self.rows + order
        if self.by_step:
            order = read_steps(table, roles["step"], options).arg_sort().to_numpy()
        if dealer.batches:
            keys = dealer.batch(rows)
            lent = np.flatnonzero((rows == dealer.first_row(keys)) & (keys > 0))
            order, keys = np.append(order, order[lent]), np.append(keys, keys[lent] - 1)
        elif self.episodes is not None:
            endings = read_endings(table, roles)[1][order]
            keys = self.episodes + np.cumsum(endings) - endings
        return table.take(order).with_columns([pl.Series(KEY, keys)])


def number(
    stretches: list[Stretch], ends: str | None, is_named: bool
) -> tuple[list[Numbering], int]:
    """Return each stretch's `Numbering`, and the count of episodes, which is 0 for one run.

    A log `is_named` if it has a column of ids, which all its rows share.
    """
    has_endings, by_step = stretches[0].endings is not None, stretches[0].steps is not None
    order = list(range(len(stretches)))
    if by_step:
        ranked = sorted(order, key=lambda k: stretches[k].steps or ())
        pairs = [(stretches[j], stretches[k]) for j, k in pairwise(ranked)]
        clashes = [(a, b) for a, b in pairs if a.steps and b.steps and a.steps[1] >= b.steps[0]]
        restarts = clashes or any(part.repeats for part in stretches)
        if restarts and has_endings and not is_named:
            by_step = False
        elif clashes:
            raise InputError(_overlap(*clashes[0]))
        elif ranked != order and (guessed := [part for part in stretches if part.is_guessed]):
            raise InputError(
                f"the dates in {guessed[0].source} may have the day or the month first, and that "
                f"decides the order of the files; say which with {option('date_format')}"
            )
        else:
            order = ranked
    is_linked = has_endings or by_step or is_named
    numbers = [Numbering(0, None, by_step)] * len(stretches)
    rows = episodes = 0
    for k in order:
        numbers[k] = Numbering(rows, episodes if is_linked else None, by_step)
        rows, episodes = rows + stretches[k].rows, episodes + (stretches[k].endings or 0)
    if not is_linked:
        return numbers, rows
    last = stretches[order[-1]]
    is_ending, is_terminated = last.last_by_step if by_step else last.last_in_file
    episodes += not is_ending
    is_over = is_terminated or (ends == "terminal" and not is_ending)
    return numbers, episodes if episodes > 1 or is_over else 0


def _overlap(one: Stretch, other: Stretch) -> str:
    where = f"{one.source} and {other.source}" if one.source != other.source else one.source
    return (
        f"the steps repeat or are out of order in {where}; if the rows belong to different "
        f"episodes, name the column that says so with {option('episode')}, and otherwise write "
        "the run in the order of its steps"
    )

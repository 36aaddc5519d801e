"""Give keys to the rows of files that have no episode ids, as `read_log` would link them.

Each piece of the files is a stretch of the log. Its keys follow from the counts of those before it.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs.building import Options
from regretless.logs.episodes import read_endings, read_steps
from regretless.offline.data.dealing import Deal
from regretless.tables.table import Table
from regretless.tables.wording import option

KEY, PLACE = "\0episode", "\0place"


class Stretch(NamedTuple):
    source: str
    rows: int
    endings: int | None  # None where the log has no column for them
    steps: tuple[Any, Any] | None  # the least and the greatest
    is_guessed: bool  # whether the steps are dates that may have the day or the month first
    repeats: bool  # whether some step comes twice
    last_in_file: tuple[bool, bool]  # whether the last row is an ending, and is terminated
    last_by_step: tuple[bool, bool]


def stretch(table: Table, roles: dict[str, str], options: Options) -> Stretch:
    flags, steps = read_endings(table, roles), _steps(table, roles, options)
    endings = _endings(table, roles)
    terminated = flags.get("terminated", np.zeros_like(endings))
    lasts = [-1, -1 if steps is None else steps.argmax()]
    return Stretch(
        table.place(0)[0],
        table.frame.height,
        int(endings.sum()) if flags else None,
        None if steps is None else (steps.min().item(), steps.max().item()),
        steps is not None and not options.date_format and _may_swap(table.frame[roles["step"]][0]),
        steps is not None and len(np.unique(steps)) < len(steps),
        *((bool(endings[last]), bool(terminated[last])) for last in lasts),
    )


@dataclass(frozen=True)
class Numbering:
    rows: int  # before this stretch
    episodes: int | None  # None where each row is an episode
    by_step: bool

    def keyed(
        self, frame: pl.DataFrame, table: Table, roles: dict[str, str], options: Options, deal: Deal
    ) -> pl.DataFrame:
        """The frame with its keys. A run's batch also gets the first row of the next."""
        order = np.arange(frame.height)
        if self.by_step:
            order = np.argsort(_steps(table, roles, options), kind="stable")  # type: ignore[arg-type]
        keys = rows = self.rows + np.arange(frame.height)
        if deal.batches:
            keys = deal.batch(rows)
            lent = np.flatnonzero((rows == deal.first_row(keys)) & (keys > 0))
            order, keys = np.append(order, order[lent]), np.append(keys, keys[lent] - 1)
        elif self.episodes is not None:
            endings = _endings(table, roles)[order]
            keys = self.episodes + np.cumsum(endings) - endings
        return frame[order].with_columns(pl.Series(KEY, keys))


def number(stretches: list[Stretch], ends: str | None, is_named: bool) -> tuple[list[Any], int]:
    """Each stretch's `Numbering`, and the count of episodes, which is 0 for one long run.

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
    numbers: list[Any] = [None] * len(stretches)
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


def _may_swap(step: Any) -> bool:
    return isinstance(step, str) and bool(re.match(r"\s*\d\d?[-/. ]\d\d?[-/. ]\d", step))


def _overlap(one: Stretch, other: Stretch) -> str:
    where = f"{one.source} and {other.source}" if one.source != other.source else one.source
    return (
        f"the steps repeat or are out of order in {where}; if the rows belong to different "
        f"episodes, name the column that says so with {option('episode')}, and otherwise write "
        "the run in the order of its steps"
    )


def _steps(table: Table, roles: dict[str, str], options: Options) -> np.ndarray | None:
    if "step" not in roles:
        return None
    return read_steps(table, roles["step"], options.notation.decimal, options.date_format)


def _endings(table: Table, roles: dict[str, str]) -> np.ndarray:
    flags = read_endings(table, roles).values()
    return np.logical_or.reduce([np.zeros(table.frame.height, bool), *flags])

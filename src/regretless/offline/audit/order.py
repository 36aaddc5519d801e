"""Put the rows of episodes in time order, where a date shows that the file has them otherwise."""

from dataclasses import replace
from functools import partial

import numpy as np

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.logs.episodes import ENDINGS, changes_within
from regretless.logs.state_columns import EXCLUDED, holds_dates
from regretless.offline.audit.amendments import Amendment, column_list, excluding
from regretless.offline.audit.evidence import names
from regretless.offline.audit.evidence.dates import read_times, readable_times, time_columns
from regretless.tables.wording import option

_MOSTLY = 0.9  # of the changes in a number such as the month, which may also wrap around


def check_order(log: Log) -> list[Amendment]:
    """Without a step, the file's order is taken for time. See whether a date agrees."""
    if log.kind == "one-step" or "step" in log.columns.roles:
        return []
    disordered: dict[str, bool] = {}  # whether each is simply reversed
    for name in time_columns(log, later_too=True):
        is_date = holds_dates(log.table[name])
        is_listed = not is_date and name in (log.options.state or ())
        if is_listed or log.columns.left_out.get(name) == EXCLUDED:
            continue
        is_date &= not names.is_later_time(name)  # then only a reversal tells anything
        times = read_times(log, name) if is_date else readable_times(log, name)
        if times is None:
            continue
        rises, falls = _changes(times, log.bounds)
        if rises and not falls and (is_date or not (disordered or names.is_later_time(name))):
            return []
        is_reversed = falls > max(_MOSTLY * (rises + falls), 5)
        is_mixed = falls > 0.3 * (rises + falls) > 10 and not names.is_later_time(name)
        if falls and (is_date or is_reversed or (is_mixed and _is_counter(times, log.bounds))):
            disordered[name] = not rises
    if not disordered:
        return []
    name, roles = next(iter(disordered)), log.columns.roles
    is_own = names.is_decision_time(name) or (disordered[name] and not names.is_later_time(name))
    is_plain = is_own and holds_dates(log.table[name])
    # A flagged last row would not stay the last, and without ids the flags mark other episodes.
    is_free = "episode" in roles and not (roles.keys() & set(ENDINGS) and log.terminated.any())
    if not is_plain or not is_free or (log.kind == "run" and log.episodes > 1):
        raise _unordered(log, name)
    line = f"The rows of each episode were put in the order of column {name!r}."
    return [Amendment(line, partial(_ordered, name))]


def _changes(times: np.ndarray, bounds: np.ndarray) -> tuple[int, int]:
    """How often time rises, and falls, from one row of an episode to the next."""
    steps = np.diff(times, prepend=0.0)[changes_within(times, bounds)]
    return int((steps > 0).sum()), int((steps < 0).sum())


def _by_time(times: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return np.lexsort([times, np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))])


def _is_counter(times: np.ndarray, bounds: np.ndarray) -> bool:
    """Whether no episode has a value twice."""
    rises, _ = _changes(times[_by_time(times, bounds)], bounds)
    return rises == len(times) - (len(bounds) - 1)


def _ordered(name: str, log: Log) -> Log:
    times, bounds = read_times(log, name), log.bounds
    if not _changes(times, bounds)[0] and not np.isnan(times).any():  # newest first, ties too
        rows = np.repeat(bounds[:-1] + bounds[1:] - 1, np.diff(bounds)) - np.arange(len(log))
    elif _is_counter(times, bounds):
        rows = _by_time(times, bounds)
    else:
        raise _unordered(log, name)
    return replace(log.take(rows, bounds), terminated=log.terminated)


def _unordered(log: Log, name: str) -> InputError:
    otherwise = excluding(log, [name])
    if name in log.columns.state:
        otherwise += f", or keep it with {column_list('state', log.columns.state)}"
    return InputError(
        f"{log.source}: the rows of an episode are not in the order of column {name!r}, so time "
        f"may run backwards. If that column orders them, give {option('step', name)}; it must "
        f"then differ in all rows of an episode. If the file's order is right, give {otherwise}"
    )

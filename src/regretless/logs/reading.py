"""`read_log` and `read_table`."""

from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from regretless.core.errors import InputError
from regretless.logs.building import Options, build_log
from regretless.logs.log_files import LogFiles
from regretless.logs.states import with_states
from regretless.tables.names import Names, as_names
from regretless.tables.pieces import is_large
from regretless.tables.sources import load, source_paths
from regretless.tables.table import Notation


def read_log(
    source: Any,
    *,
    reward: str | None = None,
    action: str | None = None,
    episode: str | None = None,
    step: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    propensity: str | None = None,
    allowed: str | None = None,
    state: Names | None = None,
    categorical: Names | None = None,
    ends: Literal["terminal", "cut"] | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    stream: bool | None = None,
) -> Any:
    """Read and check a log with one row per decision.

    `source` is a path, a folder, a glob or a list of paths (CSV, TSV, Parquet, JSON Lines or
    xlsx, gzipped or not; HDF5 or Minari), or a Polars or pandas frame. Each role from `reward` to
    `allowed` names a column, by default the one of its own name in any letter case; only the
    reward must exist.

    `state` lists the columns known when the decision was made: by default all the rest, less
    ids, dates and copies of the outcome. `categorical` names numeric columns that are labels.
    `ends` says whether an episode whose last row is not flagged is over ("terminal") or merely
    no longer recorded ("cut"). The next five options settle what a file leaves open.

    The result is a `Log`; but files too large to hold at ease give `LogFiles`, which the main job
    reads a part at a time. `stream` makes that choice by hand.

    >>> visits = {"customer": [7, 7, 9], "age": [31, 32, 58], "profit": [0, 4.5, 2]}
    >>> read_log(visits, reward="profit", episode="customer", ends="cut")
    Log(the table: 3 decisions in 2 episodes, 0 actions, 1 state column)
    """
    if ends not in (None, "terminal", "cut"):
        raise InputError(f"ends is {ends!r}; give 'terminal' or 'cut'")
    given = {
        "reward": reward,
        "action": action,
        "episode": episode,
        "step": step,
        "terminated": terminated,
        "truncated": truncated,
        "propensity": propensity,
        "allowed": allowed,
    }
    notation = Notation(decimal, encoding, separator, sheet)
    chosen = None if state is None else as_names(state)
    options = Options(given, chosen, as_names(categorical), ends, date_format, notation)
    paths = source_paths(source)
    if paths is not None and (is_large(paths) if stream is None else stream):
        return LogFiles.of(paths, options)
    return build_log(load(source, notation, wanted=options.wanted, labels=options.labels), options)


def read_table(
    source: Any,
    *,
    numbers: Sequence[str] = (),
    labels: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read what `read_log` reads, without giving the columns roles.

    `numbers` and `labels` name columns that must be there, such as a policy's state. They are
    checked here, where an error can still name the line of the file.
    """
    numbers, labels = as_names(numbers), as_names(labels)
    notation = Notation(decimal, encoding, separator, sheet)
    table = load(source, notation, wanted=numbers + labels, labels=[*labels, "allowed"])
    return with_states(table, numbers, labels, decimal)

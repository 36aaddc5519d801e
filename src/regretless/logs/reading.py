"""`read_log` and `read_table`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import polars as pl

from regretless.logs.building import build_log, reader_for
from regretless.logs.log_files import LogFiles
from regretless.logs.options import LogOptions
from regretless.logs.states import with_states
from regretless.logs.store import is_store
from regretless.tables.names import as_names
from regretless.tables.notation import Notation
from regretless.tables.pieces import is_large
from regretless.tables.sources import load, source_paths

Keywords = ParamSpec("Keywords")


def _keywords_of(options: type) -> Callable[[Callable[Keywords, Any]], Callable[Keywords, Any]]:
    """Show the fields of `options` in a function's signature, in place of its `**` parameter."""

    def decorate(function: Callable[Keywords, Any]) -> Callable[Keywords, Any]:
        first, *own, _ = inspect.signature(function).parameters.values()
        keywords = inspect.signature(options).parameters.values()
        ordered = sorted(keywords, key=lambda keyword: keyword.name in vars(Notation()))
        function.__signature__ = inspect.Signature([first, *ordered, *own])  # type: ignore[attr-defined]
        return function

    return decorate


@_keywords_of(LogOptions)
def read_log(source: object, *, stream: bool | None = None, **keywords: Any) -> Any:
    """Read and check a log with one row per decision.

    `source` is a path, a folder, a glob or a list of paths (CSV, TSV, Parquet, JSON Lines or
    xlsx, gzipped or not; HDF5 or Minari), a Polars or pandas frame, or a `Decider`'s store.
    Each role from `reward` to
    `allowed` names a column, by default the one of its own name in any letter case; only the
    reward must exist.

    `state` lists the columns known when the decision was made: by default all the rest, less
    ids, dates, copies of the outcome, and those in `exclude`. `categorical` names numeric columns
    that are labels. `outcomes` are other results to watch, and are never state.

    `cluster` names the column whose rows share luck or were assigned together, and `weight` a
    column of sampling weights. `minimize` says that less of the reward is better. `missing` says
    whether an empty reward is "zero" or "unknown". Each job first audits the log, and asks for
    these options where it needs them; `cluster="none"` and `repeats` answer two of its questions.

    `continuous` says that the action is an amount, as it is by default in a column of many distinct
    fractions. `propensity` is then a density, and `amounts` may list the only ones that a policy
    may take. `items` is a table with a row of features for each action. `slot` names each row's
    place in a list, whose `cluster` is the request. Logs of these kinds are read whole.

    `ends` says whether an episode whose last row is not flagged is over ("terminal") or merely
    no longer recorded ("cut"). The options from `date_format` to `sheet` settle what a file
    leaves open.

    The result is a `Log`; but files too large to hold at ease give `LogFiles`, which the main job
    reads a part at a time. `stream` makes that choice by hand.

    >>> visits = {"customer": [7, 7, 9], "age": [31, 32, 58], "profit": [0, 4.5, 2]}
    >>> read_log(visits, reward="profit", episode="customer", ends="cut")
    Log(the table: 3 decisions in 2 episodes, 0 actions, 1 state column)
    """
    if is_store(source):
        from regretless.logs.store.reading import read_store

        return read_store(source, keywords)
    options, paths = LogOptions(**keywords), source_paths(source)
    reader = reader_for(options)
    if paths is not None and (is_large(paths) if stream is None else stream):
        files = LogFiles.of(paths, options, reader.of(source, paths))
        return files.load() if files.has_choices else files
    return build_log(reader.load(source), options)


@_keywords_of(Notation)
def read_table(
    source: object, *, numbers: Sequence[str] = (), labels: Sequence[str] = (), **keywords: Any
) -> pl.DataFrame:
    """Read what `read_log` reads, without giving the columns roles.

    `numbers` and `labels` name columns that must be there, such as a policy's state. They are
    checked here, where an error can still name the line of the file. Labels keep their spelling.
    """
    numbers, labels, notation = as_names(numbers), as_names(labels), Notation(**keywords)
    table = load(source, notation, wanted=numbers + labels, labels=[*labels, "allowed"])
    return with_states(table, numbers, labels, notation.decimal)

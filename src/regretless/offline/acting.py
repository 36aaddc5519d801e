"""Draw actions for the rows of files of any size."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.logs.drawing import earlier_decisions, uniform_draws, with_effects
from regretless.logs.states import NEEDED, with_states
from regretless.parallel.shards import Cluster, Disk, Pool
from regretless.parallel.threads import using_workers
from regretless.policies.keys import Key, key_columns, key_draws
from regretless.tables.forks import check_polars
from regretless.tables.joining import Header, JointSchema, joined, stacked
from regretless.tables.labels import NOT_CALCULATED, losslessly_typed
from regretless.tables.notation import Notation
from regretless.tables.numbers import Numerals
from regretless.tables.pieces import cut, is_large
from regretless.tables.sources import TableReader, source_paths
from regretless.tables.table import ColumnRoles, Table
from regretless.tables.writing import check_table_name, is_text_output, write_parts, write_text

if TYPE_CHECKING:
    from distributed import Client

    from regretless.policies import Policy

_MOST_UNSEEN = 100  # labels of a column that are reported


def act(
    policy: "Policy",
    source: object,
    out: PathLike | IO[bytes],
    *,
    seed: int | None = None,
    key: Key | None = None,
    effects: bool = False,
    workers: int | None = None,
    client: "Client | None" = None,
    **notation: Any,
) -> dict[str, list[str]]:
    """Write `policy.act` of the table in `source` to `out`, a path or a binary stream for CSV.

    The table's own cells pass through as they were written. Large files are read a piece at a
    time, here or on the cluster of a Dask `client`, with the same draws. Returns, by column, some
    of the labels that the policy has never seen. With `effects`, each action also gets a column
    `effect_of_<action>`, from `policy.effects`.
    """
    if not hasattr(policy, "inputs"):
        raise InputError(f"policy is a {type(policy).__name__}; give one from improve or load")
    effects_of = getattr(policy, "effects", None) if effects else None
    if effects and effects_of is None:
        raise InputError(f"a {type(policy).__name__} has no effects; give a policy from improve")
    check_polars()
    paths, as_text = source_paths(source), True
    if isinstance(out, str | os.PathLike):
        check_table_name(out)
        as_text, target = is_text_output(out), Path(out).expanduser()
        if target.exists() and any(map(target.samefile, paths or ())):
            raise InputError(f"{out} is also an input; choose another name")
    pool, pieces = Pool(), [source]
    if paths is not None:
        pool = Cluster(client) if client else Disk() if is_large(paths) else pool
        pieces = [*cut([path.absolute() for path in paths] if client else paths)]
    (numbers, labels), keys = policy.inputs, key_columns(key)
    roles = ColumnRoles(numbers + labels, [*labels, "allowed"], others="text")
    reader = TableReader(Notation(**notation), roles)
    reader = reader.of(source, paths) if paths else reader
    with using_workers(workers, client):
        # Every piece is checked before the first row is written.
        read = partial(_read, policy, reader, as_text, keys, seed)
        stored = pool.store(read, [(piece,) for piece in pieces], 2)
        rows, headers, strangers = zip(*pool.fetch([notes for _, notes in stored]), strict=True)
        schema = JointSchema.of(headers)
        for name in roles.wanted:
            Table(pl.DataFrame(schema=schema.types), headers[0].source).find(name, NEEDED)
        for name, new in earlier_decisions([*schema.types]).items():
            logging.getLogger("regretless").warning("the table's own %r is kept as %r", name, new)
        tasks = [(own[0], skip) for own, skip in zip(stored, accumulate((0, *rows)), strict=False)]
        frames = pool.call(partial(_decide, policy, schema, seed, effects_of), tasks)
        if isinstance(out, str | os.PathLike):
            write_parts(frames, out)
        else:
            write_text(frames, out)
    unseen: dict[str, list[str]] = {}
    for name, some in (pair for part in strangers for pair in part.items()):
        unseen[name] = [*dict.fromkeys(unseen.get(name, []) + some)][:_MOST_UNSEEN]
    return unseen


def _read(
    policy: "Policy",
    reader: TableReader,
    as_text: bool,
    keys: list[str],
    seed: int | None,
    piece: object,
) -> list[object]:
    """Return a piece as written, as the policy reads it, and its keys' draws; and notes on it."""
    written, (numbers, labels) = stacked([*reader.cells(piece)]), policy.inputs
    draws = key_draws(written, keys, policy.provenance.digest, seed) if keys else None
    table = reader.checked(reader.cast(written))
    if table.omits_empty:
        inputs = pl.DataFrame(schema=dict.fromkeys(numbers + labels, pl.Null))
        table = joined([table], like=Table(inputs, omits_empty=True))
    frame = with_states(table, numbers, labels, reader.notation.decimal)
    if written.separator is not None:
        amounts = {table.find(name) for name in numbers}
        cells = [c for c in written.frame if c.dtype == pl.String]
        for column in cells if not written.separator else ():
            problem = "the formula has no stored result; recalculate the sheet, and save it again"
            written.refuse(column.name, column == NOT_CALCULATED, problem)
        own = (_passed(c, frame[c.name] if c.name in amounts else None, as_text) for c in cells)
        written = replace(written, frame=written.frame.with_columns(own))
    unseen = {name: some[:_MOST_UNSEEN] for name, some in policy.unseen_labels(frame).items()}
    return [(written.frame, frame, draws), (frame.height, Header.of(written), unseen)]


def _passed(text: pl.Series, values: pl.Series | None, as_text: bool) -> pl.Series:
    """A column of a text file for the output. It has `values` if the policy read it as numbers."""
    if values is None:
        return text if as_text else losslessly_typed(text)
    # The output has decimal points, so a number with a decimal comma would be misread next time.
    is_alike = as_text and Numerals(text).under(".").eq_missing(values).all()
    return text if is_alike else values


def _decide(
    policy: "Policy",
    schema: JointSchema,
    seed: int | None,
    effects: Callable[[pl.DataFrame], np.ndarray] | None,
    piece: tuple[pl.DataFrame, pl.DataFrame, np.ndarray | None],
    skip: int,
) -> pl.DataFrame:
    written, read, draws = piece
    uniforms = uniform_draws(read.height, seed, skip) if draws is None else draws
    decided = policy._decided(schema.conformed(written), read, uniforms)
    return with_effects(decided, policy.actions, effects(read)) if effects else decided

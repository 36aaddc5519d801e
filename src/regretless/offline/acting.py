"""Draw actions for the rows of files of any size."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import IO, Any

import polars as pl

from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.logs.drawing import with_decisions
from regretless.logs.states import with_states
from regretless.parallel.shards import Cluster, Disk
from regretless.parallel.threads import using_workers
from regretless.tables.joining import Types, common_types, filled_types, typed
from regretless.tables.pieces import Piece, PieceReader, cut, is_large
from regretless.tables.sources import source_paths
from regretless.tables.table import Notation, Table
from regretless.tables.writing import check_table_name, write_parts, write_text

_MOST_UNSEEN = 100  # labels of a column that are reported

Unseen = dict[str, list[str]]


def act(
    policy: Any,
    source: Any,
    out: PathLike | IO[bytes],
    *,
    seed: int | None = None,
    workers: int | None = None,
    client: Any = None,
    **spelling: Any,
) -> Unseen:
    """Write `policy.act` of the table in `source` to `out`, a path or a binary stream for CSV.

    Large files are read a piece at a time, here or on the cluster of a Dask `client`, with the same
    draws. Returns, by column, some of the labels that the policy has never seen.
    """
    if not hasattr(policy, "inputs"):
        raise InputError(f"policy is a {type(policy).__name__}; give one from improve or load")
    if not hasattr(out, "write"):
        check_table_name(out)
    paths, unseen = source_paths(source), {}
    frames: Any
    if paths is None or (client is None and not is_large(paths)):
        table = policy.read_table(source, **spelling)
        frames, unseen = [policy.act(table, seed=seed)], policy.unseen_labels(table)
    else:
        numbers, labels = policy.inputs
        reader = PieceReader(Notation(**spelling), numbers + labels, [*labels, "allowed"])
        pieces = cut(paths if client is None else [path.absolute() for path in paths])
        frames = _decided(policy, reader, pieces, seed, client, unseen)
    with using_workers(workers, client):
        if hasattr(out, "write"):
            write_text(frames, out)  # type: ignore[arg-type]
        else:
            write_parts(frames, out)
    return unseen


def _decided(
    policy: Any,
    reader: PieceReader,
    pieces: list[Piece],
    seed: int | None,
    client: Any,
    unseen: Unseen,
) -> Iterator[pl.DataFrame]:
    """Every piece is checked before the first is given."""
    pool = Disk() if client is None else Cluster(client)
    reader = reader.like(reader(Piece(0, pieces[0].path, slice(1))))
    stored = pool.store(partial(_read, policy, reader), [(piece,) for piece in pieces], 2)
    rows, types, strangers = zip(*pool.fetch([survey for _, survey in stored]), strict=True)
    for column, labels in (pair for part in strangers for pair in part.items()):
        unseen[column] = [*dict.fromkeys(unseen.get(column, []) + labels)][:_MOST_UNSEEN]
    tasks = [
        (frame, skip) for (frame, _), skip in zip(stored, accumulate((0, *rows)), strict=False)
    ]
    return pool.call(partial(_decide, policy, common_types(types), seed), tasks)


def _read(policy: Any, reader: PieceReader, piece: Piece) -> list:
    table = reader(piece)
    numbers, labels = policy.inputs
    frame = with_states(table, numbers, labels, reader.notation.decimal)
    unseen = {name: some[:_MOST_UNSEEN] for name, some in policy.unseen_labels(frame).items()}
    return [frame, (frame.height, (table.source, filled_types(Table(frame))), unseen)]


def _decide(
    policy: Any, types: Types, seed: int | None, frame: pl.DataFrame, skip: int
) -> pl.DataFrame:
    frame = typed(frame, types)
    return with_decisions(frame, policy.actions, policy.probabilities(frame), seed, skip)

"""A bandit log in files, cut into pieces that any process can read for itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypeAlias

from regretless.bandits.offers.logs import as_bandit_log
from regretless.core.errors import InputError
from regretless.logs import Columns, Log, LogFiles, read_log
from regretless.logs.bandit import BanditLog
from regretless.logs.bandit.reading import TextLog, is_table, log_paths
from regretless.logs.options import LogOptions
from regretless.logs.store import is_store
from regretless.logs.streaming.batches import Batch, BatchedLog, Mapper, batches_of
from regretless.offline.audit.checks import audit
from regretless.offline.audit.repeats import check_files
from regretless.offline.data.sharding import head_of
from regretless.replaying.order import in_replay_order
from regretless.rows.hashing import WIDTH, checked_width
from regretless.tables.joining import sources_name
from regretless.tables.wording import option

_FOR_TABLES = frozenset(field.name for field in fields(LogOptions))
_FOR_TEXT = frozenset(field.name for field in fields(TextLog)) - {"is_json"}
READING = _FOR_TABLES | _FOR_TEXT

Options: TypeAlias = dict[str, Any]  # keywords, which the function that takes them checks
Piece: TypeAlias = Any  # a path, a batch of tables or a list of logs: whatever its `Reader` takes
Reader = Callable[[Piece], Iterator[BanditLog]]


@dataclass(frozen=True)
class Pieces:
    """A log's pieces, and the function that reads one, which can be sent to a worker."""

    pieces: list[Piece]
    read: Reader
    source: str | None = None
    columns: Columns | None = None  # of a table
    notes: tuple[str, ...] = ()
    is_in_order: bool = False  # whether its rounds are known to be in an order that suits a replay

    def parts(self) -> Iterator[BanditLog]:
        for piece in self.pieces:
            yield from self.read(piece)


def pieces_of_files(source: object, reading: Options, mapped: Mapper, remote: bool) -> Pieces:
    """Open tables or text logs with the options in `reading`, here or for `remote` workers."""
    options = {name: value for name, value in reading.items() if value is not None}
    if not options.get("skip_malformed"):
        options.pop("skip_malformed", None)
    if isinstance(source, LogFiles):
        if odd := sorted(options.keys() - {"width"}):
            raise InputError(f"the log is already open; give {odd[0]}= to `read_log`")
        files = source.absolute() if remote else source
        return _of_tables(files, options.get("width", WIDTH), mapped)
    if is_store(source):
        width = options.pop("width", WIDTH)
        return pieces_of_log(read_log(source, **options), width)
    paths = [path.absolute() if remote else path for path in log_paths(source)]
    format = options.get("format")
    if format == "table" or (format is None and is_table(paths[0])):
        if {"actions", "skip_malformed"} & options.keys():
            raise InputError(
                f"{paths[0]} is a table; leave out {option('actions')} and "
                f"{option('skip_malformed')}"
            )
        options.pop("format", None)
        width = options.pop("width", WIDTH)
        return _of_tables(read_log(paths, **options, stream=True), width, mapped)
    if odd := sorted(options.keys() & _FOR_TABLES):
        raise InputError(
            f"{option(odd[0])} is for tables; leave it out, or give {option('format', 'table')}"
        )
    text = TextLog.of(paths, mapped, **options)
    return Pieces(paths, text.parts, sources_name(str(paths[0]), len(paths)))


def pieces_of_log(log: Log, width: int = WIDTH) -> Pieces:
    """A table that is in memory, as one piece."""
    log = in_replay_order(audit(log, replays=True)(log))
    part, notes = as_bandit_log(log, checked_width(width)), _notes(log.kind != "one-step", False)
    return Pieces([[part]], iter, log.source, log.columns, log.audit + notes, is_in_order=True)


def _of_tables(files: Log | LogFiles, width: int, mapped: Mapper) -> Pieces:
    if isinstance(files, Log):  # amounts and items are read whole
        return pieces_of_log(files, width)
    width, batches = checked_width(width), batches_of(files.paths)
    files = replace(files, options=replace(files.options, ends="terminal"))  # all one to a bandit
    if len(batches) == 1:
        return next(mapped(partial(_of_whole_table, width), [files]))
    check_files(files)
    table = BatchedLog.of(files, batches, mapped)
    amend, head = next(filter(None, (next(mapped(partial(_audited, table), [b])) for b in batches)))
    unsorted = bool({"episode", "step"} & files.roles.keys())
    read, notes = partial(_rounds, table, amend, width), _notes(table.is_sequential, unsorted)
    return Pieces(batches, read, files.source, head.columns, head.audit + notes)


def _of_whole_table(width: int, files: LogFiles) -> Pieces:
    return pieces_of_log(files.load(), width)


def _audited(table: BatchedLog, batch: Batch) -> tuple[Callable[[Log], Log], Log] | None:
    """What amends each batch, going by this one, and its amended columns. None if it is empty."""
    for log in table.read(batch):
        amend = audit(log, len(log) / table.whole.rows, replays=True)
        return amend, head_of(amend(log))
    return None


def _rounds(
    table: BatchedLog, amend: Callable[[Log], Log], width: int, batch: Batch
) -> Iterator[BanditLog]:
    return (as_bandit_log(amend(log), width) for log in table.read(batch))


def _notes(is_sequential: bool, unsorted: bool) -> tuple[str, ...]:
    notes = {
        "A bandit ignores what an action does to later rows; `improve` does not.": is_sequential,
        "The log was replayed in the order of its files, and sorted only within batches.": unsorted,
    }
    return tuple(note for note, applies in notes.items() if applies)

"""One connection to SQLite or PostgreSQL. All other code writes SQL that both understand."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakSet

from regretless.core.errors import InputError
from regretless.core.extras import require
from regretless.core.files import PathLike, is_on_network

Row = tuple[Any, ...]

_PATIENCE = 10  # seconds to wait for another writer, or for a server
_URL = re.compile(r"postgres(ql)?(\+\w+)?://")


class StoreError(InputError):
    """The store cannot be used just now. A call that raised this may be repeated."""


def is_url(source: object) -> bool:
    """Whether this names a PostgreSQL database."""
    return isinstance(source, str) and bool(_URL.match(source))


def open_database(store: PathLike, *, create: bool = False, sync: bool = True) -> "Database":
    """Return the database at a path or URL. It connects when it is first used."""
    if not isinstance(store, str | os.PathLike) or str(store) in ("", ":memory:"):
        raise InputError(f"store is {store!r:.80}; give a file's name or a postgresql:// URL")
    if is_url(store):
        return PostgresDatabase(str(store), sync)
    if "://" in str(store):
        scheme = str(store).partition("://")[0]
        raise InputError(f"a store cannot be at {scheme}://; give a file or a postgresql:// URL")
    return SqliteDatabase(store, create, sync)


class Database:
    """Statements mark their values with `?`, and run inside `reading` or `writing`.

    Writers take turns, across all processes. After any failure the connection is dropped, and the
    next transaction opens another, so a full disk or a server's restart is only a passing fault.
    """

    TYPES: ClassVar[dict[str, str]]  # the types whose names differ between the two
    _BEGIN_READING: ClassVar[str]
    _BEGIN_WRITING: ClassVar[str]
    _TABLES: ClassVar[str]

    def __init__(self, name: str, errors: type[Exception]) -> None:
        self.name = name  # for messages, so it holds no password
        self.lock = threading.RLock()
        self._errors = errors
        self._connection: Any = None
        _databases.add(self)

    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees the store as it was at one moment."""
        return self._transaction(self._BEGIN_READING)

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that has the store to itself, and is durable once the block has ended."""
        return self._transaction(self._BEGIN_WRITING)

    def rows(self, statement: str, *values: object) -> list[Row]:
        """Run a statement, and return its rows if it has any."""
        raise NotImplementedError

    def each(self, statement: str, rows: Sequence[Row]) -> None:
        """Run a statement with the values of each row."""
        raise NotImplementedError

    def tables(self) -> list[str]:
        return [name for (name,) in self.rows(self._TABLES)]

    def prepare_for_tables(self) -> None:
        """Called outside a transaction, before the store's tables are made."""

    def close(self) -> None:
        with self.lock:
            connection, self._connection = self._connection, None
            if connection is not None:
                with suppress(self._errors):
                    connection.close()

    def _connect(self) -> Any:
        raise NotImplementedError

    def _explained(self, error: Exception) -> InputError:
        raise NotImplementedError

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with self.lock:
            try:
                self._begin(begin)
                yield
                self.rows("COMMIT")
            except BaseException as error:
                self.close()  # which rolls back
                if isinstance(error, self._errors):
                    raise self._explained(error) from error
                raise

    def _begin(self, begin: str) -> None:
        if self._connection is not None:
            try:
                self.rows(begin)
                return
            except self._errors as error:
                if not self._is_stale(error):
                    raise
                self.close()
        self._connection = self._connect()
        self.rows(begin)

    def _is_stale(self, error: Exception) -> bool:
        """Whether the connection had broken while it lay idle."""
        return False


class SqliteDatabase(Database):
    """A file with a write-ahead log, which the processes of one machine share."""

    TYPES: ClassVar[dict[str, str]] = {"serial": "INTEGER", "bytes": "BLOB"}
    _BEGIN_READING, _BEGIN_WRITING = "BEGIN", "BEGIN IMMEDIATE"
    _TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"

    def __init__(self, path: PathLike, create: bool, sync: bool) -> None:
        super().__init__(str(path), sqlite3.Error)
        self.path, self._sync = Path(path).expanduser().resolve(), sync
        if not create and not self.path.is_file():
            raise InputError(f"{path}: no such file; give the path of a store")
        if not self.path.parent.is_dir() or (self.path.exists() and not self.path.is_file()):
            raise InputError(f"cannot write {path}: give a file's name, in a folder that exists")
        if create and is_on_network(self.path):  # where the write-ahead log is not safe
            raise InputError(f"{path} is on a network drive; use a local disk, or PostgreSQL")
        self._mode = "rwc" if create else "rw"

    def rows(self, statement: str, *values: object) -> list[Row]:
        return _patiently(self._connection, statement, values)

    def each(self, statement: str, rows: Sequence[Row]) -> None:
        self._connection.executemany(statement, rows)

    def prepare_for_tables(self) -> None:
        with self.reading():
            if any(not name.startswith("regretless_") for name in self.tables()):
                raise InputError(f"{self.name} holds another program's tables; name a new file")
            self.rows("COMMIT")  # the journal cannot change within a transaction
            self.rows("PRAGMA journal_mode = WAL")
            self.rows("BEGIN")

    def _connect(self) -> sqlite3.Connection:
        address = f"{self.path.as_uri()}?mode={self._mode}"
        connection = sqlite3.connect(
            address, 0, isolation_level=None, check_same_thread=False, uri=True
        )
        self._mode = "rw"  # a store that is deleted under us must not start again, empty
        try:
            _patiently(connection, f"PRAGMA synchronous = {'FULL' if self._sync else 'NORMAL'}")
            _patiently(connection, "PRAGMA fullfsync = ON")  # macOS's plain fsync skips the disk
            _patiently(connection, f"PRAGMA journal_size_limit = {2**26}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _explained(self, error: Exception) -> InputError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            return StoreError(f"{self.name} is damaged, or is no store ({error}); give another")
        remedy = "check that its disk has room, and that you may write there"
        if code == sqlite3.SQLITE_BUSY:
            remedy = "end the other program's transaction, and try again"
        return StoreError(f"cannot use {self.name}: {error}; {remedy}")


def _patiently(connection: sqlite3.Connection, statement: str, values: Row = ()) -> list[Row]:
    """Wait for a lock in short naps. SQLite's own grow to 0.1 s, and so starve a busy worker."""
    deadline = None
    while True:
        try:
            return connection.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            deadline = deadline or time.monotonic() + _PATIENCE
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.0002)


class PostgresDatabase(Database):
    """A server that several machines share. The store is in the first schema of the search path."""

    TYPES: ClassVar[dict[str, str]] = {"serial": "BIGINT", "bytes": "BYTEA"}
    _BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    # The server ends a writer that hangs with the lock, so that the others can go on.
    _BEGIN_WRITING = (
        "BEGIN ISOLATION LEVEL READ COMMITTED; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{_PATIENCE}s'; "
        f"SET LOCAL lock_timeout = '{2 * _PATIENCE}s'; "
        "SELECT pg_advisory_xact_lock(1380404308, hashtext(current_schema()))"
    )
    _TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"

    def __init__(self, url: str, sync: bool) -> None:
        self._driver = require("psycopg", "postgres")
        try:
            given = self._driver.conninfo.conninfo_to_dict(_URL.sub("postgresql://", url, 1))
        except self._driver.Error:  # whose message would repeat the password
            raise InputError(
                "the store's URL is malformed; write postgresql://user:password@host:port/database"
            ) from None
        host = str(given.get("host", "")).rpartition("@")[2]
        super().__init__(f"postgresql://{host}/{given.get('dbname', '')}", self._driver.Error)
        waits = {"connect_timeout": _PATIENCE, "tcp_user_timeout": 3000 * _PATIENCE}
        self._settings, self._sync = waits | given, sync

    def rows(self, statement: str, *values: object) -> list[Row]:
        cursor = self._connection.execute(statement.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def each(self, statement: str, rows: Sequence[Row]) -> None:
        self._connection.cursor().executemany(statement.replace("?", "%s"), rows)

    def _connect(self) -> Any:
        connection = self._driver.connect(autocommit=True, client_encoding="utf8", **self._settings)
        if not self._sync:
            connection.execute("SET synchronous_commit = off")
        return connection

    def _is_stale(self, error: Exception) -> bool:
        return self._connection.closed

    def _explained(self, error: Exception) -> InputError:
        problem = str(error).partition("\n")[0]
        return StoreError(f"cannot use {self.name}: {problem}; check the server, and try again")


# A connection must not cross a fork: SQLite's child would believe that it holds its parent's
# locks. So all are closed first, and each process opens its own.
_databases: WeakSet[Database] = WeakSet()
_held: list[Database] = []


def _close_all() -> None:
    for database in list(_databases):
        database.lock.acquire()
        _held.append(database)
        database.close()


def _release_all() -> None:
    while _held:
        _held.pop().lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_all, after_in_parent=_release_all, after_in_child=_release_all
    )

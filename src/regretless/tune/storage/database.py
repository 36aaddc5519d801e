"""A study's SQLite file, which survives a kill and which processes on one machine share.

A pending trial names its owner, who holds a lock on a small file beside the study. The system
drops that lock when the owner dies, so a trial is handed out again with no heartbeat or wait.
"""

import json
import os
import re
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from regretless.core.errors import InputError
from regretless.core.files import PathLike, is_on_network
from regretless.tune.objectives.attempt import TrialOutcome

FORMAT = 2
# Owners that are no process: anyone may take the trial, or no one may.
FREE, KEPT = "free", "kept"
_APPLICATION = 0x52474C54
_PATIENCE = 120.0
# A commit outlives a kill at once. Waiting for the disk, so that it outlives a power cut too,
# costs milliseconds, and is done when this many seconds have passed since the last time.
_FLUSH_EVERY = 1.0
_TABLES = (
    "CREATE TABLE study (description TEXT NOT NULL)",
    """CREATE TABLE trials (
        number INTEGER PRIMARY KEY, params TEXT NOT NULL, point BLOB NOT NULL,
        owner TEXT, deaths INTEGER NOT NULL DEFAULT 0,
        finished INTEGER, score REAL, error TEXT, seconds REAL, progress TEXT)""",
    "CREATE UNIQUE INDEX by_finish ON trials (finished) WHERE finished IS NOT NULL",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class StudyDatabase:
    """Opens the file; with a `description`, starts a study there if it holds none."""

    def __init__(self, path: PathLike, description: dict[str, Any] | None) -> None:
        self.name, self.path = path, Path(path).expanduser().resolve()
        if description is None and not self.path.is_file():
            raise InputError(f"{path}: no such file; give the path of a study")
        self.owner, self._version, self._flushed = uuid4().hex, -1, time.monotonic()
        self._lock: list[sqlite3.Connection] = []
        self._process = os.getpid()
        with self._explained():
            self._db = _connect(self.path, _PATIENCE)
            self.close = weakref.finalize(
                self, _close, self._db, self._lock, self._file(self.owner)
            )
            if is_on_network(self.path):
                # Without shared memory the write-ahead log is safe for one process only.
                self._db.execute("PRAGMA busy_timeout = 0")
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if not self._holds_study() and description is not None:
                self._start(description)
            self._db.execute("PRAGMA synchronous = NORMAL")

    @property
    def description(self) -> dict[str, Any]:
        """The study's space and options, and the fingerprint of its objective."""
        with self._explained():
            (text,) = self._db.execute("SELECT max(description) FROM study").fetchone()
            return json.loads(str(text))

    def describe(self, **entries: object) -> None:
        """Add these entries to the description."""
        with self.writing():
            text = json.dumps(self.description | entries)
            self._db.execute("UPDATE study SET description = ?", (text,))

    def _holds_study(self) -> bool:
        kind, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if kind != _APPLICATION and tables:
            raise sqlite3.DatabaseError("it holds another program's tables")
        if version > FORMAT:
            raise InputError(f"{self.name} has format {version}; upgrade regretless")
        return bool(tables)

    def _start(self, description: dict[str, Any]) -> None:
        # SQLite does not wait for a lock when it changes the journal.
        for attempts_left in range(500, -1, -1):
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                    raise
                time.sleep(0.02)
        with self.writing():
            if not self._holds_study():
                for statement in _TABLES:
                    self._db.execute(statement)
                self._db.execute("INSERT INTO study VALUES (?)", (json.dumps(description),))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if os.getpid() != self._process:  # SQLite's locks do not survive a fork
            raise InputError(f"{self.name} was opened before a fork; open it in this process")
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise InputError(
                f"cannot use the study {self.name} ({error}); give a study's file, "
                "in a folder that exists, on a disk with room, which is local if it is shared"
            ) from error
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise self.damaged(error) from error

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.name} is damaged, or is not a study ({cause}); "
            "restore it from a copy, or name a new file"
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction, during which other processes wait to write."""
        with self._explained():
            flush = time.monotonic() - self._flushed > _FLUSH_EVERY
            try:
                if flush:
                    self._db.execute("PRAGMA synchronous = FULL")
                self._db.execute("BEGIN IMMEDIATE")
                yield
                self._db.execute("COMMIT")
            except BaseException:
                # If the commit came first, what it wrote is read back as news.
                self._version = -1
                self._db.rollback()
                raise
            finally:
                if flush:
                    self._db.execute("PRAGMA synchronous = NORMAL")
                    self._flushed = time.monotonic()

    def news(self, asked: int, finished: int, *, certainly: bool) -> tuple[list[Any], list[Any]]:
        """The trials asked and the trials finished after the first so many of each."""
        with self._explained():
            (version,) = self._db.execute("PRAGMA data_version").fetchone()
            if version == self._version and not certainly:
                return [], []
            # In this order, no trial is seen to finish before it is seen to start.
            progress = "progress" if self._format() > 1 else "NULL"
            ends = self._db.execute(
                f"SELECT number, score, error, seconds, {progress} FROM trials "
                "WHERE finished >= ? ORDER BY finished",
                (finished,),
            ).fetchall()
            starts = self._db.execute(
                "SELECT number, point FROM trials WHERE number >= ? ORDER BY number", (asked,)
            ).fetchall()
            self._version = version
            return starts, [(*end, *json.loads(text or "[]")) for *end, text in ends]

    def _format(self) -> int:
        return self._db.execute("PRAGMA user_version").fetchone()[0]

    def start(self, number: int, params: str, point: bytes, owner: str) -> None:
        self._hold(owner)
        self._db.execute(
            "INSERT INTO trials (number, params, point, owner) VALUES (?, ?, ?, ?)",
            (number, params, point, owner),
        )

    def finish(self, number: int, order: int, outcome: TrialOutcome) -> None:
        self._db.execute(
            "UPDATE trials SET owner = NULL, finished = ?, score = ?, error = ?, seconds = ? "
            "WHERE number = ?",
            (order, outcome.score, outcome.error, outcome.seconds, number),
        )
        if outcome.steps:
            if self._format() == 1:  # it is left as it is until it needs the column
                self._db.execute("ALTER TABLE trials ADD COLUMN progress TEXT")
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
            text = json.dumps((outcome.steps, outcome.curve))
            self._db.execute("UPDATE trials SET progress = ? WHERE number = ?", (text, number))

    def hand(self, number: int, owner: str) -> None:
        self._hold(owner)
        self._db.execute("UPDATE trials SET owner = ? WHERE number = ?", (owner, number))

    def abandoned(self, numbers: list[int]) -> Iterator[tuple[int, int]]:
        """Those of these pending trials that no one runs, and how many owners died over each."""
        alive = {self.owner, KEPT}
        for number in numbers:
            query = "SELECT owner, deaths FROM trials WHERE number = ?"
            owner, deaths = self._db.execute(query, (number,)).fetchone()
            if owner in alive:
                continue
            if not re.fullmatch("[0-9a-f]{32}", str(owner)) or not self._file(owner).exists():
                yield number, deaths
            elif _is_locked(self._file(owner)):
                alive.add(owner)
            else:
                self._bury(owner)
                yield number, deaths + 1

    def _bury(self, owner: str) -> None:
        query = "UPDATE trials SET owner = ?, deaths = deaths + 1 WHERE owner = ?"
        self._db.execute(query, (FREE, owner))
        self._file(owner).unlink(missing_ok=True)

    def _file(self, owner: str) -> Path:
        return self.path.with_name(f"{self.path.name}-lock-{owner}")

    def _hold(self, owner: str) -> None:
        """Take this process's lock. No other takes its own meanwhile, as the study is held."""
        if owner != self.owner or self._lock:
            return
        prefix = self._file("").name
        for file in self.path.parent.iterdir():
            gone = file.name.removeprefix(prefix)
            if gone != file.name and re.fullmatch("[0-9a-f]{32}", gone) and not _is_locked(file):
                self._bury(gone)
        self._lock.append(_locked(self._file(owner)))


def _connect(path: Path, patience: float) -> sqlite3.Connection:
    return sqlite3.connect(path, patience, isolation_level=None, check_same_thread=False)


def _locked(path: Path) -> sqlite3.Connection:
    connection = _connect(path, 0)
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _is_locked(path: Path) -> bool:
    try:
        with closing(_locked(path)):
            return False
    except sqlite3.OperationalError:
        return True


def _close(db: sqlite3.Connection, lock: list[sqlite3.Connection], file: Path) -> None:
    db.close()
    for connection in lock:
        connection.close()
        with suppress(OSError):
            file.unlink()

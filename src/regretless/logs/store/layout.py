"""The tables of a store, and what their rows mean.

Writers take turns, so decisions are numbered without gaps in the order in which they were stored.
A decision is *awaited* until its reward comes or its deadline passes, and is then *settled*. It
gets a second number then, its position among the settled, by which every worker's bandit follows
the same rewards in the same order. Times are seconds since 1970, and values are JSON.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple, Self

import orjson

from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.logs.store.database import Database, open_database

FORMAT = 1
STATE_TABLE = "regretless_state"

BLOCK_ROWS = 5_000


class Branch(IntEnum):
    """Who made a decision."""

    MODEL = 0
    CONTROL = 1
    MODEL_ALONE = 2  # the control's action was not on offer, so there is nothing to compare


@dataclass(slots=True)
class StoreState:
    """The one row that every transaction reads first."""

    format: int = FORMAT
    salt: int = 0  # of the hash that sends keys to the control
    serving: int = 0  # the version of the model
    launched: int = 0  # the version that the store was last opened with
    decisions: int = 0
    settled: int = 0
    defaulted: int = 0  # settled at the deadline
    late: int = 0  # rewards that came after it
    repeated: int = 0  # rewards that had come before
    counted: int = 0  # the last decision in the experiments' traffic
    summed: int = 0  # the last one in their sums of rewards; all before it are settled
    pruned: int = 0  # the last one that was deleted

    @classmethod
    def read(cls, database: Database) -> Self:
        return cls(*database.rows(_READ_STATE)[0])

    def write(self, database: Database, *names: str) -> None:
        """Store these fields."""
        settings = ", ".join([f"{name} = ?" for name in names])
        database.rows(f"UPDATE {STATE_TABLE} SET {settings}", *[getattr(self, n) for n in names])


class StoredDecision(NamedTuple):
    """A row of the table of decisions."""

    number: int
    token: int  # random, so that an id cannot be guessed
    made: float
    deadline: float
    experiment: int
    branch: int
    key: str | None
    slots: int  # the length of a list, or 0 for a single action
    context: str
    offer: str | None
    action: str  # one, or a list
    propensity: str  # likewise
    default_reward: float
    reward: str | None  # as far as it came: a list, with null for a slot that has none
    settled: int  # the position among the settled, or 0

    @property
    def id(self) -> str:
        return decision_id(self.number, self.token)

    @property
    def rewards(self) -> list[float]:
        """The reward of each slot, or of the one action, if no more comes."""
        return final_rewards(self.reward, self.slots, self.default_reward)


class Experiment(NamedTuple):
    """A version of the model beside one control, with one share of the traffic held out."""

    number: int
    version: int
    control: str  # {}, {"actions": [...]} or {"version": ...}
    holdout: float
    continuous: int  # whether actions are amounts, and propensities densities


_STATE_FIELDS = [field.name for field in fields(StoreState)]
_READ_STATE = f"SELECT {', '.join(_STATE_FIELDS)} FROM {STATE_TABLE}"
DECISION_COLUMNS = ", ".join(StoredDecision._fields)
_TABLES = (
    f"CREATE TABLE {STATE_TABLE} ({', '.join(f'{n} BIGINT NOT NULL' for n in _STATE_FIELDS)})",
    """CREATE TABLE regretless_decisions (
        number {serial} PRIMARY KEY, token BIGINT NOT NULL,
        made DOUBLE PRECISION NOT NULL, deadline DOUBLE PRECISION NOT NULL,
        experiment INTEGER NOT NULL, branch INTEGER NOT NULL, key TEXT, slots INTEGER NOT NULL,
        context TEXT NOT NULL, offer TEXT, action TEXT NOT NULL, propensity TEXT NOT NULL,
        default_reward DOUBLE PRECISION NOT NULL, reward TEXT, settled BIGINT NOT NULL)""",
    # This finds both the awaited decisions that are due, and the settled ones in their order.
    "CREATE INDEX regretless_settling ON regretless_decisions (settled, deadline)",
    """CREATE TABLE regretless_models (
        version {serial} PRIMARY KEY, kind TEXT NOT NULL, fingerprint TEXT NOT NULL,
        learns INTEGER NOT NULL, is_control INTEGER NOT NULL,
        added DOUBLE PRECISION NOT NULL, replaced BIGINT NOT NULL)""",
    # A snapshot has learned the settled decisions up to the position `learned`.
    """CREATE TABLE regretless_snapshots (
        version {serial} PRIMARY KEY, learned BIGINT NOT NULL, contents {bytes} NOT NULL)""",
    """CREATE TABLE regretless_experiments (
        number {serial} PRIMARY KEY, version BIGINT NOT NULL, control TEXT NOT NULL,
        holdout DOUBLE PRECISION NOT NULL, continuous INTEGER NOT NULL, tally TEXT)""",
    # What each key has had so far, which a variance by clusters needs when the key comes back.
    """CREATE TABLE regretless_units (
        experiment INTEGER NOT NULL, key TEXT NOT NULL,
        decisions BIGINT NOT NULL, total DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (experiment, key))""",
)


def open_store(store: PathLike, *, create: bool = False, sync: bool = True) -> Database:
    """Connect to a store. With `create`, start one if there is none."""
    database = open_database(store, create=create, sync=sync)
    with database.reading():
        if STATE_TABLE in database.tables():
            if (found := database.rows(f"SELECT format FROM {STATE_TABLE}")[0][0]) > FORMAT:
                raise InputError(f"{database.name} has format {found}; upgrade regretless")
            return database
        if not create:
            raise InputError(
                f"{database.name} holds no decisions of a Decider; give its store, or export "
                "your own table as CSV or Parquet"
            )
    database.prepare_for_tables()
    with database.writing():
        if STATE_TABLE not in database.tables():
            for statement in _TABLES:
                database.rows(statement.format(**database.TYPES))
            state = StoreState(salt=secrets.randbits(63))
            values = [getattr(state, name) for name in _STATE_FIELDS]
            database.rows(f"INSERT INTO {STATE_TABLE} VALUES ({marks(len(values))})", *values)
    return database


@contextmanager
def viewing(store: PathLike) -> Iterator[Database]:
    """Yield a store as it is at one moment. Writers go on meanwhile."""
    database = open_store(store)
    try:
        with database.reading():
            yield database
    finally:
        database.close()


def marks(count: int) -> str:
    """The places of so many values in a statement."""
    return ", ".join("?" * count)


def decision_id(number: int, token: int) -> str:
    return f"d{number}-{token:016x}"


def final_rewards(reward: str | None, slots: int, default: float) -> list[float]:
    """A stored reward as a list, with the default wherever none came."""
    if reward is None:
        return [default] * (slots or 1)
    return [default if part is None else part for part in orjson.loads(reward)]


def experiments(database: Database) -> dict[int, Experiment]:
    rows = database.rows(f"SELECT {', '.join(Experiment._fields)} FROM regretless_experiments")
    return {row[0]: Experiment(*row) for row in sorted(rows)}


def decision_blocks(database: Database, after: int, last: int) -> Iterator[list[StoredDecision]]:
    """The decisions whose numbers are in (after, last], in order, a few thousand at a time."""
    for first in range(after, last, BLOCK_ROWS):
        rows = database.rows(
            f"SELECT {DECISION_COLUMNS} FROM regretless_decisions "
            "WHERE number > ? AND number <= ? ORDER BY number",
            first,
            min(first + BLOCK_ROWS, last),
        )
        yield list(map(StoredDecision._make, rows))


def last_before_awaited(database: Database, state: StoreState, now: float) -> int:
    """The number up to which every decision has its final reward."""
    awaited = database.rows(
        "SELECT number FROM regretless_decisions WHERE number > ? AND settled + 0 = 0 "
        "AND deadline >= ? ORDER BY number LIMIT 1",  # `+ 0` keeps to the order of the numbers
        state.summed,
        now,
    )
    return awaited[0][0] - 1 if awaited else state.decisions


def count_overdue(database: Database, now: float) -> int:
    """How many decisions have passed their deadline, and are not yet marked as settled."""
    query = "SELECT count(*) FROM regretless_decisions WHERE settled = 0 AND deadline < ?"
    return database.rows(query, now)[0][0]

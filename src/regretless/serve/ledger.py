"""Write decisions and rewards, and settle the overdue. Call these inside `Database.writing`."""

import secrets
import struct
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from regretless.core.errors import InputError
from regretless.logs.store.database import Database
from regretless.logs.store.layout import DECISION_COLUMNS, StoreState, decision_id, marks
from regretless.serve.requests import Draft, Feedback, RewardStatus, UnknownDecision

SLICE = 500  # rows of upkeep at a time, so that no request waits long; also SQLite's most values

_INSERT = f"INSERT INTO regretless_decisions ({DECISION_COLUMNS}) VALUES ({marks(13)}, NULL, 0)"
_OVERDUE = (
    "SELECT number FROM regretless_decisions WHERE settled = 0 AND deadline < ? "
    "ORDER BY deadline LIMIT ?"
)


def add_decisions(
    database: Database,
    state: StoreState,
    drafts: Sequence[Draft],
    now: float,
    wait: float,
    default_reward: float,
) -> None:
    """Store the drafts, and give their decisions their ids."""
    rows, deadline = [], now + wait
    randoms = struct.unpack(f"{len(drafts)}Q", secrets.token_bytes(8 * len(drafts)))
    for (decision, columns), random in zip(drafts, randoms, strict=True):
        state.decisions += 1
        decision.id = decision_id(state.decisions, token := random >> 1)
        rows.append((state.decisions, token, now, deadline, *columns, default_reward))
    database.each(_INSERT, rows)
    state.write(database, "decisions")


@dataclass(slots=True)
class _Awaiting:
    """The part of a stored decision that a reward reads or changes."""

    token: int
    deadline: float
    slots: int
    reward: str | None
    settled: int


def add_rewards(
    database: Database, state: StoreState, feedback: Sequence[Feedback], now: float
) -> list[RewardStatus | InputError]:
    """Store the rewards that count. Return what became of each, or why it is refused."""
    found: dict[int, _Awaiting] = {}
    for first in range(0, len(feedback), SLICE):
        numbers = [each.number for each in feedback[first : first + SLICE]]
        rows = database.rows(
            "SELECT number, token, deadline, slots, reward, settled FROM regretless_decisions "
            f"WHERE number IN ({marks(len(numbers))})",
            *numbers,
        )
        found |= {row[0]: _Awaiting(*row[1:]) for row in rows}
    statuses: list[RewardStatus | InputError] = []
    changed = {}
    for each in feedback:
        try:
            status = _take(each, found.get(each.number), state, now)
        except InputError as error:
            statuses.append(error)
            continue
        statuses.append(status)
        state.late += status == "late"
        state.repeated += status == "repeated"
        if status == "counted":
            changed[each.number] = found[each.number]
    database.each(
        "UPDATE regretless_decisions SET reward = ?, settled = ? WHERE number = ?",
        [(row.reward, row.settled, number) for number, row in changed.items()],
    )
    state.write(database, "settled", "late", "repeated")
    return statuses


def _take(feedback: Feedback, row: _Awaiting | None, state: StoreState, now: float) -> RewardStatus:
    """Fill the slots that have no reward yet, and settle the decision if that leaves none."""
    if row is None and feedback.number <= state.pruned:
        return "late"
    if row is None or row.token != feedback.token:
        raise UnknownDecision(feedback.id)
    given = _by_slot(feedback, row.slots or 1)
    known = [None] * len(given) if row.reward is None else orjson.loads(row.reward)
    merged = [new if old is None else old for old, new in zip(known, given, strict=True)]
    if merged == known:
        return "repeated"
    if row.settled or row.deadline < now:
        return "late"
    row.reward = orjson.dumps(merged).decode()
    if None not in merged:
        row.settled = state.settled = state.settled + 1
    return "counted"


def _by_slot(feedback: Feedback, slots: int) -> Sequence[float | None]:
    reward, slot = feedback.reward, feedback.slot
    if isinstance(reward, list):
        if len(reward) != slots:
            raise InputError(
                f"reward has {len(reward):,} entries; give {slots}, one for each action"
            )
        return reward
    if slot is None:
        return [reward / slots] * slots
    if slot >= slots:
        raise InputError(f"slot is {slot}; this decision has slots from 0 to {slots - 1}")
    return [reward if place == slot else None for place in range(slots)]


def overdue(database: Database, now: float, most: int) -> list[int]:
    """The numbers of the awaited decisions that have passed their deadline, oldest first."""
    return [number for (number,) in database.rows(_OVERDUE, now, most)]


def settle_overdue(database: Database, state: StoreState, now: float) -> int:
    """Settle a slice of the overdue decisions at their default reward, and return how many."""
    numbers = overdue(database, now, SLICE)
    database.each(
        "UPDATE regretless_decisions SET settled = ? WHERE number = ?",
        list(enumerate(numbers, state.settled + 1)),
    )
    state.settled += len(numbers)
    state.defaulted += len(numbers)
    state.write(database, "settled", "defaulted")
    return len(numbers)

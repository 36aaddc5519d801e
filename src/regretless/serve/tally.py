"""Running sums of each experiment, kept in the store so that reading the gain takes no scan.

Rewards are summed in the order of the decisions, and only up to the first that is still awaited.
To sum them as they come would favour whichever side's rewards come sooner.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import orjson

from regretless.logs.store.database import Database
from regretless.logs.store.layout import Branch, StoreState, experiments, final_rewards, marks
from regretless.serve.ledger import SLICE
from regretless.serve.sequences import UnitSums

OTHER_ACTIONS = "(others)"

_MOST_POINTS = 80  # in a history
_MOST_ACTIONS = 400  # whose traffic is counted apart
_LONGEST_LABEL = 200


@dataclass(slots=True)
class Reading:
    """An experiment's sums at one time. Rewards are less its first, to keep their squares exact."""

    time: float = 0.0  # of the last decision in it
    model: UnitSums = field(default_factory=UnitSums)
    control: UnitSums = field(default_factory=UnitSums)
    # Σ Z and Σ Z², where Z = (R − the mean of the earlier R) / (1 − h), or for the control / −h.
    weighted: float = 0.0
    squares: float = 0.0

    @property
    def decisions(self) -> int:
        return int(self.model.n + self.control.n)

    def copy(self) -> Self:
        return replace(self, model=replace(self.model), control=replace(self.control))

    @classmethod
    def from_list(cls, stored: list) -> Self:
        time, model, control, weighted, squares = stored
        return cls(time, UnitSums(*model), UnitSums(*control), weighted, squares)


@dataclass(slots=True)
class ExperimentTally:
    """All that is known of one experiment."""

    holdout: float
    origin: float = 0.0  # the first reward
    lowest: float = 0.0  # of the rewards
    highest: float = 0.0
    uncompared: int = 0  # decisions whose offer lacked the control's action
    last_decision: int = 0  # its number
    stride: int = 1  # decisions from one reading of the history to the next
    traffic: dict[str, list[int]] = field(default_factory=dict)  # action -> [model, control]
    latest: Reading = field(default_factory=Reading)
    history: list[Reading] = field(default_factory=list)

    def add(
        self, made: float, is_control: bool, reward: float, count: int = 0, total: float = 0.0
    ) -> None:
        """Add a settled decision. Its unit has had `count` before, whose rewards sum to `total`."""
        now = self.latest
        if earlier := now.model.n + now.control.n:
            surprise = reward - self.origin - (now.model.t + now.control.t) / earlier
            term = surprise / (-self.holdout if is_control else 1 - self.holdout)
            now.weighted += term
            now.squares += term * term
            if not self.lowest <= reward <= self.highest:
                self.lowest, self.highest = min(self.lowest, reward), max(self.highest, reward)
        else:
            self.origin = self.lowest = self.highest = reward
        side, now.time = now.control if is_control else now.model, made
        side.add(reward - self.origin, count, total - count * self.origin)
        if not (earlier + 1) % self.stride:
            self.history.append(now.copy())
            if len(self.history) == _MOST_POINTS:
                self.history, self.stride = self.history[1::2], 2 * self.stride

    def count(self, action: object, is_control: bool, decisions: int) -> None:
        """Add to an action's traffic. Of very many actions, the rarer half are put together."""
        label = str(action)[:_LONGEST_LABEL]
        self.traffic.setdefault(label, [0, 0])[is_control] += decisions
        if len(self.traffic) > _MOST_ACTIONS:
            others = self.traffic.pop(OTHER_ACTIONS, [0, 0])
            ranked = sorted(self.traffic.items(), key=lambda pair: -sum(pair[1]))
            rare = [others, *(counts for _, counts in ranked[_MOST_ACTIONS // 2 :])]
            self.traffic = dict(ranked[: _MOST_ACTIONS // 2])
            self.traffic[OTHER_ACTIONS] = [sum(side) for side in zip(*rare, strict=True)]

    def to_json(self) -> str:
        fields = [getattr(self, name) for name in self.__slots__[:-2]]
        readings = [_listed(reading) for reading in (self.latest, *self.history)]
        return orjson.dumps([fields, readings]).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields, readings = orjson.loads(text)
        tally = cls(*fields)
        tally.latest, *tally.history = map(Reading.from_list, readings)
        return tally


def _listed(reading: Reading) -> list[object]:
    sides = ([s.units, s.n, s.t, s.nn, s.nt, s.tt] for s in (reading.model, reading.control))
    return [reading.time, *sides, reading.weighted, reading.squares]


class StoreTallies:
    """The tallies of a store, in one transaction. A reader advances them, and a writer saves."""

    def __init__(self, database: Database, state: StoreState) -> None:
        self._database, self._state = database, state
        self.experiments = experiments(database)
        self._tallies: dict[int, ExperimentTally] = {}
        self._units: dict[tuple[int, str], tuple[int, float]] = {}

    def __getitem__(self, experiment: int) -> ExperimentTally:
        if experiment not in self._tallies:
            query = "SELECT tally FROM regretless_experiments WHERE number = ?"
            ((text,),) = self._database.rows(query, experiment)
            holdout = self.experiments[experiment].holdout
            self._tallies[experiment] = (
                ExperimentTally(holdout) if text is None else ExperimentTally.from_json(text)
            )
        return self._tallies[experiment]

    def advance(self, now: float | None = None) -> bool:
        """Take in a slice of new decisions, and return whether more are ready.

        Given `now`, a decision that is past its deadline counts as settled.
        """
        return self._count_traffic() | self._sum_rewards(now)

    def save(self) -> None:
        self._database.each(
            "UPDATE regretless_experiments SET tally = ? WHERE number = ?",
            [(tally.to_json(), number) for number, tally in self._tallies.items()],
        )
        self._database.each(
            "INSERT INTO regretless_units VALUES (?, ?, ?, ?) ON CONFLICT (experiment, key) "
            "DO UPDATE SET decisions = excluded.decisions, total = excluded.total",
            [(*unit, *sums) for unit, sums in self._units.items() if sums[0]],
        )
        self._state.write(self._database, "counted", "summed")

    def _count_traffic(self) -> bool:
        state = self._state
        last = min(state.counted + SLICE, state.decisions)
        for number, branch, slots, action, decisions, latest in self._database.rows(
            "SELECT experiment, branch, slots, action, count(*), max(number) "
            "FROM regretless_decisions WHERE number > ? AND number <= ? GROUP BY 1, 2, 3, 4",
            state.counted,
            last,
        ):
            tally, is_amount = self[number], self.experiments[number].continuous
            tally.last_decision = max(tally.last_decision, latest)
            tally.uncompared += decisions * (branch == Branch.MODEL_ALONE)
            for taken in orjson.loads(action) if slots else [orjson.loads(action)]:
                label = float(f"{taken:.2g}") if is_amount and type(taken) is float else taken
                tally.count(label, branch == Branch.CONTROL, decisions)
        state.counted = last
        return last < state.decisions

    def _sum_rewards(self, now: float | None) -> bool:
        state, rows = self._state, []
        for most in (1, SLICE):  # most often the very first is still awaited
            rows = self._database.rows(
                "SELECT settled, deadline, made, experiment, branch, key, reward, slots, "
                "default_reward FROM regretless_decisions WHERE number > ? AND number <= ? "
                "ORDER BY number",
                state.summed,
                state.summed + most,
            )
            awaited = (i for i, row in enumerate(rows) if not (row[0] or (now and row[1] < now)))
            if not (rows := rows[: next(awaited, None)]):
                return False
        self._fetch_units({(row[3], row[5]) for row in rows if row[5] is not None})
        for _, _, made, number, branch, key, stored, slots, default in rows:
            if branch != Branch.MODEL_ALONE:
                reward = sum(final_rewards(stored, slots, default))
                count, total = (0, 0.0) if key is None else self._units[number, key]
                self[number].add(made, branch == Branch.CONTROL, reward, count, total)
                if key is not None:
                    self._units[number, key] = count + 1, total + reward
        state.summed += len(rows)
        return len(rows) == SLICE

    def _fetch_units(self, units: set[tuple[int, str]]) -> None:
        new = [unit for unit in units if unit not in self._units]
        self._units |= dict.fromkeys(new, (0, 0.0))
        for number in {number for number, _ in new}:
            keys = [key for experiment, key in new if experiment == number]
            rows = self._database.rows(
                "SELECT key, decisions, total FROM regretless_units "
                f"WHERE experiment = ? AND key IN ({marks(len(keys))})",
                *(number, *keys),
            )
            self._units |= {(number, key): (count, total) for key, count, total in rows}

"""A short list of rules that sums up a policy: the leaves of a small regression tree."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from regretless.features.table.coding import Coding
from regretless.logs import Label

SAMPLE = 5_000
_MOST_RULES = 6
_SMALLEST = 0.02  # share of the rows in a rule
_WORTH_A_RULE = 0.015  # share of the policy's variation that a split must explain


@dataclass(frozen=True)
class Rule:
    """What the two policies do, on average, in the rows that meet all the conditions."""

    conditions: tuple[str, ...]
    share: float  # of the log's rows
    logged: dict[Label, float]
    new: dict[Label, float]
    advantage: float | None  # the model's gain per decision; it has no interval


class _Test(NamedTuple):
    """number < value, or label = value; `holds` picks the side."""

    column: int
    value: float
    holds: bool


@dataclass(frozen=True)
class Comparison:
    """How a policy differs from the logged one."""

    logged: dict[Label, float]  # each action's share of the decisions
    new: dict[Label, float]
    changed: float  # the least share of decisions that the new policy must make differently
    rules: tuple[Rule, ...]  # they exclude each other and cover every row

    @classmethod
    def overall(cls, actions: tuple[Label, ...], logged: np.ndarray, new: np.ndarray) -> Self:
        """From how often each policy takes each action, with no regard to the state."""
        logged, new = logged / logged.sum(), new / logged.sum()
        old, now = (dict(zip(actions, shares.tolist(), strict=True)) for shares in (logged, new))
        changed = float(np.maximum(logged - new, 0).sum())
        return cls(old, now, changed, (Rule((), 1.0, old, now, None),))


@dataclass(frozen=True, eq=False)
class Decisions:
    """Two policies on a sample of the log's rows. Arrays have a column for each row."""

    coding: Coding
    actions: tuple[Label, ...]
    values: np.ndarray
    logged: np.ndarray
    new: np.ndarray
    advantages: np.ndarray | None

    def compare(self) -> Comparison:
        changed = float(np.maximum(self.logged - self.new, 0).sum(axis=0).mean())
        overall = self._rule((), np.arange(self.new.shape[1]))
        return Comparison(overall.logged, overall.new, changed, self._rules())

    def _rules(self) -> tuple[Rule, ...]:
        everyone = np.arange(self.new.shape[1])
        leaves: list[tuple[tuple[_Test, ...], np.ndarray]] = [((), everyone)]
        splits = [self._best_split(everyone)]
        needed = _WORTH_A_RULE * self.new.var(axis=1).sum() * len(everyone) + 1e-3
        while len(leaves) < _MOST_RULES:
            best = int(np.argmax([gain for gain, _, _ in splits]))
            gain, column, value = splits[best]
            if gain < needed:
                break
            tests, rows = leaves[best]
            seen = self.values[column, rows]
            inside = seen < value if column < len(self.coding.numbers) else seen == value
            halves = [
                ((*tests, _Test(column, value, side)), rows[inside == side])
                for side in (True, False)
            ]
            leaves[best : best + 1] = halves
            splits[best : best + 1] = [self._best_split(rows) for _, rows in halves]
        return tuple(self._rule(*leaf) for leaf in leaves)

    def _best_split(self, rows: np.ndarray) -> tuple[float, int, float]:
        """The fall in squared error, the column and the value."""
        target = self.new[:, rows] - self.new[:, rows].mean(axis=1, keepdims=True)
        least, best = max(1, _SMALLEST * self.new.shape[1]), (0.0, 0, 0.0)
        for column, seen in enumerate(self.values[:, rows]):
            order = np.argsort(seen)
            cuts, firsts, sizes = np.unique(seen[order], return_index=True, return_counts=True)
            sums = np.add.reduceat(target[:, order], firsts, axis=1)
            if column < len(self.coding.numbers):
                sums, sizes = sums.cumsum(axis=1) - sums, firsts
                usable = ~np.isnan(cuts)
            else:
                usable = cuts <= len(self.coding.levels[column - len(self.coding.numbers)])
            usable &= (least <= sizes) & (sizes <= len(rows) - least)
            gains = (
                usable
                * (sums**2).sum(axis=0)
                * len(rows)
                / np.maximum(sizes * (len(rows) - sizes), 1)
            )
            best = max(
                best, (float(gains.max()), column, float(cuts[gains.argmax()])), key=lambda b: b[0]
            )
        return best

    def _rule(self, tests: tuple[_Test, ...], rows: np.ndarray) -> Rule:
        logged, new = self.logged[:, rows], self.new[:, rows]
        advantage = None
        if self.advantages is not None:
            advantage = float(((new - logged) * self.advantages[:, rows]).sum(axis=0).mean())
        columns = dict.fromkeys(test.column for test in tests)
        return Rule(
            tuple(self._condition(j, [t for t in tests if t.column == j], rows) for j in columns),
            len(rows) / self.new.shape[1],
            dict(zip(self.actions, logged.mean(axis=1).tolist(), strict=True)),
            dict(zip(self.actions, new.mean(axis=1).tolist(), strict=True)),
            advantage,
        )

    def _condition(self, column: int, tests: list[_Test], rows: np.ndarray) -> str:
        name, numbers = self.coding.names[column], len(self.coding.numbers)
        passed = [test.value for test in tests if test.holds]
        failed = [test.value for test in tests if not test.holds]
        if column >= numbers:
            levels = [*self.coding.levels[column - numbers], "missing"]
            present = np.unique(self.values[column, rows])
            if len(present) <= len(tests) and present[-1] < len(levels):
                return f"{name} is {' or '.join(levels[int(code)] for code in present)}"
            return f"{name} is not {' or '.join(levels[int(code)] for code in failed)}"
        if passed and failed:
            low, high = self._number(column, max(failed)), self._number(column, min(passed))
            return f"{low} ≤ {name} < {high}"
        if passed:
            return f"{name} < {self._number(column, min(passed))}"
        missing = " or missing" if np.isnan(self.values[column, rows]).any() else ""
        return f"{name} ≥ {self._number(column, max(failed))}{missing}"

    def _number(self, column: int, value: float) -> str:
        """To about a hundredth of the column's spread."""
        digits = 2 - int(np.floor(np.log10(self.coding.units[column]) + 0.3))
        return f"{round(self.coding.original(column, value), digits) + 0.0:.12g}"

"""A short list of rules that sums up a policy: the leaves of a small regression tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.intervals import Estimate
from regretless.features.table.coding import Coding
from regretless.logs import Label

_MOST_RULES = 6
_SMALLEST = 0.02  # share of the rows in a rule
_WORTH_A_RULE = 0.015  # share of the policy's variation that a split must explain
_FEW_VALUES = 12  # a column of numbers with no more reads `x is 1`, where one value is left
STAGES = ("first", "second", "third", "fourth")  # of an episode so short that rules keep them apart


@dataclass(frozen=True)
class Rule:
    """What the two policies do, on average, in the rows that meet all the conditions."""

    conditions: tuple[str, ...]
    share: float  # of the log's rows
    logged: dict[Label, float]
    new: dict[Label, float]
    advantage: float | None  # the model's gain per decision; it has no interval
    gain: Estimate | None = None  # per decision, over the baseline; all rules' hold together


class Test(NamedTuple):
    """number < value, or label = value; `holds` picks the side.

    The column after the state's last is the row's position in its episode.
    """

    column: int
    value: float
    holds: bool


Path = tuple[Test, ...]  # from the root of the tree to a node


def passes(path: Path, numbers: int, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Which rows reach the node. The first `numbers` rows of `values` are numbers."""
    inside = np.ones(len(positions), bool)
    for column, value, holds in path:
        seen = values[column] if column < len(values) else positions
        inside &= (seen < value if column < numbers else seen == value) == holds
    return inside


def none_of(column: str, labels: Sequence[str]) -> str:
    """The condition that a column has none of these labels, in words.

    >>> none_of("plan", ["basic"]), none_of("plan", ["basic", "gold"])
    ('plan is not basic', 'plan is neither basic nor gold')
    """
    return f"{column} is {'neither' if len(labels) > 1 else 'not'} {' nor '.join(labels)}"


@dataclass(frozen=True)
class PolicyChanges:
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
    positions: np.ndarray
    logged: np.ndarray
    new: np.ndarray
    gains: np.ndarray | None  # of the new policy, as a model expects them

    def comparison(self, rules: Sequence[Rule]) -> PolicyChanges:
        changed = float(np.maximum(self.logged - self.new, 0).sum(axis=0).mean())
        overall = self.rule((), self.rows(()))
        return PolicyChanges(overall.logged, overall.new, changed, tuple(rules))

    def rows(self, path: Path) -> np.ndarray:
        return np.flatnonzero(passes(path, len(self.coding.numbers), self.values, self.positions))

    def leaves(self, stages: int = 1) -> list[Path]:
        """Split where the policy or its gain differs most. No leaf mixes the `stages`."""
        firsts: list[Path] = [(Test(len(self.values), stage, True),) for stage in range(stages)]
        leaves: list[Path] = firsts if stages > 1 else [()]
        splits = [self._best_split(self.rows(path)) for path in leaves]
        needed = _WORTH_A_RULE * self._target.var(axis=1).sum() * len(self.positions) + 1e-3
        while len(leaves) < _MOST_RULES + stages - 1:
            best = int(np.argmax([gain for gain, _, _ in splits]))
            gain, column, value = splits[best]
            if gain < needed:
                break
            halves = [(*leaves[best], Test(column, value, side)) for side in (True, False)]
            leaves[best : best + 1] = halves
            splits[best : best + 1] = [self._best_split(self.rows(path)) for path in halves]
        return leaves

    def rule(self, conditions: tuple[str, ...], rows: np.ndarray) -> Rule:
        """For these rows of the sample. With none, it shows the policies' overall shares."""
        shown = rows if len(rows) else self.rows(())
        logged, new = (
            dict(zip(self.actions, policy[:, shown].mean(axis=1).tolist(), strict=True))
            for policy in (self.logged, self.new)
        )
        advantage = None if self.gains is None else float(self.gains[shown].mean())
        return Rule(conditions, len(rows) / len(self.positions), logged, new, advantage)

    def conditions(self, path: Path) -> tuple[str, ...]:
        """In words, one for each column that the path tests."""
        rows, columns = self.rows(path), dict.fromkeys(test.column for test in path)
        return tuple(self._condition(j, [t for t in path if t.column == j], rows) for j in columns)

    @cached_property
    def _target(self) -> np.ndarray:
        """A gain that doubles counts about as much as a third of the decisions changing."""
        size = 0.0 if self.gains is None else float(np.sqrt(np.mean(self.gains**2)))
        if self.gains is None or not size:
            return self.new
        return np.vstack([self.new, 0.5 * (self.gains / size).clip(-3, 3)])

    @cached_property
    def _orders(self) -> np.ndarray:
        return np.argsort(self.values, axis=1)

    def _best_split(self, rows: np.ndarray) -> tuple[float, int, float]:
        """The fall in squared error, the column and the value."""
        least, best = max(1, _SMALLEST * len(self.positions)), (0.0, 0, 0.0)
        if len(rows) < 2 * least or not np.ptp(self._target[:, rows], axis=1).any():
            return best
        target = np.ascontiguousarray(self._target.T - self._target[:, rows].mean(axis=1))
        inside = np.zeros(len(self.positions), bool)
        inside[rows] = True
        for column, (seen, order) in enumerate(zip(self.values, self._orders, strict=True)):
            labels = column - len(self.coding.numbers)
            known = -1 if labels < 0 else len(self.coding.levels[labels])
            gain, value = _scan(seen, order[inside[order]], target, least, known)
            best = max(best, (gain, column, value), key=lambda split: split[0])
        return best

    def _condition(self, column: int, tests: list[Test], rows: np.ndarray) -> str:
        if column == len(self.values):
            return f"{STAGES[int(tests[0].value)]} decision"
        name, numbers = self.coding.names[column], len(self.coding.numbers)
        passed = [test.value for test in tests if test.holds]
        failed = [test.value for test in tests if not test.holds]
        present = np.unique(self.values[column, rows])
        if column >= numbers:
            levels = [*self.coding.levels[column - numbers], "missing"]
            if len(present) <= len(tests) and present[0] >= 0 and present[-1] < len(levels):
                return f"{name} is {' or '.join(levels[int(code)] for code in present)}"
            return none_of(name, [levels[int(code)] for code in failed])
        if len(present) == 1 and len(np.unique(self.values[column])) <= _FEW_VALUES:
            return f"{name} is {self._number(column, present[0])}"
        if passed and failed:
            low, high = self._number(column, max(failed)), self._number(column, min(passed))
            return f"{low} ≤ {name} < {high}"
        if passed:
            return f"{name} < {self._number(column, min(passed))}"
        missing = " or missing" if np.isnan(present).any() else ""
        return f"{name} ≥ {self._number(column, max(failed))}{missing}"

    def _number(self, column: int, value: float) -> str:
        """To about a hundredth of the column's spread."""
        digits = 2 - int(np.floor(np.log10(self.coding.units[column]) + 0.3))
        return f"{round(self.coding.original(column, value), digits) + 0.0:.12g}"


@kernel
def _scan(
    seen: np.ndarray, order: np.ndarray, target: np.ndarray, least: float, known: int
) -> tuple[float, float]:
    """The best test of one column, whose values rise along `order`, with any NaN last.

    `target` has a mean of 0. `known` is the last code that has a name, or -1 for a number.
    """
    sums, size, count = np.zeros(target.shape[1]), 0, len(order)
    best, best_value = 0.0, 0.0
    for place in range(count - (known < 0)):
        value = seen[order[place]]
        for j in range(len(sums)):
            sums[j] += target[order[place], j]
        size += 1
        following = seen[order[place + 1]] if place + 1 < count else np.inf
        if not following > value:
            continue
        if least <= size <= count - least and (known < 0 or 0 <= value <= known):
            gain = 0.0
            for j in range(len(sums)):
                gain += sums[j] ** 2 * count / (size * (count - size))
            if gain > best:
                best, best_value = gain, following if known < 0 else value
        if known >= 0:
            sums[:], size = 0.0, 0
    return best, best_value

"""The rounds of LSPI: solve for a policy's values, make it greedy, and know when to stop."""

import zlib
from typing import NamedTuple

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import kernel
from regretless.control.action_values import next_offers
from regretless.parallel.threads import spread
from regretless.rows import Rows, dot, entry, length
from regretless.rows.ops import draw
from regretless.rows.products import row_cost
from regretless.rows.transitions import Transitions
from regretless.value.batch.equations import Equations
from regretless.value.batch.fixed_point import Answer, FixedPoint

# A matrix is updated from round to round, so it is worth as much as this many iterative solves.
_SOLVES = 8
# Exact policy iteration raises the values in every round. This many that do not are wandering.
_PATIENCE = 8
_BLOCK = 256  # rows at most
_CACHED = 4096  # entries


class Improvement(NamedTuple):
    """What a greedy step found at the next states."""

    changes: int
    gains: float  # the sum of squares of what the changes gain
    total: float  # the sum of the values before
    lowest: float
    highest: float


class Outcome(NamedTuple):
    """The round whose policy was nearest to greedy for its own values."""

    answer: Answer
    step: Improvement
    cycled: bool


class ExactRounds:
    """Policy iteration on one batch, from the policy that is greedy for `start`, if given."""

    def __init__(self, data: Transitions, discount: float, start: np.ndarray | None) -> None:
        self.data, self.offers, self.count = data, next_offers(data), 0
        self.choices = _random_choices(self.offers, len(data))
        if start is not None:
            self._improve(start, 0.0)
        self.equations = Equations(data, discount, policy=self.choices)

    def run(self, ridge: float | np.ndarray, tol: float, solver: str, most: int) -> Outcome:
        """Go on from the present policy until it repeats or wanders, for at most `most` rounds."""
        if self.count:
            self.equations.switch(self.choices)
        fixed_point = FixedPoint(
            self.equations, ridge=ridge, tol=tol, solver=solver, solves=_SOLVES
        )
        seen: list[int] = []
        record, setbacks, least = -np.inf, 0, (True, np.inf)
        while True:
            answer = fixed_point.solve()
            step = self._improve(answer.weights, 1e-10 + min(answer.error, tol))
            if not seen or (answer.error > tol, step.gains) <= least:
                best, least = (answer, step), (answer.error > tol, step.gains)
            setbacks += step.total <= record
            record, self.count = max(record, step.total), self.count + 1
            if not step.changes:
                return Outcome(*best, False)
            seen.append(zlib.crc32(self.choices.data))
            cycled = seen[-1] in seen[:-1]
            if cycled or setbacks == _PATIENCE or len(seen) == most:
                return Outcome(*best, cycled)
            self.equations.switch(self.choices)

    def is_sound(self, outcome: Outcome, tol: float) -> bool:
        """Whether the policy settled, on values that these rewards could nearly add up to."""
        step, discount = outcome.step, self.equations.discount
        if step.changes or not outcome.answer.error <= tol:
            return False
        least, most = min(0.0, self.data.rewards.min()), max(0.0, self.data.rewards.max())
        slack = (most - least) / 4
        lowest, highest = step.lowest * (1 - discount), step.highest * (1 - discount)
        return least - slack <= lowest and highest <= most + slack

    def cautious_ridge(self) -> np.ndarray:
        """As much as one more typical row, with a return of zero, in every direction."""
        peaks, squares = _column_sizes(self.data.rows, len(self.data), self.data.width)
        typical = (squares[peaks > 0] / peaks[peaks > 0]).sum() / len(self.data)
        return np.tile(typical * peaks, self.equations.shape[0])

    def _improve(self, weights: np.ndarray, margin: float) -> Improvement:
        data, table = (
            self.data,
            np.ascontiguousarray(weights.reshape(self.offers.shape[1], self.data.width)),
        )
        states = (data.next_rows, data.terminated, self.offers)

        def part(first: int, last: int) -> tuple[int, float, float, float, float]:
            return _improve(*states, table, margin, first, last, self.choices)

        parts = spread(part, len(data), cost=len(table) * row_cost(data.rows))
        changes, gains, totals, lows, highs = zip(*parts, strict=True)
        return Improvement(sum(changes), sum(gains), sum(totals), min(lows), max(highs))


@kernel
def _improve(
    rows: Rows,
    terminated: np.ndarray,
    offers: np.ndarray,
    weights: np.ndarray,
    margin: float,
    first: int,
    last: int,
    choices: np.ndarray,
) -> tuple[int, float, float, float, float]:
    """The incumbent stays unless beaten by a relative `margin`, or ties would never settle."""
    rows, weights = unowned((rows, weights))
    changes, gains, total = 0, 0.0, 0.0
    values, helds, mosts = np.zeros(_BLOCK), np.zeros(_BLOCK), np.zeros(_BLOCK)
    bests, lows, highs = np.zeros(_BLOCK, np.int32), np.zeros(_BLOCK), np.zeros(_BLOCK)
    # One action at a time over a block of rows, so that the comparisons become vector instructions.
    block = max(16, min(_BLOCK, _CACHED // (length(rows, first) + 1)))
    for first_row in range(first, last, block):
        start, count = np.uint64(first_row), np.uint64(min(block, last - first_row))
        mosts[:] = -np.inf
        for action in range(len(weights)):
            vector = weights[action]
            for i in range(start, start + count):
                values[i - start] = dot(rows, i, vector)
            for t in range(count):
                value, most, best, held = values[t], mosts[t], bests[t], helds[t]
                better = value > most
                if len(offers):
                    better &= offers[start + t, action]
                helds[t] = value if choices[start + t] == action else held
                mosts[t], bests[t] = (value if better else most), (action if better else best)
        for t in range(count):
            going, incumbent, best = not terminated[start + t], choices[start + t], bests[t]
            most, held = mosts[t], helds[t]
            most, held = (most if going else 0.0), (held if going else 0.0)
            beaten = most - held > margin * (abs(most) + abs(held))
            choices[start + t] = best if beaten else incumbent
            changes += beaten
            gains += beaten * (most - held) ** 2
            total, lows[t], highs[t] = total + held, min(lows[t], most), max(highs[t], most)
    return changes, gains, total, lows.min(), highs.max()


@kernel
def _random_choices(offers: np.ndarray, count: int) -> np.ndarray:
    """A first policy that favours no action by its label."""
    choices, actions = np.empty(count, np.int32), offers.shape[1]
    for i in range(count):
        choice = draw(0, i, actions)
        for _ in range(actions if len(offers) else 0):
            if not offers[i, choice]:
                choice = (choice + 1) % actions
        choices[i] = choice
    return choices


@kernel
def _column_sizes(rows: Rows, count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest square in each column, and the sum of its squares."""
    peaks, squares = np.zeros(width), np.zeros(width)
    for i in range(count):
        for k in range(length(rows, i)):
            j, value = entry(rows, i, k)
            square = np.float64(value) * value
            peaks[j] = max(peaks[j], square)
            squares[j] += square
    return peaks, squares

"""The rounds of LSPI: solve for a policy's values, make it greedy, and know when to stop."""

import zlib
from typing import NamedTuple

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import kernel
from regretless.control.q.action_values import next_offers
from regretless.parallel.threads import spread
from regretless.rows import Rows, dot, entry, length
from regretless.rows.products import row_cost
from regretless.rows.transitions import Transitions
from regretless.value.batch.equations import BellmanEquations
from regretless.value.batch.fixed_point import Answer, FixedPoint

# A matrix is updated from round to round, so it is worth as much as this many iterative solves.
_SOLVES = 8
# Exact policy iteration raises the values in every round. This many that do not are wandering.
_PATIENCE = 8
_BLOCK, _CACHED = 256, 4096  # the most rows in a block, and the entries that stay in the cache


class GreedyStep(NamedTuple):
    """What a greedy step found at the next states."""

    changes: int
    gains: float  # the sum of squares of what the changes gain
    total: float  # the sum of the values before
    lowest: float
    highest: float


class BestRound(NamedTuple):
    """The round whose policy was nearest to greedy for its own values."""

    answer: Answer
    step: GreedyStep
    cycled: bool


class ExactRounds:
    """Policy iteration on one batch, from the policy that is greedy for `start`, if given."""

    def __init__(self, data: Transitions, discount: float, start: np.ndarray | None) -> None:
        self.data, self.offers, self.count = data, next_offers(data), 0
        self.choices = _random_choices(self.offers, len(data))
        if start is not None:
            self._improve(start, 0.0)
        self.equations = BellmanEquations(data, discount, policy=self.choices)

    def run(self, ridge: float | np.ndarray, tol: float, solver: str, most: int) -> BestRound:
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
                return BestRound(*best, False)
            seen.append(zlib.crc32(self.choices.data))
            cycled = seen[-1] in seen[:-1]
            if cycled or setbacks == _PATIENCE or len(seen) == most:
                return BestRound(*best, cycled)
            self.equations.switch(self.choices)

    def is_sound(self, outcome: BestRound, tol: float) -> bool:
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

    def _improve(self, weights: np.ndarray, margin: float) -> GreedyStep:
        """Make `choices` greedy for `weights`."""
        data, table = self.data, np.ascontiguousarray(weights.reshape(-1, self.data.width))
        given = data.next_rows, data.terminated, self.offers, table, margin
        parts = spread(
            lambda first, last: _greedy_step(*given, first, last, self.choices),
            len(data),
            cost=len(table) * row_cost(data.rows),
        )
        changes, gains, totals, lows, highs = zip(*parts, strict=True)
        return GreedyStep(sum(changes), sum(gains), sum(totals), min(lows), max(highs))


@kernel
def _greedy_step(
    rows: Rows,
    terminated: np.ndarray,
    offers: np.ndarray,
    weights: np.ndarray,
    margin: float,
    first: int,
    last: int,
    choices: np.ndarray,
) -> tuple[int, float, float, float, float]:
    """π(s′) = argmaxₐ Q(s′, a), over the actions on offer; return the fields of a `GreedyStep`.

    The incumbent stays unless beaten by a relative `margin`, or ties would never settle. Taking one
    action at a time over a block of rows makes the comparisons vector instructions, which gains a
    third on narrow rows.
    """
    rows, weights = unowned((rows, weights))
    changes, gains, total = 0, 0.0, 0.0
    values, held_values, best_values = np.zeros(_BLOCK), np.zeros(_BLOCK), np.zeros(_BLOCK)
    best_actions, lows, highs = np.zeros(_BLOCK, np.int32), np.zeros(_BLOCK), np.zeros(_BLOCK)
    block = max(16, min(_BLOCK, _CACHED // (length(rows, first) + 1)))
    for first_row in range(first, last, block):
        start, count = np.uint64(first_row), np.uint64(min(block, last - first_row))
        best_values[:] = -np.inf
        for action in range(len(weights)):
            vector = weights[action]
            for i in range(start, start + count):
                values[i - start] = dot(rows, i, vector)
            for t in range(count):
                value, most, best, held = values[t], best_values[t], best_actions[t], held_values[t]
                better = value > most
                if len(offers):
                    better &= offers[start + t, action]
                held_values[t] = value if choices[start + t] == action else held
                best_values[t], best_actions[t] = (
                    (value if better else most),
                    (action if better else best),
                )
        for t in range(count):
            going, incumbent, best = not terminated[start + t], choices[start + t], best_actions[t]
            most, held = best_values[t], held_values[t]
            most, held = (most if going else 0.0), (held if going else 0.0)
            beaten = most - held > margin * (abs(most) + abs(held))
            choices[start + t] = best if beaten else incumbent
            changes += beaten
            gains += beaten * (most - held) ** 2
            total, lows[t], highs[t] = total + held, min(lows[t], most), max(highs[t], most)
    return changes, gains, total, lows.min(), highs.max()


def _random_choices(offers: np.ndarray, count: int) -> np.ndarray:
    """A first policy that favours no action by its label. Its draws repeat after a prime count."""
    generator = np.random.default_rng(0)
    if len(offers):
        return (
            (offers * (1 + generator.random(offers.shape, np.float32)))
            .argmax(axis=1)
            .astype(np.int32)
        )
    return np.resize(
        generator.integers(offers.shape[1], size=min(count, 4099), dtype=np.int32), count
    )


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

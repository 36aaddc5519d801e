"""Planning for the discounted reward, by modified policy iteration."""

import logging
import math
from collections import Counter
from contextlib import nullcontext
from functools import partial

import numpy as np
from scipy.linalg.lapack import dposv

from regretless.mdp.algorithms import sweeps
from regretless.mdp.dynamics import Dynamics
from regretless.mdp.linear import ChainSystem
from regretless.mdp.results import Solution
from regretless.parallel.threads import serial_blas, spread

_BLOCKS, _SWEEPS = 4, 4  # a round's evaluation; the sweeps of a block must be even
_ENOUGH = 0.15  # a round's evaluation ends once it has cut the residual to this share, or less
_PATIENCE = 10  # rounds that may fail to halve the error before a policy is evaluated exactly
_MIXED_SOLVES = 50  # after this many exact evaluations, all are: plain policy iteration must end
_THREADED_ENTRIES = 500_000
_THREADED_BLAS = 10_000  # states


def solve_discounted(model: Dynamics, discount: float, tol: float) -> Solution:
    """Modified policy iteration, which stops on MacQueen's (1966) bounds.

    For any v, with Δ = Tv − v, both the optimum and the greedy policy's value lie in
    Tv + γ/(1 − γ) · [min Δ, max Δ]. The error is that width, so it holds however v was found.
    A constant added to v changes nothing, which lets v stay small and precise as γ nears 1.
    """
    with serial_blas() if model.shape[0] >= _THREADED_BLAS else nullcontext():
        return _solve(model, discount, tol)


def _solve(model: Dynamics, discount: float, tol: float) -> Solution:
    iterates, reach = _Iterates(model, discount), discount / (1 - discount)
    record, stalled, rounds, plain = math.inf, 0, 0, False
    solved: Counter[int] = Counter()
    patience = _PATIENCE + math.isqrt(model.shape[0]) // 8  # factorising costs more when large
    # The cheaper the policy's sweeps are beside a full one, the more of them pay.
    enough = min(_ENOUGH, 0.6 * len(iterates.rows.data) / len(model.moves.data))
    while True:
        low, high = sweeps.difference(iterates.updated, iterates.values, iterates.residuals[0])
        span, rounds = high - low, rounds + 1
        error = reach * span + iterates.rounding / (1 - discount)
        if error <= tol or discount * span <= iterates.rounding / 2:
            break
        record, stalled = (span, 0) if span <= record / 2 else (record, stalled + 1)
        if stalled >= patience or plain:
            logging.getLogger("regretless").info(f"Solving: the error is under {error:.2g}")
            solved[key := hash(iterates.rows.policy.tobytes())] += 1
            if solved[key] > 2:
                if plain:
                    break
                # Extrapolation may be what leads back to this policy, and not rounding.
                plain, solved = True, Counter({key: 2})
            plain |= solved.total() >= _MIXED_SOLVES
            # A policy that comes back needs precision, and propagating magnifies rounding.
            iterates.evaluate_exactly(propagate=solved[key] == 1)
            stalled, patience = 0, _PATIENCE
        elif stalled % 2 and (level := iterates.plateau(span)) is not None:
            iterates.propagate(level)
        else:
            iterates.evaluate(max(enough * span, tol / reach / 2))
        iterates.improve()
    values = iterates.updated + reach * (low + high) / 2
    return Solution(values, iterates.rows.policy, error, error <= tol, rounds)


class _Iterates:
    """`improve` takes `values` to `updated`; the other steps take that to new `values`."""

    def __init__(self, model: Dynamics, discount: float) -> None:
        self.model, self.discount, count = model, discount, model.shape[0]
        self.ceilings = np.empty(model.shape)
        self.rows = sweeps.follow_rewards(model.moves, model.rewards, self.ceilings)
        self.values, self.previous = np.zeros((2, count))
        self.updated = self.rows.rewards.copy()
        self.points, self.residuals = np.empty((2, _BLOCKS, count))
        self.rounding = model.rounding(self.values)

    def improve(self) -> None:
        model, values = self.model, self.values
        values -= (values.max() + values.min()) / 2
        rise = self.discount * sweeps.difference(values, self.previous, self.residuals[0])[1]
        rise, self.rounding = rise + self.rounding, model.rounding(values)
        self.previous[:] = values
        arguments = (self.rows, self.ceilings, rise, self.discount, values, self.updated)
        task = partial(sweeps.improve, model.moves, model.rewards, *arguments)
        spread(task, len(values), cost=len(model.moves.data) / len(values))

    def evaluate(self, enough: float) -> None:
        """Sweep, then jump to the mixture of the iterates with the least residual.

        This is reduced rank extrapolation. It removes the slowest modes, which on a model
        that mixes slowly shrink only by γ a sweep.
        """
        values, spare = self.updated, self.values
        for point, residual in zip(self.points, self.residuals, strict=True):
            self._sweep(values, spare)
            low, high = sweeps.difference(values, spare, residual)
            if high - low <= enough:
                self.values, self.updated = values, spare
                return
            point[:] = values
        gram = self.residuals @ self.residuals.T
        gram.flat[:: _BLOCKS + 1] *= 1 + 1e-12
        _, weights, failed = dposv(gram, np.ones(_BLOCKS))
        if failed or not 0 < weights.sum() < math.inf:
            weights = np.eye(_BLOCKS)[-1]
        np.dot(weights / weights.sum(), self.points, out=self.values)

    def evaluate_exactly(self, propagate: bool) -> None:
        chain, change = self.model.follow(self.rows.policy)[0], self.updated - self.values
        level = float(np.median(change))
        self.values += ChainSystem(chain, self.discount).solve(change - level)
        if propagate:
            self.propagate(level)

    def plateau(self, span: float) -> float | None:
        """The Δ of a fifth of the states, if they share one: no news has reached them yet."""
        sample = slice(None, None, 1 + len(self.values) // 300)
        change = np.sort(self.updated[sample] - self.values[sample])
        many = len(change) // 5 + 1
        widths = change[many:] - change[:-many]
        return float(change[widths.argmin()]) if widths.min() <= 1e-10 * span else None

    def propagate(self, level: float) -> None:
        """`level` is the Δ of states that are settled, which keep their values."""
        sweeps.propagate(self.model.moves, self.model.rewards, level, self.discount, self.values)

    def _sweep(self, values: np.ndarray, spare: np.ndarray) -> None:
        count, entries = len(values), len(self.rows.data)
        if entries < _THREADED_ENTRIES:
            sweeps.evaluate(self.rows, self.discount, values, spare, _SWEEPS, 0, count)
            return
        for _ in range(_SWEEPS):
            task = partial(sweeps.evaluate, self.rows, self.discount, values, spare, 1)
            spread(task, count, cost=2 * entries / count)
            values, spare = spare, values

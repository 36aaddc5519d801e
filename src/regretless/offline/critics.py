"""Cross-fitted, doubly robust terms of a policy's value.

Whatever the weights W, the value is the mean over starts of

    Σ start × V(s) + Σ W × e,    e = ρ (δ − A(s, a)) + Σₐ π(a | s) A(s, a),

if V is right. Whatever V, it is so if W is right. W is an *anchor*, which needs no model, plus the
linear function of the features that balances it, so that no error of V in their span matters.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regretless.features.table.design import Design
from regretless.offline.advantage import fit_advantages
from regretless.offline.bellman import Chain, Following, residuals
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import accumulate
from regretless.offline.sums import System
from regretless.offline.tilt import taken
from regretless.parallel.shards import PerShard, lazy
from regretless.parallel.shards.passes import add
from regretless.regression.evidence import Effects, Regression

# Bias costs coverage where noise only costs width, so critics take less ridge than predicts best.
_UNDERSMOOTHING = 0.3
_MOST_DIFFERENCE_RIDGE = 50.0
_MOST_RIDGE_PAST_PILOT = 1_000.0  # what the pilot cannot see may still matter in the whole log
_FEW = 0.05  # share of rows


class Terms(NamedTuple):
    """Each row's start × V, W × e and W, for one anchor."""

    predictions: np.ndarray
    corrections: np.ndarray
    weights: np.ndarray
    doubt: float  # the value's variance from what the ridge kept from being balanced


@dataclass(frozen=True, eq=False)
class Solution:
    """A critic for one fold, from the other folds."""

    weights: np.ndarray  # of the features: V's, then each anchor's
    unbalanced: np.ndarray  # for each of those, over the square of the other folds' starts
    occupancy: np.ndarray  # of each sparse feature in the other folds
    level: float
    value_range: tuple[float, float]
    has_future: bool
    advantages: tuple[float, Effects] | None = None  # a scale, and A in its units

    def values(self, design: Design) -> np.ndarray:
        return (self.level + design.times(self.weights[0])).clip(*self.value_range)

    def terms(self, part: Following, anchors: list, chances: np.ndarray | None) -> list[Terms]:
        steps, design, values = part.steps, part.design, self.values(part.design)
        errors = residuals(steps, values)
        if self.advantages is not None and chances is not None:
            scale, effects = self.advantages
            advantages = values + scale * effects(design).astype(float)
            advantages = advantages.clip(*self.value_range) - values
            expected = (advantages * chances).sum(axis=0)
            errors = part.ratios * (errors - taken(advantages, steps)) + expected
        errors *= steps.weights
        predictions = steps.start * values
        if not self.has_future:  # the anchor is exact
            return [Terms(predictions, anchor * errors, anchor, 0.0) for anchor in anchors]
        noise, strangers = errors @ errors / max(steps.weights.sum(), 1), self._strangers(part)
        terms = []
        for k, anchor in enumerate(anchors, 1):
            weights = anchor + design.times(self.weights[k])
            if strangers is not None:
                # A state that nothing is known of takes the weight that leads to it.
                passed_on = steps.carry * part.ratios * np.roll(strangers, -1)
                weights = accumulate(np.where(strangers, steps.start, weights), passed_on)
            terms.append(Terms(predictions, weights * errors, weights, noise * self.unbalanced[k]))
        return terms

    def _strangers(self, part: Following) -> np.ndarray | None:
        """The few rows, if the features are a bare table, whose cell no other fold has."""
        if part.design.dense.shape[1] > 1:
            return None
        strangers = part.design.wide @ self.occupancy == 0
        return strangers if strangers.mean() < _FEW else None


class Critic:
    """One policy's V and W for each of the `judged` folds, fitted on all the other folds.

    `terms` gives each shard of those folds a `Terms` for each anchor. `by_action` is a regression
    on the pilot. This class serves the logged policy, and shrinks toward a constant.
    """

    chances: PerShard = None

    def __init__(
        self,
        folds: Folds,
        chain: Chain,
        anchors: list[PerShard],
        judged: list[int],
        by_action: Regression,
    ) -> None:
        self.folds, self.chain, self.anchors, self.by_action = folds, chain, anchors, by_action
        following, level = chain.following, folds.level
        self.ridge, self.values = self._choose_ridge(folds.pilot, by_action.pooled())
        ridge, value_ridge = self._lightened(self.ridge), self._lightened(self._value_ridge())
        sides = [following.shortfall(level), *map(following.imbalance, anchors)]
        equations = folds.by_fold(list, [chain.sums, sides])
        self.solutions: dict[int, Solution] = {}
        for fold in judged:
            sums, (shortfall, *imbalances) = add(*(equations[k] for k in equations if k != fold))
            prior, system = self._prior(fold), System(sums, ridge)
            value_system = system if (ridge == value_ridge).all() else System(sums, value_ridge)
            weights = [value_system.solve(shortfall + value_ridge * prior[0])]
            for imbalance, usual in zip(imbalances, prior[1:], strict=True):
                weights.append(system.solve(imbalance + ridge * usual, transposed=True))
            unbalanced = (weights - prior) ** 2 @ ridge / folds.without(fold).total("starts") ** 2
            facts = abs(sums.wide_diagonal()), level, folds.value_range, folds.has_future
            self.solutions[fold] = self._finish(
                fold, Solution(np.array(weights), unbalanced, *facts)
            )
        solution = lazy(self.solutions.__getitem__, chain.steps.fold)
        self.terms = solution.terms(following, anchors, self.chances)

    def _lightened(self, ridge: np.ndarray) -> np.ndarray:
        most = np.inf if self.folds.pilot is self.folds else _MOST_RIDGE_PAST_PILOT
        return _UNDERSMOOTHING * np.minimum(ridge, most)

    def _value_ridge(self) -> np.ndarray:
        return self.ridge

    def _choose_ridge(self, pilot: Folds, pooled: Regression) -> tuple[np.ndarray, PerShard]:
        """Also the values that it came from, which are fitted on all of the pilot."""
        returns = self.chain.steps.returns(self.folds.level)
        return self._backed_up(pilot, pooled, pooled.fit(returns).ridge, self.folds.level)

    def _backed_up(
        self, pilot: Folds, pooled: Regression, ridge: np.ndarray, prior: PerShard
    ) -> tuple[np.ndarray, PerShard]:
        """The ridge that the evidence favours for backups of first values, less the `prior`."""
        values = self.chain.values(pilot, ridge, prior)
        return pooled.fit(values + self.chain.following.errors(values) - prior).ridge, values

    def _prior(self, fold: int) -> np.ndarray:
        return np.zeros((1 + len(self.anchors), len(self.ridge)))

    def _finish(self, fold: int, solution: Solution) -> Solution:
        return solution


class PolicyCritic(Critic):
    """For another policy. It shrinks toward the `logged` critic, whose ratios add no noise.

    `pairs` gives, for each anchor, the place of the logged critic's that it reduces to.
    """

    def __init__(
        self,
        chain: Chain,
        anchors: list[PerShard],
        judged: list[int],
        chances: PerShard,
        logged: Critic,
        pairs: list[int],
    ) -> None:
        self.chances, self.logged, self.pairs = chances, logged, pairs
        self.action_ridge: np.ndarray | None = None
        super().__init__(logged.folds, chain, anchors, judged, logged.by_action)

    def _choose_ridge(self, pilot: Folds, pooled: Regression) -> tuple[np.ndarray, PerShard]:
        logged = self.logged
        ridge, values = self._backed_up(pilot, pooled, logged.ridge, logged.values)
        # One backup understates a difference that builds up over many steps, so a feature that
        # matters to the logged policy is never switched off.
        return np.minimum(ridge, np.maximum(logged.ridge, _MOST_DIFFERENCE_RIDGE)), values

    def _value_ridge(self) -> np.ndarray:
        # Were V shrunk as much as W, their errors would go together and bias the value.
        return np.minimum(self.ridge, self.logged.ridge)

    def _prior(self, fold: int) -> np.ndarray:
        return self.logged.solutions[fold].weights[[0, *(1 + pair for pair in self.pairs)]]

    def _finish(self, fold: int, solution: Solution) -> Solution:
        """With the model A, which only takes out noise, and so needs no more rows than a pilot."""
        chain, scale = self.chain, self.folds.reward_spread
        errors = lazy(residuals, chain.steps, lazy(solution.values, chain.design))
        others = self.by_action.within(self.folds.without(fold).pilot)
        shared, own = fit_advantages(others, errors / scale, self.action_ridge)
        self.action_ridge = own.dense_ridge
        return replace(solution, advantages=(scale, shared.effects + own.effects))

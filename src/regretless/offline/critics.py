"""Cross-fitted, doubly robust terms of a policy's value.

Whatever the weights W, the value is the mean over starts of

    Σ start × V(s) + Σ W × e,    e = ρ (δ − A(s, a)) + Σₐ π(a | s) A(s, a),

if V is right. Whatever V, it is so if W is right. W is an *anchor*, which needs no model, plus the
linear function of the features that balances it, so that no error of V in their span matters.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from regretless.offline import bellman
from regretless.offline.advantage import fit_advantages
from regretless.offline.bellman import Following, Sums, System
from regretless.offline.steps import FOLDS
from regretless.regression.evidence import Regression

# Bias costs coverage where noise only costs width, so critics take less ridge than predicts best.
_UNDERSMOOTHING = 0.3
_MOST_DIFFERENCE_RIDGE = 50.0


@dataclass(frozen=True, eq=False)
class Terms:
    """Each judged row's start × V, W × e and W, for one anchor."""

    predictions: np.ndarray
    corrections: np.ndarray
    weights: np.ndarray
    doubt: float  # the value's variance from what the ridge kept from being balanced

    @classmethod
    def joined(cls, folds: tuple["Terms", ...]) -> "Terms":
        return cls(
            np.concatenate([fold.predictions for fold in folds]),
            np.concatenate([fold.corrections for fold in folds]),
            np.concatenate([fold.weights for fold in folds]),
            float(np.mean([fold.doubt for fold in folds])),
        )

    @property
    def terms(self) -> np.ndarray:
        return self.predictions + self.corrections


class Critic:
    """One policy's V and W for each fold from `first_fold` on, fitted on all the other folds.

    This class serves the logged policy, and shrinks toward a constant.
    """

    def __init__(
        self, whole: Following, anchors: list[np.ndarray], first_fold: int, by_action: Regression
    ) -> None:
        self.whole, self.anchors, self.by_action = whole, anchors, by_action
        spans = {fold: whole.steps.span(fold, fold + 1) for fold in range(FOLDS)}
        self.spans = {fold: rows for fold, rows in spans.items() if rows.stop > rows.start}
        self.parts = {fold: whole[rows] for fold, rows in self.spans.items()}
        sums = {fold: part.sums() for fold, part in self.parts.items()}
        self.level = bellman.level(whole.steps)
        self.ridge, self.values = self._choose_ridge(reduce(add, sums.values()))
        targets = {
            fold: np.array(
                [self.parts[fold].shortfall(self.level[rows])]
                + [self.parts[fold].imbalance(anchor[rows]) for anchor in anchors]
            )
            for fold, rows in self.spans.items()
        }
        ridge = _UNDERSMOOTHING * self.ridge
        self.weights: dict[int, np.ndarray] = {}  # of the features: V's, then each anchor's
        pieces = []
        for fold in (fold for fold in self.parts if fold >= first_fold):
            others = [other for other in self.parts if other != fold]
            system = System(reduce(add, (sums[other] for other in others)), ridge)
            prior = self._prior(fold)
            value, *balances = reduce(add, (targets[other] for other in others)) + ridge * prior
            solutions = [system.solve(value), *(system.solve(b, transposed=True) for b in balances)]
            self.weights[fold] = np.array(solutions)
            pieces.append(self._terms(fold, (self.weights[fold] - prior) ** 2 @ ridge))
        self.terms = [Terms.joined(folds) for folds in zip(*pieces, strict=True)]

    def _terms(self, fold: int, unbalanced: np.ndarray) -> list[Terms]:
        design, steps = self.parts[fold].design, self.parts[fold].steps
        values, errors = self._errors(fold)
        noise = errors @ errors / max(steps.weights.sum(), 1)
        noise /= (self.whole.steps.start.sum() - steps.start.sum()) ** 2
        terms = []
        for k, anchor in enumerate(self.anchors, 1):
            weights, doubt = anchor[self.spans[fold]], 0.0
            if self.whole.steps.has_future:  # otherwise the anchor is exact
                weights, doubt = (
                    weights + design.times(self.weights[fold][k]),
                    noise * unbalanced[k],
                )
            terms.append(Terms(steps.start * values, weights * errors, weights, doubt))
        return terms

    def _choose_ridge(self, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
        """Also the values that it came from, which are fitted on all folds."""
        pooled = self.by_action.pooled()
        values = self.whole.values(sums, pooled.fit(self.whole.steps.returns()).ridge, self.level)
        return self.whole.choose_ridge(pooled, values, self.level), values

    def _prior(self, fold: int) -> np.ndarray | float:
        return 0.0

    def _errors(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The fold's V and e."""
        part = self.parts[fold]
        values = self.whole.steps.clip(self.level[0] + part.design.times(self.weights[fold][0]))
        return values, part.steps.weights * bellman.residuals(part.steps, values)


class PolicyCritic(Critic):
    """For another policy. It shrinks toward the `logged` critic, whose ratios add no noise.

    `pairs` gives, for each anchor, the place of the logged critic's that it reduces to.
    """

    def __init__(
        self,
        whole: Following,
        anchors: list[np.ndarray],
        first_fold: int,
        chances: np.ndarray,
        logged: Critic,
        pairs: list[int],
    ) -> None:
        self.chances, self.logged, self.pairs = chances, logged, pairs
        self.action_ridge: np.ndarray | None = None
        super().__init__(whole, anchors, first_fold, logged.by_action)

    def _choose_ridge(self, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
        logged = self.logged
        values = self.whole.values(sums, logged.ridge, logged.values)
        ridge = self.whole.choose_ridge(self.by_action.pooled(), values, logged.values)
        # One backup understates a difference that builds up over many steps, so a feature that
        # matters to the logged policy is never switched off.
        return np.minimum(ridge, np.maximum(logged.ridge, _MOST_DIFFERENCE_RIDGE)), values

    def _prior(self, fold: int) -> np.ndarray | float:
        return self.logged.weights[fold][[0, *(1 + pair for pair in self.pairs)]]

    def _errors(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        rows, part = self.spans[fold], self.parts[fold]
        values = self.whole.steps.clip(self.level + self.whole.design.times(self.weights[fold][0]))
        residuals = bellman.residuals(self.whole.steps, values)
        scale = residuals.std() or 1.0  # into float32's range
        others = self.by_action.without(rows)
        shared, own = fit_advantages(others, residuals / scale, self.action_ridge)
        self.action_ridge = own.dense_ridge
        advantages = scale * (shared.effects + own.effects)(part.design).astype(float)
        advantages = self.whole.steps.clip(values[rows] + advantages) - values[rows]
        taken = advantages[part.steps.actions, np.arange(len(part.steps))]
        expected = (advantages * self.chances[:, rows]).sum(axis=0)
        errors = part.ratios * (residuals[rows] - taken) + expected
        return values[rows], part.steps.weights * errors

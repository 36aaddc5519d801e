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

from regretless.features.design import Design
from regretless.offline import bellman
from regretless.offline.advantage import fit_advantages
from regretless.offline.steps import FOLDS, Steps
from regretless.regression.evidence import Regression


@dataclass(frozen=True, eq=False)
class Terms:
    """Each judged row's term and weight, for one anchor."""

    terms: np.ndarray
    weights: np.ndarray
    # What the ridge kept from being balanced, scaled so that its squared length is the variance
    # that this adds to the value.
    unbalanced: np.ndarray


class Critic:
    """One policy's Bellman equations, summed by fold. `policy` is None for the logged one."""

    def __init__(
        self, design: Design, steps: Steps, ratios: np.ndarray, policy: np.ndarray | None = None
    ) -> None:
        self.design, self.steps, self.ratios, self.policy = design, steps, ratios, policy
        spans = [steps.span(fold, fold + 1) for fold in range(FOLDS)]
        self.folds = {
            fold: (rows, design[rows], steps[rows], ratios[rows])
            for fold, rows in enumerate(spans)
            if rows.stop > rows.start
        }
        self.sums = {fold: bellman.Sums.of(*part[1:]) for fold, part in self.folds.items()}

    def choose_ridge(self, regression: Regression, guess: np.ndarray) -> np.ndarray:
        total = reduce(add, self.sums.values())
        values = bellman.fit_values(self.design, self.steps, self.ratios, total, guess)
        return bellman.choose_ridge(regression, self.steps, self.ratios, values)

    def terms(
        self, first_fold: int, anchors: list[np.ndarray], ridge: np.ndarray, by_action: Regression
    ) -> list[Terms]:
        """For the rows from `first_fold` on, each fold by critics fitted on all the others."""
        constant = bellman.level(self.steps)
        targets = {
            fold: np.array(
                [bellman.shortfall(*part, constant)]
                + [bellman.imbalance(*part, anchor[rows]) for anchor in anchors]
            )
            for fold, (rows, *part) in self.folds.items()
        }
        judged = [fold for fold in self.folds if fold >= first_fold]
        pieces: list[list[Terms]] = [[] for _ in anchors]
        for fold in judged:
            rows, design, steps, _ = self.folds[fold]
            others = [other for other in self.folds if other != fold]
            system = bellman.System(reduce(add, (self.sums[other] for other in others)), ridge)
            shortfall, *imbalances = sum(targets[other] for other in others)
            values, errors = self._errors(fold, constant, system.solve(shortfall), by_action)
            starts = self.steps.start.sum() - steps.start.sum()
            noise = np.sqrt(errors @ errors / max(steps.weights.sum(), 1))
            for piece, anchor, imbalance in zip(pieces, anchors, imbalances, strict=True):
                balance = system.solve(imbalance, transposed=True)
                weights = anchor[rows] + design.times(balance)
                unbalanced = noise * np.sqrt(ridge) * balance / starts
                piece.append(Terms(steps.start * values + weights * errors, weights, unbalanced))
        return [
            Terms(
                np.concatenate([part.terms for part in piece]),
                np.concatenate([part.weights for part in piece]),
                np.mean([part.unbalanced for part in piece], axis=0),
            )
            for piece in pieces
        ]

    def _errors(
        self, fold: int, constant: float, weights: np.ndarray, by_action: Regression
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fold's V and e."""
        rows, design, steps, ratios = self.folds[fold]
        if self.policy is None:
            values = constant + design.times(weights)
            return values, steps.weights * bellman.residuals(steps, values)
        values = constant + self.design.times(weights)
        residuals = bellman.residuals(self.steps, values)
        scale = residuals.std() or 1.0  # into float32's range
        shared, own = fit_advantages(by_action.without(rows), residuals / scale)
        expected = ((shared.effects + own.effects)(design) * self.policy[:, rows]).sum(axis=0)
        errors = scale * (ratios * own.residuals[rows] + expected)
        return values[rows], steps.weights * errors

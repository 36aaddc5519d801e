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
from regretless.offline.bellman import Following
from regretless.offline.steps import FOLDS, accumulate
from regretless.offline.sums import Sums, System
from regretless.regression.evidence import Regression

# Bias costs coverage where noise only costs width, so critics take less ridge than predicts best.
_UNDERSMOOTHING = 0.3
_MOST_DIFFERENCE_RIDGE = 50.0
_FEW = 0.05  # share of rows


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
        self.level = whole.steps.level()
        self.ridge, self.values = self._choose_ridge(reduce(add, sums.values()))
        targets = {
            fold: np.array(
                [self.parts[fold].shortfall(self.level[rows])]
                + [self.parts[fold].imbalance(anchor[rows]) for anchor in anchors]
            )
            for fold, rows in self.spans.items()
        }
        ridge, value_ridge = _UNDERSMOOTHING * self.ridge, _UNDERSMOOTHING * self._value_ridge()
        self.weights: dict[int, np.ndarray] = {}  # of the features: V's, then each anchor's
        pieces = []
        for fold in (fold for fold in self.parts if fold >= first_fold):
            others = [other for other in self.parts if other != fold]
            total, prior = reduce(add, (sums[other] for other in others)), self._prior(fold)
            shortfall, *imbalances = reduce(add, (targets[other] for other in others))
            system = System(total, ridge)
            value_system = (
                system if np.array_equal(ridge, value_ridge) else System(total, value_ridge)
            )
            solutions = [value_system.solve(shortfall + value_ridge * prior[0])]
            for imbalance, usual in zip(imbalances, prior[1:], strict=True):
                solutions.append(system.solve(imbalance + ridge * usual, transposed=True))
            self.weights[fold] = np.array(solutions)
            unbalanced = (self.weights[fold] - prior) ** 2 @ ridge
            pieces.append(self._terms(fold, unbalanced, self._strangers(fold, total)))
        self.terms = [Terms.joined(folds) for folds in zip(*pieces, strict=True)]

    def _terms(self, fold: int, unbalanced: np.ndarray, strangers: np.ndarray) -> list[Terms]:
        part = self.parts[fold]
        steps = part.steps
        values, errors = self._errors(fold)
        noise = errors @ errors / max(steps.weights.sum(), 1)
        noise /= (self.whole.steps.start.sum() - steps.start.sum()) ** 2
        terms = []
        for k, anchor in enumerate(self.anchors, 1):
            weights, doubt = anchor[self.spans[fold]], 0.0
            if self.whole.steps.has_future:  # otherwise the anchor is exact
                weights = weights + part.design.times(self.weights[fold][k])
                # A state that nothing is known of takes the weight that leads to it.
                passed_on = steps.carry * part.ratios * np.roll(strangers, -1)
                weights = accumulate(np.where(strangers, steps.start, weights), passed_on)
                doubt = noise * unbalanced[k]
            terms.append(Terms(steps.start * values, weights * errors, weights, doubt))
        return terms

    def _strangers(self, fold: int, others: Sums) -> np.ndarray:
        """The few rows, if the features are a bare table, whose cell no other fold has."""
        design = self.parts[fold].design
        strangers = design.wide @ abs(others.wide_diagonal()) == 0
        return strangers & (design.dense.shape[1] == 1 and strangers.mean() < _FEW)

    def _value_ridge(self) -> np.ndarray:
        return self.ridge

    def _choose_ridge(self, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
        """Also the values that it came from, which are fitted on all folds."""
        pooled = self.by_action.pooled()
        values = self.whole.values(sums, pooled.fit(self.whole.steps.returns()).ridge, self.level)
        return self.whole.choose_ridge(pooled, values, self.level), values

    def _prior(self, fold: int) -> np.ndarray:
        return np.zeros((1 + len(self.anchors), len(self.ridge)))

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

    def _value_ridge(self) -> np.ndarray:
        # Were V shrunk as much as W, their errors would go together and bias the value.
        return np.minimum(self.ridge, self.logged.ridge)

    def _prior(self, fold: int) -> np.ndarray:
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

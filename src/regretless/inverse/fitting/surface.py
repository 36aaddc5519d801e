"""A loss as a function of the reward weights, with its exact first and second derivatives.

With r = θ·φ and the soft values V, the score of a choice is z = ∂ ln π = ∂Q − Σₐ π ∂Q, where

    ∂Q = φ + γ P ∂V,    ∂V = (I − γ P_π)⁻¹ Σₐ π φ,    ∂²V = (I − γ P_π)⁻¹ Σₐ π z zᵀ.

A sum Σ g z needs no ∂V: one transposed solve gives its slope in every reward, whatever the number
of features. So the gradient is exact even where ∂V, which only shapes the steps, is rough.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.inverse.data.features import mixed
from regretless.inverse.fitting.losses import Loss, LossFunction
from regretless.inverse.fitting.soft import SoftPlan, SoftPlanner
from regretless.parallel.threads import summed
from regretless.rows import Csr

EXACT, ROUGH = 1e-10, 1e-2  # relative residuals of linear solves
_CHUNK_ENTRIES = 200_000
# In a large model, ∂V serves as a rough one until the policy has moved this far in the mean.
_MANY_STATES, _DRIFT = 3000, 0.02


class Surface:
    """`features` is (S, A, k) or (S, 1, k), and `counts` is S × A."""

    def __init__(
        self, planner: SoftPlanner, features: np.ndarray, counts: np.ndarray, loss: LossFunction
    ) -> None:
        self.planner, self.features, self.loss = planner, features, loss
        self.seen = np.flatnonzero(counts.any(axis=1))
        self.counts = counts[self.seen]
        pairs = self.seen[:, None] * counts.shape[1] + np.arange(counts.shape[1])
        self.arrivals = planner.mdp.transitions[pairs.reshape(-1)].T

    def with_discount(self, discount: float) -> "Surface":
        other = copy(self)
        other.planner = SoftPlanner(self.planner.mdp, discount)
        return other

    def at(self, weights: np.ndarray, near: "Point | None" = None) -> "Point":
        """What was solved for `near` gives the first guesses."""
        guess = None if near is None else near.plan.values
        if near is not None and near.slopes is not None:
            guess = guess + near.slopes @ (weights - near.weights)
        plan = self.planner.solve(mixed(self.features, weights), guess)
        loss = self.loss(self.counts, plan.log_policy[self.seen], plan.policy[self.seen])
        point = Point(self, weights, plan, loss)
        if near is not None:
            point.slopes, point.basis, point.flow = near.slopes, near.basis, near.flow
            if len(plan.policy) > _MANY_STATES and near.basis is not None:
                drift = np.abs(plan.policy - near.basis).sum() / len(plan.policy)
                point.precision = ROUGH if drift < _DRIFT else np.inf
        return point


@dataclass(eq=False)
class Point:
    """The plan and the loss at some weights. Derivatives are worked out when asked for."""

    surface: Surface
    weights: np.ndarray
    plan: SoftPlan
    loss: Loss
    slopes: np.ndarray | None = None  # ∂V, to within `precision`
    precision: float = np.inf
    basis: np.ndarray | None = None  # the policy that ∂V was solved for
    flow: np.ndarray | None = None  # the gradient's transposed solve, or a guess at it

    @cached_property
    def gradient(self) -> np.ndarray:
        features, policy, seen = self.surface.features, self.plan.policy, self.surface.seen
        slope = self.loss.slope - policy[seen] * self.loss.slope.sum(axis=1, keepdims=True)
        self.flow = self.downstream(slope, self.flow)
        if features.shape[1] == 1:
            return self.flow @ features[:, 0]
        by_reward = policy * self.flow[:, None]
        by_reward[seen] += slope
        return by_reward.reshape(-1) @ features.reshape(policy.size, -1)

    def downstream(self, slope: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        """(I − γ P_πᵀ)⁻¹ γ Pᵀ slope: how Σ slope × Q changes with the reward of each state."""
        arriving = self.surface.arrivals @ slope.reshape(-1, *slope.shape[2:])
        arriving *= self.surface.planner.discount
        return self.plan.system.solve(arriving, tol=EXACT, start=guess, transposed=True)

    def refine(self, precision: float) -> np.ndarray:
        """∂V, at least this precise."""
        if self.slopes is None or self.precision > precision:
            features = self.surface.features
            paid = features[:, 0]
            if features.shape[1] > 1:
                paid = np.einsum("sa,sak->sk", self.plan.policy, features)
            # Constants change no score, and would swamp the residual.
            paid = paid - paid.mean(axis=0)
            self.slopes = self.plan.system.solve(paid, tol=precision, start=self.slopes)
            self.precision = 0.0 if self.plan.system.factorised else precision
            self.basis = self.plan.policy
        return self.slopes

    def scores(self, states: np.ndarray) -> np.ndarray:
        """z, as states × actions × features. It means nothing for actions that are not allowed."""
        planner, slopes, policy = self.surface.planner, self.refine(ROUGH), self.plan.policy
        out = np.empty((len(states), policy.shape[1], slopes.shape[1]))
        features, spare = self.surface.features, np.empty(slopes.shape[1])
        _scores(planner.moves, features, planner.discount, slopes, policy, states, spare, out)
        return out

    def gram(self, states: np.ndarray, weights: np.ndarray, precision: float = ROUGH) -> np.ndarray:
        """Σ w z zᵀ, with w as states × actions."""
        width = self.refine(precision).shape[1]
        entries = weights.shape[1] * max(width, 1)
        chunk = max(_CHUNK_ENTRIES // entries, width)

        def add(first: int, last: int) -> np.ndarray:
            total = np.zeros((width, width))
            for start in range(first, last, chunk):
                part = slice(start, min(start + chunk, last))
                z = self.scores(states[part]).reshape(weights[part].size, width)
                total += z.T @ (z * weights[part].reshape(-1, 1))
            return total

        return summed(add, len(states), cost=entries * (10 + width / 8))

    def axes(
        self, states: np.ndarray, weights: np.ndarray, least: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of `gram`, with ∂V as precise as the least one needs.

        A residual can grow by 1 / (1 − γ) on its way into the scores. Eigenvalues are held
        against the largest, or against `least`.
        """
        fair = max(1e-2 * (1 - self.surface.planner.discount), EXACT)
        sizes, turn = np.linalg.eigh(self.gram(states, weights, min(fair, 1e-4)))
        if self.precision > EXACT and (sizes < 1e-3 * sizes.max(initial=least)).any():
            sizes, turn = np.linalg.eigh(self.gram(states, weights, EXACT))
        return sizes, turn

    def metric(self) -> np.ndarray:
        return self.gram(self.surface.seen, self.loss.metric)

    def hessian(self) -> np.ndarray:
        seen, policy, _ = self.surface.seen, self.plan.policy, self.gradient
        assert self.flow is not None
        weights = policy * self.flow[:, None]
        weights[seen] += self.loss.curvature - policy[seen] * self.loss.slope.sum(
            axis=1, keepdims=True
        )
        return self.gram(np.arange(len(policy)), weights)


@kernel(allocates=False)
def _scores(
    moves: Csr,
    features: np.ndarray,
    discount: float,
    slopes: np.ndarray,
    policy: np.ndarray,
    states: np.ndarray,
    mean: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i, a] = ∂ ln π(a | states[i]) = ∂Q − Σ π ∂Q, with ∂Q = φ + γ P ∂V and ∂V = slopes."""
    data, indices, indptr, _ = moves
    actions, width = policy.shape[1], slopes.shape[1]
    for i, s in enumerate(states):
        for j in range(width):
            mean[j] = 0.0
        for a in range(actions):
            row, own = out[i, a], features[s, a if features.shape[1] > 1 else 0]
            for j in range(width):
                row[j] = own[j]
            for entry in range(indptr[s * actions + a], indptr[s * actions + a + 1]):
                _add(row, discount * data[entry], slopes[indices[entry]])
            _add(mean, policy[s, a], row)
        for a in range(actions):
            _add(out[i, a], -1.0, mean)


@kernel(inline=True, allocates=False)
def _add(target: np.ndarray, scale: float, source: np.ndarray) -> None:
    for j in range(len(target)):
        target[j] += scale * source[j]

"""The logged policy, estimated: a multinomial logit, adjusted in each cell by its own counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from regretless.core.storage import stored
from regretless.features.table.coding import Coding
from regretless.features.table.design import Design, one_hot
from regretless.offline.support import Gaps
from regretless.regression.evidence import Effects
from regretless.regression.groups import choose_ridge, switched_on

_MOST_WORK = 2e8  # rows × features × actions in one step of the fit; larger logs are sampled
_STRENGTHS = np.geomspace(0.1, 1e5, 13)  # of the logit's chances, in rows
_NEVER = 6.0  # an action expected this often in a cell, and never seen, is off there
_OFF = -30.0


@stored("offline.Behaviour")
@dataclass(frozen=True, eq=False)
class Behaviour:
    """`allowed`, here and below, is rows × actions, or None if all are."""

    gaps: Gaps
    logits: Effects

    @classmethod
    def fit(
        cls,
        coding: Coding,
        values: np.ndarray,
        design: Design,
        actions: np.ndarray,
        count: int,
        allowed: np.ndarray | None,
    ) -> Self:
        """On rows whose episodes come shuffled."""
        gaps = Gaps.find(coding, values, actions, count)
        blocked = gaps.blocked(values, allowed)
        some = slice(int(_MOST_WORK / count / design.dense.shape[1]))
        dense = _fit_logit(design[some], actions[some], count, blocked[:, some])
        blocks: list[np.ndarray] = []
        logits = dense.astype(np.float32) @ design.dense.T if design.blocks else np.empty(0)
        for block in design.blocks:
            chances = _softmax(logits.copy(), blocked)
            blocks.append(_fit_cells(block, chances, actions))
            logits += (block @ blocks[-1]).T
        return cls(gaps, Effects(dense, tuple(blocks)))

    def __call__(
        self, values: np.ndarray, design: Design, allowed: np.ndarray | None
    ) -> np.ndarray:
        """Actions × rows."""
        blocked = self.gaps.blocked(values, allowed)
        return design.by_chunk(
            lambda rows, chunk: _softmax(self.logits(chunk), blocked[:, rows]), len(blocked)
        )


def _softmax(logits: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    """Down the columns, in place, over the actions that are not blocked."""
    logits -= blocked * np.float32(1e9)
    logits -= logits.max(axis=0)
    np.exp(np.maximum(logits, -50, out=logits), out=logits)  # less would be denormal, and slow
    logits *= ~blocked
    logits /= logits.sum(axis=0)
    return logits


def _fit_logit(design: Design, actions: np.ndarray, count: int, blocked: np.ndarray) -> np.ndarray:
    from scipy import optimize  # slow to load, and a policy in service needs none of it

    dense, rows = design.dense, np.arange(len(design))
    rates = (np.bincount(actions, minlength=count) + 0.5) / (len(rows) + 0.5 * count)
    spreads = rates * (1 - rates) + 1e-9
    gram = design.dense_cross(rows, np.ones(len(rows)))
    # Near the base rates the logit is a linear fit to these scaled indicators, of variance 1.
    moments = design.sparse_cross(one_hot(actions, count)) - rates[:, None] * gram[0]
    moments /= np.sqrt(spreads)[:, None]
    total = len(rows) * count
    ridge = spreads.mean() * choose_ridge(design, gram[None], moments, total, total, True)
    # The linear fit leaves no noise where choices are certain, and the logit must stay finite.
    on = switched_on(gram[None], ridge / spreads.mean())
    dense, gram, ridge = dense.take(on, axis=1), gram[on][:, on], np.maximum(ridge[on], 1e-2)

    # Coordinates in which the curvature at the base rates is the identity.
    root = ridge**-0.5
    curvatures, axes = np.linalg.eigh(gram * root * root[:, None])
    axes = axes.T * root
    stretch = (spreads[:, None] * curvatures.clip(0) + 1) ** -0.5
    base = np.zeros((count, len(gram)))
    base[:, 0] = np.log(rates)

    def change(point: np.ndarray) -> np.ndarray:
        return (point.reshape(stretch.shape) * stretch) @ axes

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        moved = change(point)
        chances = _softmax((base + moved).astype(np.float32) @ dense.T, blocked)
        misfit = -np.log(chances[actions, rows].clip(1e-30), dtype=float).sum()
        chances[actions, rows] -= 1
        slope = chances @ dense + ridge * moved
        return misfit + (ridge * moved**2).sum() / 2, (slope @ axes.T * stretch).ravel()

    # Stop when a step gains far less than the half a nat that each weight gains from noise.
    options = {"maxiter": 60, "ftol": 2e-3 * base.size / len(rows), "gtol": 0.02}
    found = optimize.minimize(
        loss, np.zeros(base.size), jac=True, method="L-BFGS-B", options=options
    )
    weights = np.zeros((count, design.dense.shape[1]))
    weights[:, on] = base + change(found.x)
    return weights


def _fit_cells(block: sparse.csr_array, chances: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """ln of the factors that turn each cell's chances into the mean of a Dirichlet posterior."""
    present = (block != 0).astype(np.float32)
    seen = (present.T @ one_hot(actions, len(chances))).toarray()
    expected = (present.T @ chances.T).astype(float) + 1e-30
    rows, hit = seen.sum(axis=1, keepdims=True), seen > 0
    prior = expected / expected.sum(axis=1, keepdims=True)

    def likelihood(strength: float) -> float:
        shapes = strength * prior[hit]
        within = gammaln(seen[hit] + shapes) - gammaln(shapes)
        return float(within.sum() - (gammaln(rows + strength) - gammaln(strength)).sum())

    strength = max(_STRENGTHS, key=likelihood)
    factors = np.log((seen / prior + strength) / (rows + strength))
    overlap = block.nnz / block.shape[0]
    if overlap > 1:  # a user's sparse features: each column takes its share of the blame
        return factors / overlap * np.sign(block.sum(axis=0))[:, None]
    return np.where(~hit & (expected > _NEVER), _OFF, factors)

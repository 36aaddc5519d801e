"""A multinomial logit of the logged actions, adjusted in each cell by that cell's own counts."""

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from regretless.compiled.functions import exponentiate
from regretless.compiled.kernel import kernel
from regretless.features.table.design import Design, one_hot
from regretless.models.linear.effects import Effects
from regretless.models.linear.ridge import DenseSums, choose_ridge, switched_on

_MOST_WORK = 2e8  # rows × features × actions in one step of the fit; larger logs are sampled
_STRENGTHS = np.geomspace(0.1, 1e5, 13)  # of the logit's chances, in rows
_NEVER = 6.0  # an action expected this often in a cell, and never seen, is off there
_OFF = -30.0


def fit_logit(design: Design, actions: np.ndarray, count: int, blocked: np.ndarray) -> Effects:
    """`blocked`, rows × actions, marks the actions that a row cannot have taken."""
    some = slice(None, None, 1 + int(design.dense.size * count / _MOST_WORK))
    logits = Effects(_fit_dense(design[some], actions[some], count, blocked[some]))
    for block in design.blocks:
        factors = _fit_cells(block.matrix, softmax(logits(design), blocked), actions)
        logits = Effects(logits.dense, (*logits.blocks, factors))
    return logits


def softmax(logits: np.ndarray, blocked: np.ndarray, least: float = 0.0) -> np.ndarray:
    """Along each row, in place. Each action that is not blocked gets at least `least`."""
    if logits.shape != blocked.shape:
        raise ValueError("the logits do not fit these actions")
    softmax_rows(logits, blocked, least)
    return logits


@kernel
def softmax_rows(logits: np.ndarray, blocked: np.ndarray, least: float) -> None:
    for i in range(len(logits)):
        top = np.float32(-np.inf)
        for a in range(logits.shape[1]):
            top = top if blocked[i, a] else max(top, logits[i, a])
        # Less than −50 would give denormal numbers, which are slow.
        for a in range(logits.shape[1]):
            logits[i, a] = min(max(logits[i, a] - top, np.float32(-50)), np.float32(0))
    odds = logits
    exponentiate(odds.reshape(odds.size))
    for i in range(len(odds)):
        total = 0.0
        for a in range(odds.shape[1]):
            total += 0.0 if blocked[i, a] else odds[i, a]
        for a in range(odds.shape[1]):
            odds[i, a] = 0 if blocked[i, a] else max(odds[i, a] / total, least)


def _fit_dense(design: Design, actions: np.ndarray, count: int, blocked: np.ndarray) -> np.ndarray:
    from scipy import optimize  # slow to load, and a policy in service needs none of it

    design, rows = Design(np.ascontiguousarray(design.dense), design.layout), np.arange(len(design))
    rates = (np.bincount(actions, minlength=count) + 0.5) / (len(rows) + 0.5 * count)
    spreads = rates * (1 - rates) + 1e-9
    gram = design.dense_cross(rows, np.ones(len(rows)))
    # Near the base rates the logit is a linear fit to these scaled indicators, of variance 1.
    moments = design.sparse_cross(one_hot(actions, count)) - rates[:, None] * gram[0]
    moments /= np.sqrt(spreads)[:, None]
    total = len(rows) * count
    ridge = spreads.mean() * choose_ridge(
        DenseSums(design.layout, gram[None], moments, total), total, True
    )
    # The linear fit leaves no noise where choices are certain, and the logit must stay finite.
    on = switched_on(gram[None], ridge / spreads.mean())
    dense, gram, ridge = design.dense.take(on, axis=1), gram[on][:, on], np.maximum(ridge[on], 1e-2)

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
        chances = softmax(dense @ (base + moved).astype(np.float32).T, blocked)
        misfit = -np.log(chances[rows, actions].clip(1e-30), dtype=float).sum()
        chances[rows, actions] -= 1
        slope = chances.T @ dense + ridge * moved
        return misfit + (ridge * moved**2).sum() / 2, (slope @ axes.T * stretch).ravel()

    blocked = np.ascontiguousarray(blocked)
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
    seen = (present.T @ one_hot(actions, chances.shape[1])).toarray()
    expected = (present.T @ chances).astype(float) + 1e-30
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

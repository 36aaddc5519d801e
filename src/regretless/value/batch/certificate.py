"""A proven limit on how far any weights are from a batch's fixed point θ̂.

With e = b − Aθ and G = Σ φφᵀ, the values differ by ‖θ − θ̂‖_G ≤ √(eᵀG⁻¹e) / margin, where the margin
is the least singular value of G^-½ A G^-½. The plain residual ‖e‖ can be far too small.
"""

import numpy as np

from regretless.core.linear_system import solve
from regretless.rows.outer import add_outer
from regretless.rows.products import fingerprints
from regretless.rows.transitions import Transitions
from regretless.value.batch.equations import BellmanEquations
from regretless.value.batch.fixed_point import Scaled

_WIDEST_MATRIX = 2048
_NEGLIGIBLE = 1e-12


def certify(
    data: Transitions, weights: np.ndarray, discount: float, trace_decay: float, ridge: float
) -> float:
    """The limit on the values' error relative to their size, or infinity if none can be proven."""
    equations = BellmanEquations(data, discount, trace_decay=trace_decay)
    target, squares = equations.moments()
    scaled = Scaled(squares, ridge)
    residual = scaled.equations(target - equations.product(weights) - ridge * weights)
    if not residual.any():
        return 0.0
    distance = _by_matrices if data.width <= _WIDEST_MATRIX else _by_counting
    size = equations.value_norms(weights)[0]
    return float(distance(equations, scaled, residual) / size) if size else np.inf


def _by_matrices(equations: BellmanEquations, scaled: Scaled, residual: np.ndarray) -> float:
    """Work the margin out. Directions that the features do not span have no values to get wrong."""
    data, gram = equations.data, np.zeros((1, equations.size, 1, equations.size))
    ones, groups = np.ones(len(data)), equations.actions
    add_outer(gram, data.rows, data.rows, ones, groups, groups, np.arange(len(data)))
    sizes, axes = np.linalg.eigh(scaled.matrix(gram[0, :, 0]))
    spanned = sizes > _NEGLIGIBLE * sizes[-1]
    whiten = axes[:, spanned] / np.sqrt(sizes[spanned])
    whitened = whiten.T @ scaled.matrix(equations.matrix()) @ whiten
    margin = np.linalg.svd(whitened, compute_uv=False)[-1]
    return float(np.linalg.norm(residual @ whiten) / margin) if margin > _NEGLIGIBLE else np.inf


def _by_counting(equations: BellmanEquations, scaled: Scaled, residual: np.ndarray) -> float:
    """If no state comes next more than k times as often as it comes first, margin ≥ 1 − γ√k."""
    data = equations.data
    if equations.trace_decay or (data.ratios is not None and (data.ratios != 1).any()):
        return np.inf
    ahead = fingerprints(data.next_rows, 0, len(data))[~data.terminated]
    prints = np.concatenate([fingerprints(data.rows, 0, len(data)), ahead])
    states, codes = np.unique(prints, return_inverse=True)
    first, then = (
        np.bincount(part, minlength=len(states)) for part in np.split(codes, [len(data)])
    )
    margin = 1 - equations.discount * np.sqrt((then / first).max()) if first.all() else 0.0
    if margin <= 0:
        return np.inf
    gram = BellmanEquations(data, 0.0)

    def product(x: np.ndarray) -> np.ndarray:
        return scaled.equations(gram.product(scaled.weights(x))) + scaled.ridge * x

    solution = solve(product, residual, tol=1e-6)
    return float(np.sqrt(abs(residual @ solution.x)) / margin) if solution.converged else np.inf

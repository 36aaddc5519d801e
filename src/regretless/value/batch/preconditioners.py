"""Approximate inverses of A, in coordinates where each column of features has length 1."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from regretless.core.linear_system import Product, factor
from regretless.rows import Dense
from regretless.value.batch.equations import BellmanEquations

# Added to the diagonal, this ridge is too small to matter and keeps collinear features solvable.
SHIFT = 1e-11

_MOST_ENTRIES = 10_000_000
_MOST_FILL = 30_000_000


def sampled(
    equations: BellmanEquations,
    count: int,
    squares: np.ndarray,
    rescale: Callable[[np.ndarray], np.ndarray],
) -> Product | None:
    """The LU of A as `count` rows estimate it; in single precision, if that can resolve it."""
    total, live = len(equations.data), squares > 0
    count = min(count, total)
    # The sample sets the speed and not the answer, so it needs no seed from the user.
    picks = np.sort(np.random.default_rng(0).choice(total, count, replace=False))
    attempts = [(np.float32, 1e-7), (np.float64, 0.0)]
    if live.any() and not 1e-25 < squares[live].min() <= squares.max() < 1e25:
        del attempts[0]
    for dtype, negligible in attempts:
        sums, seen = equations.sample(picks, dtype)
        sums = np.multiply(sums, total / count, dtype=np.float64)
        # A rare column that the sample all but missed gets its exact diagonal.
        seen *= total / count
        sums.flat[:: len(sums) + 1] += np.where(seen < squares / 2, squares - seen, 0)
        matrix = rescale(sums)
        matrix.flat[:: len(matrix) + 1] += SHIFT
        if len(matrix) and (inverse := factor(matrix, negligible=negligible)):
            return inverse
    return None


def factored(
    equations: BellmanEquations, live: np.ndarray, scales: np.ndarray, ridge: np.ndarray
) -> Product | None:
    """The sparse LU of A, or None if it would be large.

    Plain iteration is slow where information travels slowly, as on a long chain or a grid of
    tiles. Those are the very cases in which the factors stay sparse.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    sums = None
    if not isinstance(equations.data.rows, Dense):
        sums = equations.sparse_matrix(_MOST_ENTRIES)
    if sums is None:
        return None
    units = sparse.diags_array(scales)
    matrix = units @ sums.tocsr()[live][:, live] @ units + sparse.diags_array(ridge + SHIFT)
    pattern = (abs(matrix) + abs(matrix.T) + sparse.eye_array(len(live))).tocsr()
    places = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    reach = places - np.minimum.reduceat(places[pattern.indices], pattern.indptr[:-1])
    if reach.sum() > _MOST_FILL:  # the envelope, which a good ordering does not exceed
        return None
    try:
        return splu(matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01).solve
    except RuntimeError:  # exactly singular
        return None

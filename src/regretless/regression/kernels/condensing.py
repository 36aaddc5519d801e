"""Cut a long batch down to a square one with the same least-squares problem, by Cholesky.

That is several times as fast as QR, but squares the condition. So columns that nearly repeat others
are first replaced by what is new in them, as in CholeskyQR2 (Fukaya et al. 2014). A batch that is
still ill conditioned is left as it is.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from regretless.regression.kernels.gram import gram_sums
from regretless.rows import Dense, Rows, as_matrix
from regretless.rows.products import row_cost

_WELL_CONDITIONED = 1e4  # of XᵀX with a unit diagonal: forming it then keeps twelve digits
_LARGEST_MULTIPLE = 1e3  # of one column that is taken from another, as rounding grows with it
_SHORTEST = 1e-100  # column whose remainder can be squared
# Squared lengths of the remainder of a column of length 1.
_UNRESOLVED = 1e-14  # lost in the rounding of XᵀX
_NEGLIGIBLE = 1e-17  # so short that rounding its square does no more harm than rounding X
_FLOOR = 1e-28  # added to keep XᵀX positive; about the error of QR


class _Remainders(NamedTuple):
    """Z is X with its `weak` columns replaced by X `mixtures`. They were Z `recipes`."""

    weak: np.ndarray
    mixtures: np.ndarray
    recipes: np.ndarray

    def restored(self, matrix: np.ndarray) -> np.ndarray:
        """Turn columns of Z into those of X."""
        result = matrix.copy()
        result[:, self.weak] = matrix @ self.recipes
        return result


def condensed(rows: Rows, targets: np.ndarray) -> tuple[np.ndarray | sparse.csr_array, np.ndarray]:
    """A matrix and targets with the same XᵀX and Xᵀy: a few rows, or else all that were given."""
    matrix, (count, width) = as_matrix(rows), rows.shape
    if count < max(1000, 16 * width) or not _is_cheap(rows, 0):
        return matrix, targets
    remainders = _unchanged(width)
    if isinstance(rows, Dense):
        sample = slice(None, None, max(8, count // (8 * width)))
        gram = gram_sums(matrix[sample].copy(), targets[sample].copy(), *remainders[:2])[0]
        remainders = _remainders(gram, 1e-3)
    with np.errstate(over="ignore", invalid="ignore"):  # a sample can mislead by any amount
        for last in (False, True):
            sums, moments = gram_sums(matrix, targets, *remainders[:2])
            gram = remainders.restored(remainders.restored(sums).T)
            lengths = np.sqrt(abs(gram.diagonal()))
            faint = ~(lengths >= _SHORTEST)
            if faint.any() and abs(matrix[:, faint]).max():
                break
            if short := _factored(sums, moments, lengths, remainders):
                return short
            if last or not np.isfinite(gram).all():
                break
            remainders = _remainders(gram, 3e-2)
            if not _is_cheap(rows, len(remainders.weak)):
                break
    return matrix, targets


def _is_cheap(rows: Rows, filled: int) -> bool:
    """Whether XᵀX costs less than QR, once this many columns have been filled in."""
    return isinstance(rows, Dense) or row_cost(rows) + filled < rows.shape[1] / 8


def _unchanged(width: int) -> _Remainders:
    return _Remainders(np.zeros(0, np.int64), np.zeros((width, 0)), np.zeros((width, 0)))


def _remainders(gram: np.ndarray, share: float) -> _Remainders:
    """A column is weak if, without the stronger ones, its square is below `share` of the norm."""
    scaled, lengths = _with_unit_diagonal(gram)
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=_UNRESOLVED)
    pivots = factor.diagonal()[:rank]
    strong = int(np.count_nonzero(pivots**2 >= min(0.5, share * lapack.dlange("1", scaled))))
    if strong == len(gram):
        return _unchanged(strong)
    recipes = np.eye(len(gram))[:, strong:]
    recipes[:rank] = np.triu(factor[:rank, strong:], -strong)
    # Strong columns stay as they are, so a weak one is made of them, not of their remainders.
    recipes[:strong] = lapack.dtrtrs(factor[:strong, :strong], recipes[:strong])[0]
    recipes[strong:rank] /= pivots[strong:, None]
    among_weak = lapack.dtrtri(recipes[strong:])[0]
    mixtures = np.vstack([-recipes[:strong] @ among_weak, among_weak])
    weak, places = order[strong:].astype(np.int64) - 1, np.argsort(order)
    units = lengths[weak] / lengths[:, None]
    return _Remainders(weak, mixtures[places] * units, recipes[places] * units)


def _factored(
    sums: np.ndarray, moments: np.ndarray, lengths: np.ndarray, remainders: _Remainders
) -> tuple[np.ndarray, np.ndarray] | None:
    """The short batch from ZᵀZ, Zᵀy and the lengths of X's columns, if it is safe."""
    weak, mixtures, _ = remainders
    if not (abs(mixtures) * lengths[:, None] <= _LARGEST_MULTIPLE * lengths[weak]).all():
        return None
    scaled = _with_unit_diagonal(sums + np.diag(_NEGLIGIBLE * lengths**2))[0]
    scaled.flat[:: len(scaled) + 1] -= lapack.dlange("1", scaled) / _WELL_CONDITIONED
    if not np.isfinite(scaled).all() or lapack.dpotrf(scaled)[1]:
        return None
    triangle, failed = lapack.dpotrf(sums + np.diag(_FLOOR * lengths**2 + (lengths == 0)))
    if failed:
        return None
    square = remainders.restored(triangle * (lengths > 0))
    return square, lapack.dtrtrs(triangle, moments, trans=1)[0]


def _with_unit_diagonal(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also the lengths that were divided out. An empty column is made a strong one."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    scaled = gram / lengths / lengths[:, None]
    scaled.flat[:: len(scaled) + 1] = 1
    return scaled, lengths

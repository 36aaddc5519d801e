"""Which rows to label next."""

from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import maxabs_scale

from regretless.labelling.models import Pool

Points: TypeAlias = sparse.csr_array  # or a dense array

_OPENING = 10
_FAR_TURN = 3
_CLUSTERED = 4000


class CandidatePoints:
    """The candidates as points, each column scaled by its range, and their distances from the rows
    already picked. A pool that is not all numbers, such as text, has no distances."""

    def __init__(self, candidates: Pool, nearest: np.ndarray) -> None:
        self.points: Points = None if candidates is None else _scaled(candidates)
        self.nearest = nearest
        if self.points is not None:
            self.squares = np.asarray((self.points * self.points).sum(axis=1)).ravel()

    def distances(self, centres: Points) -> np.ndarray:
        """Squared, from each of a few points to each candidate."""
        centres = centres.toarray() if sparse.issparse(centres) else centres
        return self.squares - 2 * (self.points @ centres.T).T + (centres**2).sum(axis=1)[:, None]

    def reorder(self, order: np.ndarray, nearest: np.ndarray) -> None:
        """Follow a shuffle of the candidates, given their distances in the new order."""
        self.nearest = nearest
        if self.points is not None:
            self.points, self.squares = self.points[order], self.squares[order]

    def visit(self, places: np.ndarray) -> None:
        for first in range(0, len(places) * (self.points is not None), 32):
            closest = self.distances(self.points[places[first : first + 32]]).min(axis=0)
            np.minimum(self.nearest, closest, out=self.nearest)

    def typical(self, seed: int) -> np.ndarray:
        """The candidates at the middles of a few clusters: each next the one that covers most."""
        if self.points is None or self.points.shape[0] < 4 * _OPENING:
            return np.empty(0, np.int64)
        means = MiniBatchKMeans(_OPENING, n_init=3, random_state=seed % 2**32)
        means.fit(self.points[:_CLUSTERED])
        distances = self.distances(means.cluster_centers_)
        covered, order = distances.max(axis=0), []
        for _ in range(_OPENING):
            order.append(np.minimum(distances, covered).sum(axis=1).argmin())
            covered = np.minimum(covered, distances[order[-1]])
        return distances[order].argmin(axis=1)


def pick(
    places: CandidatePoints, margins: np.ndarray, free: np.ndarray, count: int, opening: np.ndarray
) -> np.ndarray:
    """Active sampling: the `opening`, then the rows of least margin, but each third the farthest.

    Margins alone never find a group that the classifier is sure of and wrong about. Ties go to the
    far rows, and then by the candidates' order, which is random. `free` is left as it is.
    """
    free, turn = free.copy(), len(free) - int(free.sum())
    picked = np.array(list(dict.fromkeys(opening[free[opening]].tolist()))[:count], np.int64)
    free[picked] = False
    places.visit(picked)
    turn, left = turn + len(picked), count - len(picked)
    far = (turn + left) // _FAR_TURN - turn // _FAR_TURN
    open_places = np.flatnonzero(free)
    order = np.lexsort((-places.nearest[open_places], margins[open_places]))
    flat = left and margins[open_places].min() == margins[open_places].max()
    doubtful = open_places[order[: 0 if flat else left - far]]
    free[doubtful] = False
    places.visit(doubtful)
    remote = np.empty(left - len(doubtful), np.int64)
    for k in range(len(remote)):
        remote[k] = np.where(free, places.nearest, -np.inf).argmax()
        free[remote[k]] = False
        places.visit(remote[k : k + 1])
    return np.concatenate((picked, doubtful, remote))


def _scaled(rows: Pool) -> Points | None:
    if sparse.issparse(rows):
        points = sparse.csr_array(rows, dtype=np.float64)
        points = points[:, np.unique(points.indices)]
        if not points.shape[1] or not np.isfinite(points.data).all():
            return None
        # k-means takes only 32-bit indices.
        parts = points.data, points.indices.astype(np.int32), points.indptr.astype(np.int32)
        points = sparse.csr_array(parts, shape=points.shape)
        return maxabs_scale(points)
    try:
        points = np.array(rows, np.float64).reshape(len(rows), -1)
    except (TypeError, ValueError):
        return None
    known = np.isfinite(points)
    points = np.where(known, points, 0.0)
    points = np.where(known, points - points.sum(axis=0) / np.maximum(known.sum(axis=0), 1), 0.0)
    spans = np.ptp(points, axis=0)
    return points / np.where(spans > 0, spans, 1.0)

"""A few paths whose losses tell those of all paths: a 2-barycentric spanner.

Every path is a sum of these with coefficients within ±2 (Awerbuch and Kleinberg 2004).
"""

import numpy as np
from scipy.linalg import blas

from regretless.bandits.paths.graph import Graph
from regretless.core.errors import InputError

_MOST_CELLS = 2**23


def spanner(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices of basis paths × edges: the paths, as 0 and 1, and their duals.

    A path's sum over row j of the duals is its coefficient of basis path j.
    """
    nodes, edges, starts = len(graph.names), graph.edges, graph.starts
    if (edges - nodes + 2) * edges > _MOST_CELLS:
        raise InputError(
            f"a basis of {edges - nodes + 2:,} paths over {edges:,} edges is over the limit of "
            f'{_MOST_CELLS:,} entries; use method="adaptive"'
        )
    # A path is known by where it turns off the nodes' first edges, and any one edge of the source.
    known = np.ones(edges, bool)
    known[starts[1 : nodes - 1]] = False
    entry = np.zeros(nodes, np.int64)
    entry[graph.heads] = np.arange(edges)
    paths = np.zeros((known.sum(), edges))
    for path, edge in zip(paths, np.flatnonzero(known), strict=True):
        path[edge], node = 1.0, graph.tails[edge]
        while node:
            path[entry[node]], node = 1.0, graph.tails[entry[node]]
        node = graph.heads[edge]
        while node < nodes - 1:
            path[starts[node]], node = 1.0, graph.heads[starts[node]]
    duals = np.zeros_like(paths)
    duals[:, known] = np.linalg.inv(paths[:, known]).T
    while any([_swap(graph, paths, duals, row) for row in range(len(paths))]):  # noqa: C419
        pass
    return paths, duals


def _swap(graph: Graph, paths: np.ndarray, duals: np.ndarray, row: int) -> bool:
    """Put in any path whose coefficient of this one is beyond ±2. That doubles the determinant."""
    for sign in (1, -1):
        path = graph.shortest(sign * duals[row])
        if abs(duals[row, path].sum()) > 2 + 1e-6:
            coefficients = duals[:, path].sum(axis=1)
            dual = duals[row] / coefficients[row]
            blas.dger(-1.0, dual, coefficients, a=duals.T, overwrite_a=True)
            duals[row], paths[row] = dual, 0.0
            paths[row, path] = 1.0
            return True
    return False

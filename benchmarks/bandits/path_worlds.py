"""Graphs and losses for the online shortest path.

The ladder is the paper's own test, lengthened to 67 pairs of edges and so 1.5 × 10²⁰ paths. One
edge of each pair loses U(0, 1) and the other U(0.32, 1). At a switch the better one is drawn anew.
The grid has 36 × 36 nodes and 1.1 × 10²⁰ paths, and each edge loses 1 with a chance of its own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from regretless.bandits import ShortestPath

SETTINGS: dict[str, dict[str, Any]] = {
    "edges": {},
    "total": {"feedback": "total"},
    "a tenth asked": {"queries": 0.1},
    "3 switches": {"switches": 3},
}
_PART = 5000


def ladder(pairs: int) -> tuple[list[Any], Any, Any]:
    return [(node, node + 1) for node in range(pairs) for _ in range(2)], 0, pairs


def grid(side: int) -> tuple[list[Any], Any, Any]:
    down = [((i, j), (i + 1, j)) for i in range(side - 1) for j in range(side)]
    return down + [(u[::-1], v[::-1]) for u, v in down], (0, 0), (side - 1, side - 1)


def stretch(world: str, edges: int, rounds: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Losses of one distribution, a part at a time."""
    means, floors = rng.random(edges), rng.permuted([[0, 0.32]] * (edges // 2), axis=1).ravel()
    for first in range(0, rounds, _PART):
        draws = rng.random((min(_PART, rounds - first), edges))
        yield floors + (1 - floors) * draws if world == "ladder" else 1.0 * (draws < means)


def regret(router: ShortestPath, world: str, rounds: int, switches: int, seed: int) -> np.ndarray:
    """Of the learner and of uniform paths, against each stretch's best path in hindsight."""
    rng, uniform, lost = np.random.default_rng(seed), router.probabilities(), np.zeros(2)
    for _ in range(switches + 1):
        sums = np.zeros(len(uniform))
        for losses in stretch(world, len(uniform), rounds // (switches + 1), rng):
            lost[0] += router.simulate(losses).sum()
            sums += losses.sum(axis=0)
        lost += np.array([0, sums @ uniform]) - sums[router.shortest(sums)].sum()
    return lost

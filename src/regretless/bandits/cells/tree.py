"""UCT on the tuner's tree of cells, which is cut finer where it is played.

UCT alone judges a half by its mean, and so can miss a narrow peak in a poor half for good. Here the
cells of one depth, the front, compete directly as UCBC's bins do, and UCT descends from the winner.
The front moves down as the rounds grow.

The tuner keeps every trial. A bandit plays millions of rounds, so a leaf is halved without its
past, once it has had √t plays: there are at most about 2√T leaves after T rounds.
"""

import math

import numpy as np

from regretless.bandits.cells.points import draw_point
from regretless.compiled.kernel import kernel
from regretless.core.schema import expect
from regretless.tune.search import cells, cube
from regretless.tune.search.cells import AXIS, CHILD, COUNT, CUT, MEAN, PARENT, PENDING, SQUARES
from regretless.tune.search.tree import with_room

_OPTIMISM = math.sqrt(2)
_FEWEST_PLAYS = 4
_NARROWEST = 2.0**-30
_FIRST_DEPTH, _LAST_DEPTH = 2, 10
_MOST_NODES = 2**26


@kernel
def _winner(links: np.ndarray, sums: np.ndarray, front: np.ndarray, first: int) -> int:
    """The cell of least mean − deviation × √(2 ln(t / visits) / visits); ties from `first`."""
    whole, best, least = cells.whole_variance(links, sums), front[first], np.inf
    rounds = links[0, COUNT] + links[0, PENDING]
    for turn in range(len(front)):
        node = front[turn + first - len(front) * (turn + first >= len(front))]
        visits = links[node, COUNT] + links[node, PENDING]
        if not visits:
            return node
        variance = max(sums[node, SQUARES] / max(links[node, COUNT], 1), whole)
        bound = sums[node, MEAN] - math.sqrt(2 * variance * math.log(rounds / visits) / visits)
        if bound < least:
            best, least = node, bound
    return best


@kernel
def choose(
    record: np.ndarray,
    links: np.ndarray,
    sums: np.ndarray,
    grid: np.ndarray,
    front: np.ndarray,
    point: np.ndarray,
) -> tuple[int, float, float]:
    """Write a point of the leaf that is reached. Return the leaf, the density and its mean."""
    state = record[0]
    ties = cube.stream(state.seed, state.draws)
    start = _winner(links, sums, front, int(cube.uniform(ties) * len(front)))
    leaf = cells.descend(links, sums, _OPTIMISM, False, 0.0, ties, start)
    density = draw_point(state, cells.box(links, sums, grid, leaf), point)
    cells.mark(links, sums, grid, point.reshape(1, len(point)), 1)
    return leaf, density, -sums[leaf, MEAN]


@kernel
def halve(
    record: np.ndarray, links: np.ndarray, sums: np.ndarray, grid: np.ndarray, leaf: int
) -> None:
    state, corners = record[0], cells.box(links, sums, grid, leaf)
    axis = cells.widest_of(corners)
    if corners[1, axis] - corners[0, axis] > _NARROWEST and state.size + 2 <= len(links):
        sums[leaf, CUT] = (corners[0, axis] + corners[1, axis]) / 2
        for child in range(state.size, state.size + 2):
            links[child, PARENT], sums[child, MEAN] = leaf, sums[leaf, MEAN]
        links[leaf, AXIS], links[leaf, CHILD] = axis, state.size
        state.size += 2


@kernel
def learn(
    record: np.ndarray,
    links: np.ndarray,
    sums: np.ndarray,
    grid: np.ndarray,
    point: np.ndarray,
    reward: float,
) -> bool:
    """Count the reward in each cell that holds the point. Return whether `tend` is due."""
    state, node = record[0], 0
    state.learned += 1
    while True:
        cells.count_in(links, sums, node, -reward)
        links[node, PENDING] = max(links[node, PENDING] - 1, 0)
        if not links[node, CHILD]:
            break
        node = cells.child_of(links, sums, grid, node, point)
    if links[node, COUNT] >= max(_FEWEST_PLAYS, math.sqrt(state.learned)):
        halve(record, links, sums, grid, node)
    return state.size + 2 > len(links) or state.learned >= state.due


class ZoomingTree:
    """The front has about 2 t^¼ cells on a line, and 2 t^(1/3) in a box."""

    links: np.ndarray
    sums: np.ndarray

    def __init__(self, record: np.ndarray, width: int) -> None:
        self.record, self.state, self.grid = record, record[0], np.zeros((width, 4))
        self.state["size"], self.growth = 1, 16 if width == 1 else 8
        self.make_room()
        self._tend()

    def choose(self, point: np.ndarray) -> tuple[int, float, float]:
        return choose(self.record, self.links, self.sums, self.grid, self.front, point)

    def learn(self, point: np.ndarray, reward: float) -> None:
        if learn(self.record, self.links, self.sums, self.grid, point, reward):
            self._tend()

    def _tend(self) -> None:
        """Find the front, making any cells that it lacks, and leave room for one more cut."""
        depth, due = _FIRST_DEPTH, 2 * self.growth
        while due <= self.state["learned"]:
            depth, due = min(depth + 1, _LAST_DEPTH), due * self.growth
        rows, front = int(self.state["size"]) + 2 ** (depth + 1) + 2, np.zeros(1, np.int64)
        self.links, self.sums = with_room(self.links, rows), with_room(self.sums, rows)
        for _ in range(depth):
            for leaf in front[self.links[front, CHILD] == 0]:
                halve(self.record, self.links, self.sums, self.grid, leaf)
            front = (self.links[front, CHILD][:, None] + np.arange(2)).ravel()
        self.front, self.state["due"] = front, due

    def best(self) -> np.ndarray:
        plays, means = self.links[self.front, COUNT], self.sums[self.front, MEAN]
        doubt = np.sqrt(cells.whole_variance(self.links, self.sums) / (plays + 1e-9))
        node = self.front[(means + 3 * doubt).argmin()]
        while (child := self.links[node, CHILD]) and self.links[child : child + 2, COUNT].any():
            node = child + self.links[child : child + 2, COUNT].argmax()
        return cells.box(self.links, self.sums, self.grid, node).mean(axis=0)

    def make_room(self) -> None:
        expect(1 <= self.state["size"] <= _MOST_NODES, "the tree")
        rows = int(self.state["size"])
        self.links, self.sums = np.zeros((rows, 7), np.int64), np.zeros((rows, 3))

    def arrays(self) -> dict[str, np.ndarray]:
        size = self.state["size"]
        return {"links": self.links[:size], "sums": self.sums[:size]}

    def check(self) -> None:
        links = self.links[: self.state["size"]]
        parents = np.flatnonzero(links[:, CHILD])
        children = links[parents, CHILD]
        expect((links >= 0).all() and (links[:, AXIS] < len(self.grid)).all(), "the tree")
        expect((parents < children).all() and (children < len(links) - 1).all(), "the tree")
        expect((links[children + np.array([[0], [1]]), PARENT] == parents).all(), "the tree")
        expect(len(links) == 2 * len(parents) + 1, "the tree")
        self._tend()

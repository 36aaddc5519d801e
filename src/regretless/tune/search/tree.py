"""A tree of cells over the unit cube, searched by UCT (Kocsis and Szepesvári 2006)."""

import numpy as np

from regretless.tune.search import cells


def with_room(array: np.ndarray, rows: int) -> np.ndarray:
    """`array`, or a copy padded with zeros, of at least this many rows."""
    if rows <= len(array):
        return array
    larger = np.zeros((2 * rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class SettingTree:
    """Holds points and their scores, of which low ones are good. `cells` has the rules.

    With `halving` it follows Auer's talk: a visited leaf is halved along its widest axis, and the
    bonus has one scale. Otherwise a leaf is cut where that lowers the variance most, and the bonus
    follows each cell's own deviation. Callers check their points: this class does not.
    """

    def __init__(self, grid: np.ndarray, *, exploration: float, halving: bool = False) -> None:
        self.grid, self.exploration, self.halving = grid, exploration, halving
        self.replace(np.zeros((0, len(grid))), np.zeros(0))

    def replace(self, points: np.ndarray, scores: np.ndarray) -> None:
        """Grow the tree anew from the top, which lets all the trials decide the first cuts."""
        self.points, self.scores, self.count = points.copy(), scores.copy(), 0
        self.links, self.sums = np.zeros((1, 7), np.int64), np.zeros((1, 3))
        self.following, self.size = np.zeros(0, np.int64), 1
        self._send_down(len(scores))

    def add(self, point: np.ndarray, score: float) -> None:
        if self.count == len(self.scores):
            self.points = with_room(self.points, self.count + 1)
            self.scores = with_room(self.scores, self.count + 1)
        self.points[self.count], self.scores[self.count] = point, score
        self._send_down(self.count + 1)

    def _send_down(self, count: int) -> None:
        if count > len(self.following):
            self.following = with_room(self.following, count)
            self.links = with_room(self.links, 2 * len(self.following))
            self.sums = with_room(self.sums, 2 * len(self.following))
        nodes = self.links, self.sums, self.following, self.size
        trials = self.points, self.scores, self.count, count
        self.size = cells.add(*nodes, self.grid, *trials, 2 if self.halving else 4, self.halving)
        self.count = count

    def draw(self, state: np.ndarray, pending: np.ndarray, count: int = 1) -> np.ndarray:
        """Points from the leaves of `count` descents, in which `pending` points count as visits."""
        nodes = self.links, self.sums, self.grid, self.points
        return cells.draw(*nodes, pending, self.exploration, self.halving, state, count)

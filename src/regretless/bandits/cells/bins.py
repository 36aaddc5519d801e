"""UCBC (Auer, Ortner and Szepesvári 2007): UCB1 over equal bins, and a uniform point in the bin."""

import math

import numpy as np

from regretless.bandits.cells.points import draw_point
from regretless.compiled.kernel import kernel
from regretless.core.schema import expect
from regretless.rows.ops import draw

MOST_BINS = 1_000_000
_FIRST_HORIZON, _GROWTH = 4096, 16


def bins_for(horizon: float, width: int, smoothness: float | None) -> int:
    """Bins along each axis: (T / ln T)^(1/(2a + d)) for a mean that is a-Hölder.

    Near a quadratic peak few bins compete, and (T / ln T)^¼ gives regret √(T ln T).
    """
    power = 1 / max(4, 2 + width) if smoothness is None else 1 / (2 * smoothness + width)
    wanted = math.ceil((horizon / math.log(max(horizon, 3))) ** power)
    return max(min(wanted, int(MOST_BINS ** (1 / width) + 1e-9)), 1)


@kernel
def _bin_of(size: int, point: np.ndarray) -> int:
    place = 0
    for axis in range(len(point) - 1, -1, -1):
        place = place * size + max(min(int(point[axis] * size), size - 1), 0)
    return place


@kernel
def choose(record: np.ndarray, tallies: np.ndarray, point: np.ndarray) -> tuple[int, float, float]:
    """Write a point of the bin with the largest mean + range × √(2 ln t / plays).

    Return the bin, the density and its mean. A choice that awaits its reward counts as a play.
    """
    state, best, highest = record[0], 0, -np.inf
    span = state.highest - state.lowest if state.highest > state.lowest else 1.0
    width = span * math.sqrt(2 * math.log(max(state.visits, 1)))
    first = draw(state.seed, state.draws, len(tallies))  # breaks ties
    for turn in range(len(tallies)):
        place = turn + first - len(tallies) * (turn + first >= len(tallies))
        plays, mean, pending = tallies[place, 0], tallies[place, 1], tallies[place, 2]
        if plays + pending == 0:
            best = place
            break
        bound = (mean if plays else state.highest) + width / math.sqrt(plays + pending)
        if bound > highest:
            best, highest = place, bound
    rest, cell = best, np.empty((2, len(point)))
    for axis in range(len(point)):
        cell[0, axis] = rest % state.size / state.size
        cell[1, axis] = (rest % state.size + 1) / state.size
        rest //= state.size
    density = draw_point(state, cell, point)
    tallies[_bin_of(state.size, point), 2] += 1
    state.visits += 1
    return best, density, tallies[best, 1]


@kernel
def learn(record: np.ndarray, tallies: np.ndarray, point: np.ndarray, reward: float) -> bool:
    """Return whether the horizon is reached."""
    state = record[0]
    tally = tallies[_bin_of(state.size, point)]
    state.lowest = min(state.lowest, reward) if state.learned else reward
    state.highest = max(state.highest, reward) if state.learned else reward
    state.visits += tally[2] < 1
    tally[0], tally[2] = tally[0] + 1, max(tally[2] - 1, 0.0)
    tally[1] += (reward - tally[1]) / tally[0]
    state.learned += 1
    return state.learned >= state.due


class Bins:
    """Without a horizon it guesses one, and starts again on finer bins when that is passed."""

    def __init__(
        self,
        record: np.ndarray,
        width: int,
        horizon: int | None,
        smoothness: float | None,
        bins: int | None,
    ) -> None:
        self.record, self.state, self.width = record, record[0], width
        self.state["due"], self.smoothness, self.bins = horizon or _FIRST_HORIZON, smoothness, bins
        self._start()

    def _wanted(self) -> int:
        return self.bins or bins_for(self.state["due"], self.width, self.smoothness)

    def _start(self) -> None:
        self.state["size"], self.state["visits"] = self._wanted(), 0
        self.make_room()

    def choose(self, point: np.ndarray) -> tuple[int, float, float]:
        return choose(self.record, self.tallies, point)

    def learn(self, point: np.ndarray, reward: float) -> None:
        if learn(self.record, self.tallies, point, reward):
            self.state["due"] *= _GROWTH
            if self._wanted() != self.state["size"]:
                self._start()

    def best(self) -> np.ndarray:
        size = int(self.state["size"])
        places = np.unravel_index(self.tallies[:, 0].argmax(), (size,) * self.width, order="F")
        return (np.array(places) + 0.5) / size

    def make_room(self) -> None:
        count = int(self.state["size"]) ** self.width
        expect(count <= MOST_BINS, "the number of bins")
        self.tallies = np.zeros((count, 3))  # plays, mean, pending

    def arrays(self) -> dict[str, np.ndarray]:
        return {"tallies": self.tallies}

    def check(self) -> None:
        expect((self.tallies[:, ::2] >= 0).all(), "a count of plays")

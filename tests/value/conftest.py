from typing import NamedTuple

import numpy as np
import pytest

from regretless import Transitions


class Walk(NamedTuple):
    """Episodes over a few states, with the same features as stored matrices and as arrays."""

    features: object
    next_features: object
    x: np.ndarray
    ahead: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    episodes: np.ndarray
    ratios: np.ndarray

    def data(self, part=slice(None)):
        steps = (self.features[part], self.rewards[part], self.next_features[part])
        ends = {"terminated": self.terminated[part], "episodes": self.episodes[part]}
        return Transitions(*steps, **ends, ratios=self.ratios[part])

    def steps(self, discount):
        """Each row's φ, r, γφ′, ρ, and whether it starts an episode."""
        onward = discount * self.ahead * ~self.terminated[:, None]
        starts = np.diff(self.episodes, prepend=-1) != 0
        return zip(self.x, self.rewards, onward, self.ratios, starts, strict=True)

    def equations(self, discount, trace_decay=0.0):
        a, b, trace = 0.0, 0.0, 0.0
        for x, reward, onward, ratio, starts in self.steps(discount):
            trace = ratio * (x + (0 if starts else discount * trace_decay * trace))
            a, b = a + np.outer(trace, x - onward), b + reward * trace
        return a, b


@pytest.fixture(scope="session")
def walk(store):
    def draw(count=200, width=5, seed=0, *, off_policy=False):
        rng = np.random.default_rng(seed)
        shape = (3 * width, width)
        table = np.where(rng.random(shape) < 0.5, rng.uniform(-1, 1, shape), 0)
        table[:width] = 0.75 * np.eye(width)
        states = rng.integers(len(table), size=count + 1)
        terminated, cut = rng.random((2, count)) < 0.05
        landings = np.where(terminated | cut, rng.integers(len(table), size=count), states[1:])
        (features, x), (next_features, ahead) = store(table[states[:-1]]), store(table[landings])
        episodes = np.concatenate([[0], np.cumsum(terminated | cut)[:-1]])
        ratios = rng.choice([0, 1, 1, 1, 1, 2.0], count) if off_policy else np.ones(count)
        rewards = rng.normal(size=len(table))[states[:-1]] + rng.normal(1, 0.3, count)
        return Walk(features, next_features, x, ahead, rewards, terminated, episodes, ratios)

    return draw


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each storage compiles each kernel again. Two methods try all four in a quick run."""
    for item in items:
        if item.path.parent.name == "value" and hasattr(item, "callspec"):
            storage = item.callspec.params.get("store", "dense")
            thorough = "textbook" in item.name and item.path.stem in ("test_td", "test_lstd")
            quick = ("dense", "csr") if item.path.stem in ("test_td", "test_lstd") else ("dense",)
            if storage not in quick and not thorough:
                item.add_marker(pytest.mark.slow)

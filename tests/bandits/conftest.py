import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from regretless import bandits

ROUNDS, ARMS = 700, 5


@dataclass
class World:
    """A bandit's options, its offers as `simulate` takes them, and every reward."""

    options: dict
    offers: dict
    rewards: np.ndarray

    def offer(self, t):
        return {name.replace("contexts", "context"): part[t] for name, part in self.offers.items()}

    def play(self, bandit, rounds):
        """The index, probability and estimate of each choice."""
        choices = []
        for t in rounds:
            choice = bandit.choose(**self.offer(t))
            bandit.learn(choice, self.rewards[t, choice.index])
            choices.append((choice.index, choice.probability, choice.estimate))
        return choices


def _world(form):
    rng = np.random.default_rng(len(form))
    features, contexts = rng.normal(size=(ROUNDS, ARMS, 4)), rng.normal(size=(ROUNDS, 3))
    by_features, by_context = features @ rng.normal(size=4), contexts @ rng.normal(size=(3, ARMS))
    noise, names = rng.normal(size=(ROUNDS, ARMS)), {"arms": list("abcde")}
    if form == "shared":
        return World({}, {"features": features}, by_features + noise)
    if form == "per-arm":
        return World(names, {"contexts": contexts}, by_context + noise)
    both = {"features": features, "contexts": contexts}
    if form == "hybrid":
        return World(names, both, by_features + by_context + noise)
    if form == "crossed":
        return World({}, both, features[..., 0] * contexts[:, :1] + noise)
    items = sparse.random_array((40, 30), density=0.2, format="csr", rng=rng)
    rows = rng.permuted(np.tile(np.arange(40), (ROUNDS, 1)), axis=1)[:, :ARMS]
    return World({"catalogue": items}, {"rows": rows}, (items @ rng.normal(size=30))[rows] + noise)


_LINEAR = {
    "LinUCB": bandits.LinUCB,
    "LinTS": bandits.LinTS,
    "kalman": partial(bandits.FastLinUCB, method="kalman"),
    "svrg": partial(bandits.FastLinUCB, method="svrg"),
}
_FORMS = ("shared", "per-arm", "hybrid", "crossed", "catalogue")
_CASES = {
    **{f"{name} {form}": (make, form) for name, make in _LINEAR.items() for form in _FORMS},
    "auto per-arm": (bandits.FastLinUCB, "per-arm"),
    "forgetful per-arm": (partial(bandits.LinUCB, half_life=100), "per-arm"),
    "forgetful catalogue": (partial(_LINEAR["kalman"], half_life=100), "catalogue"),
    "PEGE shared": (bandits.PEGE, "shared"),
    "PEGE-GD catalogue": (partial(bandits.PEGE, method="gd"), "catalogue"),
    "UCB1": (bandits.UCB1, "per-arm"),
    "EpsilonGreedy": (bandits.EpsilonGreedy, "per-arm"),
    "Thompson": (bandits.Thompson, "hybrid"),
}


# The tracking solvers take long to compile, and have quick tests of their own.
@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] * ("svrg" in name)) for name in _CASES]
)
def case(request):
    """Every kind of learner with each form of offer: a maker of bandits, and their world."""
    make, form = _CASES[request.param]
    world = _world(form)
    return partial(make, **world.options, seed=1), world


@pytest.fixture
def world():
    return _world


@pytest.fixture
def contents():
    """All that a bandit would save."""
    return pickle.dumps

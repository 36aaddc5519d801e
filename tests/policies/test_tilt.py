import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.policies.tilt import Tilt


def tilted(scores, chances, caution, exploration):
    advantages, floors = Blend(Effects.constant(scores, 1)), np.zeros(len(scores), np.float32)
    tilt = Tilt(advantages, 1.0, None, floors, caution, exploration)
    return tilt(Design.constant(1), chances.astype(np.float32)[None])[0]


@given(st.integers(0, 1000), st.sampled_from([1e-3, 0.1, 10.0]))
def test_the_tilt_solves_its_optimality_condition(seed, caution):
    rng = np.random.default_rng(seed)
    scores, chances = rng.normal(size=5), rng.dirichlet(np.ones(5)) * [0, 1, 1, 1, 1]
    chances /= chances.sum()
    level = optimize.brentq(lambda mu: chances @ (scores - mu).clip(0) - caution, -100, 100)
    expected = chances * (scores - level).clip(0) / caution
    assert tilted(scores, chances, caution, 0.0) == pytest.approx(expected, abs=1e-3)


def test_exploration_does_not_fade_from_one_generation_to_the_next():
    chances = np.full(30, 1 / 30)
    for _ in range(10):
        chances = tilted(np.arange(30.0), chances, 1e-3, 0.01)
    assert chances.min() > 0.01 / 30 / 2 and chances[-1] > 0.99

"""The pieces of the main job against plain NumPy and SciPy."""

from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import regretless as rl
from regretless.features.table.design import Design, one_hot
from regretless.offline import sums, tilt
from regretless.offline.data.portions import Request, deal_log
from regretless.offline.data.steps import Steps


def dealt(log, discount):
    portions = deal_log(log, Request(discount, 0, lambda log: None))
    return Steps.joined([kept["steps"] for kept in portions.shards if kept])


@given(st.integers(0, 1000), st.sampled_from([0, 100]), st.sampled_from([0, 4]))
def test_the_system_is_lstd_and_its_adjoint(seed, most_direct, most_multiplied):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {"episode": np.sort(rng.integers(8, size=60)), "reward": rng.normal(size=60)}
    )
    steps = dealt(rl.read_log(table, ends="cut"), 0.9)
    dense = np.column_stack([np.ones(60), rng.normal(size=(60, 2))]).astype(np.float32)
    design = Design(dense, np.arange(3), np.ones(3), (one_hot(rng.integers(-1, 5, size=60), 5),))
    ratios, ridge, target = rng.random(60) * 2, rng.random(8) + 1, rng.normal(size=8)
    x = design.matrix().toarray()
    a = (x.T * ratios * steps.follows) @ (x - 0.9 * np.roll(x, -1, axis=0)) + np.diag(ridge)
    with patch.multiple(sums, _MOST_DIRECT=most_direct, _MOST_MULTIPLIED=most_multiplied):
        system = sums.System(sums.Sums.of(design, steps, ratios), ridge)
    np.testing.assert_allclose(a @ system.solve(target), target, atol=1e-3)
    np.testing.assert_allclose(a.T @ system.solve(target, transposed=True), target, atol=1e-3)


@given(st.integers(0, 1000), st.sampled_from([1e-3, 0.1, 10.0]))
def test_the_tilt_solves_its_optimality_condition(seed, caution):
    rng = np.random.default_rng(seed)
    scores, chances = rng.normal(size=5), rng.dirichlet(np.ones(5)) * [0, 1, 1, 1, 1]
    chances /= chances.sum()
    level = optimize.brentq(lambda mu: chances @ (scores - mu).clip(0) - caution, -100, 100)
    found = scores.astype(np.float32)[:, None]
    tilt._fill(found, chances.astype(np.float32)[:, None], caution)
    assert found[:, 0] == pytest.approx(chances * (scores - level).clip(0) / caution, abs=1e-3)


def test_a_long_run_is_dealt_without_losing_a_transition():
    table = pl.DataFrame({"step": range(503), "reward": np.arange(503.0)})
    steps = dealt(rl.read_log(table), 0.5)
    assert sorted(steps.rewards[steps.follows]) == list(range(502))
    assert (np.roll(steps.rewards, -1) == steps.rewards + 1)[steps.follows].all()
    assert steps.start.sum() == 503 and (steps.position == 0).sum() == 20

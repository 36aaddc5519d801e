import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regretless.features.table.design import DenseLayout, Design, OneHot, Term
from regretless.models.linear.regression import Observations, Regression, in_memory
from regretless.models.linear.ridge import fit_ridge
from regretless.parallel.shards import Shards


def design_of(x, groups):
    layout = DenseLayout.plain().extended(np.array(groups), Term.MAIN)
    return Design(np.column_stack([np.ones(len(x)), x]).astype(np.float32), layout, ())


@given(st.integers(0, 1000), st.integers(2, 4))
def test_a_folds_fit_is_least_squares_on_the_other_folds(seed, count):
    rng = np.random.default_rng(seed)
    design, target = design_of(rng.normal(size=(200, 3)), [0, 0, 1]), rng.normal(size=200)
    actions, weights = np.arange(200, dtype=np.int32) % count, rng.random(200)
    shards = Shards(None, [slice(50), slice(50, 90), slice(90, 200)], [0, 1, 2])
    regression = Regression(
        shards, lambda rows: Observations(design[rows], weights[rows], actions[rows]), count
    )
    sums = regression.cross_fit(target.__getitem__, {1: fit_ridge})[1].sums
    weights[50:90] = 0
    for action in range(count):
        roots = np.sqrt(weights * (actions == action))
        expected = np.linalg.lstsq(design.dense * roots[:, None], target * roots)[0]
        found = np.linalg.solve(sums.grams[action], sums.moments[action])
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_ridge_is_noise_over_signal_and_noise_is_switched_off():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(5000, 200)), rng.normal(0, 0.2, 100)
    target = x[:, :100] @ weights + rng.normal(0, 2, 5000)
    rows = Observations(
        design_of(x, [0] * 100 + [1] * 100), np.ones(5000), np.zeros(5000, np.int32)
    )
    ridge = in_memory(rows, 1).fit(lambda _: target).ridge
    assert ridge[1] == pytest.approx(4 / (weights**2).mean(), rel=0.5) and ridge[-1] > 5000 * 5


def test_differences_within_cells_are_found_beside_a_dominant_task():
    rng = np.random.default_rng(0)
    cells, tasks = (
        rng.integers(500, size=100_000),
        rng.choice(3, 100_000, p=[0.8, 0.1, 0.1]).astype(np.int32),
    )
    spread, effects = rng.lognormal(0, 0.7, 500), rng.normal(0, 0.2, (500, 3))
    target = (
        spread[cells] * (effects[cells, tasks] + rng.normal(size=100_000))
        + rng.normal(size=500)[cells]
    )
    design = Design.constant(100_000, OneHot(cells.astype(np.int32), 500))
    fit = in_memory(Observations(design, np.ones(100_000), tasks), 3).fit(lambda _: target)
    assert 10 < fit.blocks[0].ridge < 60  # truly 1 / 0.2² = 25

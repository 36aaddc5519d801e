import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from regretless.regression.evidence import Regression

from regretless.features.table.design import Design, one_hot
from regretless.parallel.shards import Shard, Shards, named


def design_of(x, groups, *blocks):
    dense = np.column_stack([np.ones(len(x)), x]).astype(np.float32)
    return Design(dense, np.array([0, *groups]), np.ones(dense.shape[1]), blocks)


@given(st.integers(0, 1000), st.integers(2, 4))
def test_a_given_ridge_gives_each_tasks_ridge_solution(seed, count):
    rng = np.random.default_rng(seed)
    design, target = design_of(rng.normal(size=(80, 3)), [1, 1, 2]), rng.normal(size=80)
    tasks, weights, ridge = (
        rng.integers(count, size=80, dtype=np.int32),
        rng.random(80),
        rng.random(4) + 0.1,
    )
    columns = {"design": design, "weights": weights, "tasks": tasks, "target": target}
    parts = [slice(10), slice(10, 30), slice(30, 80)]
    shards = [Shard({name: column[part] for name, column in columns.items()}) for part in parts]
    rows = Shards(None, shards, parts, 3)
    regression = Regression(named("design"), named("weights"), named("tasks"), count, rows)
    fit = regression.within(rows.select([0, 2])).fit(named("target"), ridge)
    residuals = np.concatenate(rows.each(np.array, fit.residuals))
    weights[10:30] = 0
    for task in range(count):
        left = design.dense.T * weights * (tasks == task)
        expected = np.linalg.solve(left @ design.dense + np.diag(ridge), left @ target)
        np.testing.assert_allclose(fit.effects.dense[task], expected, atol=1e-4)
    np.testing.assert_allclose(target - residuals, fit.effects(design)[tasks, range(80)], atol=1e-5)


def test_the_ridge_is_noise_over_signal_and_noise_is_switched_off():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(5000, 200)), rng.normal(0, 0.2, 100)
    target = x[:, :100] @ weights + rng.normal(0, 2, 5000)
    ridge = Regression(design_of(x, [1] * 100 + [2] * 100), np.ones(5000)).fit(target).ridge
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
    regression = Regression(
        Design.constant(100_000, one_hot(cells, 500)), np.ones(100_000), tasks, 3
    )
    assert 10 < regression.fit(target).blocks[0].ridge < 60  # truly 1 / 0.2² = 25

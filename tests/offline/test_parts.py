"""The pieces of the main job against plain NumPy and SciPy."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import regretless as rl
from regretless.features.table.design import DenseLayout, Design, OneHot
from regretless.offline.data.opening import open_log
from regretless.offline.data.sharding import Request
from regretless.offline.judge.equations import LstdMatrix, LstdSystem


def steps_by_fold(log, discount):
    _, folds = open_log(log, Request(discount, 0, lambda log: None), None)
    return folds.each(lambda batch: batch.steps)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([5, 2_000]))
def test_the_system_is_lstd_and_its_adjoint(seed, labels):
    """A few labels are solved directly, and many by GMRES."""
    rng = np.random.default_rng(seed)
    follows = np.append(rng.random(59) < 0.8, False)
    dense = np.column_stack([np.ones(60), rng.normal(size=(60, 2))]).astype(np.float32)
    block = OneHot(rng.integers(-1, 5, size=60, dtype=np.int32), labels)
    design = Design(dense, DenseLayout.plain(2), (block,))
    weights = rng.random(60) * 2 * follows
    ridge, target = rng.random(3 + labels) + 1, rng.normal(size=3 + labels)
    x = design.matrix().toarray()
    a = (x.T * weights) @ (x - 0.9 * np.roll(x, -1, axis=0)) + np.diag(ridge)
    system = LstdSystem(LstdMatrix.of(design, weights, 0.9 * follows), ridge)
    np.testing.assert_allclose(a @ system.solve(target), target, atol=1e-2)
    np.testing.assert_allclose(a.T @ system.solve(target, transposed=True), target, atol=1e-2)


def test_a_long_run_is_dealt_without_losing_a_transition():
    table = pl.DataFrame({"step": range(503), "reward": np.arange(503.0)})
    folds = steps_by_fold(rl.read_log(table), 0.5)
    left = np.concatenate([steps.rewards[steps.follows] for steps in folds])
    reached = np.concatenate([np.roll(steps.rewards, -1)[steps.follows] for steps in folds])
    assert sorted(left) == list(range(502)) and (reached == left + 1).all()
    assert sum(steps.start.sum() for steps in folds) == 503

"""`update` takes a row in any form, and its short way agrees with a batch."""

import copy
import pickle

import numpy as np
import pytest
from scipy import sparse

import regretless as rl
from regretless.value import GTD2, TD, CenteredTD, Ones

FORMS = [
    np.array,
    np.float32,
    lambda row: row.repeat(2)[::2],
    np.ndarray.tolist,
    lambda row: row.astype(row.dtype.newbyteorder()),
    lambda row: sparse.csr_array(row[None]),
    lambda row: Ones(np.flatnonzero(row).tolist(), len(row)),
    *(lambda row, k=k: Ones(np.flatnonzero(row).astype(k), len(row)) for k in ("i4", "i8", "u2")),
]
RNG = np.random.default_rng(3)
ROWS, REWARDS = (RNG.random((201, 7)) < 0.4) * 1.0, RNG.normal(size=200)


@pytest.mark.parametrize(
    "kind", [TD, *(pytest.param(kind, marks=pytest.mark.slow) for kind in (GTD2, CenteredTD))]
)
def test_a_stream_may_change_its_form_at_any_step(kind):
    whole = kind(step_size=0.01).partial_fit(rl.Transitions(ROWS[:-1], REWARDS, ROWS[1:]))
    learner = kind(step_size=0.01)
    for t, (one, other) in enumerate(np.random.default_rng(0).choice(FORMS, (200, 2))):
        learner.update(one(ROWS[t]), REWARDS[t], (one if t % 3 else other)(ROWS[t + 1]))
    np.testing.assert_allclose(learner.weights_, whole.weights_)


@pytest.mark.parametrize(
    "renew",
    [
        copy.copy,
        copy.deepcopy,
        lambda learner: pickle.loads(pickle.dumps(learner)),
        lambda learner: learner.fit(rl.Transitions(ROWS[:5], REWARDS[:5], ROWS[1:6])),
    ],
)
def test_steps_reach_the_present_weights_after_a_copy_or_a_new_fit(renew):
    single, batch = TD(passes=1), TD(passes=1)
    for learner in (single, batch):
        for t in range(3):
            learner.update(ROWS[t], REWARDS[t], ROWS[t + 1])
    single, batch = renew(single), renew(batch)
    single.update(np.ones(7), 1.0, ROWS[8])
    batch.partial_fit(rl.Transitions(np.ones((1, 7)), [1.0], ROWS[8:9]))
    np.testing.assert_allclose(single.weights_, batch.weights_)


def test_more_ones_than_the_short_way_sorts_are_still_learned():
    row = Ones(np.arange(600)[::-1], 600)
    learner, dense = TD(step_size=1e-3), TD(step_size=1e-3)
    for _ in range(4):
        learner.update(row, 1.0, row)
        dense.update(np.ones(600), 1.0, np.ones(600))
    np.testing.assert_allclose(learner.weights_, dense.weights_)

"""What all the one-step learners promise."""

import copy
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import regretless as rl
from regretless.value import (
    GTD,
    GTD2,
    ILSTD,
    LSTD,
    TD,
    TDC,
    CenteredTD,
    ConvergenceWarning,
    DivergenceError,
    FastLSTD,
    Ones,
)

LEARNERS = {kind.__name__: kind for kind in (TD, FastLSTD, CenteredTD, GTD, GTD2, TDC, ILSTD)}
LEARNERS["TD(λ)"] = partial(TD, trace_decay=0.7)
every_learner = pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)
CHAINS = {
    "walk": (rl.envs.random_walk(), 1.0),
    "boyan": (rl.envs.boyan_chain(), 1.0),
    "random": (rl.envs.random_chain(20, 5), 0.9),
}


def relative(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def path(x, rewards):
    return rl.Transitions(x[:-1], rewards, x[1:])


@every_learner
@pytest.mark.parametrize(("chain", "discount"), CHAINS.values(), ids=CHAINS)
def test_a_stream_leads_to_the_chains_fixed_point(make, chain, discount):
    learner = make(discount=discount).partial_fit(chain.sample(400_000))
    exact = chain.fixed_point(discount, getattr(learner, "trace_decay", 0))
    assert relative(learner.predict(chain.features), chain.features @ exact) < 0.025


@every_learner
def test_fit_leads_to_the_batchs_fixed_point_and_certify_covers_the_rest(make):
    chain = rl.envs.random_chain(12, 4, seed=1)
    data, learner = chain.sample(500), make(discount=0.8)
    exact = LSTD(discount=0.8, trace_decay=getattr(learner, "trace_decay", 0)).fit(data)
    error = relative(exact.predict(data.rows.data), learner.fit(data).predict(data.rows.data))
    assert learner.converged_ and error < max(10 * learner.tol, 0.02 * (make in (GTD, GTD2, TDC)))
    assert error - 1e-12 <= learner.certify(data) <= 30 * error + 1e-12


@every_learner
def test_batches_a_save_and_single_steps_all_give_the_same_weights(make, walk, tmp_path):
    log = walk(300, off_policy=True)
    whole = make(discount=0.8).partial_fit(log.data())
    first = make(discount=0.8).partial_fit(log.data(slice(101)))
    first.save(tmp_path / "first")
    resumed = rl.load(tmp_path / "first").partial_fit(log.data(slice(101, None)))
    np.testing.assert_array_equal(
        resumed.weights_, first.partial_fit(log.data(slice(101, None))).weights_
    )
    np.testing.assert_allclose(resumed.weights_, whole.weights_, rtol=1e-7)

    steps = (log.features, log.rewards, log.next_features, None, log.terminated)
    unlabelled = make(discount=0.8).partial_fit(rl.Transitions(*steps, ratios=log.ratios))
    stepped = make(discount=0.8)
    for i in range(300):
        x, ahead = (m[[i]] if sparse.issparse(m) else m[i] for m in steps[:3:2])
        stepped.update(x, log.rewards[i], ahead, log.terminated[i], log.ratios[i])
    np.testing.assert_allclose(stepped.weights_, unlabelled.weights_, rtol=1e-7)
    np.testing.assert_allclose(stepped.predict(log.features), log.x @ stepped.weights_)


@every_learner
@given(seed=st.integers(0, 99))
def test_default_steps_ignore_the_units_of_columns_and_rewards(make, seed):
    rng = np.random.default_rng(seed)
    x, rewards = rng.normal(1, 1, size=(301, 4)), rng.normal(1, 1, size=300)
    units, money = 10 ** rng.uniform(-9, 9, 4), 10 ** rng.uniform(-9, 9)
    plain = make(discount=0.9).partial_fit(path(x, rewards))
    scaled = make(discount=0.9).partial_fit(path(x * units, rewards * money))
    np.testing.assert_allclose(scaled.weights_ * units / money, plain.weights_, rtol=1e-6)


@every_learner
def test_columns_that_start_tiny_do_not_pass_for_divergence(make):
    places = abs(np.arange(60_001) % 200 / 100 - 1)
    x = rl.features.Radial([0], [1], centres=8, normalised=False)(places[:, None])
    learner = make(discount=0.5).partial_fit(path(x, np.ones(60_000)))
    np.testing.assert_allclose(learner.predict(x[:200]), 2, rtol=0.3 if make is GTD else 0.15)


@pytest.mark.slow
@every_learner
def test_a_million_columns_with_ones_in_any_order(make):
    width, rng = 10**6, np.random.default_rng(0)
    columns = rng.integers(width, size=(6, 4))
    columns[0, 0] = columns[0, 2]
    small = np.unique(columns, return_inverse=True)[1].reshape(columns.shape)
    narrow = np.eye(small.max() + 1)[small].sum(axis=1)
    wide, dense = make(discount=0.5, step_size=0.05), make(discount=0.5, step_size=0.05)
    for state, after in rng.integers(6, size=(80, 2)):
        wide.update(Ones(columns[state], width), state, Ones(columns[after].tolist(), width))
        dense.update(narrow[state], state, narrow[after])
    np.testing.assert_allclose(wide.predict(Ones(columns[0], width)), dense.predict(narrow[0]))


@every_learner
def test_bad_steps_are_named_and_change_nothing(make):
    x = np.array([1.0, 0.5, 0.0])
    learner = make(discount=0.5).partial_fit(path(np.tile(x, (99, 1)), np.ones(98)))
    before, outside = learner.weights_, sparse.csr_array([x])
    outside.indices[1] = 3
    for step, message in [
        ((x * np.nan, 1, x), "features, row 0, column 0"),
        ((x, 1, x + np.inf), "next_features, row 0"),
        ((x, np.nan, x), "rewards, row 0"),
        ((x, None, x), "rewards"),
        ((x[:2], 1, x[:2]), "2 columns, but the model has 3"),
        ((x, 1, np.ones(4)), "same columns"),
        ((np.ones((2, 3)), 1, np.ones((2, 3))), "one state"),
        ((Ones([3], 3), 1, Ones([0], 3)), "row 0: column 3"),
        ((Ones([0], 3), 1, Ones([-1], 3)), "row 0: column -1"),
        ((Ones([0.5], 3), 1, Ones([0], 3)), "whole numbers"),
        ((outside, 1, outside), "row 0: column 3"),
        ((x, 1, x, 0.5), "terminated"),
        ((x, 1, x, False, -1), "ratios"),
    ]:
        with pytest.raises(rl.InputError, match=message):
            learner.update(*step)
    with pytest.raises(rl.InputError, match="2 columns"):
        learner.partial_fit(path(np.eye(2), [1]))
    np.testing.assert_array_equal(learner.weights_, before)
    with pytest.raises(rl.InputError, match="call fit first"):
        make().predict(x)


@every_learner
def test_a_copy_shares_nothing_and_an_unused_learner_is_saved(make, tmp_path):
    data = path(np.eye(3), [1, 2])
    make().save(tmp_path / "model")
    learner = rl.load(tmp_path / "model").partial_fit(data)
    before, twin = learner.weights_, copy.copy(learner)
    for _ in range(40):
        twin.partial_fit(data)
    assert (learner.weights_ == before).all() and (twin.weights_ != before).any()


@pytest.mark.parametrize("make", [TD, GTD2, CenteredTD, FastLSTD])
def test_a_new_discount_or_step_size_takes_effect_at_once(make):
    loop = path(np.ones((20_001, 1)), np.ones(20_000))
    learner = make(discount=0.5, **({} if make is CenteredTD else {"average": None}))
    learner.partial_fit(loop).discount = 0.75
    np.testing.assert_allclose(learner.partial_fit(loop).partial_fit(loop).weights_, 4, rtol=0.01)
    learner.step_size, learner.discount = 1e-12, 0.5
    np.testing.assert_allclose(learner.partial_fit(loop).weights_, 4, rtol=0.01)


@pytest.mark.parametrize("option", [{"trace_decay": 0.9}, {"trace_decay": 0}, {"average": None}])
def test_new_traces_or_averaging_go_on_from_the_present_weights(option):
    chain = rl.envs.random_chain(12, 4)
    td = TD(discount=0.9, trace_decay=0.5, step_size=0.05).partial_fit(chain.sample(500))
    before = td.weights_
    setattr(td, *next(iter(option.items())))
    np.testing.assert_allclose(td.weights_, before)
    td.average = None
    fresh = TD(discount=0.9, trace_decay=td.trace_decay, step_size=0.05, average=None)
    fresh.initial_weights, more = before, chain.sample(50, seed=1)
    np.testing.assert_allclose(td.partial_fit(more).weights_, fresh.partial_fit(more).weights_)


@pytest.mark.parametrize("make", [LSTD, ILSTD])
def test_an_option_that_the_sums_hold_is_refused_once_they_exist(make):
    learner = make()
    learner.discount = 0.5
    learner.partial_fit(path(np.eye(3), [1, 2]))
    for name in ("discount", "dicsount"):
        with pytest.raises(rl.InputError, match=name):
            setattr(learner, name, 0.9)
    assert learner.discount == 0.5


def test_draws_resume_with_a_seed_and_are_fresh_without(tmp_path):
    data = rl.envs.random_chain(12, 4).sample(50)

    def resumed(**seed):
        return tuple(rl.load(tmp_path / "model", **seed).partial_fit(data).weights_)

    FastLSTD(seed=None).partial_fit(data).save(tmp_path / "model")
    assert resumed() != resumed() and resumed(seed=1) == resumed(seed=1) != resumed(seed=2)


@pytest.mark.parametrize("make", [TD, FastLSTD, CenteredTD])
@pytest.mark.parametrize("step_size", [None, 0.01])
def test_divergence_on_bairds_star_is_raised_and_leaves_no_weights(make, step_size):
    learner = make(step_size=step_size, initial_weights=[1, 1, 1, 1, 1, 1, 10, 1])
    data = rl.envs.baird().sample(10_000)
    for call in (lambda: learner.partial_fit(data), lambda: learner.weights_):
        with pytest.raises(DivergenceError, match="diverged at step"):
            call()
    with pytest.raises(DivergenceError):
        learner.update(np.ones(8), 0, np.ones(8))
    learner.discount = 0.5
    assert abs(learner.fit(data).predict(data.rows.data)).max() < 0.1


@pytest.mark.slow
def test_fit_warns_when_it_runs_out_of_steps():
    with pytest.warns(ConvergenceWarning, match="still moving"):
        assert not TD(tol=1e-12).fit(rl.envs.random_chain(200).sample(50)).converged_

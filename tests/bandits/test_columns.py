"""Columns are found by their names, need no scaling, and may be very many."""

import pickle
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import regretless as rl
from regretless.bandits import UCB1, FastLinUCB, FixedShare, LinTS, LinUCB, simulate

Kalman = partial(FastLinUCB, method="kalman")
UNITS, ORIGINS = np.array([12, 15_000, 3]), np.array([45, 60_000, 2020])


@pytest.fixture(params=["polars", "pandas"])
def frame(request):
    library = pytest.importorskip(request.param)
    return lambda array, names: library.DataFrame(
        dict(zip(names, np.transpose(array), strict=True))
    )


def test_frames_are_read_by_name_wherever_they_come_in(frame, tmp_path):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 60, 2))
    rewards, arms = x @ [1, -2] + z @ [3, 1], np.arange(60) % 2
    plain = LinUCB(arms=2).fit(rewards, features=z, contexts=x, arms=arms)
    named = LinUCB(arms=2).fit(
        rewards[:20], features=frame(z[:20], "pq"), contexts=frame(x[:20], "ab"), arms=arms[:20]
    )
    later = {"features": frame(z[20:, ::-1], "qp"), "contexts": frame(x[20:, ::-1], "ba")}
    log = rl.BanditLog(
        rewards=rewards[20:], chosen=0 * arms[20:], names=arms[20:], starts=np.arange(41), **later
    )
    named.save(tmp_path / "named.rl")
    expected = plain.estimates(z[:2], context=x[0])
    for bandit in (
        rl.load(tmp_path / "named.rl").partial_fit(log),
        named.partial_fit(rewards[20:], arms=arms[20:], **later),
    ):
        found = bandit.estimates(frame(z[:2, ::-1], "qp"), context=frame(x[:1, ::-1], "ba"))
        np.testing.assert_allclose([found, bandit.estimates(z[:2], context=x[0])], [expected] * 2)
    for names, word in (("pr", "no column 'q'"), ("pqr", "column 'r'")):
        with pytest.raises(rl.InputError, match=word):
            named.choose(frame(np.ones((2, len(names))), names), context=x[0])


def test_catalogues_lists_of_frames_and_rewards_are_read_by_name_too(frame):
    bandit = LinUCB(catalogue=frame(np.eye(2), "pq"), ridge=1e-9).fit([1, 5], rows=[0, 1])
    assert bandit.estimates(rows=bandit.add_rows(frame([[1.0, 0.0]], "qp"))) == pytest.approx([5])
    offers = [frame(np.eye(2), "pq"), frame(np.eye(2)[:, ::-1], "qp")] * 50
    assert simulate(LinUCB(seed=0), [[0, 1]] * 100, features=offers).rewards.mean() > 0.9
    rewards = frame([[1.0, 0.0]] * 300, "ba")
    for learner in (UCB1(arms=["a", "b"], seed=0), FixedShare(["a", "b"], seed=0)):
        assert simulate(learner, rewards).indices[-100:].mean() > 0.8


def numbers_world(crossed, rounds=4000):
    """Keywords for a bandit, its offers in standard and in raw units, and the mean rewards."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(rounds, 3)), rng.normal(size=(rounds, 5, 2))
    standard, raw = {"contexts": x}, {"contexts": x * UNITS + ORIGINS}
    if not crossed:
        return {"arms": 5}, standard, raw, x @ rng.normal(size=(3, 5))
    means = np.einsum("tai,ij,tj->ta", z, rng.normal(size=(2, 3)), x) + 2 * x[:, :1]
    return {}, standard | {"features": z}, raw | {"features": z * [20, 1] + [100, 4]}, means


@pytest.mark.parametrize(("make", "crossed"), [(Kalman, False), (Kalman, True), (LinUCB, True)])
def test_raw_numbers_earn_what_standard_ones_do_and_the_weights_are_in_their_units(make, crossed):
    options, standard, raw, means = numbers_world(crossed)
    rewards, earned = means + 3 * np.random.default_rng(1).normal(size=means.shape), []
    for offers in (standard, raw):
        chosen = simulate(bandit := make(**options, seed=0), rewards, **offers).indices
        earned.append(means[np.arange(4000), chosen].mean() - means.mean())
    assert earned[1] > 0.97 * earned[0] > 0.8 * (means.max(axis=1).mean() - means.mean())
    x, z = raw["contexts"][0] + 1, raw["features"][0] if crossed else None
    by_hand = bandit.intercept_ + bandit.arm_weights_ @ x
    if crossed:
        by_hand = by_hand + np.hstack([z, np.kron(z, x)]) @ bandit.weights_
    np.testing.assert_allclose(bandit.estimates(z, context=x), by_hand, rtol=1e-6)


def test_a_catalogue_of_raw_numbers_is_centred_as_it_changes():
    rng = np.random.default_rng(0)
    items = rng.normal(size=(300, 3))
    means, bandit = items @ [1, -1, 2], Kalman(catalogue=(items * UNITS + ORIGINS)[:200], seed=0)
    bandit.remove_rows([0])
    rows = rng.integers(1, 200, 2000)
    bandit.fit(means[rows] + rng.normal(size=2000), rows=rows)
    bandit.add_rows((items * UNITS + ORIGINS)[200:])
    bandit.remove_rows(range(1, 180))
    for each in (bandit, pickle.loads(pickle.dumps(bandit))):
        np.testing.assert_allclose(each.estimates(), means[180:], atol=0.5)
        with pytest.raises(rl.InputError, match="removed"):
            each.choose(rows=np.array([0]))


@pytest.mark.parametrize("make", [LinUCB, LinTS])
def test_an_exact_model_takes_hashed_rows_as_it_would_the_columns_in_use(make):
    rng = np.random.default_rng(0)
    city = rng.integers(1 + np.arange(600) // 15)  # new ones keep coming
    contexts = rl.hash_table(
        pl.DataFrame({"age": rng.normal(40, 9, 600), "city": city.astype(str)})
    )
    rewards = np.eye(3)[city % 3] + rng.normal(size=(600, 3))
    used, wide = np.unique(contexts.indices), make(arms=3, ridge=2, seed=0)
    chosen = simulate(wide, rewards, contexts=contexts).indices
    narrow = LinUCB(arms=3, ridge=2).fit(
        rewards[range(600), chosen], contexts=contexts[:, used], arms=chosen
    )
    np.testing.assert_allclose(wide.arm_weights_[:, used], narrow.arm_weights_, atol=1e-9)
    whole, stepwise = make(arms=3, seed=0), make(arms=3, seed=0)
    for t, index in enumerate(simulate(whole, rewards, contexts=contexts).indices):
        stepwise = pickle.loads(pickle.dumps(stepwise)) if t % 100 == 7 else stepwise
        stepwise.learn(choice := stepwise.choose(context=contexts[[t]]), rewards[t, index])
        assert choice.index == index


@pytest.mark.slow
def test_beyond_a_thousand_columns_in_use_an_exact_model_shares_the_rest():
    words = sparse.eye_array(3000, 2**18, format="csr")
    bandit = LinUCB(ridge=1).fit(np.ones(3000), features=words)
    assert len(pickle.dumps(bandit)) < 16 * 1600**2
    np.testing.assert_allclose(bandit.estimates(words[:1024]), 0.5)
    np.testing.assert_allclose(bandit.estimates(words[-9:]), bandit.weights_[2991:3000])
    assert (bandit.estimates(words[1024:]) > 0.7).all()

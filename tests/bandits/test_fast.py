import pickle

import numpy as np
import pytest
from bandits import problems
from scipy import sparse

from regretless.bandits import FastLinUCB, LinUCB, simulate


def test_on_rows_that_never_repeat_it_is_the_diagonal_kalman_filter():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 4, 300)) * (rng.random((400, 4, 300)) < 0.05)
    rewards = features @ rng.normal(size=300) + rng.normal(size=(400, 4))
    bandit = FastLinUCB(alpha=0.5, ridge=2, exploration=0, seed=0)
    w, v = np.zeros(300), np.full(300, 0.5)
    for t, index in enumerate(simulate(bandit, rewards, features=features).indices):
        scores = features[t] @ w + 0.5 * np.sqrt(features[t] ** 2 @ v)
        assert scores[index] >= scores.max() - 1e-10
        x = features[t, index]
        s = 1 + x**2 @ v
        w, v = w + v * x * (rewards[t, index] - w @ x) / s, v - (v * x) ** 2 / s
    np.testing.assert_allclose(bandit.weights_, w, atol=1e-10)


@pytest.mark.parametrize("offered", [3, 100, 400])
def test_the_catalogues_running_sums_equal_scores_made_afresh(offered):
    rng = np.random.default_rng(offered)
    items = problems.catalogue(rng, 400, 5000)
    indexed, direct = FastLinUCB(catalogue=items, seed=0), FastLinUCB(seed=0)
    for t in range(300):
        choice = indexed.choose(rows=rng.choice(400, offered, replace=False))
        indexed.learn(choice, reward := float(choice.arm % 3 + rng.normal()))
        direct.partial_fit([reward], features=items[[choice.arm]])
        if t == 150:
            indexed.forget(0.5)
            direct.forget(0.5)
    np.testing.assert_allclose(indexed.estimates(), direct.estimates(items), atol=1e-9)
    np.testing.assert_array_equal(indexed.probabilities(), direct.probabilities(items))


def test_defaults_ignore_the_units_of_columns_and_rewards():
    problem = problems.made_up("feeds50", 1500, seed=3)
    problem.features.data[:] = 1
    units = sparse.diags_array(2.0 ** np.random.default_rng(0).integers(-30, 30, 80_000))
    plain, odd = (
        simulate(FastLinUCB(catalogue=items, seed=0), rewards, rows=problem.offered).indices
        for items, rewards in (
            (problem.features, problem.rewards),
            (problem.features @ units, (problem.rewards + 1000) * 2.0**-40),
        )
    )
    # Later, rows that share a site by their hash may part the two.
    np.testing.assert_array_equal(plain[:300], odd[:300])
    assert problem.earned(odd) == pytest.approx(problem.earned(plain), abs=0.02)


def test_it_nears_the_exact_model_whether_the_signal_is_faint_or_strong():
    rng = np.random.default_rng(0)
    items = sparse.random_array((500, 300), density=0.04, format="csr", rng=rng)
    means, rows = items @ rng.normal(size=300), rng.integers(500, size=(4000, 10))
    means = ((means - means.mean()) / means.std())[rows]
    for noise in (0.1, 3.0):
        rewards = means + noise * rng.normal(size=means.shape)
        fast, exact = (
            means[range(4000), simulate(make(catalogue=items, seed=0), rewards, rows=rows).indices]
            for make in (FastLinUCB, LinUCB)
        )
        assert fast.mean() > 0.85 * exact.mean() > 0


def test_memory_is_bounded_by_the_cells_however_wide_the_rows():
    rng, width = np.random.default_rng(0), 2**31 - 1
    words, classes = rng.integers(width, size=(20, 5)), rng.integers(20, size=6000)
    parts = np.ones(30_000), np.sort(words[classes]).ravel(), np.arange(6001) * 5
    bandit = FastLinUCB(arms=20, cells=2**12, seed=0)
    run = simulate(bandit, np.eye(20)[classes], contexts=sparse.csr_array(parts, (6000, width)))
    assert run.rewards[-1000:].mean() > 0.9
    assert len(pickle.dumps(bandit)) < 2**12 * 112 + 200_000


@pytest.mark.parametrize("method", ["gd", "svrg", "sag"])
def test_the_talks_methods_track_the_regression(method):
    rng = np.random.default_rng(0)
    arms, theta = rng.normal(size=(30, 5)), rng.normal(size=5)
    rewards = arms @ theta + 0.3 * rng.normal(size=(20_000, 30))
    bandit = FastLinUCB(method=method, catalogue=arms, ridge=1, exploration=0.5, seed=0)
    chosen = simulate(bandit, rewards).indices
    x, y = arms[chosen], rewards[range(20_000), chosen]
    exact = np.linalg.solve(x.T @ x + np.eye(5), x.T @ y)
    np.testing.assert_allclose(bandit.weights_, exact, atol=0.01 if method == "svrg" else 0.03)


@pytest.mark.parametrize("ratio", [0.85, 1.15])
def test_on_frozen_data_the_tracked_bonus_is_that_of_the_inverse(ratio):
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=(50, 3)) * [1, 2, 0.5], rng.normal(size=(2, 3))
    arms /= np.sqrt(np.diag(arms @ np.linalg.solve(x.T @ x, arms.T)))[:, None]
    arms[1] *= ratio
    bandit = FastLinUCB(method="gd", exploration=0, seed=0).fit(np.zeros(50), features=x)
    chosen = [bandit.choose(arms).index for _ in range(5000)]
    assert np.mean(chosen[1000:]) == pytest.approx(int(ratio > 1), abs=0.1)


def test_a_row_indexed_out_of_a_sparse_matrix_is_a_context():
    contexts = sparse.random_array((50, 400), density=0.05, format="csr", rng=0)
    bandit = FastLinUCB(arms=2, seed=0).fit(np.arange(50.0), contexts=contexts, arms=[0, 1] * 25)
    expected = bandit.estimates(context=contexts.toarray()[7])
    for context in (contexts[7], contexts[[7]], contexts[7].tocsr(), contexts[[7]].tocsc()):
        np.testing.assert_array_equal(bandit.estimates(context=context), expected)


def test_a_fit_chooses_its_model_anew():
    bandit = FastLinUCB().fit([1.0], features=[[1.0]])
    assert bandit.fit([1.0], features=sparse.eye_array(1, 80_000)).weights_.shape == (80_000,)


def test_stored_zeros_change_no_choice():
    rng = np.random.default_rng(0)
    full = sparse.csr_array(rng.random((12, 5_000)) * (rng.random((12, 5_000)) < 0.004))
    full.data[rng.random(full.nnz) < 0.4] = 0
    lean, pays = full.copy(), rng.random((300, 12))
    lean.eliminate_zeros()
    expected = simulate(FastLinUCB(seed=0), pays, features=[lean] * 300).indices.tolist()
    offers = [full, lean] * 150
    assert simulate(FastLinUCB(seed=0), pays, features=offers).indices.tolist() == expected
    bandit = FastLinUCB(seed=0)
    for offer, rewards, index in zip(offers, pays, expected, strict=True):
        choice = bandit.choose(offer)
        assert choice.index == index
        bandit.learn(choice, rewards[index])

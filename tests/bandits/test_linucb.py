import numpy as np
import pytest
from bandits import problems
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from regretless.bandits import FastLinUCB, LinTS, LinUCB, simulate


def joint_rows(features, context, arms):
    """Each arm's row in one model of the shared weights and every arm's own."""
    own = np.kron(np.eye(arms), context) if context is not None else np.empty((arms, 0))
    return own if features is None else np.hstack([features, own])


@pytest.mark.parametrize("form", ["shared", "per-arm", "hybrid"])
def test_it_makes_the_choices_of_the_textbook_formula(world, form):
    world, alpha, ridge = world(form), 0.8, 2.0
    bandit = LinUCB(**world.options, alpha=alpha, ridge=ridge, exploration=0, seed=0)
    chosen, gram, moments = simulate(bandit, world.rewards, **world.offers).indices, 0, 0
    for t, index in enumerate(chosen):
        offer = world.offer(t)
        x = joint_rows(offer.get("features"), offer.get("context"), 5)
        inverse = np.linalg.inv(gram + ridge * np.eye(x.shape[1]))
        theta = inverse @ (moments + np.zeros(x.shape[1]))
        scores = x @ theta + alpha * np.sqrt(np.einsum("ij,jk,ik->i", x, inverse, x))
        assert scores[index] >= scores.max() - 1e-10
        gram, moments = (
            gram + np.outer(x[index], x[index]),
            moments + x[index] * world.rewards[t, index],
        )
    theta = np.linalg.solve(gram + ridge * np.eye(len(gram)), moments)
    learned = np.append(bandit.weights_, bandit.arm_weights_)
    np.testing.assert_allclose(learned, theta, atol=1e-10)


def test_wide_sparse_contexts_follow_the_formula_too():
    rng = np.random.default_rng(0)
    contexts = sparse.random_array((300, 200), density=0.03, format="csr", rng=rng)
    rewards = contexts @ rng.normal(size=(200, 3)) + rng.normal(size=(300, 3))
    bandit = LinUCB(arms=3, alpha=1, ridge=1, exploration=0, seed=0)
    x, chosen = contexts.toarray(), simulate(bandit, rewards, contexts=contexts).indices
    for t in range(0, 300, 23):
        scores = []
        for arm in range(3):
            past = np.flatnonzero(chosen[:t] == arm)
            gain = np.linalg.solve(x[past].T @ x[past] + np.eye(200), x[t])
            scores.append(gain @ x[past].T @ rewards[past, arm] + np.sqrt(gain @ x[t]))
        assert scores[chosen[t]] >= max(scores) - 1e-10


@pytest.mark.parametrize("form", ["shared", "per-arm", "hybrid", "crossed", "catalogue"])
def test_the_arms_that_choose_skips_could_not_have_won(world, form):
    world = world(form)
    bandit = LinUCB(**world.options, exploration=0, seed=0)
    for t in range(len(world.rewards)):
        chances = bandit.probabilities(**world.offer(t))  # scores every arm in full
        choice = bandit.choose(**world.offer(t))
        assert chances[choice.index] == choice.probability > 0
        bandit.learn(choice, world.rewards[t, choice.index])


@pytest.mark.parametrize("make", [LinUCB, LinTS])
@given(seed=st.integers(0, 99), power=st.integers(-30, 30))
def test_defaults_ignore_the_units_and_origins_of_columns_and_rewards(make, seed, power):
    rng = np.random.default_rng(seed)
    contexts = rng.normal(size=(200, 4))
    rewards = contexts @ rng.normal(size=(4, 3)) + rng.normal(size=(200, 3))
    plain = make(arms=3, seed=0).fit(rewards[:, 0], contexts=contexts, arms=np.arange(200) % 3)
    odd_contexts = (contexts + np.array([0, 1e6, -50, 3])) * 10.0 ** rng.integers(-20, 20, 4)
    odd_rewards = (rewards[:, 0] + 1e4) * 10.0**power
    odd = make(arms=3, seed=0).fit(odd_rewards, contexts=odd_contexts, arms=np.arange(200) % 3)
    for x, odd_x in zip(contexts[:20], odd_contexts, strict=False):
        estimates = odd.estimates(context=odd_x) / 10.0**power - 1e4
        np.testing.assert_allclose(estimates, plain.estimates(context=x), atol=1e-6)
        chances = odd.probabilities(context=odd_x)
        np.testing.assert_allclose(chances, plain.probabilities(context=x), atol=0.01)


def test_the_weights_are_in_the_users_units(world):
    world = world("hybrid")
    bandit = LinUCB(**world.options, seed=0)
    offers = {
        "features": 100 * world.offers["features"] + 7,
        "contexts": world.offers["contexts"] - 9,
    }
    simulate(bandit, world.rewards + 50, **offers)
    features, context = offers["features"][0], offers["contexts"][0]
    by_hand = features @ bandit.weights_ + bandit.arm_weights_ @ context + bandit.intercept_
    np.testing.assert_allclose(bandit.estimates(features, context=context), by_hand)


def test_a_column_that_wakes_late_or_outgrows_its_scale_is_learned():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 4, 3))
    features[:1000, :, 1] = 0
    features[:1000, :, 2] *= 1e-9
    bandit = LinUCB(seed=0)
    simulate(bandit, features @ [1, -2, 3] + rng.normal(size=(3000, 4)), features=features)
    np.testing.assert_allclose(bandit.weights_, [1, -2, 3], atol=0.15)


@pytest.mark.parametrize("options", [{}, {"ridge": 1e-12}])
def test_identical_columns_and_rewards_without_noise_stay_finite(options):
    column = np.random.default_rng(0).normal(size=(5000, 4, 1)) * 1e4
    bandit = LinUCB(exploration=0, seed=0, **options)
    run = simulate(bandit, column[..., 0], features=np.repeat(column, 3, axis=2))
    assert (run.indices == column[..., 0].argmax(axis=1))[50:].all()
    assert bandit.weights_.sum() == pytest.approx(1)


@pytest.mark.parametrize("make", [LinUCB, LinTS, FastLinUCB])
def test_a_context_without_named_arms_acts_through_products(world, make):
    world = world("crossed")
    run = simulate(make(seed=0), world.rewards, **world.offers)
    means = world.offers["features"][..., 0] * world.offers["contexts"][:, :1]
    assert means[np.arange(700), run.indices][200:].mean() > 0.9 * means.max(axis=1)[200:].mean()


def test_only_the_named_columns_of_wide_rows_are_used(world):
    world, columns = world("per-arm"), [5, 70_000, 200_000]
    narrow = sparse.csr_array(world.offers["contexts"])
    wide = sparse.csr_array((narrow.data, np.tile(columns, 700), narrow.indptr), (700, 2**18))
    wide += sparse.eye_array(700, 2**18, k=1000)
    picky = LinUCB(arms=5, context_columns=columns, seed=0)
    expected = simulate(LinUCB(arms=5, seed=0), world.rewards, **world.offers).indices
    np.testing.assert_array_equal(simulate(picky, world.rewards, contexts=wide).indices, expected)


def test_thompson_votes_follow_the_posterior(world):
    world, rng = world("hybrid"), np.random.default_rng(0)
    bandit = LinTS(**world.options, alpha=3, ridge=1, exploration=0, samples=4096, seed=0)
    chosen = [index for index, *_ in world.play(bandit, range(25))]
    rows = [joint_rows(*world.offer(t).values(), 5) for t in range(35)]
    x, y = np.array([rows[t][i] for t, i in enumerate(chosen)]), world.rewards[range(25), chosen]
    inverse = np.linalg.inv(x.T @ x + np.eye(x.shape[1]))
    thetas = rng.multivariate_normal(inverse @ x.T @ y, 9 * inverse, 50_000)
    for t in range(25, 35):
        wins = np.bincount((thetas @ rows[t].T).argmax(axis=1), minlength=5) / 50_000
        np.testing.assert_allclose(bandit.probabilities(**world.offer(t)), wins, atol=0.035)


@pytest.mark.parametrize(
    ("count", "width", "density"),
    [(1, 3, 1), (7, 45, 1), (19, 130, 1), (37, 150, 0.05), (90, 9, 1)],
)
def test_thompson_votes_follow_the_posterior_at_any_size(count, width, density):
    rng = np.random.default_rng(count)
    rows = rng.normal(size=(60 + count, width)) * (rng.random((60 + count, width)) < density)
    x, offer, y = rows[:60], rows[60:], rng.normal(size=60)
    bandit = LinTS(alpha=2, ridge=1, exploration=0, samples=4095, seed=0).fit(y, features=x)
    inverse = np.linalg.inv(x.T @ x + np.eye(width))
    thetas = rng.multivariate_normal(inverse @ x.T @ y, 4 * inverse, 30_000)
    wins = np.bincount((thetas @ offer.T).argmax(axis=1), minlength=count) / 30_000
    chances = bandit.probabilities(offer)
    assert (np.abs(chances - wins) <= 5 * np.sqrt(wins / 4095) + 1e-3).all()
    np.testing.assert_allclose(bandit.estimates(offer), offer @ inverse @ x.T @ y, atol=1e-9)
    choices = [bandit.choose(offer) for _ in range(50)]
    assert all(choice.probability == chances[choice.index] for choice in choices)


def test_thompson_gives_twins_the_same_chance():
    rng = np.random.default_rng(0)
    bandit = LinTS(seed=0).fit(rng.normal(size=50), features=rng.normal(size=(50, 30)))
    chances = bandit.probabilities(np.tile(rng.normal(size=(9, 30)), (2, 1)))
    np.testing.assert_array_equal(chances[:9], chances[9:])


@pytest.mark.parametrize("name", ["mushroom", "pendigits", "ag_news"])
@pytest.mark.slow
def test_defaults_match_the_tuned_textbook_on_raw_labelled_data(public_data, name):
    problem = problems.guessing(*problems.labelled(public_data, name, 256), seed=7)
    best = max(problem.earned(problems.textbook(problem, a)) for a in (0.1, 0.3, 1))
    exact, fast = (
        simulate(make(seed=0), problem.rewards, contexts=problem.features).rewards.mean()
        for make in (LinUCB, FastLinUCB)
    )
    assert exact >= 0.97 * best
    assert fast >= 0.97 * exact

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations, product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import regretless as rl
from regretless.bandits import (
    PEGE,
    UCB1,
    Choice,
    EpsilonGreedy,
    FastLinUCB,
    LinTS,
    LinUCB,
    simulate,
)

Kalman = partial(FastLinUCB, method="kalman")


def test_simulate_is_choose_and_learn(case):
    make, world = case
    indices, chances, _ = zip(*world.play(make(), range(700)), strict=True)
    run = simulate(make(), world.rewards, **world.offers)
    np.testing.assert_array_equal(run.indices, indices)
    np.testing.assert_array_equal(run.probabilities, chances)


@pytest.mark.parametrize("stop", [0, 1, 150])
def test_a_loaded_bandit_resumes_exactly(case, stop, tmp_path):
    make, world = case
    bandit = make()
    world.play(bandit, range(stop))
    bandit.save(tmp_path / "bandit.rl")
    copies = rl.load(tmp_path / "bandit.rl"), pickle.loads(pickle.dumps(bandit))
    expected = world.play(bandit, range(stop, 300))
    assert [world.play(copy, range(stop, 300)) for copy in copies] == [expected, expected]


def test_rewards_are_learned_after_a_restart(case, tmp_path, contents):
    make, world = case
    bandit = make()
    choices = [bandit.choose(**world.offer(t)) for t in range(30)]
    bandit.save(tmp_path / "bandit.rl")
    restarted = rl.load(tmp_path / "bandit.rl")
    for t in np.random.default_rng(0).permutation(30):
        bandit.learn(choices[t], world.rewards[t, choices[t].index])
        restarted.learn(Choice.from_json(choices[t].to_json()), world.rewards[t, choices[t].index])
    assert world.play(restarted, range(30, 60)) == world.play(bandit, range(30, 60))
    unborn = make()
    unborn.learn(pickle.loads(pickle.dumps(choices[0])), 1.0)
    assert unborn.learned_ == 1


def test_late_and_shuffled_rewards_give_the_ridge_solution_though_the_offer_is_reused():
    rng, bandit, offer = np.random.default_rng(0), LinUCB(ridge=1, seed=0), np.empty((4, 3))
    choices, rows, rewards = [], [], rng.normal(size=200)
    for _ in rewards:
        offer[:] = rng.normal(size=(4, 3))
        choices.append(bandit.choose(offer))
        rows.append(offer[choices[-1].index].copy())
    for t in rng.permutation(200):
        bandit.learn(choices[t], rewards[t])
    x = np.array(rows)
    np.testing.assert_allclose(bandit.weights_, np.linalg.solve(x.T @ x + np.eye(3), x.T @ rewards))


def test_threads_lose_no_reward():
    bandit = LinUCB(ridge=1, seed=0)

    def work(seed):
        offers, rows = np.random.default_rng(seed).normal(size=(1500, 4, 3)), []
        for offer in offers:
            choice = bandit.choose(offer)
            rows.append(offer[choice.index])
            bandit.learn(choice, np.sin(rows[-1]).sum())
        return rows

    with ThreadPoolExecutor(4) as pool:
        x = np.concatenate(list(pool.map(work, range(4))))
    exact = np.linalg.solve(x.T @ x + np.eye(3), x.T @ np.sin(x).sum(axis=1))
    np.testing.assert_allclose(bandit.weights_, exact)


def test_reported_probabilities_are_the_frequencies(case):
    make, world = case
    bandit = make(exploration=0.3)
    if isinstance(bandit, PEGE) or getattr(bandit, "method", None) == "svrg":
        # Their policies move with each decision, so calibration is tested over a run.
        run = simulate(bandit, world.rewards, **world.offers)
        assert np.mean(1 / run.probabilities) == pytest.approx(5, rel=0.2)
        return
    world.play(bandit, range(12))
    offer = world.offer(12)
    chances, choices = bandit.probabilities(**offer), [bandit.choose(**offer) for _ in range(2000)]
    assert chances.min() >= 0.3 / 5 - 1e-15
    assert all(choice.probability == pytest.approx(chances[choice.index]) for choice in choices)
    counts = np.bincount([choice.index for choice in choices], minlength=5)
    assert stats.chisquare(counts, 2000 * chances).pvalue > 1e-4


@pytest.mark.parametrize("make", [LinUCB, LinTS, Kalman])
def test_ties_are_split_evenly_by_the_seed(make):
    def choices(seed):
        bandit = make(exploration=0, seed=seed)
        return [bandit.choose(np.ones((4, 3))) for _ in range(400)]

    first, again, other = ([choice.index for choice in choices(seed)] for seed in (0, 0, 1))
    assert first == again != other
    assert np.bincount(first).min() > 65
    assert choices(0)[0].probability == pytest.approx(0.25)


@pytest.mark.parametrize("make", [LinUCB, LinTS, Kalman])
def test_a_ranking_reports_the_chance_of_each_arm_in_its_position(make, world):
    world, bandit = world("shared"), make(exploration=0.3, seed=0)
    world.play(bandit, range(6))
    offer = world.offers["features"][6][[0, 1, 1, 2, 3]]  # with a tie
    counts, reported = np.zeros((3, 5)), np.zeros((3, 5))
    for _ in range(1200):
        ranking = bandit.rank(3, offer)
        assert len({choice.index for choice in ranking}) == 3
        for position, choice in enumerate(ranking):
            counts[position, choice.index] += 1
            reported[position, choice.index] = choice.probability
    np.testing.assert_allclose(reported[0], bandit.probabilities(offer))
    np.testing.assert_allclose(reported.sum(axis=1), 1)
    assert (stats.chisquare(counts, 1200 * reported, axis=1).pvalue > 1e-4).all()
    assert len(bandit.rank(99, offer)) == 5


@pytest.mark.parametrize("make", [LinUCB, LinTS, Kalman, partial(Kalman, cells=2), UCB1])
def test_arms_come_and_go(make, tmp_path):
    bandit, rng = make(arms=["old", "dull"], seed=0), np.random.default_rng(0)
    pays = {"old": 1.0, "dull": 0.0, "new": 2.0, "newer": -1.0}

    def favourite():
        for context in rng.normal(size=(400, 2)):
            choice = bandit.choose(context=context)
            bandit.learn(choice, pays[choice.arm] + 0.3 * rng.normal())
        return bandit.arms_[bandit.estimates(context=[0.1, 0.1]).argmax()]

    assert favourite() == "old"
    bandit.add_arms("new")
    assert favourite() == "new"
    late = bandit.choose(context=[0, 1], arms=["new"])
    bandit.remove_arms(["new"])
    bandit.learn(late, 100)
    bandit.add_arms(["newer"])  # takes the slot, and none of what it held
    assert bandit.estimates(context=[0, 0], arms=["newer"]) < 1.7
    bandit.save(tmp_path / "bandit.rl")
    bandit = rl.load(tmp_path / "bandit.rl")
    assert (bandit.orphans_, bandit.arms_, favourite()) == (1, ["old", "dull", "newer"], "old")


def test_a_removed_arm_leaves_what_it_taught_the_shared_weights(world):
    world = world("hybrid")
    bandit = LinUCB(**world.options, ridge=1, seed=0)
    world.play(bandit, range(100))
    before = bandit.weights_
    bandit.remove_arms(["a", "c"])
    bandit.forget(1 - 1e-12)  # rebuilds from the Gram matrices
    np.testing.assert_allclose(bandit.weights_, before, atol=1e-8)


@pytest.mark.parametrize("make", [LinUCB, Kalman])
def test_rows_come_and_go(make, tmp_path):
    rng = np.random.default_rng(0)
    items = sparse.random_array((300, 50), density=0.2, format="csr", rng=rng)
    means, bandit = items @ rng.normal(size=50), make(catalogue=items[:20], ridge=1, seed=0)
    twin = make(ridge=1)  # is given the same rows as features

    def learn(choice):
        bandit.learn(choice, means[choice.arm])
        twin.partial_fit(means[[choice.arm]], features=items[[choice.arm]])

    for first in range(20, 300, 7):
        np.testing.assert_array_equal(
            bandit.add_rows(items[first : first + 7]), range(first, first + 7)
        )
        late = bandit.choose(rows=bandit.rows_[:1])
        bandit.remove_rows(bandit.rows_[:7])
        learn(late)
        for _ in range(15):
            choice = bandit.choose()
            assert choice.arm == bandit.rows_[choice.index] > first - 14
            learn(choice)
        np.testing.assert_allclose(
            bandit.estimates(), twin.estimates(items[bandit.rows_]), atol=1e-6
        )
    bandit.save(tmp_path / "bandit.rl")
    np.testing.assert_array_equal(rl.load(tmp_path / "bandit.rl").estimates(), bandit.estimates())
    assert np.corrcoef(bandit.estimates(), means[bandit.rows_])[0, 1] > 0.6
    whole = make(catalogue=items)
    size = len(pickle.dumps(whole))
    whole.remove_rows(range(280))
    assert len(pickle.dumps(whole)) < size / 3


@pytest.mark.parametrize("make", [LinUCB, LinTS, Kalman])
def test_forgetting_follows_a_change(make):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6000, 5, 4))
    means = features @ rng.normal(size=4) * np.repeat([1, -1], [4000, 2000])[:, None]
    rewards = means + rng.normal(size=means.shape)

    def share(bandit, rounds):
        chosen = simulate(bandit, rewards[rounds], features=features[rounds]).indices[-1000:]
        return means[range(5000, 6000), chosen].sum() / means[5000:].max(axis=1).sum()

    assert share(make(seed=0), slice(None)) < 0.5
    assert share(make(half_life=200, seed=0), slice(None)) > 0.9
    told = make(seed=0)
    simulate(told, rewards[:4000], features=features[:4000])
    told.forget()
    assert share(told, slice(4000, None)) > 0.9


def test_forgetting_weighs_the_rewards_and_not_the_ridge():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    bandit = LinUCB(ridge=5).fit(y[:40], features=x[:40])
    bandit.forget(0.25)
    bandit.partial_fit(y[40:], features=x[40:])
    weighted = x.T * np.repeat([0.25, 1], [40, 20])
    np.testing.assert_allclose(
        bandit.weights_, np.linalg.solve(weighted @ x + 5 * np.eye(3), weighted @ y)
    )


def test_a_warm_start_from_a_log_arrays_or_a_table_agrees(world):
    world, rng = world("per-arm"), np.random.default_rng(0)
    contexts, taken = world.offers["contexts"], rng.integers(5, size=700)
    rewards, names = world.rewards[range(700), taken], list("abcde")
    log = rl.BanditLog(rewards=rewards, chosen=taken, names=names, contexts=contexts)
    from_log = LinUCB(ridge=1).fit(log).fit(log)
    from_arrays = LinUCB(arms=names, ridge=1).fit(
        rewards, contexts=contexts, arms=np.take(names, taken)
    )
    for arm in range(5):
        x, y = contexts[taken == arm], rewards[taken == arm]
        exact = np.linalg.solve(x.T @ x + np.eye(3), x.T @ y)
        np.testing.assert_allclose(
            [from_log.arm_weights_[arm], from_arrays.arm_weights_[arm]], [exact] * 2
        )
    states = pl.DataFrame(contexts, ["x", "y", "z"])
    table = rl.read_log(states.with_columns(reward=rewards, action=np.take(names, taken)))
    estimates = FastLinUCB().fit(table).estimates(context=rl.hash_table(states[0]))
    np.testing.assert_allclose(estimates, from_log.estimates(context=contexts[0]), atol=0.6)


@pytest.mark.parametrize("make", [LinUCB, Kalman])
def test_every_storage_gives_the_same_choices(make, world):
    world = world("shared")
    features = np.round(4 * world.offers["features"][:80])

    def frozen(x):
        x = x.copy()
        x.flags.writeable = False
        return x

    runs = []
    for storage in (
        *(np.asarray, np.asfortranarray, np.ndarray.tolist, np.float32, np.int16, frozen),
        *(sparse.csr_array, sparse.csr_matrix, sparse.coo_array),
        lambda x: sparse.csr_array(x.astype(np.float32)),
        lambda x: x.astype(">f8"),
        lambda x: sparse.csr_array(x.astype(int)),
    ):
        world.offers["features"] = [storage(x) for x in features]
        runs.append(world.play(make(seed=0), range(80)))
        batch = simulate(make(seed=0), world.rewards[:80], **world.offers)
        assert batch.indices.tolist() == [index for index, *_ in runs[0]]
    assert all(run == runs[0] for run in runs)


@pytest.mark.parametrize("make", [LinUCB, Kalman])
@pytest.mark.parametrize("form", ["per-arm", "hybrid"])
def test_every_storage_of_a_context_gives_the_same_choices(make, form, world):
    pd, world = pytest.importorskip("pandas"), world(form)
    contexts, runs = np.round(world.offers["contexts"][:60]), []

    def split_in_two(x):
        columns = np.tile(np.flatnonzero(x)[::-1], 2)
        return sparse.csr_array((x[columns] / 2, columns, [0, len(columns)]), shape=(1, 3))

    for storage in (
        *(np.asarray, np.float32, list, pd.Series, pl.Series, split_in_two),
        lambda x: pd.DataFrame(x[None]),
        lambda x: sparse.csr_matrix(x[None]),
        sparse.coo_array,
    ):
        world.offers["contexts"] = [storage(x) for x in contexts]
        runs.append(world.play(make(**world.options, seed=0), range(60)))
    assert all(run == runs[0] for run in runs)


def test_exploring_costs_a_list_a_slot_here_and_there():
    arms = np.arange(100)
    bandit = EpsilonGreedy(arms=100, seed=0).fit(-1.0 * arms, arms=arms)
    misplaced = [sum(c.index != s for s, c in enumerate(bandit.rank(10))) for _ in range(2000)]
    assert max(misplaced) < 8 and np.mean(misplaced) == pytest.approx(1.05, abs=0.1)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=5), st.sampled_from([0, 0.3, 1]))
def test_a_lists_probabilities_are_those_of_every_way_to_draw_it(means, exploration):
    count, exact = len(means), np.zeros((len(means), len(means)))
    orders = [
        list(o) for o in permutations(range(count)) if sorted(means)[::-1] == [means[i] for i in o]
    ]
    for order, swaps in product(orders, product(*(range(slot, count) for slot in range(count)))):
        order, chance = order.copy(), 1 / len(orders)
        for slot, other in enumerate(swaps):
            chance *= exploration / (count - slot) + (1 - exploration) * (other == slot)
            order[slot], order[other] = order[other], order[slot]
        exact[order, range(count)] += chance
    bandit = EpsilonGreedy(arms=count, exploration=exploration, seed=0).fit(
        means, arms=range(count)
    )
    for _ in range(20):
        for slot, choice in enumerate(bandit.rank(count)):
            assert choice.probability == pytest.approx(exact[choice.index, slot])

"""Amounts that depend on a context: their densities, their quality, and their logs."""

import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless.bandits import ContextualContinuum


def revenue(budget, price):
    """It peaks at half the budget."""
    return price * (budget - price) / 25


def sales(count, seed=0):
    """Uniform prices from 0 to 10."""
    rng = np.random.default_rng(seed)
    budgets, prices = rng.uniform(4, 16, count), rng.uniform(0, 10, count)
    rewards = revenue(budgets, prices) + rng.normal(0, 0.3, count)
    return budgets, prices, rewards


@pytest.mark.parametrize("method", ["lints", "linucb"])
def test_it_finds_each_contexts_best_amount(method):
    pricer, rng, lost = (
        ContextualContinuum(0, 10, method=method, seed=0),
        np.random.default_rng(0),
        [],
    )
    for budget in rng.uniform(4, 16, 3_000):
        choice = pricer.decide({"budget": budget})
        pricer.learn(choice, revenue(budget, choice.arm) + rng.normal(0, 0.3))
        lost.append(revenue(budget, budget / 2) - revenue(budget, choice.arm))
    assert np.mean(lost[-1_000:]) < 0.06  # the best single price loses 0.12
    assert [pricer.best(context={"budget": b}) for b in (6, 14)] == pytest.approx([3, 7], abs=1)


def test_the_fast_method_learns_an_amount_for_each_label():
    pricer = ContextualContinuum(0, 10, method="fast", seed=0)
    rng, lost = np.random.default_rng(0), []
    for budget in rng.uniform(4, 16, 3_000):
        choice = pricer.decide({"band": f"from {budget // 2 * 2}"})
        pricer.learn(choice, revenue(budget, choice.arm) + rng.normal(0, 0.3))
        lost.append(revenue(budget, budget / 2) - revenue(budget, choice.arm))
    assert np.mean(lost[-1_000:]) < 0.06  # the best single price loses 0.12


@pytest.mark.parametrize("method", ["lints", "linucb"])
def test_the_logged_density_is_the_true_one(method):
    """Weighed by 1 / density, the draws integrate any function over the range."""
    pricer = ContextualContinuum(-2, 3, method=method, bins=8, exploration=0.4, seed=0)
    for amount in np.linspace(-2, 3, 50):
        pricer.learn_decision({"x": 1}, amount, -abs(amount))
    choices = [pricer.decide({"x": 1}) for _ in range(8_000)]
    amounts, densities = np.array([(choice.arm, choice.probability) for choice in choices]).T
    assert -2 <= amounts.min() < amounts.max() <= 3 and np.ptp(densities) > 0.2
    assert np.mean(1 / densities) == pytest.approx(5, rel=0.05)
    assert np.mean(amounts**2 / densities) == pytest.approx(35 / 3, rel=0.1)
    assert pricer.densities(context={"x": 1}) @ np.diff(pricer.edges_) == pytest.approx(1)


def test_a_log_and_its_stored_decisions_teach_the_same(tmp_path):
    budgets, prices, rewards = sales(500)
    frame = pl.DataFrame({"budget": budgets, "action": prices.round(1), "reward": rewards})
    warm, taught = ContextualContinuum(0, 10).fit(rl.read_log(frame)), ContextualContinuum(0, 10)
    for budget, price, reward in frame.iter_rows():
        taught.learn_decision({"budget": budget}, price, reward)
    warm.save(tmp_path / "pricer.rl")
    found = rl.load(tmp_path / "pricer.rl").estimates(context={"budget": 12})
    np.testing.assert_allclose(found, taught.estimates(context={"budget": 12}), atol=0.02)
    assert warm.best(context={"budget": 12}) == pytest.approx(6, abs=1)


@pytest.mark.slow
def test_vowpal_wabbits_amounts_are_replayed(tmp_path):
    lines = (
        f"ca {price}:{-reward}:0.1 |user budget:{budget}"
        for budget, price, reward in zip(*sales(4_000), strict=True)
    )
    (path := tmp_path / "prices.vw").write_text("\n".join(lines))
    contest = rl.compare_bandits(path, seed=0)
    best = next(iter(contest.bandits.values()))
    assert contest.gain.low > 0.2 and isinstance(best, ContextualContinuum)
    assert best.best(context={"user": {"budget": 12}}) == pytest.approx(6, abs=1)
    with pytest.raises(rl.InputError, match="ContextualContinuum"):
        rl.replay(rl.bandits.LinUCB(arms=[]), path)


def test_the_interval_of_a_replayed_amount_covers_its_true_value():
    def log(count, seed):
        budgets, prices, rewards = sales(count, seed)
        densities = np.full(count, 0.1)
        return rl.BanditLog(
            rewards=rewards, amounts=prices, propensities=densities, contexts=budgets[:, None]
        )

    pricer = ContextualContinuum(0, 10, method="linucb", bins=8, exploration=0.2).fit(log(500, 0))
    prices = (np.arange(800).reshape(8, 100) + 0.5) / 80
    truth = np.mean(
        [
            1.25 * pricer.densities(context=[budget]) @ revenue(budget, prices).mean(axis=1)
            for budget in 4 + 12 * (np.arange(300) + 0.5) / 300
        ]
    )
    values = [
        rl.replay(pricer, log(1_000, seed), learn="none").doubly_robust for seed in range(1, 101)
    ]
    assert np.mean([value.low <= truth <= value.high for value in values]) >= 0.9
    assert np.mean([value.high - value.low for value in values]) < 0.3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ContextualContinuum(1, 1), "low below the high"),
        (lambda: ContextualContinuum(0, np.inf), "high"),
        (lambda: ContextualContinuum(0, 1, bins=1), "bins"),
        (lambda: ContextualContinuum(0, 1).decide({}, k=2), "one amount"),
        (lambda: ContextualContinuum(0, 1).learn_decision({}, 1.5, 0), "action"),
        (lambda: ContextualContinuum(0, 1).fit(rl.BanditLog(rewards=[1], amounts=[2])), "action"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(rl.InputError, match=words):
        call()

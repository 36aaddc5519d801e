from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless.bandits import UCB1, LinUCB, simulate

ESTIMATES = ("ips", "snips", "doubly_robust")


def logged(seed, count=1500, rate=1.0, skew=1.5):
    """A log of three arms, from a policy that favours the wrong ones; and the true means."""
    rng = np.random.default_rng(seed)
    contexts = rng.normal(size=(count, 2))
    scores = contexts @ [[1.0, -1.0, 0.0], [0.0, 0.5, -1.0]]
    means, chances = rate / (1 + np.exp(-2 * scores)), np.exp(-skew * np.tanh(scores))
    chances /= chances.sum(axis=1, keepdims=True)
    taken = (rng.random((count, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    rewards = 1.0 * (rng.random(count) < means[range(count), taken])
    parts = {"chosen": taken, "propensities": chances[range(count), taken], "contexts": contexts}
    return rl.BanditLog(rewards=rewards, names=[0, 1, 2], **parts), means


def part_of(log, rows):
    names = ("rewards", "chosen", "propensities", "contexts")
    return replace(log, **{name: getattr(log, name)[rows] for name in names})


def test_the_values_are_the_formulas():
    log, means = logged(0)
    policy, guess, taken = (
        means / means.sum(axis=1, keepdims=True),
        means**2,
        (range(1500), log.chosen),
    )
    values = rl.off_policy_values(
        log.rewards, log.propensities, policy, log.chosen, predictions=guess
    )
    w, r = policy[taken] / log.propensities, log.rewards
    robust = np.mean((policy * guess).sum(axis=1) + w * (r - guess[taken]))
    found = [getattr(values, name).value for name in (*ESTIMATES, "gain")]
    np.testing.assert_allclose(found, [np.mean(w * r), w @ r / w.sum(), robust, robust - r.mean()])
    assert values.effective_rounds == pytest.approx(w.sum() ** 2 / (w @ w))


@pytest.mark.parametrize(("count", "rate", "skew"), [(1000, 1, 1), (100, 1, 2.5), (2000, 0.01, 1)])
def test_intervals_cover_a_fixed_policy(count, rate, skew):
    truth, covered, widths = logged(999, 400_000, rate)[1].max(axis=1).mean(), [], []
    for seed in range(200):
        log, means = logged(seed, count, rate, skew)
        greedy = np.eye(3)[means.argmax(axis=1)]
        values = rl.off_policy_values(log.rewards, log.propensities, greedy, log.chosen)
        estimates = [getattr(values, name) for name in ESTIMATES]
        covered.append([each.low <= truth <= each.high for each in estimates])
        widths.append(values.snips.high - values.snips.low)
    assert np.mean(covered, axis=0).min() >= 0.92
    assert np.median(widths) < (0.16 if count == 1000 else 1.01)


@pytest.mark.slow
def test_intervals_cover_what_a_learning_bandit_earned():
    covered = []
    for seed in range(60):
        (log, means), twin, earned = logged(seed, 250), LinUCB(arms=3, seed=0), 0
        for t, context in enumerate(log.contexts):
            earned += twin.probabilities(context=context) @ means[t] / 250
            twin.partial_fit(log.rewards[[t]], contexts=[context], arms=log.chosen[[t]])
        result = rl.replay(LinUCB(arms=3, seed=0), log)
        covered.append(
            [getattr(result, n).low <= earned <= getattr(result, n).high for n in ESTIMATES]
        )
    assert np.mean(covered, axis=0).min() >= 0.9


def test_matched_replay_meets_what_a_live_run_would():
    replayed, live = [], []
    for seed in range(20):
        log, means = logged(seed, 6000, skew=0.7)
        result = rl.replay(bandit := LinUCB(seed=seed), log, learn="matched")
        count = result.matched_rounds
        assert bandit.learned_ == count > 300
        rewards = 1.0 * (np.random.default_rng(seed).random((count, 3)) < means[:count])
        live.append(
            simulate(LinUCB(seed=seed), rewards, contexts=log.contexts[:count]).rewards.mean()
        )
        replayed.append(result.matched.value)
    assert np.mean(replayed) == pytest.approx(np.mean(live), abs=0.02)


def test_a_frozen_bandit_learns_nothing_and_has_its_true_value():
    bandit, (log, means) = LinUCB(seed=0).fit(logged(1)[0]), logged(2, 4000)
    truth = np.mean(
        [bandit.probabilities(context=x) @ m for x, m in zip(log.contexts, means, strict=True)]
    )
    result = rl.replay(bandit, log, learn="none", level=0.99)
    assert bandit.learned_ == 1500
    assert result.doubly_robust.low < truth < result.doubly_robust.high < truth + 0.1


def test_a_log_in_parts_gives_the_same_answer():
    log = logged(0, 40_000)[0]
    whole = rl.replay(LinUCB(seed=0), log)
    cut = rl.replay(
        LinUCB(seed=0), (part_of(log, rows) for rows in np.split(np.arange(40_000), [1, 700, 700]))
    )
    for name in (*ESTIMATES, "matched", "gain"):
        assert vars(getattr(cut, name)) == pytest.approx(vars(getattr(whole, name)))
    np.testing.assert_allclose(cut.curve, whole.curve)
    assert whole.curve[-1] == pytest.approx([40_000, whole.doubly_robust.value, whole.logged.value])


def test_a_log_that_never_explored_gives_a_wide_interval_and_says_why():
    rewards = 1.0 * (np.arange(1000) % 10 == 0)
    values = rl.off_policy_values(rewards, np.ones(1000), np.full((1000, 2), 0.5), np.zeros(1000))
    assert values.doubly_robust.low <= 0.05 and values.doubly_robust.high >= 0.55
    assert "does not try" in values.notes[0]


def test_a_thinned_round_counts_for_those_dropped():
    log = rl.BanditLog(
        rewards=[1, 0], chosen=[0, 0], propensities=[1, 1], names=["a"], weights=[9, 1]
    )
    assert rl.replay(UCB1(), log).ips.value == pytest.approx(0.9)


def test_the_contest_picks_a_learner_that_uses_the_context():
    contest = rl.compare_bandits(logged(0, 5000)[0])
    assert set(list(contest.replays)[:3]) == {"fast", "linucb", "lints"}
    assert contest.verdict == "better" and contest.bandits[contest.best].learned_ == 5000
    assert contest.gain.low < contest.replays[contest.best].gain.low


@pytest.mark.slow
def test_the_best_of_six_is_seldom_called_better_by_luck():
    verdicts = []
    for seed in range(40):
        log = logged(seed, 400, skew=0)[0]
        log.rewards = np.random.default_rng(seed + 100).normal(size=400)
        verdicts.append(rl.compare_bandits(log).verdict)
    assert verdicts.count("better") <= 3


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"propensities": None}, "no propensities"),
        ({"propensities": np.zeros(1500)}, r"propensities\[0\] is 0"),
        ({"chosen": np.full(1500, 3)}, r"chosen\[0\] is 3"),
        ({"rewards": np.full(1500, np.nan)}, r"rewards\[0\] is nan"),
        ({"contexts": np.full((1500, 2), np.inf)}, "contexts, row 0"),
        ({"starts": np.arange(1501)}, "starts"),
    ],
)
def test_a_log_spoilt_after_it_was_made_is_refused(edit, words):
    log, bandit = logged(0)[0], LinUCB()
    vars(log).update(edit)
    with pytest.raises(rl.InputError, match=words):
        rl.replay(bandit, log)
    assert bandit.learned_ == 0


def test_published_figures(public_data):
    news = rl.read_bandit_log(public_data / "vw/rcv1_raw_cb_small.vw")
    for arm, cost in ((0, 0.448), (1, 0.506)):
        always = np.eye(2)[[arm] * 1000]
        values = rl.off_policy_values(news.rewards, news.propensities, always, news.chosen)
        assert (values.ips.value, values.logged.value) == pytest.approx((-cost, -0.477))
    clicks = pl.read_csv(public_data / "open_bandit/bts_men.csv.gz", infer_schema_length=None)
    uniform = np.full((10_000, 34), 1 / 34)
    values = rl.off_policy_values(
        clicks["click"], clicks["propensity_score"], uniform, clicks["item_id"]
    )
    assert (values.ips.value, values.snips.value) == pytest.approx((0.003009, 0.003189), abs=1e-6)
    assert values.ips.low < 0.0046 < values.ips.high

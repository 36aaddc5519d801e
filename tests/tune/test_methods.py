"""What the methods find, judged by the true value of the recommended setting."""

import math
from collections import Counter
from copy import copy
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tune.objectives import objective

from regretless.tune import Choice, Integer, Real, Study, maximize, minimize
from regretless.tune.study import METHODS

SQUARE = {"x": Real(0, 1), "y": Real(0, 1)}


def bowl(x, y):
    return 4 * (x - 0.8) ** 2 + 2 * (y - 0.3) ** 2


def noisy(function, seed, deviation=0.1):
    rng = np.random.default_rng(seed)
    return lambda **params: function(**params) + rng.normal(0, deviation)


@pytest.mark.parametrize("method", METHODS)
def test_the_recommendation_beats_the_luckiest_trial(method):
    runs = [minimize(noisy(bowl, s), SQUARE, budget=150, method=method, seed=s) for s in range(6)]
    regret = np.mean([bowl(**run.params) for run in runs])
    assert regret < min(0.02, np.mean([bowl(**run.luckiest.params) for run in runs]))
    assert np.mean([run.noise for run in runs]) == pytest.approx(0.1, rel=0.25)


@pytest.mark.parametrize("method", ["bayes", "uct", "uct-tree", "uct-talk", "rspsa"])
def test_trials_gather_where_scores_are_good(method):
    trials = minimize(noisy(bowl, 0), SQUARE, budget=300, method=method).trials
    # A uniform trial has a mean of 0.86.
    assert np.mean([bowl(**trial.params) for trial in trials[150:]]) < 0.45


@pytest.mark.slow
@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, value: rng.normal(0, 0.2),
        lambda rng, value: rng.normal(0, 0.3 / (1 + 4 * value)),
        lambda rng, value: 0.2 * (rng.exponential() - 1),
    ],
    ids=["normal", "largest at the best", "skewed"],
)
def test_intervals_cover_the_true_value(noise):
    covered, widths = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        best = minimize(lambda x, y, r=rng: bowl(x, y) + noise(r, bowl(x, y)), SQUARE, seed=seed)
        covered.append(best.estimate.low <= bowl(**best.params) <= best.estimate.high)
        widths.append(best.estimate.high - best.estimate.low)
    assert np.mean(covered) >= 0.875
    assert np.mean(widths) < 0.4


@pytest.mark.slow
@pytest.mark.parametrize("method", ["random", "uct-talk", "rspsa"])
def test_intervals_cover_where_few_trials_lie_near_a_sharp_optimum(method):
    covered = []
    for case, seed in product(["hartmann6", "ackley5"], range(500, 512)):
        (width, truth), rng = objective(case, seed), np.random.default_rng(seed)
        best = minimize(
            lambda f=truth, r=rng, **x: f([*x.values()]) + r.normal(0, 0.1),
            {f"x{axis}": Real(0, 1) for axis in range(width)},
            budget=200,
            method=method,
            seed=seed,
        )
        covered.append(best.estimate.low <= truth([*best.params.values()]) <= best.estimate.high)
    assert np.mean(covered) >= 0.8


@pytest.mark.slow
def test_long_rspsa_runs_try_their_answer_and_so_cover_a_sharp_optimum():
    def funnel(**x):
        return math.sqrt(math.dist(x.values(), [0.3, 0.6, 0.7, 0.45]))

    space = {name: Real(0, 1) for name in "abcd"}
    runs = [
        minimize(noisy(funnel, s), space, budget=600, method="rspsa", seed=s) for s in range(10)
    ]
    covered = [run.estimate.low <= funnel(**run.params) <= run.estimate.high for run in runs]
    assert np.mean(covered) >= 0.8
    assert np.median([run.estimate.high - run.estimate.low for run in runs]) < 0.3
    for run in runs:
        gaps = [math.dist(run.params.values(), trial.params.values()) for trial in run.trials]
        assert sorted(gaps)[4] < 0.07


def test_few_trials_beat_the_tree_and_their_intervals_cover():
    regrets, covered = {"bayes": [], "uct": []}, []
    for case, seed in product(["hartmann6_in_20", "kinked10", "styblinski4"], range(700, 707)):
        width, truth = objective(case, seed)
        space = {f"x{axis}": Real(0, 1) for axis in range(width)}
        for method in ("uct", "bayes"):
            function = noisy(lambda f=truth, **x: f([*x.values()]), seed)
            best = minimize(function, space, budget=30, method=method, seed=seed)
            regrets[method].append(truth([*best.params.values()]))
        covered.append(best.estimate.low <= regrets["bayes"][-1] <= best.estimate.high)
    assert np.mean(regrets["bayes"]) < 0.75 * np.mean(regrets["uct"])
    assert np.mean(covered) >= 0.85


def test_an_optimum_in_a_corner_is_found_though_the_prior_favours_the_middle():
    space = {name: Real(0, 1) for name in "abcd"}
    assert minimize(lambda a, b, c, d: a + b + 2 - c - d, space, budget=30).luckiest.score < 0.01


def test_random_search_ignores_the_scores():
    low, high = (job(bowl, SQUARE, budget=100, method="random") for job in (minimize, maximize))
    assert [trial.params for trial in low.trials] == [trial.params for trial in high.trials]


def test_rspsa_checks_have_seeds_of_their_own():
    study = Study(SQUARE, method="rspsa")
    for _ in range(100):
        trial = study.ask()
        study.tell(trial, bowl(**trial.params) + np.random.default_rng(trial.seed).normal(0, 0.1))
    uses = Counter(trial.seed for trial in study.trials)
    assert [t.number for t in study.trials if uses[t.seed] == 1] == [58, 59, 78, 79, 98, 99]
    assert study.best().noise > 0


def test_without_noise_the_answer_is_the_best_trial():
    best = maximize(lambda x, y: -bowl(x, y), SQUARE, budget=60)
    assert best.params == best.luckiest.params
    assert best.estimate.low == best.estimate.high == -bowl(**best.params) > -1e-4


def test_wins_and_losses_are_not_taken_for_exact_scores():
    rng = np.random.default_rng(0)
    best = maximize(lambda x, y: rng.random() < 0.9 / (1 + 3 * bowl(x, y)), SQUARE, budget=400)
    assert best.estimate.low < 0.9 / (1 + 3 * bowl(**best.params)) < best.estimate.high
    assert bowl(**best.params) < 0.1


def test_mixed_parameters():
    def loss(rate, depth, kind):
        offset = {"a": 0.5, "b": 0.8, "c": 0.0, "d": 0.4}[kind]
        return (math.log10(rate) + 3) ** 2 / 4 + math.log2(depth / 8) ** 2 / 4 + offset

    space = {
        "rate": Real(1e-6, 1, log=True),
        "depth": Integer(1, 100, log=True),
        "kind": Choice(list("abcd")),
    }
    for seed in range(4):
        assert loss(**minimize(noisy(loss, seed), space, budget=120, seed=seed).params) < 0.05


def test_an_exact_discrete_objective_is_not_run_twice_for_nothing():
    space = {"a": Integer(0, 19), "b": Integer(0, 19)}
    best = minimize(lambda a, b: (a - 3) ** 2 + 1.1 * (b - 12) ** 2, space, budget=120)
    assert best.params == {"a": 3, "b": 12}
    assert len({tuple(trial.params.values()) for trial in best.trials}) > 95


def test_trials_that_blow_up_do_not_hide_the_best():
    def loss(x, y):
        return 1e12 * y if y > 0.7 else bowl(x, y)

    regrets = [
        loss(**minimize(noisy(loss, s), SQUARE, budget=150, seed=s).params) for s in range(5)
    ]
    assert np.mean(regrets) < 0.03


@pytest.mark.parametrize("method", ["bayes", "uct", "uct-tree"])
def test_failures_steer_the_search_away(method):
    def loss(x, y):
        return math.nan if x > 0.6 else bowl(x, y)

    # The scores fall toward the failing side, so a search that ignored failures would stay there.
    for seed in range(4):
        best = minimize(noisy(loss, seed, 0.05), SQUARE, budget=150, method=method, seed=seed)
        assert np.mean([trial.state == "failed" for trial in best.trials[50:]]) < 1 / 3
        assert loss(**best.params) < 0.16 + 0.25


def test_failures_that_strike_anywhere_do_not_mislead():
    rng = np.random.default_rng(0)
    flaky = noisy(lambda x, y: math.nan if rng.random() < 0.25 else bowl(x, y), 1)
    assert (
        np.mean([bowl(**minimize(flaky, SQUARE, budget=200, seed=s).params) for s in range(5)])
        < 0.02
    )


@pytest.mark.parametrize("method", ["bayes", "uct", "uct-tree"])
def test_pending_trials_push_new_ones_apart(method):
    def spread(release):
        study, function = Study(SQUARE, method=method), noisy(bowl, 0)
        for _ in range(40):
            trial = study.ask()
            study.tell(trial, function(**trial.params))
        points = []
        for _ in range(30):
            # With no pending trial, a copy's next trial differs only by its seed.
            asked = copy(study) if release else study
            asked.seed = len(points)
            points.append([*asked.ask().params.values()])
        points = np.array(points)
        return np.linalg.norm(points[:, None] - points, axis=2).mean()

    assert spread(release=False) > 1.2 * spread(release=True)


@pytest.mark.parametrize("method", METHODS)
def test_units_do_not_matter(method):
    def points(scale, shift):
        function = noisy(bowl, 0)
        best = minimize(lambda **p: scale * function(**p) + shift, SQUARE, budget=30, method=method)
        return [list(trial.params.values()) for trial in best.trials]

    np.testing.assert_allclose(points(1, 0), points(1e-6, 3e-6), atol=1e-4)
    np.testing.assert_allclose(points(1, 0), points(1e9, -7e9), atol=1e-4)


def test_rspsa_steps_against_the_gradient_and_shares_seeds_within_a_pair():
    trials = minimize(lambda x: 3 * x, {"x": Real(0, 1)}, budget=6, method="rspsa").trials
    pairs = np.sort(np.reshape([trial.params["x"] for trial in trials], (3, 2)))
    np.testing.assert_allclose(pairs, [[0.3, 0.7], [0.3, 0.7], [0.2, 0.6]])
    study = Study(SQUARE, method="rspsa")
    seeds = [study.ask().seed for _ in range(3)]
    assert seeds[0] == seeds[1] != seeds[2]


wild = st.sampled_from([0.0, 1.0, math.nan, 1e150, -1e150, 1e-300, 5e-324, -3.5, math.inf])


@settings(max_examples=60)
@given(st.sampled_from(list(METHODS)), st.lists(wild, min_size=1, max_size=9), st.integers(1, 40))
def test_any_scores_leave_every_trial_in_its_range(method, cycle, stretch):
    study = Study({"x": Real(0, 1), "n": Integer(3, 3), "c": Choice("a", "b")}, method=method)
    for number in range(60):
        trial = study.ask()
        assert 0 <= trial.params["x"] <= 1
        study.tell(trial, cycle[number // stretch % len(cycle)])
    if study.counts()[0]:
        estimate = study.best().estimate
        assert estimate.low <= estimate.value <= estimate.high


@pytest.mark.parametrize("method", ["bayes", "uct", "random"])
def test_a_flat_floor_between_steep_walls_is_not_extrapolated_below(method):
    """As with most training losses: many settings are nearly as good, and the rest are wild."""
    space = {name: Real(0, 1) for name in "abcdef"}

    def loss(**params):
        x = np.array(list(params.values()))
        return 0.4 + 0.01 * x[0] + (np.maximum(abs(x - 0.4) - 0.25, 0) ** 2).sum() ** 2 * 30

    for seed in range(5):
        best = minimize(noisy(loss, seed, 0.005), space, seed=seed, method=method)
        assert loss(**best.params) < 0.42
        assert best.estimate.high > 0.4

"""No trial is wasted on a setting whose score is known."""

import math

import numpy as np
import pytest

from regretless.tune import Choice, Integer, Real, Study, maximize, minimize, optimize
from regretless.tune.study import METHODS

GRID = {"a": Integer(0, 3), "b": Integer(1, 3, log=True)}


def exact(a, b):
    return (a - 2) ** 2 + abs(b - 2)


def settings(trials):
    return {tuple(trial.params.values()) for trial in trials}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("workers", [1, 4])
def test_an_exact_objective_on_a_small_grid_is_tried_in_full_and_then_left(method, workers):
    best = minimize(exact, GRID, method=method, workers=workers)
    assert len(settings(best.trials[:12])) == 12
    assert len(best.trials) < 24 + workers
    assert (best.params, best.estimate.low, best.estimate.high) == ({"a": 2, "b": 2}, 0, 0)
    optimize(best.study, exact, budget=200)
    assert best.study.trials == best.trials
    assert best.study.ask().params["a"] in range(4)


def test_the_first_trials_go_through_every_option():
    for seed in range(10):
        study = Study({"kind": Choice(list("xyz")), "rate": Real(0, 1)}, seed=seed)
        assert {study.ask().params["kind"] for _ in range(3)} == set("xyz")


def test_noise_keeps_a_run_on_a_small_grid_going():
    rng = np.random.default_rng(0)
    assert len(minimize(lambda a, b: exact(a, b) + rng.normal(), GRID, budget=60).trials) == 60


def test_a_run_of_wins_is_no_proof_that_an_option_always_wins():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        best = maximize(lambda p, r=rng: r.random() < p, {"p": Choice(0.03, 0.97)}, budget=30)
        assert len(best.trials) == 30
        assert best.estimate.low < best.estimate.high


def test_a_setting_that_failed_once_gets_another_try():
    failed = set()

    def flaky(a, b):
        if (a, b) == (2, 2) and not failed:
            failed.add((a, b))
            return math.nan
        return exact(a, b)

    assert minimize(flaky, GRID).params == {"a": 2, "b": 2}

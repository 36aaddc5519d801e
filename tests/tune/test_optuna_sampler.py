import pickle

import numpy as np
import pytest

from regretless import tune

optuna = pytest.importorskip("optuna")
suites = pytest.importorskip("optuna.testing.pytest_samplers")
UCTSampler = tune.UCTSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


class TestOptunasOwnSuites(
    suites.BasicSamplerTestCase, suites.RelativeSamplerTestCase, suites.SingleOnlySamplerTestCase
):
    @pytest.fixture
    def sampler(self):
        return lambda: UCTSampler(seed=0)


def truth(rate, depth, kind):
    return -((np.log10(rate) + 3) ** 2) / 4 - (depth - 6) ** 2 / 20 - (kind != "b")


def objective(trial):
    rate = trial.suggest_float("rate", 1e-6, 1, log=True)
    value = truth(rate, trial.suggest_int("depth", 1, 12), trial.suggest_categorical("kind", "abc"))
    if rate > 0.1:
        raise optuna.TrialPruned
    return value + np.random.default_rng(trial.number).normal(0, 0.1)


@pytest.mark.parametrize("jobs", [1, 3])
def test_it_maximises_and_recommends(jobs):
    sampler = UCTSampler(seed=1)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(objective, n_trials=150, n_jobs=jobs)
    params, estimate = sampler.recommend(study)
    assert truth(**params) > -0.1
    assert estimate.value == pytest.approx(truth(**params), abs=0.1)
    assert np.mean([truth(**trial.params) for trial in study.trials[75:]]) > -0.6


def test_a_pickled_sampler_goes_on_as_the_original_would():
    whole, parts = (optuna.create_study(sampler=UCTSampler(seed=2)) for _ in range(2))
    whole.optimize(objective, n_trials=50)
    parts.optimize(objective, n_trials=30)
    parts.sampler = pickle.loads(pickle.dumps(parts.sampler))
    parts.optimize(objective, n_trials=20)
    assert [t.params for t in parts.trials] == [t.params for t in whole.trials]


def test_conditional_parameters_are_searched_jointly_and_recommended():
    def conditional(trial):
        rate = trial.suggest_float("rate", 0, 1)
        if trial.suggest_categorical("kind", ["a", "b"]) == "a":
            return 9 * (trial.suggest_float("x", 0, 1) - rate) ** 2 + (rate - 0.7) ** 2
        return 0.3 + trial.suggest_float("y", 0, 1)

    sampler = UCTSampler(seed=0)
    study = optuna.create_study(sampler=sampler)
    study.optimize(conditional, n_trials=60)
    near = pytest.approx(0.7, abs=0.03)
    assert sampler.recommend(study)[0] == {"kind": "a", "rate": near, "x": near}


def test_layers_that_a_count_brings_and_ranges_that_change_are_searched():
    def layers(trial):
        widths = [trial.suggest_int(f"w{i}", 1, 9) for i in range(trial.suggest_int("n", 1, 3))]
        return abs(sum(widths) - 20) + trial.suggest_float("cut", 0, widths[0])

    study = optuna.create_study(sampler=UCTSampler(seed=0))
    study.optimize(layers, n_trials=60)
    assert study.best_value < 1.5


@pytest.mark.parametrize("pruner", [optuna.pruners.MedianPruner, optuna.pruners.HyperbandPruner])
def test_a_pruned_trials_last_value_is_not_taken_for_a_final_one(pruner):
    def running_total(trial):
        x = trial.suggest_float("x", 0, 1)
        for step in range(1, 11):
            trial.report(step * (1 + (x - 0.3) ** 2), step)
            if step < 10 and trial.should_prune():
                raise optuna.TrialPruned
        return 10 * (1 + (x - 0.3) ** 2)

    sampler = UCTSampler(seed=0)
    study = optuna.create_study(sampler=sampler, pruner=pruner(), study_name="total")
    study.optimize(running_total, n_trials=40)
    assert study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    params, estimate = sampler.recommend(study)
    assert params["x"] == pytest.approx(0.3, abs=0.05)
    assert estimate.low - 1e-9 <= 10 * (1 + (params["x"] - 0.3) ** 2) <= estimate.high + 1e-9


def test_the_recommendation_meets_the_constraints():
    def constrained(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("least", 0.5 - x)
        return x

    sampler = UCTSampler(seed=0)
    study = optuna.create_study(sampler=sampler)
    study.optimize(constrained, n_trials=50)
    assert 0.5 <= sampler.recommend(study)[0]["x"] < 0.6

"""Stopping poor trials early."""

import math
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import regretless as rl
from regretless.tune import Program, Real, Study, maximize, minimize, optimize

SQUARE = {"x": Real(0, 1), "y": Real(0, 1)}
STEPS = 30


def bowl(x, y):
    return 4 * (x - 0.8) ** 2 + 2 * (y - 0.3) ** 2


def training(x, y, seed=None):
    rng = np.random.default_rng(seed)
    for step in range(1, STEPS + 1):
        yield bowl(x, y) + 1 / step - 1 / STEPS + (0 if seed is None else rng.normal(0, 0.03))


def share_of_compute(trials):
    return np.mean([trial.steps for trial in trials]) / STEPS


def story(trials):
    return [(trial.params, trial.state, trial.score, trial.steps, trial.curve) for trial in trials]


def test_poor_trials_are_stopped_and_the_answer_is_as_good():
    runs = [minimize(training, SQUARE, budget=50, seed=s, seed_argument="seed") for s in range(4)]
    assert np.mean([share_of_compute(run.trials) for run in runs]) < 0.4
    assert np.mean([bowl(**run.params) for run in runs]) < 0.02
    for run in runs:
        assert run.params in [trial.params for trial in run.trials if trial.state == "done"]
        assert all((t.state == "stopped") == (t.score is None) for t in run.trials)
        assert all((t.state == "stopped") == (t.steps < STEPS) for t in run.trials)
        assert run.study.counts()[0] + run.study.stopped == 50


def test_without_stopping_every_trial_runs_to_its_end():
    trials = minimize(training, SQUARE, budget=12, stop_early=False).trials
    assert [t.score for t in trials] == pytest.approx([bowl(**t.params) for t in trials])
    assert trials[0].curve[4] == pytest.approx(np.mean(list(training(0.5, 0.5))[4:6]))


@pytest.mark.parametrize("job", [minimize, maximize])
def test_a_partial_score_is_never_taken_for_a_final_one(job):
    sign = 1 if job is minimize else -1

    def running_total(x, y):
        yield from (sign * step * (1 + bowl(x, y)) for step in range(1, 11))

    best = job(running_total, SQUARE, budget=40)
    assert best.study.stopped > 5
    assert 10 <= sign * best.luckiest.score < 10.2
    assert best.estimate.low <= sign * 10 * (1 + bowl(**best.params)) <= best.estimate.high


def test_a_slow_starter_that_ends_best_is_found():
    def crossing(x, y):
        for step in range(1, STEPS + 1):
            yield math.exp(-step / (1 + 6 * x)) + 0.3 * (1 - x) + (y - 0.3) ** 2

    for seed in range(3):
        assert minimize(crossing, SQUARE, budget=40, seed=seed).params["x"] > 0.85


def test_a_best_setting_that_starts_slower_than_the_first_trials_is_reached():
    def loss(x, y, z):
        return (x - 0.2) ** 2 + (y - 0.75) ** 2 + 0.3 * (z - 0.6) ** 2

    def slow(x, y, z):
        for step in range(1, STEPS + 1):
            yield loss(x, y, z) + 2 * math.exp(-step * (0.15 + x))

    runs = [minimize(slow, SQUARE | {"z": Real(0, 1)}, budget=50, seed=s) for s in range(10, 16)]
    assert np.mean([loss(**run.params) for run in runs]) < 0.008


@pytest.mark.slow
def test_intervals_cover_after_stopping():
    runs = [minimize(training, SQUARE, budget=60, seed=s, seed_argument="seed") for s in range(40)]
    assert np.mean([r.estimate.low <= bowl(**r.params) <= r.estimate.high for r in runs]) >= 0.875
    assert np.median([run.estimate.high - run.estimate.low for run in runs]) < 0.3


def test_a_trial_that_blows_up_does_not_end_all_stopping():
    study = Study(SQUARE)
    optimize(study, lambda x, y: (1e140 * s for s in training(x, y)), budget=1)
    optimize(study, training, budget=30)
    assert study.stopped > 10


def test_a_stopped_generator_is_closed_and_a_returned_score_is_the_final_one():
    closed = []

    def objective(x, y):
        try:
            yield math.nan
            yield from training(x, y)
            return 100 + bowl(x, y)
        finally:
            closed.append(x)

    best = minimize(objective, SQUARE, budget=15)
    assert len(closed) == 15
    assert best.study.stopped
    assert best.luckiest.score > 100


@pytest.mark.parametrize(
    ("scores", "error"), [([], "no score"), ([1, math.nan], "nan"), ([(1, 0.5)], "one number")]
)
def test_a_generator_without_a_final_score_fails(scores, error):
    with pytest.raises(rl.tune.TrialsFailed, match=error):
        minimize(lambda x, y: (score for score in scores), SQUARE)


def test_resuming_saving_reporting_by_hand_and_processes_all_give_the_same_trials(tmp_path):
    whole, path = minimize(training, SQUARE, budget=25), tmp_path / "s.db"
    minimize(training, SQUARE, budget=12, study=path).study.save(tmp_path / "s.rl")
    optimize(loaded := rl.load(tmp_path / "s.rl"), training, budget=25)
    by_hand = Study(SQUARE)
    for _ in range(25):
        scores = list(training(**(trial := by_hand.ask()).params))
        if not any(by_hand.report(trial, score) for score in scores):
            by_hand.tell(trial, scores[-1])
    resumed = minimize(training, SQUARE, budget=25, study=path)
    for other in (resumed, loaded, by_hand):
        assert story(other.trials) == story(whole.trials)
    assert whole.study.table()["steps"].to_list() == [trial.steps for trial in whole.trials]


def test_trials_in_other_processes_are_stopped_without_importing_the_library():
    def objective(x, y):
        assert "regretless" not in sys.modules
        yield from ((x - 0.8) ** 2 + y + 1 / step for step in range(1, 11))

    best = minimize(objective, SQUARE, budget=15, processes=True, workers=2)
    assert best.study.stopped > 3
    assert best.study.counts()[1] == 0


def test_a_released_study_takes_stopped_trials(tmp_path):
    kinds = Path(__file__).parents[2] / "fixtures" / "kinds"
    path = shutil.copy(kinds / "tune.Study-sqlite.sqlite", tmp_path)
    with Study(path=path) as study:
        before = study.trials
        optimize(study, lambda x, n, kind: training(x, n / 4), budget=len(before) + 20)
    reopened = Study(path=path)
    assert reopened.trials == study.trials
    assert reopened.trials[: len(before)] == before
    assert reopened.stopped


def test_a_program_is_killed_when_its_printed_scores_are_poor(tmp_path):
    # After the four that run to their end, a bad trial would hang unless it were stopped.
    script = (
        'for i in 1 2 3 4 5 6; do echo "epoch $i loss $0"; '
        '[ {trial} -ge 4 ] && [ "$0" = 1.0 ] && sleep 600; done; echo "took 3 s"'
    )
    study = Study({"x": Real(0, 1)})
    for x in (0.1, 0.2, 0.4, 0.3, 1.0, 0.0):
        study.enqueue({"x": x})
    program = Program(["sh", "-c", script, "{x}"], score="loss")
    optimize(study, program, budget=6, stop_early=True, timeout=60)
    found = [(trial.state, trial.score, trial.steps) for trial in study.trials]
    assert found[3:] == [("done", 0.3, 6), ("stopped", None, 1), ("done", 0.0, 6)]
    optimize(study, Program(["printf", r"9\n9\n9\n{x}"]), budget=9)
    assert [trial.steps for trial in study.trials[6:]] == [0, 0, 0]

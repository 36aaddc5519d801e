"""Which number in a program's output becomes its score."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regretless.tune import Choice, Program, Study, optimize
from regretless.tune.objectives.attempt import TrialFailure
from regretless.tune.objectives.scores import ScoreReader


@pytest.mark.parametrize(
    ("output", "name", "score"),
    [
        ("epoch 1\r\n0.25\r\n\r\n", None, 0.25),
        ("f1 score: -1.5e-3\nDone", None, -0.0015),
        ("\x1b[32mloss=.5\x1b[0m", None, 0.5),
        ("3\nnp.float64(0.75)", None, 0.75),
        ("Loaded 500 rows\nAccuracy is 93.5%.", None, 93.5),
        ("batch: 32\n93.5% accuracy", None, 93.5),
        ("loss 3\nloss inf", None, math.inf),
        ("Loaded 500 rows\nthroughput: 120\nthroughput: 123", None, 123),
        ("time: 12.3 s", None, 12.3),
        ("profit: -$12", None, -12),
        ("loss=9 val_loss=7\nloss: 2 val_loss: 1\ntook 3 s", "loss", 2),
        ('{"step": 9, "auc": 0.8, "n": 4}', "auc", 0.8),
        ("loss = tensor(0.5000)", "loss", 0.5),
        ("loss = tensor([0.5000], grad_fn=<Add>)", "loss", 0.5),
        ("loss 0.9\nloss: [0.2]", "loss", 0.2),
        ("loss 0.9\nThe final loss was 0.2.", "loss", 0.2),
        ("loss 0.2\nSaved the loss curve as loss.png", "loss", 0.2),
        ("loss 0.2\rloss 0.125 100 steps", "loss", 0.125),
        ("loss 0.2\nloss NaN", "loss", math.nan),
        ("profit: 5\nprofit: $12", "profit", 12),
        ("won 3 of 4\nwon 7 of 9", r"won (\d+)", 7),
    ],
)
def test_scores_are_read(output, name, score):
    assert ScoreReader(name).read(output).score == pytest.approx(score, nan_ok=True)


@pytest.mark.parametrize(
    ("output", "name"),
    [
        ("", None),
        ("epoch 3 loss 0.2", None),
        ("0,25", None),
        ("0.2\nfinished at 12:30:01", None),
        ("0.2\ntook 3.5s", None),
        ("0.25\nDone in 12.3 seconds", None),
        ("Done in 12.3 seconds", None),
        ("loss: 0.25\nelapsed: 12.3", None),
        ("epoch 3 loss 0.2\nexit code 0", None),
        ("0.25\nSaved checkpoint 3", None),
        ("0.25\n12 s", None),
        ("throughput: 120\nthreads: 4", None),
        ("0.5\nNone", None),
        ("loss 0.5\nloss None", None),
        ("0.5\nTraining diverged", None),
        ("loss=1,234.5", "loss"),
        ("loss=2\nloss=1,5", "loss"),
        ("val_loss=1", "loss"),
        ("epoch 1 loss 0.5\nepoch 2 loss None", "loss"),
        ("epoch 1 loss 0.5\nepoch 2 loss exploded", "loss"),
        ('{"loss": 0.5}\n{"loss": null}', "loss"),
        ("loss 0.5\nloss:", "loss"),
        ("loss 0.5\nloss fell to 0.2", "loss"),
        ("loss: [0.5, 0.2]", "loss"),
        ("loss: 1.5D-03", "loss"),
        ("time: 1m30s", "time"),
        ("sales: 12k", "sales"),
        ("sales: 1 234", "sales"),
        ("loss 0.5\nloss nan", r"loss ([\d.]+)"),
        ("loss 1e-05", r"loss ([\d.]+)"),
        ("-3 points", r"(\d+) points"),
    ],
)
def test_unclear_output_is_never_guessed_at(output, name):
    with pytest.raises(TrialFailure):
        ScoreReader(name).read(output)


@given(st.floats(allow_nan=False), st.sampled_from(["{!r}", "{:.17e}", "{:+.17g}"]))
def test_any_float_is_read_back(number, form):
    for name, line in ((None, ""), (None, "loss: "), ("loss", "step 3 loss=")):
        assert ScoreReader(name).read(f"loss 7\n{line}{form.format(number)}").score == number


def test_scores_in_two_units_are_not_compared():
    study = Study({"time": Choice("900ms", "1.2s")})
    study.enqueue({"time": "900ms"})
    optimize(study, Program(["echo", "time: {time}"], score="time"), budget=2)
    assert study.trials[0].score == 900
    assert "same unit" in study.trials[1].error

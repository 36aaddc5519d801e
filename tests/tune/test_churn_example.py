import runpy
from pathlib import Path

import numpy as np
import pytest

from regretless.tune import minimize

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tune_churn.py"))


@pytest.mark.slow
def test_the_tuned_network_predicts_customers_that_no_trial_saw(public_data):
    churn = EXAMPLE["Churn"](public_data / "telco_churn" / "Telco-Customer-Churn.csv")
    assert (len(churn.x), churn.churned.sum()) == (7043, 1869)
    assert not np.intersect1d(churn.tuning, churn.held_out).size
    best = minimize(churn.trial, EXAMPLE["SPACE"], seed_argument="seed")
    # Predicting the base rate for everyone has a loss of 0.58.
    assert churn.judge(best.params) < 0.445

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from offline import traps

CHANCE = pl.col("propensity")


def test_the_chance_of_treatment_is_converted(rng, judged):
    table = traps.chance_of_treatment(rng)[0]
    own = pl.when(pl.col("action") == "mail").then(CHANCE).otherwise(1 - CHANCE)
    found, right = judged(table), judged(table.with_columns(propensity=own))
    assert vars(found.gain) == pytest.approx(vars(right.gain))
    assert "chance of 'mail'" in found.audit[0] and right.audit == ()


def test_a_holdout_with_one_number_in_every_row_is_converted(rng, judged):
    table = traps.plain(rng).with_columns(action=rng.random(traps.ROWS) < 0.85, propensity=0.85)
    assert "chance of True" in judged(table).audit[0]


@pytest.mark.parametrize(
    ("shares", "chance"), [([0.85, 0.15], 0.5), ([1 / 3] * 3, 2 / 3), ([1 / 3] * 3, 0.5)]
)
def test_propensities_that_do_not_fit_stop_the_job(shares, chance, rng, refusal):
    action = rng.choice(len(shares), traps.ROWS, p=shares)
    message = refusal(traps.plain(rng).with_columns(action=action, propensity=chance))
    assert "does not fit" in message and "--exclude propensity" in message


def test_a_test_that_was_ramped_up_needs_the_chances_of_its_time(rng, refusal, judged):
    table = traps.ramp(rng)[0]
    assert "stretches of column 'date'" in refusal(table)
    assert abs(judged(table, exclude="propensity").gain.value) < 0.2


@settings(max_examples=12)
@given(percents=st.lists(st.integers(1, 19), min_size=1, max_size=3), seed=st.integers(0, 99))
def test_true_propensities_pass_whatever_they_depend_on(percents, seed, judged):
    rng = np.random.default_rng(seed)
    chance = rng.choice(percents, 1000) / 20
    action = rng.random(1000) < chance
    table = {"action": action, "propensity": np.where(action, chance, 1 - chance)}
    assert judged(table | {"reward": rng.normal(size=1000)}).audit == ()

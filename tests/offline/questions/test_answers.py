"""All the answers together: by coverage, on public experiments, and on logs that are streamed."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from offline import campaigns, questions

import regretless as rl

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("case", "runs"), [("clear", 20), ("faint", 30)])
def test_intervals_cover_and_budgets_are_met(case, runs):
    found = questions.summary(case, runs)
    # A true coverage of 93% falls below this in one of 500 such samples.
    least = 0.93 - 3 * (0.93 * 0.07 / runs) ** 0.5
    assert all(found[check] >= least for check in questions.CHECKS), found
    assert np.mean([found[check] for check in questions.CHECKS]) >= 0.9
    assert found["spend"] == pytest.approx(1, abs=0.04)
    assert case == "faint" or found["of best"] >= 0.9


def test_targeting_pays_at_starbucks_and_is_not_claimed_for_hillstrom():
    data = Path(os.environ.get("REGRETLESS_DATA", "absent"))
    if not (data / "starbucks").exists():
        pytest.skip("REGRETLESS_DATA is not set")
    assert campaigns.starbucks(data, 0).over_constant.low > 0
    mail = campaigns.hillstrom(data, 0)
    assert mail.best_action == "Mens E-Mail" and mail.over_constant.low <= 0


def test_a_large_streamed_log_gets_every_answer(tmp_path):
    world, rng = questions.CAMPAIGNS["clear"], np.random.default_rng(0)
    table = replace(world, rows=1_200_000).log(rng).drop("income", "age", "region")
    table.write_parquet(tmp_path / "log.parquet")
    options = {"baseline": "none", "costs": {"call": 0.3, "mail": 0.1}, "budget": 0.04}
    log = rl.read_log(tmp_path / "log.parquet", outcomes=["complaint"], stream=True)
    result, people = rl.improve(log, level=0.999, **options), world.people(400_000, rng)
    policy, costs = result.policy.probabilities(people), questions.SPEND / 10
    gains = ((policy - [0, 0, 1]) * (world.means(people) - costs)).sum(axis=1)
    assert (policy @ costs).mean() == pytest.approx(0.04, rel=0.02)
    assert questions.holds(result.gain, gains.mean()) and len(result.curve) > 5
    assert questions.holds(result.actions["mail"], world.means(people)[:, 1].mean() - 0.1)
    assert result.outcomes["complaint"].low > 0 and len(result.rules) > 1

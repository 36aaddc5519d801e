"""For whom a policy gains, and which columns drive it."""

import numpy as np
import polars as pl
import pytest
from offline.questions import holds

import regretless as rl


def trial(lift, rows=2_000):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "womens": rng.integers(2, size=rows),
            "noise": rng.normal(size=rows),
            "action": rng.integers(2, size=rows),
            "propensity": 0.5,
        }
    )
    return table.with_columns(reward=pl.col("action") * lift + rng.normal(size=rows))


@pytest.mark.parametrize("lifts", [(-1, 1), (0.5, 1.5)], ids=["acts", "gains"])
def test_segments_that_differ_are_told_apart(lifts):
    lift = lifts[0] + (lifts[1] - lifts[0]) * pl.col("womens")
    result = rl.improve(rl.read_log(trial(lift)), baseline=0, level=0.99)
    assert [rule.conditions for rule in result.rules] == [("womens is 0",), ("womens is 1",)]
    gains = result.policy.probabilities({"womens": [0, 1], "noise": [0, 0]})[:, 1] * lifts
    assert gains == pytest.approx(np.maximum(lifts, 0), abs=0.02)
    assert all(holds(rule.gain, gain) for rule, gain in zip(result.rules, gains, strict=True))
    total = sum(rule.share * rule.gain.value for rule in result.rules)
    assert total == pytest.approx(result.gain.value)
    if lifts[0] < 0:
        assert list(result.drivers) == ["womens"] and holds(result.drivers["womens"], 0.495)
    else:
        assert not result.drivers


def test_segments_that_differ_only_by_chance_are_merged():
    """A budget makes the policy pick some rows, although all gain alike."""
    result = rl.improve(rl.read_log(trial(0.3)), spend={1: 1}, budget=0.4)
    assert [rule.conditions for rule in result.rules] == [()]
    assert result.rules[0].gain.value == pytest.approx(result.gain.value)


def test_rules_keep_the_stages_of_a_trial_apart():
    rng, count = np.random.default_rng(0), 800
    stage, choice = np.tile([1, 2], count), rng.integers(2, size=2 * count)
    total = np.repeat(choice[::2] + 2 * choice[1::2], 2)
    table = {
        "episode": np.repeat(np.arange(count), 2),
        "step": stage,
        "age": np.repeat(rng.normal(size=count), 2),
        "action": np.array(["drug", "therapy", "stay", "switch"])[2 * stage - 2 + choice],
        "allowed": np.where(stage == 1, "drug|therapy", "stay|switch"),
        "propensity": np.full(2 * count, 0.5),
        "reward": (stage == 2) * rng.normal(total),
    }
    first, second = rl.improve(rl.read_log(table, ends="terminal"), discount=1, level=0.99).rules
    assert (first.conditions, second.conditions) == (("first decision",), ("second decision",))
    assert first.new["therapy"] > 0.95 and holds(first.gain, 0.5)
    assert second.new["switch"] > 0.95 and holds(second.gain, 1.0)

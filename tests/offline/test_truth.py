"""A quick slice of benchmarks/offline/truth.py, with bounds that leave room for so few runs."""

from dataclasses import replace

import pytest
from offline import real_logs, truth, worlds
from scipy.stats import binom

import regretless as rl


def judge(name, runs, widest, episodes=None, propensities=True):
    """A bound on the width keeps a useless interval from passing for a good one."""
    world = worlds.WORLDS[name]()
    figures = truth.judge(
        replace(world, episodes=episodes or world.episodes), runs, 77, propensities
    )
    fewest = max(binom.ppf(0.002, runs, 0.95), 1)
    for estimate in ("baseline", "value", "gain"):
        assert figures[f"{estimate}_covered"] * runs >= fewest - 0.01, figures
    assert figures["median_width"] <= widest, figures
    return figures


@pytest.mark.parametrize("propensities", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "share", "width"),
    [("machines", 0.95, 2.0), pytest.param("offers", 0.9, 0.5, marks=pytest.mark.slow)],
)
def test_gains_are_found(name, share, width, propensities):
    figures = judge(name, 4, width, propensities=propensities)
    assert figures["gain_share"] >= share and figures["better"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("propensities", [True, False])
def test_a_placebo_is_not_called_better(propensities):
    assert judge("placebo", 40, 3.5, 300, propensities)["better"] <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "width"), [("machines", 16), ("offers", 26), ("subscriptions", 95), ("hidden", 5.5)]
)
def test_thirty_episodes_are_covered(name, width):
    assert judge(name, 40, width, 30)["false_better"] <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("rare", 0.04),
        ("heavy", 190),
        ("long_run", 5),
        ("deadline", 1),
        ("blind", 25),
        ("cut_short", 22),
    ],
)
def test_hard_logs_are_covered(name, width):
    assert judge(name, 20, width)["false_better"] <= 0.1


@pytest.mark.slow
def test_an_effect_that_the_state_hides_is_learned():
    assert judge("hidden", 10, 0.7)["gain_share"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "runs", "share", "width"), [("sepsis", 5, 0.5, 0.03), ("vitals", 3, 0.45, 0.064)]
)
def test_sepsis(public_data, name, runs, share, width):
    figures = judge(name, runs, width)
    assert figures["gain_share"] >= share and figures["better"] == 1


def test_human_mazes(public_data):
    log = rl.read_log(public_data / "human_mazes/steps.csv.gz")
    logged, result = rl.evaluate(log), rl.improve(log)
    assert logged.value == pytest.approx(-21.5543, abs=1e-4)
    assert (logged.high - logged.low) / 2 == pytest.approx(0.21, abs=0.015)
    value, arrives = real_logs.walk_mazes(public_data, result.policy)
    assert result.verdict == "better" and result.value.low < value < result.value.high
    assert value > -19.6 and arrives > 0.999


def test_open_bandit(public_data):
    roles = {"reward": "click", "action": "item_id", "propensity": "propensity_score"}
    result = rl.improve(rl.read_log(public_data / "open_bandit/random_men.csv.gz", **roles))
    assert result.baseline.value == pytest.approx(0.0046)
    assert result.verdict == "unclear" and result.value.high < 0.05
    assert "timestamp" in result.columns.left_out


def test_cdnow(public_data):
    panel = real_logs.cdnow_panel(public_data)
    assert panel.height == 377_718
    ignoring = rl.evaluate(rl.read_log(panel, ends="terminal"), discount=0.8)
    assert ignoring.value == pytest.approx(25.1989, abs=1e-4)
    assert 25.3 < rl.evaluate(rl.read_log(panel, ends="cut"), discount=0.8).value < 26.2

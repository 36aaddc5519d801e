from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import regretless as rl
from regretless.traffic import Fixed, Grid, LongestQueue, Search, compare, train
from regretless.traffic.learning.prices import PriceLearner


class Counted(Grid):
    def start(self, seed, seconds, controller=None):
        vars(self).setdefault("started", []).append((seed, seconds))
        return super().start(seed, seconds, controller)


@pytest.fixture(scope="module")
def grid():
    return Grid("3x3", seconds=1200)


@pytest.fixture(scope="module")
def learned(grid):
    return train(grid, hours=15)


def test_learned_beats_the_tuned_rules(grid, learned):
    result = compare(grid, learned=learned, runs=6)
    assert list(result.outcomes) == ["fixed", "longest_queue", "max_pressure", "learned"]
    assert (
        result.saving("learned", result.best_rule).low > 0.1 * result.delay(result.best_rule).value
    )
    assert isinstance(learned.chosen_, Search)


@pytest.mark.parametrize("hours", [0.4, 3.4, 7, 40])
def test_training_keeps_to_its_hours_and_never_meets_the_comparisons_demand(hours):
    grid = Counted("1x1", seconds=600)
    learned = train(grid, hours=hours, seed=5)
    seeds, seconds = zip(*grid.started, strict=True)
    assert sum(seconds) / 3600 == pytest.approx(learned.hours_)
    assert hours / 3 < learned.hours_ <= hours
    grid.started.clear()
    compare(grid, learned=learned, seed=5)
    assert not set(seeds) & {seed for seed, _ in grid.started}


def test_a_search_that_does_badly_gives_way_to_the_best_rule(grid, monkeypatch):
    monkeypatch.setattr(Search, "policy", lambda self, network: Fixed().policy(network))
    learned = train(grid, hours=7)
    assert learned.chosen_ == learned.rules_["longest_queue"]


def test_prices_that_do_harm_are_dropped(grid, monkeypatch):
    monkeypatch.setattr(
        PriceLearner, "learn", lambda self: vars(self).update(prices=self.prices - 99)
    )
    assert train(grid, hours=7).chosen_.rounds == 0


def test_lspi_prices_a_rarely_served_lane_above_a_busy_one():
    grid = Grid("2x2", demand="heavy", side_share=1)
    learner = PriceLearner(grid.layout, 0)
    for seed in range(3):
        learner.add(grid.record(Search(learner.prices, 0), seed, 3600, keep=True)[1])
    learner.learn()
    green, left, across = learner.prices.reshape(4, 4, 8)[:, 0, :3].mean(axis=0)
    assert green + 2 < across < left - 2


def test_a_saved_controller_acts_the_same_and_only_on_its_network(grid, learned, tmp_path):
    learned.save(tmp_path / "grid.rl")
    loaded = rl.load(tmp_path / "grid.rl")
    assert grid.run(loaded).delay == grid.run(learned).delay
    assert (loaded.rules_, loaded.trials_) == (learned.rules_, learned.trials_)
    assert Grid("3x3", demand="heavy", seconds=99).run(loaded).arrived
    with pytest.raises(rl.InputError, match=r"trained for 3x3.*those of 1x9"):
        Grid("1x9").run(loaded)


def test_intervals_cover_the_mean_delay():
    grid, rule = Grid("1x1", demand="heavy", seconds=300), {"rule": LongestQueue()}
    truth = compare(grid, rule, runs=3000, seed=999).delay("rule").value
    found = [compare(grid, rule, seed=seed).delay("rule") for seed in range(200)]
    assert 0.9 <= np.mean([each.low <= truth <= each.high for each in found]) < 1


def test_an_executor_changes_nothing(grid):
    with ThreadPoolExecutor(2) as pool:
        shared = compare(grid, {"fixed": Fixed()}, runs=3, executor=pool)
    assert shared.delay("fixed") == compare(grid, {"fixed": Fixed()}, runs=3).delay("fixed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hours": 0.01}, "too few|longer runs"),
        ({"hours": 1e9}, "at most"),
        ({"hours": float("nan")}, "hours"),
        ({"runs": 0}, "runs"),
        ({"level": 1}, "level"),
        ({"seed": -1}, "seed"),
        ({"controllers": ["actuated"]}, "give one of 'fixed'"),
        ({"controllers": []}, "at least one"),
        ({"learned": 3}, "does not control"),
    ],
)
def test_bad_options_are_named(grid, options, message):
    with pytest.raises(rl.InputError, match=message):
        compare(grid, **options)

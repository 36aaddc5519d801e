import runpy
from pathlib import Path

import pytest


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))["main"]


def test_the_news_example_finds_crime_and_a_feed_of_it():
    read, best_feed = example("news.py")(rounds=1500, seed=1)
    assert read > 0.9 and best_feed > 0.7  # a quarter of all the news is crime


def test_the_changing_news_example_halves_the_missed_clicks():
    assert all(ours < still / 2 for ours, still in example("changing_news.py")(seed=1).values())


def test_the_pricing_example_earns_nearly_the_most():
    assert example("pricing.py")(seed=1) > 0.95


@pytest.mark.slow
def test_the_routing_example_gets_round_the_jam():
    for late, least, by_chance in example("routing.py")(seed=1):
        assert late - least < (by_chance - least) / 3

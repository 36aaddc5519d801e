import runpy
from pathlib import Path


def test_the_news_example_finds_crime_and_a_feed_of_it():
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/news.py"))["main"]
    read, best_feed = main(rounds=1500, seed=1)
    assert read > 0.9 and best_feed > 0.7  # a quarter of all the news is crime

import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_news_loop_ends_with_a_policy_that_beats_chance_on_new_articles(public_data):
    import uvicorn  # noqa: F401

    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/serve_news.py"))["main"]
    bandit, policy = main(str(public_data / "ag_news/test.csv.gz"), count=3_000)
    assert (bandit.version, policy.version, policy.decisions) == (1, 3, 3_750)
    assert policy.model.mean > 0.27  # chance gets 0.21

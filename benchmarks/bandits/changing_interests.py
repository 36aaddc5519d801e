"""News whose favoured topic switches: learners that follow it, beside their stationary twins.

    REGRETLESS_DATA=FOLDER python benchmarks/bandits/changing_interests.py [--switches 0]

Each round offers articles of AG News. One of the favoured topic, of four, is clicked with chance
0.6, and any other with 0.1. The favourite switches at random rounds, to another topic each time.
The linear bandits see 20 articles' words, hashed or as 24 principal components. Fixed share and
UCB1 choose among 12 feeds, each with its own mix of topics. Regret is in expected clicks.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from bandits import problems
from scipy.sparse.linalg import svds

from regretless import bandits

TOPICS, ON_OFFER, FEEDS = 4, 20, 12


def favourites(rounds: int, switches: int, rng: np.random.Generator) -> np.ndarray:
    stretches = np.searchsorted(np.sort(rng.integers(rounds, size=switches)), np.arange(rounds))
    return (rng.integers(1, TOPICS, switches + 1).cumsum() % TOPICS)[stretches]


def regret(bandit: Any, topics: np.ndarray | None, args: Any, seed: int) -> float:
    """`topics` are those of the bandit's catalogue. Without them its arms are the feeds."""
    rng, offer = np.random.default_rng(seed), {}
    favoured = favourites(args.rounds, args.switches, rng)
    if topics is None:
        shares = rng.dirichlet(np.full(TOPICS, 0.5), FEEDS).T[favoured]
    else:
        offer["rows"] = rng.integers(len(topics), size=(args.rounds, ON_OFFER))
        shares = topics[offer["rows"]] == favoured[:, None]
    means = args.low + (args.high - args.low) * shares
    run = bandits.simulate(bandit, rng.random(means.shape) < means, **offer)
    return (means.max(axis=1) - means[np.arange(args.rounds), run.indices]).sum()


def learners() -> dict[str, tuple[Callable[..., Any], dict[str, Any], dict[str, Any], Any]]:
    """A maker, its options for a changing world and for a still one, and its articles' topics."""
    words, topics = problems.labelled(Path(os.environ["REGRETLESS_DATA"]), "ag_news")
    components = svds(words[:, np.unique(words.indices)], 24, random_state=0)[0]
    detect, still = {"changes": "detect"}, {"switches": 0}
    return {
        "FastLinUCB": (partial(bandits.FastLinUCB, catalogue=words), detect, {}, topics),
        "LinUCB": (partial(bandits.LinUCB, catalogue=components), detect, {}, topics),
        "LinTS": (partial(bandits.LinTS, catalogue=components), detect, {}, topics),
        "UCB1": (partial(bandits.UCB1, arms=FEEDS), detect, {}, None),
        "full": (partial(bandits.FixedShare, FEEDS, feedback="full"), {}, still, None),
        "bandit": (partial(bandits.FixedShare, FEEDS), {}, still, None),
    }


def main() -> None:
    cases = ("FastLinUCB", "LinUCB", "LinTS", "UCB1", "full", "bandit")
    args = harness.options(__doc__, cases, rounds=50_000, switches=4, seeds=20, low=0.1, high=0.6)
    for case, (make, following, still, topics) in learners().items():
        if case not in args.cases:
            continue
        regrets, alarms, seconds = np.zeros(2), 0, 0.0
        for seed in range(args.seed, args.seed + args.seeds):
            bandit = make(**following, seed=seed)
            seconds, lost = harness.computed(partial(regret, bandit, topics, args, seed))
            regrets += lost, regret(make(**still, seed=seed), topics, args, seed)
            alarms += len(getattr(bandit, "changes_", ()))
        figures = dict(zip(("regret", "stationary"), regrets / args.seeds, strict=True))
        figures |= {"ratio": regrets[0] / regrets[1], "alarms": alarms / args.seeds}
        harness.report(case, "following", seconds, **figures)


if __name__ == "__main__":
    main()

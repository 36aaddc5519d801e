"""Vowpal Wabbit as a live bandit. Its parsing is not timed."""

from bisect import bisect
from collections.abc import Callable
from itertools import accumulate
from time import process_time
from typing import Any

import numpy as np
from bandits.problems import Problem
from scipy.sparse import csr_array
from vowpalwabbit import Workspace

# From small searches, for each case, on other seeds than those reported.
SETTINGS = {
    "shared": "--gamma_scale 10000 -l 0.05",
    "disjoint": "--gamma_scale 3000 -l 0.1 -q sa",
    "feeds50": "--gamma_scale 1000 -l 0.03",
    "feeds2000": "--gamma_scale 3000 -l 0.1",
}


def words(row: Any) -> str:
    if isinstance(row, np.ndarray):
        return " ".join(f"{j}:{value:.6g}" for j, value in enumerate(row.tolist()))
    return " ".join(f"{j}:{value:.6g}" for j, value in zip(row.col, row.data, strict=True))


def items(problem: Problem) -> list[str]:
    """The catalogue's rows as text. A row's equal values become its namespace's weight."""
    rows = [csr_array(problem.features)[[i]] for i in range(problem.features.shape[0])]
    return [f"|a:{row.data[0]:.6g} " + " ".join(map(str, row.indices)) for row in rows]


def writer(problem: Problem) -> Callable[[int], list[str]]:
    """Gives a round as lines of text, of which the arms are the last."""
    features, offered = problem.features, problem.offered
    if offered is not None:
        texts = items(problem)
        return lambda t: [texts[i] for i in offered[t]]
    if features.ndim == 3:
        return lambda t: [f"|a {words(x)}" for x in features[t]]
    arms = [f"|a arm{arm}" for arm in range(problem.rewards.shape[1])]
    return lambda t: [f"shared |s {words(features[t])}", *arms]


def play(problem: Problem, settings: str, seed: int) -> tuple[float, list[int]]:
    """Predict, sample, and learn from the chosen arm alone. Return the seconds and the choices."""
    vw, lines = Workspace(f"--quiet --cb_explore_adf --squarecb {settings}"), writer(problem)
    parsed = [] if problem.offered is None else vw.parse(items(problem))
    chosen, seconds = [], 0.0
    for t, draw in enumerate(np.random.default_rng(seed).random(len(problem.rewards)).tolist()):
        text = lines(t)
        head = len(text) - problem.rewards.shape[1]
        examples = [parsed[i] for i in problem.offered[t]] if parsed else vw.parse(text)
        start = process_time()
        edges = list(accumulate(vw.predict(examples)))
        arm = bisect(edges, draw * edges[-1])
        seconds += process_time() - start
        taught = vw.parse([*text[:head], text[head + arm]])  # a copy, as labels stick
        start = process_time()
        taught[-1].set_label_string(f"0:{0.5 - problem.rewards[t, arm]}:1 ")  # best unweighted
        vw.learn(taught)
        seconds += process_time() - start
        chosen.append(arm)
        vw.finish_example(taught)
        if not parsed:
            vw.finish_example(examples)
    vw.finish()
    return seconds, chosen

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize_scalar
from scipy.special import rel_entr

from regretless.explore.common.counts import MOVE
from regretless.explore.tabular.confidence import BALL, best_in_kl_ball, best_in_l1_ball
from regretless.explore.tabular.model import PAIR, STATE


def taught(counts, values, radius):
    """The arguments for a pair that has seen these successors."""
    seen, pairs, balls = np.flatnonzero(counts), np.zeros(1, PAIR), np.zeros(1, BALL)
    moves, states = np.zeros(len(seen), MOVE), np.zeros(len(counts), STATE)
    pairs["visits"], pairs["length"], balls["radius"] = counts.sum(), len(seen), radius
    moves["after"], moves["count"], states["value"] = seen, counts[seen], values
    return pairs[0], balls[0], moves, states, values.max()


cases = given(st.integers(0, 10**6), st.sampled_from([1e-4, 0.05, 0.7, 5.0]))


@cases
def test_the_best_of_an_l1_ball_is_a_linear_programs(seed, radius):
    rng = np.random.default_rng(seed)
    counts, values = rng.integers(0, 6, 6) + np.eye(6, dtype=int)[0], rng.random(6)
    seen = counts / counts.sum()
    limits = [(0, None)] * 6 + [(0, share) for share in seen]  # what is added, and taken away
    costs, balance = np.append(-values, values), np.repeat([[1, -1]], 6, axis=1)
    gain = -linprog(costs, np.ones((1, 12)), [radius], balance, [0], limits).fun
    assert best_in_l1_ball(*taught(counts, values, radius))[0] == pytest.approx(
        seen @ values + gain
    )


@cases
def test_the_best_of_a_kl_ball_meets_its_dual(seed, radius):
    rng = np.random.default_rng(seed)
    counts, values = rng.integers(0, 5, 5) ** 2 + 2 * np.eye(5, dtype=int)[0], rng.random(5)
    weights = (counts - 1).clip(0) / (counts - 1).clip(0).sum()
    pair, ball, moves, states, top = taught(counts, values, radius)
    value, jump = best_in_kl_ball(pair, ball, moves, states, top)

    def dual(log):
        return (
            top
            + math.exp(log)
            - math.exp(weights @ np.log(math.exp(log) + (top - values)) - radius)
        )

    least = minimize_scalar(dual, bounds=(-40, 8), options={"xatol": 1e-9}).fun
    assert least - 1e-8 <= value <= least + 1e-4
    chosen, row = jump * (values == top), moves
    chosen[row["after"]] += row["chance"]
    assert chosen.sum() == pytest.approx(1) and rel_entr(weights, chosen).sum() <= 1.011 * radius
    assert chosen @ values == pytest.approx(value, abs=3e-3)

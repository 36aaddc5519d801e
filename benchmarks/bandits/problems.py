"""Bandit problems, identical for regretless and its peers: made-up ones, and labelled data."""

import csv
import gzip
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from workloads import Floats, Ints, _csr, _rng, _unit

import regretless as rl

ROUNDS = {"shared": 10_000, "disjoint": 10_000, "feeds50": 10_000, "feeds2000": 1000}


class Problem(NamedTuple):
    """`offered`, `expected` and `rewards` are rounds × arms on offer."""

    features: Floats | csr_array
    offered: Ints | None
    expected: Floats
    rewards: Floats

    def earned(self, chosen: Any) -> float:
        """The mean expected reward of these choices."""
        return float(self.expected[np.arange(len(chosen)), chosen].mean())


def _contexts(rng: np.random.Generator, *shape: int) -> Floats:
    """Unit vectors whose first entry is the constant 1 / √d."""
    x, d = np.ones(shape), shape[-1]
    x[..., 1:] = _unit(rng.standard_normal(x[..., 1:].shape)) * np.sqrt(d - 1)
    return x / np.sqrt(d)


def _thetas(rng: np.random.Generator, arms: int, d: int) -> Floats:
    """Weights that give `_contexts` rewards of mean 0.5 and deviation 0.15."""
    slopes = 0.15 * _unit(rng.standard_normal((arms, d - 1)))
    return np.sqrt(d) * np.column_stack([np.full(arms, 0.5), slopes])


def catalogue(rng: np.random.Generator, rows: int, d: int) -> csr_array:
    """Unit-norm bags of about 50 distinct, Zipf-distributed words."""
    zipf = 1 / np.arange(1, d + 1)
    matrix = _csr(rng.choice(d, size=(rows, 58), p=zipf / zipf.sum()), np.ones(58), d)
    lengths = np.diff(matrix.indptr)
    matrix.data = np.repeat(1 / np.sqrt(lengths), lengths)
    return matrix


def made_up(name: str, rounds: int, seed: int) -> Problem:
    """Linear means and Bernoulli rewards.

    shared: 20 new arms of 36 features a round. disjoint: 10 arms and a context of 100.
    feeds50 and feeds2000: that many rows on offer from a catalogue of 2,000 × 80,000.
    """
    rng, offered = _rng(seed), None
    if name == "shared":
        theta = _thetas(rng, 1, 36)[0]
        features = _contexts(rng, rounds, 20, 36)
        expected = np.clip(features @ theta, 0, 1)
    elif name == "disjoint":
        thetas = _thetas(rng, 10, 100)
        features = _contexts(rng, rounds, 100)
        expected = np.clip(features @ thetas.T, 0, 1)
    else:
        features = catalogue(rng, 2000, 80_000)
        scores = features @ rng.gamma(0.2, size=80_000)
        if name == "feeds50":
            offered = np.array([rng.choice(2000, 50, replace=False) for _ in range(rounds)])
        else:
            offered = np.tile(np.arange(2000), (rounds, 1))
        expected = (scores / scores.max())[offered]
    return Problem(features, offered, expected, (rng.random(expected.shape) < expected) * 1.0)


def labelled(data: Path, name: str, width: int = 2**18) -> tuple[Floats | csr_array, Ints]:
    """Raw columns and classes. Words are hashed into `width` columns."""
    if name == "pendigits":
        table = np.loadtxt(data / "uci/pendigits.tra", delimiter=",")
        return table[:, :-1].copy(), table[:, -1].astype(int)
    if name == "mushroom":
        table = np.loadtxt(data / "uci/agaricus-lepiota.data", str, delimiter=",")
        flags = [column[:, None] == np.unique(column) for column in table.T[1:]]
        return np.hstack(flags) * 1.0, (table[:, 0] == "p") * 1
    with gzip.open(data / "ag_news/test.csv.gz", "rt", encoding="utf-8") as file:
        classes, titles, bodies = zip(*csv.reader(file), strict=True)
    texts = [f"{title} {body}" for title, body in zip(titles, bodies, strict=True)]
    return rl.hash_text(texts, width=width), np.array(classes, int) - 1


def guessing(columns: Floats | csr_array, classes: Ints, seed: int) -> Problem:
    """Each class is an arm, and only the right one pays. The rows come in a random order."""
    order = _rng(seed).permutation(len(classes))
    rewards = np.eye(classes.max() + 1)[classes[order]]
    return Problem(columns[order], None, rewards, rewards)


def textbook(problem: Problem, alpha: float, ridge: float = 1.0) -> list[int]:
    """The choices of per-arm LinUCB (Li et al. 2010), in NumPy."""
    from scipy.linalg.blas import dger

    contexts = problem.features
    contexts = contexts if isinstance(contexts, np.ndarray) else contexts.toarray()
    arms, d = problem.rewards.shape[1], contexts.shape[1]
    inverses, thetas, chosen = np.tile(np.eye(d) / ridge, (arms, 1, 1)), np.zeros((arms, d)), []
    for x, rewards in zip(contexts, problem.rewards, strict=True):
        used = np.flatnonzero(x)
        gains, means = x[used] @ inverses[:, used], thetas @ x
        variances = np.maximum(gains @ x, 0)
        arm = int((means + alpha * np.sqrt(variances)).argmax())
        scale = 1 / (1 + variances[arm])
        dger(-scale, gains[arm], gains[arm], a=inverses[arm].T, overwrite_a=True)
        thetas[arm] += scale * (rewards[arm] - means[arm]) * gains[arm]
        chosen.append(arm)
    return chosen

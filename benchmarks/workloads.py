"""Seeded benchmark inputs, identical for regretless and its peers.

Real-valued arrays are float64; sparse matrices are canonical CSR with int32 indices.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

GAMMA = 0.9  # the discount of `chain` and of the streams


class Samples(NamedTuple):
    """Consecutive transitions, one per row. Dense feature arrays share memory."""

    features: Floats | csr_array
    actions: Ints | None
    rewards: Floats
    next_features: Floats | csr_array
    terminated: NDArray[np.bool_]


def _rng(seed: int, stream: int = 0) -> np.random.Generator:
    """Return a generator unrelated to that of a learner given the same seed."""
    return np.random.default_rng([seed, 1000 + stream])


def _csr(columns: Ints, values: Floats, width: int) -> csr_array:
    """Build a matrix from equally long rows, summing repeated columns."""
    rows, length = columns.shape
    data = np.broadcast_to(values, columns.shape).flatten()
    starts = np.arange(rows + 1, dtype=np.int32) * length
    indices = columns.ravel().astype(np.int32)
    matrix = csr_array((data, indices, starts), shape=(rows, width))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _unit(x: Floats) -> Floats:
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def _walk(successors: Ints, choices: Ints, start: int) -> Ints:
    """Follow `successors[state, choice]`; the path includes the start."""
    table, path = successors.tolist(), [start]
    for choice in choices.tolist():
        path.append(table[path[-1]][choice])
    return np.array(path)


_CHAIN_MOVES = np.clip(np.arange(20)[:, None] + [-1, 1], 0, 19)
_CHAIN_REWARDS = np.isin(np.arange(20), [0, 19]).astype(float)


def chain_features() -> Floats:
    """Return the (20, 5) table of 1, x, ..., x**4 with x = state / 19."""
    return np.vander(np.linspace(0, 1, 20), 5, increasing=True)


def chain(steps: int, seed: int) -> Samples:
    """Walk 20 states at random: 0 is left, 1 right, 10% reversed; both ends pay 1."""
    rng = _rng(seed)
    actions = rng.integers(2, size=steps)
    moves = actions ^ (rng.random(steps) < 0.1)
    path = _walk(_CHAIN_MOVES, moves, int(rng.integers(20)))
    x, rewards = chain_features()[path], _CHAIN_REWARDS[path[:-1]]
    return Samples(x[:-1], actions, rewards, x[1:], np.zeros(steps, bool))


def chain_policy() -> Ints:
    """Return the optimal action in each of the chain's 20 states."""
    q = np.zeros((20, 2))
    for _ in range(500):
        ahead = q.max(axis=1)[_CHAIN_MOVES] @ np.array([[0.9, 0.1], [0.1, 0.9]])
        q = _CHAIN_REWARDS[:, None] + GAMMA * ahead
    return q.argmax(axis=1)


def stream_weights(d: int, seed: int) -> Floats:
    """Return w such that `features @ w` is either stream's exact value at GAMMA."""
    return _rng(seed, 1).standard_normal(d)


def _stream(table: Floats | csr_array, steps: int, seed: int) -> Samples:
    rng = _rng(seed, 2)
    states, d = table.shape
    successors = rng.integers(states, size=(states, 10))
    successors[:, 0] = np.roll(np.arange(states), -1)  # a ring: irreducible
    successors[0, 1] = 0  # a loop: aperiodic
    values = table @ stream_weights(d, seed)
    means = values - GAMMA * values[successors].mean(axis=1)
    path = _walk(successors, rng.integers(10, size=steps), 0)
    x, rewards = table[path], rng.normal(means[path[:-1]], 0.1)
    return Samples(x[:-1], None, rewards, x[1:], np.zeros(steps, bool))


def _correlated_rows(states: int, d: int, seed: int) -> Floats:
    table = _rng(seed).standard_normal((states, d))
    for j in range(1, d):
        table[:, j] = 0.8 * table[:, j - 1] + 0.6 * table[:, j]
    return _unit(table)


def dense_stream(steps: int, d: int, seed: int, states: int = 4096) -> Samples:
    """Follow a random chain; unit-norm rows, neighbouring columns correlated 0.8."""
    return _stream(_correlated_rows(states, d, seed), steps, seed)


def binary_stream(steps: int, d: int, ones: int, seed: int, states: int = 4096) -> Samples:
    """Follow a random chain; CSR rows with exactly `ones` entries equal to 1."""
    rng = _rng(seed)
    columns = np.array([rng.choice(d, ones, replace=False) for _ in range(states)])
    return _stream(_csr(columns, np.ones(ones), d), steps, seed)


class Decisions(NamedTuple):
    """A two-action MDP whose optimal action values are linear in `table`, and a walk on it."""

    samples: Samples
    table: Floats
    successors: Ints  # states x actions x 10, equally likely
    rewards: Floats  # states x actions

    def value(self, policy: Ints) -> float:
        """The policy's exact value, as a mean over the states."""
        states, values = np.arange(len(self.table)), np.zeros(len(self.table))
        ahead, paid = self.successors[states, policy], self.rewards[states, policy]
        for _ in range(200):
            values = paid + GAMMA * values[ahead].mean(axis=1)
        return float(values.mean())


def decisions(steps: int, d: int, seed: int, states: int = 4096) -> tuple[Decisions, Ints]:
    """Return an MDP with d weights in all, half for each action, and its optimal policy."""
    rng = _rng(seed, 3)
    table = _correlated_rows(states, d // 2, seed)
    best = table @ rng.standard_normal((d // 2, 2))
    successors = rng.integers(states, size=(states, 2, 10))
    means = best - GAMMA * best.max(axis=1)[successors].mean(axis=2)
    choices = rng.integers(20, size=steps)
    path, actions = _walk(successors.reshape(states, 20), choices, 0), choices // 10
    x, rewards = table[path], rng.normal(means[path[:-1], actions], 0.1)
    samples = Samples(x[:-1], actions, rewards, x[1:], np.zeros(steps, bool))
    return Decisions(samples, table, successors, means), best.argmax(axis=1)

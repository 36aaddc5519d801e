"""The loops over a model's transitions."""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.rows import Csr

# Smaller chances are taken as 0: their products would be subnormal, and slow.
_LEAST_LOG = -150.0


@kernel
def soft_backup(
    moves: Csr,
    rewards: np.ndarray,
    discount: float,
    values: np.ndarray,
    change: np.ndarray,
    log_policy: np.ndarray,
    policy: np.ndarray,
    first: int,
    last: int,
) -> None:
    """With Q = r + γ P V and TV = ln Σ exp Q: change = TV − V, and log_policy = Q − TV."""
    data, indices, indptr, _ = moves
    actions = rewards.shape[1]
    for s in range(first, last):
        best = -math.inf
        for a in range(actions):
            start, stop = indptr[s * actions + a], indptr[s * actions + a + 1]
            ahead = 0.0
            for entry in range(start, stop):
                ahead += data[entry] * values[indices[entry]]
            log_policy[s, a] = rewards[s, a] + discount * ahead if stop > start else -math.inf
            best = max(best, log_policy[s, a])
        total = 0.0
        for a in range(actions):
            log_policy[s, a] -= best
            policy[s, a] = math.exp(log_policy[s, a]) if log_policy[s, a] > _LEAST_LOG else 0.0
            total += policy[s, a]
        excess = math.log(total)
        for a in range(actions):
            log_policy[s, a] -= excess
            policy[s, a] /= total
        change[s] = best + excess - values[s]


@kernel
def scores(
    moves: Csr,
    features: np.ndarray,
    discount: float,
    slopes: np.ndarray,
    policy: np.ndarray,
    states: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i, a] = ∂ ln π(a | states[i]) = ∂Q − Σ π ∂Q, with ∂Q = φ + γ P ∂V and ∂V = slopes."""
    data, indices, indptr, _ = moves
    actions, width = policy.shape[1], slopes.shape[1]
    mean = np.empty(width)
    for i, s in enumerate(states):
        mean[:] = 0.0
        for a in range(actions):
            row, own = out[i, a], features[s, min(a, features.shape[1] - 1)]
            for j in range(width):
                row[j] = own[j]
            for entry in range(indptr[s * actions + a], indptr[s * actions + a + 1]):
                _add(row, discount * data[entry], slopes[indices[entry]])
            _add(mean, policy[s, a], row)
        for a in range(actions):
            _add(out[i, a], -1.0, mean)


@kernel
def find_slots(moves: Csr, links: Csr, slots: np.ndarray, middles: np.ndarray) -> None:
    """The entry of `links` that each move adds to, and the diagonal entry of each state."""
    count = len(middles)
    actions, place = moves.shape[0] // count, np.empty(count, np.uint32)
    for s in range(count):
        for entry in range(links.indptr[s], links.indptr[s + 1]):
            place[links.indices[entry]] = entry
        middles[s] = place[s]
        for entry in range(moves.indptr[s * actions], moves.indptr[(s + 1) * actions]):
            slots[entry] = place[moves.indices[entry]]


@kernel
def fill_links(
    moves: Csr,
    slots: np.ndarray,
    middles: np.ndarray,
    policy: np.ndarray,
    discount: float,
    negligible: float,
    links: Csr,
    diagonal: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Write I − γ P_π to `links`, each row divided by its entry of `diagonal`.

    Actions with a `negligible` chance give it up to the others.
    """
    actions, data = policy.shape[1], links.data
    for s in range(first, last):
        for entry in range(links.indptr[s], links.indptr[s + 1]):
            data[entry] = 0.0
        kept = 0.0
        for a in range(actions):
            kept += policy[s, a] if policy[s, a] > negligible else 0.0
        for a in range(actions):
            if policy[s, a] <= negligible:
                continue
            weight = discount * policy[s, a] / kept
            for entry in range(moves.indptr[s * actions + a], moves.indptr[s * actions + a + 1]):
                data[slots[entry]] -= weight * moves.data[entry]
        diagonal[s] = max(1.0 + data[middles[s]], 1.0 - discount)
        scale = 1.0 / diagonal[s]
        for entry in range(links.indptr[s], links.indptr[s + 1]):
            data[entry] *= scale
        data[middles[s]] = 1.0


@kernel
def drop_zeros(links: Csr, middles: np.ndarray, out: Csr, out_middles: np.ndarray) -> None:
    """`out` has room for all of `links`."""
    size = out.indptr[0] = np.uint32(0)
    for s in range(len(middles)):
        for entry in range(links.indptr[s], links.indptr[s + 1]):
            if entry == middles[s]:
                out_middles[s] = size
            out.data[size], out.indices[size] = links.data[entry], links.indices[entry]
            size = np.uint32(size + (links.data[entry] != 0))
        out.indptr[s + 1] = size


@kernel
def substitute(
    links: Csr, middles: np.ndarray, upper: bool, transposed: bool, x: np.ndarray
) -> None:
    """Solve in place, for each column of x, with one triangle of `links` or of its transpose."""
    data, indices, indptr, _ = links
    count, flat, right = len(middles), x.reshape(-1), upper != transposed
    for step in range(count):
        s = np.uint32(count - 1 - step if upper else step)
        start = np.uint32(middles[s] + 1) if right else indptr[s]
        stop = indptr[s + 1] if right else middles[s]
        if x.shape[1] > 1:
            for entry in range(start, stop):
                if transposed:
                    _add(x[indices[entry]], -data[entry], x[s])
                else:
                    _add(x[s], -data[entry], x[indices[entry]])
        elif transposed:
            own = flat[s]
            for entry in range(start, stop):
                flat[indices[entry]] -= data[entry] * own
        else:
            own = flat[s]
            for entry in range(start, stop):
                own -= data[entry] * flat[indices[entry]]
            flat[s] = own


@inline
def _add(target: np.ndarray, scale: float, source: np.ndarray) -> None:
    for j in range(len(target)):
        target[j] += scale * source[j]

"""Average reward, by multichain policy iteration (Howard 1960; Puterman 1994, section 9.2)."""

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.mdp.chain import Chain
from regretless.mdp.discounted import solve_discounted
from regretless.mdp.dynamics import Dynamics
from regretless.mdp.results import AverageSolution
from regretless.rows import Csr, entry, length

_NEARLY_ONE = 1 - 1e-7
_GAIN_NOISE = 1e-12  # of the largest reward


def solve_average(model: Dynamics, tol: float) -> AverageSolution:
    """Find g and h with  max P g = g  and  max (r + P h) = g + h  over the actions that keep g.

    Then g is the best gain, to within the residual of the second equation, which is the error.
    The search starts from a far-sighted discounted solution: that is nearly always the answer,
    and it avoids policies whose bias is too large for floating point.
    """
    rough = 1e-9 * model.reward_size / (1 - _NEARLY_ONE)
    policy = solve_discounted(model, _NEARLY_ONE, rough).policy
    states, tried = np.arange(len(policy)), set()
    while True:
        tried.add(hash(policy.tobytes()))
        chain = Chain(*model.follow(policy))
        gain, bias = chain.gain, chain.bias
        drift = np.zeros(model.shape)
        if gain.min() < gain.max():
            _gain_drift(model.moves, gain, _GAIN_NOISE * model.reward_size, drift)
            drift -= drift[states, policy, None]
        gaps = np.where(drift < 0, np.inf, (gain + bias)[:, None] - model.q_values(bias, 1.0))
        own, rounding = gaps[states, policy], model.rounding(bias)
        drift[~model.allowed] = 0
        if drift.max() > 0:
            better = np.where(drift.max(axis=1) > 0, drift.argmax(axis=1), policy)
        else:
            worthwhile = own - gaps.min(axis=1) > max(4 * rounding, tol / 1000)
            better = np.where(worthwhile, gaps.argmin(axis=1), policy)
        if hash(better.tobytes()) in tried:
            break
        policy = better
    error = float(max(-gaps.min(), 0) + max(own.max(), 0) + drift.max() + rounding)
    gaps[gaps <= error] = 0
    return AverageSolution(gain, bias, policy, gaps, error, error <= tol, len(tried))


@kernel
def _gain_drift(moves: Csr, gain: np.ndarray, noise: float, drift: np.ndarray) -> None:
    """P g − g, summed as differences, so that the rarest way to another gain still counts."""
    states, actions = drift.shape
    for s in range(states):
        for a in range(actions):
            total = mass = 0.0
            for k in range(length(moves, s * actions + a)):
                after, chance = entry(moves, s * actions + a, k)
                if abs(gain[after] - gain[s]) > noise:
                    total += chance * (gain[after] - gain[s])
                    mass += chance
            drift[s, a] = total if abs(total) > noise * mass else 0.0

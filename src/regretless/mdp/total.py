"""Undiscounted sums: total reward, hitting times and the diameter, all as shortest paths."""

import logging
import math
from functools import reduce

import numpy as np
from scipy import sparse

from regretless.core.errors import InputError
from regretless.mdp.algorithms.graph import components, end_components, sure_routes
from regretless.mdp.chain import Chain
from regretless.mdp.checks import Names
from regretless.mdp.dynamics import EPSILON, Dynamics
from regretless.mdp.linear import ChainSystem
from regretless.mdp.results import Solution

MOST_DIAMETER_WORK = 10**10  # states × transitions
_STOP = -1
_PLAIN_ROUNDS = 2


class _EndlessRewardError(Exception):
    """Its argument is a state from which reward can be collected for ever."""


def solve_total(model: Dynamics, tol: float, names: Names) -> Solution:
    """The best total reward, where an episode ends in states that can go on paying nothing.

    The policy's own values bound the optimum from below. The bound from above is the solution
    of the same problem with each step paying a little more than any residual.
    """
    idle = end_components(model, model.allowed & (model.rewards == 0))
    ends = idle.sum(axis=1) > 0
    usable, policy = sure_routes(model, ends)
    remedy = "give a discount under 1, a horizon, or solve for the average reward"
    if len(endless := np.flatnonzero((policy == _STOP) & ~ends)):
        raise InputError(
            f"from state {names.states[endless[0]]!r} no policy is sure to reach an end, so the "
            f"total reward is not finite; {remedy}"
        )
    try:
        values, policy, rounds = _improve(model, usable, policy)
    except _EndlessRewardError as error:
        raise InputError(
            f"from state {names.states[error.args[0]]!r} reward can be collected for ever, so the "
            f"total is not finite; {remedy}"
        ) from None
    actions = np.where(policy == _STOP, idle.argmax(axis=1), policy)
    residuals = model.q_values(values, 1.0) - values[:, None]
    own = np.abs(residuals[np.arange(len(values)), actions]).max()
    extra = 2 * max(residuals.max(), own) + 8 * model.rounding(values)
    steps = ChainSystem(model.follow(actions)[0], among=policy != _STOP).solve(np.ones(len(values)))
    try:
        upper = _improve(model.paying(model.rewards + extra * ~idle), usable, policy)[0]
        bound = float(np.abs(upper - values).max() + extra * steps.max())
    except _EndlessRewardError:  # a cycle whose rewards cancel
        bound = math.inf
    return Solution(values, actions, bound, bound <= tol, rounds)


def hitting_times(model: Dynamics, goals: np.ndarray, enough: float = 0.0) -> np.ndarray:
    """The least expected steps to a goal; ∞ where reaching one is not sure.

    The search may stop at any policy that takes no more than `enough` steps from every state.
    """
    usable, policy = sure_routes(model, goals)
    lost = (policy == _STOP) & ~goals
    timed = model.paying(np.full(model.shape, -1.0))
    values = _improve(timed, usable & ~goals[:, None], policy, -enough)[0]
    return np.where(lost, np.inf, np.abs(values))


def diameter(model: Dynamics) -> float:
    """max over s ≠ s′ of the least expected steps from s to s′."""
    states = model.shape[0]
    if components(model, model.allowed).any():
        return math.inf
    if states * model.matrix.nnz > MOST_DIAMETER_WORK:
        raise InputError(
            f"the diameter takes a search for each of {states:,} states over {model.matrix.nnz:,} "
            f"transitions, and the limit for their product is {MOST_DIAMETER_WORK:,}; use "
            "hitting_times for the states that matter"
        )
    longest = 0.0
    # Rarely entered states come first: a long time found early cuts the other searches short.
    for done, goal in enumerate(np.argsort(model.matrix.sum(axis=0))):
        if done % 500 == 499:
            logging.getLogger("regretless").info(f"Diameter: {done + 1:,} of {states:,} states")
        times = hitting_times(model, np.arange(states) == goal, longest)
        longest = max(longest, float(times.max()))
    return longest


def _improve(
    model: Dynamics, usable: np.ndarray, policy: np.ndarray, enough: float = math.inf
) -> tuple[np.ndarray, np.ndarray, int]:
    """Policy iteration from a policy that is sure to stop, and stops wherever it may.

    A switch for a strict gain keeps a policy sure to stop, unless it finds endless reward.
    """
    costly, tried = (model.rewards[usable] < 0).all(), set()
    while True:
        tried.add(hash(policy.tobytes()))
        going = policy != _STOP
        chain, rewards = model.follow(policy.clip(0))
        values = ChainSystem(chain, among=going).solve(rewards)
        if values.min() >= enough:
            return values, policy, len(tried)
        better = _greedy(model, usable, policy, values)
        if (better != policy).any() and costly and len(tried) > _PLAIN_ROUNDS:
            # A better route spreads by one state a round; sweeps are far cheaper than rounds.
            ahead = values
            for _ in range(math.isqrt(len(values))):
                ahead = np.where(going, reduce(np.maximum, _q_values(model, usable, ahead).T), 0.0)
            better = _greedy(model, usable, better, ahead)
        if (better != policy).any():
            better = _without_traps(model, better, policy)
        if hash(better.tobytes()) in tried:
            return values, policy, len(tried)
        policy = better


def _q_values(model: Dynamics, usable: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(usable, model.q_values(values, 1.0), -np.inf)


def _greedy(
    model: Dynamics, usable: np.ndarray, policy: np.ndarray, values: np.ndarray
) -> np.ndarray:
    q = _q_values(model, usable, values)
    own = np.where(policy == _STOP, 0.0, q[np.arange(len(policy)), policy])
    noise = 16 * EPSILON * (np.abs(values) + model.reward_size)
    return np.where(q.max(axis=1) > own + noise, q.argmax(axis=1), policy)


def _without_traps(model: Dynamics, better: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """Undo the switches by which rounding would close a cycle that never stops."""
    while True:
        going = better != _STOP
        transitions, rewards = model.follow(better.clip(0))
        staying = sparse.diags_array(1.0 * going) @ transitions + sparse.diags_array(1.0 * ~going)
        chain = Chain(staying.tocsr(), rewards * going)
        trapped = going & (chain.classes >= 0)
        if not trapped.any():
            return better
        if chain.gain[trapped].max() > 0:
            raise _EndlessRewardError(int(np.where(trapped, chain.gain, 0).argmax()))
        better = np.where(trapped, policy, better)

"""Merge states that are close in a pseudometric, and bound the loss (after Ortner 2007)."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from regretless.core.checks import check_choice, check_fraction, check_positive, optional
from regretless.core.errors import InputError
from regretless.mdp import checks
from regretless.mdp.algorithms.graph import end_components, may_reach
from regretless.mdp.algorithms.partition import ROUNDING, all_distances, metric_of, partition
from regretless.mdp.dynamics import Dynamics
from regretless.mdp.model import MDP
from regretless.mdp.results import AverageSolution, Solution

MOST_METRIC_STATES = 10_000
_TOL = 1e-9

Metric = Literal["model", "values"]


@dataclass(frozen=True, eq=False, repr=False)
class Aggregation:
    """`mdp` has a state for each block, and `blocks` gives each original state's.

    `policy` is the merged model's best, for the original states. From no state does it lose more
    than `loss_bound`: in reward per step, or with a `discount`, in value. Nor is the merged model's
    own optimum further than that from the true one. No pair's reward is further than `reward_error`
    from its block's, nor its moves to blocks `transition_error` in L1. `metric` is the one that
    made the blocks, or None if they were given.
    """

    mdp: MDP
    blocks: np.ndarray
    policy: np.ndarray
    loss_bound: float
    reward_error: float
    transition_error: float
    discount: float | None
    metric: Metric | None
    original: MDP

    def lift(self, policy: ArrayLike) -> np.ndarray:
        """A policy of the merged model, as one of the original."""
        names = checks.Names(self.mdp.states, self.mdp.actions)
        return checks.checked_policy(policy, self.mdp.allowed, names)[self.blocks]

    def losses(self) -> np.ndarray:
        """What `policy` truly loses from each state. This solves the original model."""
        return _Optimum(self.original, self.discount).losses(self.policy)

    def __repr__(self) -> str:
        return (
            f"Aggregation(states={len(self.blocks):,}, blocks={self.mdp.shape[0]:,}, "
            f"metric={self.metric!r}, loss_bound={self.loss_bound:.3g})"
        )


@dataclass
class _Optimum:
    """A model's solution, which is found only if it is needed, and then once."""

    mdp: MDP
    discount: float | None

    @cached_property
    def best(self) -> Solution | AverageSolution:
        if self.discount is None:
            return self.mdp.solve_average()
        return self.mdp.solve(self.discount, tol=_TOL)

    @property
    def values(self) -> np.ndarray:
        return self.best.values if isinstance(self.best, Solution) else self.best.gain

    @cached_property
    def action_values(self) -> np.ndarray:
        if isinstance(best := self.best, Solution):
            return self.mdp.q_values(best.values, cast(float, self.discount))
        # A difference in gain outweighs any in bias.
        leads = (1 + best.span) * 1e3 * (best.gain - best.gain.min())
        return self.mdp.q_values(best.bias + leads, 1)

    def losses(self, policy: np.ndarray) -> np.ndarray:
        if self.discount is None:
            return (self.values - self.mdp.chain(policy).gain).clip(0)
        return (self.values - self.mdp.evaluate(policy, self.discount)).clip(0)


def aggregate(
    mdp: MDP,
    epsilon: float | None = None,
    *,
    discount: float | None = None,
    metric: Metric | None = None,
    blocks: ArrayLike | None = None,
) -> Aggregation:
    """Merge states into blocks of diameter `epsilon` at most, and average within each.

    The "model" metric is `pseudometric` over the very blocks returned. With epsilon 0, the default,
    they are the classes of bisimilar states. The "values" metric is the largest difference of two
    states' best action values, over the range of the rewards. It merges far more, but has to solve
    the original model. By default it is tried where epsilon is above 0 and the model metric leaves
    over half of the states, and kept if its bound is within 2 epsilon of the rewards' range (over
    1 − discount, for a discount under 1). `blocks`, a label for each state, is your own partition.

    Without a `discount` the loss is of reward per step. Where no policy is paid for ever, that is
    always 0, so the discount is then 1: the loss is of total reward, found by solving the original.

    >>> twins = MDP([[[0, 0.5, 0.5]], [[1, 0, 0]], [[1, 0, 0]]], [0, 1, 1])
    >>> merged = aggregate(twins)
    >>> merged.blocks, merged.loss_bound < 1e-9
    (array([0, 1, 1]), True)
    """
    model = _checked(mdp)
    optional(partial(check_positive, zero=True))("epsilon", epsilon)
    check_choice("metric", metric, (None, "model", "values"))
    discount = None if discount is None else check_fraction("discount", discount)
    if discount in (None, 1) and _rewards_end(model):
        discount = 1.0
    elif discount == 1:
        raise InputError("discount is 1, but some policy is paid for ever; give less, or omit it")
    optimum = _Optimum(mdp, discount)
    if blocks is None:
        return _by_metric(optimum, float(epsilon or 0), metric)
    if epsilon is not None or metric is not None:
        raise InputError("blocks leaves epsilon and metric nothing to do; give one or the other")
    return _aggregation(_numbered(blocks, mdp), optimum, None)


def pseudometric(mdp: MDP, blocks: ArrayLike | None = None) -> np.ndarray:
    """S × S: the largest over the actions of |r − r′|/(the rewards' range) + ½‖p − p′‖₁.

    p is the chance of moving to each of `blocks`. They are by default the classes of bisimilar
    states, so that just those are 0 apart. `blocks=range(S)` compares the moves state by state.
    States that allow different actions are ∞ apart.
    """
    model, count = _checked(mdp), mdp.shape[0]
    if count > MOST_METRIC_STATES:
        raise InputError(
            f"the model has {count:,} states, and all distances are listed only up to "
            f"{MOST_METRIC_STATES:,}; use aggregate, which needs no such table"
        )
    rewards, table = _scaled(mdp, mdp.rewards), np.zeros((count, count))
    labels = partition(model, rewards, 1.0, 0.0) if blocks is None else _labels(blocks, count)
    metric = metric_of(model, rewards, 1.0, labels)
    for first in range(0, count, 64):  # so that Python hears Ctrl-C
        all_distances(metric, table, first, min(first + 64, count))
    table[table <= ROUNDING] = 0
    return table


def _checked(mdp: object) -> Dynamics:
    if not isinstance(mdp, MDP):
        raise InputError(f"the model is {mdp!r:.60}; give an MDP")
    return mdp._model


def _scaled(mdp: MDP, table: np.ndarray) -> np.ndarray:
    low, high = mdp.reward_range
    return np.where(mdp.allowed, (table - low) / (high - low), 0.0)


def _rewards_end(model: Dynamics) -> bool:
    return not model.rewards[end_components(model, model.allowed)].any()


def _by_metric(optimum: _Optimum, epsilon: float, metric: Metric | None) -> Aggregation:
    mdp, model = optimum.mdp, optimum.mdp._model

    # An end that was merged with a paying state would pay for ever, so ends are set far apart.
    apart = np.zeros((mdp.shape[0], 1))
    if optimum.discount == 1 and epsilon > 0:
        apart[~may_reach(model, (model.rewards * model.allowed).any(axis=1))] = 1

    def split(table: np.ndarray, weight: float, diameter: float) -> np.ndarray:
        table = _scaled(mdp, table)
        return partition(model, table + apart * (np.ptp(table) + 2 * diameter), weight, diameter)

    def by_values(diameter: float) -> np.ndarray:
        return split(optimum.action_values, 0.0, diameter)

    if metric == "values":
        return _aggregation(by_values(epsilon), optimum, "values")
    blocks = split(mdp.rewards, 1.0, epsilon)
    if metric is None and epsilon > 0 and 2 * blocks.max() >= len(blocks):
        horizon = 1 if optimum.discount in (None, 1) else 1 / (1 - cast(float, optimum.discount))
        # Where nearly all actions are worth the same, merging can turn the best into a loop.
        for diameter in epsilon / np.array([1, 2, 4, 8]):
            if (fewer := by_values(diameter)).max() >= blocks.max():
                break
            found = _aggregation(fewer, optimum, "values")
            if found.loss_bound <= 2 * epsilon * np.ptp(mdp.reward_range) * horizon:
                return found
    return _aggregation(blocks, optimum, "model")


def _aggregation(blocks: np.ndarray, optimum: _Optimum, metric: Metric | None) -> Aggregation:
    mdp, discount = optimum.mdp, optimum.discount
    merged, reward_error, move_error = _merged(mdp, blocks)
    planned = _Optimum(merged, discount)
    if discount == 1 and not _rewards_end(merged._model):
        policy, bound = merged.solve_average().policy[blocks], math.inf
    else:
        policy, bound = planned.best.policy[blocks], _swept_bound(mdp._model, blocks, planned)
        if metric == "values" or discount == 1:
            gaps = np.maximum(optimum.losses(policy), abs(optimum.values - planned.values[blocks]))
            bound = min(bound, gaps.max() + 2 * optimum.best.error + planned.best.error)
    return Aggregation(
        merged, blocks, policy, float(bound), reward_error, move_error, discount, metric, mdp
    )


def _labels(given: ArrayLike, count: int) -> np.ndarray:
    try:
        labels = np.asarray(given)
        sound = labels.shape == (count,) and np.array_equal(labels, labels)  # no NaN
        numbers = np.unique(labels, return_inverse=True)[1].astype(np.int64)
    except (TypeError, ValueError):
        sound = False
    if not sound:
        raise InputError(f"blocks is {given!r:.60}; give a label for each of {count:,} states")
    return numbers


def _numbered(given: ArrayLike, mdp: MDP) -> np.ndarray:
    blocks = _labels(given, mdp.shape[0])
    firsts = np.unique(blocks, return_index=True)[1][blocks]
    if (unlike := (mdp.allowed != mdp.allowed[firsts]).any(axis=1)).any():
        one, other = (mdp.states[int(s)] for s in (firsts[unlike.argmax()], unlike.argmax()))
        raise InputError(f"states {one!r} and {other!r} allow different actions; part them")
    return blocks


def _merged(mdp: MDP, blocks: np.ndarray) -> tuple[MDP, float, float]:
    """The model of the blocks' means, and the largest errors of rewards and of moves."""
    (states, actions), sizes = mdp.shape, np.bincount(blocks)
    member = sparse.csr_array((np.ones(states), blocks, np.arange(states + 1)))
    pairs = (blocks[:, None] * actions + np.arange(actions)).reshape(-1)
    shares = np.repeat(1 / sizes[blocks], actions)
    mean = sparse.csr_array((shares, pairs, np.arange(len(pairs) + 1))).T.tocsr()
    to_blocks = mdp.transitions @ member
    moves, firsts = mean @ to_blocks, np.unique(blocks, return_index=True)[1]
    # A mean of differences leaves equal rewards exactly as they were.
    apart = (mdp.rewards - mdp.rewards[firsts][blocks]).reshape(-1)
    rewards = mdp.rewards[firsts] + (mean @ apart).reshape(-1, actions)
    merged = MDP(
        moves,
        rewards.clip(*mdp.reward_range),
        mdp.start @ member,
        allowed=mdp.allowed[firsts],
        reward_range=mdp.reward_range,
        actions=mdp.actions,
    )
    # ‖p − q‖₁ = 2 Σ (p − q)₊ needs only p's entries, and a block's q may have far more.
    own = to_blocks.tocoo()
    excess = (own.data - merged.transitions[pairs[own.row], own.col]).clip(0)
    reward_error = np.abs(mdp.rewards - merged.rewards[blocks]).max()
    return merged, float(reward_error), 2 * float(np.bincount(own.row, excess).max())


def _swept_bound(model: Dynamics, blocks: np.ndarray, planned: _Optimum) -> float:
    """From one sweep of the original `model` over the merged one's solution."""
    best, discount = planned.best, planned.discount or 0.0
    if isinstance(best, AverageSolution):
        return _gain_bound(model, blocks, best)
    if discount == 1:
        return math.inf
    policy, values = best.policy[blocks], best.values[blocks]
    residuals = model.q_values(values, discount) - values[:, None]
    own = residuals[np.arange(len(blocks)), policy]
    spread = min(residuals.max() - own.min(), np.ptp(model.rewards[model.allowed]))
    return (spread + 2 * model.rounding(values)) / (1 - discount)


def _gain_bound(model: Dynamics, blocks: np.ndarray, best: AverageSolution) -> float:
    """With the merged bias h, no gain is above max (r + p·h − h), and a policy's is at least the
    least such of its own actions. Those two lie within 2 (ε_r + ½ ε_p span h) of each other.

    Where the merged gains g differ, and no action raises p·g nor a best one lowers it, the same
    holds of r + p·h − h − g over the actions that keep p·g.
    """
    gain, bias, own = best.gain[blocks], best.bias[blocks], best.gaps[blocks] == 0
    own[np.arange(len(blocks)), best.policy[blocks]] = True
    residuals = model.q_values(bias, 1.0) - bias[:, None]
    bound = min(residuals.max() - residuals[own].min(), np.ptp(model.rewards[model.allowed]))
    drift = (model.matrix @ gain).reshape(model.shape) - gain[:, None]
    keeps = model.allowed & (np.abs(drift) <= 4 * model.rounding(gain))
    if np.ptp(gain) > 0 and keeps[own].all() and (keeps | (drift < 0))[model.allowed].all():
        residuals -= gain[:, None]
        bound = min(bound, residuals[keeps].max() - residuals[own].min())
    return float(bound + 2 * model.rounding(bias) + best.error)

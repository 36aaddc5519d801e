"""A policy's stationary distribution from those of its neighbours (Ortner 2007)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.errors import InputError
from regretless.mdp import checks
from regretless.mdp.dynamics import EPSILON
from regretless.mdp.model import MDP

MOST_ENTRIES = 200_000_000  # policies × states × actions
_PRECISION = 1e-8  # an answer whose rounding error may be larger is refused


class Neighbours:
    """Policies of one MDP with their stationary distributions, and perhaps their gains.

    A policy is an action for each state, or S × A probabilities. The model need not be known.
    The shares μⱼ(s)πⱼ(a|s) of the pairs obey linear balance equations, so any Σ wⱼ of them with
    Σ wⱼ = 1 does too. It belongs to the policy π if Σ wⱼ μⱼ(s)(πⱼ(a|s) − π(a|s)) = 0 throughout.
    So n + 1 policies can settle all 2ⁿ that choose between two actions in n states, and every
    random mixture of those.

    >>> shares = [[1 / 2, 1 / 2], [1 / 3, 2 / 3], [3 / 4, 1 / 4]]
    >>> around = Neighbours([[0, 0], [1, 0], [0, 1]], shares)
    >>> around.distribution([1, 1])
    array([0.6, 0.4])
    """

    def __init__(
        self,
        policies: Sequence[ArrayLike] | np.ndarray,
        distributions: ArrayLike,
        gains: ArrayLike | None = None,
    ) -> None:
        shares = checks.numbers(distributions, "distributions")
        if shares.ndim != 2 or not shares.size or not hasattr(policies, "__len__"):
            raise InputError(f"distributions has shape {shares.shape}; give a row for each policy")
        if len(policies) != len(shares):
            raise InputError(f"there are {len(policies)} policies; give {len(shares)}, a row each")
        sound = (shares.min(axis=1) >= 0) & (abs(shares.sum(axis=1) - 1) <= checks.ROUNDING)
        if not sound.all():
            raise InputError(f"distributions, row {sound.argmin()}: give shares that sum to 1")
        self.distributions = shares / shares.sum(axis=1, keepdims=True)
        self.gains = None if gains is None else _gains(gains, len(shares))
        given = [checks.numbers(policy, "policy") for policy in policies]
        actions = max(map(_actions, given))
        _check_size(len(shares), shares.shape[1], actions)
        self._names = checks.Names(range(shares.shape[1]), range(actions))
        chances = np.array([self._chances(policy) for policy in given])
        self._base, self._free = chances[0], np.ptp(chances, axis=0) > 0
        self._varied = chances[:, self._free].T
        self._visits = self.distributions[:, np.nonzero(self._free)[0]].T

    @classmethod
    def of(cls, mdp: MDP, base: ArrayLike, *others: ArrayLike) -> Self:
        """From a model: `base`, and each switch of one state to its action in one of `others`."""
        if not isinstance(mdp, MDP):
            raise InputError(f"the model is {mdp!r:.60}; give an MDP")
        first, *rest = (checks.checked_policy(p, mdp.allowed, mdp._names) for p in (base, *others))
        if any(policy.ndim > 1 for policy in (first, *rest)):
            raise InputError("these policies are probabilities; give an action for each state")
        switches = sorted({(s, p[s]) for p in rest for s in np.flatnonzero(p != first)})
        _check_size(len(switches) + 1, *mdp.shape)
        policies = np.tile(first, (len(switches) + 1, 1))
        for policy, (state, action) in zip(policies[1:], switches, strict=True):
            policy[state] = action
        shares, gains = [], []
        for chain in map(mdp.chain, policies):
            shares.append(chain.stationary_distribution())
            gains.append(shares[-1] @ chain.rewards)
        return cls(policies, shares, gains)

    def weights(self, policy: ArrayLike) -> np.ndarray:
        """w, one for each neighbour. They sum to 1, and may be negative."""
        target = self._chances(checks.numbers(policy, "policy"))
        if (foreign := (np.abs(target - self._base) > 4 * EPSILON) & ~self._free).any():
            raise InputError(
                f"policy, {self._names.pair(int(foreign.argmax()))}: the neighbours all give it "
                f"the chance {self._base[foreign][0]:g}; add one that differs there"
            )
        rows = self._visits * (self._varied - target[self._free][:, None])
        # A rarely visited state has an equation as good as any other.
        scales = self._visits.max(axis=1, initial=0, keepdims=True)
        system = np.vstack(
            [rows / np.where(scales > 0, scales, 1), np.ones(len(self.distributions))]
        )
        left, sizes, right = np.linalg.svd(system, full_matrices=len(system) < system.shape[1])
        rank = int((sizes > max(system.shape) * EPSILON * sizes[0]).sum())
        weights = (left[-1, :rank] / sizes[:rank]) @ right[:rank]
        residual = np.append(np.zeros(len(rows)), 1) - system @ weights
        weights += (residual @ left[:, :rank] / sizes[:rank]) @ right[:rank]
        miss = max(np.abs(system[:-1] @ weights).max(initial=0), abs(weights.sum() - 1))
        free = np.abs(right[rank:] @ self.distributions).max(initial=0)
        if max(miss, free, EPSILON * np.abs(weights).sum()) > _PRECISION:
            raise InputError(
                "these neighbours do not settle that policy's distribution: too few are "
                "independent, it has several recurrent classes, or it lives where they hardly "
                "go; add some that are nearer to it"
            )
        return weights

    def distribution(self, policy: ArrayLike) -> np.ndarray:
        """The long-run share of time in each state."""
        shares = (self.weights(policy) @ self.distributions).clip(0)
        return shares / shares.sum()

    def gain(self, policy: ArrayLike) -> float:
        """The long-run reward per step."""
        if self.gains is None:
            raise InputError("the neighbours' gains are not known; give gains=")
        return float(self.weights(policy) @ self.gains)

    def __repr__(self) -> str:
        policies, states = self.distributions.shape
        return f"Neighbours({policies=:,}, {states=:,})"

    def _chances(self, policy: np.ndarray) -> np.ndarray:
        shape = _, actions = len(self._names.states), len(self._names.actions)
        if policy.ndim == 2:  # further actions matter only if they are played
            unused = not policy[:, actions:].any()
            padded = np.pad(policy, ((0, 0), (0, max(actions - policy.shape[1], 0))))
            policy = padded[:, :actions] if unused else padded
        checked = checks.checked_policy(policy, np.ones(shape, bool), self._names)
        return checked if checked.ndim == 2 else 1.0 * (checked[:, None] == np.arange(actions))


def _actions(policy: np.ndarray) -> int:
    if policy.ndim == 2:
        return max(policy.shape[1], 1)
    return int(policy[np.isfinite(policy)].max(initial=0)) + 1


def _gains(given: ArrayLike, count: int) -> np.ndarray:
    gains = checks.numbers(given, "gains")
    if gains.shape != (count,) or not np.isfinite(gains).all():
        raise InputError(f"gains has shape {gains.shape}; give one for each of {count} policies")
    return gains.copy()


def _check_size(policies: int, states: int, actions: int) -> None:
    if policies * states * actions > MOST_ENTRIES:
        raise InputError(
            f"{policies:,} policies × {states:,} states × {actions:,} actions is over the limit "
            f"of {MOST_ENTRIES:,}; let the policies differ in fewer states"
        )

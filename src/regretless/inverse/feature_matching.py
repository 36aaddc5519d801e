"""Apprenticeship learning by matching feature expectations (Abbeel and Ng 2004)."""

from functools import partial

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.core.schema import State
from regretless.core.storage import stored
from regretless.inverse.data.demonstrations import Demonstrations
from regretless.inverse.data.features import by_action, mixed, whiten
from regretless.inverse.fitting.apprentice import RewardLearner, learned
from regretless.inverse.fitting.soft import SoftPlanner
from regretless.inverse.imitation import smoothed
from regretless.mdp import MDP
from regretless.rows.storages import Matrix

_PRECISION = 1e-9


@stored("inverse.FeatureMatching")
class FeatureMatching(RewardLearner):
    """The projection algorithm: mix optimal policies until their discounted features μ are μ_E.

    Each round plans for the rewards (μ_E − μ)·φ, and moves μ to the point nearest μ_E on the way
    to that plan's. `policy_` visits states and actions as the mixture does, and `distance_` is
    what is left of |μ_E − μ|, per step and in whitened features. `weights_`, of arbitrary size,
    are those of the round whose own plan came nearest.

    Give `fit` the `episodes`: where one stops, imitation carries it on. Without them the rows
    are taken as a sample of the expert's discounted visits from the model's start.
    """

    distance_: float
    converged_: bool
    iterations_: int

    _OPTIONS = {"tol": check_fraction, "max_iterations": partial(check_count, least=1)}
    _SCHEMA = learned(distance_=float, converged_=bool, iterations_=int)

    def __init__(
        self,
        mdp: MDP | None,
        features: Matrix,
        *,
        discount: float = 0.99,
        tol: float = 1e-3,
        max_iterations: int = 200,
    ) -> None:
        super().__init__(mdp, features, discount)
        self.tol, self.max_iterations = tol, max_iterations

    def _learn(
        self, mdp: MDP, features: np.ndarray, shown: Demonstrations, moves: np.ndarray | None
    ) -> State:
        basis, planner = whiten(features, mdp.allowed).basis, SoftPlanner(mdp, self.discount)
        white = mixed(by_action(features), basis)

        def expected(visits: np.ndarray) -> np.ndarray:
            return np.einsum("sa,sak->k", visits, white)

        start, expert = _expert_visits(planner, shown)
        policy = mdp.allowed / mdp.allowed.sum(axis=1, keepdims=True)
        visits, target = _visits(planner, policy, start), expected(expert)
        nearest, best, rounds, settled = np.inf, np.zeros(basis.shape[1]), 0, False
        while not settled and rounds < self.max_iterations:
            gap = target - expected(visits)
            if settled := bool((size := np.linalg.norm(gap)) <= self.tol):
                break
            choices = mdp.with_rewards(mixed(white, gap / size)).solve(self.discount).policy
            plan = np.eye(mdp.shape[1])[choices]
            towards, rounds = _visits(planner, plan, start) - visits, rounds + 1
            way = expected(towards)
            if (own := float(np.linalg.norm(gap - way))) < nearest:
                nearest, best, policy = own, gap / size, plan
            # No policy gets much further this way: a sample's μ_E may be out of every one's reach.
            if not (settled := bool(way @ gap <= self.tol * size)):
                visits += min(1.0, way @ gap / (way @ way)) * towards
        totals = visits.sum(axis=1, keepdims=True)
        policy = np.divide(visits, totals, out=policy, where=totals > 0)
        with np.errstate(divide="ignore"):
            log_policy = np.log(policy)
        return {
            "weights_": basis @ best,
            "rewards_": features @ (basis @ best),
            "policy_": policy,
            "log_policy_": log_policy,
            "distance_": float(np.linalg.norm(target - expected(visits))),
            "converged_": settled,
            "iterations_": rounds,
        }


def _visits(planner: SoftPlanner, policy: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The discounted shares of time, S × A."""
    states = planner.system(policy).solve(start, tol=_PRECISION, transposed=True)
    return (1 - planner.discount) * states.clip(min=0)[:, None] * policy


def _expert_visits(planner: SoftPlanner, shown: Demonstrations) -> tuple[np.ndarray, np.ndarray]:
    """Where the expert starts, and its discounted shares of time."""
    mdp, discount, counts = planner.mdp, planner.discount, shown.counts(planner.shape)
    if shown.episodes is None:
        return mdp.start, counts / counts.sum()
    order = np.argsort(shown.episodes, kind="stable")
    lengths = np.bincount(shown.episodes)
    firsts = lengths.cumsum() - lengths
    lasts, weights = firsts + lengths - 1, shown.weights[order]
    pairs = (shown.states * mdp.shape[1] + shown.actions)[order]
    start = np.bincount(shown.states[order[firsts]], weights[firsts], mdp.shape[0])
    shares = weights * discount ** (np.arange(len(order)) - firsts.repeat(lengths))
    visits = (1 - discount) * np.bincount(pairs, shares, counts.size).reshape(mdp.shape)
    onward = discount * np.bincount(pairs[lasts], shares[lasts], counts.size) @ mdp.transitions
    visits += _visits(planner, smoothed(counts, mdp.allowed), onward)
    return start / start.sum() if start.any() else mdp.start, visits / visits.sum()

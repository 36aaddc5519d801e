"""The dynamic logit (Rust 1987), also known as maximum causal entropy."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from regretless.core.checks import check_choice, check_fraction
from regretless.core.schema import Array, State
from regretless.core.storage import stored
from regretless.inverse.data.demonstrations import Demonstrations
from regretless.inverse.fitting.apprentice import learned
from regretless.inverse.fitting.boltzmann import BoltzmannIRL
from regretless.inverse.fitting.identification import Identification
from regretless.inverse.fitting.losses import negative_log_likelihood
from regretless.inverse.fitting.surface import Point
from regretless.mdp import MDP
from regretless.rows.storages import Matrix

COVARIANCES = ("outer", "hessian", "sandwich")


@stored("inverse.LikelihoodIRL")
class LikelihoodIRL(BoltzmannIRL):
    """Rewards r = θ·φ that maximise Σ ln π(aᵢ | sᵢ), for an expert with unit logit noise.

    It takes the options of `GradientIRL`. `covariance` says where `stderr_` comes from: the
    scores' "outer" product, as in Rust's tables; the "hessian"; or the "sandwich" of the two,
    clustered by episode, which also holds for a wrong model. Each allows for estimated dynamics.
    A weight that is not identified, or that runs off, has an infinite standard error.

    >>> coin = MDP([[[1], [1]]], 0)
    >>> irl = LikelihoodIRL(coin, [[[1], [0]]]).fit([0, 0], [0, 1], weights=[75, 25])
    >>> irl.weights_.round(4), irl.stderr_.round(4), round(irl.log_likelihood_, 3)
    (array([1.0986]), array([0.2309]), -56.234)
    """

    _loss = negative_log_likelihood

    stderr_: np.ndarray
    covariance_: np.ndarray
    log_likelihood_: float
    clusters_: int | None

    _OPTIONS = {"covariance": partial(check_choice, choices=COVARIANCES)}
    _SCHEMA = learned(
        stderr_=Array(float, "features", finite=False),
        covariance_=Array(float, "features", "features", finite=False),
        log_likelihood_=float,
        clusters_=int | None,
    )

    def __init__(
        self, mdp: MDP | None, features: Matrix, *, covariance: str = "outer", **options: Any
    ) -> None:
        super().__init__(mdp, features, **options)
        self.covariance = covariance

    def intervals(self, level: float = 0.95) -> np.ndarray:
        """The low and the high end for each weight, k × 2."""
        self._check_fitted()
        tail = (1 + check_fraction("level", level, zero=False, one=False)) / 2
        quantile = ndtri(tail) if self.clusters_ is None else stdtrit(self.clusters_ - 1, tail)
        return self.weights_[:, None] + quantile * self.stderr_[:, None] * [-1, 1]

    def _inference(
        self,
        point: Point,
        found: Identification,
        penalty: float,
        shown: Demonstrations,
        moves: np.ndarray | None,
    ) -> State:
        axes, surface, clusters = found.firm, point.surface, None

        def inverse(information: np.ndarray) -> np.ndarray:
            sizes, turn = np.linalg.eigh(axes.T @ information @ axes)
            sizes = np.maximum(sizes + penalty, 1e-14 * sizes.max(initial=1.0))
            return (axes @ turn / sizes) @ (axes @ turn).T

        outer = point.gram(surface.seen, surface.counts)
        bread = covariance = inverse(outer if self.covariance == "outer" else point.hessian())
        if self.covariance == "sandwich":
            if shown.episodes is not None and shown.episodes.max() > 0:
                clusters = int(shown.episodes.max()) + 1
                outer = _clustered(point, shown, clusters)
            covariance = bread @ outer @ bread
        if moves is not None:
            covariance = covariance + bread @ _from_dynamics(point, moves) @ bread
        covariance = found.frame.basis @ covariance @ found.frame.basis.T
        unknown = found.unidentified().any(axis=0) | found.unbounded()
        covariance[unknown] = covariance[:, unknown] = np.nan
        covariance[unknown, unknown] = np.inf
        return {
            "covariance_": covariance,
            "stderr_": np.sqrt(covariance.diagonal().clip(min=0)),
            "log_likelihood_": -point.loss.total,
            "clusters_": clusters,
        }


def _clustered(point: Point, shown: Demonstrations, clusters: int) -> np.ndarray:
    """The outer product of the episodes' total scores."""
    seen, counted = point.surface.seen, shown.weights > 0
    assert shown.episodes is not None
    z = point.scores(seen)
    pairs = np.searchsorted(seen, shown.states[counted]) * z.shape[1] + shown.actions[counted]
    entries = shown.weights[counted], (shown.episodes[counted], pairs)
    shape = clusters, z.shape[0] * z.shape[1]
    totals = sparse.csr_array(entries, shape=shape) @ z.reshape(shape[1], z.shape[2])
    return totals.T @ totals * clusters / (clusters - 1)


def _from_dynamics(point: Point, moves: np.ndarray) -> np.ndarray:
    """The variance that counted transitions add to the total score, by the delta method.

    An error in p(· | s, a) acts as one of γ δp·V in r(s, a). Its variance is γ² Var V(s′) over
    the number of moves counted, or over 1 for a guess; it is uncorrelated with the choices.
    """
    planner, plan, seen = point.surface.planner, point.plan, point.surface.seen
    matrix, values = planner.mdp.transitions, plan.values
    variance = (matrix @ values**2 - (matrix @ values) ** 2).clip(min=0).reshape(moves.shape)
    noise = planner.discount * np.sqrt(variance / np.where(moves > 0, moves, 1))
    direct = point.loss.metric[..., None] * point.scores(seen)
    if not direct.size:
        return np.zeros((0, 0))
    effect = plan.policy[..., None] * point.downstream(direct)[:, None]
    effect[seen] += direct
    rows = (effect * noise[..., None]).reshape(moves.size, -1)
    return rows.T @ rows

"""Estimate the logged policy where whole clusters share their amounts, as shops do a week's prices.

The usual model counts every row as a fresh draw. Here it would learn each cluster's amount by
heart, and so make every other amount look impossible. This one is far simpler: a ridge regression
gives the amount that the state foretells, as strongly as holds on other clusters, and the bands'
probabilities are a logit on that one number.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from regretless.features.table.design import DenseLayout, Design, Term
from regretless.models.behaviour.gaps import Gaps
from regretless.models.behaviour.logit import fit_logit
from regretless.models.behaviour.model import Behaviour
from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features
from regretless.offline.logged import LoggedPolicy

_SHARED = 0.3  # share of the variance of the amounts' ranks that lies between clusters
_TIED = 0.2  # share of the rows that repeat their cluster's commonest amount
_RIDGES = np.geomspace(1e-3, 10, 9)  # for each row
_LEAST = 0.1  # the least propensity, as a share of an even one


def shared_draws(amounts: np.ndarray, clusters: np.ndarray | None) -> np.ndarray | None:
    """Each cluster's distinct amounts, if its rows mostly share a few; or else None."""
    if clusters is None:
        return None
    draws = pl.DataFrame({"cluster": clusters, "amount": amounts}).group_by(pl.all()).len()
    commonest = draws.group_by("cluster").agg(pl.max("len"))["len"]
    ranks = np.sort(amounts).searchsorted(amounts).astype(float)
    _, places, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    within = ranks - (np.bincount(places, ranks) / sizes)[places]
    freedom = len(ranks) - len(sizes)
    is_tied = 2 * freedom > len(ranks) and commonest.sum() - len(sizes) > _TIED * freedom
    is_shared = is_tied and within @ within / freedom < (1 - _SHARED) * ranks.var()
    return draws["amount"].to_numpy() if is_shared else None


def with_simple_model(
    logged: LoggedPolicy, pilot: Folds, state: Features, causes: Features, places: np.ndarray
) -> LoggedPolicy:
    """Each row's probabilities then come from the other folds' clusters."""
    by_state = _cross_fit(pilot, state, places)
    by_causes = by_state if causes is state else _cross_fit(pilot, causes, places)
    informed, first = Column(_held_out, causes, by_causes), next(iter(by_state.values()))
    return replace(
        logged,
        behaviour=replace(first, logits=Blend.mean([model.logits for model in by_state.values()])),
        probabilities=Column(_held_out, state, by_state),
        informed=informed,
        blocked=Column(_nothing_blocked, len(places)),
        propensities=Column(_taken, informed),
    )


def _cross_fit(pilot: Folds, features: Features, places: np.ndarray) -> dict[int, Behaviour]:
    designs, count = pilot.each(features.design), len(places)
    actions = pilot.each(lambda batch: batch.steps.actions)
    used = np.flatnonzero(designs[0].layout.terms <= Term.MAIN)
    points = [design.dense[:, used].astype(float) for design in designs]
    scores = places[np.concatenate(actions)]
    targets = [(places[own] - scores.mean()) / scores.std() for own in actions]
    grams, moments = (
        [x.T @ x for x in points],
        [y @ x for x, y in zip(points, targets, strict=True)],
    )

    def lines(ridge: float) -> list[np.ndarray]:
        penalty = np.diag(np.where(used == 0, 1e-9, ridge * len(scores)))
        others = zip(grams, moments, strict=True)
        return [np.linalg.solve(sum(grams) - g + penalty, sum(moments) - m) for g, m in others]

    def foretold(weights: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([x @ w for x, w in zip(points, weights, strict=True)])

    target = np.concatenate(targets)
    best = min(map(lines, _RIDGES), key=lambda weights: ((foretold(weights) - target) ** 2).sum())
    rows = np.column_stack([np.ones(len(target)), foretold(best)]).astype(np.float32)
    blocked = np.zeros((len(rows), count), bool)
    logits = fit_logit(Design(rows, DenseLayout.plain(1)), np.concatenate(actions), count, blocked)
    no_gaps = Gaps(count, np.zeros((0, 4), np.int64), np.zeros((0, 2), np.float32))
    models = {}
    for fold, line in zip(pilot.groups, best, strict=True):
        weights = np.zeros((count, designs[0].dense.shape[1]))
        weights[:, used] = np.outer(logits.dense[:, 1], line)
        weights[:, 0] += logits.dense[:, 0]
        models[fold] = Behaviour(no_gaps, Blend(Effects(weights)))
    return models


def _held_out(batch: Batch, features: Features, models: dict[int, Behaviour]) -> np.ndarray:
    return models[batch.fold](batch[features.values], batch[features.design], None)


def _nothing_blocked(batch: Batch, count: int) -> np.ndarray:
    return np.zeros((len(batch), count), bool)


def _taken(batch: Batch, probabilities: Column[np.ndarray]) -> np.ndarray:
    chances = batch[probabilities]
    return batch.steps.taken(chances).clip(_LEAST / chances.shape[1])

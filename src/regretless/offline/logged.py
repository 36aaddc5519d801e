"""What is known of the logged policy: its propensities, and a model of all its probabilities."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from regretless.features.table.design import Design
from regretless.models.behaviour.gaps import Gaps
from regretless.models.behaviour.logit import fit_logit
from regretless.models.behaviour.model import Behaviour, boost_logits, fit_user_classifier
from regretless.models.blend import Blend
from regretless.models.flexible import Examples
from regretless.models.linear.regression import Observations
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features

_TRIED = 0.01  # the probability from which an action counts as tried, unless the log has rarer ones
_MODEST_RATIO = 10.0
_PERSISTENT = 0.05  # share of decisions that repeat the last action more than the state explains
_ROWS_PER_STATE = 20

progress = logging.getLogger("regretless")


@dataclass(frozen=True, eq=False)
class LoggedPolicy:
    """New policies start from `behaviour`, which sees only the state."""

    actions: int
    behaviour: Behaviour
    floors: np.ndarray  # for each action, the least probability at which it counts as tried
    probabilities: Column[np.ndarray]  # of `behaviour`
    informed: Column[np.ndarray]  # as those, from a model that sees the other causes too
    blocked: Column[np.ndarray]  # the actions that a row cannot have taken
    propensities: Column[np.ndarray]
    is_estimated: bool  # whether the propensities are
    places: np.ndarray | None = None  # of the actions in [0, 1], if they are bands of an amount

    @classmethod
    def fit(
        cls, pilot: Folds, state: Features, causes: Features, actions: int, classifier: Any
    ) -> Self:
        """`pilot` must be resident. `causes` are the state's features, or those of more columns."""
        progress.info("Estimating the logged policy")
        is_estimated = pilot.shards[0].propensities is None
        least = 0.0 if is_estimated else _least_propensity(pilot, actions)
        behaviour, by_fold = _fit(pilot, state, actions, least, is_estimated)
        probabilities = informed = held_out = Column(_probabilities, state, behaviour)
        gaps = behaviour.gaps
        if causes is not state:
            knowing, by_fold = _fit(pilot, causes, actions, least, is_estimated)
            informed = held_out = Column(_probabilities, causes, knowing)
            gaps = knowing.gaps
        blocked = Column(_blocked, causes, gaps)
        if by_fold:
            held_out = Column(_held_out_probabilities, causes, by_fold)
        if classifier is not None and is_estimated:
            fitted = fit_user_classifier(classifier, _examples(pilot, causes.design, actions))
            if fitted:
                held_out = Column(_user_probabilities, causes.design, fitted, blocked)
        propensities = Column(_given_propensities)
        if is_estimated:
            # An estimate far below one in √rows is more likely the model's error than the truth.
            lowest = 0.5 / max(5 * actions, pilot.total.rows**0.5)
            persistence = _persistence(pilot, held_out)
            propensities = Column(_estimated_propensities, held_out, persistence, lowest)
        floors = _floors(pilot, propensities, actions, least)
        parts = probabilities, informed, blocked, propensities
        return cls(actions, behaviour, floors, *parts, is_estimated)

    def ratios(self, batch: Batch, policy: np.ndarray) -> np.ndarray:
        """ρ: the policy's probability of each logged action, over its propensity."""
        return batch.steps.taken(policy) / batch[self.propensities]

    def untried(self, batch: Batch, policy: np.ndarray) -> np.ndarray:
        """The part of a policy's probabilities, rows × actions, that the log cannot vouch for."""
        untried = policy * batch[self.blocked]
        if self.is_estimated:
            logged = batch[self.informed]
            beyond = (policy - _MODEST_RATIO * logged).clip(0) * (logged < self.floors)
            untried = np.maximum(untried, beyond)
        # What a row lacks of 1 went to actions that the log never shows; less is rounding.
        lacking = 1 - policy.sum(axis=1, keepdims=True)
        return untried + lacking * (lacking > 1e-5) / self.actions


def observations(
    design: Column[Design], weights: Column[np.ndarray] | None, batch: Batch
) -> Observations:
    """A batch's transitions, for a regression by action."""
    steps = batch.steps
    own = steps.weights if weights is None else steps.weights * batch[weights]
    return Observations(batch[design], own, steps.actions)


def _fit(
    pilot: Folds, features: Features, count: int, least: float, is_estimated: bool
) -> tuple[Behaviour, dict[int, Behaviour]]:
    """Return a model from all folds, and if it has trees, one for each fold from the others."""
    values = np.hstack(pilot.each(features.values))
    actions = np.concatenate(pilot.each(lambda batch: batch.steps.actions))
    gaps = Gaps.find(features.view.coding, values, actions, count, least or 1.0)
    blocked = dict(zip(pilot.groups, pilot.each(_blocked, features, gaps), strict=True))
    design = Design.joined(pilot.each(features.design))
    linear = Blend(fit_logit(design, actions, count, np.concatenate([*blocked.values()])))
    # Logged propensities do the judging, and then a rough model will do. Where states repeat, the
    # logit has each one's own counts, which trees cannot better.
    repeats = features.view.has_table and len(design) > _ROWS_PER_STATE * design.blocks[-1].width
    needs_trees = is_estimated and not repeats
    boosted = needs_trees and boost_logits(
        _examples(pilot, features.design, count), blocked, linear
    )
    if not boosted:
        return Behaviour(gaps, linear, least), {}
    by_fold = {fold: Behaviour(gaps, logits) for fold, logits in boosted.items()}
    return Behaviour(gaps, Blend.mean([*boosted.values()])), by_fold


def _examples(pilot: Folds, design: Column[Design], count: int) -> dict[int, Examples]:
    def examples(batch: Batch) -> Examples:
        steps = batch.steps
        return Examples(batch[design], steps.actions, steps.rewards, steps.weights, count)

    return dict(zip(pilot.groups, pilot.each(examples), strict=True))


def _least_propensity(pilot: Folds, count: int) -> float:
    """If the log explores every action on offer, however rarely, the least chance that one has.

    The mean of 1 / propensity is the mean number of actions that can be taken.
    """
    batches: list[Batch] = list(pilot.shards)
    propensities = np.concatenate(pilot.each(_given_propensities))
    offered = [np.full(len(b), count) if b.allowed is None else b.allowed.sum(1) for b in batches]
    shares = 1 / propensities / np.concatenate(offered)
    error = shares.std() / len(shares) ** 0.5
    is_complete = error < 0.15 and shares.mean() + 3 * error >= 1
    return float(propensities.min()) if is_complete and propensities.min() < _TRIED else 0.0


def _floors(pilot: Folds, propensities: Column[np.ndarray], count: int, least: float) -> np.ndarray:
    actions = np.concatenate(pilot.each(lambda batch: batch.steps.actions))
    rarest, rates = np.ones(count), np.bincount(actions, minlength=count) / len(actions)
    np.minimum.at(rarest, actions, np.concatenate(pilot.each(propensities)))
    floors = np.clip(rarest / 2, rates / 100, None).clip(max=np.minimum(_TRIED, rates / 10))
    return np.where(rates > 0, floors * (not least), 1.0).astype(np.float32)


def _persistence(pilot: Folds, probabilities: Column[np.ndarray]) -> float:
    """The odds ratio by which the logged policy favours its last action, given the state."""
    from scipy.optimize import brentq  # slow to load

    parts = pilot.each(lambda batch: _repeats(batch, batch[probabilities]))
    chances, repeats = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    usable = chances > 0
    chances, repeats = chances[usable].clip(max=1 - 1e-6), repeats[usable]
    excess = repeats.sum() - chances.sum()
    if excess < max(_PERSISTENT * len(chances), 4 * (len(chances) / 4) ** 0.5) or not len(chances):
        return 1.0

    def surplus(log_odds: float) -> float:
        raised = np.exp(log_odds) * chances
        return (raised / (raised + 1 - chances)).sum() - (repeats.sum() - 0.5)

    return float(np.exp(brentq(surplus, 0, 100)))


def _repeats(batch: Batch, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probability of the action before it (0 at a start), and whether it took that."""
    steps = batch.steps
    last, has_last = np.roll(steps.actions, 1), steps.position > 0
    chances = probabilities[np.arange(len(steps)), last].astype(float)
    return has_last * chances, has_last & (last == steps.actions)


def _probabilities(batch: Batch, features: Features, model: Behaviour) -> np.ndarray:
    return model(batch[features.values], batch[features.design], batch.allowed)


def _held_out_probabilities(
    batch: Batch, features: Features, models: dict[int, Behaviour]
) -> np.ndarray:
    return _probabilities(batch, features, models[batch.fold])


def _user_probabilities(
    batch: Batch, features: Column[Design], fitted: dict[int, Any], blocked: Column[np.ndarray]
) -> np.ndarray:
    design, model = batch[features], fitted[batch.fold]
    chances = np.full(batch[blocked].shape, 1e-9)
    chances[:, model.classes_] += model.predict_proba(design.dense[:, design.layout.axes])
    chances *= ~batch[blocked]
    return chances / chances.sum(axis=1, keepdims=True)


def _blocked(batch: Batch, features: Features, gaps: Gaps) -> np.ndarray:
    return gaps.blocked(batch[features.values], batch.allowed)


def _given_propensities(batch: Batch) -> np.ndarray:
    assert batch.propensities is not None
    return batch.propensities


def _estimated_propensities(
    batch: Batch, probabilities: Column[np.ndarray], persistence: float, lowest: float
) -> np.ndarray:
    propensities = batch.steps.taken(batch[probabilities])
    if persistence > 1:
        chances, repeats = _repeats(batch, batch[probabilities])
        propensities = propensities * persistence**repeats / (1 + (persistence - 1) * chances)
    return propensities.clip(lowest)

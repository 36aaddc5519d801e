"""What critics may know beyond the policy's state: the step, and the episode's past.

Both are known when a decision is made, so adding them never biases a value. They repair a state
that leaves out something on which the future depends.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc

from regretless.features.table.design import Design, Term
from regretless.models.linear.regression import Observations, fit_in_memory, in_memory
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import Steps, accumulate
from regretless.offline.features import Features, States
from regretless.offline.judge.equations import LstdMatrix, LstdSystem

_DECAYS = (0.0, 0.7)
_MOST_ACTIONS = 8  # the commonest are remembered
_SAMPLE = 30_000
_SLIGHT = 0.006  # share; an imperfect fit to a complete state gives up to half of this
_JUMPY = 5.0  # rows that outweigh the smooth basis in a cell
_CERTAIN = 0.3  # share of the Bellman errors' variance that the action leaves unexplained
_SIGNIFICANT = 1e-3


class CriticFeatures(NamedTuple):
    design: Column[Design]  # the policy's own, where that is enough
    worth_keeping: tuple[Column, ...]
    missed: float = 0.0  # share of the Bellman errors' variance that the past predicts
    slack: float = 0.0  # the size of that part, in units of reward


def critic_features(
    pilot: Folds, states: States, known: Features | None, code: object, seed: int
) -> CriticFeatures:
    """`pilot` must be resident. `known` are the features of these `states`, if already chosen."""
    steps, level = Steps.joined(pilot.each(lambda batch: batch.steps)), pilot.total.level
    if code is None and steps.has_deadline:
        known = Features.fit(pilot, partial(_with_clock, states), code, seed)
    features = known or Features.fit(pilot, states, code, seed)
    everywhere, some = features.design, steps[:_SAMPLE]
    if not some.follows.any():
        return CriticFeatures(everywhere, features.worth_keeping)
    firsts = np.cumsum([0, *pilot.each(len)])
    heads = [
        b[everywhere] for b, first in zip(pilot.shards, firsts, strict=False) if first < _SAMPLE
    ]
    design = Design.joined(heads)[:_SAMPLE]
    # Where values jump from state to state, a smooth basis adds little but instability.
    has_both = features.view.has_table and design.dense.shape[1] > 1
    if has_both and _ridge_of_returns(design, some, level)[-1] < _JUMPY:
        design, everywhere = _bare(design), Column(_bare_column, everywhere)
    model = _Model(design, some, level)
    news = model.news(design, some)
    past = _Past.fit(model, some, news)
    counted = some.weights > 0
    errors = counted * (news[0] + some.discount * news[1])
    # Where outcomes are nearly certain, what is left is only the features' approximation.
    is_certain = errors @ errors <= _CERTAIN * model.spread
    share = 0.0 if is_certain else _share_predicted(past.columns(some, news), errors)
    if share < _SLIGHT:
        return CriticFeatures(everywhere, features.worth_keeping)
    slack = float(np.sqrt(share) * errors[counted].std())
    return CriticFeatures(Column(past.extend, everywhere), features.worth_keeping, share, slack)


def _ridge_of_returns(design: Design, steps: Steps, level: float) -> np.ndarray:
    rows = Observations(design, steps.weights, np.zeros_like(steps.actions))
    return in_memory(rows, 1).fit(lambda _: steps.returns(level) - level).ridge


def _bare_column(batch: Batch, features: Column[Design]) -> Design:
    return _bare(batch[features])


def _with_clock(columns: States, batch: Batch) -> pl.DataFrame:
    states, steps = columns(batch), batch.steps
    name = "step" + max(states.columns, key=len, default="")  # longer than any other
    return pl.DataFrame({name: steps.position.astype(float), **states.to_dict()})


def _bare(design: Design) -> Design:
    return Design.constant(len(design), design.blocks[-1])


class _Model:
    """What a state and action predict of the reward and of the next state's value."""

    def __init__(self, design: Design, steps: Steps, level: float) -> None:
        self.count, self.level = int(steps.actions.max()) + 1, level
        matrix = LstdMatrix.of(design, steps.weights, steps.carry)
        system = LstdSystem(matrix, _ridge_of_returns(design, steps, level))
        self.weights = system.solve(design.sum_rows(steps.weights * steps.bellman_errors(level)))
        errors = steps.bellman_errors(level + design.times(self.weights))
        self.spread = steps.weights @ errors**2 + 0.001 * len(steps) * steps.rewards.var()
        rows = Observations(design, steps.weights, steps.actions)
        self.effects = fit_in_memory(rows, self.count, self._outcomes(design, steps))

    def _outcomes(self, design: Design, steps: Steps) -> list[np.ndarray]:
        return [steps.rewards, steps.follows * np.roll(self.level + design.times(self.weights), -1)]

    def news(self, design: Design, steps: Steps) -> list[np.ndarray]:
        """What it did not predict."""
        actions = steps.actions.clip(max=self.count - 1)
        return [
            steps.own * (outcome - effects.of_actions(design, actions))
            for outcome, effects in zip(self._outcomes(design, steps), self.effects, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class _Past:
    """Fading sums of a unit's earlier news, then of its earlier actions; each has variance 1."""

    model: _Model
    rates: dict[int, float]  # of the actions that are remembered
    scales: np.ndarray | float

    @classmethod
    def fit(cls, model: _Model, steps: Steps, news: list[np.ndarray]) -> "_Past":
        counts = np.bincount(steps.actions)
        commonest = np.argsort(-counts, kind="stable")[: min(_MOST_ACTIONS, len(counts) - 1)]
        raw = cls(model, {action: counts[action] / len(steps) for action in commonest}, 1.0)
        spreads = raw._sums(steps, news).std(axis=1, keepdims=True)
        return replace(raw, scales=np.where(spreads > 0, spreads, 1.0))

    def _sums(self, steps: Steps, news: list[np.ndarray]) -> np.ndarray:
        signals = [*news, *((steps.actions == a) - rate for a, rate in self.rates.items())]
        sums = [
            accumulate(np.roll(signal * steps.follows, 1), decay * steps.follows)
            for signal, decay in product(signals, _DECAYS)
        ]
        return np.array(sums)

    def columns(self, steps: Steps, news: list[np.ndarray]) -> np.ndarray:
        return (self._sums(steps, news) / self.scales).astype(np.float32).T

    def extend(self, batch: Batch, features: Column[Design]) -> Design:
        design = batch[features]
        past = self.columns(batch.steps, self.model.news(design, batch.steps))
        layout = design.layout.extended(np.arange(past.shape[1]), Term.INTERACTION)
        return Design(np.hstack([design.dense, past]), layout, design.blocks)


def _share_predicted(past: np.ndarray, news: np.ndarray) -> float:
    """The share of the news that the past predicts; 0 unless a robust score test confirms it."""
    past = past.astype(float)
    scores = past * news[:, None]
    total = scores.sum(axis=0)
    statistic = total @ np.linalg.lstsq(scores.T @ scores, total, rcond=1e-6)[0]
    if chdtrc(len(total), statistic) > _SIGNIFICANT:
        return 0.0
    explained = total @ np.linalg.lstsq(past.T @ past, total, rcond=1e-6)[0]
    return float(explained / (news @ news))

"""What critics may know beyond the policy's state: the step, and the episode's past.

Both are known when a decision is made, so adding them never biases a value. They repair a state
that leaves out something on which the future depends.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc

from regretless.features.table.design import Design
from regretless.offline import bellman
from regretless.offline.advantage import fit_advantages
from regretless.offline.bellman import Following
from regretless.offline.data.portions import STATES
from regretless.offline.data.steps import Steps, accumulate
from regretless.offline.sums import System
from regretless.offline.views import Sample, Seen, View
from regretless.parallel.shards import PerShard, lazy
from regretless.regression.evidence import Regression

_DECAYS = (0.0, 0.7)
_MOST_ACTIONS = 8  # the commonest are remembered
_SAMPLE = 30_000
_SLIGHT = 0.006  # share; an imperfect fit to a complete state gives up to half of this
_JUMPY = 5.0  # rows that outweigh the smooth basis in a cell
_CERTAIN = 0.02  # share of the Bellman errors' variance that the action leaves unexplained
_SIGNIFICANT = 1e-3


class Hindsight(NamedTuple):
    design: PerShard  # the policy's own, where that is enough
    worth_keeping: list[PerShard]  # see `Seen`
    missed: float = 0.0  # share of the Bellman errors' variance that the past predicts
    slack: float = 0.0  # the size of that part, in units of reward


def hindsight(
    sample: Sample, steps: PerShard, code: Any, rng: np.random.Generator, seen: Seen | None = None
) -> Hindsight:
    """The critics' features. `seen` holds the policy's, if they were chosen already."""
    if code is None and sample.steps.has_deadline:
        sample = sample._replace(states=_with_clock(sample.states, sample.steps))
        seen = View.fit(sample, code, rng).see(lazy(_with_clock, STATES, steps))
    seen = seen or View.fit(sample, code, rng).see(STATES)
    everywhere, rows = seen.design, slice(min(_SAMPLE, sample.known))
    some = sample.steps[rows]
    if not some.follows.any():
        return Hindsight(everywhere, seen.worth_keeping)
    design, returns = (
        seen.view.see(sample.states.head(len(some))).design,
        some.returns(sample.level),
    )
    has_both = seen.view.has_table and design.dense.shape[1] > 1
    # Where values jump from state to state, a smooth basis adds little but instability.
    if has_both and Regression(design, some.weights).fit(returns).blocks[-1].ridge < _JUMPY:
        design, everywhere = _bare(design), lazy(_bare, everywhere)
    model = _Model(design, some, sample.level)
    news = model.news(design, some)
    past = _Past.fit(model, some, news)
    counted = some.weights > 0
    errors = counted * (news[0] + some.discount * news[1])
    # Where outcomes are nearly certain, what is left is only the features' approximation.
    is_certain = errors @ errors <= _CERTAIN * model.spread
    share = 0.0 if is_certain else _share_predicted(past.columns(some, news), errors)
    if share < _SLIGHT:
        return Hindsight(everywhere, seen.worth_keeping)
    slack = float(np.sqrt(share) * errors[counted].std())
    return Hindsight(lazy(past.extend, everywhere, steps), seen.worth_keeping, share, slack)


def _with_clock(states: pl.DataFrame, steps: Steps) -> pl.DataFrame:
    name = "step" + max(states.columns, key=len, default="")  # longer than any other
    return pl.DataFrame({name: steps.position.astype(float), **states.to_dict()})


def _bare(design: Design) -> Design:
    return Design.constant(len(design), design.blocks[-1])


class _Model:
    """What a state and action predict of the reward and of the next state's value."""

    def __init__(self, design: Design, steps: Steps, level: float) -> None:
        self.count, self.level = int(steps.actions.max()) + 1, level
        regression = Regression(design, steps.weights, steps.actions, self.count)
        following = Following(design, steps, 1.0, 0.0)
        system = System(following.sums(), regression.pooled().fit(steps.returns(level)).ridge)
        self.weights = system.solve(following.shortfall(level))
        errors = bellman.residuals(steps, level + design.times(self.weights))
        self.spread = steps.weights @ errors**2 + _CERTAIN * len(steps) * steps.rewards.var()
        self.effects = []
        for outcome in self._outcomes(design, steps):
            shared, own = fit_advantages(regression, outcome)
            self.effects.append(shared.effects + own.effects)

    def _outcomes(self, design: Design, steps: Steps) -> list[np.ndarray]:
        return [steps.rewards, steps.follows * np.roll(self.level + design.times(self.weights), -1)]

    def news(self, design: Design, steps: Steps) -> list[np.ndarray]:
        """What it did not predict."""
        actions = steps.actions.clip(max=self.count - 1)
        return [
            steps.own * (outcome - effects.of_tasks(design, actions))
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

    def extend(self, design: Design, steps: Steps) -> Design:
        past = self.columns(steps, self.model.news(design, steps))
        return replace(
            design,
            dense=np.hstack([design.dense, past]),
            groups=np.append(design.groups, design.groups[-1] + 1 + np.arange(past.shape[1])),
            scales=np.append(design.scales, np.ones(past.shape[1])),
        )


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

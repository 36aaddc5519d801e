"""What critics may know beyond the policy's state: the step, and the episode's past.

Both are known when a decision is made, so adding them never biases a value. They repair a state
that leaves out something on which the future depends.
"""

from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc

from regretless.features.design import Design
from regretless.offline import bellman
from regretless.offline.advantage import fit_advantages
from regretless.offline.bellman import Following
from regretless.offline.steps import Steps, accumulate
from regretless.offline.sums import System
from regretless.offline.views import Seen
from regretless.regression.evidence import Regression

_DECAYS = (0.0, 0.7)
_MOST_ACTIONS = 8  # the commonest are remembered
_SAMPLE = 30_000
_SLIGHT = 0.006  # share; an imperfect fit to a complete state gives up to half of this
_JUMPY = 5.0  # rows that outweigh the smooth basis in a cell
_CERTAIN = 0.02  # share of the Bellman errors' variance that the action leaves unexplained
_SIGNIFICANT = 1e-3


class Hindsight(NamedTuple):
    design: Design  # the policy's own, where that is enough
    missed: float = 0.0  # share of the Bellman errors' variance that the past predicts
    slack: float = 0.0  # the size of that part, in units of reward


def hindsight(
    states: pl.DataFrame,
    steps: Steps,
    known: slice,
    code: Any,
    rng: np.random.Generator,
    seen: Seen | None = None,
) -> Hindsight:
    """The critics' features. `seen` holds the policy's, if they were built already."""
    if code is None and steps.has_deadline:
        clock = np.empty(steps.rows.max() + 1)
        clock[steps.rows] = steps.position
        name = "step" + max(states.columns, key=len, default="")  # longer than any other
        states, seen = pl.DataFrame({name: clock, **states.to_dict()}), None
    seen = seen or Seen.of(states, steps, known, code, rng)
    design = seen.design
    sample = slice(min(_SAMPLE, len(steps[known])))
    if not steps[sample].follows.any():
        return Hindsight(design)
    if seen.has_table and design.dense.shape[1] > 1:
        fit = Regression(design[sample], steps[sample].weights).fit(steps[sample].returns())
        # Where values jump from state to state, a smooth basis adds little but instability.
        if fit.blocks[-1].ridge < _JUMPY:
            design = Design.constant(len(design), design.blocks[-1])
    model = _Model(design[sample], steps[sample])
    news = model.news(design[sample], steps[sample])
    past = _past(steps[sample], news)
    counted = steps[sample].weights > 0
    errors = counted * (news[0] + steps.discount * news[1])
    # Where outcomes are nearly certain, what is left is only the features' approximation.
    share = _share_predicted(past, errors) if errors @ errors > _CERTAIN * model.spread else 0.0
    if share < _SLIGHT:
        return Hindsight(design)
    past = _past(steps, model.news(design, steps))
    design = replace(
        design,
        dense=np.hstack([design.dense, past]),
        groups=np.append(design.groups, design.groups[-1] + 1 + np.arange(past.shape[1])),
        scales=np.append(design.scales, np.ones(past.shape[1])),
    )
    return Hindsight(design, share, float(np.sqrt(share) * errors[counted].std()))


class _Model:
    """What a state and action predict of the reward and of the next state's value."""

    def __init__(self, design: Design, steps: Steps) -> None:
        self.count = int(steps.actions.max()) + 1
        regression = Regression(design, steps.weights, steps.actions, self.count)
        following = Following(design, steps, np.ones(len(steps)), np.zeros(len(steps)))
        level = steps.level()
        system = System(following.sums(), regression.pooled().fit(steps.returns()).ridge)
        self.level, self.weights = level[0], system.solve(following.shortfall(level))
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


def _past(steps: Steps, news: list[np.ndarray]) -> np.ndarray:
    """Fading sums of earlier news, then of earlier actions; each has variance 1."""
    order = np.flatnonzero(steps.own)
    order = order[np.argsort(steps.rows[order], kind="stable")]  # joins a run's batches again
    linked = steps.follows[order] & (np.diff(steps.rows[order], append=-1) == 1)
    counts = np.bincount(steps.actions)
    remembered = np.argsort(-counts, kind="stable")[: min(_MOST_ACTIONS, len(counts) - 1)]
    signals = [*news, *((steps.actions == a) - counts[a] / len(steps) for a in remembered)]
    past = np.zeros((len(signals) * len(_DECAYS), len(order)), np.float32)
    for k, (signal, decay) in enumerate(product(signals, _DECAYS)):
        column = accumulate(np.roll(signal[order] * linked, 1), decay * linked)
        past[k] = column / (column.std() or 1.0)
    return past.T[np.searchsorted(steps.rows[order], steps.rows).clip(max=len(order) - 1)]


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

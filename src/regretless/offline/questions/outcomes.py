"""Judge a policy by another column than the reward, such as complaints."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from regretless.core.intervals import Estimate
from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.models.linear.regression import Regression
from regretless.models.linear.ridge import FirstRidge
from regretless.offline.data.batch import Batch, Column
from regretless.offline.judge.one_step import OneStepJudge
from regretless.offline.judge.protocol import Candidate, Judge
from regretless.offline.judge.sequential import SequentialJudge
from regretless.offline.logged import observations
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.rivals import difference


def outcome_changes(
    log: PreparedLog, candidate: Candidate, baseline: Column[np.ndarray] | None, level: float
) -> dict[str, Estimate]:
    """The change in each of the log's `outcomes`, from the baseline to the policy."""
    policies = [replace(candidate, lead=0.0), *([Candidate(baseline)] if baseline else [])]
    changes = {}
    for name in log.head.outcomes:
        judge = judge_of(log, Column(_outcome, name), [each.probabilities for each in policies])
        change, *usual = (judge.judge(policy).gain for policy in policies)
        changes[name] = (difference(change, *usual) if usual else change).estimate(level)
    return changes


def judge_of(
    log: PreparedLog, outcome: Column[np.ndarray], policies: Sequence[Column[np.ndarray]]
) -> Judge:
    """A judge of these policies to whom `outcome` is the reward. It shares the log's features."""
    logged, design = log.logged, log.causes.design
    kept: list[Column] = [*policies, logged.propensities]
    if log.data is log.pilot:  # these are at hand, and small
        kept += [design, logged.probabilities, logged.informed, logged.blocked]
        kept += [log.critic.design] if log.critic else []
    change = partial(_with_rewards, outcome, kept)
    data = log.data.changed(change)
    if log.critic is None:
        model = Column(predicted, design, linear_models(log, design, outcome))
        return OneStepJudge(data, logged, model)
    pilot = data if log.data is log.pilot else log.pilot.changed(change)
    return SequentialJudge(data, pilot, log.critic, logged, log.head.kind == "run")


def linear_models(
    log: PreparedLog, design: Column[Design], target: Column[np.ndarray]
) -> dict[int, Blend]:
    """For each fold, a ridge regression of the target for each action, from the other folds."""
    count, pilot = log.logged.actions, log.pilot
    sums, squares, rows = pilot.sum(_moments, target, count)
    means = sums / rows.clip(1)
    scale = float(max(squares - means @ sums, 0) / rows.sum()) ** 0.5 or 1.0
    regression = Regression(pilot, partial(observations, design, None), count)
    standard = Column(_standard, target, means, scale)
    fits = regression.cross_fit(standard, dict.fromkeys(regression.grams, FirstRidge()))
    levels = Effects.constant(means, len(regression.shape.layout.groups))
    return {fold: Blend(fit.predictor * scale + levels) for fold, fit in fits.items()}


def predicted(batch: Batch, design: Column[Design], models: dict[int, Blend]) -> np.ndarray:
    return models[batch.fold](batch[design]).astype(float)


def _outcome(batch: Batch, name: str) -> np.ndarray:
    return batch.outcomes[name]


def _with_rewards(outcome: Column[np.ndarray], kept: list[Column], batch: Batch) -> Batch:
    known = batch.kept | {column.key: batch[column] for column in kept}
    return replace(batch, steps=replace(batch.steps, rewards=batch[outcome]), kept=known)


def _moments(
    batch: Batch, target: Column[np.ndarray], count: int
) -> tuple[np.ndarray, float, np.ndarray]:
    values, actions = batch[target], batch.steps.actions
    return np.bincount(actions, values, count), values @ values, np.bincount(actions, None, count)


def _standard(
    batch: Batch, target: Column[np.ndarray], means: np.ndarray, scale: float
) -> np.ndarray:
    return (batch[target] - means[batch.steps.actions]) / scale

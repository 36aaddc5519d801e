"""Choose a one-step policy: act on the state where that is shown to pay, or take one action."""

from dataclasses import replace
from functools import partial

import numpy as np

from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.effects import Effects
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.protocol import Findings, Judge
from regretless.offline.learn.outcomes import Outcomes
from regretless.offline.learn.proposal import Proposal
from regretless.offline.logged import LoggedPolicy
from regretless.policies.tilt import Tilt

_CAUTION = 0.05  # standard errors of a mean reward
_WORTH_TARGETING = 0.25  # standard errors of the gain, by the model's own account
_REFUTED = 1.0  # standard errors by which held-out rows may find targeting worse
_CONTENDING = 4.0  # standard errors behind the best action
_FEW = 4  # contenders
_BLUR = 0.006  # of the advantages' spread, for amounts; it costs about 2% of the gain
_SAMPLE = 2_000  # rows of each fold


def choose_policy(
    judge: Judge,
    data: Folds,
    pilot: Folds,
    outcomes: Outcomes,
    design: Column[Design],
    logged: LoggedPolicy,
    exploration: float,
) -> tuple[Proposal, Findings]:
    """Target if the model expects that to pay, and the held-out rows do not say otherwise.

    The best of a few actions is judged on all rows, and its lower end holds for all that might have
    won. The best of many is judged on held-out rows too: it is mostly luck, and in every fold.
    """
    error = outcomes.noise / data.total.rows**0.5
    caution = _CAUTION * error + 1e-9
    if logged.places is not None:  # nearby amounts are nearly as good, and trying them teaches
        caution += _BLUR * pilot.sum(_spread, design, logged, outcomes) / pilot.total.rows
    tilt = partial(
        Tilt,
        scale=outcomes.scale,
        variance=None,
        floors=logged.floors,
        caution=caution,
        exploration=exploration,
    )
    tilts = {fold: tilt(model) for fold, model in outcomes.contrasts.items()}
    targeted = Proposal.cross_fitted(tilts, pilot, design, logged)

    models = list(outcomes.contrasts.values())
    sums, counts = pilot.sum(_level_sums, design, models)
    levels, width = sums / counts.sum(), models[0].linear.dense.shape[1]
    contenders = _count_contenders(
        levels.mean(axis=0), error / np.sqrt(counts.clip(1) / counts.sum())
    )
    constants = [
        tilt(Blend(Effects.constant(own, width))) for own in (*levels, levels.mean(axis=0))
    ]
    if contenders <= _FEW:
        constant = Proposal.fixed(constants[-1], design, logged)
    else:
        constant = Proposal.cross_fitted(
            dict(zip(tilts, constants, strict=False)), pilot, design, logged
        )
    plain = judge.judge(constant.candidate)

    lead = pilot.sum(_lead, design, logged, targeted.tilt, constant.tilt) / pilot.total.rows
    if lead * outcomes.scale > _WORTH_TARGETING * plain.gain.mean.standard_error:
        found = judge.judge(targeted.candidate)
        difference = found.gain.mean - plain.gain.mean
        if found.gain.mean.value > 0 and difference.value > -_REFUTED * difference.standard_error:
            # The allowance for instability already covers the luck of a few, as of smooth amounts.
            is_covered = contenders <= _FEW or logged.places is not None
            return targeted, found if is_covered else _best_of(found, contenders)
    return constant, _best_of(plain, contenders)


def _count_contenders(levels: np.ndarray, errors: np.ndarray) -> int:
    """How many actions might have had the highest level, given their standard errors."""
    behind = (levels.max() - levels) / np.hypot(errors, errors[levels.argmax()]).clip(1e-12)
    return int(np.count_nonzero(behind < _CONTENDING))


def _best_of(found: Findings, contenders: int) -> Findings:
    value, gain = (replace(part, contenders=contenders) for part in (found.value, found.gain))
    return found._replace(value=value, gain=gain)


def _spread(
    batch: Batch, design: Column[Design], logged: LoggedPolicy, outcomes: Outcomes
) -> float:
    """Σ of the standard deviation of a row's advantages under the logged policy."""
    scores = outcomes.contrasts[batch.fold](batch[design][:_SAMPLE])
    usual = batch[logged.probabilities][:_SAMPLE]
    scores -= (usual * scores).sum(axis=1, keepdims=True)
    return len(batch) * float(np.sqrt((usual * scores**2).sum(axis=1)).mean())


def _level_sums(batch: Batch, design: Column[Design], models: list[Blend]) -> list[np.ndarray]:
    """For each model and action, Σ of its contrast; and each action's count."""
    means = np.array([model(batch[design][:_SAMPLE]).mean(axis=0, dtype=float) for model in models])
    return [len(batch) * means, np.bincount(batch.steps.actions, minlength=means.shape[1])]


def _lead(
    batch: Batch, features: Column[Design], logged: LoggedPolicy, targeted: Tilt, constant: Tilt
) -> float:
    """Σ of what the model expects targeting to add."""
    design, usual = batch[features][:_SAMPLE], batch[logged.probabilities][:_SAMPLE]
    scores = targeted.advantages(design)
    changes = targeted.given(scores.copy(), design, usual) - constant(design, usual)
    return len(batch) * float((changes * scores).sum(axis=1).mean())

"""A learned policy, with the policies of the folds that stand in for it when it is judged."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from regretless.features.table.design import Design
from regretless.models.blend import Blend
from regretless.models.linear.regression import NO_FOLD
from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.folds import Folds
from regretless.offline.judge.protocol import Candidate
from regretless.offline.logged import LoggedPolicy
from regretless.policies.tilt import AdvantageVariance, Tilt

_SAMPLE = 1_000  # rows of each fold


@dataclass(frozen=True, eq=False)
class Proposal:
    """`tilt` is the policy itself, and `candidate` is what the judge is given for it."""

    tilt: Tilt
    candidate: Candidate
    is_cross_fitted: bool = False

    @classmethod
    def fixed(cls, tilt: Tilt, design: Column[Design], logged: LoggedPolicy) -> Self:
        """A policy that every row can judge."""
        return cls(tilt, Candidate(Column(tilted, design, logged, tilt)))

    @classmethod
    def cross_fitted(
        cls, tilts: dict[int, Tilt], pilot: Folds, design: Column[Design], logged: LoggedPolicy
    ) -> Self:
        """Act on the mean of the folds' advantages, unless `tilts` has a fit on all rows."""
        parts = [tilt for fold, tilt in tilts.items() if fold != NO_FOLD]
        first, final = parts[0], final_tilt(tilts)
        sums = pilot.sum(_compare, design, logged, final, parts)
        instability = sums.disagreement / (sums.departure + 1e-12)
        held_out = Column(held_out_tilted, design, logged, tilts)
        lead, by_fold = first.scale * sums.lead / sums.rows, None
        if NO_FOLD in tilts:
            by_fold = {fold: Column(tilted, design, logged, tilt) for fold, tilt in tilts.items()}
        return cls(final, Candidate(held_out, instability, lead, by_fold), True)


def final_tilt(tilts: dict[int, Tilt]) -> Tilt:
    """The fit on all rows, if there is one; or else the mean of the folds' advantages."""
    if NO_FOLD in tilts:
        return tilts[NO_FOLD]
    parts = list(tilts.values())
    variances = [tilt.variance for tilt in parts if tilt.variance]
    return replace(
        parts[0],
        advantages=Blend.mean([tilt.advantages for tilt in parts]),
        variance=AdvantageVariance.mean(variances, 1 - 1 / len(parts)) if variances else None,
        caution=float(np.mean([tilt.caution for tilt in parts])),
    )


def tilted(batch: Batch, design: Column[Design], logged: LoggedPolicy, tilt: Tilt) -> np.ndarray:
    return tilt(batch[design], batch[logged.probabilities])


def held_out_tilted(
    batch: Batch, design: Column[Design], logged: LoggedPolicy, tilts: dict[int, Tilt]
) -> np.ndarray:
    return tilted(batch, design, logged, tilts[batch.fold])


class _Comparison(NamedTuple):
    """The first two are in the units in which they add to the variance of the ratios."""

    disagreement: float  # Σ (the sampling variance of π) / b
    departure: float  # Σ (π − b)² / b
    lead: float  # Σ (the final π − the folds' mean π) × advantage
    rows: int


def _compare(
    batch: Batch, features: Column[Design], logged: LoggedPolicy, final: Tilt, tilts: list[Tilt]
) -> _Comparison:
    rows = slice(min(_SAMPLE, 1 + _SAMPLE * 100 // logged.actions))
    design, usual = batch[features][rows], batch[logged.probabilities][rows]
    scores = np.array([tilt.advantages(design) for tilt in tilts])
    mean = scores.mean(axis=0)
    # The folds share most of their rows. This far apart, they differ as fits on fresh logs would.
    redrawn = mean + (len(tilts) - 1) ** 0.5 * (scores - mean)
    resampled = np.array([final.given(z, design, usual) for z in redrawn])
    policies = np.array([t.given(z, design, usual) for t, z in zip(tilts, scores, strict=True)])
    inverse = 1 / usual.clip(1e-6)
    disagreement = (resampled.var(axis=0, ddof=1) * inverse).sum()
    departure = (((policies - usual) ** 2).mean(axis=0) * inverse).sum()
    lead = ((final.given(mean.copy(), design, usual) - policies.mean(axis=0)) * mean).sum()
    return _Comparison(disagreement, departure, lead, len(design))

"""What is judged, who judges it, and what they find."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from regretless.core.intervals import Mean
from regretless.offline.calibration import ALLOWANCES
from regretless.offline.data.batch import Column
from regretless.offline.judge.interval import Uncertain
from regretless.offline.judge.support import Coverage


@dataclass(frozen=True, eq=False)
class Candidate:
    """A policy on the rows of a log. No row's probabilities may depend on that row's outcome.

    So a learned policy is stood in for, on each fold, by the one that was learned without it.
    """

    probabilities: Column[np.ndarray]  # rows × actions
    instability: float = 0.0  # the share of the gain's variance that the folds' disagreement adds
    lead: float = 0.0  # the model's gain per decision of the final policy over the folds' policies
    # Each fold's policy on all rows, if its critics may be fitted on the rows that it learned from.
    by_fold: dict[int, Column[np.ndarray]] | None = None


class Findings(NamedTuple):
    """A policy's value, and its gain over the logged policy."""

    value: Uncertain
    gain: Uncertain
    coverage: Coverage
    notes: tuple[str, ...]  # why the intervals are wide, where there is a reason to give


class Judge(Protocol):
    """Holds a log, and the models of it that any policy's doubly robust estimate needs."""

    @property
    def baseline(self) -> Uncertain:
        """The value of the logged policy."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Why that is uncertain, where there is a reason to give."""

    def judge(self, candidate: Candidate) -> Findings:
        """Return the candidate's value and gain."""

    def judge_all(self, candidates: Sequence[Candidate]) -> list[Findings]:
        """As `judge` for each of them, by a cheaper way, which may give wider intervals."""


def findings(
    baseline: Uncertain,
    gain: Uncertain,
    rare_value: tuple[float, float],
    candidate: Candidate,
    decisions: float,
    coverage: Coverage,
    notes: list[str],
) -> Findings:
    """Add the allowances for learning on the same log, and derive the value from the gain.

    `decisions` is how many the policy makes for each start.
    """
    share = min(candidate.instability, ALLOWANCES.instability)

    def unstable(mean: Mean) -> Mean:
        added = share * float(mean.errors @ mean.errors)
        return replace(mean, extra_variance=mean.extra_variance + added)

    def with_baseline(mean: Mean) -> Mean:
        base = baseline.mean
        return replace(mean, value=mean.value + base.value, errors=mean.errors + base.errors)

    gain = replace(gain, mean=unstable(gain.mean), rival=gain.rival and unstable(gain.rival))
    gain = gain.widened(0.0, ALLOWANCES.lead * max(candidate.lead, 0.0) * decisions)
    means = {"mean": with_baseline(gain.mean), "rival": gain.rival and with_baseline(gain.rival)}
    value = replace(gain, **means, rare=rare_value, limits=baseline.limits)  # type: ignore[arg-type]
    lowest, highest = baseline.limits
    gain = replace(gain, limits=(lowest - highest, highest - lowest))
    return Findings(
        value.widened(baseline.below, baseline.above), gain, coverage, (*notes, *coverage.notes)
    )


def no_findings(baseline: Uncertain, reason: str) -> Findings:
    """The widest answer."""
    value = replace(baseline, mean=replace(baseline.mean, samples=0))
    lowest, highest = baseline.limits
    gain = Uncertain(replace(value.mean, value=0.0), limits=(lowest - highest, highest - lowest))
    return Findings(value, gain, Coverage(0, 0.0, 0.0), (reason,))

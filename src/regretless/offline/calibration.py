"""The constants that shape the main job's intervals, each with its reason.

`benchmarks/offline/allowances.py` takes each out in turn, and measures the case that needs it.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Allowances:
    """Errors that the spread between episodes cannot show. Each is switched off by a 0."""

    # The most by which the disagreement of the folds' policies raises the gain's variance.
    instability: float = 1.0
    # The share of the model's lead, of the final policy over the folds', added to the upper end.
    lead: float = 0.5
    # Residual standard deviations, for each decision that estimated propensities leave unchecked.
    unchecked: float = 0.5
    # The share of the adjustment for confounding that may be left by estimated propensities.
    confounding: float = 0.07
    # The share of a policy's lead within groups of items, where the model may err more than usual.
    within_groups: float = 0.15
    # Standard errors of the groups' gain, by which a shrunken model may understate that lead.
    shrunken_lead: float = 2.5
    # The share of the significant part of the correction to V, as the weights may err too.
    correction: float = 0.3
    # Where critics that only average miss that the states drift on: times the logged worth of that.
    drift: float = 5.0
    # Where the state misses much, the share of its repair, and of the gain after a cut, in doubt.
    partial_state: float = 1.0
    # The share of a trend in the rewards that may go on after a cut, beyond what the model expects.
    trend: float = 1.0


ALLOWANCES = Allowances()

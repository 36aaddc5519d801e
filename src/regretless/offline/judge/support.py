"""How far a log covers a policy, and the one rule for actions that it does not try."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretless.core.intervals import Mean
from regretless.offline.judge.interval import size_sums, typical

_SURE = 0.9999
_THIN = 50  # effective decisions


@dataclass(frozen=True)
class Coverage:
    """How well the log covers a policy."""

    rows: int  # decisions that judged it
    effective_rows: float  # equally weighted decisions that would be as informative
    untried: float  # share of its decisions that the log never takes in such states

    @property
    def notes(self) -> list[str]:
        if self.untried > 1e-3:
            note = (
                f"About {self.untried:.1%} of the policy's decisions are actions that the log does "
                "not try in such states, so their worth is unknown. Log some exploration."
            )
        elif self.effective_rows < _THIN:
            note = (
                f"Only about {self.effective_rows:.0f} logged decisions tell how the policy does, "
                "so its interval is wide."
            )
        else:
            return []
        return [note]


class WeightSums(NamedTuple):
    """Of the rows' visits W under the policy, and its ratios ρ to the logged policy."""

    visits: float  # Σ W
    used: np.ndarray  # `size_sums` of W ρ
    rises: np.ndarray  # `size_sums` of the excess of ρ over 1
    falls: np.ndarray  # and of its shortfall
    untried: float  # Σ W × the probability of actions that are known to be absent there
    missing: np.ndarray  # Σ W (1 − ρ), by group

    @classmethod
    def of(
        cls, visits: np.ndarray, ratios: np.ndarray, untried: np.ndarray, missing: np.ndarray
    ) -> "WeightSums":
        sizes = visits * ratios, (ratios - 1).clip(0), (1 - ratios).clip(0)
        used, rises, falls = map(size_sums, sizes)
        return cls(visits.sum(), used, rises, falls, visits @ untried, missing)

    @property
    def effective_rows(self) -> float:
        return float(self.used[1]) / typical(self.used) if self.used[1] else 0.0


def missing_decisions(sums: WeightSums, starts: np.ndarray) -> float:
    """The decisions for each start that the log is sure to lack.

    Ratios average 1 only if the log can take every action that the policy can.
    """
    missing = Mean.of(sums.missing, starts)
    is_sure = missing.estimate(_SURE, (typical(sums.used) / starts.sum(), 0.0)).low > 0
    return missing.value if is_sure or not sums.used[1] else 0.0


def untried_margins(
    decisions: float, assumed: float, limits: tuple[float, float]
) -> tuple[float, float]:
    """Margins below and above for so many untried decisions, which the estimate took as `assumed`.

    Each may be worth anything within the limits.
    """
    if not decisions > 0:
        return 0.0, 0.0
    assumed = float(np.clip(assumed, *limits))
    return decisions * (assumed - limits[0]), decisions * (limits[1] - assumed)

"""What `regretless monitor` shows."""

import math
from typing import TYPE_CHECKING

from rich.console import RenderableType

from regretless.core.intervals import Estimate
from regretless.report.terminal import screen

if TYPE_CHECKING:
    from regretless.serve import VersionGain, Watch

_HEADLINES = {
    "better": "Version {} is better than its control.",
    "worse": "Version {} is worse than its control.",
    "unclear": "Version {} shows no clear difference from its control yet.",
}


def terminal(watch: "Watch") -> RenderableType:
    headline = _HEADLINES[watch.verdict] if watch.holdout else "Version {} has no control."
    header = [
        "version",
        "control",
        "decisions",
        "earned",
        "control earned",
        f"gain ({watch.level:.0%})",
    ]
    counts = (
        f"Of {watch.decisions:,} decisions, {watch.rewarded:,} were rewarded, {watch.defaulted:,} "
        f"settled by default, and {watch.awaited:,} are awaited. {watch.late:,} rewards came "
        f"late, and {watch.repeated:,} twice."
    )
    kind = "exact" if watch.exact else "asymptotic"
    notes = [counts, f"The intervals hold however often you look. The last is {kind}."]
    if watch.candidate_value is not None and watch.candidate_gain is not None:
        notes.append(
            f"The candidate would earn {_interval(watch.candidate_value, '')} a decision. Its "
            f"gain over what was served is {_interval(watch.candidate_gain, '+')}."
        )
    rows = [_row(contrast) for contrast in (*watch.earlier, watch)]
    return screen(headline.format(watch.version), header, rows, [*notes, *watch.notes], {})


def _row(contrast: "VersionGain") -> list[str]:
    sides = contrast.model, contrast.control
    return [
        str(contrast.version),
        contrast.control_name or "none",
        f"{sum(side.decisions for side in sides):,}",
        *("" if side.mean is None else f"{side.mean:.4g}" for side in sides),
        _interval(contrast.gain, "+"),
    ]


def _interval(estimate: Estimate, sign: str) -> str:
    if math.isinf(estimate.low):
        return "not known yet"
    value, low, high = (f"{x:{sign}.3g}" for x in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"

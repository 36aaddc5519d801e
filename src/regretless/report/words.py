"""Numbers and names as people and programs read them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from regretless.core.text import printable as printable  # noqa: PLC0414

if TYPE_CHECKING:
    from regretless.core.intervals import Estimate

_ROUNDING = 1e-7  # of a value; an interval that is narrower than this shows only rounding


def finite(value: float) -> float | None:
    """JSON has no infinity, and takes null in its place."""
    return value if math.isfinite(value) else None


def figures(estimate: "Estimate") -> dict[str, float | None]:
    """An `Estimate` as JSON."""
    return {name: finite(getattr(estimate, name)) for name in ("value", "low", "high")}


def decimals(width: float, size: float) -> int:
    """Decimal places that show two digits of an interval's half-width, or else four of `size`.

    >>> decimals(0.5, 3.0), decimals(1e-16, 3.0)
    (2, 3)
    """
    half = width / 2 if width > _ROUNDING * abs(size) else 0.0
    for measure, digits in ((half, 2), (abs(size), 4)):
        if 0 < measure < math.inf:
            return min(max(digits - 1 - math.floor(math.log10(measure)), 0), 15)
    return 0


def number(value: float, places: int, *, signed: bool = False) -> str:
    if math.isnan(value):
        return "unknown"
    if math.isinf(value):
        return "+∞" if value > 0 else "-∞"
    return f"{value:{'+' if signed else ''}z,.{places}f}"


def label(value: object) -> str:
    """A label as it is, unless it is a number with many digits."""
    return f"{value:.6g}" if isinstance(value, float) and len(repr(value)) > 12 else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int | None = None) -> str:
    if most is not None and len(names) > most + 1:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return ", ".join(names) or "none"

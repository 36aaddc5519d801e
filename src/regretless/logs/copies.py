"""Tell whether one column merely restates another.

Each test first tries a few rows, which is enough to clear almost any column. A table so small
that the match could be chance proves nothing.
"""

import numpy as np

_FEW = 256
_ROUNDING = 0.005  # of the values' spread: a price converted and then rounded to cents is a copy
_REPEATS = 6  # rows beyond the first of each value that a relabelling must get right


def rescales(values: np.ndarray, target: np.ndarray) -> bool:
    """Whether values = a + b · target for some b ≠ 0, in the rows where it is not NaN."""
    stride = len(values) // _FEW
    if stride > 1 and _line_error(values[::stride], target[::stride]) > 10 * _ROUNDING:
        return False
    present = ~np.isnan(values)
    values, target = values[present], target[present]
    if len(values) < 4 or 2 * len(values) < len(present):
        return False
    if np.array_equal(values, target):
        return True
    if not _line_error(values, target) <= _ROUNDING:
        return False
    levels = np.unique(target)
    if len(values) < _REPEATS + 2 and len(levels) < 4:
        return False
    # One huge value can dwarf all the misfit of the others, so the middle must fit as well.
    low, high = levels[[len(levels) // 10, -1 - len(levels) // 10]]
    middle = (target >= low) & (target <= high)
    return _line_error(values[middle], target[middle]) <= 4 * _ROUNDING


def _line_error(values: np.ndarray, target: np.ndarray) -> float:
    """The largest distance from the line through the ends, as a share of the range.

    It is NaN where the rows cannot tell: the target is constant, or an end is missing.
    """
    low, high = target.argmin(), target.argmax()
    if target[low] == target[high]:
        return np.nan
    with np.errstate(all="ignore"):
        rise = values[high] - values[low]
        if rise == 0:
            return np.inf
        share = (target - target[low]) / (target[high] - target[low])
        return float(np.fmax.reduce(np.abs((values - values[low]) / rise - share)))


def relabels(values: np.ndarray, target: np.ndarray) -> bool:
    """Whether each value goes with one value of the target, and the other way round."""
    for stride in (max(1, len(values) // _FEW), 1):
        kinds, first, places = np.unique(values[::stride], return_index=True, return_inverse=True)
        partners = target[::stride][first]
        if len(np.unique(partners)) < len(kinds) or (partners[places] != target[::stride]).any():
            return False
    return len(values) - len(kinds) >= max(_REPEATS, len(kinds))

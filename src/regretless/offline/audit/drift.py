"""Say when a policy's gain in the last part of a log differs from that in the first."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from regretless.core.intervals import Mean
from regretless.offline.data.batch import Batch
from regretless.offline.data.folds import Folds
from regretless.offline.data.steps import PERIODS
from regretless.offline.results import Setting

_CHANCE = 0.01
_FEWEST_GROUPS = 5


def with_drift(setting: Setting, data: Folds, gain: Mean) -> Setting:
    """Return the setting, with one more line of the audit if the gain changes with time.

    `gain` holds an error for each group of units. The groups were formed within periods, so the
    gain of a period follows from theirs, and nothing is judged again.
    """
    starts, periods = data.sum(_period_sums)
    if not periods.any() or gain.errors.shape != starts.shape or gain.samples < 2:
        return setting
    sums, when = gain.errors * starts.sum() + gain.value * starts, periods / starts.clip(1e-300)
    parts = (starts > 0) & (when < 0.25), when > PERIODS - 1.25
    if min(map(np.count_nonzero, parts)) < _FEWEST_GROUPS:
        return setting
    first, last = (Mean.of(sums[part], starts[part]) for part in parts)
    error = math.hypot(first.standard_error, last.standard_error)
    freedom = min(first.samples, last.samples) - 1
    if not error > 0 or 2 * stdtr(freedom, -abs(last.value - first.value) / error) > _CHANCE:
        return setting
    line = (
        f"The gain changes with time: it is {first.value:+.3g} in the first part of the log and "
        f"{last.value:+.3g} in the last. The verdict is on the whole; the last part may say more "
        "about the future."
    )
    return replace(setting, audit=(*setting.audit, line))


def _period_sums(batch: Batch) -> list[np.ndarray]:
    steps = batch.steps
    return [steps.by_group(steps.start), steps.by_group(steps.start * steps.period)]

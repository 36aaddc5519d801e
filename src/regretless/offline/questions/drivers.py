"""Which columns drive a policy: shuffle each, and see how many decisions change."""

import numpy as np

from regretless.core.intervals import Estimate, interval
from regretless.offline.questions.sample import Sample
from regretless.policies import Policy

_SCREENING_ROWS, _FEWEST_ROWS = 2_500, 25  # over all columns, and for each
_ROWS, _MOST_COLUMNS = 400, 8
_SLIGHT = 0.005  # share of the decisions


def drivers(policy: Policy, sample: Sample, usual: np.ndarray, level: float) -> dict[str, Estimate]:
    """For the columns that matter most, the share of decisions that another row's value changes.

    `usual` are the policy's probabilities on the sample. The columns are picked on some of its rows
    and measured on others.
    """
    columns = [j for j, name in enumerate(sample.coding.names) if name in policy.state]
    if not columns or len(sample) < 4 or usual.std(axis=0).sum() < _SLIGHT:
        return {}
    first = 0
    if len(columns) > _MOST_COLUMNS:
        first = min(max(_SCREENING_ROWS // len(columns), _FEWEST_ROWS), len(sample) // 2)
        changes = _changes(policy, sample, usual, columns, np.arange(first)).mean(axis=1)
        columns = [columns[j] for j in np.argsort(-changes)[:_MOST_COLUMNS]]
    rows = np.arange(first, min(first + _ROWS, len(sample)))
    found = {}
    for column, changed in zip(
        columns, _changes(policy, sample, usual, columns, rows), strict=True
    ):
        share = float(changed.mean())
        if share >= _SLIGHT:
            errors, unseen = (changed - share) / len(rows), (0.0, 1 / len(rows))
            estimate = interval(share, errors, len(rows), level, unseen=unseen)
            found[sample.coding.names[column]] = estimate.within(0.0, 1.0)
    return dict(sorted(found.items(), key=lambda item: -item[1].value))


def _changes(
    policy: Policy, sample: Sample, usual: np.ndarray, columns: list[int], rows: np.ndarray
) -> np.ndarray:
    """Columns × rows: the least chance that the decision differs."""
    repeated, donors = np.tile(rows, len(columns)), (rows + len(sample) // 2) % len(sample)
    values = sample.values[:, repeated]
    for place, column in enumerate(columns):
        values[column, place * len(rows) : (place + 1) * len(rows)] = sample.values[column, donors]
    changed = abs(sample.decisions(policy, values, repeated) - usual[repeated]).sum(axis=1) / 2
    return changed.reshape(len(columns), len(rows))

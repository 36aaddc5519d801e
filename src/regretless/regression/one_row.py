"""The short way to add one row. A kernel that returns False has changed nothing."""

from typing import Any

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.regression.descent import Descent, has_room, store_row, take_steps
from regretless.regression.samples import usable_row
from regretless.rows import Csr, entry, length


@kernel
def take_one(row: Any, target: float, steps: int, *parts: Any) -> bool:
    """As `take_rows`. The `Descent` comes in its arrays, which are far cheaper to pass."""
    state, data, indices, indptr, targets, errors, w, g, anchor = parts
    descent = Descent(state, Csr(data, indices, indptr, (0, len(w))), targets, errors, w, g, anchor)
    rows, fit = usable_row(row, target, len(w))
    if not (fit and has_room(descent, length(rows, 0))):
        return False
    columns, values, used = np.empty(length(rows, 0), np.uint32), np.empty(length(rows, 0)), 0
    for k in range(len(values)):
        columns[used], values[used] = entry(rows, 0, k)
        used += values[used] != 0
    store_row(descent, columns[:used], values[:used], target)
    take_steps(descent, steps)
    return True

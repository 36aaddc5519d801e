"""An eligibility trace z whose steps touch no columns but those of the row at hand.

z is `scale` × table[TRACE], so that decaying it changes one number. Adding z to the weights only
raises `pending`, the multiple of table[TRACE] that they are still due; their lag has its own.
These are settled when the scale nears the limits of precision, on the columns that are listed as
active. A column leaves that list once its trace has died away.
"""

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.compiled.structs import Struct
from regretless.rows import Rows, dot, entry, length
from regretless.value.online.schedule import Schedule, earlier_weight
from regretless.value.online.steps import LAG, WEIGHTS, add_row, add_to_pair

TRACE, _FRESHNESS, _ACTIVE = 2, 3, 4
TRACED_VECTORS = 5


class Trace(Struct):
    decay: float  # λ
    scale: float
    pending: float
    pending_lag: float
    active: int  # how many columns are listed in table[_ACTIVE]
    next_state: float  # the fingerprint of the state at which the last batch stopped, or −1


@inline
def pending_value(rows: Rows, i: int, trace: Trace, table: np.ndarray) -> float:
    """What the weights that are not yet settled add to row i's value."""
    return trace.pending * dot(rows, i, table[TRACE])


@inline
def decay_trace(factor: float, trace: Trace, table: np.ndarray) -> None:
    """z *= factor."""
    trace.scale *= factor
    if not 1e-6 < trace.scale < 1e6:
        _settle(trace, table)


@inline
def add_to_trace(
    rows: Rows,
    i: int,
    amount: float,
    trace: Trace,
    schedule: Schedule,
    gains: np.ndarray,
    table: np.ndarray,
) -> None:
    """z += amount φ. The weights give up beforehand what they will be paid of this."""
    width = table.shape[1]
    for k in range(length(rows, i) if trace.active < width else 0):
        j = entry(rows, i, k)[0]
        if table[_FRESHNESS, j] == 0 and trace.active < width:
            table[_ACTIVE, trace.active] = j
            trace.active += 1
        table[_FRESHNESS, j] = 1
    amount /= trace.scale
    add_row(rows, i, amount, schedule, gains, table[TRACE])
    due, lag_due = trace.pending * amount, trace.pending_lag * amount
    add_to_pair(rows, i, -due, -lag_due, schedule, gains, table)


@inline
def add_trace_to_weights(amount: float, trace: Trace, schedule: Schedule) -> None:
    """θ += amount z, and the mean follows."""
    trace.pending += amount * trace.scale
    trace.pending_lag += amount * earlier_weight(schedule) * trace.scale


@kernel
def _settle(trace: Trace, table: np.ndarray) -> None:
    width, kept = table.shape[1], 0
    for place in range(trace.active):
        j = np.uint64(table[_ACTIVE, place])
        table[WEIGHTS, j] += trace.pending * table[TRACE, j]
        table[LAG, j] += trace.pending_lag * table[TRACE, j]
        # While every column is listed, the steps do not renew their freshness.
        freshness = trace.scale * (1.0 if trace.active == width else table[_FRESHNESS, j])
        z, alive = trace.scale * table[TRACE, j], freshness > 1e-16
        table[TRACE, j] = z if alive and abs(z) > 1e-250 else 0.0
        table[_FRESHNESS, j] = freshness if alive else 0.0
        table[_ACTIVE, kept] = j
        kept += alive
    trace.active, trace.scale, trace.pending, trace.pending_lag = kept, 1.0, 0.0, 0.0


def is_sound(trace: Trace, table: np.ndarray) -> bool:
    """Whether a loaded list of active columns is within the table."""
    columns, width = table[_ACTIVE, : trace.active], table.shape[1]
    return bool(0 <= trace.active <= width and ((columns >= 0) & (columns < width)).all())

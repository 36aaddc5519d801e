"""The compiled passes over a batch behind `BellmanEquations`, in its notation."""

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import kernel
from regretless.rows import Rows, add_scaled, dot, entry, length


@kernel
def moments(
    rows: Rows, actions: np.ndarray, scales: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """Add each action's Σ scale φ to out[0], and its columns' squares to out[1]."""
    rows, out = unowned((rows, out))
    for i in range(first, last):
        sums, squares, scale = out[0, actions[i]], out[1, actions[i]], scales[i]
        for k in range(length(rows, i)):
            j, value = entry(rows, i, k)
            sums[j] += scale * value
            squares[j] += np.float64(value) * value


@kernel
def sampled_moments(
    rows: Rows, actions: np.ndarray, scales: np.ndarray, picks: np.ndarray, out: np.ndarray
) -> None:
    """As `moments`, for the rows `picks`."""
    for i in picks:
        moments(rows, actions, scales, i, i + 1, out)


@kernel
def product(
    rows: Rows,
    next_rows: Rows,
    actions: np.ndarray,
    choices: np.ndarray,
    carry: np.ndarray,
    ratios: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    changes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each (φ − γφ′)ᵀθ to `changes`; or if that is empty, add its share of A θ to `out`."""
    rows, next_rows, weights, out = unowned((rows, next_rows, weights, out))
    for i in range(first, last):
        change = dot(rows, i, weights[actions[i]])
        for m in range(len(choices)):
            if carry[m, i] != 0:
                change -= carry[m, i] * dot(next_rows, i, weights[choices[m, i]])
        if len(changes):
            changes[i] = change
        else:
            add_scaled(rows, i, ratios[i] * change, out[actions[i]])


@kernel
def squared_values(
    rows: Rows, actions: np.ndarray, tables: np.ndarray, first: int, last: int
) -> np.ndarray:
    """Σ (φᵀθ)² for each θ in `tables`."""
    totals = np.zeros(len(tables))
    for i in range(first, last):
        for m in range(len(tables)):
            totals[m] += dot(rows, i, tables[m, actions[i]]) ** 2
    return totals


@kernel
def discount_backwards(amounts: np.ndarray, ratios: np.ndarray, fades: np.ndarray) -> np.ndarray:
    """The s for which Σ zₜ amountsₜ = Σ φₜ sₜ, given each row's γλ in `fades`."""
    scales, later = np.empty(len(amounts)), 0.0
    for i in range(len(amounts) - 1, -1, -1):
        scales[i] = ratios[i] * (amounts[i] + later)
        later = fades[i] * scales[i]
    return scales


@kernel
def fill(
    rows: Rows,
    next_rows: Rows,
    carry: np.ndarray,
    ratios: np.ndarray,
    fades: np.ndarray,
    picks: np.ndarray,
    trace: np.ndarray,
    traces: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Write z and φ + carry φ′ for the rows `picks`, and leave the last z in `trace`."""
    for place, i in enumerate(picks):
        z, change, ratio = traces[place], changes[place], ratios[i]
        change[:] = 0
        add_scaled(rows, i, 1.0, change)
        if len(fades):
            fade = fades[i]
            for j in range(len(z)):
                trace[j] = ratio * (fade * trace[j] + change[j])
                z[j] = trace[j] if abs(trace[j]) > 1e-280 else 0.0  # denormals are slow
                trace[j] = z[j]
        else:
            for j in range(len(z)):
                z[j] = ratio * change[j]
        add_scaled(next_rows, i, carry[i], change)

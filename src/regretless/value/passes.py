"""The compiled passes over a batch behind `Equations`, in its notation."""

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.rows import Dense, Rows, add_scaled, dot, entry, length
from regretless.rows.ops import stored_as
from regretless.rows.prefetching import STRETCH, fetch_stretch, is_shifted

_SHORT = 8  # entries; below this, prefetching and vectorising cost more than they save


@kernel
def moments(
    rows: Rows, actions: np.ndarray, scales: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    rows, out = unowned((rows, out))
    for i in range(first, last):
        sums, squares, scale = out[0, actions[i]], out[1, actions[i]], scales[i]
        if length(rows, i) < _SHORT:
            _add_moments(rows, i, 0, length(rows, i), scale, sums, squares)
            continue
        for start in range(0, length(rows, i), STRETCH):
            stop = min(start + STRETCH, length(rows, i))
            fetch_stretch(rows, rows, i, i + 1, start, stop)
            _add_moments(rows, i, start, stop, scale, sums, squares)


@inline
def _add_moments(
    rows: Rows, i: int, start: int, stop: int, scale: float, sums: np.ndarray, squares: np.ndarray
) -> None:
    for k in range(np.uint64(start), np.uint64(stop)):
        j, value = entry(rows, i, k)
        sums[j] += scale * value
        squares[j] += np.float64(value) * value


@kernel
def sampled_moments(
    rows: Rows, actions: np.ndarray, scales: np.ndarray, picks: np.ndarray, out: np.ndarray
) -> None:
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
    if stored_as(rows, Dense) and len(weights) == len(choices) == 1 and not len(changes):
        first = _product_by_fours(
            rows, next_rows, carry[0], ratios, weights[0], first, last, out[0]
        )
    for i in range(first, last):
        change = dot(rows, i, weights[actions[i]])
        for m in range(len(choices)):
            if carry[m, i] != 0:
                change -= carry[m, i] * dot(next_rows, i, weights[choices[m, i]])
        if len(changes):
            changes[i] = change
        else:
            add_scaled(rows, i, ratios[i] * change, out[actions[i]])


@inline
def _product_by_fours(
    rows: Rows,
    next_rows: Rows,
    carry: np.ndarray,
    ratios: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> int:
    """Wide vectors overflow the nearest cache, so let four dense rows share each pass over them.

    Return the first row that is left over.
    """
    width, latest = len(weights), dot(rows, first, weights) if first < last else 0.0
    for i in range(first, last - 3, 4):
        ahead = _four_dots(next_rows, i, weights)
        here = (latest, ahead[0], ahead[1], ahead[2])
        if not is_shifted(rows, next_rows):
            here = _four_dots(rows, i, weights)
        latest = ahead[3]
        a = ratios[i] * (here[0] - carry[i] * ahead[0])
        b = ratios[i + 1] * (here[1] - carry[i + 1] * ahead[1])
        c = ratios[i + 2] * (here[2] - carry[i + 2] * ahead[2])
        d = ratios[i + 3] * (here[3] - carry[i + 3] * ahead[3])
        for start in range(0, width, STRETCH):
            stop = min(start + STRETCH, width)
            for later in range(i + 4, i + 8):
                fetch_stretch(rows, next_rows, later - 1, later, start, stop)
            for k in range(np.uint64(start), np.uint64(stop)):
                pair = a * entry(rows, i, k)[1] + b * entry(rows, i + 1, k)[1]
                out[k] += pair + c * entry(rows, i + 2, k)[1] + d * entry(rows, i + 3, k)[1]
    return last - (last - first) % 4


@inline
def _four_dots(rows: Rows, i: int, weights: np.ndarray) -> tuple[float, float, float, float]:
    a = b = c = d = 0.0
    for k in range(len(weights)):
        a += entry(rows, i, k)[1] * weights[k]
        b += entry(rows, i + 1, k)[1] * weights[k]
        c += entry(rows, i + 2, k)[1] * weights[k]
        d += entry(rows, i + 3, k)[1] * weights[k]
    return a, b, c, d


@kernel
def squared_values(
    rows: Rows, actions: np.ndarray, tables: np.ndarray, first: int, last: int
) -> np.ndarray:
    totals = np.zeros(len(tables))
    for i in range(first, last):
        for m in range(len(tables)):
            totals[m] += dot(rows, i, tables[m, actions[i]]) ** 2
    return totals


@kernel
def discount_backwards(amounts: np.ndarray, ratios: np.ndarray, fades: np.ndarray) -> np.ndarray:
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

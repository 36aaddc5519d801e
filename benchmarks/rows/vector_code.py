"""What the hand-written vector code gains: each case with it, and by the best way without.

    python benchmarks/rows/vector_code.py

A trick stays only if it saves a fifth of the time on an input of usual size.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
import workloads

import regretless as rl
from regretless.compiled.kernel import kernel
from regretless.compiled.vectors import aligned_zeros
from regretless.regression.kernels import gram
from regretless.rows import outer, symmetric, tiles, transposing

ROWS = 100_000


def least(work: Callable[[], object]) -> float:
    return min(harness.computed(work)[0] for _ in range(4))


def show(case: str, ours: float, plain: float) -> None:
    print(f"| {case} | {ours * 1e3:.1f} | {plain * 1e3:.1f} | {1 - ours / plain:.0%} |", flush=True)


def switched(case: str, work: Callable[[], object], module: object, **off: object) -> None:
    ours = least(work)
    with patch.multiple(module, **off):
        show(case, ours, least(work))


def tiled_products(width: int) -> None:
    x, _, rewards, ahead, _ = workloads.dense_stream(ROWS, width, 0)
    lstd, squares = rl.value.LSTD(discount=0.9), rl.regression.LeastSquares()
    data = rl.Transitions(x, rewards, ahead)
    switched(f"tiles: LSTD, {width} columns", lambda: lstd.fit(data), tiles, WIDEST=0)
    switched(f"tiles: LeastSquares, {width}", lambda: squares.fit(x, rewards), gram, WIDEST=0)
    x, actions, rewards, ahead, _ = workloads.decisions(ROWS // 2, 2 * width, 0)[0].samples
    data, lspi = rl.Transitions(x, rewards, ahead, actions), rl.control.LSPI(discount=0.9)
    other = {"_FEW": ROWS} if width < 50 else {"_NARROW": dict.fromkeys(outer._NARROW, 0)}
    switched(f"tiles: LSPI, {width}", lambda: lspi.fit(data), outer, **other)


@kernel
def packed_forms(matrix: np.ndarray, rows: np.ndarray) -> float:
    total = 0.0
    for i in range(len(rows)):
        total += symmetric.quadratic(matrix, rows[i])
    return total


@kernel
def plain_forms(matrix: np.ndarray, rows: np.ndarray) -> float:
    total = 0.0
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            for k in range(rows.shape[1]):
                total += rows[i, j] * matrix[j, k] * rows[i, k]
    return total


def quadratic_forms(width: int) -> None:
    rows, square = np.random.default_rng(0).random((ROWS, width)), np.eye(width)
    packed = aligned_zeros(symmetric.packed_size(width))
    plain = min(
        least(lambda: plain_forms(square, rows)), least(lambda: np.vdot(rows @ square, rows))
    )
    show(f"symmetric: xᵀMx, {width}", least(lambda: packed_forms(packed, rows)), plain)


def transposes(width: int) -> None:
    columns = np.asfortranarray(np.random.default_rng(0).random((ROWS, width)))
    ours = least(lambda: transposing.in_c_order(columns))
    show(f"transposing, {width}", ours, least(lambda: np.ascontiguousarray(columns)))


if __name__ == "__main__":
    print("| case | with, ms | without, ms | saved |\n| --- | --- | --- | --- |")
    for width in (24, 104):
        for measure in (tiled_products, quadratic_forms, transposes):
            measure(width)

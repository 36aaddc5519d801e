"""The compiled part of the dense bases, whose features are products over the coordinates.

A recipe has a row (parent, axis, power) for each feature but the first, which is 1: the feature
is that earlier one, times the function numbered `power` of that coordinate.

The caller makes `out`, and vouches for its shape: NumPy gets large arrays far more cheaply.
"""

import math

import numpy as np

from regretless.compiled.kernel import inline, kernel


@kernel
def legendre(unit: np.ndarray, recipe: np.ndarray, out: np.ndarray) -> None:
    table = np.ones(_table_shape(unit, recipe))
    for i in range(len(unit)):
        for axis in range(unit.shape[1]):
            x, before, now = 2 * unit[i, axis] - 1, 0.0, 1.0
            for k in range(1, table.shape[1]):
                before, now = now, ((2 * k - 1) * x * now - (k - 1) * before) / k
                table[axis, k] = now
        _multiply(table, recipe, out[i])


@kernel
def cosines(unit: np.ndarray, recipe: np.ndarray, out: np.ndarray) -> None:
    """cos(π c·x) is the real part of a product of powers of exp(iπx), so few cosines serve all."""
    waves = np.empty(len(recipe) + 1, np.complex128)
    table = np.ones(_table_shape(unit, recipe), np.complex128)
    for i in range(len(unit)):
        for axis in range(unit.shape[1]):
            angle = math.pi * min(max(unit[i, axis], 0.0), 1.0)
            turn = complex(math.cos(angle), math.sin(angle))
            for k in range(1, table.shape[1]):
                table[axis, k] = table[axis, k - 1] * turn
        _multiply(table, recipe, waves)
        for j in range(len(waves)):
            out[i, j] = waves[j].real


@kernel
def bells(unit: np.ndarray, centres: int, spread: float, normalised: bool, out: np.ndarray) -> None:
    dimensions, sharpness = unit.shape[1], -0.5 / spread**2
    side = np.empty(centres)
    floor = -300 / dimensions  # keeps products clear of denormal numbers, which are slow
    for i in range(len(unit)):
        row, size = out[i], 1
        row[0] = 1.0
        for axis in range(dimensions - 1, -1, -1):
            place, total = unit[i, axis] * (centres - 1), 0.0
            nearest = min(max(np.rint(place), 0), centres - 1) if normalised else place
            for k in range(centres):
                excess = (nearest - k) * (2 * place - nearest - k)  # over the nearest one's square
                side[k] = math.exp(max(excess * sharpness, floor))
                total += side[k]
            for k in range(centres - 1, -1, -1):
                factor, start = side[k] / (total if normalised else 1.0), np.uint64(k * size)
                for j in range(np.uint64(size)):
                    row[start + j] = factor * row[j]
            size *= centres


@inline
def _table_shape(unit: np.ndarray, recipe: np.ndarray) -> tuple[int, int]:
    axes, powers = unit.shape[1], 1
    for j in range(len(recipe)):
        axes, powers = max(axes, int(recipe[j, 1]) + 1), max(powers, int(recipe[j, 2]) + 1)
    return axes, powers


@inline
def _multiply(table: np.ndarray, recipe: np.ndarray, row: np.ndarray) -> None:
    row[0] = 1
    for j in range(len(recipe)):
        row[j + 1] = row[recipe[j, 0]] * table[recipe[j, 1], recipe[j, 2]]

"""A learned policy's probabilities for one state, by one call into compiled code.

A table goes from Python through a dozen kernels, and for one row those calls cost far more than
the arithmetic. Here a kernel calls the same kernels in the same order. So whoever adds a part to
`Automatic`, `Blend`, `Behaviour` or `Tilt` adds it here; tests/policies/test_decide.py compares.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import inline, kernel, lean_kernel
from regretless.compiled.records import held, pinned
from regretless.features.table.automatic import Automatic
from regretless.features.table.basis import expand_basis
from regretless.features.table.cells import Prototypes, StateTable, hash_bits
from regretless.features.table.coding import FLOAT32_LIMIT, Coding
from regretless.features.table.landmarks import Landmarks, gaussian_features
from regretless.models.behaviour.gaps import block_gaps
from regretless.models.behaviour.logit import softmax_rows
from regretless.models.behaviour.model import Behaviour
from regretless.models.blend import Blend
from regretless.models.linear.effects import multiply_rows
from regretless.models.trees import Trees, descend_trees
from regretless.policies.tilt import Tilt, tilt_rows

Arrays = tuple[np.ndarray, ...]
# From a row of `Coding.plain_row` and the allowed actions, it fills in probabilities and merits.
Weigher = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


class _FeatureArrays(NamedTuple):
    """A `Coding` and its `Automatic`. A part that they lack has no rows."""

    centres: np.ndarray
    units: np.ndarray
    basis: Arrays
    basis_width: int
    landmarks: Arrays
    wide_labels: np.ndarray
    table_columns: np.ndarray
    table_keys: np.ndarray
    prototype_axes: np.ndarray
    prototypes: Arrays
    firsts: np.ndarray  # where each block's cells start, among those of all blocks


class _BlendArrays(NamedTuple):
    dense: np.ndarray
    cells: np.ndarray
    landmarks: Arrays
    kernel: np.ndarray
    trees: Arrays


class _VarianceArrays(NamedTuple):
    dense: np.ndarray
    prior: float
    cells: np.ndarray
    seen_blocks: np.ndarray
    seen: np.ndarray


class _PolicyArrays(NamedTuple):
    features: _FeatureArrays
    logits: _BlendArrays
    gaps: Arrays
    least: float
    advantages: _BlendArrays
    variance: _VarianceArrays
    tilt: tuple[np.ndarray, float, float, bool]


def weigher(coding: Coding, features: Automatic, behaviour: Behaviour, tilt: Tilt) -> Weigher:
    """It checks no bounds, so the parts must fit each other, as those of a policy do."""
    count = len(tilt.floors)
    options = float(tilt.caution), float(tilt.exploration), bool(tilt.lifts_rare_actions)
    arrays = _PolicyArrays(
        _feature_arrays(coding, features),
        _blend_arrays(behaviour.logits),
        _plain(behaviour.gaps.places, behaviour.gaps.ranges),
        float(behaviour.least),
        _blend_arrays(tilt.advantages),
        _variance_arrays(tilt, features.block_widths),
        (tilt.floors.copy(), *options),
    )
    examples = np.empty(0), np.empty(count, bool), np.empty((2, count))
    return pinned(partial(_weigh, held(arrays)), *examples)


def _plain(*arrays: np.ndarray) -> Arrays:
    """Contiguous and writable, so that one compiled kernel serves all policies."""
    return tuple(np.require(array, requirements=["C", "W"]) for array in arrays)


def _stacked(blocks: Sequence[np.ndarray], actions: int) -> np.ndarray:
    return np.ascontiguousarray(np.vstack([np.empty((0, actions)), *blocks]), np.float32)


def _feature_arrays(coding: Coding, features: Automatic) -> _FeatureArrays:
    nothing = np.empty(0, np.int64)
    cells = {type(each): each for each in features.cells}
    table = cells.get(StateTable, StateTable(nothing, np.empty(0, np.uint64)))
    prototypes = cells.get(Prototypes, Prototypes(nothing, np.empty((0, 0), np.float32)))
    assert isinstance(table, StateTable) and isinstance(prototypes, Prototypes)
    return _FeatureArrays(
        np.array(coding.centres, float),
        np.array(coding.units, float),
        _plain(*features.basis.arrays),
        len(features.basis.groups),
        _landmark_arrays(features.landmarks),
        np.array(list(features.wide_labels), np.int64),
        table.columns.copy(),
        table.keys.copy(),
        prototypes.features.copy(),
        _plain(*prototypes.ranking),
        np.cumsum([0, *features.block_widths], dtype=np.int64),
    )


def _landmark_arrays(landmarks: Landmarks | None) -> Arrays:
    if landmarks is None:
        landmarks = Landmarks.of(np.empty(0), np.empty(0), np.empty((0, 0)), 1.0)
    return _plain(landmarks.axes, landmarks.scales, landmarks.centres)


def _blend_arrays(blend: Blend) -> _BlendArrays:
    (dense, blocks), (landmarks, effects) = blend.linear.single, blend.kernel or (None, None)
    trees = blend.trees.arrays if blend.trees else [part[:0] for part in Trees.leaf(0, 0).arrays]
    return _BlendArrays(
        dense,
        _stacked(blocks, len(blend.linear.dense)),
        _landmark_arrays(landmarks),
        dense[:0] if effects is None else effects.single[0],
        _plain(*trees),
    )


def _variance_arrays(tilt: Tilt, widths: list[int]) -> _VarianceArrays:
    count, variance = len(tilt.floors), tilt.variance
    if variance is None:
        none = _stacked([], count)
        return _VarianceArrays(np.empty(0, np.float32), 0.0, none, np.empty(0, np.int64), none)
    seen = [variance.seen.get(k, np.zeros((width, count))) for k, width in enumerate(widths)]
    return _VarianceArrays(
        np.array(variance.dense, np.float32),
        float(variance.prior),
        _stacked(variance.blocks, count),
        np.array(list(variance.seen), np.int64),
        _stacked(seen, count),
    )


@kernel
def _weigh(
    policies: Sequence[_PolicyArrays], row: np.ndarray, allowed: np.ndarray, out: np.ndarray
) -> None:
    """As `LearnedPolicy._preferences`."""
    policy, count = policies[0], len(allowed)
    values, dense, cells = _features(policy.features, row)
    logged, scores = np.empty((1, count), np.float32), np.empty((1, count), np.float32)
    blocked = np.empty((1, count), np.bool_)
    for a in range(count):
        blocked[0, a] = not allowed[a]
    if len(policy.gaps[0]):
        block_gaps(values, policy.gaps[0], policy.gaps[1], blocked)
    _predict(policy.logits, dense, cells, logged)
    softmax_rows(logged, blocked, policy.least)
    _predict(policy.advantages, dense, cells, scores)
    vouched = logged[:0]
    if len(policy.variance.dense):
        vouched = _discount(policy.variance, cells, logged[0], scores[0])
    floors, caution, exploration, lifts = policy.tilt
    tilt_rows(scores, logged, vouched, floors, caution, exploration, lifts, 0, 1, out)
    for a in range(count):
        out[1, a] = scores[0, a]


@inline
def _features(features: _FeatureArrays, row: np.ndarray) -> Arrays:
    """As `Coding.transform` and `Automatic.transform`, but with each block's cell, or −1."""
    values = np.empty((len(row), 1), np.float32)
    for j, x in enumerate(row):
        if j < len(features.centres) and not np.isnan(x):
            x = (x - features.centres[j]) / features.units[j]
            x = min(max(x, -FLOAT32_LIMIT), FLOAT32_LIMIT)
        values[j, 0] = x
    knots, lines, cosines, waves, offsets, products = features.basis
    axes, scales, centres = features.landmarks
    width, extra = features.basis_width, centres.shape[1]
    dense = np.empty((1, width + extra), np.float32)
    basis, near = dense[0, :width].reshape(1, width), dense[0, width:].reshape(1, extra)
    expand_basis(values, knots, lines, cosines, waves, offsets, products, 0, 1, basis)
    gaussian_features(dense, axes, scales, centres, 0, 1, near)

    cells, block = np.empty(len(features.firsts) - 1, np.int64), len(features.wide_labels)
    for k, column in enumerate(features.wide_labels):
        cells[k] = values[column, 0]
    if len(features.table_keys):
        key = hash_bits(values.view(np.uint32), features.table_columns)[0]
        cells[block] = _place(features.table_keys, key)
        block += 1
    if block < len(cells):
        cells[block] = _nearest(dense[0], features.prototype_axes, *features.prototypes)
    for k in range(len(cells)):
        cells[k] += features.firsts[k] if cells[k] >= 0 else 0
    return values, dense, cells


@inline
def _place(keys: np.ndarray, key: np.uint64) -> int:
    """Among sorted keys, or −1. Numba's own search takes a second to compile."""
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low if keys[low] == key else -1


@inline
def _nearest(
    dense: np.ndarray, axes: np.ndarray, directions: np.ndarray, offsets: np.ndarray
) -> int:
    """As `Prototypes.codes`. Its BLAS rounds otherwise, which matters only in a tie."""
    nearness, best = np.zeros(len(offsets), np.float32), 0
    for j, axis in enumerate(axes):
        x = dense[axis]
        if x != 0:
            for k in range(len(offsets)):
                nearness[k] += x * directions[j, k]
    highest = -np.inf
    for k in range(len(offsets)):
        if nearness[k] - offsets[k] > highest:
            best, highest = k, nearness[k] - offsets[k]
    return best


@kernel
def _predict(blend: _BlendArrays, dense: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    """As a call of `Blend`."""
    multiply_rows(dense, blend.dense, 0, 1, out)
    _add_cells(cells, blend.cells, out[0])
    if len(blend.kernel):
        axes, scales, centres = blend.landmarks
        near, part = np.empty((1, centres.shape[1]), np.float32), np.empty(out.shape, np.float32)
        gaussian_features(dense, axes, scales, centres, 0, 1, near)
        multiply_rows(near, blend.kernel, 0, 1, part)
        for a in range(out.shape[1]):
            out[0, a] += part[0, a]
    features, values, children, roots, actions = blend.trees
    if len(roots):
        descend_trees(features, values, children, roots, actions, dense, 0, 1, out)


@lean_kernel
def _add_cells(cells: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for cell in cells:
        if 0 <= cell < len(weights):
            for a in range(len(out)):
                out[a] += weights[cell, a]


@inline
def _discount(
    variance: _VarianceArrays, cells: np.ndarray, logged: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """As `Tilt.given`: take the standard errors off `scores`, and return the vouched chances."""
    count = len(logged)
    squares, vouched = np.empty(count, np.float32), np.zeros((1, count), np.float32)
    for a in range(count):
        own = variance.dense[a] / (logged[a] + np.float32(1e-12))
        squares[a] = min(own, np.float32(variance.prior))
    _add_cells(cells, variance.cells, squares)
    for a in range(count):
        scores[a] -= np.sqrt(squares[a])
    for block in variance.seen_blocks:
        cell, is_known = cells[block], False
        for a in range(count if cell >= 0 else 0):
            is_known |= variance.seen[cell, a] != 0 and logged[a] != 0
        for a in range(count):
            if is_known:
                vouched[0, a] = logged[a] if variance.seen[cell, a] != 0 else 0
            else:
                scores[a] = 0
    return vouched

"""Sums of outer products of rows, which are the matrices of least squares."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from regretless.kernel import inline, kernel
from regretless.rows.ops import add_scaled, entry, length
from regretless.rows.storages import Dense, Rows

# Up to this width, gathering dense rows for BLAS costs more than multiplying them in place.
_NARROW = 24
_TILE = 64


def add_outer(
    out: np.ndarray,
    left: Rows,
    right: Rows,
    scales: np.ndarray,
    left_groups: np.ndarray,
    right_groups: np.ndarray,
    picks: np.ndarray,
    factor: float = 1.0,
) -> None:
    """out[left_groups[i], :, right_groups[i], :] += factor scales[i] leftᵢ rightᵢᵀ, for i in picks.

    The products are taken in the precision of `out`. The caller vouches for every index.
    """
    terms = (scales, left_groups, right_groups, picks, factor)
    few = len(picks) < _TILE * out.shape[0] * out.shape[2] and left.shape[1] <= 4 * _NARROW
    if few or not isinstance(left, Dense) or not isinstance(right, Dense):
        _add_entries(out, left, right, *terms)
    elif left.shape[1] <= _NARROW:
        _add_tiles(out, left.data, right.data, *terms)
    else:
        _add_products(out, left.data, right.data, *terms)


def _add_products(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    scales: np.ndarray,
    left_groups: np.ndarray,
    right_groups: np.ndarray,
    picks: np.ndarray,
    factor: float,
) -> None:
    picks = picks[scales[picks] != 0]
    pairs = left_groups[picks].astype(np.int64) * out.shape[2] + right_groups[picks]
    order = np.argsort(pairs, kind="stable")
    symmetric = left is right and factor == 1 and bool((scales[picks] == 1).all())
    edges = np.flatnonzero(np.diff(pairs[order], prepend=-1, append=-1))
    for first, last in pairwise(edges):
        members = picks[order[first:last]]
        corner = out[left_groups[members[0]], :, right_groups[members[0]]]
        for part in blocks(len(members), left.shape[1]):
            x = left[members[part]].astype(out.dtype, copy=False)
            y = x  # NumPy halves the work of a matrix times its own transpose
            if not symmetric:
                y = right[members[part]].astype(out.dtype, copy=False)
                y *= (factor * scales[members[part], None]).astype(out.dtype)
            corner += x.T @ y


def blocks(count: int, width: int) -> Iterator[slice]:
    """Cut dense rows into blocks that fit the cache, yet are long enough to keep BLAS busy."""
    # OpenBLAS multiplies faster, without packing, up to a million multiplications.
    size = min(10**6 // width**2, 32_768 // width) if width <= 128 else min(2 * width, 4096)
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


@kernel
def _add_entries(
    out: np.ndarray,
    left: Rows,
    right: Rows,
    scales: np.ndarray,
    left_groups: np.ndarray,
    right_groups: np.ndarray,
    picks: np.ndarray,
    factor: float,
) -> None:
    for pick in picks:
        i: Any = np.uint64(pick)
        a, b, scale = np.uint32(left_groups[i]), np.uint32(right_groups[i]), factor * scales[i]
        for k in range(length(left, i)):
            j, value = entry(left, i, k)
            add_scaled(right, i, scale * value, out[a, j, b])


@kernel
def _add_tiles(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    scales: np.ndarray,
    left_groups: np.ndarray,
    right_groups: np.ndarray,
    picks: np.ndarray,
    factor: float,
) -> None:
    """Short rows cannot fill a vector register, so lay them side by side and work along columns."""
    groups, width = out.shape[2], left.shape[1]
    tiles = np.empty((out.shape[0] * groups, width, 2, _TILE))
    filled = np.zeros(len(tiles), np.uint32)
    for pick in picks:
        i = np.uint64(pick)
        pair, scale = np.uint32(left_groups[i] * groups + right_groups[i]), factor * scales[i]
        place = filled[pair]
        for j in range(width):
            tiles[pair, j, 0, place] = scale * left[i, j]
            tiles[pair, j, 1, place] = right[i, j]
        filled[pair] = (place + 1) % _TILE
        if place == _TILE - 1:
            _add_tile(out, tiles, pair)
    for rest in range(len(tiles)):
        tiles[rest, :, :, filled[rest] :] = 0
        _add_tile(out, tiles, rest)


@inline
def _add_tile(out: np.ndarray, tiles: np.ndarray, pair: Any) -> None:
    a, b = divmod(np.int64(pair), out.shape[2])
    for j in range(out.shape[1]):
        for k in range(out.shape[3]):
            total = 0.0
            for place in range(_TILE):
                total += tiles[pair, j, 0, place] * tiles[pair, k, 1, place]
            out[a, j, b, k] += total

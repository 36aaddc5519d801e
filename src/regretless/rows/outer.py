"""Sums of outer products of rows, which are the matrices of least squares."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Index
from regretless.compiled.vectors import LANES, load_first, splat, store
from regretless.rows.ops import add_scaled, entry, length
from regretless.rows.storages import Dense, Rows
from regretless.rows.tiles import HEIGHT, multiply, new_product, new_tile

# Up to these widths, gathering dense rows for BLAS costs more than it saves.
_NARROW = {np.dtype(np.float32): 48, np.dtype(np.float64): 128}
_FEW = 4  # rows for each pair of groups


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
    narrow = left.shape[1] <= _NARROW[out.dtype]
    few = narrow and len(picks) < _FEW * out.shape[0] * out.shape[2]
    if few or not isinstance(left, Dense) or not isinstance(right, Dense):
        _add_entries(out, left, right, *terms)
    elif narrow:
        width, pairs = left.shape[1], out.shape[0] * out.shape[2]
        space = new_tile(width), new_tile(width), new_product(width, width)
        queues, filled = np.empty((pairs, HEIGHT), np.int64), np.zeros(pairs, np.uint32)
        _add_tiles(out, left.data, right.data, *terms, queues, filled, space)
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
        i: Index = np.uint64(pick)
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
    queues: np.ndarray,
    filled: np.ndarray,
    space: tuple[np.ndarray, ...],
) -> None:
    """Queue the rows by their pair of groups, and multiply each queue when it fills a tile."""
    groups = out.shape[2]
    terms = (out, left, right, scales, factor, queues)
    for pick in picks:
        i = np.uint64(pick)
        pair = np.uint32(left_groups[i] * groups + right_groups[i])
        queues[pair, filled[pair]] = pick
        filled[pair] += 1
        if filled[pair] == HEIGHT:
            _add_queue(terms, space, np.int64(pair), np.int64(HEIGHT))
            filled[pair] = 0
    for rest in range(len(queues)):
        if filled[rest]:
            _add_queue(terms, space, rest, np.int64(filled[rest]))


@kernel
def _add_queue(
    terms: tuple, space: tuple[np.ndarray, ...], pair: int | np.int64, count: np.int64
) -> None:
    out, left, right, scales, factor, queues = unowned(terms)
    left_tile, right_tile, product = unowned(space)
    width, (a, b) = left.shape[1], divmod(pair, out.shape[2])
    for k in range(0, width, LANES):
        for row in range(count):
            i, place = queues[np.uint64(pair), row], k * HEIGHT + row * LANES
            scale = splat(factor * scales[np.uint64(i)])
            store(left_tile, place, load_first(left, i * width + k, width - k))
            store(right_tile, place, scale * load_first(right, i * width + k, width - k))
    multiply(left_tile, right_tile, count, product, np.bool_(False), (left, right, 0, 0))
    for j in range(width):
        for k in range(width):
            out[a, j, b, k] += product[j, k]
            product[j, k] = 0

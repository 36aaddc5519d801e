"""A diagonal Kalman filter, run under five priors at once, with a memory of repeated rows.

Weight j has variance vⱼ = 1 / (ridge × scaleⱼ² + hⱼ), and a row x has the variance q = Σvⱼxⱼ². Such
a filter cannot tell that it has played one row often, as each word's variance hardly falls. So a
row's n plays are pooled in a site, and its variance is q / (1 + nq). `learning` has the updates.

Decisions follow the leader: the prior that has lately predicted best.
"""

from typing import NamedTuple

import numpy as np

from regretless.bandits.engine.model import LOOK, Offer, Sheet
from regretless.bandits.engine.optimism import bonus, bonus_terms, neglect
from regretless.bandits.offers.matrices import Index, SparseRow, row_of
from regretless.compiled.kernel import kernel
from regretless.compiled.vectors import add_in_order
from regretless.rows import Csr
from regretless.rows.ops import scramble

PRIORS = 5
SITES = 2**14
W, V = 0, 1  # the columns of `leading`, and of the rows' sums

FILTER = np.dtype(
    [
        ("shared", "i8"),  # cells for the features, a power of two
        ("own", "i8"),  # and likewise for all arms' contexts
        ("arms", "i8"),
        ("leader", "i8"),
        ("rare", "f8"),  # the catalogue's sums cover the cells that at most this many rows hold
        ("scored", "i8"),  # rows of the catalogue, since that was reviewed
        ("review", "i8"),
        ("reviewed", "i8"),
        ("norm", "f8"),  # the mean square of a scaled row
        ("assumed_norm", "f8"),
        ("most", "f8"),  # see `variance_term`
        *((name, "f8", PRIORS) for name in ("ridges", "level_ridges", "losses", "noises")),
    ]
)


class Filter(NamedTuple):
    """A cell holds one weight. After the features' and the contexts' come the intercepts'."""

    numbers: np.ndarray  # one `FILTER`
    cells: np.ndarray  # each prior's w, then each prior's h
    leading: np.ndarray  # the leader's w and v
    scales: np.ndarray  # the largest x² that a cell has met
    offsets: np.ndarray  # where each slot's cells start among those of the contexts
    keys: np.ndarray  # which row holds each site
    plays: np.ndarray  # a site's n, and the leader's ȳ − a/n
    sites: np.ndarray  # ȳ, each prior's a, the precision that each has had from it, the slot
    live: np.ndarray  # whether each row is in the catalogue
    row_keys: np.ndarray  # the key of each row of the catalogue
    sums: np.ndarray  # the leader's wᵀx and q for rows of the catalogue, over their rarer cells
    holders: Csr  # for each of those cells, the rows that have it
    unsummed: Csr  # the rows' other entries
    awaits_centres: np.ndarray  # one flag; see `_variance_at_scale`
    used: np.ndarray  # scratch for one update: its cells
    work: np.ndarray  # and four rows of sums, then for each cell its variances and its value


@kernel(inline=True)
def key_of(row: SparseRow) -> np.uint64:
    key = np.uint64(0)
    for k in range(len(row[0])):
        key += scramble(np.float64(row[1][k]).view(np.uint64) + np.uint64(row[0][k]))
    return key


@kernel(inline=True)
def site_key(row_key: np.uint64, context_key: np.uint64, slot: int) -> np.uint64:
    return row_key + scramble(context_key + np.uint64(slot + 1))


@kernel(inline=True)
def variance_term(value: float, variance: float, most: float) -> float:
    """vx², but a value beyond its column's scale would set that scale, and so adds at `most`."""
    term = value * value * variance
    return min(most, term)


@kernel(inline=True)
def _sums(
    leading: np.ndarray, row: SparseRow, start: Index, offset: Index, size: int, most: float
) -> tuple[float, float]:
    """The leader's wᵀx and q, where column j has cell start + (offset + j) mod size."""
    mean = q = 0.0
    for k in range(len(row[0])):
        cell = np.uint64(start) + ((np.uint64(offset) + row[0][k]) & np.uint64(size - 1))
        mean = add_in_order(mean, row[1][k] * leading[cell, W])
        q += variance_term(row[1][k], leading[cell, V], most)
    return mean, q


@kernel(inline=True)
def _variance_at_scale(model: Filter, row: SparseRow) -> float:
    """The q of features if each were at its column's scale, as words and flags are.

    The first choices use this, as their rows give the columns' centres. The true q would pick the
    largest raw values, and with centres that are too high the filter is slow to undo early luck.
    """
    numbers, q = model.numbers[0], 0.0
    for k in range(len(row[0])):
        cell = row[0][k] & (numbers.shared - 1)
        scale = model.scales[cell]
        q += min(numbers.most, scale * model.leading[cell, V]) if scale else numbers.most
    return q


def upper_bounds(model: Filter, sheet: Sheet, offer: Offer, count: int, purpose: int) -> bool:
    """score = mean + bonus(variance), as `optimism` defines it."""
    state, numbers, leading, means = sheet.state[0], model.numbers[0], model.leading, sheet.means
    features, rows, context, slots = offer
    for place in range(np.uint64(len(rows))):
        number = np.uint64(rows[place])
        if number >= np.uint64(len(model.live)) or not model.live[number]:
            return False
    if len(rows) and purpose != LOOK:
        if numbers.scored >= numbers.review:
            return False
        numbers.scored += count
    shared, levels, most = numbers.shared, numbers.shared + numbers.own, numbers.most
    common, zero = leading[levels, W], np.int64(0)
    context_key, variances = key_of(context), sheet.chances  # which is filled in later
    highest, favourite, largest = -np.inf, 0.0, 0.0  # a mean, its variance, and any variance
    for arm in range(np.uint64(count)):
        i, slot = np.uint64(rows[arm]) if len(rows) else arm, slots[arm] if len(slots) else 0
        if len(rows) and i < np.uint64(len(model.sums)):
            mean, q, row_key = model.sums[i, W], model.sums[i, V], model.row_keys[i]
            if len(model.unsummed.data):
                rest = _sums(leading, row_of(model.unsummed, i), zero, zero, shared, most)
                mean, q = mean + rest[0], q + rest[1]
        else:
            mean, q = _sums(leading, row_of(features, i), zero, zero, shared, most)
            row_key = key_of(row_of(features, i))
            if model.awaits_centres[0]:
                q = _variance_at_scale(model, row_of(features, i))
        if len(slots):
            own = _sums(leading, context, shared, model.offsets[slot], numbers.own, most)
            mean += own[0] + leading[levels + 1 + slot, W]
            q += own[1] + leading[levels + 1 + slot, V]
        mean, q, key = mean + common, max(q, 0.0), site_key(row_key, context_key, slot)
        site = key % np.uint64(SITES)
        if model.keys[site] == key:
            nq = model.plays[site, 0] * q
            mean, q = mean + (model.plays[site, 1] - mean) * nq / (1 + nq), q / (1 + nq)
        means[arm], variances[arm], largest = mean, q, max(largest, q)
        if mean > highest:
            highest, favourite = mean, q
    terms = bonus_terms(state, count, highest, favourite)
    if largest > terms.limit:
        for arm in range(np.uint64(count)):
            q = variances[arm]
            sheet.scores[arm, 0] = means[arm] + bonus(terms, q, neglect(terms, q))
    else:  # without logarithms, the loop takes vector instructions
        for arm in range(np.uint64(count)):
            sheet.scores[arm, 0] = means[arm] + bonus(terms, variances[arm], 0.0)
    return True

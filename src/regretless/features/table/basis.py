"""The dense features of a state: curves of numbers, one-hot labels, and products of the two."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from regretless.compiled.kernel import inline, kernel
from regretless.core.schema import Array, Schema, State, expect
from regretless.core.storage import Stored, stored
from regretless.features.table.coding import Coding
from regretless.features.table.design import DenseLayout, Term
from regretless.parallel.threads import spread

Numbers = np.ndarray

_KNOTS = 32
_MOST_WAVES = 20
_COARSE_WAVES = 4  # finer waves get a ridge of their own, so the data choose the resolution
MOST_DENSE_LEVELS = 33
_MOST_DENSE_LABEL_COLUMNS = 200
_BLOCK = 128
_SAMPLE = 100_000  # rows that place the knots


@stored("features.Basis")
@dataclass(frozen=True, eq=False)
class Basis(Stored):
    """A number x gives its standard score, cos(kπu) for k = 1..K, and a flag if it can be missing.

    u in [0, 1] is the mean of x's rank and its place in its range, so both crowded stretches and
    tails get resolution. Outside the range seen in fitting, every feature stays constant.
    """

    _SCHEMA: ClassVar[Schema] = {
        **dict.fromkeys(
            ("knots", "lines", "cosines"), Array(np.float32, "numbers", _KNOTS, finite=False)
        ),
        "waves": Array(np.int64, "numbers", least=0, most=_MOST_WAVES),
        "flagged": Array(bool, "numbers"),
        "levels": Array(np.int64, None, least=0, most=MOST_DENSE_LEVELS),
        "products": Array(np.int64, None, 2, least=0),
        "groups": Array(np.int64, "features"),
        "scales": Array(float, "features"),
    }

    knots: np.ndarray  # numbers × _KNOTS, rising; padded with infinity
    lines: np.ndarray  # the standard score at each knot
    cosines: np.ndarray  # cos(πu) at each knot
    waves: np.ndarray  # K for each number
    flagged: np.ndarray  # whether each number has a flag for missing
    levels: np.ndarray  # one-hot columns for each label; 0 where it has too many to be dense
    products: np.ndarray  # pairs of earlier columns to multiply
    groups: np.ndarray
    scales: np.ndarray

    @classmethod
    def fit(cls, coding: Coding, values: np.ndarray, budget: int) -> Self:
        """Terms of single columns, in about `budget` features where the columns allow it."""
        count = len(coding.numbers)
        levels = _dense_levels(coding)
        most_waves = np.clip((budget - levels.sum()) // max(count, 1) - 1, 0, _MOST_WAVES)
        knots = np.full((count, _KNOTS), np.inf, np.float32)
        lines, cosines = np.zeros((2, count, _KNOTS), np.float32)
        waves, flagged = np.zeros(count, np.int64), np.isnan(values[:count]).any(axis=1)
        terms = [np.ones(1)]
        for j in range(count):
            distinct, curve = _curve(values[j, :: values.shape[1] // _SAMPLE + 1])
            size = curve.shape[1]
            knots[j, :size], lines[j, :size], cosines[j, :size] = curve
            waves[j] = min(most_waves, distinct - 1) if distinct > 2 else 0
            decay = np.arange(1.0, waves[j] + 1) ** -2
            terms += [np.ones(1), decay[:_COARSE_WAVES], decay[_COARSE_WAVES:] ** 2]
            terms += [np.ones(int(flagged[j]))]
        terms = [term / term[0] for term in (*terms, *map(np.ones, levels)) if len(term)]
        groups = np.repeat(np.arange(len(terms)), [len(term) for term in terms])
        none = np.empty((0, 2), np.int64)
        return cls(knots, lines, cosines, waves, flagged, levels, none, groups, np.hstack(terms))

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each state column's features start, and last where the products do."""
        return np.cumsum(np.concatenate([[1], 1 + self.waves + self.flagged, self.levels]))

    @cached_property
    def layout(self) -> DenseLayout:
        terms = np.full(len(self.groups), Term.MAIN)
        terms[0], terms[self.offsets[-1] :] = Term.CONSTANT, Term.INTERACTION
        for first, waves in zip(self.offsets, self.waves, strict=False):
            ranks = np.arange(1, 1 + waves)
            terms[first + ranks] = np.where(ranks <= _COARSE_WAVES, Term.CURVE, Term.FINE_CURVE)
        axes = np.flatnonzero(terms == Term.MAIN)
        # A number's first wave falls as the number rises, and is less swayed by its tails.
        axes += np.isin(axes, self.offsets[: len(self.waves)][self.waves > 0])
        return DenseLayout(self.groups, self.scales, terms, axes)

    @property
    def arrays(self) -> tuple[Numbers, Numbers, Numbers, Numbers, Numbers, Numbers]:
        """As `expand_basis` takes them."""
        return self.knots, self.lines, self.cosines, self.waves, self.offsets, self.products

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(len(self.groups) == self.offsets[-1] + len(self.products), "the count of features")
        expect((self.products < self.offsets[-1]).all(), "a product")

    def factors(self, column: int, most: int) -> np.ndarray:
        """The features of a state column that interactions use; at most `most` for a number."""
        first = self.offsets[column]
        if column >= len(self.waves):
            return np.arange(first, self.offsets[column + 1])
        # The first wave is nearly the line.
        return first + np.array([0, *range(2, min(most, self.waves[column]) + 1)])

    def with_product(self, left: np.ndarray, right: np.ndarray) -> Self:
        """Add one group: every product of a feature in `left` with one in `right`."""
        pairs = np.stack(np.meshgrid(left, right, indexing="ij"), axis=-1).reshape(-1, 2)
        order = np.searchsorted(self.offsets, pairs, side="right") - 1
        rank = np.where(order < len(self.waves), np.maximum(pairs - self.offsets[order], 1), 1)
        return replace(
            self,
            products=np.concatenate([self.products, pairs]),
            groups=np.append(self.groups, np.full(len(pairs), self.groups[-1] + 1)),
            scales=np.append(self.scales, rank.prod(axis=1) ** -2.0),
        )

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Rows × features, from the matrix that `Coding.transform` gives."""
        if len(values) != len(self.offsets) - 1:
            raise ValueError("the basis does not fit these columns")
        out = np.empty((values.shape[1], len(self.groups)), np.float32)
        parts, cost = (np.ascontiguousarray(values), *self.arrays), 4 * out.shape[1]
        spread(lambda first, last: expand_basis(*parts, first, last, out), len(out), cost=cost)
        return out


def _dense_levels(coding: Coding) -> np.ndarray:
    sizes = np.array([coding.size(j) for j in range(len(coding.numbers), len(coding.names))], int)
    order = np.argsort(sizes, kind="stable")
    fits = np.empty(len(sizes), bool)
    fits[order] = np.cumsum(sizes[order]) <= _MOST_DENSE_LABEL_COLUMNS
    return np.where(fits & (sizes <= MOST_DENSE_LEVELS), sizes, 0)


def _curve(column: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the count of distinct values, and the knots with their lines and cosines."""
    seen = np.sort(column[~np.isnan(column)]).astype(float)
    distinct = seen[np.diff(seen, prepend=-np.inf) > 0]
    if len(distinct) < 2:
        return len(distinct), np.zeros((3, 1))
    knots = distinct
    if len(distinct) > _KNOTS:
        # The outermost thousandth is clipped, so that a typo cannot flatten the rest.
        trim = len(distinct) // 1000
        inner = seen[np.linspace(0, len(seen) - 1, _KNOTS).astype(int)[1:-1]]
        low, high = distinct[trim], distinct[-1 - trim]
        knots = np.unique([low, *np.clip(inner, low, high), high])
    ranks = np.searchsorted(seen, knots) + np.searchsorted(seen, knots, side="right")
    place = sum((x - x[0]) / (x[-1] - x[0]) for x in (ranks, knots)) / 2
    clipped = np.clip(seen, knots[0], knots[-1])
    line = (knots - clipped.mean()) / clipped.std()
    return len(distinct), np.array([knots, line, np.cos(np.pi * place)])


@kernel
def expand_basis(
    values: np.ndarray,
    knots: np.ndarray,
    lines: np.ndarray,
    cosines: np.ndarray,
    waves: np.ndarray,
    offsets: np.ndarray,
    products: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    # Features × rows, so that the loops over rows vectorise. Padding avoids cache conflicts.
    block = np.ones((out.shape[1], min(_BLOCK + 16, last - first)), np.float32)
    cosine = np.empty(_BLOCK, np.float32)
    for start in range(first, last, _BLOCK):
        size = min(_BLOCK, last - start)
        for j in range(len(values)):
            column, at, end = values[j, start : start + size], offsets[j], offsets[j + 1]
            if j < len(waves):
                _interpolate(column, knots[j], lines[j], cosines[j], block[at], cosine)
                _add_waves(column, cosine, waves[j], block[at:end])
            else:
                for level in range(end - at):
                    here = block[at + level]
                    for i in range(size):
                        here[i] = column[i] == np.float32(level)
        for k in range(len(products)):
            here, left, right = block[offsets[-1] + k], block[products[k, 0]], block[products[k, 1]]
            for i in range(size):
                here[i] = left[i] * right[i]
        for i in range(size):
            row = out[start + i]
            for k in range(len(row)):
                row[k] = block[k, i]


@inline
def _interpolate(
    column: np.ndarray,
    knots: np.ndarray,
    lines: np.ndarray,
    cosines: np.ndarray,
    line: np.ndarray,
    cosine: np.ndarray,
) -> None:
    """As a sum of ramps, which vectorises where a search would branch."""
    for i in range(len(column)):
        line[i], cosine[i] = lines[0], cosines[0]
    for k in range(1, _KNOTS):
        low, high = knots[k - 1], knots[k]
        if not low < high < np.inf:
            break
        rise, fall = lines[k] - lines[k - 1], cosines[k] - cosines[k - 1]
        slope = np.float32(1) / max(high - low, np.float32(1e-30))
        for i in range(len(column)):
            x = column[i]
            share = np.float32(1) if x >= high else (x - low) * slope if x > low else np.float32(0)
            line[i] += share * rise
            cosine[i] += share * fall


@inline
def _add_waves(column: np.ndarray, cosine: np.ndarray, waves: int, features: np.ndarray) -> None:
    """After the line, cos(kπu) by Chebyshev's recurrence, then any flag; 0 where missing."""
    for k in range(1, waves + 1):
        here, before, earlier = features[k], features[k - 1], features[max(k - 2, 0)]
        for i in range(len(column)):
            twice = (cosine[i] + cosine[i]) * before[i]
            here[i] = cosine[i] if k == 1 else twice - (np.float32(1) if k == 2 else earlier[i])
    for k in range(len(features)):
        here, if_missing = features[k], np.float32(k > waves)
        for i in range(len(column)):
            present = np.float32(0) if k > waves else here[i]
            here[i] = present if column[i] == column[i] else if_missing

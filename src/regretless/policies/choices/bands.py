"""Cut the range of an amount into bands, which then serve as a policy's actions."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from regretless.core.schema import Array, Labels, Schema, State, expect
from regretless.core.storage import Stored, stored

FEW_AMOUNTS = 40  # so many distinct ones are each a band

_FEWEST_BANDS, _MOST_BANDS = 6, 32
_PIECES = 3  # in a band
_TAIL = 0.001
_POINT_SHARE, _POINT_EXCESS, _MOST_POINTS = 0.02, 5.0, 8
_MOST_GAPS = 8


@stored("policies.Bands")
@dataclass(frozen=True, eq=False)
class Bands(Stored):
    """Each band is a few pieces, each with its share of the band's logged rows and an even density.

    So an amount that is drawn within a band follows the log's own shape there, and its density is
    known exactly. An amount that many rows have exactly, such as a dose of 0, is a piece of no
    width and a band of its own. Its "density" is 1, so that its propensity is a probability.
    """

    _SCHEMA: ClassVar[Schema] = {
        "labels": Labels("bands"),
        "stepped": Array(bool, "bands"),
        "owners": Array(np.int64, "pieces", below="bands"),
        "lows": Array(float, "pieces"),
        "highs": Array(float, "pieces"),
        "shares": Array(float, "pieces", least=0, most=1),
    }

    labels: tuple[float, ...]  # each band's mean amount, rounded; or its step
    stepped: np.ndarray  # the bands that stand for one of the user's steps, if any were given
    owners: np.ndarray  # each piece's band, in rising order
    lows: np.ndarray
    highs: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, amounts: np.ndarray, steps: np.ndarray, tail: float = _TAIL) -> Self:
        """Each of the sorted `steps` that the log comes near gets a narrow band around it.

        `tail` is the share of the rows at each end that lie outside all bands.
        """
        values, counts = np.unique(amounts, return_counts=True)
        is_point = _points(values, counts) | np.isin(values, steps).all()
        bands = [np.array([[value, value, 1.0]]) for value in values[is_point]]
        if not is_point.all():
            free = steps[~np.isin(steps, values[is_point])]
            bands += _spans(values[~is_point], counts[~is_point], free, tail)
        means = np.array([band[:, 2] @ band[:, :2].mean(axis=1) for band in bands])
        stepped = np.zeros(len(bands), bool)
        for step in steps:  # the points come first, and so win over a band that spans them
            around = (k for k, b in enumerate(bands) if b[0, 0] <= step <= b[-1, 1])
            if (k := next(around, None)) is not None and not stepped[k]:
                means[k], stepped[k] = step, True
        labels = _rounded(means, stepped | (np.arange(len(bands)) < is_point.sum()))
        order = np.argsort(labels)
        owners = np.repeat(np.arange(len(bands)), [len(bands[k]) for k in order])
        pieces = np.concatenate([bands[k] for k in order]).T.copy()
        return cls(tuple(labels[order].tolist()), stepped[order], owners, *pieces)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def points(self) -> np.ndarray:
        """The amounts that are each a band."""
        return self.lows[self.lows == self.highs]

    @cached_property
    def densities(self) -> np.ndarray:
        """Of each piece, given its band."""
        widths = self.highs - self.lows
        return self.shares / np.where(widths > 0, widths, 1)

    def locate(self, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each amount's band, or the nearest, and its density given that band."""
        pieces = np.zeros(len(amounts), int)
        for kind in (self.highs > self.lows, self.highs == self.lows):
            if len(own := np.flatnonzero(kind)):
                own = own[np.argsort(self.lows[own])]
                borders = (self.highs[own[:-1]] + self.lows[own[1:]]) / 2
                nearest = own[borders.searchsorted(amounts)]
                is_first = kind.all() or self.highs[own[0]] > self.lows[own[0]]
                pieces = np.where(is_first | (self.lows[nearest] == amounts), nearest, pieces)
        inside = (self.lows[pieces] <= amounts) & (amounts <= self.highs[pieces])
        return self.owners[pieces].astype(np.int32), inside * self.densities[pieces]

    def draw(self, chances: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An amount for each row of `chances`, rows × bands, and its density.

        This inverts the distribution function, so each row needs one uniform number.
        """
        masses, rows = chances[:, self.owners] * self.shares, np.arange(len(chances))
        edges = masses.cumsum(axis=1)
        targets = uniforms * edges[:, -1]
        pieces = (edges <= targets[:, None]).sum(axis=1)
        bands = self.owners[pieces]
        if self.stepped.any():
            return np.array(self.labels)[bands], chances[rows, bands]
        left = ((edges[rows, pieces] - targets) / masses[rows, pieces]).clip(0, 1)
        amounts = self.highs[pieces] - left * (self.highs - self.lows)[pieces]
        return amounts, chances[rows, bands] * self.densities[pieces]

    def split(self, amounts: np.ndarray) -> np.ndarray:
        """Amounts × bands: each shared between the two nearest bands, so that its mean is kept.

        An amount that the log never comes near has no share in any.
        """
        middles, rows = np.array(self.labels), np.arange(len(amounts))
        places = np.interp(amounts, middles, np.arange(len(self)))
        below = places.astype(int).clip(max=len(self) - 2)
        shares = np.zeros((len(amounts), len(self)))
        shares[rows, below], shares[rows, below + 1] = below + 1 - places, places - below
        is_listed = (self.lows == self.highs).all() & (middles[0] <= amounts)
        is_near = (self.locate(amounts)[1] > 0) | (is_listed & (amounts <= middles[-1]))
        return shares * is_near[:, None]

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(all(isinstance(label, float) for label in self.labels), "a band")
        expect((self.lows <= self.highs).all() and (np.diff(self.owners) >= 0).all(), "a band")
        expect(np.allclose(np.bincount(self.owners, self.shares, len(self)), 1), "a share")


def _points(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mark the distinct amounts that are far commoner than their neighbours; or all of a few."""
    if len(values) <= FEW_AMOUNTS and counts.mean() >= 2:
        return np.ones(len(values), bool)
    around = np.pad(counts, 3, "median")
    usual = np.median(np.lib.stride_tricks.sliding_window_view(around, 7), axis=1)
    least = max(_POINT_SHARE * counts.sum(), np.sort(counts)[-_MOST_POINTS:][0])
    is_point = (counts >= least) & (counts >= _POINT_EXCESS * usual)
    return is_point | ((~is_point).sum() < 2)


def _spans(
    values: np.ndarray, counts: np.ndarray, steps: np.ndarray, tail: float
) -> list[np.ndarray]:
    """Bands that are even in the mean of rank and size, each as rows of low, high and share.

    Borders fall midway between logged amounts, so that densities hold for rounded amounts too.
    """
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    if (inner := (ranks > tail) & (ranks < 1 - tail)).sum() > 1:
        values, counts, ranks = values[inner], counts[inner], ranks[inner]
    count = int(np.clip(0.9 * np.cbrt(counts.sum()), _FEWEST_BANDS, _MOST_BANDS))
    count = max(1, min(count, len(values) // 2))
    places = (ranks + (values - values[0]) / np.ptp(values)) / 2
    edges = np.interp(np.linspace(places[0], places[-1], count + 1), places, values)

    # No band reaches into a wide stretch where nothing was logged.
    spacing = np.diff(values)
    gaps = np.argsort(-spacing)[:_MOST_GAPS]
    gaps = gaps[spacing[gaps] > max(np.ptp(values) / _MOST_BANDS, 4 * np.median(spacing))]
    reach = np.where(np.isin(np.arange(len(spacing)), gaps), np.median(spacing), spacing) / 2
    lows, highs = values - np.append(0, reach), values + np.append(reach, 0)
    middles = values[:-1] + spacing / 2
    lows[1:], highs[:-1] = np.maximum(lows[1:], middles), np.minimum(highs[:-1], middles)

    cuts = np.unique([0, *values.searchsorted(_around(steps, edges)), *(gaps + 1), len(values)])
    bands = []
    for first, last in pairwise(cuts):
        marks = np.linspace(first, last, min(_PIECES, last - first) + 1).round().astype(int)
        rows = np.add.reduceat(counts[:last], marks[:-1])
        bands.append(np.column_stack([lows[marks[:-1]], highs[marks[1:] - 1], rows / rows.sum()]))
    return bands


def _around(steps: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The inner `edges`, changed so that each step is the middle of a band."""
    steps = steps[(edges[0] <= steps) & (steps <= edges[-1])]
    if not len(steps):
        return edges[1:-1]
    room = np.diff(steps, prepend=-np.inf, append=np.inf)
    widths = np.interp(steps, (edges[1:] + edges[:-1]) / 2, np.diff(edges))
    halves = np.minimum(widths, np.minimum(room[1:], room[:-1])) / 2
    is_clear = (abs(edges[1:-1, None] - steps) > halves + widths / 2).all(axis=1)
    return np.concatenate([edges[1:-1][is_clear], steps - halves, steps + halves])


def _rounded(means: np.ndarray, is_exact: np.ndarray) -> np.ndarray:
    """With as few digits as keep each within a tenth of the way to its neighbours."""
    labels = means.copy()
    for k in np.flatnonzero(~is_exact):
        while (room := abs(np.delete(labels, k) - labels[k]).min(initial=abs(labels[k]) + 1)) == 0:
            labels[k] = np.nextafter(labels[k], np.inf)
        labels[k] = round(float(labels[k]), 1 - int(np.floor(np.log10(2 * room))))
    return labels

"""The slow half of the Kalman model: its table, its leader, and the index of the catalogue."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from regretless.bandits.catalogue import Catalogue
from regretless.bandits.kalman.kernels import (
    PRIORS,
    SITES,
    UNSEEN,
    Kalman,
    row_keys,
)
from regretless.bandits.kalman.learning import republish, sum_afresh
from regretless.bandits.model import Layout, Model, Settings, check_bytes, grown, require
from regretless.compiled.vectors import aligned_zeros
from regretless.rows import Csr

# Under each prior, the variance that a row's features explain, as a multiple of the noise.
_SIGNALS = np.array([0.012, 0.12, 0.6, 2.0, 12.0])
_LEVELS = np.array([0.01, 0.024, 0.12, 0.024, 2.0])  # and likewise that of an arm's intercept
_FIRST_LEADER = 1
_CONVINCING = 3.0  # twice the log-likelihood by which a prior must beat the leader
_PATIENCE = 256  # catalogues' worth of rows scored between two reviews, at most
_LONGEST_WAIT = 2**14


class KalmanModel(Model):
    """The features have up to `cells` cells, as have all arms' contexts. Beyond, they share."""

    fields = (
        *((name, "i8") for name in ("shared", "own", "arms", "leader")),
        ("rare", "f8"),  # the catalogue's sums cover the cells that at most this many rows hold
        ("scored", "i8"),  # rows of the catalogue, since that was reviewed
        ("review", "i8"),
        ("reviewed", "i8"),
        ("norm", "f8"),  # the mean square of a scaled row
        ("assumed_norm", "f8"),
        *((name, "f8") for name in ("most", "lowest", "highest")),
        *((name, "f8", PRIORS) for name in ("ridges", "level_ridges", "losses", "noises")),
    )

    def __init__(self, layout: Layout, settings: Settings, cells: int) -> None:
        super().__init__(layout, settings)
        self.most_cells, self.stride = _power_of_two(cells), _power_of_two(layout.context)
        self.state["shared"] = min(_power_of_two(layout.features), self.most_cells)
        self.state["arms"], self.state["level_ridges"] = layout.arms, 1 / _LEVELS
        self.state["leader"] = _FIRST_LEADER
        if settings.ridge is not None:
            self.state["lowest"], self.state["highest"] = -math.inf, math.inf
        self.arrays = Kalman(
            self.record,
            *_table(0),
            offsets=np.zeros(0, np.int64),
            keys=np.zeros(SITES, np.uint64),
            plays=np.zeros((SITES, 2)),
            sites=np.zeros((SITES, 2 + 2 * PRIORS)),
            live=np.zeros(0, np.bool_),
            prints=np.zeros(0, np.uint64),
            sums=np.zeros((0, 2)),
            holders=_rows([], [], [0], 0),
            unsummed=_rows([], [], [0], 0),
        )
        self.catalogue: Catalogue | None = None
        self.printed, self.state["rare"] = 0, 64
        self._assume(1.0)
        self._resize(1)

    def _assume(self, norm: float) -> None:
        ridge = self.settings.ridge
        self.state["assumed_norm"] = norm
        self.state["ridges"] = norm / _SIGNALS if ridge is None else ridge
        self.state["most"] = _SIGNALS[self.state["leader"]] / norm if ridge is None else math.inf

    def _fresh_variance(self) -> float:
        return UNSEEN if self.settings.ridge is None else 1 / self.settings.ridge

    def _resize(self, room: int) -> None:
        old, state = self.arrays, self.state
        kept = int(state["shared"] + state["own"]) if len(old.cells) else 0
        state["own"] = min(room * self.stride, self.most_cells)
        levels = int(state["shared"] + state["own"])
        table = _table(levels + 1 + room)
        table[1][:levels, 1] = self._fresh_variance()
        table[1][levels:, 1] = state["adaptive"] / state["level_ridges"][state["leader"]]
        for before, after in zip((old.cells, old.leading, old.scales), table, strict=True):
            after[:kept], after[levels:][: len(before) - kept] = before[:kept], before[kept:]
        # Arms that find no cells of their own start at scattered places among the others'.
        slots = np.arange(room)
        scattered = np.random.default_rng(0).integers(self.most_cells, size=room)
        offsets = np.where(self._has_cells(slots), slots * self.stride, scattered)
        self.arrays = Kalman(self.record, *table, grown(old.offsets, offsets), *old[5:])

    def _has_cells(self, slot: Any) -> Any:
        return (slot + 1) * self.stride <= self.most_cells

    def reserve(self, slots: int) -> None:
        if slots > len(self.arrays.offsets):
            self._resize(_power_of_two(slots))
        super().reserve(slots)

    def release(self, slot: int) -> None:
        arrays, state = self.arrays, self.state
        level = state["shared"] + state["own"] + 1 + slot
        arrays.cells[level] = 0
        arrays.leading[level] = 0, state["adaptive"] / state["level_ridges"][state["leader"]]
        if self._has_cells(self.slots - 1):
            own = slice(*(state["shared"] + self.stride * np.array([slot, slot + 1])))
            arrays.cells[own], arrays.scales[own] = 0, 0
            arrays.leading[own] = 0, self._fresh_variance()
        else:  # others use these cells too, so the next arm gets different ones
            rng = np.random.default_rng([slot, arrays.offsets[slot]])
            arrays.offsets[slot] = rng.integers(self.most_cells)
        arrays.keys[arrays.sites[:, -1] == slot] = 0

    def catalogue_changed(self, catalogue: Catalogue) -> None:
        self.catalogue, rows = catalogue, catalogue.rows
        if rows.shape[0] > len(self.arrays.prints):
            prints = grown(self.arrays.prints, np.zeros(2 * rows.shape[0], np.uint64))
            self.arrays = self.arrays._replace(prints=prints)
        if catalogue.live is not self.arrays.live:
            self.arrays = self.arrays._replace(live=catalogue.live)
        row_keys(rows, self.printed, self.arrays.prints)
        self.printed = rows.shape[0]
        # Until then the new rows are scored one by one.
        if rows.shape[0] - len(self.arrays.sums) > len(catalogue) / 8:
            self._index(rows.shape[0])

    def widen(self, features: Any, contexts: Any) -> None:
        """Review which cells to keep sums of.

        A cell that f of R rows hold costs f²/R to keep up at each reward, and sf/R to read if s
        rows are scored between rewards. So it is worth keeping if f ≤ s.
        """
        state, count = self.state, len(self.arrays.sums)
        if state["scored"] < state["review"]:
            return
        between = min(state["scored"] / max(state["learned"] - state["reviewed"], 1), count)
        if between > 1.5 * state["rare"] or 0 < between < state["rare"] / 2:
            state["rare"] = between
            self._index(count)
        state["review"] = min(2 * state["review"] + 2 * count + 1, _PATIENCE * count + 1)
        state["scored"], state["reviewed"] = 0, state["learned"]

    def _index(self, count: int) -> None:
        assert self.catalogue is not None
        rows, width = self.catalogue.rows, int(self.state["shared"])
        indptr = rows.indptr[: count + 1].astype(np.int64)
        data, cells = rows.data[: indptr[-1]], rows.indices[: indptr[-1]] & np.uint32(width - 1)
        rare = (np.bincount(cells) <= self.state["rare"])[cells]
        ends = np.append(0, np.cumsum(rare))[indptr]
        turned = sparse.csr_array((data[rare], cells[rare], ends), shape=(count, width)).tocsc()
        holders = _rows(turned.data, turned.indices, turned.indptr, count)
        unsummed = _rows(data[~rare], cells[~rare], indptr - ends, width)
        self.arrays = self.arrays._replace(
            sums=np.empty((count, 2)), holders=holders, unsummed=unsummed
        )
        sum_afresh(self.arrays)

    def tend(self, keep: float) -> int:
        state, changed = self.state, keep < 1
        if self.settings.ridge is None and state["learned"]:
            losses, norm = state["losses"], max(state["norm"], 1.0)
            best, evidence = losses.argmin(), max(state["weight"] / 2, 1.0)
            if losses[state["leader"]] > losses[best] * math.exp(_CONVINCING / evidence):
                state["leader"], state["noise"], changed = best, state["noises"][best], True
            changed |= not 0.8 < norm / state["assumed_norm"] < 1.25
            if changed:
                self._assume(norm)
        if changed:
            republish(self.arrays, keep)
            sum_afresh(self.arrays)
        return int(min(max(min(state["weight"], 8), state["weight"] / 8, 1), _LONGEST_WAIT))

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        state, weights = self.state, self.arrays.leading[:, 0]
        shared, own, slots = int(state["shared"]), int(state["own"]), max(self.slots, 1)
        size = 24 * (self.layout.features + slots * self.layout.context)
        check_bytes(size, "these weights, written out,", "use `estimates` instead")
        cells = (self.arrays.offsets[:slots, None] + np.arange(self.layout.context)) & (own - 1)
        levels = state["origin"] + weights[shared + own] + weights[shared + own + 1 :][:slots]
        return (
            weights[np.arange(self.layout.features) & (shared - 1)],
            weights[shared + cells],
            levels,
        )

    def tensors(self) -> dict[str, np.ndarray]:
        return {"offsets": self.arrays.offsets}

    def snapshot(self) -> dict[str, Any]:
        """Only the cells and sites in use."""
        arrays = self.arrays
        used = arrays.scales > 0
        used[self.state["shared"] + self.state["own"] :] = True
        parts = [[part.copy() for part in rows[:3]] for rows in (arrays.holders, arrays.unsummed)]
        saved = super().snapshot() | {"index": [arrays.sums.copy(), *parts]}
        for group, places in (
            (_BY_CELL, np.flatnonzero(used)),
            (_BY_SITE, arrays.keys.nonzero()[0]),
        ):
            saved[group[0] + "_used"] = places
            saved |= {name: getattr(arrays, name)[places] for name in group}
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        fixed = ("shared", "own", "arms")
        require(all(saved["state"][name] == self.state[name] for name in fixed))
        super().restore(saved)
        require(0 <= self.state["leader"] < PRIORS and self.state["rare"] > 0)
        sums, holders, unsummed = saved["index"]
        count, width = len(sums), int(self.state["shared"])
        require(sums.shape == (count, 2) and count <= self.printed)
        self.arrays = self.arrays._replace(
            sums=np.array(sums, np.float64),
            holders=_checked_rows(holders, width * (count > 0), count),
            unsummed=_checked_rows(unsummed, count, width),
        )
        for group in (_BY_CELL, _BY_SITE):
            for name in group:
                getattr(self.arrays, name)[saved[group[0] + "_used"]] = saved[name]


_BY_CELL = ("cells", "leading", "scales")
_BY_SITE = ("keys", "plays", "sites")


def _rows(data: Any, indices: Any, indptr: Any, width: int) -> Csr:
    parts = (
        np.asarray(data, np.float64),
        np.asarray(indices, np.uint32),
        np.asarray(indptr, np.uint64),
    )
    return Csr(*parts, (len(indptr) - 1, width))


def _checked_rows(parts: list[np.ndarray], count: int, width: int) -> Csr:
    data, indices, indptr = (np.array(part).ravel() for part in parts)
    rows = _rows(data, indices, indptr, width)
    require(len(indptr) == count + 1 and rows.indptr[-1] == len(data) == len(indices))
    require((rows.indptr[1:] >= rows.indptr[:-1]).all() and (rows.indices < width).all())
    return rows


def _table(cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return aligned_zeros(cells, 2 * PRIORS), aligned_zeros(cells, 2), np.zeros(cells)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()

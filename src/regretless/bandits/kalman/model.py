"""The slow half of the Kalman model: its table, its leader, and the index of the catalogue."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from regretless.bandits.catalogue import Catalogue
from regretless.bandits.kalman.kernels import PRIORS, SITES, UNSEEN, Kalman, republish, row_keys
from regretless.bandits.model import Layout, Model, Settings, grown, require
from regretless.rows import Csr
from regretless.rows.vectors import aligned_zeros

# Under each prior, the variance that a row's features explain, as a multiple of the noise.
_SIGNALS = np.array([0.12, 0.6, 3.0, 15.0])
_LEVEL = 0.2  # an arm's intercept, as a share of that
_CONVINCING = 2.0  # twice the log-likelihood by which a prior must beat the leader
_LONGEST_WAIT = 2**14


class KalmanModel(Model):
    """The features have up to `cells` cells, as have all arms' contexts. Beyond, they share."""

    fields = (
        *((name, "i8") for name in ("shared", "own", "arms", "leader", "cached", "indexed")),
        ("credit", "f8"),  # work that the catalogue's sums have saved, in rows scored
        ("upkeep", "f8"),  # what they cost at each reward
        ("norm", "f8"),  # the mean square of a scaled row
        ("assumed_norm", "f8"),
        ("most", "f8"),
        *((name, "f8", PRIORS) for name in ("ridges", "level_ridges", "losses", "noises")),
    )

    def __init__(self, layout: Layout, settings: Settings, cells: int) -> None:
        super().__init__(layout, settings)
        self.most_cells, self.stride = _power_of_two(cells), _power_of_two(layout.context)
        self.state["shared"] = min(_power_of_two(layout.features), self.most_cells)
        self.state["arms"], self.state["level_ridges"] = layout.arms, 1 / (_LEVEL * _SIGNALS)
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
            holders=Csr(np.zeros(0), np.zeros(0, np.uint32), np.zeros(1, np.uint64), (0, 0)),
        )
        self.catalogue: Catalogue | None = None
        self.printed = 0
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
        if rows.shape[0] - self.state["indexed"] > len(catalogue) / 8:
            self._index(rows.shape[0])
            self.state["cached"] = 0

    def _index(self, count: int) -> None:
        assert self.catalogue is not None
        rows, width = self.catalogue.rows, int(self.state["shared"])
        size = int(rows.indptr[count])
        cells = (rows.indices[:size] & (width - 1)).astype(np.int32)
        parts = rows.data[:size], cells, rows.indptr[: count + 1].astype(np.int64)
        turned = sparse.csr_array(parts, shape=(count, width)).tocsc()
        holders = Csr(
            turned.data,
            turned.indices.astype(np.uint32),
            turned.indptr.astype(np.uint64),
            (width, count),
        )
        self.arrays = self.arrays._replace(holders=holders, sums=np.zeros((count, 2)))
        held = np.diff(turned.indptr).astype(float)
        self.state["indexed"] = count
        self.state["upkeep"] = held @ held / max(size, 1)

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
        return int(min(max(min(state["weight"], 8), state["weight"] / 8, 1), _LONGEST_WAIT))

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        state, weights = self.state, self.arrays.leading[:, 0]
        shared, own, slots = int(state["shared"]), int(state["own"]), max(self.slots, 1)
        cells = (self.arrays.offsets[:slots, None] + np.arange(self.layout.context)) & (own - 1)
        levels = state["origin"] + weights[shared + own] + weights[shared + own + 1 :][:slots]
        return (
            weights[np.arange(self.layout.features) & (shared - 1)],
            weights[shared + cells],
            levels,
        )

    def tensors(self) -> dict[str, np.ndarray]:
        return {"offsets": self.arrays.offsets, "sums": self.arrays.sums}

    def snapshot(self) -> dict[str, Any]:
        """Only the cells and sites in use."""
        arrays = self.arrays
        used = arrays.scales > 0
        used[self.state["shared"] + self.state["own"] :] = True
        saved = super().snapshot()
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
        if indexed := saved["state"]["indexed"]:
            require(self.catalogue is not None and 0 < indexed <= self.catalogue.rows.shape[0])
            self._index(indexed)
        super().restore(saved)
        require(0 <= self.state["leader"] < PRIORS and 0 <= self.state["cached"] <= (indexed > 0))
        for group in (_BY_CELL, _BY_SITE):
            for name in group:
                getattr(self.arrays, name)[saved[group[0] + "_used"]] = saved[name]


_BY_CELL = ("cells", "leading", "scales")
_BY_SITE = ("keys", "plays", "sites")


def _table(cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return aligned_zeros(cells, 2 * PRIORS), aligned_zeros(cells, 2), np.zeros(cells)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()

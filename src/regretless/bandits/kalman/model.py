"""The slow half of the Kalman model: its table, its leader, and the index of the catalogue."""

import math

import numpy as np
from scipy import sparse

from regretless.bandits.engine.model import Model, Settings
from regretless.bandits.kalman import kernels, learning
from regretless.bandits.kalman.kernels import FILTER, PRIORS, SITES, Filter, V, W, key_of
from regretless.bandits.kalman.learning import CELLS, DUALS, FLAT, H, add_to_sums
from regretless.bandits.offers.catalogue import Catalogue
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.offers.limits import check_bytes
from regretless.bandits.offers.matrices import Matrix, blank, grown, longest_row, row_of
from regretless.compiled.kernel import kernel
from regretless.compiled.vectors import aligned_zeros
from regretless.core.schema import Array, Number, Record, State, expect
from regretless.core.storage import stored
from regretless.rows import Csr

MOST_CELLS = 2**26

# Under each prior, the variance that a row's features explain, as a multiple of the noise.
_SIGNALS = np.array([0.012, 0.12, 0.6, 2.0, 12.0])
_LEVELS = np.array([0.01, 0.024, 0.12, 0.024, 2.0])  # and likewise that of an arm's intercept
_FIRST_LEADER = 1
_CONVINCING = 3.0  # twice the log-likelihood by which a prior must beat the leader
_PATIENCE = 256  # catalogues' worth of rows scored between two reviews, at most
_LONGEST_WAIT = 2**14
_HUGE = 1e200  # the variance of a weight whose column has no scale yet; a limit that never binds


class KalmanArrays(Filter):
    score, update = kernels.upper_bounds, learning.update


@stored("bandits.KalmanModel")
class KalmanModel(Model):
    """The features have up to `most_cells` cells, as have all arms' contexts. Beyond, they share.

    A file holds only the cells and the sites that are in use.
    """

    Arrays = KalmanArrays

    dense, checks_rows = False, True
    _ARGUMENTS = ("layout", "settings", "most_cells")
    _SCHEMA = {
        "most_cells": Number(int, 1, MOST_CELLS),
        "numbers": Array(FILTER, 1, least=0),
        "offsets": Array(np.int64, None, least=0, most=MOST_CELLS),
        "table": Record(
            {
                "places": Array(np.int64, "cells", least=0),
                "cells": Array(float, "cells", 2 * PRIORS),
                "leading": Array(float, "cells", 2),
                "scales": Array(float, "cells", least=0),
            }
        ),
        "memory": Record(
            {
                "places": Array(np.int64, "sites", least=0),
                "keys": Array(np.uint64, "sites"),
                "plays": Array(float, "sites", 2),
                "sites": Array(float, "sites", 2 + 2 * PRIORS),
            }
        ),
        "sums": Array(float, None, 2),
        "summed": Array(np.int64, None, least=0),
    }

    def __init__(self, layout: ModelColumns, settings: Settings, most_cells: int) -> None:
        super().__init__(layout, settings)
        self.most_cells, self.stride = _power_of_two(most_cells), _power_of_two(layout.context)
        self.numbers = np.zeros(1, FILTER)
        self.filter = self.numbers[0]
        self.filter["shared"] = min(_power_of_two(layout.features), self.most_cells)
        self.filter["arms"], self.filter["level_ridges"] = layout.arms, 1 / _LEVELS
        self.filter["leader"], self.filter["rare"] = _FIRST_LEADER, 64
        if settings.ridge is not None:
            self.state["lowest"], self.state["highest"] = -_HUGE, _HUGE
        self.cells, self.leading, self.scales = _table(0)
        self.keys, self.plays = np.zeros(SITES, np.uint64), np.zeros((SITES, 2))
        self.sites, self.offsets = np.zeros((SITES, 2 + 2 * PRIORS)), np.zeros(0, np.int64)
        self.catalogue: Catalogue | None = None
        self.live, self.row_keys, self.keyed = np.zeros(0, np.bool_), np.zeros(0, np.uint64), 0
        self.sums, self.summed = np.zeros((0, 2)), np.zeros(0, np.int64)
        self.holders = self.unsummed = blank(0, False)
        self._make_scratch(256)
        self._assume(1.0)
        self._resize(1)

    def _make_scratch(self, entries: int) -> None:
        self.used, self.work = np.zeros(entries, np.uint64), np.zeros((CELLS + entries, PRIORS + 1))

    def _assume(self, norm: float) -> None:
        ridge = self.settings.ridge
        self.filter["assumed_norm"] = norm
        self.filter["ridges"] = norm / _SIGNALS if ridge is None else ridge
        self.filter["most"] = _SIGNALS[self.filter["leader"]] / norm if ridge is None else _HUGE

    @property
    def _levels(self) -> int:
        """The cell of the common intercept. Each slot's follows."""
        return int(self.filter["shared"] + self.filter["own"])

    def _fresh_variances(self) -> tuple[float, float]:
        """Those of a weight and of an arm's intercept before any reward."""
        if self.settings.ridge is not None:
            return 1 / self.settings.ridge, 0.0
        return _HUGE, _LEVELS[self.filter["leader"]]

    def _resize(self, room: int) -> None:
        kept = self._levels if len(self.cells) else 0
        self.filter["own"] = min(room * self.stride, self.most_cells)
        levels = self._levels
        table = _table(levels + 1 + room)
        table[1][:levels, V], table[1][levels:, V] = self._fresh_variances()
        for before, after in zip((self.cells, self.leading, self.scales), table, strict=True):
            after[:kept], after[levels:][: len(before) - kept] = before[:kept], before[kept:]
        self.cells, self.leading, self.scales = table
        # Arms that find no cells of their own start at scattered places among the others'.
        ends = (np.arange(room) + 1) * self.stride
        scattered = np.random.default_rng(0).integers(self.most_cells, size=room)
        self.offsets = grown(
            self.offsets, np.where(ends <= self.most_cells, ends - self.stride, scattered)
        )
        self._bind()

    def reserve(self, slots: int) -> None:
        if slots > len(self.offsets):
            self._resize(_power_of_two(slots))
        super().reserve(slots)

    def release(self, slot: int) -> None:
        level, (weight_variance, level_variance) = self._levels + 1 + slot, self._fresh_variances()
        self.cells[level], self.leading[level] = 0, (0, level_variance)
        if self.slots * self.stride <= self.most_cells:
            own = slice(*(self.filter["shared"] + self.stride * np.array([slot, slot + 1])))
            self.cells[own], self.scales[own], self.leading[own] = 0, 0, (0, weight_variance)
        else:  # others use these cells too, so the next arm gets different ones
            rng = np.random.default_rng([slot, self.offsets[slot]])
            self.offsets[slot] = rng.integers(self.most_cells)
        self.keys[self.sites[:, -1] == slot] = 0

    def prepare(self, features: Matrix, contexts: Matrix) -> None:
        if (entries := 2 + longest_row(features) + longest_row(contexts)) > len(self.used):
            self._make_scratch(2 * entries)
            self._bind()
        if self.catalogue is not None and self.filter["scored"] >= self.filter["review"]:
            self._review()

    def catalogue_changed(self, catalogue: Catalogue) -> None:
        is_first, self.catalogue, count = self.catalogue is None, catalogue, catalogue.rows.shape[0]
        expect(len(self.sums) <= count, "the catalogue")
        if count > len(self.row_keys):
            self.row_keys = grown(self.row_keys, np.zeros(2 * count, np.uint64))
        _fill_keys(catalogue.rows, self.keyed, self.row_keys)
        self.live, self.keyed = catalogue.live, count
        if is_first and len(self.sums):  # of a model that was loaded
            self._split_rows(len(self.sums))
        elif count - len(self.sums) > np.count_nonzero(self.live) / 8:
            self._index(count)  # until then, new rows are scored one by one
        self._bind()

    def _review(self) -> None:
        """Choose again which cells to keep sums of.

        A cell that f of R rows hold costs f²/R to keep up at each reward, and sf/R to read if s
        rows are scored between rewards. So it is worth keeping if f ≤ s.
        """
        numbers, count, learned = self.filter, len(self.sums), self.state["learned"]
        between = min(numbers["scored"] / max(learned - numbers["reviewed"], 1), count)
        if between > 1.5 * numbers["rare"] or 0 < between < numbers["rare"] / 2:
            numbers["rare"] = between
            self._index(count)
        numbers["review"] = min(2 * numbers["review"] + 2 * count + 1, _PATIENCE * count + 1)
        numbers["scored"], numbers["reviewed"] = 0, learned

    def _entries(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, cells and ends of the catalogue's first rows."""
        assert self.catalogue is not None
        data, columns, ends, _ = self.catalogue.rows
        cells = columns[: ends[count]] & np.uint32(self.filter["shared"] - 1)
        return data[: ends[count]], cells, ends[: count + 1].astype(np.int64)

    def _index(self, count: int) -> None:
        holders = np.bincount(self._entries(count)[1])
        self.summed = np.flatnonzero((holders > 0) & (holders <= self.filter["rare"]))
        self.sums = np.empty((count, 2))
        self._split_rows(count)
        self._sum_afresh()
        self._bind()

    def _split_rows(self, count: int) -> None:
        (data, cells, ends), width = self._entries(count), int(self.filter["shared"])
        is_summed = np.zeros(width, np.bool_)
        is_summed[self.summed] = True
        rare = is_summed[cells]
        rare_ends = np.append(0, np.cumsum(rare))[ends]
        turned = sparse.csr_array((data[rare], cells[rare], rare_ends), (count, width)).tocsc()
        self.holders = _rows(turned.data, turned.indices, turned.indptr, count)
        self.unsummed = _rows(data[~rare], cells[~rare], ends - rare_ends, width)

    def _sum_afresh(self) -> None:
        if len(self.sums):
            self.sums[:] = 0
            add_to_sums(self.sums, self.holders, self.leading, self.filter["most"])

    def _tend(self, keep: float) -> int:
        state, numbers, changed = self.state, self.filter, keep < 1
        if self.settings.ridge is None and state["learned"]:
            losses, norm = numbers["losses"], max(numbers["norm"], 1.0)
            best, evidence = losses.argmin(), max(state["weight"] / 2, 1.0)
            if losses[numbers["leader"]] > losses[best] * math.exp(_CONVINCING / evidence):
                numbers["leader"], state["noise"], changed = best, numbers["noises"][best], True
            changed |= not 0.8 < norm / numbers["assumed_norm"] < 1.25
            if changed:
                self._assume(norm)
        if changed:
            self._follow_leader(keep)
            self._sum_afresh()
        return int(min(max(min(state["weight"], 8), state["weight"] / 8, 1), _LONGEST_WAIT))

    def _follow_leader(self, keep: float) -> None:
        """Scale the evidence by `keep`, and set out the leader's w and v anew."""
        cells, levels, leader = self._cells_in_use(), self._levels, self.filter["leader"]
        priors = slice(0, PRIORS) if keep < 1 else slice(leader, leader + 1)
        ridges = self.scales[cells, None] * self.filter["ridges"][priors]
        first_level = len(cells) - (len(self.cells) - levels)
        ridges[first_level:], ridges[first_level] = self.filter["level_ridges"][priors], FLAT
        if keep < 1:
            h = self.cells[cells, H:]
            self.cells[cells, :H] *= keep * (ridges + h) / (ridges + keep * h)
            self.cells[cells, H:] = keep * h
        self.leading[cells, W] = self.cells[cells, leader]
        self.leading[cells, V] = 1 / (
            ridges[:, leader - priors.start] + self.cells[cells, H + leader]
        )
        self.leading[levels:, V] *= self.state["adaptive"]
        sites = np.flatnonzero(self.plays[:, 0] > 0)
        shortfall = self.sites[sites, DUALS + leader] / self.plays[sites, 0]
        self.plays[sites, 1] = self.sites[sites, 0] - shortfall
        if keep < 1:
            self.plays[sites, 0] *= keep
            self.sites[sites, DUALS:-1] *= keep

    def _cells_in_use(self) -> np.ndarray:
        used = self.scales > 0
        used[self._levels :] = True
        return np.flatnonzero(used)

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (features, context, _), slots, w = self.layout, max(self.slots, 1), self.leading[:, W]
        check_bytes(24 * (features + slots * context), "these weights", "use `estimates` instead")
        shared, own = int(self.filter["shared"]), int(self.filter["own"])
        cells = shared + ((self.offsets[:slots, None] + np.arange(context)) & (own - 1))
        levels = self.state["origin"] + w[self._levels] + w[self._levels + 1 :][:slots]
        return w[np.arange(features) & (shared - 1)], w[cells], levels

    @property
    def table(self) -> State:
        return self._rows_at(self._cells_in_use(), "cells", "leading", "scales")

    @property
    def memory(self) -> State:
        return self._rows_at(np.flatnonzero(self.keys), "keys", "plays", "sites")

    def _rows_at(self, places: np.ndarray, *names: str) -> State:
        return {"places": places} | {name: getattr(self, name)[places] for name in names}

    def _restore(self, state: State) -> None:
        groups = state.pop("table"), state.pop("memory")
        index = state.pop("sums"), state.pop("summed")
        numbers = state.pop("numbers")
        super()._restore(state)
        fixed = ["shared", "own", "arms"]
        expect(numbers[fixed] == self.numbers[fixed] and numbers["leader"] < PRIORS, "the table")
        self.numbers[:], (self.sums, self.summed) = numbers, index
        for group in groups:
            places = group.pop("places")
            for name, rows in group.items():
                getattr(self, name)[places] = rows


@kernel(allocates=False)
def _fill_keys(rows: Csr, first: int, keys: np.ndarray) -> None:
    for i in range(first, rows.shape[0]):
        keys[i] = key_of(row_of(rows, np.uint64(i)))


def _rows(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, width: int) -> Csr:
    return Csr(data, indices.astype(np.uint32), indptr.astype(np.uint64), (len(indptr) - 1, width))


def _table(cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return aligned_zeros(cells, 2 * PRIORS), aligned_zeros(cells, 2), np.zeros(cells)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()

"""The slow half of the exact model: Gram matrices, the prior, and inverses made afresh.

The kernels keep the inverses by rank-one steps. Each time the rewards have doubled, the inverses
are rebuilt from the Gram matrices, which wipes out rounding and lets the prior change.
"""

from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from regretless.bandits.engine.model import Model, Settings
from regretless.bandits.offers.encoding import ModelColumns
from regretless.bandits.offers.limits import check_bytes
from regretless.bandits.offers.matrices import Matrix, grown
from regretless.bandits.ridge.columns import ColumnScales
from regretless.bandits.ridge.kernels import PENDING
from regretless.compiled.vectors import LANES, aligned_zeros, padded
from regretless.core.errors import InputError
from regretless.core.schema import Array, State, expect
from regretless.rows.symmetric import pack, packed_size, place_of

MOST_COLUMNS = 8192

_SIGNAL = 2.0  # at first, the columns are expected to explain this many times the noise
_LEVEL = 0.1  # and arms' intercepts to vary by this many times the noise
_FAITH = 1.0  # degrees of freedom behind these guesses
_FLAT = 1e-6  # the least ridge
_LONGEST_WAIT = 2**18  # rewards between two rebuilds
_SHARED, _OWN, _LEVELS = range(3)  # the groups of weights that have a ridge each
_FLUSHED, _REBUILD = range(2)  # the counts of rewards: in the Gram matrices; at the next rebuild


class RidgeModel(Model):
    """`zz`, `zy`, `xx`, `xz` and `xy` are the sums of products of z, x and the reward y.

    Those with x are kept for each slot. A model that `grows` starts with one vector's columns.
    """

    _ARGUMENTS: ClassVar[tuple[str, ...]] = ("layout", "settings", "grows")
    _BY_SLOT = ("u", "P", "C", "xx", "xz", "xy")
    _SCHEMA = {
        "grows": bool,
        **dict.fromkeys(("beta", "Q", "zy"), Array(float, None)),
        **dict.fromkeys(("u", "P", "zz", "xy", "z_frame", "x_frame"), Array(float, None, None)),
        **dict.fromkeys(("z_measures", "x_measures", "waiting"), Array(float, None, None)),
        **dict.fromkeys(("C", "xx", "xz"), Array(float, None, None, None)),
        "ridges": Array(float, 3, least=_FLAT / 2),
        "counts": Array(np.int64, 2, least=0),
    }

    beta: np.ndarray
    Q: np.ndarray
    u: np.ndarray
    P: np.ndarray
    C: np.ndarray
    zz: np.ndarray
    zy: np.ndarray
    xx: np.ndarray
    xz: np.ndarray
    xy: np.ndarray
    pending: np.ndarray

    def __init__(self, layout: ModelColumns, settings: Settings, grows: bool) -> None:
        super().__init__(layout, settings)
        self.grows, self.counts = grows, np.zeros(2, np.int64)
        self.z_columns, self.x_columns = (ColumnScales(0, settings.ridge is None) for _ in range(2))
        self._resize(layout, 0)
        self.ridges = self._guesses()
        self._rebuild()

    def _resize(self, layout: ModelColumns, room: int) -> None:
        """Pad every array with zeros. A packed matrix starts with that of its first columns."""
        k, d = layout.features + 1, (layout.context + 1) * layout.arms
        _check_size(layout, k, d, max(room, 1))
        z_size, x_size = padded(k), padded(d)
        shapes = {
            "beta": (z_size,),
            "Q": (packed_size(z_size),),
            "u": (room, x_size),
            "P": (room, packed_size(x_size)),
            "C": (room, k, x_size),
            "zz": (k, k),
            "zy": (k,),
            "xx": (room, d, d),
            "xz": (room, d, k),
            "xy": (room, d),
        }
        for name, shape in shapes.items():
            larger = aligned_zeros(*shape)
            setattr(
                self, name, grown(getattr(self, name), larger) if hasattr(self, name) else larger
            )
        if layout != self.layout or not hasattr(self, "pending"):
            self.layout, self.k, self.d = layout, k, d
            self.z_columns.grow(k)
            self.x_columns.grow(d)
            self.z_frame, self.z_measures = self.z_columns.frame, self.z_columns.measures
            self.x_frame, self.x_measures = self.x_columns.frame, self.x_columns.measures
            self.z, self.x = aligned_zeros(z_size), aligned_zeros(x_size)
            self.gain = aligned_zeros(max(z_size, x_size))
            self.nonzero = np.zeros(len(self.gain), np.int64)
            self.pending = aligned_zeros(PENDING, z_size + x_size + LANES)
        self._bind()

    def grow(self, features: int, context: int) -> None:
        def room_for(wanted: int, had: int) -> int:
            return had if wanted <= had else padded(1 + max(wanted, had * 9 // 8)) - 1

        k, d, (had, had_context, arms) = self.k, self.d, self.layout
        waiting, size = self.waiting, len(self.z)
        self._resize(
            ModelColumns(room_for(features, had), room_for(context, had_context), arms), len(self.u)
        )
        added = [size] * (len(self.z) - size) + [waiting.shape[1] - 2] * (len(self.x) - padded(d))
        self.waiting = np.insert(waiting, added, 0.0, axis=1)
        self._give_priors(np.arange(k, self.k), np.arange(d, self.d))

    def reserve(self, slots: int) -> None:
        if self.d and slots > self.slots:
            if slots > len(self.u):
                self._resize(self.layout, max(slots, len(self.u) * 5 // 4))
            self._solve_arm(self.slots, self.x_columns.precision())
            self.P[self.slots : slots] = self.P[self.slots]
        super().reserve(slots)

    def release(self, slot: int) -> None:
        """What the arm taught the shared weights stays with them."""
        self._flush()
        prior = self.x_columns.precision()
        explained = self._solve_arm(slot, prior)
        self.zz -= explained[:, :-1]
        self.zy -= explained[:, -1]
        self.xx[slot] = self.xz[slot] = self.xy[slot] = 0
        self._solve_arm(slot, prior)

    def prepare(self, features: Matrix, contexts: Matrix) -> None:
        fresh, outgrown = self.z_columns.widen(features)
        own_fresh, own_outgrown = self.x_columns.widen(contexts)
        if outgrown or own_outgrown:
            self._flush()
            self._rebuild()
        else:
            self._give_priors(fresh, own_fresh)

    def _give_priors(self, shared: np.ndarray, own: np.ndarray) -> None:
        """A column that never varied is tied to no other, so its prior variance is all it needs."""
        sides = (self.z_columns, shared, self.Q, _SHARED), (self.x_columns, own, self.P, _OWN)
        for columns, places, inverse, group in sides:
            scale = np.where(columns.scale[places] > 0, columns.scale[places], 1.0)
            columns.bound[places] = 1 / ((self.settings.ridge or self.ridges[group]) * scale**2)
            inverse[..., _diagonal(places)] = columns.bound[places]

    def _tend(self, keep: float) -> int:
        self._flush()
        state = self.state
        if keep < 1 or state["learned"] >= self.counts[_REBUILD]:
            if self.settings.ridge is None and state["weight"] >= keep * 4 and state["noise"] > 0:
                self._tune()
            self.z_columns.settle(keep)
            self.x_columns.settle(keep)
            for sums in (self.zz, self.zy, self.xx, self.xz, self.xy) if keep < 1 else ():
                sums *= keep
            if state["learned"]:
                self._rebuild()
            wait = min(max(8, state["weight"]), _LONGEST_WAIT)
            self.counts[_REBUILD] = state["learned"] + int(wait)
        return min(PENDING, int(self.counts[_REBUILD] - state["learned"]))

    @property
    def waiting(self) -> np.ndarray:
        """The rows (z, x, reward, slot) that the Gram matrices have yet to receive."""
        turns = np.arange(self.counts[_FLUSHED], self.state["learned"])
        return self.pending[turns % PENDING, : len(self.z) + len(self.x) + 2]

    @waiting.setter
    def waiting(self, rows: np.ndarray) -> None:
        turns = self.counts[_FLUSHED] + np.arange(len(rows))
        self.pending[turns % PENDING, : rows.shape[1]] = rows

    def _flush(self) -> None:
        rows, self.counts[_FLUSHED] = self.waiting, self.state["learned"]
        if not len(rows):
            return
        own = slice(len(self.z), len(self.z) + self.d)
        z = rows[:, : self.k]
        self.z_columns.absorb(z)
        self.zz += z.T @ z
        self.zy += rows[:, -2] @ z
        if self.d:
            self.x_columns.absorb(rows[:, own])
            rows = rows[np.argsort(rows[:, -1], kind="stable")]
            slots, starts = np.unique(rows[:, -1].astype(int), return_index=True)
            for slot, part in zip(slots, np.split(rows, starts[1:]), strict=True):
                products = part[:, own].T @ part
                self.xx[slot] += products[:, own]
                self.xz[slot] += products[:, : self.k]
                self.xy[slot] += products[:, -2]

    def _guesses(self) -> np.ndarray:
        counts = [self.k - 1, self.d - 1]
        if self.grows:  # the room for columns to come must not matter
            counts = [int((side.scale > 0).sum()) for side in (self.z_columns, self.x_columns)]
        return np.array([max(counts[0], 1) / _SIGNAL, max(counts[1], 1) / _SIGNAL, 1 / _LEVEL])

    def _tune(self) -> None:
        """One step of MacKay's (1992) search for the ridges that make the rewards likeliest."""
        ridges, freedom, energy = self.ridges, np.zeros(3), np.zeros(3)

        def measure(
            group: int, means: np.ndarray, variances: np.ndarray, units: np.ndarray
        ) -> None:
            freedom[group] = ((units > 0) - ridges[group] * variances * units**2).sum()
            energy[group] = ((means * units) ** 2).sum() / self.state["noise"]

        variances = self.Q[_diagonal(np.arange(self.k))]
        measure(_SHARED, self.beta[: self.k], variances, self.z_columns.scale)
        if self.d and self.slots:
            theta = self._own_weights()
            variances = self.P[: self.slots, _diagonal(np.arange(self.d))]
            measure(_OWN, theta, variances, self.x_columns.scale)
            # An intercept is learned as if from its arm's mean reward alone.
            variances = 1 / (self.xx[: self.slots, 0, 0] + ridges[_LEVELS])
            measure(_LEVELS, theta @ self.x_columns.mean, variances, np.ones(1))
        tuned = (np.maximum(freedom, 0) + _FAITH) / (energy + _FAITH / self._guesses())
        ridges[:] = np.maximum(tuned, _FLAT)

    def _solve_arm(self, slot: int, prior: np.ndarray) -> np.ndarray:
        """Set the arm's u, P and C. Return the part of (zz, zy) that the arm explains."""
        sides = np.column_stack([self.xz[slot], self.xy[slot]])
        solution = _solve(self.xx[slot] + prior, sides, self.P[slot])[0]
        self.u[slot, : self.d], self.C[slot, :, : self.d] = solution[:, -1], solution[:, :-1].T
        return self.xz[slot].T @ solution

    def _rebuild(self) -> None:
        ridge = self.settings.ridge
        shared, own, levels, flat = (*self.ridges, _FLAT) if ridge is None else (ridge,) * 4
        system = np.column_stack([self.zz, self.zy])
        if self.d:
            prior = self.x_columns.prior(own, levels)
            for slot in range(self.slots):
                system -= self._solve_arm(slot, prior)
        precision = system[:, :-1] + self.z_columns.prior(shared, flat)
        solution, lower = _solve(precision, system[:, -1:], self.Q)
        self.beta[: self.k] = solution[:, 0]
        self.z_columns.bound[:] = _diagonal_bound(np.tril(lower), self.z_columns.centre)

    def _own_weights(self) -> np.ndarray:
        """Each slot's θ = u − Cβ."""
        return (self.u[: self.slots] - self.beta[: self.k] @ self.C[: self.slots])[:, : self.d]

    def mean_context(self) -> np.ndarray | None:
        return (self.x_columns.origin + self.x_columns.mean)[1:] if self.d else None

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        beta, theta = self.beta[: self.k], self._own_weights() if self.d else np.zeros((1, 1))
        level = self.state["origin"] + beta[0] - beta[1:] @ self.z_columns.origin[1:]
        levels = level + theta[:, 0] - theta[:, 1:] @ self.x_columns.origin[1:]
        return beta[1:].copy(), theta[:, 1:], levels

    def _restore(self, state: State) -> None:
        waiting = state.pop("waiting")
        super()._restore(state)
        self.z_columns.check_restored()
        self.x_columns.check_restored()
        unflushed = int(self.state["learned"]) - int(self.counts[_FLUSHED])
        room = PENDING - max(int(self.state["due"]) - int(self.state["learned"]), 0)
        expect(waiting.shape == (unflushed, len(self.z) + len(self.x) + 2), "the waiting rows")
        expect(unflushed <= room, "the next maintenance")
        expect(not self.d or np.isin(waiting[:, -1], np.arange(self.slots)).all(), "a slot")
        self.waiting = waiting


def first_layout(
    layout: ModelColumns, settings: Settings, sparse: bool
) -> tuple[ModelColumns, Settings, bool]:
    """The arguments of a new model. For sparse rows that are too wide to keep whole, it grows."""
    if not sparse or layout.features + layout.context <= MOST_COLUMNS:
        return layout, settings, False
    features, context = (min(width, LANES - 1) for width in layout[:2])
    return ModelColumns(features, context, layout.arms), settings, True


def _check_size(layout: ModelColumns, k: int, d: int, slots: int) -> None:
    widths = f"{layout.features:,} features and {layout.context:,} context columns"
    remedy = 'use FastLinUCB(method="kalman")'
    if layout.features + layout.context > MOST_COLUMNS:
        raise InputError(f"{widths} are over an exact model's {MOST_COLUMNS:,}; {remedy}")
    size = 12 * k * k + slots * d * (12 * d + 16 * k)
    check_bytes(size, f"an exact model of {widths} for {slots:,} arms", remedy)


def _diagonal(columns: np.ndarray) -> np.ndarray:
    """Where these diagonal entries are in a packed matrix."""
    return place_of.py_func(columns, columns)  # type: ignore[attr-defined]


def _solve(
    precision: np.ndarray, sides: np.ndarray, packed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return precision⁻¹ sides, and precision⁻¹ as a lower triangle, which also fills `packed`."""
    factor, failed = lapack.dpotrf(precision.T, clean=False)
    jitter = 1e-14
    while failed and jitter < 1e4:  # rounding has eaten the ridge of columns that are alike
        lifted = precision + np.diag(jitter * np.abs(precision.diagonal()))
        (factor, failed), jitter = lapack.dpotrf(lifted.T, clean=False), jitter * 100
    solution = lapack.dpotrs(factor, sides)[0]
    lower = lapack.dpotri(factor, overwrite_c=True)[0].T
    pack(lower, packed)
    return solution, lower


def _diagonal_bound(lower: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Weights b with xᵀMx ≤ Σbⱼ(xⱼ − centreⱼx₀)², by Gershgorin's circles on M's correlations."""
    mean_row = np.append(1.0, centre[1:])
    lower[:, 0] = lower @ mean_row + mean_row @ lower - lower.diagonal() * mean_row
    lower[0, 0] = lower[:, 0] @ mean_row
    roots = np.sqrt(np.abs(lower.diagonal())) + 1e-150
    np.abs(lower, out=lower)
    return roots * (lower @ (1 / roots) + (1 / roots) @ lower - roots)

"""The slow half of the exact model: Gram matrices, the prior, and inverses made afresh.

The kernels keep the inverses by rank-one steps. Each time the data have doubled, the
inverses are rebuilt from the Gram matrices, which wipes out rounding and lets the prior change.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from regretless.bandits.exact.columns import Columns
from regretless.bandits.exact.kernels import Exact, Sampled
from regretless.bandits.model import Layout, Model, Settings, check_bytes, grown, require
from regretless.bandits.normals import MOST_SAMPLES, normal_table
from regretless.compiled.vectors import LANES, aligned_zeros, padded
from regretless.core.errors import InputError
from regretless.rows.symmetric import pack, packed_size, place_of

_SIGNAL = 2.0  # at first, the columns are expected to explain this many times the noise
_LEVEL = 0.1  # and arms' intercepts to vary by this many times the noise
_FAITH = 1.0  # degrees of freedom behind these guesses
_FLAT = 1e-6  # the least ridge
_LONGEST_WAIT = 2**18  # rewards between two rebuilds
_PENDING = 512
_MOST_COLUMNS = 8192


class ExactModel(Model):
    """Ridges are kept for three groups: shared weights, arms' weights and arms' intercepts."""

    fields = (
        ("shared_size", "i8"),
        ("own_size", "i8"),
        ("samples", "i8"),
        ("waiting", "i8"),
        ("rebuild", "i8"),
        ("ridges", "f8", 3),
    )

    def __init__(self, layout: Layout, settings: Settings, samples: int = 0) -> None:
        super().__init__(layout, settings)
        self.k, self.d = layout.features + 1, (layout.context + 1) * layout.arms
        self.size, self.own_size = padded(self.k), padded(self.d)
        self.end = self.size + self.own_size
        self._check_room(1)
        self.state["shared_size"], self.state["own_size"] = self.size, self.own_size
        self.state["samples"] = samples
        self.arrays = Exact(
            self.record,
            aligned_zeros(self.size + packed_size(self.size)),
            aligned_zeros(0, self.own_size * (1 + self.k) + packed_size(self.own_size)),
            aligned_zeros(4, self.end),
            aligned_zeros(_PENDING + 2, self.end + LANES),  # the last two rows are scratch
        )
        if samples:
            self.arrays = Sampled._make([*self.arrays, normal_table(settings.seed)])
        parts = [slice(1, self.k), slice(self.size + 1, self.size + self.d)][: 1 + layout.arms]
        self.columns = Columns(self.arrays.frame, parts, settings.ridge is None)
        self.centre, self.variances = self.arrays.frame[2:]
        # Products with (z, x, reward): of z, and for each slot of x.
        self.gram = np.zeros((self.k, self.end + 1))
        self.own_grams = np.zeros((0, self.d, self.end + 1))
        self.state["ridges"] = self._guesses()
        self._rebuild()

    def _check_room(self, slots: int) -> None:
        size = 8 * (self.end + self.size) * self.size + 12 * slots * self.end * self.own_size
        widths = f"{self.k - 1:,} features and {max(self.d - 1, 0):,} context columns"
        remedy = 'use FastLinUCB(method="kalman")'
        if self.k + self.d > _MOST_COLUMNS + 2:
            raise InputError(f"{widths} are over an exact model's {_MOST_COLUMNS:,}; {remedy}")
        check_bytes(size, f"an exact model of {widths} for {slots:,} arms", remedy)

    def reserve(self, slots: int) -> None:
        if self.d and slots > len(self.own_grams):
            self._check_room(slots)
            old, own = len(self.own_grams), self.arrays.own
            room = slots if old == 0 else max(slots, old + old // 4)
            self.arrays = self.arrays._replace(own=grown(own, aligned_zeros(room, own.shape[1])))
            self.own_grams = grown(self.own_grams, np.zeros((room, self.d, self.end + 1)))
        if self.d and slots > self.slots:
            self._solve_arm(self.slots, self._own_prior())
            self.arrays.own[self.slots + 1 : slots] = self.arrays.own[self.slots]
        super().reserve(slots)

    def release(self, slot: int) -> None:
        """What the arm taught the shared weights stays with them."""
        self._flush()
        prior = self._own_prior()
        explained = self._solve_arm(slot, prior)
        self.gram[:, : self.k] -= explained[:, :-1]
        self.gram[:, -1] -= explained[:, -1]
        self.own_grams[slot] = 0
        self._solve_arm(slot, prior)

    def widen(self, features: np.ndarray, contexts: np.ndarray) -> None:
        fresh, outgrown = self.columns.widen(features, 1)
        own_fresh, own_outgrown = self.columns.widen(contexts, self.size + 1)
        if outgrown or own_outgrown:
            self._flush()
            self._rebuild()
            return
        # A column that never varied is bound to no other, so its prior variance is all it needs.
        ridges, scale = self.state["ridges"], self.columns.scale
        self.variances[fresh] = 1 / (ridges[0] * scale[fresh] ** 2)
        self.variances[own_fresh] = 1 / (ridges[1] * scale[own_fresh] ** 2)
        self.arrays.shared[_diagonal(fresh, self.size)] = self.variances[fresh]
        places = _diagonal(own_fresh - self.size, self.own_size)
        self.arrays.own[:, places] = self.variances[own_fresh]

    def tend(self, keep: float) -> int:
        self._flush()
        state = self.state
        if keep < 1 or state["learned"] >= state["rebuild"]:
            if self.settings.ridge is None and state["weight"] >= keep * 4 and state["noise"] > 0:
                self._tune()
            self.columns.settle(keep)
            if keep < 1:
                self.gram *= keep
                self.own_grams *= keep
            if state["learned"]:
                self._rebuild()
            wait = min(max(8, state["weight"]), _LONGEST_WAIT)
            state["rebuild"] = state["learned"] + int(wait)
        return min(_PENDING, int(state["rebuild"] - state["learned"]))

    def _flush(self) -> None:
        rows = self.arrays.pending[: self.state["waiting"]]
        if not len(rows):
            return
        self.state["waiting"] = 0
        self.columns.absorb(rows[:, : self.end])
        if not self.d:
            whole = rows[:, : self.end + 1]  # a product with itself takes half the work
            self.gram += (whole.T @ whole)[: self.k]
        else:
            self.gram += rows[:, : self.k].T @ rows[:, : self.end + 1]
            rows = rows[np.argsort(rows[:, self.end + 1], kind="stable")]
            slots, starts = np.unique(rows[:, self.end + 1].astype(int), return_index=True)
            for slot, part in zip(slots, np.split(rows, starts[1:]), strict=True):
                self.own_grams[slot] += (
                    part[:, self.size :][:, : self.d].T @ part[:, : self.end + 1]
                )

    def _guesses(self) -> np.ndarray:
        return np.array([max(self.k - 1, 1) / _SIGNAL, max(self.d - 1, 1) / _SIGNAL, 1 / _LEVEL])

    def _tune(self) -> None:
        """One step of MacKay's (1992) search for the ridges that make the rewards likeliest."""
        ridges, scale, mean = self.state["ridges"], self.columns.scale, self.columns.mean
        freedom, energy = np.zeros(3), np.zeros(3)
        shared, own = self.arrays.shared, self.arrays.own[: self.slots]

        def measure(
            group: int, weights: np.ndarray, variances: np.ndarray, units: np.ndarray
        ) -> None:
            freedom[group] = ((units > 0) - ridges[group] * variances * units**2).sum()
            energy[group] = ((weights * units) ** 2).sum() / self.state["noise"]

        measure(
            0, shared[: self.k], shared[_diagonal(np.arange(self.k), self.size)], scale[: self.k]
        )
        if len(own):
            weights, part = self._own_weights(), slice(self.size, self.size + self.d)
            variances = own[:, _diagonal(np.arange(self.d), self.own_size)]
            measure(1, weights, variances, scale[part])
            # An intercept is learned as if from its arm's mean reward alone.
            pulls = self.own_grams[: self.slots, 0, self.size]
            measure(2, weights @ mean[part], 1 / (pulls + ridges[2]), np.ones(1))
        ridges[:] = np.maximum(
            (np.maximum(freedom, 0) + _FAITH) / (energy + _FAITH / self._guesses()), _FLAT
        )

    def _set_prior(self) -> None:
        """Scaled weights are independent of each other, and of the value at the mean row.

        This serves as the arms' bound on their variance; the shared part's is then tightened.
        """
        if self.settings.ridge is not None:
            self.variances[:] = 1 / self.settings.ridge
            return
        ridges, scale = self.state["ridges"], self.columns.scale
        self.centre[:] = self.columns.mean
        self.variances[:] = 1 / np.where(scale > 0, scale**2, 1.0)
        self.variances[: self.size] /= ridges[0]
        self.variances[self.size :] /= ridges[1]
        self.centre[0], self.variances[0] = 0.0, 1 / _FLAT
        if self.d:
            self.centre[self.size], self.variances[self.size] = 0.0, 1 / ridges[2]

    def _prior(self, start: int, width: int) -> np.ndarray:
        """Its precision."""
        centre, variances = self.centre[start:][:width].copy(), self.variances[start:][:width]
        centre[0] = 1.0
        return np.outer(centre, centre / variances[0]) + np.diag(np.append(0, 1 / variances[1:]))

    def _own_prior(self) -> np.ndarray:
        return self._prior(self.size, self.d)

    def _solve_arm(self, slot: int, prior: np.ndarray) -> np.ndarray:
        """Set the arm's u, P and C. Return the part of zᵀ(z, reward) that the arm explains."""
        gram, own = self.own_grams[slot], self.arrays.own[slot]
        sides = np.column_stack([gram[:, : self.k], gram[:, -1]])
        precision = gram[:, self.size : self.size + self.d] + prior
        solution = _solve(precision, sides, own[self.own_size :])[0]
        own[: self.d] = solution[:, -1]
        own[-self.k * self.own_size :].reshape(self.k, -1)[:, : self.d] = solution[:, :-1].T
        return sides[:, :-1].T @ solution

    def _rebuild(self) -> None:
        self._set_prior()
        system = np.column_stack([self.gram[:, : self.k], self.gram[:, -1]])
        if self.d:
            prior = self._own_prior()
            for slot in range(self.slots):
                system -= self._solve_arm(slot, prior)
        precision = system[:, :-1] + self._prior(0, self.k)
        shared = self.arrays.shared
        solution, lower = _solve(precision, system[:, -1:], shared[self.size :])
        shared[: self.k] = solution[:, 0]
        self.variances[: self.k] = _diagonal_bound(np.tril(lower), self.centre[: self.k])

    def _own_weights(self) -> np.ndarray:
        own = self.arrays.own[: self.slots]
        couplings = own[:, -self.k * self.own_size :].reshape(len(own), self.k, self.own_size)
        return (own[:, : self.own_size] - self.arrays.shared[: self.k] @ couplings)[:, : self.d]

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        origin, shared = self.columns.origin, self.arrays.shared[: self.k].copy()
        own = self._own_weights() if self.d else np.zeros((1, 1))
        level = self.state["origin"] + shared[0] - shared[1:] @ origin[1 : self.k]
        levels = level + own[:, 0] - own[:, 1:] @ origin[self.size + 1 : self.size + self.d]
        return shared[1:], own[:, 1:], levels

    def tensors(self) -> dict[str, np.ndarray]:
        arrays = self.arrays
        return {
            "shared": arrays.shared,
            "own": arrays.own[: self.slots],
            "frame": arrays.frame,
            "pending": arrays.pending[: max(self.state["waiting"], 0)],
            "columns": self.columns.table,
            "gram": self.gram,
            "own_grams": self.own_grams[: self.slots],
        }

    def restore(self, saved: dict) -> None:
        samples, fresh = self.state["samples"], self.arrays.frame[:2].copy()
        super().restore(saved)
        self.columns.check_restored(*fresh)
        state = self.state
        require((state["shared_size"], state["own_size"]) == (self.size, self.own_size))
        require(state["samples"] == samples <= MOST_SAMPLES and state["waiting"] >= 0)
        require(state["waiting"] + max(int(state["due"]) - int(state["learned"]), 0) <= _PENDING)
        slots = self.arrays.pending[: state["waiting"], self.end + 1]
        require(not self.d or ((slots >= 0) & (slots < self.slots)).all())


def _diagonal(columns: np.ndarray, size: int) -> np.ndarray:
    """Where these diagonal entries are, in an array of `size` weights and then their matrix."""
    return size + place_of.py_func(columns, columns)  # type: ignore[attr-defined]


def _solve(precision: np.ndarray, sides: np.ndarray, inverse: np.ndarray) -> tuple[Any, Any]:
    """Return precision⁻¹ sides, and the lower triangle of precision⁻¹. Pack it in `inverse`."""
    factor, failed = lapack.dpotrf(precision.T, clean=False)
    jitter = 1e-14
    while failed and jitter < 1e4:  # rounding has eaten the ridge of columns that are alike
        lifted = precision + np.diag(jitter * np.abs(precision.diagonal()))
        (factor, failed), jitter = lapack.dpotrf(lifted.T, clean=False), jitter * 100
    solution = lapack.dpotrs(factor, sides)[0]
    lower = lapack.dpotri(factor, overwrite_c=True)[0].T
    pack(lower, inverse)
    return solution, lower


def _diagonal_bound(lower: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Weights b with xᵀMx ≤ Σbⱼ(xⱼ − centreⱼx₀)², by Gershgorin's circles on M's correlations."""
    mean_row = np.append(1.0, centre[1:])
    lower[:, 0] = lower @ mean_row + mean_row @ lower - lower.diagonal() * mean_row
    lower[0, 0] = lower[:, 0] @ mean_row
    roots = np.sqrt(np.abs(lower.diagonal())) + 1e-150
    np.abs(lower, out=lower)
    return roots * (lower @ (1 / roots) + (1 / roots) @ lower - roots)

"""The equations A θ = b of a batch's TD fixed point, as a product, a matrix or a sample.

    A = Σ zₜ (φₜ − γ φ′ₜ)ᵀ      b = Σ zₜ rₜ      zₜ = ρₜ (φₜ + γλ zₜ₋₁)

φ′ is 0 after termination, and z starts afresh with each episode. For action values θ has a block
of weights per action: φ fills the block of the action taken, and φ′ those of the policy's choices.
"""

from typing import Any

import numpy as np
from scipy import sparse

from regretless.kernel import kernel
from regretless.rows import Dense, Rows, add_scaled, as_matrix, dot, entry, length, sum_rows
from regretless.rows.outer import add_outer, blocks
from regretless.rows.products import row_cost
from regretless.threads import spread
from regretless.transitions import Transitions


class Equations:
    """The system for state values; or for action values, given a `policy` for the next states.

    `policy` is each row's next action as a code, or a rows × actions table of probabilities.
    `trace` is z as it stood before the first row, if that row carries on an episode.
    """

    def __init__(
        self,
        data: Transitions,
        discount: float,
        *,
        trace_decay: float = 0.0,
        trace: np.ndarray | None = None,
        policy: np.ndarray | None = None,
    ) -> None:
        self.data, self.discount, self.trace_decay = data, discount, trace_decay
        count = len(data)
        self.carry = np.where(data.terminated, 0.0, discount)[None]
        if policy is None or data.action_codes is None:
            self.actions = np.zeros(count, np.int32)
            self.choices = self.actions[None]
            self.shape = (1, data.width)
            self.ratios = np.ones(count) if data.ratios is None else data.ratios
        else:
            # The action is given, so its value needs no importance ratio.
            self.actions, self.ratios = data.action_codes, np.ones(count)
            self.shape = (len(data.action_labels), data.width)
            if policy.ndim == 1:
                self.choices = policy[None].copy()
            else:
                self.choices = np.arange(self.shape[0], dtype=np.int32)[:, None].repeat(count, 1)
                self.carry = np.ascontiguousarray(self.carry * policy.T)
        self.size = self.shape[0] * self.shape[1]
        self._first_trace = np.zeros(data.width) if trace is None else trace.astype(np.float64)
        self.last_trace = self._first_trace
        self._matrix: np.ndarray | None = None
        self.fades = np.zeros(0)
        if trace_decay:
            self.fades = discount * trace_decay * data.follows
            self.fades[0] = discount * trace_decay

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """b, and the sum of squares of each column."""
        rewards, earlier = self._traced(self.data.rewards)

        def part(first: int, last: int) -> np.ndarray:
            out = np.zeros((2, *self.shape))
            _moments(self.data.rows, self.actions, rewards, first, last, out)
            return out

        target, squares = self._summed(part)
        return target.ravel() + earlier, squares.ravel()

    def product(self, weights: np.ndarray) -> np.ndarray:
        """A θ. Without traces, it takes one pass over the rows."""
        data, table = self.data, weights.reshape(self.shape)
        changes = np.empty(len(data) if self.trace_decay else 0)
        steps = (data.rows, data.next_rows, self.actions, self.choices, self.carry, self.ratios)

        def part(first: int, last: int) -> np.ndarray:
            out = np.zeros(self.shape)
            _product(*steps, table, first, last, changes, out)
            return out

        total = self._summed(part)
        if not self.trace_decay:
            return total.ravel()
        changes, earlier = self._traced(changes)
        return sum_rows(data.rows, changes) + earlier

    def value_norms(self, *weights: np.ndarray) -> np.ndarray:
        """‖Φ θ‖ for each θ, in one pass."""
        tables = np.reshape(weights, (-1, *self.shape))

        def part(first: int, last: int) -> np.ndarray:
            return _squared_values(self.data.rows, self.actions, tables, first, last)

        return np.sqrt(self._summed(part))

    def matrix(self) -> np.ndarray:
        """A as an array, which `switch` keeps up to date."""
        if self._matrix is None:
            self._matrix = self.add_to(np.zeros((self.size, self.size)))
        return self._matrix

    def add_to(self, sums: np.ndarray) -> np.ndarray:
        """sums += A."""
        return self._add_rows(sums, np.arange(len(self.data)), self.fades)

    def sample(self, picks: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """Roughly the part of A that the rows `picks` make, and their columns' sums of squares."""
        squares = np.zeros((2, *self.shape))
        _sampled_moments(self.data.rows, self.actions, self.ratios, picks, squares)
        # Scattered rows have no traces. This shorter discount has nearly their effect.
        shortening = (1 - self.trace_decay) / max(1e-9, 1 - self.discount * self.trace_decay)
        sums: np.ndarray = np.zeros((self.size, self.size), dtype)
        return self._add_rows(sums, picks, np.zeros(0), shortening), squares[1].ravel()

    def sparse_matrix(self, most: int) -> Any:
        """A without traces as a SciPy matrix, or None if it has over `most` entries."""
        data, total = self.data, sparse.csr_array((self.size, self.size))
        rows, next_rows = as_matrix(data.rows), as_matrix(data.next_rows)
        stride = max(1, int(most // (2 * len(self.choices) * row_cost(data.rows) ** 2 + 1)))
        for first in range(0, len(data), stride):
            part = slice(first, first + stride)
            x = change = self._placed(rows[part], self.actions[part])
            for choices, carry in zip(self.choices, self.carry, strict=True):
                change = change - self._placed(next_rows[part], choices[part]) * carry[part, None]
            total = total + (x * self.ratios[part, None]).T @ change
            if total.nnz > most:
                return None
        return total

    def switch(self, policy: np.ndarray) -> None:
        """Take other next actions, at a cost in proportion to the rows that change."""
        if self._matrix is not None:
            out, data = self._matrix.reshape(*self.shape, *self.shape), self.data
            terms = (out, data.rows, data.next_rows, self.carry[0], self.actions)
            changed = np.flatnonzero(policy != self.choices[0])
            add_outer(*terms, self.choices[0], changed)
            add_outer(*terms, policy, changed, -1.0)
        self.choices[0] = policy

    def _add_rows(
        self, sums: np.ndarray, picks: np.ndarray, fades: np.ndarray, shortening: float = 1.0
    ) -> np.ndarray:
        data, out = self.data, sums.reshape(*self.shape, *self.shape)
        if self.shape[0] == 1 and (len(fades) or isinstance(data.rows, Dense)):
            self._add_blocks(out[0, :, 0], picks, -shortening * self.carry.sum(axis=0), fades)
        else:
            add_outer(out, data.rows, data.rows, self.ratios, self.actions, self.actions, picks)
            for choices, carry in zip(self.choices, self.carry, strict=True):
                terms = (self._weighted(carry), self.actions, choices, picks, -shortening)
                add_outer(out, data.rows, data.next_rows, *terms)
        return sums

    def _add_blocks(
        self, out: np.ndarray, picks: np.ndarray, carry: np.ndarray, fades: np.ndarray
    ) -> None:
        """With one block of weights, A is a single matrix product: traces by changes."""
        data, trace = self.data, self._first_trace.copy()
        parts = list(blocks(len(picks), data.width))
        buffers = np.empty((2, parts[0].stop, data.width), out.dtype)
        for part in parts:
            traces, changes = buffers[:, : part.stop - part.start]
            steps = (data.rows, data.next_rows, carry, self.ratios, fades)
            _fill(*steps, picks[part], trace, traces, changes)
            if isinstance(data.rows, Dense):
                out += traces.T @ changes
            else:
                out += (sparse.csr_array(changes).T @ traces).T
        self.last_trace = trace

    def _traced(self, amounts: np.ndarray) -> tuple[np.ndarray, Any]:
        """Rewrite Σ zₜ amountsₜ as Σ φₜ scalesₜ + earlier; return those two."""
        if not self.trace_decay:
            return self._weighted(amounts), 0.0
        scales = _discount_backwards(amounts, self.ratios, self.fades)
        return scales, self.fades[0] * scales[0] * self._first_trace

    def _weighted(self, amounts: np.ndarray) -> np.ndarray:
        return amounts * self.ratios if self.ratios is self.data.ratios else amounts

    def _summed(self, part: Any) -> np.ndarray:
        total, *others = spread(part, len(self.data), cost=3 * row_cost(self.data.rows))
        for other in others:
            total += other
        return total

    def _placed(self, matrix: Any, actions: np.ndarray) -> Any:
        """Move each sparse row into its action's block."""
        shifts = np.repeat(actions.astype(np.int64) * self.shape[1], np.diff(matrix.indptr))
        parts = (matrix.data.astype(np.float64), matrix.indices + shifts, matrix.indptr)
        return sparse.csr_array(parts, shape=(len(actions), self.size))


@kernel
def _moments(
    rows: Rows, actions: np.ndarray, scales: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    for i in range(first, last):
        sums, squares, scale = out[0, actions[i]], out[1, actions[i]], scales[i]
        for k in range(length(rows, i)):
            j, value = entry(rows, i, k)
            sums[j] += scale * value
            squares[j] += np.float64(value) * value


@kernel
def _sampled_moments(
    rows: Rows, actions: np.ndarray, scales: np.ndarray, picks: np.ndarray, out: np.ndarray
) -> None:
    for i in picks:
        _moments(rows, actions, scales, i, i + 1, out)


@kernel
def _product(
    rows: Rows,
    next_rows: Rows,
    actions: np.ndarray,
    choices: np.ndarray,
    carry: np.ndarray,
    ratios: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    changes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each (φ − γφ′)ᵀθ to `changes`; or if that is empty, add its share of A θ to `out`."""
    for i in range(first, last):
        change = dot(rows, i, weights[actions[i]])
        for m in range(len(choices)):
            if carry[m, i] != 0:
                change -= carry[m, i] * dot(next_rows, i, weights[choices[m, i]])
        if len(changes):
            changes[i] = change
        else:
            add_scaled(rows, i, ratios[i] * change, out[actions[i]])


@kernel
def _squared_values(
    rows: Rows, actions: np.ndarray, tables: np.ndarray, first: int, last: int
) -> np.ndarray:
    totals = np.zeros(len(tables))
    for i in range(first, last):
        for m in range(len(tables)):
            totals[m] += dot(rows, i, tables[m, actions[i]]) ** 2
    return totals


@kernel
def _discount_backwards(amounts: np.ndarray, ratios: np.ndarray, fades: np.ndarray) -> np.ndarray:
    scales, later = np.empty(len(amounts)), 0.0
    for i in range(len(amounts) - 1, -1, -1):
        scales[i] = ratios[i] * (amounts[i] + later)
        later = fades[i] * scales[i]
    return scales


@kernel
def _fill(
    rows: Rows,
    next_rows: Rows,
    carry: np.ndarray,
    ratios: np.ndarray,
    fades: np.ndarray,
    picks: np.ndarray,
    trace: np.ndarray,
    traces: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Write z and φ + carry φ′ for the rows `picks`, and leave the last z in `trace`."""
    for place, i in enumerate(picks):
        z, change, ratio = traces[place], changes[place], ratios[i]
        change[:] = 0
        add_scaled(rows, i, 1.0, change)
        if len(fades):
            fade = fades[i]
            for j in range(len(z)):
                trace[j] = ratio * (fade * trace[j] + change[j])
                z[j] = trace[j] if abs(trace[j]) > 1e-280 else 0.0  # denormals are slow
                trace[j] = z[j]
        else:
            for j in range(len(z)):
                z[j] = ratio * change[j]
        add_scaled(next_rows, i, carry[i], change)

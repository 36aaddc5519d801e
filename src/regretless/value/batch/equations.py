"""The equations A θ = b of a batch's TD fixed point, as a product, a matrix or a sample.

    A = Σ zₜ (φₜ − γ φ′ₜ)ᵀ      b = Σ zₜ rₜ      zₜ = ρₜ (φₜ + γλ zₜ₋₁)

φ′ is 0 after termination, and z starts afresh with each episode. For action values θ has a block
of weights per action: φ fills the block of the action taken, and φ′ those of the policy's choices.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from regretless.compiled.vectors import aligned_zeros
from regretless.parallel.threads import summed
from regretless.rows import Dense, as_matrix, sum_rows
from regretless.rows.outer import add_outer, blocks
from regretless.rows.products import row_cost
from regretless.rows.transitions import Transitions
from regretless.value.batch import passes
from regretless.value.batch.dense_sums import dense_sums


class BellmanEquations:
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
        self._policy = None if data.action_codes is None else policy
        self.shape = (1 if self._policy is None else len(data.action_labels), data.width)
        self.actions = np.zeros(len(data), np.int32)
        self.choices = self.actions[None]
        if policy is not None and data.action_codes is not None:
            self.actions, self.choices = data.action_codes, policy[None].copy()
            if policy.ndim == 2:
                self.choices = np.arange(self.shape[0], dtype=np.int32)[:, None].repeat(
                    len(data), 1
                )
        # Where the action is given, its value needs no importance ratio.
        self._off_policy = policy is None and data.ratios is not None
        self.size = self.shape[0] * self.shape[1]
        self._first_trace = np.zeros(data.width) if trace is None else trace.astype(np.float64)
        self.last_trace = self._first_trace
        self._matrix: np.ndarray | None = None
        self.fades = np.zeros(0)
        if trace_decay:
            self.fades = discount * trace_decay * data.follows
            self.fades[0] = discount * trace_decay

    @cached_property
    def carry(self) -> np.ndarray:
        """How much each of `choices` counts: γ times its probability, or 0 after termination."""
        carry = float(self.discount) * ~self.data.terminated[None]
        if self._policy is None or self._policy.ndim == 1:
            return carry
        return np.ascontiguousarray(carry * self._policy.T)

    @cached_property
    def ratios(self) -> np.ndarray:
        given = self.data.ratios
        return given if self._off_policy and given is not None else np.ones(len(self.data))

    def moments(self, *, with_matrix: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """b, and the sum of squares of each column. Say if `matrix` will be wanted too."""
        plain = self._policy is None and not self._off_policy and not self.trace_decay
        if with_matrix and plain and isinstance(self.data.rows, Dense):
            self._matrix, target, squares = dense_sums(self.data, self.discount)
            return target, squares
        rewards, earlier = self._traced(self.data.rewards)

        def part(first: int, last: int) -> np.ndarray:
            out = np.zeros((2, *self.shape))
            passes.moments(self.data.rows, self.actions, rewards, first, last, out)
            return out

        target, squares = self._summed(part)
        return target.ravel() + earlier, squares.ravel()

    def product(self, weights: np.ndarray) -> np.ndarray:
        """A θ. Without traces, it takes one pass over the rows."""
        data, table = self.data, aligned_zeros(*self.shape)
        table[:] = weights.reshape(self.shape)
        changes = np.empty(len(data) if self.trace_decay else 0)
        steps = (data.rows, data.next_rows, self.actions, self.choices, self.carry, self.ratios)

        def part(first: int, last: int) -> np.ndarray:
            out = aligned_zeros(*self.shape)
            passes.product(*steps, table, first, last, changes, out)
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
            return passes.squared_values(self.data.rows, self.actions, tables, first, last)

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
        passes.sampled_moments(self.data.rows, self.actions, self.ratios, picks, squares)
        # Scattered rows have no traces. This shorter discount has nearly their effect.
        shortening = (1 - self.trace_decay) / max(1e-9, 1 - self.discount * self.trace_decay)
        sums: np.ndarray = np.zeros((self.size, self.size), dtype)
        return self._add_rows(sums, picks, np.zeros(0), shortening), squares[1].ravel()

    def sparse_matrix(self, most: int) -> sparse.csr_array | None:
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
            terms = (data.rows, data.next_rows, self.carry[0], self.actions)
            changed, (count, width) = (policy != self.choices[0]).nonzero()[0], self.shape
            if isinstance(data.rows, Dense) and len(changed) > 50 * count**3:
                # Summed by old and new action, one product serves for leaving and for entering.
                moved = np.zeros((count, width, count, count, width))
                switches = self.choices[0] * np.int32(count) + policy
                add_outer(moved.reshape(count, width, -1, width), *terms, switches, changed)
                out += moved.sum(axis=3) - moved.sum(axis=2)
            else:
                add_outer(out, *terms, self.choices[0], changed)
                add_outer(out, *terms, policy, changed, -1.0)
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
            passes.fill(*steps, picks[part], trace, traces, changes)
            if isinstance(data.rows, Dense):
                out += traces.T @ changes
            else:
                out += (sparse.csr_array(changes).T @ traces).T
        self.last_trace = trace

    def _traced(self, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Rewrite Σ zₜ amountsₜ as Σ φₜ scalesₜ + earlier; return those two."""
        if not self.trace_decay:
            return self._weighted(amounts), 0.0
        scales = passes.discount_backwards(amounts, self.ratios, self.fades)
        return scales, self.fades[0] * scales[0] * self._first_trace

    def _weighted(self, amounts: np.ndarray) -> np.ndarray:
        return amounts * self.ratios if self._off_policy else amounts

    def _summed(self, part: Callable[[int, int], np.ndarray]) -> np.ndarray:
        return summed(part, len(self.data), cost=3 * row_cost(self.data.rows))

    def _placed(self, matrix: sparse.csr_array, actions: np.ndarray) -> sparse.csr_array:
        """Move each sparse row into its action's block."""
        shifts = np.repeat(actions.astype(np.int64) * self.shape[1], np.diff(matrix.indptr))
        parts = (matrix.data.astype(np.float64), matrix.indices + shifts, matrix.indptr)
        return sparse.csr_array(parts, shape=(len(actions), self.size))

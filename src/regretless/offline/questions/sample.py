"""A few thousand of a log's rows, on which a policy is described."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from regretless.features.table.coding import Coding
from regretless.offline.data.batch import Batch, Column
from regretless.offline.prepared import PreparedLog
from regretless.offline.questions.scores import row_weights
from regretless.policies import Policy

SAMPLE = 5_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in random order. With sampling weights, they were drawn in proportion to those."""

    coding: Coding
    values: np.ndarray  # columns × rows; see `Coding`
    positions: np.ndarray  # in the episode
    actions: np.ndarray
    rewards: np.ndarray
    allowed: np.ndarray | None
    columns: dict[Column[np.ndarray], np.ndarray]  # those that were asked for

    @classmethod
    def of(cls, log: PreparedLog, columns: list[Column[np.ndarray]]) -> Self:
        share, seed = min(1.0, SAMPLE / log.pilot.total.rows), log.options.seed
        parts = log.pilot.each(
            _sampled, log.state.values, columns, share, seed, log.head.weights is not None
        )
        joined = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
        order = np.random.default_rng(seed).permutation(len(joined[0]))
        values, positions, actions, rewards, allowed, *asked = (array[order] for array in joined)
        return cls(
            log.state.view.coding,
            np.ascontiguousarray(values.T),
            positions,
            actions,
            rewards,
            allowed if allowed.ndim == 2 else None,
            dict(zip(columns, asked, strict=True)),
        )

    def __len__(self) -> int:
        return len(self.actions)

    def decisions(
        self, policy: Policy, values: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """A policy's probabilities for these `values`, with the offers of those `rows`."""
        allowed = None if self.allowed is None else self.allowed[rows]
        return policy._of_frame(self._frame(values), allowed)

    def _frame(self, values: np.ndarray) -> pl.DataFrame:
        """Undo the coding. A label that has no code of its own becomes a missing one."""
        coding, count = self.coding, len(self.coding.numbers)
        numbers = values[:count] * coding.units[:, None] + coding.centres[:, None]
        for own, coded, centre, unit in zip(
            numbers, values, coding.centres, coding.units, strict=False
        ):
            # A 5 must not come back as 4.9999999, which is on the other side of a tree's threshold.
            short = own.round(4 - int(np.log10(unit)))
            np.copyto(own, short, where=((short - centre) / unit).astype(np.float32) == coded)
        columns = [
            pl.Series(name, column, nan_to_null=True)
            for name, column in zip(coding.numbers, numbers, strict=True)
        ]
        for name, levels, codes in zip(coding.labels, coding.levels, values[count:], strict=True):
            places = np.where(codes < 0, len(levels), codes).clip(max=len(levels)).astype(int)
            columns.append(pl.Series(name, [*levels, None], pl.String).gather(places))
        return pl.DataFrame(columns) if columns else pl.DataFrame(height=values.shape[1])


def _sampled(
    batch: Batch,
    values: Column[np.ndarray],
    columns: list[Column[np.ndarray]],
    share: float,
    seed: int,
    is_weighted: bool,
) -> list[np.ndarray]:
    rng, steps = np.random.default_rng([seed, batch.fold]), batch.steps
    weights = row_weights(batch, is_weighted)
    chances = weights / weights.sum() if is_weighted and weights.any() else None
    rows = rng.choice(len(batch), max(1, round(share * len(batch))), chances is not None, chances)
    allowed = np.zeros(len(batch), bool) if batch.allowed is None else batch.allowed
    own = batch[values].T, steps.position, steps.actions, steps.rewards, allowed
    return [array[rows] for array in (*own, *(batch[column] for column in columns))]

"""A log as batches in five folds, wherever they are held."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np

from regretless.offline.data.batch import Batch, Column
from regretless.offline.data.tally import Tally
from regretless.parallel.memory import current_limits
from regretless.parallel.shards import Held, Pool, Shards

Summary = tuple[int, Tally] | None  # of a batch: its fold and tally, unless it has no rows


class Folds(Shards[Batch]):
    """A batch's group is its fold. `total` is the tally of them all."""

    def __init__(
        self, pool: Pool | None, batches: Sequence[Batch | Held], summaries: Sequence[Summary]
    ) -> None:
        present = [(batch, *pair) for batch, pair in zip(batches, summaries, strict=True) if pair]
        super().__init__(pool, [batch for batch, _, _ in present], [k for _, k, _ in present])
        self.tallies = [tally for _, _, tally in present]
        self.numbers = sorted(set(self.groups))  # of the folds that have rows
        if present:
            self.total = Tally.combined(self.tallies)

    def changed(self, change: Callable[[Batch], Batch]) -> "Folds":
        """Other batches, made from these and held in the same way."""
        return Folds(self.pool, *self.stored(partial(_summarised, change), range(len(self))))

    def pilot(self) -> "Folds":
        """A random sample of each fold that is small enough to be resident; or all of a small log.

        Features and flexible models are fitted on it.
        """
        rows = current_limits().pilot_rows
        if len(self) == len(self.numbers) and self.total.rows <= 1.2 * rows * len(self):
            return self
        firsts = [self.groups.index(fold) for fold in self.numbers]
        return Folds(self.pool, *self.stored(partial(_summarised, partial(_head, rows)), firsts))

    def keep(self, columns: Sequence[Column]) -> Self:
        """Store these columns and drop the table, so that no later pass works them out again."""
        if self.pool is not None:
            self.shards = self.stored(partial(_keeping, columns), range(len(self)))[0]
        return self

    def starts_without(self, fold: int) -> float:
        return sum(t.starts for k, t in zip(self.groups, self.tallies, strict=True) if k != fold)


def summary(batch: Batch) -> Summary:
    return (batch.fold, Tally.of(batch.steps)) if len(batch) else None


def _summarised(change: Callable[[Batch], Batch], batch: Batch) -> tuple[Batch, Summary]:
    changed = change(batch)
    return changed, summary(changed)


def _head(rows: int, batch: Batch) -> Batch:
    return batch.take(np.flatnonzero(batch.units.bounds[:-1] < rows))


def _keeping(columns: Sequence[Column], batch: Batch) -> tuple[Batch, None]:
    return batch.keeping(columns), None

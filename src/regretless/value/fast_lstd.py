"""fLSTD-SA (Prashanth, Korda and Munos 2014): LSTD's answer by TD(0) on rows drawn at random."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.seeds import seed_or_fresh
from regretless.core.storage import Fits, stored
from regretless.rows.ops import draw
from regretless.rows.transitions import Transitions
from regretless.value import td
from regretless.value.history import History
from regretless.value.linear import LinearValues
from regretless.value.online import Online


@stored("value.FastLSTD")
@dataclass(kw_only=True, eq=False)
class FastLSTD(Online):
    """θ += α δᵢ φᵢ, with i uniform on the batch. It can diverge if the rows are off-policy.

    steps: how many rows `fit` draws; by default as many as `tol` takes.
    replays: how many rows `partial_fit` draws for each new one, from all that it has been given.
    average: as in `TD`. None is the paper's plain form, and "all" its averaged one.
    """

    tol: float = 1e-2
    steps: int | None = None
    replays: int = 4
    average: str | None = "recent"

    _PACE = td.PACE
    _sweep = staticmethod(td.sweep)
    update = LinearValues.update  # the row has to be kept, so there is no shorter way

    def partial_fit(self, data: Transitions) -> Self:
        """Keep `data` and draw from all rows so far. Rows given to `fit` are not among them."""
        self._admit(data)
        replays, earlier = check_count("replays", self.replays, least=1), self._history.count
        self._history.add(data, actions=False)
        pool = self._steps(self._history.transitions())
        counts = np.arange(earlier + 1, self._history.count + 1).repeat(replays)
        self._run(pool, _draws(seed_or_fresh(self.seed), self.steps_, counts))
        return self

    def _check_options(self) -> None:
        super()._check_options()
        self.replays = check_count("replays", self.replays, least=1)
        if self.steps is not None:
            self.steps = check_count("steps", self.steps, least=1)
            if self.passes is not None:
                raise InputError("steps and passes both say how long to run; give one of them")

    def _check_loaded(self, fits: Fits) -> None:
        super()._check_loaded(fits)
        fits(self.replays < 2**31 and not self._pace["trace_decay"], "a setting")
        if len(self._gains):
            fits(
                type(self._history) is History and self._history.width == len(self._gains), "a row"
            )

    def _start(self, data: Transitions) -> None:
        super()._start(data)
        self._history = History(data.width)

    def _settings(self, data: Transitions) -> dict[str, float]:
        # Independent draws leave no bias for a shrinking step to remove, if the mean is taken.
        return {"first": 0.25, "c": data.width * (1 if self.average is None else 30)}

    def _vectors(self) -> int:
        return 2

    def _mixture(self) -> np.ndarray:
        return self._averaged()

    def _wanted_steps(self, data: Transitions) -> int | None:
        return self.steps or super()._wanted_steps(data)

    def _order(self, count: int, first: int, last: int) -> np.ndarray:
        return _draws(seed_or_fresh(self.seed), first, np.full(last - first, count))


@kernel
def _draws(seed: int, first_turn: int, counts: np.ndarray) -> np.ndarray:
    order = np.empty(len(counts), np.int64)
    for place in range(len(counts)):
        order[place] = draw(seed, first_turn + place, counts[place])
    return order

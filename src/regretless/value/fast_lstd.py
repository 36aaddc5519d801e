"""fLSTD-SA (Prashanth, Korda and Munos 2014): LSTD's answer by TD(0) on rows drawn at random."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.checks import check_count, optional
from regretless.core.errors import InputError
from regretless.core.schema import Field, State, expect
from regretless.core.storage import stored
from regretless.rows.ops import draw
from regretless.rows.transitions import TransitionArrays, Transitions
from regretless.value.history import History
from regretless.value.linear import LinearValues
from regretless.value.migrations import fast_lstd_from_format_1
from regretless.value.online.learner import AveragingLearner
from regretless.value.td import td_sweep


@stored("value.FastLSTD", upgrades=[fast_lstd_from_format_1])
@dataclass(kw_only=True, eq=False)
class FastLSTD(AveragingLearner):
    """θ += α δᵢ φᵢ, with i uniform on the batch. It can diverge if the rows are off-policy.

    steps: how many rows `fit` draws; by default as many as `tol` takes.
    replays: how many rows `partial_fit` draws for each new one, from all that it has been given.
    average: None is the paper's plain form, and "all" its averaged one.
    """

    tol: float = 1e-2
    steps: int | None = None
    replays: int = 4

    _OPTIONS = {
        "steps": optional(partial(check_count, least=1)),
        "replays": partial(check_count, least=1, most=2**31),
    }
    _SCHEMA = {"history": Field("_history", History | None)}

    update = LinearValues.update  # the row has to be kept, so there is no shorter way

    def partial_fit(self, data: Transitions) -> Self:
        """Keep `data` and draw from all rows so far. Rows given to `fit` are not among them."""
        self._admit(data)
        self._history: History | None = self._history or History(data.width)
        history = self._history
        history.add(data, actions=False)
        counts = np.arange(history.count - len(data), history.count).repeat(self.replays) + 1
        self._run(self._arrays(history.transitions()), _draws(self._key, self.steps_, counts))
        return self

    def _reset(self, width: int, dense: bool) -> None:
        super()._reset(width, dense)
        self._history = None

    def _configure(self) -> None:
        if self.steps and self.passes:
            raise InputError("steps and passes both say how long to run; give one of them")
        super()._configure()

    def _default_steps(self, width: int) -> dict[str, float]:
        # Independent draws leave no bias for a shrinking step to remove, if the mean is taken.
        return {"c": width * (1 if self.average is None else 30)}

    def _wanted_steps(self, data: Transitions) -> int | None:
        return self.steps or super()._wanted_steps(data)

    def _order(self, count: int, first: int, last: int) -> np.ndarray:
        return _draws(self._key, first, np.full(last - first, count))

    def _sweep(self, batch: TransitionArrays, order: np.ndarray) -> None:
        td_sweep(batch, order, self._schedule, self._gains, self._table)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(self._history is None or self._history.width == len(self._gains), "the history")


@kernel
def _draws(seed: int, first_turn: int, counts: np.ndarray) -> np.ndarray:
    """For each turn, a row among the first counts[turn]."""
    order = np.empty(len(counts), np.int64)
    for place in range(len(counts)):
        order[place] = draw(seed, first_turn + place, counts[place])
    return order

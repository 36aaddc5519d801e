"""Temporal difference learning, TD(λ) (Sutton 1988), with Polyak–Ruppert averaging."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import inline, kernel
from regretless.core.checks import check_fraction
from regretless.core.storage import Fits, stored
from regretless.rows import dot, entry, length
from regretless.rows.ops import fingerprint
from regretless.rows.transitions import Transitions
from regretless.value import pace as shared
from regretless.value.entry_points import opened
from regretless.value.online import Online
from regretless.value.pace import DIVERGED, DONE, REFUSED, Steps

# The trace is `fade` × table[TRACE]. The weights and their lag each owe a multiple of table[TRACE],
# which is settled only now and then, so that a step touches no column but its own.
PACE = shared.record("trace_decay", "fade", "owed", "lag_owed", "listed", "ending")
_WEIGHTS, _LAG, _TRACE, _FRESHNESS, _LIST = range(5)


@kernel
def sweep(
    steps: Steps, order: Any, memory: np.ndarray, gains: np.ndarray, table: np.ndarray
) -> int:
    """Take a step on each row in `order`:

    δ = r + γ θᵀφ′ − θᵀφ      z = ρ (γλ z + φ)      θ += α δ z
    """
    steps, gains, table = unowned((steps, gains, table))
    pace, rows = memory.view(PACE)[0], steps.rows
    shared.prepare(rows, pace, gains, table)
    traced = len(table) > _LIST
    for place in range(len(order)):
        i, upcoming = order[place], order[min(place + 1, len(order) - 1)]
        shared.foresee(steps, order, place, pace, gains, table)
        value, ahead, ratio, step = shared.look(steps, i, pace, gains, table, 3 if traced else 2)
        if traced:
            value += pace.owed * dot(rows, i, table[_TRACE])
            if not steps.terminated[i]:
                ahead += pace.discount * pace.owed * dot(steps.next_rows, i, table[_TRACE])
        amount = step * (steps.rewards[i] + ahead - value)
        if shared.runs_away(pace, abs(value) + abs(ratio * amount) * pace.radius):
            return DIVERGED
        lag = amount * shared.earlier_weight(pace)
        if traced:
            _extend_trace(steps, i, ratio, pace, gains, table)
            pace.owed += amount * pace.fade
            pace.lag_owed += lag * pace.fade
        else:
            shared.move_both(steps, i, upcoming, pace, gains, (ratio * amount, ratio * lag), table)
    return DONE


@kernel
def _extend_trace(
    steps: Steps, i: int, ratio: float, pace: Any, gains: np.ndarray, table: np.ndarray
) -> None:
    rows, width = steps.rows, table.shape[1]
    follows = steps.follows[i] if i else pace.ending == fingerprint(rows, i)
    pace.ending = -1
    if i == len(steps.rewards) - 1 and not steps.terminated[i]:
        pace.ending = fingerprint(steps.next_rows, i)
    pace.fade *= pace.discount * pace.trace_decay * ratio * follows
    if not 1e-6 < pace.fade < 1e6:
        _settle(pace, table)
    if pace.listed < width:
        listed = max(0, int(pace.listed))
        for k in range(length(rows, i)):
            j = entry(rows, i, k)[0]
            if table[_FRESHNESS, j] == 0 and listed < width:
                table[_LIST, listed] = j
                listed += 1
            table[_FRESHNESS, j] = 1
        pace.listed = listed
    amount = ratio / pace.fade
    shared.move(rows, i, pace, gains, amount, table[_TRACE])
    shared.move_both(
        steps, i, i, pace, gains, (-pace.owed * amount, -pace.lag_owed * amount), table
    )


@inline
def _settle(pace: Any, table: np.ndarray) -> None:
    """Pay what is owed, apply the fade, and strike off the columns whose trace has died away."""
    width, kept = table.shape[1], 0
    for place in range(min(int(pace.listed), width)):
        j = min(max(0, int(table[_LIST, place])), width - 1)
        table[_WEIGHTS, j] += pace.owed * table[_TRACE, j]
        table[_LAG, j] += pace.lag_owed * table[_TRACE, j]
        # While every column is listed, the steps do not renew their freshness.
        freshness = pace.fade * (1.0 if pace.listed == width else table[_FRESHNESS, j])
        trace = pace.fade * table[_TRACE, j]
        alive = freshness > 1e-16
        table[_TRACE, j] = trace if alive and abs(trace) > 1e-250 else 0.0
        table[_FRESHNESS, j] = freshness if alive else 0.0
        table[_LIST, kept] = j
        kept += alive
    pace.listed, pace.fade, pace.owed, pace.lag_owed = kept, 1.0, 0.0, 0.0


@kernel
def _step(state: Any, step: Any) -> int:
    memory, gains, table = opened(state)
    steps, fit = shared.one_step(opened(step), len(gains))
    return sweep(steps, (0,), memory, gains, table) if fit else REFUSED


@stored("value.TD")
@dataclass(kw_only=True, eq=False)
class TD(Online):
    """TD(λ), at a cost a step in proportion to the row's non-zeros; see `sweep`.

    trace_decay: λ.
    average: which iterates make up `weights_`. "recent" weighs iterate n by about n, "all" weighs
        them equally, and None takes the last alone.

    >>> td = TD(discount=0.5)
    >>> for _ in range(1000):
    ...     td.update([1.0], 1.0, [1.0])
    >>> round(td.predict([1.0]), 2)
    2.0
    """

    trace_decay: float = 0.0
    average: str | None = "recent"

    _PACE = PACE
    _sweep = staticmethod(sweep)
    _step = staticmethod(_step)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._episode: str | None = None

    def partial_fit(self, data: Transitions) -> Self:
        self._admit(data)
        if data.episodes is not None and self._episode not in (None, str(data.episodes[0])):
            self._pace["ending"] = -1
        return super().partial_fit(data)

    def _check_options(self) -> None:
        super()._check_options()
        self.trace_decay = check_fraction("trace_decay", self.trace_decay)

    def _check_loaded(self, fits: Fits) -> None:
        super()._check_loaded(fits)
        fits(isinstance(self._episode, str | None), "the episode")

    def _settings(self, data: Transitions) -> dict[str, float]:
        # A trace is longer than a row by as much as this, which the step must allow for.
        shortening = max(1 - self.discount * self.trace_decay, 0.01)
        return {"trace_decay": self.trace_decay, "first": shortening / 4, "c": data.width}

    def _shuffles(self) -> bool:
        return super()._shuffles() and not self._pace["trace_decay"]

    def _vectors(self) -> int:
        return 5 if self._pace["trace_decay"] else 2

    def _mixture(self) -> np.ndarray:
        mixture, pace = self._averaged(), self._pace
        if not pace["trace_decay"]:
            return mixture
        return np.array([*mixture, mixture @ [pace["owed"], pace["lag_owed"]]])

    def _steps(self, data: Transitions) -> Steps:
        self._episode = None if data.episodes is None else str(data.episodes[-1])
        steps = super()._steps(data)
        return steps._replace(follows=data.follows) if self._pace["trace_decay"] else steps

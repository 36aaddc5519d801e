"""Temporal difference learning, TD(λ) (Sutton 1988), with Polyak–Ruppert averaging."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import kernel
from regretless.core.checks import check_fraction
from regretless.core.schema import Field, State, expect
from regretless.core.storage import stored
from regretless.rows.ops import fingerprint
from regretless.rows.transitions import Step, TransitionArrays, Transitions, arrays_of_step
from regretless.value.migrations import td_from_format_1
from regretless.value.online import traces
from regretless.value.online.learner import AveragingLearner, struct_field
from regretless.value.online.schedule import Schedule, diverges, step_size
from regretless.value.online.steps import Order, add_to_weights, observe
from regretless.value.online.traces import Trace, pending_value


@kernel
def td_sweep(
    batch: TransitionArrays,
    order: Order,
    schedule: Schedule,
    gains: np.ndarray,
    table: np.ndarray,
) -> None:
    """Take a step of TD(0) on each row in `order`, where ρ is its importance ratio:

    δ = r + γ θᵀφ′ − θᵀφ      θ += α ρ δ φ
    """
    batch, gains, table = unowned((batch, gains, table))
    for i in order:
        value, next_value = observe(batch, i, schedule, gains, table, 2)
        delta = batch.rewards[i] + schedule.discount * next_value - value
        amount = step_size(schedule) * batch.ratios[i] * delta
        if diverges(schedule, abs(value) + abs(amount) * schedule.radius):
            return
        add_to_weights(batch.rows, i, amount, schedule, gains, table)


@kernel
def td_lambda_sweep(
    batch: TransitionArrays,
    order: Order,
    schedule: Schedule,
    gains: np.ndarray,
    table: np.ndarray,
    trace: Trace,
) -> None:
    """Take a step of TD(λ) on each row in `order`. The trace z starts afresh with each episode:

    δ = r + γ θᵀφ′ − θᵀφ      z = ρ (γλ z + φ)      θ += α δ z
    """
    batch, gains, table = unowned((batch, gains, table))
    for i in order:
        value, next_value = observe(batch, i, schedule, gains, table, 3)
        value += pending_value(batch.rows, i, trace, table)
        if not batch.terminated[i]:
            next_value += pending_value(batch.next_rows, i, trace, table)
        delta = batch.rewards[i] + schedule.discount * next_value - value
        alpha, rho = step_size(schedule), batch.ratios[i]
        if diverges(schedule, abs(value) + abs(alpha * rho * delta) * schedule.radius):
            return
        follows = batch.follows[i] if i else trace.next_state == fingerprint(batch.rows, i)
        traces.decay_trace(rho * schedule.discount * trace.decay * follows, trace, table)
        traces.add_to_trace(batch.rows, i, rho, trace, schedule, gains, table)
        traces.add_trace_to_weights(alpha * delta, trace, schedule)
        goes_on = i == len(batch.rewards) - 1 and not batch.terminated[i]
        trace.next_state = fingerprint(batch.next_rows, i) if goes_on else -1.0


@kernel
def _td_step(schedule: np.ndarray, gains: np.ndarray, table: np.ndarray, step: Step) -> bool:
    batch, usable = arrays_of_step(step, len(gains))
    if usable:
        td_sweep(batch, (0,), schedule[0], gains, table)
    return usable and not schedule[0].diverged


@kernel
def _td_lambda_step(
    schedule: np.ndarray, gains: np.ndarray, table: np.ndarray, trace: np.ndarray, step: Step
) -> bool:
    batch, usable = arrays_of_step(step, len(gains))
    if usable:
        td_lambda_sweep(batch, (0,), schedule[0], gains, table, trace[0])
    return usable and not schedule[0].diverged


@stored("value.TD", upgrades=[td_from_format_1])
@dataclass(kw_only=True, eq=False)
class TD(AveragingLearner):
    """TD(λ), where λ is `trace_decay`. A step costs in proportion to the row's non-zeros.

    >>> td = TD(discount=0.5)
    >>> for _ in range(1000):
    ...     td.update([1.0], 1.0, [1.0])
    >>> round(td.predict([1.0]), 2)
    2.0
    """

    trace_decay: float = 0.0

    _OPTIONS = {"trace_decay": check_fraction}
    _SCHEMA = {"trace": struct_field("_trace", Trace), "episode": Field("_episode", str | None)}

    def partial_fit(self, data: Transitions) -> Self:
        self._admit(data)
        if data.episodes is not None and self._episode not in (None, str(data.episodes[0])):
            self._trace.next_state = -1
        return super().partial_fit(data)

    def _reset(self, width: int, dense: bool) -> None:
        super()._reset(width, dense)
        self._trace = Trace(decay=self.trace_decay)
        self._episode: str | None = None

    def _default_steps(self, width: int) -> dict[str, float]:
        # A trace is longer than a row by as much as this, which the step must allow for.
        shortening = max(1 - self.discount * self.trace_decay, 0.01)
        return {"first": shortening / 4, "c": width}

    def _vectors(self) -> int:
        return traces.TRACED_VECTORS if self.trace_decay else 2

    def _mixture(self) -> np.ndarray:
        mixture, trace = super()._mixture(), self._trace
        if len(self._table) == 2:
            return mixture
        return np.array([*mixture, mixture @ [trace.pending, trace.pending_lag]])

    def _shuffles(self) -> bool:
        return super()._shuffles() and not self.trace_decay

    def _arrays(self, data: Transitions) -> TransitionArrays:
        self._episode = None if data.episodes is None else str(data.episodes[-1])
        batch = super()._arrays(data)
        return batch._replace(follows=data.follows) if self.trace_decay else batch

    def _sweep(self, batch: TransitionArrays, order: np.ndarray) -> None:
        if self.trace_decay:
            td_lambda_sweep(batch, order, self._schedule, self._gains, self._table, self._trace)
        else:
            td_sweep(batch, order, self._schedule, self._gains, self._table)

    def _step_kernel(self) -> tuple[Callable[..., bool], *tuple[Trace, ...]]:
        return (_td_lambda_step, self._trace) if self.trace_decay else (_td_step,)

    def _apply_option(self, name: str) -> None:
        if name == "trace_decay":
            self._restart_from_weights()
        super()._apply_option(name)

    def _restart_from_weights(self) -> None:
        super()._restart_from_weights()
        self._trace = Trace(decay=self.trace_decay)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(not self.trace_decay or traces.is_sound(self._trace, self._table), "the trace")

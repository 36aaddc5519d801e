"""The learned controller's greedy step: a search over the next half minute of one junction.

Each lane is a fluid queue, fed by the vehicles in sight and beyond them by its mean flow. A plan
costs its discounted delay, plus the learned price of the queues that it leaves. For each time and
phase only the cheapest plan is kept, so the search takes time × phases² steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Index, Struct
from regretless.compiled.vectors import (
    LANES,
    aligned_zeros,
    floor,
    load,
    padded,
    positive,
    splat,
    store,
    total,
)
from regretless.core.schema import COUNT, Array
from regretless.core.storage import stored
from regretless.traffic.signals.controller import (
    SEARCH,
    CompiledController,
    SignalController,
    SignalledNetwork,
    check_weights,
    compiled,
)
from regretless.traffic.signals.guards import flows, is_open
from regretless.traffic.signals.layout import SIGHT, Signals

_HORIZON, _MOST_SLOTS = 30, 64  # seconds, and steps of the controller
_DISCOUNT = 0.98  # a second
_HOPELESS = 40.0  # a plan that is this many vehicle-seconds behind another is dropped
_signed: Callable[[int], Index] = np.int64  # sums of signed and unsigned numbers are floats
_PLAN = np.dtype([("cost", float), ("score", float), ("first", np.int64)], align=True)


class SearchRows(NamedTuple):
    """Where the tables of one junction start in `rows`. Each row has a value for each lane."""

    width: int
    service: int  # by phase; arrivals by slot come before
    prices: int  # by phase
    draft: int
    queues: int  # by slot and phase


def workspace(lanes: int, phases: int) -> tuple[np.ndarray, np.ndarray]:
    """The `rows` and `plans` for junctions of up to this size."""
    rows = (_MOST_SLOTS + 1) * (phases + 1) + 2 * phases + 1
    return aligned_zeros(rows * padded(lanes)), np.zeros((_MOST_SLOTS + 1, phases), _PLAN)


@lean_kernel
def best_phase(
    signals: Signals,
    junction: Struct,
    prices: np.ndarray,
    only: int,
    step: int,
    rows: np.ndarray,
    plans: np.ndarray,
) -> int:
    """The phase to have next: the present one or `only`, or any if that is negative."""
    phases, present = _signed(junction.phases), _signed(junction.phase)
    if _is_unopposed(signals, junction):
        return present
    slots = max(min(max(_HORIZON, 2 * junction.turn) // step, _MOST_SLOTS), 1)
    at, model = _forecast(signals, junction, prices, slots, step, rows), signals.model[0]
    for slot in range(slots + 1):
        for phase in range(phases):
            plans[slot, phase].score = np.inf
    plans[0, present].cost = plans[0, present].score = 0
    discount, weight = _DISCOUNT**step, 1.0
    for slot in range(slots):
        bound = np.inf
        for phase in range(phases):
            bound = min(bound, plans[slot, phase].score + _HOPELESS * weight)
        for phase in range(phases):
            plan = plans[slot, phase]
            for target in range(phases if plan.score < bound else 0):
                change, end = signals.changes[junction.first_phase + phase, target], slot + 1
                if target != phase:
                    least = signals.phases[junction.first_phase + target].min_green
                    end = slot + (change + least + step - 1) // step
                    if end > slots if slot else 0 <= only != target:
                        continue
                end, start = min(end, slots), at.queues + (slot * phases + phase) * at.width
                delay, price = _play(
                    rows, at, model, start, phase, target, change, slot, end, step, discount
                )
                cost = plan.cost + weight * (delay + model.change * (target != phase))
                longer = plans[end, target]
                if cost + weight * price < longer.score:
                    longer.cost, longer.score = cost, cost + weight * price
                    longer.first = plan.first if slot else target
                    kept = at.queues + (end * phases + target) * at.width
                    for k in range(0, at.width, LANES):
                        store(rows, kept + k, load(rows, at.draft + k))
        weight *= discount
    best, lowest = present, np.inf
    for phase in range(phases):
        if plans[slots, phase].score < lowest:
            best, lowest = plans[slots, phase].first, plans[slots, phase].score
    return best


@lean_inline
def _is_unopposed(signals: Signals, junction: Struct) -> bool:
    """Whether all who are near have green, and anybody else would be seen in good time."""
    for place in range(junction.first_lane, junction.last_lane):
        lane = signals.lanes[place]
        if not (
            flows(lane, junction.phase, junction.phase) and (lane.common >> junction.phase) & 1
        ):
            if lane.queue > 0 or lane.sight < junction.change:
                return False
            for second in range(min(junction.turn, SIGHT)):
                if signals.coming[second, place] > 0:
                    return False
    return True


@lean_inline
def _forecast(
    signals: Signals, junction: Struct, prices: np.ndarray, slots: int, step: int, rows: np.ndarray
) -> SearchRows:
    phases, present, model = _signed(junction.phases), _signed(junction.phase), signals.model[0]
    count = _signed(junction.last_lane) - _signed(junction.first_lane)
    width = -(-count // LANES) * LANES
    draft = (slots + 2 * phases) * width
    at = SearchRows(width, slots * width, (slots + phases) * width, draft, draft + width)
    for k in range(0, at.queues + phases * width, LANES):
        store(rows, k, splat(0.0))
    for k in range(count):
        place = np.uint32(junction.first_lane + k)
        lane = signals.lanes[place]
        rows[at.queues + present * width + k] = lane.queue + lane.leaving
        for slot in range(slots):
            arriving = 0.0
            for second in range(slot * step, (slot + 1) * step):
                arriving += signals.coming[second, place] if second < SIGHT else 0
                arriving += model.unseen * lane.rate * (second >= lane.sight)
            rows[slot * width + k] = arriving
        for phase in range(phases):
            share = 1.0 if flows(lane, phase, present) else model.blocked * is_open(lane, phase)
            share *= 1.0 if (lane.common >> phase) & 1 else model.mixed
            if share > 0 and not (lane.priority >> phase) & 1:
                share /= 1 + model.gap * _opposing_flow(signals, junction, lane, phase)
            rows[at.service + phase * width + k] = model.saturation * share
            rows[at.prices + phase * width + k] = prices[junction.first_price + phase * count + k]
    return at


@lean_inline
def _opposing_flow(signals: Signals, junction: Struct, lane: Struct, phase: int) -> float:
    """Vehicles a second that `lane` gives way to: those that never share its own priority."""
    flow = 0.0
    for place in range(junction.first_lane, junction.last_lane):
        other = signals.lanes[place]
        if (other.priority >> phase) & 1 and not other.priority & lane.priority:
            flow += other.rate
    return flow


@lean_inline
def _play(
    rows: np.ndarray,
    at: SearchRows,
    model: Struct,
    start: int,
    phase: int,
    target: int,
    change: int,
    first: int,
    last: int,
    step: int,
    discount: float,
) -> tuple[float, float]:
    """Take the queues at `start` through some slots, into the draft; give their delay and price."""
    delay = price = splat(0.0)
    for k in range(0, at.width, LANES):
        queue, weight = load(rows, start + k), 1.0
        old = load(rows, at.service + phase * at.width + k)
        new = load(rows, at.service + target * at.width + k)
        gained = positive(new - old)
        if target != phase:
            late = positive(old - new) * splat(model.overrun)
            able = positive(queue - floor(queue + splat(0.01))) if model.instant else queue
            queue = queue - late + positive(late - able)
        for slot in range(first, last):
            red = min(max(change + model.startup - (slot - first) * step, 0), step)
            served = new * splat(float(step)) - gained * splat(float(red))
            arriving = load(rows, slot * at.width + k)
            stopped = arriving * positive(splat(1.0) - served * splat(4.0))
            queue = positive(queue + (arriving - served))
            delay = delay + queue * splat(weight * step) + stopped * splat(weight * model.stop)
            weight *= discount
        price = price + queue * load(rows, at.prices + target * at.width + k) * splat(weight)
        store(rows, at.draft + k, queue)
    return total(delay), total(price)


@stored("traffic.Search")
@dataclass(eq=False, repr=False)
class Search(SignalController):
    """Each junction searches ahead, with the `prices` of so many `rounds` of LSPI at the leaves."""

    prices: np.ndarray
    rounds: int

    _SCHEMA = {"prices": Array(np.floating, None), "rounds": COUNT}

    def __repr__(self) -> str:
        return f"Search(rounds={self.rounds})"

    def policy(self, network: SignalledNetwork) -> CompiledController:
        return compiled(SEARCH, check_weights(self.prices, network.layout.price_count))

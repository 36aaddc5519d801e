"""One step of every controller, compiled once for both simulators."""

from typing import NamedTuple, Self

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.rows.ops import draw
from regretless.traffic import linear_q, longest_queue, search
from regretless.traffic.fixed import phase_by_clock
from regretless.traffic.signals.controller import (
    COUNTS,
    CYCLE,
    GIVEN,
    SEARCH,
    THRESHOLDS,
    CompiledController,
)
from regretless.traffic.signals.guards import count_red, guarded, switch, vehicles_near
from regretless.traffic.signals.layout import MOST_PHASES, Signals

SOON = 8  # seconds
QUEUE, DUE_SOON, RED_FOR, NEAR_LINE = range(4)  # what is recorded of a lane
_FLOW_MEMORY = 600  # seconds over which flows are averaged
_RESOLUTION = 1 << 20  # of a uniform draw


class Recording(NamedTuple):
    """What was seen and done at each step, if it has any steps; and room to work in."""

    phases: np.ndarray  # steps × junctions: before the step's choice
    choices: np.ndarray  # after it, or −1 during a change or a minimum green
    losses: np.ndarray  # the seconds that each junction's vehicles lose each second
    lanes: np.ndarray  # steps × lanes × readings
    by_phase: np.ndarray
    rows: np.ndarray
    plans: np.ndarray

    @classmethod
    def of(cls, signals: Signals, steps: int = 0) -> Self:
        junctions, shape = signals.junctions, (steps, len(signals.junctions))
        lanes = int((junctions["last_lane"] - junctions["first_lane"]).max())
        return cls(
            np.zeros(shape, np.int8),
            np.full(shape, -1, np.int8),
            np.zeros(shape, np.float32),
            np.zeros((steps, len(signals.lanes), 4), np.uint8),
            np.zeros(MOST_PHASES, np.float32),
            *search.workspace(lanes, int(junctions["phases"].max())),
        )


@lean_kernel
def decide(
    signals: Signals, policy: CompiledController, recording: Recording, now: int, step: int
) -> int:
    """Let each junction keep or change its phase, within the limits; return how many changed."""
    changed, turn, numbers, work = 0, now // step, policy.numbers, recording.by_phase
    if policy.kind == SEARCH:
        share = step / min(now + 60, _FLOW_MEMORY + step)
        for lane in signals.lanes:
            lane.rate, lane.passed = lane.rate + share * (lane.passed / step - lane.rate), 0
    for place in range(len(signals.junctions)):
        junction = signals.junctions[place]
        longest = count_red(signals.lanes, junction, now, step)
        if turn < len(recording.phases):
            _record(signals, place, recording, turn)
        if now < junction.free_at:
            continue
        oldest, due, owed = guarded(signals, junction, longest, now, step, work)
        present = wish = junction.phase
        if policy.kind == GIVEN:
            wish = np.uint32(numbers[place])
        elif policy.kind == CYCLE:
            wish = phase_by_clock(signals, place, numbers, now)
        elif policy.kind == COUNTS:
            if (now - junction.green_at) % int(numbers[longest_queue.PERIOD]) < step:
                wish = longest_queue.phase_by_counts(signals, junction, numbers, work)
        elif policy.kind == SEARCH:
            if not due:
                only, rows, plans = oldest if owed else -1, recording.rows, recording.plans
                best = search.best_phase(signals, junction, numbers, only, step, rows, plans)
                wish = np.uint32(best)
        else:
            on_period = now % linear_q.PERIOD < step
            if on_period or policy.kind != THRESHOLDS:
                wish = linear_q.phase_by_q(signals, junction, policy.kind, numbers, work)
            if on_period and policy.explore > 0:
                chance = draw(policy.seed + place, now, _RESOLUTION)
                if chance < policy.explore * _RESOLUTION:
                    wish = np.uint32(chance % junction.phases)
        if (due and wish == present) or (owed and wish != present):
            wish = oldest
        if turn < len(recording.phases):
            recording.choices[turn, place] = wish
        if wish != present:
            switch(signals, junction, wish, now)
            changed += 1
    return changed


@lean_inline
def _record(signals: Signals, place: int, recording: Recording, turn: int) -> None:
    junction = signals.junctions[place]
    recording.phases[turn, place], recording.losses[turn, place] = junction.phase, junction.loss
    for at in range(junction.first_lane, junction.last_lane):
        lane = signals.lanes[at]
        recording.lanes[turn, at, QUEUE] = min(lane.queue, 255)
        recording.lanes[turn, at, DUE_SOON] = min(
            vehicles_near(signals, at, SOON) - lane.queue, 255
        )
        recording.lanes[turn, at, RED_FOR] = min(lane.red, 255)
        recording.lanes[turn, at, NEAR_LINE] = min(vehicles_near(signals, at, linear_q.NEAR), 255)

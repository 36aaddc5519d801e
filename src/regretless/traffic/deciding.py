"""One step of every controller, compiled once for both simulators."""

from typing import Any, NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.rows.ops import draw
from regretless.traffic import search
from regretless.traffic.guards import count_red, flows, guarded, is_open, switch
from regretless.traffic.layout import MOST_PHASES, Signals

GIVEN, CYCLE, COUNTS, THRESHOLDS, SEARCH = range(5)
# The paper's controller decides this often, and its features change at these queues and waits.
PERIOD, _SOME, _MANY, _LONG = 5, 6, 14, 90
SOON = 8  # seconds
_MEMORY = 600  # seconds over which flows are averaged
_FINE = 1 << 20


class Policy(NamedTuple):
    """A controller for kernels. The paper's makes a share `explore` of its choices at random."""

    kind: int
    numbers: np.ndarray
    explore: float = 0.0
    seed: int = 0


class Tape(NamedTuple):
    """What was seen and done at each step, if it has any steps; and room for working."""

    phases: np.ndarray  # steps × junctions: before the step's choice
    choices: np.ndarray  # after it, or -1 during a change or a minimum green
    losses: np.ndarray
    lanes: np.ndarray  # steps × lanes × 3: the queue, vehicles due within SOON, the wait at red
    by_phase: np.ndarray
    rows: np.ndarray
    plans: np.ndarray

    @classmethod
    def of(cls, signals: Signals, steps: int = 0) -> "Tape":
        junctions, shape = signals.junctions, (steps, len(signals.junctions))
        lanes = int((junctions["last_lane"] - junctions["first_lane"]).max())
        return cls(
            np.zeros(shape, np.int8),
            np.full(shape, -1, np.int8),
            np.zeros(shape, np.float32),
            np.zeros((steps, len(signals.lanes), 3), np.uint8),
            np.zeros(MOST_PHASES, np.float32),
            *search.workspace(lanes, int(junctions["phases"].max())),
        )


@lean_kernel
def decide(signals: Signals, policy: Policy, tape: Tape, now: int, step: int) -> int:
    """Let each junction keep or change its phase, within the limits; return how many changed."""
    changed, turn, numbers = 0, now // step, policy.numbers
    if policy.kind == SEARCH:
        share = step / min(now + 60, _MEMORY + step)
        for lane in signals.lanes:
            lane.rate, lane.passed = lane.rate + share * (lane.passed / step - lane.rate), 0
    for place in range(len(signals.junctions)):
        junction = signals.junctions[place]
        longest = count_red(signals.lanes, junction, now, step)
        if turn < len(tape.phases):
            _note(signals, place, tape, turn)
        if now < junction.free_at:
            continue
        oldest, due, owed = guarded(signals, junction, longest, now, step, tape.by_phase)
        present = wish = junction.phase
        if policy.kind == GIVEN:
            wish = np.uint32(numbers[place])
        elif policy.kind == CYCLE:
            wish = _by_clock(numbers, junction, place, len(signals.phases), now)
        elif policy.kind == COUNTS:
            if (now - junction.green_at) % int(numbers[4]) < step:
                wish = _by_counts(signals, junction, numbers, tape.by_phase)
        elif policy.kind == SEARCH:
            if not due:
                only, rows, plans = oldest if owed else -1, tape.rows, tape.plans
                best = search.best_phase(signals, junction, numbers, only, step, rows, plans)
                wish = np.uint32(best)
        elif now % PERIOD < step:
            wish = _by_thresholds(signals, junction, numbers)
            chance = draw(policy.seed + place, now, _FINE)
            if chance < policy.explore * _FINE:
                wish = np.uint32(chance % junction.phases)
        if (due and wish == present) or (owed and wish != present):
            wish = oldest
        if turn < len(tape.phases):
            tape.choices[turn, place] = wish
        if wish != present:
            switch(signals, junction, wish, now)
            changed += 1
    return changed


@lean_inline
def _note(signals: Signals, place: int, tape: Tape, turn: int) -> None:
    junction = signals.junctions[place]
    tape.phases[turn, place], tape.losses[turn, place] = junction.phase, junction.loss
    for at in range(junction.first_lane, junction.last_lane):
        lane, soon = signals.lanes[at], np.float32(0)
        for second in range(SOON):
            soon += signals.coming[second, at]
        tape.lanes[turn, at, 0] = min(lane.queue, 255)
        tape.lanes[turn, at, 1] = min(soon, 255)
        tape.lanes[turn, at, 2] = min(lane.red, 255)


@lean_inline
def level(queue: float, red: int) -> int:
    """The paper's k, from 1 to 6. A lane's feature is .01 k at red, and .01 (7 − k) at green."""
    return 1 + 2 * (int(queue >= _SOME) + int(queue >= _MANY)) + int(red >= _LONG)


@lean_inline
def _by_clock(numbers: np.ndarray, junction: Any, place: int, phases: int, now: int) -> Any:
    """`numbers` holds when each phase ends in its cycle, and then each junction's offset."""
    cycle = np.uint32(numbers[junction.first_phase + junction.phases - 1])
    clock, wish = np.uint32(now + numbers[phases + place]) % cycle, 0
    for phase in range(junction.phases):
        wish += clock >= numbers[junction.first_phase + phase]
    return np.uint32(wish)


@lean_inline
def _by_counts(signals: Signals, junction: Any, numbers: np.ndarray, counts: np.ndarray) -> Any:
    reach, hold, margin, pressure = int(numbers[0]), numbers[1], numbers[2], numbers[3]
    for phase in range(junction.phases):
        counts[phase] = 0
    for place in range(junction.first_lane, junction.last_lane):
        lane = signals.lanes[place]
        count = lane.queue
        for second in range(reach):
            count += signals.coming[second, place]
        count = max(count - pressure * lane.beyond, np.float32(0))
        for phase in range(junction.phases):
            counts[phase] += count * flows(lane, phase, junction.phase)
    best, most = junction.phase, hold * counts[junction.phase] + margin
    for phase in range(junction.phases):
        if counts[phase] > most:
            best, most = np.uint32(phase), counts[phase]
    return best


@lean_inline
def _by_thresholds(signals: Signals, junction: Any, weights: np.ndarray) -> Any:
    """The phase of least cost. Green in place of red changes a feature by .01 (7 − 2k)."""
    best, least = junction.phase, np.inf
    for phase in range(junction.phases):
        cost = 0.0
        for place in range(junction.first_lane, junction.last_lane):
            lane = signals.lanes[place]
            cost += weights[place] * (7 - 2 * level(lane.queue, lane.red)) * is_open(lane, phase)
        if cost < least or (cost == least and phase == junction.phase):
            best, least = np.uint32(phase), cost
    return best

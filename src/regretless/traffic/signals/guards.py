"""The limits on timing, which stand between every controller and the lights."""

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.compiled.records import Struct
from regretless.traffic.signals.layout import Signals


@lean_inline
def is_open(lane: Struct, phase: int) -> bool:
    """Whether `phase` gives the lane's first vehicle a green."""
    return (lane.open >> phase) & 1 == 1


@lean_inline
def is_green(lane: Struct, junction: Struct, now: int) -> bool:
    return is_open(lane, junction.phase) & (now >= junction.green_at)


@lean_inline
def flows(lane: Struct, phase: int, present: int) -> bool:
    """Whether `phase` would move the lane. One that is blocked now needs a priority it lacks."""
    if lane.blocked:
        return ((lane.priority >> phase) & ~(lane.priority >> present)) & 1 == 1
    return is_open(lane, phase)


@lean_inline
def vehicles_near(signals: Signals, place: int, reach: int) -> np.float32:
    """A lane's vehicles that stand, or are within `reach` seconds of the stop line."""
    count = signals.lanes[place].queue
    for second in range(reach):
        count += signals.coming[second, place]
    return count


@lean_inline
def count_red(lanes: np.ndarray, junction: Struct, now: int, step: int) -> int:
    """Run the clocks of the lanes where somebody waits at red; return the longest."""
    longest, late = 0, max(now - junction.green_at, 0)
    for place in range(junction.first_lane, junction.last_lane):
        lane = lanes[place]
        calls = ((lane.queue > 0) | lane.recall) & (lane.open != 0)
        # A green that began since the last look ended the wait then.
        green = is_green(lane, junction, now)
        waited = (lane.red + step - green * late) * calls
        junction.longest_red = max(junction.longest_red, waited)
        lane.red = waited * (not green)
        longest = max(longest, lane.red)
    return longest


@lean_inline
def guarded(
    signals: Signals, junction: Struct, longest: int, now: int, step: int, reds: np.ndarray
) -> tuple[int, bool, bool]:
    """The phase that has waited longest, whether it is due now, and whether it must come next.

    Waiting phases are served oldest first, at the last moment that keeps all within maximum red.
    """
    limit = signals.phases[junction.first_phase + junction.phase].max_green
    too_long = (longest > 0) & (now - junction.green_at + step > limit)
    if not too_long and longest + junction.phases * junction.turn < junction.max_red:
        return junction.phase, False, False
    for phase in range(junction.phases):
        reds[phase] = 0
    for place in range(junction.first_lane, junction.last_lane):
        lane = signals.lanes[place]
        reds[lane.home] = max(reds[lane.home], lane.red)
    oldest, spare = junction.phase, np.float32(junction.max_red)
    for phase in range(junction.phases):
        if reds[phase] > 0:
            before = -1
            for other in range(junction.phases):
                before += reds[other] >= reds[phase]
            needed = reds[phase] + before * junction.turn + junction.change
            spare = min(spare, np.float32(junction.max_red - needed))
            oldest = np.uint32(phase) if reds[phase] == longest else oldest
    return oldest, too_long | (spare < step), spare < junction.turn


@lean_inline
def switch(signals: Signals, junction: Struct, phase: int, now: int) -> None:
    """Begin the change to `phase`, which then gets at least its minimum green."""
    junction.green_at = now + signals.changes[junction.first_phase + junction.phase, phase]
    junction.free_at = junction.green_at + signals.phases[junction.first_phase + phase].min_green
    junction.phase = phase

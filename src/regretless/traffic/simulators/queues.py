"""The grid's vehicles, second by second.

A vehicle drives a lane at full speed and then stands in its queue. At green the first one leaves
every `HEADWAY` seconds, if its next lane has room. Its arrival and its turns depend only on the
seed, so all controllers meet the same vehicles on the same routes.
"""

from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.compiled.records import Struct
from regretless.rows.ops import draw
from regretless.traffic import linear_q, longest_queue
from regretless.traffic.signals.controller import COUNTS, SEARCH, WAITS, CompiledController
from regretless.traffic.signals.layout import SIGHT, Signals
from regretless.traffic.simulators.deciding import SOON, Recording, decide

HEADWAY = 2
ROOM = 64  # the places in each lane's ring, and the seconds that its bits look ahead
CHANCES = 1 << 16
OUTSIDE = -1
_ONE = np.uint64(1)

# A road is one direction of a block. Its lanes are 2 × road, ahead or right, and the next, left.
ROAD = np.dtype(
    [
        ("left", np.int32),  # chances of turning at its end, out of CHANCES
        ("right", np.int32),
        ("leads", np.int32, 3),  # the roads ahead, to the right and to the left
        ("travel", np.int32),
        ("capacity", np.int32),
    ],
    align=True,
)
LINE = np.dtype(
    [
        ("first", np.uint32),
        ("count", np.uint32),
        ("moved_at", np.int32),
    ],
    align=True,
)
VEHICLE = np.dtype(
    [("route", np.int64), ("due", np.int32), ("delay", np.int32), ("next", np.int32)], align=True
)
ENTRY = np.dtype(
    [("gap", np.float64), ("wanted_at", np.float64), ("route", np.int64), ("road", np.int32)],
    align=True,
)
ENTERED, ARRIVED, DELAY, LONGEST = range(4)


class GridState(NamedTuple):
    roads: np.ndarray
    lines: np.ndarray
    coming: np.ndarray  # by lane; bit k: a vehicle reaches the stop line in k + 1 seconds
    vehicles: np.ndarray  # lanes × ROOM
    entries: np.ndarray
    totals: np.ndarray
    delays: np.ndarray  # at each junction
    arrivals: np.ndarray  # so far, at each second


@lean_kernel
def advance(
    streets: GridState,
    signals: Signals,
    policy: CompiledController,
    recording: Recording,
    first: int,
    last: int,
) -> None:
    """Simulate the seconds from `first` up to `last`."""
    counts = policy.kind == COUNTS
    reach = SIGHT if policy.kind == SEARCH else linear_q.NEAR * (policy.kind == WAITS)
    reach = int(policy.numbers[longest_queue.REACH]) if counts else reach
    reach = max(reach, SOON) if len(recording.phases) else reach
    for now in range(first, last):
        look(streets, signals, reach, counts and policy.numbers[longest_queue.PRESSURE] != 0)
        decide(signals, policy, recording, now, 1)
        _admit(streets, now)
        _discharge(streets, signals, now)
        _drive(streets, signals)
        streets.arrivals[now] = streets.totals[ARRIVED]


@lean_kernel
def look(streets: GridState, signals: Signals, reach: int, downstream: bool) -> None:
    """Show the signals who is coming within `reach` seconds, and perhaps the queues beyond."""
    lanes, coming = signals.lanes, streets.coming
    for second in range(1, reach):
        for place in range(len(coming)):
            signals.coming[second, place] = np.int32(
                (coming[place] >> np.uint64(second - 1)) & _ONE
            )
    for place in range(len(lanes) if downstream else 0):
        road = streets.roads[place >> 1].leads[2 * (place & 1)]
        lanes[place].beyond = 0 if road == OUTSIDE else lanes[np.uint32(2 * road)].queue


@lean_kernel
def waiting_outside(entries: np.ndarray, now: int) -> tuple[int, int, int]:
    """How many have not got in, their delay, and the longest. It uses up `entries`."""
    count = delay = longest = 0
    for entry in entries:
        while entry.wanted_at < now:
            waited = now - int(entry.wanted_at)
            count, delay, longest = count + 1, delay + waited, max(longest, waited)
            _draw_next(entry)
    return count, delay, longest


@lean_inline
def _draw_next(entry: Struct) -> None:
    entry.route = draw(entry.route, 1, 1 << 53)
    entry.wanted_at -= entry.gap * np.log((draw(entry.route, 2, 1 << 40) + 0.5) / (1 << 40))


@lean_inline
def _enter(streets: GridState, place: int, route: int, delay: int, now: int) -> bool:
    """Put a vehicle on a road, in the lane for its next turn, unless that is full."""
    road, chance = streets.roads[np.uint32(place)], draw(route, 3, CHANCES)
    left = chance < road.left
    lane = np.uint32(2 * place + left)
    line = streets.lines[lane]
    if line.count >= road.capacity:
        return False
    vehicle = streets.vehicles[lane, (line.first + line.count) % ROOM]
    vehicle.route, vehicle.due, vehicle.delay = route + 1, now + road.travel, delay
    vehicle.next = road.leads[2 * left + (chance >= CHANCES - road.right)]
    line.count += 1
    streets.coming[lane] |= _ONE << np.uint64(road.travel - 1)
    return True


@lean_inline
def _admit(streets: GridState, now: int) -> None:
    for entry in streets.entries:
        if entry.wanted_at < now + 1 and _enter(
            streets, entry.road, entry.route, now - int(entry.wanted_at), now
        ):
            streets.totals[ENTERED] += 1
            _draw_next(entry)


@lean_inline
def _discharge(streets: GridState, signals: Signals, now: int) -> None:
    for junction in signals.junctions:
        # Phase p serves lanes p and p + 4, which face each other.
        for side in range(2):
            place = np.uint32(junction.first_lane + junction.phase + 4 * side)
            lane, line = signals.lanes[place], streets.lines[place]
            if not ((lane.queue > 0) & (now >= max(junction.green_at, line.moved_at + HEADWAY))):
                continue
            vehicle = streets.vehicles[place, line.first]
            delay = vehicle.delay + now - vehicle.due
            if vehicle.next == OUTSIDE:
                streets.totals[ARRIVED] += 1
                streets.totals[DELAY] += delay
                streets.totals[LONGEST] = max(streets.totals[LONGEST], delay)
            elif not _enter(streets, vehicle.next, vehicle.route, delay, now):
                lane.blocked = True
                continue
            line.first, line.count, line.moved_at = (line.first + 1) % ROOM, line.count - 1, now
            lane.queue, lane.passed, lane.leaving = lane.queue - 1, lane.passed + 1, 1
            lane.blocked = False


@lean_inline
def _drive(streets: GridState, signals: Signals) -> None:
    for place in range(len(signals.junctions)):
        junction, standing = signals.junctions[place], np.float32(0)
        for k in range(8):
            lane, coming = signals.lanes[8 * place + k], streets.coming[8 * place + k]
            standing += lane.queue
            lane.leaving = max(lane.leaving - np.float32(1 / HEADWAY), np.float32(0))
            lane.queue += np.float32(np.int32(coming & _ONE))
            lane.blocked &= k & 3 == junction.phase
            streets.coming[8 * place + k] = coming >> _ONE
        junction.loss = standing
        streets.delays[place] += standing

"""What the signals see of SUMO's vehicles, with as few calls as will do."""

import struct
from itertools import repeat
from types import ModuleType

import numpy as np

from regretless.compiled.kernel import lean_inline, lean_kernel
from regretless.traffic.signals.layout import SIGHT, Signals
from regretless.traffic.simulators.sumo.network import SumoNetwork

_STANDING = 1.0  # metres a second
_CITY_SPEED = 13.9
_STARTING = 4  # seconds of green in which a first vehicle that can move does so
_NOBODY = (-1, -1, 0, 0, 0)
_WAITING_OUTSIDE = " "  # in place of a lane; no name in SUMO has a space
# What stays the same while a vehicle is on one lane. `stop_line` is a position on that lane.
_SIGHTING = np.dtype(
    [
        *((name, np.int32) for name in ("lane", "junction")),
        *((name, np.uint32) for name in ("open", "priority", "home")),
        *((name, np.int32) for name in ("exit", "behind")),
        *((name, np.float32) for name in ("stop_line", "limit", "speed_limit")),
    ]
)
_pack = struct.Struct("=2i3I2i3f").pack


class Sensors(dict[tuple[str, str], bytes]):
    """Sightings by vehicle and lane: finding the next signal is the dear call, so it is kept."""

    def __init__(self, sumo: ModuleType, network: SumoNetwork, signals: Signals) -> None:
        self.sumo, self.network, self.signals = sumo, network, signals
        self.delays = np.zeros(len(signals.junctions))
        self._heading: dict[str, tuple[int, int, float]] = {}
        self._passed, self._sight = signals.lanes["passed"], signals.lanes["sight"]
        self._empty = signals.lanes.copy()
        for lane, _, phases, _, _ in network.links.values():
            self._empty["common"][lane] &= phases or self._empty["common"][lane]
        self._feeds = np.array(sorted(set(network.feeds)), np.int32).reshape(-1, 2)
        self._work = np.zeros((2, max(len(signals.lanes), len(network.exits))), np.float32)

    def __missing__(self, key: tuple[str, str]) -> bytes:
        (name, lane), vehicle, network = key, self.sumo.vehicle, self.network
        link: tuple[int, ...] = _NOBODY
        stop_line, limit = 0.0, _CITY_SPEED
        if lane and (ahead := vehicle.getNextTLS(name)):  # a parked vehicle has no lane
            signal, index, stop_line, _ = ahead[0]
            link = network.links.get((signal, index), _NOBODY)
        speed_limit = network.speed_limits[link[0]]
        self._follow(name, link, stop_line / speed_limit)
        if lane == _WAITING_OUTSIDE:
            stop_line = max(stop_line, 0.0)
        elif lane:
            stop_line += vehicle.getLanePosition(name)
            limit = max(self.sumo.lane.getMaxSpeed(lane), _STANDING)
        places = network.exits.get(lane, -1), network.behind.get(lane, -1)
        self[key] = found = _pack(*link, *places, stop_line, limit, speed_limit)
        return found

    def _follow(self, name: str, link: tuple[int, ...], seconds: float) -> None:
        """Count a vehicle that has crossed a stop line, and note from how far it was seen."""
        lane, junction, notice = self._heading.get(name, (-1, -1, 0.0))
        if junction != link[1]:
            if lane >= 0:
                self._passed[lane] += 1
                self._sight[lane] += 0.1 * (notice - self._sight[lane])
            notice = min(max(seconds, 0.0), SIGHT)
        self._heading[name] = link[0], link[1], notice

    def look(self, now: int, step: int) -> None:
        """Vehicles that wait to get in count as the end of their queue."""
        vehicle, signals = self.sumo.vehicle, self.signals
        names, outside = vehicle.getIDList(), self.sumo.simulation.getPendingVehicles()
        if len(self) > 10_000 + 8 * (len(names) + len(outside)):
            self.clear()
            self._heading = {name: self._heading[name] for name in self._heading.keys() & names}
        seen = list(map(self.__getitem__, zip(names, map(vehicle.getLaneID, names))))  # noqa: B905
        seen += map(self.__getitem__, zip(outside, repeat(_WAITING_OUTSIDE)))
        if self.network.crossings:
            signals.lanes["recall"][self.network.crossings] = self.sumo.person.getIDCount() > 0
        _count(
            np.frombuffer(b"".join(seen), _SIGHTING),
            np.fromiter(map(vehicle.getLanePosition, names), float, len(names)),
            np.fromiter(map(vehicle.getSpeed, names), float, len(names)),
            signals.junctions,
            signals.lanes,
            self._empty,
            signals.coming,
            self._feeds,
            self._work,
            self.delays,
            now,
            step,
        )


@lean_kernel
def _count(
    sightings: np.ndarray,
    positions: np.ndarray,
    speeds: np.ndarray,
    junctions: np.ndarray,
    lanes: np.ndarray,
    empty: np.ndarray,
    coming: np.ndarray,
    feeds: np.ndarray,
    work: np.ndarray,
    delays: np.ndarray,
    now: int,
    step: int,
) -> None:
    """Add up the sightings into each lane's queue and arrivals, and each junction's loss."""
    nearest, standing = work[0], work[1]
    _forget(junctions, lanes, empty, coming, work)
    for k in range(len(sightings)):
        seen, inside = sightings[k], k < len(speeds)
        speed = speeds[k] if inside else 0.0
        distance = seen.stop_line - (positions[k] if inside else 0.0)
        stands, loss = speed < _STANDING, max(1 - speed / seen.limit, 0.0)
        if seen.exit >= 0:
            standing[seen.exit] += stands
        near = seen.lane >= 0 and distance < SIGHT * seen.speed_limit
        # Gathering speed after a stop is the doing of the junction behind.
        leaving = seen.behind >= 0 and not stands and positions[k] < 50 and distance > 50
        charged = seen.behind if leaving or seen.lane < 0 else seen.junction
        if charged >= 0:
            junctions[charged].loss += loss
        if not near and (inside or seen.lane < 0):
            continue
        lane, junction = lanes[seen.lane], junctions[seen.junction]
        lane.queue += stands
        lane.common = seen.open & (lane.common if nearest[seen.lane] < np.inf else seen.open)
        if not stands:
            coming[min(int(max(distance, 0.0) / seen.speed_limit), SIGHT - 1), seen.lane] += 1
        if distance < nearest[seen.lane]:
            nearest[seen.lane] = distance
            lane.open, lane.priority, lane.home = seen.open, seen.priority, seen.home
            green = (seen.open >> junction.phase) & 1 and now >= junction.green_at + _STARTING
            lane.blocked = stands and green
    _look_beyond(lanes, feeds, standing)
    for k in range(len(junctions)):
        delays[k] += step * junctions[k].loss


@lean_inline
def _forget(
    junctions: np.ndarray,
    lanes: np.ndarray,
    empty: np.ndarray,
    coming: np.ndarray,
    work: np.ndarray,
) -> None:
    for k in range(work.shape[1]):
        work[0, k], work[1, k] = np.inf, 0
    for k in range(len(lanes)):
        lanes[k].queue, lanes[k].beyond, lanes[k].blocked = 0, 0, False
        lanes[k].open, lanes[k].priority = empty[k].open, empty[k].priority
        lanes[k].common, lanes[k].home = empty[k].common, empty[k].home
        for second in range(SIGHT):
            coming[second, k] = 0
    for junction in junctions:
        junction.loss = 0


@lean_inline
def _look_beyond(lanes: np.ndarray, feeds: np.ndarray, standing: np.ndarray) -> None:
    """Average the queues of the exits that each lane feeds. `feeds` is sorted by lane."""
    first = 0
    for k in range(len(feeds)):
        if k + 1 == len(feeds) or feeds[k + 1, 0] != feeds[k, 0]:
            for fed in range(first, k + 1):
                lanes[feeds[k, 0]].beyond += standing[feeds[fed, 1]] / (k + 1 - first)
            first = k + 1

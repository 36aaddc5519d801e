"""A grid of signalled crossroads, with main and side roads."""

import re
from itertools import product

import numpy as np

from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.traffic.actuated import Actuated
from regretless.traffic.fixed import Fixed
from regretless.traffic.signals.controller import CompiledController, SignalController
from regretless.traffic.signals.layout import (
    MIN_GREEN,
    SIGHT,
    Junction,
    Limits,
    SignalLayout,
    check_seconds,
)
from regretless.traffic.simulators import queues
from regretless.traffic.simulators.deciding import Recording
from regretless.traffic.simulators.simulator import STUCK_SECONDS, Outcome, Simulation, Simulator

DEMANDS = {"light": 300.0, "heavy": 650.0}
MOST_JUNCTIONS, _MOST_DEMAND = 2500, 3600
SPEED, _SPACING = 12.5, 7.5  # metres a second, and metres of lane for a standing vehicle
_HEADINGS = {"east": (0, 1), "north": (1, 0), "west": (0, -1), "south": (-1, 0)}
_LANES = [f"{heading}bound {turn}" for heading in _HEADINGS for turn in ("ahead", "left")]
_MODEL = {
    "saturation": 1 / queues.HEADWAY,
    "overrun": 1,
    "instant": True,
    "stop": 0,
    "change": 0,
    "startup": 0,
    "gap": 0,
    "mixed": 0.3,
    "blocked": 0.5,
    "unseen": 1,
}
_CYCLE = 60
_CHUNK = 2_000_000  # junction-steps in a call of the kernel, during which Ctrl-C has to wait


class Grid(Simulator):
    """`size` is rows × columns of junctions, as "7x9". Every third road is a main road.

    A junction has eight lanes and four phases: ahead and right, then left, for each axis.

    demand: "light", "heavy", or vehicles an hour into each end of a main road.
    side_share: a side road's traffic, relative to a main road's.
    turning: the share that turns each way onto a main road; `side_share` of it onto a side road.
    travel: seconds from one junction to the next. A lane holds a vehicle for each 7.5 m.
    lost_time: seconds without green at each change of phase.

    >>> Grid("7x9")
    Grid(7x9, 300 vehicles an hour)
    """

    training_hours, shares_threads = 100.0, True

    def __init__(
        self,
        size: str = "7x9",
        *,
        demand: str | float = "light",
        seconds: int = 3600,
        side_share: float = 0.5,
        turning: float = 0.15,
        travel: int = 20,
        lost_time: int = 4,
        limits: Limits | None = None,
    ) -> None:
        self.shape, self._demand = _shape(size), _demand(demand)
        self.name, self.seconds = "{}x{}".format(*self.shape), check_seconds("seconds", seconds)
        self._side = check_fraction("side_share", side_share, zero=False)
        if check_fraction("turning", turning) > 0.4:
            raise InputError(f"turning is {turning}; give at most 0.4, as it applies to each way")
        if check_count("travel", travel, least=1) * SPEED / _SPACING > queues.ROOM:
            raise InputError(f"travel is {travel}; give at most 38 seconds")
        self._turning, self._travel, self.warnings = turning, travel, {}
        changes = check_seconds("lost_time", lost_time) * (1 - np.eye(4, dtype=int))
        self._roads, self._entries = self._lay_roads()
        junctions = [self._junction(row, column, changes) for row, column in np.ndindex(self.shape)]
        self.layout = SignalLayout(junctions, limits or Limits(), 1, **_MODEL)

    @property
    def demand(self) -> float:
        """Vehicles an hour into each end of a main road."""
        return self._demand

    def __repr__(self) -> str:
        return f"Grid({self.name}, {self.demand:g} vehicles an hour)"

    def start(
        self, seed: int, seconds: int, controller: SignalController | None = None
    ) -> Simulation:
        if controller is not None and isinstance(controller.acting, Actuated):
            raise InputError("actuated control is SUMO's own; on a grid, use longest_queue")
        entries, generator = self._entries.copy(), np.random.default_rng(seed)
        entries["route"] = generator.integers(2**53, size=len(entries))
        entries["wanted_at"] = generator.exponential(entries["gap"])
        return GridRun(self.layout, self._roads, entries, seconds)

    def plans(self) -> dict[str, list[SignalController]]:
        cycles = (60, 80, 50, 70, 90, 44)
        return {"fixed": [Fixed(cycle=c, wave=w) for c, w in product(cycles, (0.0, SPEED))]}

    def streets(self) -> list[np.ndarray]:
        (rows, columns), block = self.shape, self._travel * SPEED
        across = [[(-0.5, row), (columns - 0.5, row)] for row in range(rows)]
        along = [[(column, -0.5), (column, rows - 0.5)] for column in range(columns)]
        return list(block * np.array(across + along))

    def _weight(self, row: int, column: int, heading: int) -> float:
        """The traffic of the road through a junction with that heading, relative to a main one."""
        return 1.0 if (column if heading % 2 else row) % 3 == 1 else self._side

    def _lay_roads(self) -> tuple[np.ndarray, np.ndarray]:
        """Turning onto a road in proportion to its traffic keeps each road's flow level."""
        (rows, columns), steps = self.shape, list(_HEADINGS.values())
        roads, entries = np.zeros(4 * rows * columns, queues.ROAD), []
        roads["travel"], roads["capacity"] = self._travel, int(self._travel * SPEED / _SPACING)

        def road(row: int, column: int, heading: int, blocks: int) -> int:
            row, column = row + blocks * steps[heading][0], column + blocks * steps[heading][1]
            inside = 0 <= row < rows and 0 <= column < columns
            return 4 * (row * columns + column) + heading if inside else queues.OUTSIDE

        for place, (row, column, heading) in enumerate(np.ndindex(rows, columns, 4)):
            turns = self._turning * self._weight(row, column, heading + 1)
            roads["left"][place] = roads["right"][place] = round(turns * queues.CHANCES)
            roads["leads"][place] = [road(row, column, (heading + k) % 4, 1) for k in (0, 3, 1)]
            if road(row, column, heading, -1) == queues.OUTSIDE:
                gap = 3600 / (self.demand * self._weight(row, column, heading))
                entries.append((gap, 0.0, 0, place))
        return roads, np.array(entries, queues.ENTRY)

    def _junction(self, row: int, column: int, changes: np.ndarray) -> Junction:
        """Its plan shares the green in proportion to the flows, as Webster's does."""
        weights = np.array([self._weight(row, column, heading) for heading in (0, 1)])
        lefts = self._turning * weights[::-1]
        flows = (weights * [1 - lefts, lefts]).T.ravel()
        greens = np.maximum(np.round(_CYCLE * flows / flows.sum()), 1).astype(int)
        block = self._travel * SPEED
        return Junction(
            f"{row},{column}",
            (column * block, row * block),
            _LANES,
            np.tile(np.repeat(weights == 1, 2), 2).tolist(),
            np.tile(2 * np.eye(4, dtype=int), (2, 1)),
            changes,
            greens.tolist(),
            [MIN_GREEN] * 4,
        )


class GridRun(Simulation):
    def __init__(
        self, layout: SignalLayout, roads: np.ndarray, entries: np.ndarray, seconds: int
    ) -> None:
        self.signals, self.now, self.seconds = layout.signals(), 0, seconds
        self.signals.lanes["sight"] = min(roads["travel"][0], SIGHT)
        self.streets = queues.GridState(
            roads,
            np.zeros(layout.lane_count, queues.LINE),
            np.zeros(layout.lane_count, np.uint64),
            np.zeros((layout.lane_count, queues.ROOM), queues.VEHICLE),
            entries,
            np.zeros(4, np.int64),
            np.zeros(len(layout.junctions)),
            np.zeros(seconds, np.int64),
        )

    def advance(self, policy: CompiledController, recording: Recording, seconds: int) -> float:
        streets, end = self.streets, min(self.now + seconds, self.seconds)
        before = streets.delays.sum()
        while self.now < end:
            first, self.now = self.now, min(end, self.now + _CHUNK // len(streets.delays))
            queues.advance(streets, self.signals, policy, recording, first, self.now)
        queues.look(streets, self.signals, SIGHT, True)
        return float(streets.delays.sum() - before)

    def finish(self) -> Outcome:
        streets, lines, now = self.streets, self.streets.lines, self.now
        ranks = (np.arange(queues.ROOM) - lines["first"][:, None]) % queues.ROOM
        inside = streets.vehicles[ranks < lines["count"][:, None]]
        delays = inside["delay"] + np.maximum(now - inside["due"], 0)
        outside, delay, longest = queues.waiting_outside(streets.entries.copy(), now)
        _, arrived, finished, most = streets.totals.tolist()
        heads = streets.vehicles["due"][np.arange(len(lines)), lines["first"]]
        still = now - np.maximum(heads, lines["moved_at"])[lines["count"] > 0]
        return Outcome(
            delay=(finished + int(delays.sum()) + delay) / max(arrived + len(inside) + outside, 1),
            arrived=arrived,
            inside=len(inside),
            outside=outside,
            longest_wait=float(max(most, longest, delays.max(initial=0))),
            longest_red=int(self.signals.junctions["longest_red"].max()),
            gridlock=bool((still >= STUCK_SECONDS).any()),
            arrivals=streets.arrivals[:now],
            junction_delays=streets.delays,
        )


def is_size(text: object) -> re.Match[str] | None:
    return re.fullmatch(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*", str(text))


def _shape(size: str) -> tuple[int, int]:
    match = is_size(size)
    rows, columns = map(int, match.groups()) if match else (0, 0)
    if not 0 < rows * columns <= MOST_JUNCTIONS:
        raise InputError(
            f"the grid is {size!r}; give rows x columns, such as 7x9, "
            f"with 1 to {MOST_JUNCTIONS:,} junctions"
        )
    return rows, columns


def _demand(demand: str | float) -> float:
    try:
        rate = float(DEMANDS.get(str(demand), demand))
    except (TypeError, ValueError):
        rate = 0.0
    if not 1 <= rate <= _MOST_DEMAND:
        raise InputError(
            f"demand is {demand!r}; give light, heavy, or 1 to {_MOST_DEMAND} vehicles an hour"
        )
    return rate

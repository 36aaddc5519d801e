"""A network as its signals know it: junctions, their lanes and phases, and the limits on timing."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regretless.core.checks import check_count
from regretless.core.errors import InputError

MIN_GREEN, MAX_GREEN, MAX_RED = 5, 60, 90
MOST_PHASES = 32  # a set of phases is the bits of one integer
MOST_SECONDS = 7 * 86_400  # a week
SIGHT = 20  # moving vehicles are seen from this many seconds before the stop line

JUNCTION = np.dtype(
    [
        *((name, np.uint32) for name in ("first_lane", "last_lane", "first_phase", "phases")),
        ("max_red", np.int32),
        ("first_price", np.uint32),
        ("change", np.int32),  # the longest change of phase
        ("turn", np.int32),  # the longest that serving one phase has to take
        ("phase", np.uint32),  # during a change, the phase to come
        ("green_at", np.int32),
        ("free_at", np.int32),  # when the minimum green is over
        ("longest_red", np.int32),
        ("loss", np.float32),  # seconds that its vehicles are losing each second
    ],
    align=True,
)
PHASE = np.dtype([(name, np.int32) for name in ("min_green", "max_green", "planned")], align=True)
LANE = np.dtype(
    [
        ("open", np.uint32),  # the phases that let its first vehicle go
        ("priority", np.uint32),  # those of them in which it need not give way
        ("common", np.uint32),  # those that let all its vehicles go
        ("home", np.uint32),  # the one to call for it
        ("red", np.int32),  # seconds for which somebody has waited at red
        ("queue", np.float32),  # vehicles that stand
        ("beyond", np.float32),  # vehicles that stand on the lanes that it feeds, on average
        ("leaving", np.float32),  # what is left of the headway of the last one to go, in vehicles
        ("rate", np.float32),  # vehicles a second, lately
        ("passed", np.float32),  # since the rate was last brought up to date
        ("sight", np.float32),  # seconds before the stop line at which its vehicles appear
        ("blocked", np.bool_),  # its first vehicle cannot use the green
        ("recall", np.bool_),  # it is served even if nobody is seen, as a crossing is
        ("main", np.bool_),
    ],
    align=True,
)

# How a simulator's queues move, for `search`.
MODEL = np.dtype(
    [
        ("saturation", float),  # vehicles a second of green
        ("overrun", float),  # seconds after the green in which they still go
        ("instant", np.bool_),  # a vehicle is gone at the start of its headway
        ("stop", float),  # seconds that braking and starting again cost a vehicle
        ("change", float),  # vehicle-seconds that a change of phase costs besides
        ("startup", float),  # seconds of a new green that are lost to braking and starting
        ("gap", float),  # seconds for which each vehicle with priority holds up one that gives way
        ("mixed", float),  # the share of its flow that a lane has if only some of it has green
        ("blocked", float),  # the share that it has if its first vehicle is held up now
        ("unseen", float),  # the share of a lane's mean flow to expect from beyond sight
    ],
    align=True,
)


class Signals(NamedTuple):
    """What kernels read and write during one run."""

    junctions: np.ndarray
    phases: np.ndarray
    changes: np.ndarray  # seconds from each phase to each of its junction's phases
    lanes: np.ndarray
    coming: np.ndarray  # SIGHT × lanes: moving vehicles, by when they would reach the stop line
    model: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Seconds that every controller keeps to. None is 5, 60 and 90, or what the own plan needs.

    The two maxima bind while somebody waits: an empty approach is not served.
    """

    min_green: int | None = None
    max_green: int | None = None
    max_red: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                check_seconds(name, value)


@dataclass(frozen=True)
class Junction:
    """One signal. `serves` is lanes × phases: 0 for red, 1 to give way, 2 for priority."""

    name: str
    position: tuple[float, float]
    lanes: list[str]
    main: list[bool]
    serves: np.ndarray
    changes: np.ndarray  # phases × phases, in seconds
    planned: list[int]  # the greens of its own plan
    shortest: list[int]  # its own minimum greens
    clearance: int = 0  # how much longer a change may take, for vehicles left in the junction

    def longest_red(self, greens: np.ndarray) -> int:
        """No wait at red is longer, when the phases take turns with these greens."""
        order = np.arange(len(greens))
        return int(greens.sum() + self.changes[order, np.roll(order, -1)].sum() - greens.min())


class SignalLayout:
    """Junctions under `limits`, with decisions every `step` seconds."""

    def __init__(
        self, junctions: list[Junction], limits: Limits, step: int, **model: float
    ) -> None:
        self.junctions, self.step = junctions, check_seconds("step", step)
        self.is_limited = limits != Limits()  # by the user, and not only by the defaults
        counts = [junction.serves.shape for junction in junctions]
        lanes, phases = np.sum(counts, axis=0)
        self._start = start = Signals(
            np.zeros(len(junctions), JUNCTION),
            np.zeros(phases, PHASE),
            np.zeros((phases, max(count for _, count in counts)), np.int32),
            np.zeros(lanes, LANE),
            np.zeros((SIGHT, lanes), np.float32),
            np.array([tuple(model[name] for name in MODEL.names or ())], MODEL),
        )
        ends: np.ndarray = np.cumsum(counts, axis=0)
        start.junctions["last_lane"] = ends[:, 0]
        start.junctions["first_lane"], start.junctions["first_phase"] = (ends - counts).T
        start.junctions["phases"] = [count for _, count in counts]
        prices = np.cumsum([0, *(lanes * phases for lanes, phases in counts)])
        start.junctions["first_price"], self.price_count = prices[:-1], int(prices[-1])
        start.lanes["sight"] = SIGHT
        for place in range(len(junctions)):
            self._fill(place, limits)

    def signals(self) -> Signals:
        """Fresh state: every junction at the start of its first phase."""
        return Signals(*(array.copy() for array in self._start))

    @property
    def names(self) -> list[str]:
        return [junction.name for junction in self.junctions]

    @property
    def lane_count(self) -> int:
        return len(self._start.lanes)

    @cached_property
    def fingerprint(self) -> str:
        """The same for networks with the same signals, whatever their demand and timing."""
        signals = [(each.name, each.lanes, each.serves.tolist()) for each in self.junctions]
        return hashlib.sha256(repr(signals).encode()).hexdigest()

    def lanes(self, place: int) -> slice:
        junction = self._start.junctions[place]
        return slice(int(junction["first_lane"]), int(junction["last_lane"]))

    def phases(self, place: int) -> np.ndarray:
        junction = self._start.junctions[place]
        return self._start.phases[junction["first_phase"] :][: junction["phases"]]

    def fitted(self, place: int, greens: np.ndarray) -> np.ndarray:
        """Greens for a cycle through all phases, cut down until they keep the limits."""
        phases, junction = self.phases(place), self.junctions[place]
        greens = np.clip(np.round(greens), phases["min_green"], phases["max_green"]).astype(int)
        while junction.longest_red(greens) > self._start.junctions["max_red"][place]:
            shares = np.where(greens > phases["min_green"], greens / phases["planned"], 0)
            greens[shares.argmax()] -= 1
        return greens

    def _fill(self, place: int, limits: Limits) -> None:
        junction, row, phases = (
            self.junctions[place],
            self._start.junctions[place],
            self.phases(place),
        )
        count, planned = len(phases), np.array(junction.planned)
        phases["planned"], phases["min_green"] = planned, limits.min_green or junction.shortest
        least = int(phases["min_green"].max()) + self.step - 1
        phases["max_green"] = limits.max_green or np.maximum(planned, max(MAX_GREEN, least))
        row["change"] = junction.changes.max() + junction.clearance
        row["free_at"] = phases["min_green"][0]
        row["turn"] = row["change"] + least
        needed = count * int(row["turn"]) + self.step
        row["max_red"] = limits.max_red or max(MAX_RED, junction.longest_red(planned), needed)
        for name, given, need in (
            ("max_green", phases["max_green"].min(), least),
            ("max_red", row["max_red"], needed),
        ):
            if given < need:
                raise InputError(
                    f"{name} is {given}, too short for the minimum greens and changes of junction "
                    f"{junction.name!r}; give {need} or more"
                )
        self._start.changes[row["first_phase"] :][:count, :count] = junction.changes
        lanes = self._start.lanes[self.lanes(place)]
        lanes["open"], lanes["priority"], lanes["home"] = phase_sets(junction.serves)
        lanes["common"] = lanes["open"]
        lanes["main"] = junction.main


def phase_sets(serves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `open`, `priority` and `home` of a lane, for each row of `serves`."""
    bits = 1 << np.arange(serves.shape[1])
    return (serves > 0) @ bits, (serves > 1) @ bits, serves.argmax(axis=1)


def check_seconds(name: str, value: object) -> int:
    return check_count(name, value, least=1, most=MOST_SECONDS)

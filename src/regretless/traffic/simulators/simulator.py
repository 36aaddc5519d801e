"""What both simulators offer: a run under a controller, and how it went."""

import logging
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from regretless.core.seeds import seed_or_fresh
from regretless.traffic.signals.controller import (
    CompiledController,
    SignalController,
    check_controller,
)
from regretless.traffic.signals.layout import SignalLayout, Signals, check_seconds
from regretless.traffic.simulators.deciding import Recording

# SUMO's own patience: by default it teleports a vehicle that has stood this long.
STUCK_SECONDS = 300
_MOST_RECORDED = 2**28  # lane-steps; a longer run is recorded only in part


@dataclass(frozen=True)
class Outcome:
    """One run. Every vehicle that wanted to travel counts, with what it had lost by the end."""

    delay: float  # mean seconds lost against an empty road, waiting to get in included
    arrived: int
    inside: int
    outside: int  # never got in
    longest_wait: float  # the most that one vehicle stood, over its whole trip
    longest_red: int | None  # with somebody waiting; None where SUMO switched the lights
    gridlock: bool  # at the end, a vehicle had not moved for STUCK_SECONDS
    arrivals: np.ndarray = field(repr=False)  # so far, at each second
    junction_delays: np.ndarray = field(repr=False)  # vehicle-seconds
    warnings: dict[str, str] = field(default_factory=dict, repr=False)  # SUMO's first of each kind

    @property
    def vehicles(self) -> int:
        return self.arrived + self.inside + self.outside

    @property
    def throughput(self) -> float:
        """Arrivals an hour."""
        return 3600 * self.arrived / len(self.arrivals)


class Simulation(ABC):
    """A simulation in progress. Between calls, `signals` holds what is seen at `now`."""

    signals: Signals
    now: int
    seconds: int

    @abstractmethod
    def advance(self, policy: CompiledController, recording: Recording, seconds: int) -> float:
        """Go on for `seconds`, or to the end; return the vehicle-seconds lost at the signals."""

    @abstractmethod
    def finish(self) -> Outcome: ...

    def close(self) -> None:  # noqa: B027
        """Free what the run holds. It may be called twice."""


class Simulator(ABC):
    """A network with its demand. A run lasts `seconds`, and its seed draws the demand."""

    name: str
    layout: SignalLayout
    seconds: int
    training_hours: float  # the default
    warnings: dict[str, str]  # the first of each kind that its runs have given
    shares_threads: ClassVar[bool]  # whether several runs can go on in one process

    @abstractmethod
    def start(
        self, seed: int, seconds: int, controller: SignalController | None = None
    ) -> Simulation:
        """Begin a run, which the caller closes. `controller` matters if it is the simulator's."""

    @abstractmethod
    def plans(self) -> dict[str, list[SignalController]]:
        """The rules that only this simulator can set up, each with the settings worth trying."""

    @abstractmethod
    def streets(self) -> list[np.ndarray]:
        """The points of each street, in metres, for a map."""

    def run(
        self, controller: SignalController, *, seed: int | None = 0, seconds: int | None = None
    ) -> Outcome:
        outcome = self.record(controller, seed_or_fresh(seed), self.duration(seconds))[0]
        self.report(outcome)
        return outcome

    def report(self, outcome: Outcome) -> None:
        """Log those of a run's warnings whose kind is new."""
        for kind, message in outcome.warnings.items():
            if kind not in self.warnings:
                self.warnings[kind] = message
                logging.getLogger("regretless").warning(f"SUMO warns: {message}")

    def record(
        self,
        controller: SignalController,
        seed: int,
        seconds: int,
        keep: bool = False,
        explore: float = 0.0,
    ) -> tuple[Outcome, Recording]:
        """A run, and with `keep` what its signals saw and did at each step."""
        policy = check_controller(controller).policy(self)._replace(explore=explore, seed=seed)
        steps = keep * min(
            -(-seconds // self.layout.step), _MOST_RECORDED // self.layout.lane_count
        )
        with closing(self.start(seed, seconds, controller)) as run:
            recording = Recording.of(run.signals, steps)
            run.advance(policy, recording, seconds)
            return run.finish(), recording

    def duration(self, seconds: int | None) -> int:
        return self.seconds if seconds is None else check_seconds("seconds", seconds)


def demand_seeds(seed: int, count: int, *, held_out: bool) -> list[int]:
    """Training draws even seeds and comparisons odd ones, so the two never meet."""
    return (2 * np.random.default_rng(seed).integers(2**30, size=count) + held_out).tolist()

"""A SUMO scenario as a simulator."""

import math
from contextlib import closing
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np

from regretless.core.checks import check_positive
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.traffic.actuated import Actuated
from regretless.traffic.fixed import Fixed
from regretless.traffic.signals.controller import CompiledController, SignalController
from regretless.traffic.signals.layout import MOST_SECONDS, Limits, SignalLayout, check_seconds
from regretless.traffic.simulators.deciding import Recording, decide
from regretless.traffic.simulators.simulator import STUCK_SECONDS, Outcome, Simulation, Simulator
from regretless.traffic.simulators.sumo.lights import Lights
from regretless.traffic.simulators.sumo.network import PROGRAM_ID, SumoNetwork
from regretless.traffic.simulators.sumo.sensing import Sensors
from regretless.traffic.simulators.sumo.session import (
    PREFIX,
    SumoSession,
    listed_files,
    read_options,
)
from regretless.traffic.simulators.sumo.timetables import scheduled_programs, without_timetables
from regretless.traffic.simulators.sumo.trips import TripRecorder

_HOUR, _TEN_MINUTES = 3600, 600
_TRAINING_RUNS = 20
# Chosen for least delay on real networks, where it is flat around these values.
_MODEL = {
    "saturation": 0.8,  # above a standing queue's, as most vehicles come at speed
    "overrun": 1,
    "instant": False,
    "stop": 4,
    "change": 3,
    "startup": 0.4,
    "gap": 3.5,
    "mixed": 0.5,
    "blocked": 0.15,
    "unseen": 0.5,
}
_GLANCE = 13  # seconds between looks where only the map needs them; few cycles are multiples


class Sumo(Simulator):
    """The network and demand of a `.sumocfg` file, run headless. It needs the `sumo` extra.

    begin: the second at which SUMO starts, as with its own `--begin`. By default a run starts
        with the configuration, and control starts when the traffic does.
    seconds: the length of a run. By default it lasts to the configuration's end, or without one,
        until all vehicles have set out, and at least an hour.
    jitter: each seed delays each departure by up to this many seconds, so that demand differs by
        seed even where the route file lists every trip. By default it is the configuration's
        `random-depart-offset`, or else 10.
    step: seconds between decisions.
    """

    shares_threads = False

    def __init__(
        self,
        path: PathLike,
        *,
        begin: float | None = None,
        seconds: int | None = None,
        jitter: float | None = None,
        step: int = 2,
        limits: Limits | None = None,
    ) -> None:
        file = Path(path).expanduser().absolute()
        if not file.is_file():
            raise InputError(f"{path}: no such file; give a .sumocfg file, or a grid such as 7x9")
        self.name, self.options, self.warnings = file.name, read_options(file), {}
        # Else drivers can lock one another inside a junction for good, even an unsignalled one.
        self.options.setdefault("ignore-junction-blocker", "60")
        if jitter is None:
            self.options.setdefault("random-depart-offset", "10")
        elif check_positive("jitter", jitter, zero=True):
            self.options["random-depart-offset"] = str(float(jitter))
        if begin is not None:
            self.options["begin"] = str(check_positive("begin", begin, zero=True))
        with closing(SumoSession(self.name)) as session, session.guard():
            session.start(self.options)
            first = session.sumo.simulation.getTime()
            idle = self._wait_for_traffic(session) - first
            self.begin = first + (begin is None) * idle // _TEN_MINUTES * _TEN_MINUTES
            scheduled = scheduled_programs(listed_files(self.options, "additional-files"))
            self.network = SumoNetwork.of(session.sumo, self.name, scheduled)
            self.seconds = check_seconds(
                "seconds", self._span(session) if seconds is None else seconds
            )
        self.training_hours = _TRAINING_RUNS * max(self.seconds / _HOUR, 1)
        self.layout = SignalLayout(self.network.junctions, limits or Limits(), step, **_MODEL)

    def __repr__(self) -> str:
        return f"Sumo({self.name}, {len(self.layout.junctions)} signals)"

    def start(
        self, seed: int, seconds: int, controller: SignalController | None = None
    ) -> Simulation:
        rule = controller and controller.acting
        if rule == Fixed() and "fixed" not in self.plans():
            raise InputError(
                f"a timetable switches the programs of {self.name}, so its own plan cannot be cut "
                "down to your limits; leave out the limits, or the controller `fixed`"
            )
        return SumoRun(self, seed, seconds, rule if rule in (Fixed(), Actuated()) else None)

    def plans(self) -> dict[str, list[SignalController]]:
        if self.layout.is_limited and any(own.timetabled for own in self.network.own):
            return {"actuated": [Actuated()]}
        return {"fixed": [Fixed()], "actuated": [Actuated()]}

    def streets(self) -> list[np.ndarray]:
        with closing(SumoSession(self.name)) as session, session.guard():
            session.start(self.options)
            lanes = session.sumo.lane
            names = [name for name in lanes.getIDList() if name.endswith("_0")]
            return [np.array(lanes.getShape(name)) for name in names]

    def _wait_for_traffic(self, session: SumoSession) -> float:
        """Step until a vehicle sets out; return the last time at which none had."""
        simulation = session.sumo.simulation
        first = before = simulation.getTime()
        end = simulation.getEndTime()
        while not (simulation.getDepartedNumber() or session.sumo.vehicle.getIDCount()):
            before = simulation.getTime()
            if before >= end if end >= 0 else not simulation.getMinExpectedNumber():
                raise InputError(
                    f"{self.name} has no vehicles that depart after second {first:g}; name a route "
                    "file under <route-files>, and check <begin> and <end>"
                )
            simulation.step(before + _GLANCE)
        return before

    def _span(self, session: SumoSession) -> int:
        """The seconds from `begin` to the configuration's end, or to the end of its demand."""
        simulation, vehicle = session.sumo.simulation, session.sumo.vehicle
        if (end := simulation.getEndTime()) >= 0:
            return max(math.ceil(end - self.begin), 1)
        last = simulation.getTime()
        while (
            simulation.getMinExpectedNumber() and simulation.getTime() < self.begin + MOST_SECONDS
        ):
            # Only the departures matter here, so the roads are kept empty.
            for name in (*vehicle.getIDList(), *simulation.getPendingVehicles()):
                vehicle.remove(name)
            simulation.step(simulation.getTime() + _GLANCE)
            last = simulation.getTime() if simulation.getDepartedNumber() else last
        return max(math.ceil((last - self.begin) / _TEN_MINUTES) * _TEN_MINUTES, _HOUR)


class SumoRun(Simulation):
    """One run. With a `native` controller, `Fixed()` or `Actuated()`, SUMO switches the lights."""

    def __init__(
        self, scenario: Sumo, seed: int, seconds: int, native: SignalController | None
    ) -> None:
        self.scenario, self.seconds, self.native, self.now = scenario, seconds, native, 0
        self.signals, network = scenario.layout.signals(), scenario.network
        self._arrivals: list[int] = []
        self.session = session = SumoSession(scenario.name)
        with session.guard():
            options = scenario.options | {
                "seed": str(seed % 2**31),
                "tripinfo-output": str(session.folder / "trips.xml"),
                "tripinfo-output.write-unfinished": "true",
                "tripinfo-output.write-undeparted": "true",
            }
            files, replaced = self._additional_files()
            session.start(options | ({"additional-files": files} if files else {}))
            sumo = session.sumo
            for signal in replaced:  # a saved state brings back the program that it was saved in
                if sumo.trafficlight.getProgram(signal) != PROGRAM_ID:
                    sumo.trafficlight.setProgram(signal, PROGRAM_ID)
            if sumo.simulation.getTime() < scenario.begin:
                sumo.simulation.step(scenario.begin)
            self._trips = TripRecorder(sumo)
            self._sensors = Sensors(sumo, network, self.signals)
            self._lights = Lights(sumo, network, self.signals) if native is None else None

    def advance(self, policy: CompiledController, recording: Recording, seconds: int) -> float:
        sumo, begin, signals = self.session.sumo, self.scenario.begin, self.signals
        step = self.scenario.layout.step if self.native is None else _GLANCE
        simulation, sensors, lights = sumo.simulation, self._sensors, self._lights
        before = sensors.delays.sum()
        with self.session.guard():
            for now in range(self.now, min(self.now + seconds, self.seconds)):
                if lights is not None:
                    if now % step == 0 and decide(signals, policy, recording, now, step):
                        lights.plan(now)
                    lights.show(now)
                simulation.step(begin + now + 1)
                self._arrivals.append(simulation.getArrivedNumber())
                self._trips.follow()
                self.now = now + 1
                if self.now % step == 0:
                    sensors.look(self.now, step)
        return float(sensors.delays.sum() - before)

    def finish(self) -> Outcome:
        session = self.session
        with session.guard():
            vehicle = session.sumo.vehicle
            still = max(map(vehicle.getWaitingTime, vehicle.getIDList()), default=0)
            if float(session.sumo.simulation.getParameter("", "stats.teleports.total")):
                raise InputError(
                    f"SUMO teleported vehicles of {session.name} out of a jam, which hides their "
                    "delay; remove timeToTeleport from the vehicle types"
                )
            self._trips.add_waiting()
            warnings = session.warnings()
            trips = self._trips.read(session.folder / f"{PREFIX}trips.xml")
        return Outcome(
            delay=float((trips.departDelay + trips.timeLoss).sum()) / max(len(trips.depart), 1),
            arrived=int((trips.arrival >= 0).sum()),
            inside=int(((trips.depart >= 0) & (trips.arrival < 0)).sum()),
            outside=int((trips.depart < 0).sum()),
            longest_wait=float((trips.departDelay + trips.waitingTime).max(initial=0)),
            longest_red=None if self.native else int(self.signals.junctions["longest_red"].max()),
            gridlock=still >= STUCK_SECONDS,
            arrivals=np.cumsum(self._arrivals),
            junction_delays=self._sensors.delays,
            warnings=warnings,
        )

    def close(self) -> None:
        self.session.close()

    def _additional_files(self) -> tuple[str, list[str]]:
        """The files that put this run's controller in charge, and the signals reprogrammed."""
        scenario, folder, network = self.scenario, self.session.folder, self.scenario.network
        files, replaced = listed_files(scenario.options, "additional-files"), []
        if self.native != Fixed() and any(own.timetabled for own in network.own):
            files = [
                without_timetables(file, scenario.layout.names, folder / f"additional{k}.xml")
                for k, file in enumerate(files)
            ]
        if self.native is not None:
            programs = network.replacements(scenario.layout, actuated=self.native == Actuated())
            ElementTree.ElementTree(programs).write(folder / "programs.xml", "utf-8")
            files.append(folder / "programs.xml")
            replaced = [program.attrib["id"] for program in programs]
        return ",".join(quote(str(file), safe="/\\:") for file in files), replaced

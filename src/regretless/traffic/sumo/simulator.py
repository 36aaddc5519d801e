"""A SUMO scenario as a simulator."""

from contextlib import closing
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np

from regretless.core.checks import check_positive
from regretless.core.errors import InputError
from regretless.core.files import PathLike
from regretless.traffic.controllers import Actuated, Controller, Fixed, acting
from regretless.traffic.deciding import Policy, Tape, decide
from regretless.traffic.layout import Layout, Limits, check_seconds
from regretless.traffic.simulator import STUCK_SECONDS, Outcome, Run, Simulator
from regretless.traffic.sumo.lights import Lights
from regretless.traffic.sumo.network import Network
from regretless.traffic.sumo.sensing import Sensors
from regretless.traffic.sumo.session import PREFIX, Session, read_options

_HOUR, _EMPTY_STRETCH = 3600, 600
_MODEL = {
    "saturation": 0.6,
    "overrun": 1.5,
    "instant": False,
    "stop": 3.5,
    "change": 3,
    "unseen": 0.5,
}
_GLANCE = 13  # seconds between looks where only the map needs them; few cycles are multiples


class Sumo(Simulator):
    """The network and demand of a `.sumocfg` file, run headless. It needs the `sumo` extra.

    begin, seconds: the stretch to run. By default it is the configuration's, up to an hour.
    jitter: each seed delays each departure by up to this many seconds, so that demand differs by
        seed even where the route file lists every trip.
    step: seconds between decisions.
    """

    training_hours, shares_threads = 20.0, False

    def __init__(
        self,
        path: PathLike,
        *,
        begin: float | None = None,
        seconds: int | None = None,
        jitter: float = 10.0,
        step: int = 2,
        limits: Limits | None = None,
    ) -> None:
        file = Path(path).expanduser().absolute()
        if not file.is_file():
            raise InputError(f"{path}: no such file; give a .sumocfg file, or a grid such as 7x9")
        self.name, self.options = file.name, read_options(file)
        # Else drivers can lock one another inside a junction for good, even an unsignalled one.
        self.options.setdefault("ignore-junction-blocker", "60")
        if jitter := check_positive("jitter", jitter, zero=True):
            self.options["random-depart-offset"] = str(jitter)
        if begin is not None:
            self.options["begin"] = str(check_positive("begin", begin, zero=True))
        with closing(Session(self.name)) as session, session.guard():
            session.start(self.options | ({} if seconds is None else {"end": "-1"}))
            self.network = Network.of(session.sumo, self.name)
            self.begin, self.span = self._stretch(session, skip=begin is None)
        self.seconds = check_seconds(
            "seconds", min(self.span, _HOUR) if seconds is None else seconds
        )
        self.options |= {"begin": str(self.begin), "end": "-1"}
        self.layout = Layout(self.network.junctions, limits or Limits(), step, **_MODEL)

    def __repr__(self) -> str:
        return f"Sumo({self.name}, {len(self.layout.junctions)} signals)"

    def start(self, seed: int, seconds: int, controller: Controller | None = None) -> Run:
        rule = acting(controller)
        own = rule if isinstance(rule, Actuated) or rule == Fixed() else None
        return SumoRun(self, seed, seconds, own)

    def plans(self) -> dict[str, list[Controller]]:
        return {"fixed": [Fixed()], "actuated": [Actuated()]}

    def streets(self) -> list[Any]:
        with closing(Session(self.name)) as session, session.guard():
            session.start(self.options)
            lanes = session.sumo.lane
            return [lanes.getShape(name) for name in lanes.getIDList() if name.endswith("_0")]

    def _stretch(self, session: Session, skip: bool) -> tuple[float, float]:
        """When traffic begins, and for how long the configuration goes on from there."""
        simulation = session.sumo.simulation
        begin, end = simulation.getTime(), simulation.getEndTime()
        end = np.inf if end < 0 else end
        while not simulation.getDepartedNumber():
            if not simulation.getMinExpectedNumber() or simulation.getTime() >= end:
                raise InputError(
                    f"{self.name} has no vehicles that depart after second {begin:g}; name a route "
                    "file under <route-files>, and check <begin> and <end>"
                )
            simulation.step(simulation.getTime() + _GLANCE)
        begin += skip * (simulation.getTime() - begin - _GLANCE) // _EMPTY_STRETCH * _EMPTY_STRETCH
        return begin, end - begin if end == np.inf else max(int(end - begin), 1)


class SumoRun(Run):
    """With `own`, SUMO switches the lights itself."""

    def __init__(self, scenario: Sumo, seed: int, seconds: int, own: Controller | None) -> None:
        self.scenario, self.seconds, self.own, self.now = scenario, seconds, own, 0
        self.signals, network = scenario.layout.signals(), scenario.network
        self._arrivals: list[int] = []
        self.session = session = Session(scenario.name)
        with session.guard():
            options = scenario.options | {
                "seed": str(seed % 2**31),
                "tripinfo-output": str(session.folder / "trips.xml"),
                "tripinfo-output.write-unfinished": "true",
                "tripinfo-output.write-undeparted": "true",
                "device.tripinfo.probability": "1",
            }
            if own is not None:
                programs = network.as_xml(scenario.layout, actuated=isinstance(own, Actuated))
                programs.write(path := session.folder / "programs.xml", "utf-8")
                others = options.get("additional-files")
                options["additional-files"] = f"{others},{path}" if others else str(path)
            session.start(options)
            self._sensors = Sensors(session.sumo, network, self.signals)
            self._lights = Lights(session.sumo, network, self.signals) if own is None else None

    def advance(self, policy: Policy, tape: Tape, seconds: int) -> float:
        sumo, begin, signals = self.session.sumo, self.scenario.begin, self.signals
        step = self.scenario.layout.step if self.own is None else _GLANCE
        simulation, sensors, lights = sumo.simulation, self._sensors, self._lights
        before = sensors.delays.sum()
        with self.session.guard():
            for now in range(self.now, min(self.now + seconds, self.seconds)):
                if lights is not None:
                    if now % step == 0 and decide(signals, policy, tape, now, step):
                        lights.plan(now)
                    lights.show(now)
                simulation.step(begin + now + 1)
                self._arrivals.append(simulation.getArrivedNumber())
                self.now = now + 1
                if self.now % step == 0:
                    sensors.look(self.now, step)
        return float(sensors.delays.sum() - before)

    def finish(self) -> Outcome:
        with self.session.guard():
            vehicle = self.session.sumo.vehicle
            still = max(map(vehicle.getWaitingTime, vehicle.getIDList()), default=0)
            self.session.stop()
            depart, arrival, late, lost, stood = _trips(self.session.folder / f"{PREFIX}trips.xml")
        return Outcome(
            delay=float((late + lost).sum()) / max(len(late), 1),
            arrived=int((arrival >= 0).sum()),
            inside=int(((depart >= 0) & (arrival < 0)).sum()),
            outside=int((depart < 0).sum()),
            longest_wait=float((late + stood).max(initial=0)),
            longest_red=None if self.own else int(self.signals.junctions["longest_red"].max()),
            gridlock=still >= STUCK_SECONDS,
            arrivals=np.cumsum(self._arrivals),
            junction_delays=self._sensors.delays,
        )

    def close(self) -> None:
        self.session.close()


def _trips(path: Path) -> np.ndarray:
    """Columns of SUMO's record of trips. A time of -1 means that it never came."""
    names, rows = ("depart", "arrival", "departDelay", "timeLoss", "waitingTime"), []

    def read(tag: str, attributes: dict[str, str]) -> None:
        if tag == "tripinfo":
            rows.append([float(attributes[name]) for name in names])

    parser = expat.ParserCreate()
    parser.StartElementHandler = read
    with path.open("rb") as file:
        parser.ParseFile(file)
    return np.reshape(rows, (-1, len(names))).T

"""The signals of a loaded SUMO network, in the terms of `layout`."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple, Self
from xml.etree import ElementTree

import numpy as np

from regretless.core.errors import InputError
from regretless.traffic.signals.layout import MOST_PHASES, Junction, SignalLayout, phase_sets
from regretless.traffic.simulators.sumo.programs import STRENGTH, Phase, SignalProgram

CLEARANCE = 5  # seconds that a new green may wait for vehicles stranded in the junction
PROGRAM_ID = "regretless"
# libsumo's numbers for the types that show one phase at a time; not rail signals or NEMA rings.
_TYPES = {0: "static", 3: "actuated", 5: "delay_based"}


class OwnProgram(NamedTuple):
    """A `<tlLogic>` of the user's. `timetabled` says that a timetable switches its signal."""

    program: SignalProgram
    type: str
    offset: str
    parameters: dict[str, str]
    timetabled: bool

    @property
    def is_adaptive(self) -> bool:
        """Whether SUMO varies its greens with the traffic."""
        phases = self.program.phases
        return self.type != "static" and any(p.min_duration < p.max_duration for p in phases)


@dataclass
class SumoNetwork:
    """A link is one way through a junction. Lanes are numbered over all junctions."""

    junctions: list[Junction] = field(default_factory=list)
    own: list[OwnProgram] = field(default_factory=list)
    # By signal and link index: the lane, junction, open, priority and home.
    links: dict[tuple[str, int], tuple[int, ...]] = field(default_factory=dict)
    # By junction: the lanes inside it, each with its light in each phase.
    inner: list[list[tuple[str, list[int]]]] = field(default_factory=list)
    crossings: list[int] = field(default_factory=list)
    exits: dict[str, int] = field(default_factory=dict)  # lanes that leave a junction, numbered
    feeds: list[tuple[int, int]] = field(default_factory=list)  # (lane, exit)
    behind: dict[str, int] = field(default_factory=dict)  # the junction just crossed, by lane
    speed_limits: list[float] = field(default_factory=list)  # by lane
    left_alone: list[str] = field(default_factory=list)  # signals that keep their own programs

    @classmethod
    def of(cls, sumo: ModuleType, name: str, scheduled: dict[str, list[str]]) -> Self:
        """Read the running simulation. `scheduled` has the programs of each timetabled signal."""
        network = cls()
        for signal in sumo.trafficlight.getIDList():
            own = _own_program(sumo, signal, scheduled.get(signal, []))
            if own and any(sumo.trafficlight.getControlledLinks(signal)):
                network._add(sumo, signal, own.program)
                network.own.append(own)
            else:
                network.left_alone.append(signal)
        if not network.junctions:
            remedy = (
                "switch them on, and give them programs of type static, actuated or delay_based"
                if network.left_alone
                else "add some with netedit, or with netconvert --tls.guess"
            )
            raise InputError(
                f"{name} has no traffic signals with 2 to {MOST_PHASES} green phases to choose "
                f"from; {remedy}"
            )
        return network

    def replacements(self, layout: SignalLayout, *, actuated: bool) -> ElementTree.Element:
        """The programs that SUMO must run in place of the user's, for `fixed` or `actuated`.

        A signal gets none if its own program is already of that kind, and keeps the limits.
        """
        root = ElementTree.Element("additional")
        for place, own in enumerate(self.own):
            limits, program = layout.phases(place), own.program
            greens = layout.fitted(place, limits["planned"]).tolist()
            longest = layout.fitted(place, limits["max_green"]).tolist()
            kind = "actuated" if actuated else own.type if own.is_adaptive else "static"
            suits = not actuated or (own.type == kind and own.is_adaptive and not own.timetabled)
            cut = layout.is_limited and (own.is_adaptive or greens != program.planned)
            if suits and not cut:
                continue
            about = {"id": self.junctions[place].name, "type": kind, "offset": own.offset}
            logic = ElementTree.SubElement(root, "tlLogic", about, programID=PROGRAM_ID)
            for key, value in own.parameters.items():
                ElementTree.SubElement(logic, "param", key=key, value=value)
            for number, phase in enumerate(program.phases):
                times: dict[str, float] = {"duration": phase.duration}
                if number in program.greens:
                    k = program.greens.index(number)
                    if greens[k] != program.planned[k]:
                        times["duration"] = greens[k]
                    if kind != "static":
                        times |= {"minDur": limits["min_green"][k], "maxDur": longest[k]}
                attributes = {name: str(seconds) for name, seconds in times.items()}
                if phase.successors != ((number + 1) % len(program.phases),):
                    attributes["next"] = " ".join(map(str, phase.successors))
                ElementTree.SubElement(logic, "phase", attributes, state=phase.state)
        return root

    def _add(self, sumo: ModuleType, signal: str, program: SignalProgram) -> None:
        place, first, count = len(self.junctions), len(self.speed_limits), len(program.greens)
        strengths = np.array([[STRENGTH.get(c, 0) for c in state] for state in program.states]).T
        ways: list[tuple[int, str, str, str]] = [
            (index, source, exit, via)
            for index, link in enumerate(sumo.trafficlight.getControlledLinks(signal))
            for source, exit, via in link
        ]
        # A crossing is entered from a walking area, which it shares, so it goes by its own name.
        sources = [exit if source.startswith(":") else source for _, source, exit, _ in ways]
        lanes = list(dict.fromkeys(sources))
        serves, sets = np.zeros((len(lanes), count), int), np.transpose(phase_sets(strengths))
        inner = []
        for (index, _, exit, via), source in zip(ways, sources, strict=True):
            lane = lanes.index(source)
            serves[lane] = np.maximum(serves[lane], strengths[index])
            self.links.setdefault((signal, index), (first + lane, place, *sets[index].tolist()))
            if source.startswith(":"):
                self.crossings.append(first + lane)
            else:
                self.feeds.append((first + lane, self.exits.setdefault(exit, len(self.exits))))
                self.behind[exit] = place
                while via:
                    self.behind[via] = place
                    inner.append((via, strengths[index].tolist()))
                    via = sumo.lane.getLinks(via)[0][4]
        self.inner.append(inner)
        green_time = (serves > 0) @ program.planned
        ends = np.array([sumo.lane.getShape(lane)[-1] for lane in lanes])
        changes = [
            [sum(seconds for _, seconds in program.change(a, b)) for b in range(count)]
            for a in range(count)
        ]
        self.junctions.append(
            Junction(
                signal,
                tuple(ends.mean(axis=0).tolist()),
                lanes,
                (green_time >= np.median(green_time)).tolist(),
                serves,
                np.array(changes),
                program.planned,
                program.shortest,
                CLEARANCE,
            )
        )
        self.speed_limits += [max(sumo.lane.getMaxSpeed(lane), 1.0) for lane in lanes]


def _own_program(sumo: ModuleType, signal: str, scheduled: list[str]) -> OwnProgram | None:
    """The program whose phases a controller chooses from, or None if there is no choice to make.

    It is the one in force, unless the signal's timetable has another that serves more links.
    """
    logics = {logic.programID: logic for logic in sumo.trafficlight.getAllProgramLogics(signal)}
    offset = sumo.trafficlight.getParameter(signal, "offset") or "0"
    candidates = []
    for name in (sumo.trafficlight.getProgram(signal), *scheduled):
        logic = logics.get(name)
        if logic is None or logic.type not in _TYPES or not logic.phases:
            continue
        kind, phases = _TYPES[logic.type], []
        for number, phase in enumerate(logic.phases, 1):
            successors = tuple(k for k in phase.next if k >= 0) or (number % len(logic.phases),)
            times = phase.duration, phase.minDur, phase.maxDur
            # Only an actuated program chooses among several.
            phases.append(Phase(phase.state, *times, successors[: None if logic.type == 3 else 1]))
        if 2 <= len((program := SignalProgram.of(phases)).greens) <= MOST_PHASES:
            parameters = dict(logic.subParameter)
            candidates.append(OwnProgram(program, kind, offset, parameters, bool(scheduled)))
    return max(candidates, key=lambda own: own.program.served_links, default=None)

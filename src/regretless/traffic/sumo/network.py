"""The signals of a loaded SUMO network, in the terms of `layout`."""

from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

from regretless.core.errors import InputError
from regretless.traffic.layout import MOST_PHASES, Junction, Layout, phase_sets
from regretless.traffic.sumo.programs import STRENGTH, Program

CLEARANCE = 5
_ROAD_SIGNALS = (0, 3, 5)  # static, actuated and delay-based; not rail signals or NEMA rings


@dataclass
class Network:
    """A link is one way through a junction. Lanes are numbered over all junctions."""

    junctions: list[Junction] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)
    own_plans: list[tuple[list[tuple[str, float]], str]] = field(default_factory=list)
    # By signal and link index: the lane, junction, open, priority and home.
    links: dict[tuple[str, int], tuple[int, ...]] = field(default_factory=dict)
    # By junction: the lanes inside it, each with its light in each phase.
    inner: list[list[tuple[str, list[int]]]] = field(default_factory=list)
    crossings: list[int] = field(default_factory=list)
    exits: dict[str, int] = field(default_factory=dict)  # lanes that leave a junction, numbered
    feeds: list[tuple[int, int]] = field(default_factory=list)  # (lane, exit)
    behind: dict[str, int] = field(default_factory=dict)  # the junction just crossed, by lane
    paces: list[float] = field(default_factory=list)  # the speed limit of each lane
    left_alone: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, sumo: Any, name: str) -> "Network":
        network, lights = cls(), sumo.trafficlight
        for signal in lights.getIDList():
            running = lights.getProgram(signal)
            logics = [x for x in lights.getAllProgramLogics(signal) if x.programID == running]
            phases = logics[0].phases if logics and logics[0].type in _ROAD_SIGNALS else []
            program = Program.of(phases)
            if 2 <= len(program.greens) <= MOST_PHASES and any(lights.getControlledLinks(signal)):
                network._add(sumo, signal, program)
                plan = [(phase.state, phase.duration) for phase in phases]
                network.own_plans.append((plan, lights.getParameter(signal, "offset") or "0"))
            else:
                network.left_alone.append(signal)
        if not network.junctions:
            raise InputError(
                f"{name} has no traffic signals with 2 to {MOST_PHASES} green phases to choose "
                "from; add some with netedit, or with netconvert --tls.guess"
            )
        return network

    def as_xml(self, layout: Layout, *, actuated: bool) -> ElementTree.ElementTree:
        """Programs for SUMO to run: each signal's own, within the limits of `layout`."""
        root = ElementTree.Element("additional")
        for place, (program, (plan, offset)) in enumerate(
            zip(self.programs, self.own_plans, strict=True)
        ):
            kind, phases = "actuated" if actuated else "static", layout.phases(place)
            about = {"id": self.junctions[place].name, "type": kind, "offset": offset}
            logic = ElementTree.SubElement(root, "tlLogic", about, programID="regretless")
            greens = layout.fitted(place, phases["planned"])
            longest = layout.fitted(place, phases["max_green"])
            turn = 0
            for state, seconds in plan:
                phase = ElementTree.SubElement(logic, "phase", state=state, duration=str(seconds))
                if turn < len(greens) and (state, np.ceil(seconds)) == program.greens[turn]:
                    if greens[turn] != phases["planned"][turn]:
                        phase.set("duration", str(greens[turn]))
                    if actuated:
                        phase.set("minDur", str(phases["min_green"][turn]))
                        phase.set("maxDur", str(longest[turn]))
                    turn += 1
        return ElementTree.ElementTree(root)

    def _add(self, sumo: Any, signal: str, program: Program) -> None:
        place, first, count = len(self.junctions), len(self.paces), len(program.greens)
        strengths = np.array([[STRENGTH.get(c, 0) for c in state] for state, _ in program.greens]).T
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
        planned = [seconds for _, seconds in program.greens]
        green_time = (serves > 0) @ planned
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
                planned,
                program.shortest,
                CLEARANCE,
            )
        )
        self.programs.append(program)
        self.paces += [max(sumo.lane.getMaxSpeed(lane), 1.0) for lane in lanes]

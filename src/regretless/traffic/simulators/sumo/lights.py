"""Carry out in SUMO the changes of phase that a controller has chosen."""

from collections import defaultdict
from functools import cache
from types import ModuleType

from regretless.traffic.signals.layout import Signals
from regretless.traffic.simulators.sumo.network import CLEARANCE, SumoNetwork

_CRAWLING = 2.0  # metres a second
_ALL_RED = str.maketrans("yYu", "rrr")


class Lights:
    """A new green waits up to CLEARANCE seconds for vehicles that are stranded in the junction.

    A controller may skip the phase in which the network's own plan lets those who turn get clear.
    Cross traffic would then hem them in for good.
    """

    def __init__(self, sumo: ModuleType, network: SumoNetwork, signals: Signals) -> None:
        self.sumo, self.network, self.junctions = sumo, network, signals.junctions
        self._phases = [0] * len(network.junctions)
        self._states = [own.program.states[0] for own in network.own]
        self._ways = [cache(own.program.change) for own in network.own]
        # By second: the junction, its lights, the lanes to be clear first, and how long to wait.
        self._due: dict[int, list[tuple[int, str, list[str], int]]] = defaultdict(list)
        self._due[0] = [(place, state, [], 0) for place, state in enumerate(self._states)]

    def plan(self, now: int) -> None:
        for place, new in enumerate(self.junctions["phase"].tolist()):
            if new != (old := self._phases[place]):
                self._phases[place], at = new, now
                for state, seconds in self._ways[place](old, new):
                    self._due[at].append((place, state, [], 0))
                    at += seconds
                left = [
                    lane for lane, lit in self.network.inner[place] if lit[old] and not lit[new]
                ]
                green = self.network.own[place].program.states[new]
                self._due[at].append((place, green, left, CLEARANCE))

    def show(self, now: int) -> None:
        speed = self.sumo.lane.getLastStepMeanSpeed  # the limit, if the lane is empty
        for place, state, left, patience in self._due.pop(now, ()):
            if patience and left and min(map(speed, left)) < _CRAWLING:
                self._due[now + 1].append((place, state, left, patience - 1))
                self.junctions["green_at"][place] += 1
                self.junctions["free_at"][place] += 1
                state = self._states[place].translate(_ALL_RED)
            self._states[place] = state
            self.sumo.trafficlight.setRedYellowGreenState(self.network.junctions[place].name, state)

"""What each vehicle of a SUMO run has lost, from SUMO's record of trips."""

from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from xml.parsers import expat

import numpy as np


class Trips(NamedTuple):
    """A value for each vehicle, named as in SUMO's `<tripinfo>`. A time of −1 never came."""

    depart: np.ndarray
    arrival: np.ndarray
    departDelay: np.ndarray
    timeLoss: np.ndarray
    waitingTime: np.ndarray


class TripRecorder:
    """Follows the vehicles that SUMO keeps no record of, as their type switches its device off."""

    def __init__(self, sumo: ModuleType) -> None:
        self._vehicle, self._simulation = sumo.vehicle, sumo.simulation
        self._driving: dict[str, list[float]] = {}
        self._rows: list[list[float]] = []
        self._add(sumo.vehicle.getIDList())

    def follow(self) -> None:
        """Call this after each second of the simulation."""
        arrived = self._simulation.getArrivedIDList()
        self._add([name for name in self._simulation.getDepartedIDList() if name not in arrived])
        for name in self._driving.keys() & arrived:
            self._driving.pop(name)[1] = self._simulation.getTime()
        for name, row in self._driving.items():
            row[3] = self._vehicle.getTimeLoss(name)
            row[4] += self._vehicle.getWaitingTime(name) > 0

    def add_waiting(self) -> None:
        """Call this at the end, for the vehicles that never got in."""
        self._add(self._simulation.getPendingVehicles())

    def read(self, record: Path) -> Trips:
        """These trips, and those of SUMO's `record`, which is complete once SUMO has stopped."""
        rows = self._rows.copy()

        def add(tag: str, attributes: dict[str, str]) -> None:
            if tag == "tripinfo":
                rows.append([float(attributes[name]) for name in Trips._fields])

        parser = expat.ParserCreate()
        parser.StartElementHandler = add
        with record.open("rb") as file:
            parser.ParseFile(file)
        return Trips(*np.reshape(rows, (-1, len(Trips._fields))).T)

    def _add(self, names: list[str]) -> None:
        vehicle = self._vehicle
        for name in names:
            if vehicle.getParameter(name, "has.tripinfo.device") != "true":
                depart = max(vehicle.getDeparture(name), -1)
                self._driving[name] = row = [depart, -1, vehicle.getDepartDelay(name), 0, 0]
                self._rows.append(row)

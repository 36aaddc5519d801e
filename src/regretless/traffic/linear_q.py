"""Greedy control by a Q that is linear in one feature for each lane.

Q(s, a) = Σ θᵢ φᵢ(s, a) is a cost, and adds over lanes, so the greedy step splits by junction. A
lane's feature follows from one reading of it, and from the light that the action gives it.
"""

from dataclasses import dataclass

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.compiled.records import Struct
from regretless.core.schema import COUNT, Array
from regretless.core.storage import stored
from regretless.traffic.signals.controller import (
    THRESHOLDS,
    WAITS,
    CompiledController,
    SignalledNetwork,
    Trained,
    check_weights,
    compiled,
)
from regretless.traffic.signals.guards import flows, is_open, vehicles_near
from regretless.traffic.signals.layout import Signals

RED, TURNING_GREEN, STAYING_GREEN = range(3)
PERIOD = 5  # seconds from one state of the paper's process to the next
NEAR = 4  # seconds from the stop line within which a moving vehicle counts
_SOME, _MANY, _LONG = 6, 14, 90  # the printed thresholds of queues, and of seconds at red
# Roughly how long a vehicle has yet to wait, by its light. Ending a green pays only once the
# others hold (16 − 4)/(16 − 13) times as many vehicles.
_WAITS = (16.0, 13.0, 4.0)


@lean_inline
def printed_level(queue: float, red: int) -> int:
    """The paper's k, from 1 to 6."""
    return 1 + 2 * (int(queue >= _SOME) + int(queue >= _MANY)) + int(red >= _LONG)


@lean_inline
def feature(kind: int, reading: float, light: int) -> float:
    """φᵢ. The reading is k for the printed THRESHOLDS, and the count of vehicles for WAITS."""
    if kind == THRESHOLDS:
        return 0.01 * (reading if light == RED else 7 - reading)
    return reading * _WAITS[light]


@lean_inline
def light_of(green: bool, stays: bool) -> int:
    """The light of a lane that is `green` or not in a phase, which `stays` or is a new one."""
    return green * (TURNING_GREEN + stays)


@lean_inline
def phase_by_q(
    signals: Signals, junction: Struct, kind: int, theta: np.ndarray, q: np.ndarray
) -> np.uint32:
    """The phase of least Q, and the present one on a tie. `q` is room to work in."""
    present = junction.phase
    for phase in range(junction.phases):
        q[phase] = 0
    for place in range(junction.first_lane, junction.last_lane):
        lane, printed = signals.lanes[place], kind == THRESHOLDS
        reading = (
            printed_level(lane.queue, lane.red)
            if printed
            else float(vehicles_near(signals, place, NEAR))
        )
        at_red = feature(kind, reading, RED)  # taken off, so that equal phases tie exactly
        for phase in range(junction.phases):
            green = is_open(lane, phase) if printed else flows(lane, phase, present)
            q[phase] += theta[place] * (
                feature(kind, reading, light_of(green, phase == present)) - at_red
            )
    best = present
    for phase in range(junction.phases):
        best = np.uint32(phase) if q[phase] < q[best] else best
    return best


@stored("traffic.LinearQ")
@dataclass(eq=False, repr=False, kw_only=True)
class LinearQ(Trained):
    """What `train_paper` learns. A lane's feature is its vehicles, times the wait ahead of them.

    `weights_` has a weight for each lane, from `rounds_` rounds of policy iteration.
    """

    weights_: np.ndarray
    rounds_: int = 0

    _SCHEMA = {"weights_": Array(np.floating, None), "rounds_": COUNT}
    _KIND = WAITS

    def policy(self, network: SignalledNetwork) -> CompiledController:
        self.check(network)
        return compiled(self._KIND, check_weights(self.weights_, network.layout.lane_count))


@stored("traffic.Thresholded")
class Thresholded(LinearQ):
    """The controller as Prashanth, Korda and Munos (2014) print it, with thresholded features.

    It decides every 5 s, and cannot tell five waiting vehicles from none.
    """

    _KIND = THRESHOLDS

"""Green for the longest queue, with a lead that keeps the present phase from ending too soon."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.compiled.records import Struct
from regretless.core.checks import check_count, check_positive
from regretless.core.storage import stored
from regretless.traffic.signals.controller import (
    COUNTS,
    CompiledController,
    SignalController,
    SignalledNetwork,
    compiled,
)
from regretless.traffic.signals.guards import flows, vehicles_near
from regretless.traffic.signals.layout import SIGHT, Signals, check_seconds

REACH, HOLD, MARGIN, PRESSURE, PERIOD = range(5)  # the places of a compiled rule's numbers


@lean_inline
def phase_by_counts(
    signals: Signals, junction: Struct, numbers: np.ndarray, counts: np.ndarray
) -> np.uint32:
    """The phase that would move most vehicles, if that is above hold × the present + margin.

    Under pressure, a lane's count is less the queue that it feeds. `counts` is room to work in.
    """
    for phase in range(junction.phases):
        counts[phase] = 0
    for place in range(junction.first_lane, junction.last_lane):
        lane = signals.lanes[place]
        count = vehicles_near(signals, place, int(numbers[REACH]))
        count = max(count - numbers[PRESSURE] * lane.beyond, np.float32(0))
        for phase in range(junction.phases):
            counts[phase] += count * flows(lane, phase, junction.phase)
    best, most = junction.phase, numbers[HOLD] * counts[junction.phase] + numbers[MARGIN]
    for phase in range(junction.phases):
        if counts[phase] > most:
            best, most = np.uint32(phase), counts[phase]
    return best


@stored("traffic.LongestQueue")
@dataclass(frozen=True, kw_only=True)
class LongestQueue(SignalController):
    """Green for the phase with most vehicles, once that is above `hold` × the present + `margin`.

    Vehicles count if they stand, or are within `reach` seconds of the stop line. It looks every
    `period` seconds of green.
    """

    reach: int = 4
    hold: float = 4.0
    margin: float = 0.0
    period: int = 1

    _OPTIONS = {
        "reach": partial(check_count, most=SIGHT),
        "hold": check_positive,
        "margin": partial(check_positive, zero=True),
        "period": check_seconds,
    }
    _PRESSURE = 0

    def policy(self, network: SignalledNetwork) -> CompiledController:
        numbers = [self.reach, self.hold, self.margin, self._PRESSURE, self.period]
        return compiled(COUNTS, np.minimum(numbers, 1e9))

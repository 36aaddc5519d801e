"""Fixed timing: the phases in turn, by the clock."""

from dataclasses import dataclass

import numpy as np

from regretless.compiled.kernel import lean_inline
from regretless.core.checks import check_number, optional
from regretless.core.storage import stored
from regretless.traffic.signals.controller import (
    CYCLE,
    CompiledController,
    SignalController,
    SignalledNetwork,
    compiled,
)
from regretless.traffic.signals.layout import Signals, check_seconds


@lean_inline
def phase_by_clock(signals: Signals, place: int, numbers: np.ndarray, now: int) -> np.uint32:
    """`numbers` holds when each phase ends in its cycle, and then each junction's offset."""
    junction = signals.junctions[place]
    cycle = np.uint32(numbers[junction.first_phase + junction.phases - 1])
    clock, wish = np.uint32(now + numbers[len(signals.phases) + place]) % cycle, 0
    for phase in range(junction.phases):
        wish += clock >= numbers[junction.first_phase + phase]
    return np.uint32(wish)


@stored("traffic.Fixed")
@dataclass(frozen=True, kw_only=True)
class Fixed(SignalController):
    """By default the network's own plan, which in SUMO is whatever SUMO alone would run.

    cycle: stretch the plan's greens to a cycle of this many seconds.
    wave: start each junction later by the time to drive to it from the south-west corner, at
        this many metres a second; or, if negative, from the north-east.
    """

    cycle: int | None = None
    wave: float = 0.0

    _OPTIONS = {"cycle": optional(check_seconds), "wave": check_number}

    def policy(self, network: SignalledNetwork) -> CompiledController:
        layout, ends, offsets = network.layout, [], []
        for place, junction in enumerate(layout.junctions):
            greens, order = np.array(junction.planned), np.arange(len(junction.planned))
            changes = junction.changes[np.roll(order, 1), order]
            if self.cycle is not None:
                greens = _share_out(self.cycle - changes.sum(), greens, layout.phases(place))
            ends.append(np.cumsum(layout.fitted(place, greens) + changes))
            lag = round(sum(junction.position) / self.wave) if abs(self.wave) > 1e-3 else 0
            offsets.append((changes[0] - lag) % ends[-1][-1])
        return compiled(CYCLE, np.concatenate([*ends, offsets]))


def _share_out(time: int, shares: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Whole seconds that add up to `time`, in proportion to `shares` above the minimum greens."""
    greens = phases["min_green"].astype(int)
    for _ in range(min(time, phases["max_green"].sum()) - greens.sum()):
        greens[np.where(greens < phases["max_green"], greens / shares, np.inf).argmin()] += 1
    return greens

"""Actuated control, which SUMO carries out itself."""

from dataclasses import dataclass

import numpy as np

from regretless.core.storage import stored
from regretless.traffic.signals.controller import (
    GIVEN,
    CompiledController,
    SignalController,
    SignalledNetwork,
    compiled,
)


@stored("traffic.Actuated")
@dataclass(frozen=True)
class Actuated(SignalController):
    """SUMO's own actuated control: the phases in turn, each for as long as vehicles keep coming."""

    def policy(self, network: SignalledNetwork) -> CompiledController:
        return compiled(GIVEN, np.zeros(len(network.layout.junctions)))

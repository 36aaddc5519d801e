"""The share of weight that `FixedShare` and `ShortestPath` hand back, and what that costs."""

import math

from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct


@kernel
def complexity(state: Struct, log_arms: float) -> float:
    """The nats that it takes to name the arms to beat, and the rounds at which they change."""
    rounds = math.log(2 + state.learned / max(state.switches, 1.0))
    return max(log_arms, 0.5) * (state.switches + 1) + state.switches * rounds


@kernel
def next_share(state: Struct) -> float:
    """Count a round. Unless the share is fixed, it is about the switches over the rounds so far."""
    state.learned += 1
    if math.isnan(state.share):
        return state.switches / (state.learned + 2 * state.switches + 1)
    return state.share

"""The controller that training chose, with the record of how it did so."""

from dataclasses import dataclass

from regretless.core.storage import stored
from regretless.traffic.signals.controller import (
    CompiledController,
    SignalController,
    SignalledNetwork,
    Trained,
)


@stored("traffic.Learned")
@dataclass(eq=False, repr=False, kw_only=True)
class Learned(Trained):
    """What `train` found. `chosen_` is a `Search`, or the best rule if that did no worse.

    `rules_` has the best setting of each rule, and `trials_` the stage, the controller, the hours
    so far and the mean delay of each trial.
    """

    chosen_: SignalController
    rules_: dict[str, SignalController]
    trials_: list[tuple[str, str, float, float]]

    _SCHEMA = {
        "chosen_": SignalController,
        "rules_": dict[str, SignalController],
        "trials_": list[tuple[str, str, float, float]],
    }

    def policy(self, network: SignalledNetwork) -> CompiledController:
        self.check(network)
        return self.chosen_.policy(network)

    @property
    def acting(self) -> SignalController:
        return self.chosen_

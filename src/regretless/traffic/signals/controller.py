"""The base of the controllers. Each runs on both simulators, behind the limits of `guards`."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from regretless.core.checks import Check
from regretless.core.errors import InputError
from regretless.core.storage import Saveable
from regretless.traffic.signals.layout import SignalLayout

# The kinds of `CompiledController`. With GIVEN, its numbers are the phase wished for each junction.
GIVEN, CYCLE, COUNTS, THRESHOLDS, WAITS, SEARCH = range(6)


class SignalledNetwork(Protocol):
    name: str
    layout: SignalLayout


class CompiledController(NamedTuple):
    """A controller as kernels read it. A linear Q chooses at random a share `explore` of times."""

    kind: int
    numbers: np.ndarray
    explore: float = 0.0
    seed: int = 0


def compiled(kind: int, numbers: ArrayLike) -> CompiledController:
    return CompiledController(kind, np.array(numbers, np.float32).ravel())


class SignalController(Saveable):
    """What chooses the phases of a network's signals. Its public name is `Controller`."""

    _OPTIONS: ClassVar[dict[str, Check]] = {}
    _SCHEMA = {}

    def __post_init__(self) -> None:
        for name, check in self._OPTIONS.items():
            check(name, getattr(self, name))

    def policy(self, network: SignalledNetwork) -> CompiledController:
        """The form that kernels read, checked against the network, as they check nothing."""
        raise NotImplementedError

    @property
    def acting(self) -> "SignalController":
        """The controller that makes the choices: this one, unless it stands for another."""
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class Trained(SignalController):
    """A controller that belongs to the network it was trained on."""

    network: str
    fingerprint: str
    hours_: float

    _SCHEMA = {"network": str, "fingerprint": str, "hours_": float}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.network}, {self.hours_:.3g} simulated hours)"

    def check(self, network: SignalledNetwork) -> None:
        if network.layout.fingerprint != self.fingerprint:
            raise InputError(
                f"this controller was trained for {self.network}, whose signals differ from those "
                f"of {network.name}; train one for this network"
            )


def check_controller(controller: object) -> SignalController:
    if not isinstance(controller, SignalController):
        raise InputError(
            f"a {type(controller).__name__} does not control signals; give a controller of "
            "regretless.traffic, such as `regretless traffic --out` saves"
        )
    return controller


def check_weights(weights: np.ndarray, count: int) -> np.ndarray:
    if np.shape(weights) != (count,) or not np.isfinite(weights).all():
        raise InputError(f"the controller needs {count:,} finite weights; train it again")
    return weights

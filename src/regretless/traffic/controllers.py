"""The controllers. Each runs on both simulators, behind the limits of `guards`."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from regretless.core.checks import check_choice, check_positive
from regretless.core.errors import InputError
from regretless.core.storage import Fits, Saveable, stored
from regretless.traffic import deciding
from regretless.traffic.deciding import Policy
from regretless.traffic.layout import SIGHT, Layout, check_seconds


class Network(Protocol):
    name: str
    layout: Layout


class Controller(Saveable):
    def policy(self, network: Network) -> Policy:
        """The form that kernels read, checked against the network, as they check nothing."""
        raise NotImplementedError

    def _check_loaded(self, fits: Fits) -> None:
        """It can be made again, and shown. `policy` checks the rest."""
        fits(repr(type(self)(**vars(self))), "a field")


@stored("traffic.Fixed")
@dataclass(frozen=True, kw_only=True)
class Fixed(Controller):
    """The phases in turn, by the clock. By default it is the network's own plan.

    cycle: stretch the plan's greens to a cycle of this many seconds.
    wave: start each junction later by the time to drive to it from the south-west corner, at
        this many metres a second; or, if negative, from the north-east.
    """

    cycle: int | None = None
    wave: float = 0.0

    def _check_loaded(self, fits: Fits) -> None:
        fits(isinstance(self.wave, int | float), "the wave")

    def policy(self, network: Network) -> Policy:
        layout, ends, offsets = network.layout, [], []
        check_positive("the size of wave", abs(self.wave), zero=True)
        for place, junction in enumerate(layout.junctions):
            greens, order = np.array(junction.planned), np.arange(len(junction.planned))
            changes = junction.changes[np.roll(order, 1), order]
            if self.cycle is None:
                greens = layout.fitted(place, greens)
            else:
                time = check_seconds("cycle", self.cycle) - changes.sum()
                greens = layout.fitted(place, _shared(time, greens, layout.phases(place)))
            ends.append(np.cumsum(greens + changes))
            lag = round(sum(junction.position) / self.wave) if abs(self.wave) > 1e-3 else 0
            offsets.append((changes[0] - lag) % ends[-1][-1])
        return _policy(deciding.CYCLE, np.concatenate([*ends, offsets]))


@stored("traffic.Actuated")
@dataclass(frozen=True)
class Actuated(Controller):
    """SUMO's own actuated control: the phases in turn, each for as long as vehicles keep coming."""

    def policy(self, network: Network) -> Policy:
        return _policy(deciding.GIVEN, np.zeros(len(network.layout.junctions)))


@stored("traffic.LongestQueue")
@dataclass(frozen=True, kw_only=True)
class LongestQueue(Controller):
    """Green for the phase with most vehicles, once that is above `hold` × the present + `margin`.

    Vehicles count if they stand, or are within `reach` seconds of the stop line. It looks every
    `period` seconds of green.
    """

    reach: int = 4
    hold: float = 4.0
    margin: float = 0.0
    period: int = 1

    _PRESSURE = 0

    def __post_init__(self) -> None:
        check_choice("reach", self.reach, range(SIGHT + 1))
        check_positive("hold", self.hold)
        check_positive("margin", self.margin, zero=True)
        check_seconds("period", self.period)

    def policy(self, network: Network) -> Policy:
        self.__post_init__()
        numbers = [self.reach, self.hold, self.margin, self._PRESSURE, self.period]
        return _policy(deciding.COUNTS, np.minimum(numbers, 1e9))


@stored("traffic.MaxPressure")
@dataclass(frozen=True, kw_only=True)
class MaxPressure(LongestQueue):
    """Every `period`, green for the phase whose queues most exceed those that they feed.

    With `reach=0` and `hold=1` it is the rule of Varaiya (2013).
    """

    reach: int = 0
    hold: float = 1.0
    period: int = 10

    _PRESSURE = 1


@dataclass(eq=False, repr=False, kw_only=True)
class Trained(Controller):
    """A controller that belongs to the network it was trained on."""

    network: str
    fingerprint: str
    hours_: float

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.network}, {self.hours_:.3g} simulated hours)"

    def _check_loaded(self, fits: Fits) -> None:
        super()._check_loaded(fits)
        fits(isinstance(self.fingerprint, str), "the fingerprint")

    def check(self, network: Network) -> None:
        if network.layout.fingerprint != self.fingerprint:
            raise InputError(
                f"this controller was trained for {self.network}, whose signals differ from those "
                f"of {network.name}; train one for this network"
            )


@stored("traffic.Thresholded")
@dataclass(eq=False, repr=False, kw_only=True)
class Thresholded(Trained):
    """The paper's controller, with a weight for each lane. See `train_paper`."""

    weights_: np.ndarray
    rounds_: int = 0

    def policy(self, network: Network) -> Policy:
        self.check(network)
        return _policy(deciding.THRESHOLDS, _shaped(self.weights_, network.layout.lane_count))


@stored("traffic.Search")
@dataclass(eq=False, repr=False)
class Search(Controller):
    """Each junction searches ahead, with the `prices` of so many `rounds` of LSPI at the leaves."""

    prices: np.ndarray
    rounds: int

    def __repr__(self) -> str:
        return f"Search(rounds={self.rounds})"

    def policy(self, network: Network) -> Policy:
        return _policy(deciding.SEARCH, _shaped(self.prices, network.layout.price_count))


@stored("traffic.Learned")
@dataclass(eq=False, repr=False, kw_only=True)
class Learned(Trained):
    """What `train` found. `chosen_` is a `Search`, or the best rule if that was not clearly worse.

    `rules_` has the best setting of each rule, and `trials_` the stage, the controller, the hours
    so far and the mean delay of each trial.
    """

    chosen_: Controller
    rules_: dict[str, Controller]
    trials_: list[tuple[str, str, float, float]]

    def _check_loaded(self, fits: Fits) -> None:
        super()._check_loaded(fits)
        fits(
            all(isinstance(c, Controller) for c in (self.chosen_, *self.rules_.values())), "a rule"
        )

    def policy(self, network: Network) -> Policy:
        self.check(network)
        return self.chosen_.policy(network)


def acting(controller: Controller | None) -> Controller | None:
    return controller.chosen_ if isinstance(controller, Learned) else controller


def check_controller(controller: object) -> Controller:
    if not isinstance(controller, Controller):
        raise InputError(
            f"a {type(controller).__name__} does not control signals; give a controller of "
            "regretless.traffic, such as `regretless traffic --out` saves"
        )
    return controller


def _policy(kind: int, numbers: Any) -> Policy:
    return Policy(kind, np.array(numbers, np.float32).ravel())


def _shaped(weights: Any, *shape: int) -> np.ndarray:
    if np.shape(weights) != shape or not np.isfinite(weights).all():
        raise InputError(f"the controller needs finite weights of shape {shape}; train it again")
    return np.asarray(weights)


def _shared(time: int, shares: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Whole seconds that add up to `time`, in proportion to `shares` above the minimum greens."""
    greens = phases["min_green"].astype(int)
    for _ in range(min(time, phases["max_green"].sum()) - greens.sum()):
        greens[np.where(greens < phases["max_green"], greens / shares, np.inf).argmin()] += 1
    return greens

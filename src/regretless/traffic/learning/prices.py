"""Learn by LSPI what a queued vehicle will cost, on each lane in each phase.

All junctions share one model, so that a few hours are enough. A price is linear in what was
measured of its lane: whether it has green, how long it waits for green, and its traffic.
"""

from typing import NamedTuple

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.control import LSPI
from regretless.rows.transitions import Transitions
from regretless.traffic.signals.layout import SignalLayout
from regretless.traffic.simulators.deciding import DUE_SOON, SOON, Recording

_GREEN, _RED = 7.0, 15.0  # seconds: the prices before learning, which the ridge draws towards
_DISCOUNT = 0.993  # a second
_WAIT_SCALE = 50.0  # seconds: a wait counts in proportion at first, and less beyond this
_RIDGE = 300.0
_MOST_JUNCTIONS = 18  # whose steps LSPI sees
_LEVEL = 30.0  # the size of a junction's own constant, so that the ridge spares it


class JunctionChoices(NamedTuple):
    """One junction's free choices in one run."""

    phases: np.ndarray
    changed: np.ndarray
    seen: np.ndarray  # choices × (queue, due soon) × lanes
    returns: np.ndarray  # the discounted delay from then on
    discounts: np.ndarray  # the discount from each to the next


class PriceLearner:
    """`prices` has, for each junction in turn, a row for each phase and a column for each lane."""

    def __init__(self, layout: SignalLayout, seed: int) -> None:
        self._layout, self._discount = layout, _DISCOUNT**layout.step
        self._greens = [junction.serves.T > 0 for junction in layout.junctions]
        self._first = [np.where(green, _GREEN, _RED) for green in self._greens]
        self._waits = [np.zeros(green.shape) for green in self._greens]
        self._visits = [np.ones(len(green)) for green in self._greens]
        self._traffic: list[np.ndarray] = []
        sample = np.random.default_rng(seed).permutation(len(self._greens))[:_MOST_JUNCTIONS]
        self._records: dict[int, list[JunctionChoices]] = {place: [] for place in sample.tolist()}
        self.prices = np.concatenate([first.ravel() for first in self._first])

    def add(self, recording: Recording) -> None:
        self._traffic.append(recording.lanes[..., DUE_SOON].mean(axis=0) / SOON)
        for place, green in enumerate(self._greens):
            phases, free = recording.phases[:, place].copy(), recording.choices[:, place] >= 0
            sums = self._waits[place], self._visits[place]
            _add_waits(phases, free, green.copy(), np.exp(-self._layout.step / _WAIT_SCALE), *sums)
        for place, records in self._records.items():
            times = np.flatnonzero(recording.choices[:, place] >= 0)
            phases, losses = (
                recording.phases[times, place],
                recording.losses[:, place] * self._layout.step,
            )
            seen = recording.lanes[times, self._layout.lanes(place), :2].transpose(0, 2, 1)
            changed, returns = (
                recording.choices[times, place] != phases,
                _returns(losses, self._discount),
            )
            if len(times) > 1:
                discounts = self._discount ** np.diff(times)
                records.append(JunctionChoices(phases, changed, seen, returns[times], discounts))

    def learn(self) -> None:
        """Take the slope, in each queue, of LSPI's value for the better of keeping and changing."""
        traffic = np.mean(self._traffic, axis=0)
        descriptors = [self._descriptors(place, traffic) for place in range(len(self._greens))]
        parts = [
            self._steps(place, descriptors[place], record)
            for place, records in self._records.items()
            for record in records
        ]
        if not parts:
            return
        features, rewards, next_features, changed = map(np.concatenate, zip(*parts, strict=True))
        data = Transitions(features, rewards, next_features, changed, action_labels=[0, 1])
        agent = LSPI(discount=self._discount, ridge=_RIDGE, solver="direct", max_rounds=10).fit(
            data
        )
        changes = agent.predict(features).mean()
        slopes = -np.array([1 - changes, changes]) @ agent.weights_[:, : descriptors[0].shape[-1]]
        prices = []
        for green, first, own in zip(self._greens, self._first, descriptors, strict=True):
            # What a vehicle costs even at green mostly tells how busy the hour is, which no plan
            # changes. So only the surcharge for its other phases is kept.
            learned = first + own @ slopes
            at_green = (learned * green).sum(axis=0) / np.maximum(green.sum(axis=0), 1)
            prices.append(np.maximum(_GREEN + learned - at_green, 1.0).ravel())
        self.prices = np.concatenate(prices)

    def _descriptors(self, place: int, traffic: np.ndarray) -> np.ndarray:
        """Phases × lanes × descriptors, each of about unit size."""
        green, flows = self._greens[place][..., None], traffic[self._layout.lanes(place)]
        plain = np.c_[np.ones(len(flows)), np.full(len(flows), flows.sum()), 5 * flows]
        waits = 3 * self._waits[place] / self._visits[place][:, None]
        return np.concatenate([plain * green, plain * ~green, waits[..., None]], axis=-1)

    def _steps(
        self, place: int, descriptors: np.ndarray, record: JunctionChoices
    ) -> tuple[np.ndarray, ...]:
        # Those due soon explain why a phase was kept, which would else be put down to the queues.
        counted = (record.seen @ descriptors[record.phases]).reshape(len(record.phases), -1)
        own = _LEVEL * (np.array(list(self._records)) == place)
        features = np.c_[counted, np.tile(own, (len(counted), 1))]
        # LSPI learns what the first prices leave unexplained. Choices are unevenly spaced, so the
        # rest of each one's discount goes into its next features.
        rest = record.returns - (record.seen[:, 0] * self._first[place][record.phases]).sum(axis=1)
        next_features = features[1:] * (record.discounts / self._discount)[:, None]
        rewards = record.discounts * rest[1:] - rest[:-1]
        return features[:-1], rewards, next_features, record.changed[:-1].astype(int)


@kernel
def _returns(losses: np.ndarray, discount: float) -> np.ndarray:
    sums, later = np.zeros(len(losses)), 0.0
    for turn in range(len(losses) - 1, -1, -1):
        sums[turn] = later = losses[turn] + discount * later
    return sums


@kernel
def _add_waits(
    phases: np.ndarray,
    free: np.ndarray,
    green: np.ndarray,
    discount: float,
    waits: np.ndarray,
    visits: np.ndarray,
) -> None:
    """Add up, by phase, how long each lane had to wait for green: 0 for none, up to 1."""
    until = np.zeros(green.shape[1])
    for turn in range(len(phases) - 1, -1, -1):
        visits[phases[turn]] += free[turn]
        for lane in range(len(until)):
            until[lane] = 0 if green[phases[turn], lane] else 1 - discount * (1 - until[lane])
            waits[phases[turn], lane] += free[turn] * until[lane]

"""LSPI and fLSPI-SA on a linear Q with a weight for each lane (Prashanth, Korda and Munos 2014).

A state is the network every 5 s, and an action a phase for each junction. With `features="printed"`
the features, costs and step sizes are the paper's: a step costs ½ Σ w q + ½ Σ w t, for a lane's
queue q and wait at red t, with w = .6 on main roads and .4 elsewhere.

By default a step costs the vehicles that stand, and the features are those of `LinearQ`, each
divided by the root of its mean. The features share one strong direction, their mean, which both a
ridge and a short run of SA learn first. That scaling makes it the policy that weighs all vehicles
alike, so the weights leave that policy only as far as the samples bear out.
"""

import logging
from dataclasses import dataclass
from functools import cache
from typing import Literal, Self

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.checks import check_choice
from regretless.core.errors import InputError
from regretless.core.seeds import seed_or_fresh
from regretless.rows.transitions import Transitions
from regretless.traffic.learning.training import check_hours
from regretless.traffic.linear_q import (
    PERIOD,
    LinearQ,
    Thresholded,
    feature,
    light_of,
    printed_level,
)
from regretless.traffic.signals.controller import THRESHOLDS, WAITS
from regretless.traffic.signals.layout import SignalLayout
from regretless.traffic.simulators.deciding import NEAR_LINE, QUEUE, RED_FOR, Recording
from regretless.traffic.simulators.simulator import Simulator, demand_seeds
from regretless.value import LSTD, TD, Decay

Solver = Literal["exact", "sa"]

DISCOUNT, SA_STEPS, MOST_LANES = 0.9, 500, 4096
_SAMPLES, _SETTLED = 10_000, 0.01


@dataclass(frozen=True)
class _Recipe:
    controller: type[LinearQ]
    kind: int
    explore: float  # the share of random choices while sampling
    ridge: float  # for each row; the features are nearly collinear, and without it the grid jams
    step_size: Decay  # of SA, from the start of each round
    rounds: int  # at most


_RECIPES = {
    # Rows have a mean square length of 1, and the ridge is relative to that of one feature.
    "waits": _Recipe(LinearQ, WAITS, 0.05, 1.0, Decay(0.2, 100), 4),
    # The talk's schedule is (1 − γ) c / (2 (c + n)), with (1 − γ)² c = 1.33.
    "printed": _Recipe(Thresholded, THRESHOLDS, 0.3, 0.01, Decay(0.05, 133), 20),
}


@dataclass(frozen=True)
class PaperSamples:
    """A batch of steps. Row i leads from state `rows[i]` to the state after it."""

    simulator: Simulator
    recipe: _Recipe
    hours: float
    rows: np.ndarray
    readings: np.ndarray  # states × lanes
    present: np.ndarray  # states × junctions: the phase before the choice
    chosen: np.ndarray  # the phase after it, or −1 if there was no choice
    costs: np.ndarray
    scales: np.ndarray  # of the features

    @classmethod
    def of(
        cls,
        simulator: Simulator,
        *,
        features: str = "waits",
        hours: float | None = None,
        seed: int | None = 0,
    ) -> Self:
        """Run equal weights with some random choices, for 10,000 steps or a fifth of `hours`."""
        layout, budget = simulator.layout, 3600 * check_hours(simulator, hours) / 5
        recipe = _RECIPES[check_choice("features", features, _RECIPES)]
        if layout.lane_count > MOST_LANES:
            raise InputError(
                f"the paper's controllers take up to {MOST_LANES:,} lanes, and {simulator.name} "
                f"has {layout.lane_count:,}; leave out lspi and flspi_sa"
            )
        left = total = int(min(budget, _SAMPLES * PERIOD))
        if min(total, simulator.seconds) < 2 * max(PERIOD, layout.step):
            raise InputError("the paper's controllers need longer runs; raise seconds or hours")
        explorer, parts = _controller(simulator, recipe, np.ones(layout.lane_count), 0.0, 0), []
        for run in demand_seeds(
            seed_or_fresh(seed), -(-total // simulator.seconds), held_out=False
        ):
            logging.getLogger("regretless").info("Sampling for the paper's controllers")
            seconds = min(left, simulator.seconds)
            outcome, recording = simulator.record(
                explorer, run, seconds, keep=True, explore=recipe.explore
            )
            simulator.report(outcome)
            parts.append(_states(layout, recipe, recording))
            left -= seconds
        follows = np.concatenate([np.arange(len(part[0])) > 0 for part in parts])
        states = map(np.concatenate, zip(*parts, strict=True))
        unit = np.ones(layout.lane_count)
        samples = cls(simulator, recipe, total / 3600, np.flatnonzero(follows) - 1, *states, unit)  # type: ignore[call-arg]
        if recipe.kind == WAITS:
            taken = samples._features(unit, samples.rows, greedy=False)
            samples.scales[:] = 1 / np.sqrt(taken.mean(axis=0) + 0.01)
            samples.scales[:] /= np.sqrt((taken**2).mean(axis=0) @ samples.scales**2) or 1.0
        return samples

    def transitions(self, theta: np.ndarray, rows: np.ndarray) -> Transitions:
        """Those rows, with next actions that are greedy for θ. Rewards are the costs."""
        if np.shape(theta) != self.scales.shape:
            raise InputError(f"give a weight for each of the {len(self.scales)} lanes")
        now = self.rows[rows]
        taken, ahead = (
            self._features(theta, now, greedy=False),
            self._features(theta, now + 1, greedy=True),
        )
        return Transitions(taken, self.costs[now + 1], ahead)

    def ridge(self) -> float:
        """The ridge of exact LSPI, on all the rows."""
        return (
            self.recipe.ridge
            * len(self.rows)
            / (len(self.scales) if self.recipe.kind == WAITS else 1)
        )

    def approximator(self, theta: np.ndarray) -> TD:
        """On rows drawn at random, this is fLSTD-SA from θ."""
        step_size = self.recipe.step_size
        return TD(discount=DISCOUNT, step_size=step_size, initial_weights=theta, average=None)

    def fit(self, solver: Solver = "exact", *, seed: int = 0) -> LinearQ:
        """Policy iteration, until a round moves θ by less than 1%, or for the recipe's rounds.

        A round evaluates by LSTD, or with solver="sa" by 500 steps of fLSTD-SA from the last θ.
        """
        check_choice("solver", solver, ("exact", "sa"))
        generator, count = np.random.default_rng(seed_or_fresh(seed)), len(self.rows)
        theta, taken = np.full(len(self.scales), float(self.recipe.kind == THRESHOLDS)), 0
        while taken < self.recipe.rounds:
            if solver == "sa":
                data = self.transitions(theta, generator.integers(count, size=SA_STEPS))
                better = self.approximator(theta).partial_fit(data).weights_
            else:
                data = self.transitions(theta, np.arange(count))
                better = (
                    LSTD(discount=DISCOUNT, ridge=self.ridge(), solver="direct").fit(data).weights_
                )
            moved, theta, taken = np.linalg.norm(better - theta), better, taken + 1
            if moved <= _SETTLED * np.linalg.norm(theta):
                break
        return self.controller(theta, taken)

    def controller(self, theta: np.ndarray, rounds: int) -> LinearQ:
        return _controller(self.simulator, self.recipe, theta * self.scales, self.hours, rounds)

    def _features(self, theta: np.ndarray, states: np.ndarray, *, greedy: bool) -> np.ndarray:
        signals = self.simulator.layout.signals()
        network = (
            signals.junctions,
            signals.lanes["open"].copy(),
            _feature_table(self.recipe.kind),
            self.scales,
        )
        seen = self.readings, self.present, self.chosen
        return _features(*network, theta * self.scales, *seen, states, greedy)


def train_paper(
    simulator: Simulator,
    *,
    solver: Solver = "exact",
    features: Literal["waits", "printed"] = "waits",
    hours: float | None = None,
    seed: int = 0,
) -> LinearQ:
    """A linear Q with a weight for each lane, by LSPI, or with solver="sa" by fLSPI-SA.

    `features="printed"` gives the paper's own thresholded features, which control badly.
    """
    check_choice("solver", solver, ("exact", "sa"))
    samples = PaperSamples.of(simulator, features=features, hours=hours, seed=seed)
    return samples.fit(solver, seed=seed)


def _controller(
    simulator: Simulator, recipe: _Recipe, weights: np.ndarray, hours: float, rounds: int
) -> LinearQ:
    return recipe.controller(
        network=simulator.name,
        fingerprint=simulator.layout.fingerprint,
        hours_=hours,
        weights_=weights,
        rounds_=rounds,
    )


def _states(layout: SignalLayout, recipe: _Recipe, recording: Recording) -> tuple[np.ndarray, ...]:
    """The readings, the present and chosen phases, and the cost of each state of one run."""
    turns = np.flatnonzero(np.arange(len(recording.phases)) * layout.step % PERIOD < layout.step)
    lanes, phases = recording.lanes[turns], (recording.phases[turns], recording.choices[turns])
    queues, reds = lanes[..., QUEUE], lanes[..., RED_FOR]
    if recipe.kind == WAITS:
        return lanes[..., NEAR_LINE], *phases, queues.sum(axis=1, dtype=float)
    shares = np.where(layout.signals().lanes["main"], 0.3, 0.2)
    levels = np.array([[printed_level(q, t) for t in range(256)] for q in range(256)], np.uint8)
    return levels[queues, reds], *phases, queues @ shares + reds @ shares


@cache
def _feature_table(kind: int) -> np.ndarray:
    """φ for each reading and light."""
    return np.array([[feature(kind, float(r), light) for light in range(3)] for r in range(256)])


@kernel
def _features(
    junctions: np.ndarray,
    opens: np.ndarray,
    table: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    readings: np.ndarray,
    present: np.ndarray,
    chosen: np.ndarray,
    states: np.ndarray,
    greedy: bool,
) -> np.ndarray:
    """φ(s, a) for each of `states`, with a the phases that were chosen, or the greedy ones."""
    features = np.empty((len(states), len(scales)), np.float32)
    for row, s in enumerate(states):
        for place in range(len(junctions)):
            lanes = range(junctions[place].first_lane, junctions[place].last_lane)
            now, choice, least = present[s, place], chosen[s, place], np.inf
            best = choice if choice >= 0 else now
            for phase in range(junctions[place].phases if greedy and choice >= 0 else 0):
                q = 0.0
                for i in lanes:
                    light = light_of(opens[i] >> phase & 1, phase == now)
                    q += weights[i] * table[readings[s, i], np.uint8(light)]
                if q < least or (q == least and phase == now):
                    best, least = np.int8(phase), q
            for i in lanes:
                light = light_of(opens[i] >> best & 1, best == now)
                features[row, i] = scales[i] * table[readings[s, i], np.uint8(light)]
    return features

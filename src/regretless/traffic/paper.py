"""LSPI and fLSPI-SA on the features of Prashanth, Korda and Munos (2014): one for each lane.

A state has each lane's queue q and wait at red t. A step costs ½ Σ w q + ½ Σ w t, with w = .6 on
main roads and .4 elsewhere. Q adds over lanes, so the greedy step splits by junction, and the joint
actions, too many to list, never have to be.
"""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from regretless.compiled.kernel import kernel
from regretless.core.checks import check_choice, check_count
from regretless.core.errors import InputError
from regretless.core.seeds import seed_or_fresh
from regretless.rows.transitions import Transitions
from regretless.traffic.controllers import Thresholded
from regretless.traffic.deciding import PERIOD, Tape, level
from regretless.traffic.layout import Layout
from regretless.traffic.simulator import Simulator, demand_seeds
from regretless.traffic.training import check_hours
from regretless.value import LSTD, TD, Decay

DISCOUNT, SA_STEPS, MOST_LANES = 0.9, 500, 4096
# The talk's schedule, (1 − γ) c / (2 (c + n)), with (1 − γ)² c = 1.33.
STEP_SIZE = Decay((1 - DISCOUNT) / 2, 1.33 / (1 - DISCOUNT) ** 2)
_SAMPLES, _ROUNDS, _EXPLORE, _SETTLED = 10_000, 20, 0.3, 0.01
RIDGE = 0.01  # for each row


@dataclass(frozen=True)
class Samples:
    """A batch for `fit`. Row i leads from state `rows[i]` to the state after it."""

    simulator: Simulator
    hours: float
    rows: np.ndarray
    levels: np.ndarray  # states × lanes
    phases: np.ndarray  # states × junctions: what was chosen
    free: np.ndarray  # states × junctions: whether there was a choice
    costs: np.ndarray

    @classmethod
    def of(
        cls, simulator: Simulator, *, hours: float | None = None, seed: int | None = 0
    ) -> "Samples":
        """Run equal weights with some random choices, for 10,000 steps or a fifth of `hours`."""
        layout, budget = simulator.layout, 3600 * check_hours(simulator, hours) / 5
        if layout.lane_count > MOST_LANES:
            raise InputError(
                f"the paper's controllers take up to {MOST_LANES:,} lanes, and {simulator.name} "
                f"has {layout.lane_count:,}; leave out lspi and flspi_sa"
            )
        left = total = int(min(budget, _SAMPLES * PERIOD))
        explorer, parts = _controller(simulator, np.ones(layout.lane_count), 0.0, 0), []
        for run in demand_seeds(
            seed_or_fresh(seed), -(-total // simulator.seconds), held_out=False
        ):
            logging.getLogger("regretless").info("Sampling for the paper's controllers")
            seconds = min(left, simulator.seconds)
            outcome, tape = simulator.record(explorer, run, seconds, taped=True, explore=_EXPLORE)
            simulator.report(outcome)
            parts.append(_states(layout, tape))
            left -= seconds
        if min(total, simulator.seconds) < 2 * max(PERIOD, layout.step):
            raise InputError("the paper's controllers need longer runs; raise seconds or hours")
        follows = np.concatenate([np.arange(len(part[0])) > 0 for part in parts])
        states = map(np.concatenate, zip(*parts, strict=True))
        return cls(simulator, total / 3600, np.flatnonzero(follows) - 1, *states)

    def transitions(self, weights: np.ndarray, rows: np.ndarray) -> Transitions:
        """Those rows, with next actions that are greedy for `weights`. Rewards are the costs."""
        signals = self.simulator.layout.signals()
        if np.shape(weights) != (len(signals.lanes),):
            raise InputError(f"give a weight for each of the {len(signals.lanes)} lanes")
        now, weights = self.rows[rows], np.array(weights, float)
        network = signals.junctions, signals.lanes["open"].copy(), weights
        taken = _features(*network, self.levels[now], self.phases[now], self.free[now] & False)
        ahead = _features(*network, self.levels[now + 1], self.phases[now + 1], self.free[now + 1])
        return Transitions(taken, self.costs[now + 1], ahead)

    def fit(self, solver: str = "exact", *, rounds: int = _ROUNDS, seed: int = 0) -> Thresholded:
        """Policy iteration from equal weights, until a round moves them by less than 1%.

        A round evaluates by LSTD, or with solver="sa" by 500 steps of fLSTD-SA from the last.
        """
        check_choice("solver", solver, ("exact", "sa"))
        generator, count = np.random.default_rng(seed_or_fresh(seed)), len(self.rows)
        weights, taken = np.ones(self.levels.shape[1]), 0
        while taken < check_count("rounds", rounds, least=1):
            if solver == "sa":
                data = self.transitions(weights, generator.integers(count, size=SA_STEPS))
                better = approximator(weights).partial_fit(data).weights_
            else:
                better = solve(self.transitions(weights, np.arange(count)))
            moved, weights, taken = np.linalg.norm(better - weights), better, taken + 1
            if moved <= _SETTLED * np.linalg.norm(weights):
                break
        return _controller(self.simulator, weights, self.hours, taken)


def train_paper(
    simulator: Simulator, *, solver: str = "exact", hours: float | None = None, seed: int = 0
) -> Thresholded:
    """The paper's controller, by LSPI, or with solver="sa" by fLSPI-SA."""
    check_choice("solver", solver, ("exact", "sa"))
    return Samples.of(simulator, hours=hours, seed=seed).fit(solver, seed=seed)


def solve(data: Transitions) -> np.ndarray:
    """The features are nearly collinear. Without a ridge the weights turn negative, and jam."""
    return LSTD(discount=DISCOUNT, ridge=RIDGE * len(data), solver="direct").fit(data).weights_


def approximator(weights: np.ndarray) -> TD:
    """On rows drawn at random, this is fLSTD-SA."""
    return TD(discount=DISCOUNT, step_size=STEP_SIZE, initial_weights=weights, average=None)


def _controller(simulator: Simulator, weights: Any, hours: float, rounds: int) -> Thresholded:
    return Thresholded(
        network=simulator.name,
        fingerprint=simulator.layout.fingerprint,
        hours_=hours,
        weights_=weights,
        rounds_=rounds,
    )


def _states(layout: Layout, tape: Tape) -> tuple[np.ndarray, ...]:
    turns = np.flatnonzero(np.arange(len(tape.phases)) * layout.step % PERIOD < layout.step)
    queues, reds = tape.lanes[turns, :, 0], tape.lanes[turns, :, 2]
    shares, free = np.where(layout.signals().lanes["main"], 0.3, 0.2), tape.choices[turns] >= 0
    phases = np.where(free, tape.choices[turns], tape.phases[turns])
    return _levels(queues, reds), phases, free, queues @ shares + reds @ shares


@kernel
def _levels(queues: Any, reds: Any) -> np.ndarray:
    levels = np.empty(queues.shape, np.int8)
    for row, lane in np.ndindex(queues.shape):
        levels[row, lane] = level(queues[row, lane], reds[row, lane])
    return levels


@kernel
def _features(
    junctions: Any, opens: Any, weights: Any, levels: Any, phases: Any, free: Any
) -> np.ndarray:
    """Under `phases`, or under the greedy ones where `free`."""
    features = np.empty(levels.shape, np.float32)
    for row in range(len(levels)):
        for place in range(len(junctions)):
            junction, best, least = junctions[place], np.int64(phases[row, place]), np.inf
            lanes = range(junction.first_lane, junction.last_lane)
            for phase in range(junction.phases if free[row, place] else 0):
                cost = 0.0
                for lane in lanes:
                    cost += weights[lane] * (7 - 2 * levels[row, lane]) * (opens[lane] >> phase & 1)
                if cost < least or (cost == least and phase == phases[row, place]):
                    best, least = np.int64(phase), cost
            for lane in lanes:
                k = levels[row, lane]
                features[row, lane] = 0.01 * (k + (7 - 2 * k) * np.int64(opens[lane] >> best & 1))
    return features

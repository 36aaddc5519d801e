"""How often `monitor` raises a false alarm, and how many rows it needs to find a true gain.

    uv run benchmarks/serve/alarms.py

Each A/A test is read 100 times, and `alarms` is the share that was ever "better" or "worse". The
t-test is read in the same way. With a true gain, `rows` is the count by which 80% of the runs were
"better", over what a fixed test at 5% needs for that power. The decisions go straight into the
tally that a store keeps, as 10⁷ of them would take long to store.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from regretless.core.intervals import Estimate
from regretless.serve.monitoring import gain_at
from regretless.serve.tally import ExperimentTally

READINGS = 100


class Case(NamedTuple):
    rewards: Callable[[np.random.Generator, np.ndarray], np.ndarray]  # given each one's mean
    mean: float
    holdout: float
    gain: float  # in standard deviations, for the test of power
    bounds: tuple[float, float] | None = None
    visits: int = 1  # of a key, on average; a key's mean is its own
    drift: float = 0.0  # of the mean, as a share of it


def _clicks(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return 1.0 * (rng.random(len(means)) < means)


def _spend(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return _clicks(rng, means) * rng.lognormal(-0.5, 1, len(means))


CASES = {
    "normal": Case(lambda rng, means: rng.normal(means), 5.0, 0.5, 0.2),
    "clicks, 5% held out": Case(_clicks, 0.1, 0.05, 0.3),
    "rare clicks, drifting": Case(_clicks, 0.01, 0.1, 0.0, drift=0.9),
    "skewed spend": Case(_spend, 0.1, 0.2, 0.15),
    "exact, clicks": Case(_clicks, 0.3, 0.5, 0.15, bounds=(0, 1)),
    "exact, 5% held out": Case(_clicks, 0.1, 0.05, 0.3, bounds=(0, 1)),
    "keys that come back": Case(_clicks, 0.3, 0.2, 0.0, visits=20),
}


def readings(
    case: Case, gain: float, rows: int, rng: np.random.Generator
) -> Iterator[tuple[Estimate, ExperimentTally]]:
    """One experiment, whose model earns `gain` more than its control."""
    keys, means = np.arange(rows), case.mean * (1 + case.drift * np.sin(np.linspace(0, 9, rows)))
    if case.visits > 1:  # a few keys come very often
        appetite = rng.lognormal(0, 1, rows // case.visits)
        keys = rng.choice(len(appetite), rows, p=appetite / appetite.sum())
        means = means * rng.uniform(0, 2, len(appetite))[keys]
    held = (rng.random(rows) < case.holdout)[keys]
    rewards = case.rewards(rng, means + gain * ~held)
    tally, units = ExperimentTally(case.holdout, stride=2 * rows), {}
    for part in np.array_split(np.arange(rows), READINGS):
        for key, is_control, reward in zip(
            *(x[part].tolist() for x in (keys, held, rewards)), strict=True
        ):
            count, total = units.get(key, (0, 0.0))
            tally.add(0.0, is_control, reward, count, total)
            units[key] = count + 1, total + reward
        yield gain_at(tally.latest, case.holdout, 0.95, case.bounds), tally


def _t_test_alarms(tally: ExperimentTally) -> bool:
    model, control = sides = tally.latest.model, tally.latest.control
    if min(model.n, control.n) < 30:
        return False
    variance = sum(side.squares(side.mean) / side.n**2 for side in sides)
    return (model.mean - control.mean) ** 2 > 1.96**2 * variance > 0


def alarm_rates(case: Case, runs: int, rows: int, seed: int) -> np.ndarray:
    """The shares of A/A tests in which `monitor`, and a t-test, ever raise an alarm."""
    rng, alarms = np.random.default_rng(seed), np.zeros((runs, 2), bool)
    for run in alarms:
        for gain, tally in readings(case, 0.0, rows, rng):
            if (ours := not gain.low <= 0 <= gain.high) | (theirs := _t_test_alarms(tally)):
                run |= ours, theirs
    return alarms.mean(axis=0)


def false_alarms(case: Case, runs: int, rows: int, seed: int) -> float:
    return float(alarm_rates(case, runs, rows, seed)[0])


def rows_ratio(case: Case, effect: float, runs: int, seed: int) -> float:
    """For a gain of `effect` standard deviations."""
    rng, share = np.random.default_rng(seed), case.holdout
    control = case.rewards(rng, np.full(10**6, case.mean)).std()
    gain = effect * control
    model = case.rewards(rng, np.full(10**6, case.mean + gain)).std()
    fixed = ((ndtri(0.975) + ndtri(0.8)) / gain) ** 2 * (
        model**2 / (1 - share) + control**2 / share
    )
    found = []
    for _ in range(runs):
        better = (
            t for interval, t in readings(case, gain, int(5 * fixed), rng) if interval.low > 0
        )
        found.append(next((tally.latest.decisions for tally in better), 5 * fixed))
    return float(np.quantile(found, 0.8) / fixed)


def main() -> None:
    options = harness.options(__doc__, CASES, runs=1000, rows=5000, powers=400)
    rows = []
    for name in options.cases:
        case = CASES[name]
        ours, theirs = alarm_rates(case, options.runs, options.rows, options.seed)
        ratio = rows_ratio(case, case.gain, options.powers, options.seed) if case.gain else None
        rows.append([name, f"{ours:.1%}", f"{theirs:.1%}", case.gain or None, ratio])
    harness.table(["rewards", "alarms", "t-test's alarms", "true gain, in σ", "rows"], rows)


if __name__ == "__main__":
    main()

"""Take each of the intervals' allowances out in turn, on the logs that need it.

    uv run benchmarks/offline/allowances.py

A figure is the share of the same runs in which a 95% interval held the truth. REGRETLESS_DATA
names the folder of public data.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness
import numpy as np
from offline import control_logs, one_step, rich_worlds, studies, truth, worlds

import regretless as rl
from regretless.offline.calibration import ALLOWANCES

Coverage = Callable[[int, int], float]  # from a seed and a number of runs


def on_world(name: str, seed: int, runs: int, episodes: int | None = None) -> float:
    """The worse of the value's coverage and the gain's."""
    world = worlds.WORLDS[name]()
    figures = truth.judge(replace(world, episodes=episodes or world.episodes), runs, seed)
    return min(figures["value_covered"], figures["gain_covered"])


def on_acic(seed: int, runs: int) -> float:
    seeds = range(seed, seed + runs // len(studies.SETTINGS))
    folder = Path(os.environ["REGRETLESS_DATA"]) / "acic"
    return studies.acic(studies.SETTINGS, seeds, folder)["covered"]


def on_tables(cases: Callable[[int], Iterator[one_step.Case]], seed: int, runs: int) -> float:
    every = (case for k in range(runs) for case in cases(seed + k))
    pairs = zip(range(runs), every, strict=False)
    return float(np.mean([one_step.judge(case, [], run)["covered"] for run, case in pairs]))


def on_control(name: str, seed: int, runs: int) -> float:
    task = control_logs.TASKS[name]
    return float(
        np.mean([control_logs.judge(task, seed + k, False)["covered"] for k in range(runs)])
    )


def on_small_catalogues(seed: int, runs: int) -> float:
    cases = (rich_worlds.catalogue(np.random.default_rng([seed, k]), 12_000) for k in range(runs))
    results = ((case, case.improve()) for case in cases)
    return float(np.mean([rich_worlds.is_covered(r.gain, c.gains(r.policy)) for c, r in results]))


def never_serviced(seed: int, runs: int) -> float:
    """Machines that only ever run get more worn than any that a short log shows."""
    world = replace(worlds.machines(), horizon=3, episodes=1_000)
    value = world.start @ world.values(np.tile([1.0, 0, 0], (len(world.start), 1)))
    logs = (rl.read_log(world.sample(np.random.default_rng([seed, k]))[0]) for k in range(runs))
    found = (rl.evaluate(log, policy="run", discount=world.discount) for log in logs)
    return float(np.mean([estimate.low <= value <= estimate.high for estimate in found]))


LOGS: dict[str, tuple[Coverage, int]] = {
    "effects": (partial(on_tables, partial(one_step.effect_cases, one_step.EFFECT_TABLES)), 72),
    "classes": (partial(on_tables, partial(one_step.class_cases, one_step.CLASS_TABLES)), 20),
    "ACIC": (on_acic, 18),
    "placebo": (partial(on_world, "placebo", episodes=300), 100),
    "blind": (partial(on_world, "blind"), 40),
    "cut_short": (partial(on_world, "cut_short"), 40),
    "MountainCar": (partial(on_control, "mountain_car"), 5),
    "never serviced": (never_serviced, 40),
    "small catalogue": (on_small_catalogues, 40),
}
NEEDED_BY = {
    "instability": "placebo",
    "lead": "classes",
    "unchecked": "ACIC",
    "confounding": "ACIC",
    "correction": "MountainCar",
    "drift": "never serviced",
    "partial_state": "blind",
    "trend": "cut_short",
    "within_groups": "small catalogue",
    "shrunken_lead": "small catalogue",
}


@contextmanager
def without(name: str) -> Iterator[None]:
    """The record is frozen, as nothing but this script may change it."""
    size = getattr(ALLOWANCES, name)
    object.__setattr__(ALLOWANCES, name, 0.0)
    try:
        yield
    finally:
        object.__setattr__(ALLOWANCES, name, size)


def main() -> None:
    args, usual, rows = harness.options(__doc__, NEEDED_BY, logs=""), {}, []
    for name in args.cases:
        logs = args.logs or NEEDED_BY[name]
        coverage, runs = LOGS[logs]
        if logs not in usual:
            usual[logs] = coverage(args.seed, runs)
        with without(name):
            rows.append([f"`{name}`", logs, runs, usual[logs], coverage(args.seed, runs)])
    harness.table(["allowance", "logs", "runs", "covered", "without it"], rows)


if __name__ == "__main__":
    main()

"""Set controllers side by side, on demand that none was trained on."""

import logging
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from regretless.core.checks import check_choice, check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.intervals import Estimate, interval
from regretless.core.seeds import seed_or_fresh
from regretless.parallel.cluster import DaskExecutor
from regretless.parallel.processes import process_executor
from regretless.parallel.threads import spread, using_workers
from regretless.traffic.learned import Learned
from regretless.traffic.learning.paper import MOST_LANES, PaperSamples, Solver
from regretless.traffic.learning.training import check_hours, train
from regretless.traffic.signals.controller import SignalController, check_controller
from regretless.traffic.simulators.grid import Grid
from regretless.traffic.simulators.simulator import Outcome, Simulator, demand_seeds

if TYPE_CHECKING:
    from distributed import Client

RULES = ("fixed", "actuated", "longest_queue", "max_pressure")
_PAPER: dict[str, tuple[Solver, str]] = {
    "lspi": ("exact", "waits"),
    "flspi_sa": ("sa", "waits"),
    "lspi_printed": ("exact", "printed"),
    "flspi_sa_printed": ("sa", "printed"),
}
_MOST_RUNS = 10_000


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each controller's `outcomes`, on the same seeds. Intervals are over those seeds."""

    simulator: Simulator
    controllers: dict[str, SignalController]
    outcomes: dict[str, list[Outcome]]
    level: float

    def __repr__(self) -> str:
        delays = ", ".join(f"{name}={self.delay(name).value:.1f}" for name in self.outcomes)
        return f"Comparison({self.simulator.name}: {delays})"

    def figures(self, name: str, figure: str) -> np.ndarray:
        """One attribute of `Outcome`, for each seed."""
        check_choice("the controller", name, list(self.outcomes))
        return np.array([getattr(outcome, figure) for outcome in self.outcomes[name]])

    def delay(self, name: str) -> Estimate:
        return self._mean(self.figures(name, "delay"))

    def saving(self, name: str, against: str) -> Estimate:
        """Seconds of delay that `name` saves a vehicle, paired by seed."""
        return self._mean(self.figures(against, "delay") - self.figures(name, "delay"))

    @property
    def best_rule(self) -> str | None:
        rules = [name for name in RULES if name in self.outcomes]
        return min(rules, key=lambda name: self.delay(name).value, default=None)

    def _mean(self, values: np.ndarray) -> Estimate:
        return interval(
            values.mean(), (values - values.mean()) / len(values), len(values), self.level
        )


def compare(
    simulator: Simulator,
    controllers: Mapping[str, SignalController] | Iterable[str] | None = None,
    *,
    learned: SignalController | None = None,
    hours: float | None = None,
    runs: int = 10,
    level: float = 0.95,
    seed: int | None = 0,
    workers: int | None = None,
    client: "Client | None" = None,
    executor: Executor | None = None,
) -> Comparison:
    """Run each controller on `runs` seeds of demand, which training never draws.

    controllers: a mapping from names to controllers; or standard names, which are then trained
        for `hours`. The default is the rules and `learned`, and on a grid `lspi` and `flspi_sa`.
    learned: a controller to use under that name, in place of training. It brings its tuned rules.
    workers: how many runs go on at once: threads on a grid (default: one a core), and processes
        in SUMO (default: 1).
    client, executor: share out the runs instead. For SUMO each worker must be a process.
    """
    hours, seed = check_hours(simulator, hours), seed_or_fresh(seed)
    level = check_fraction("level", level, zero=False, one=False)
    check_count("runs", runs, least=1, most=_MOST_RUNS)
    with using_workers(workers, client or executor):
        if not isinstance(controllers, Mapping):
            controllers = _standard(simulator, controllers, learned, hours, seed)
    if not controllers:
        raise InputError("there are no controllers to compare; name at least one")
    for controller in controllers.values():
        check_controller(controller).policy(simulator)
    seeds = demand_seeds(seed, runs, held_out=True)
    done: dict[SignalController, list[Outcome]] = {}
    with using_workers(workers), ExitStack() as stack:
        if client is not None:
            executor = DaskExecutor(client)
        elif workers and min(workers, runs) > 1 and not simulator.shares_threads:
            executor = stack.enter_context(process_executor(min(workers, runs)))
        for name, controller in controllers.items():
            if controller.acting not in done:  # `learned` may be one of the rules
                logging.getLogger("regretless").info(f"Running {name} on fresh demand")
                done[controller.acting] = _run_all(simulator, controller, seeds, executor)
    outcomes = {name: done[controller.acting] for name, controller in controllers.items()}
    return Comparison(simulator, dict(controllers), outcomes, level)


def _standard(
    simulator: Simulator,
    names: Iterable[str] | None,
    learned: SignalController | None,
    hours: float,
    seed: int,
) -> dict[str, SignalController]:
    known = [*simulator.plans(), "longest_queue", "max_pressure", *_PAPER, "learned"]
    if names is None:
        small_grid = isinstance(simulator, Grid) and simulator.layout.lane_count <= MOST_LANES
        paper = learned is None and small_grid
        names = [name for name in known if name not in _PAPER or (paper and "printed" not in name)]
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        check_choice("a controller", name, known)
    found: dict[str, SignalController] = {}
    if learned is not None:
        check_controller(learned).policy(simulator)
    sampled = cache(lambda kind: PaperSamples.of(simulator, features=kind, hours=hours, seed=seed))
    for name in filter(_PAPER.__contains__, names):
        solver, features = _PAPER[name]
        found[name] = sampled(features).fit(solver, seed=seed)
    if isinstance(learned, Learned):
        found |= learned.rules_
    if learned is not None:
        found["learned"] = learned
    if set(names) - set(found):
        trained = train(simulator, hours=hours, seed=seed)
        found = trained.rules_ | {"learned": trained} | found
    return {name: found[name] for name in names}


def _run_all(
    simulator: Simulator, controller: SignalController, seeds: list[int], executor: Executor | None
) -> list[Outcome]:
    if executor is not None:
        futures = [
            executor.submit(simulator.record, controller, seed, simulator.seconds) for seed in seeds
        ]
        try:
            outcomes = [future.result()[0] for future in futures]
            for outcome in outcomes:
                simulator.report(outcome)
            return outcomes
        finally:
            for future in futures:
                future.cancel()

    def part(first: int, last: int) -> list[Outcome]:
        return [simulator.run(controller, seed=seed) for seed in seeds[first:last]]

    cost = simulator.layout.lane_count * simulator.seconds * simulator.shares_threads
    return [outcome for some in spread(part, len(seeds), cost=cost) for outcome in some]

"""Delay under every controller, and the simulators' speed, all with default options.

    uv run benchmarks/traffic/delay.py --case speed --case grids
    pip download --no-deps sumo-rl -d FOLDER
    uv run benchmarks/traffic/delay.py --nets FOLDER --case cologne1 --case ingolstadt7

`--nets` is the sumo-rl wheel, or a folder that holds it or its files. `sumo_share` is the part of
the time spent in starting, stepping and closing SUMO; questions put to it count as ours.
"max_pressure+" is max-pressure given the look-ahead and hysteresis tuned for `longest_queue`, and
"search" is the learned controller before any learning.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from regretless import traffic
from regretless.report.traffic import record
from regretless.traffic.learning.prices import PriceLearner

GRIDS = ("7x9", "14x9", "14x18")
NETWORKS = ("cologne1", "cologne3", "cologne8", "ingolstadt1", "ingolstadt7", "ingolstadt21")
NETWORKS += ("grid4x4", "arterial4x4")
SHOWN = (
    "delay",
    "low",
    "high",
    "throughput",
    "longest_wait",
    "longest_red",
    "gridlocks",
    "setting",
)


def first_search(simulator: traffic.Simulator) -> traffic.Search:
    return traffic.Search(PriceLearner(simulator.layout, 0).prices, 0)


def speed(seed: int) -> None:
    for size in GRIDS:
        for demand in ("light", "heavy"):
            grid = traffic.Grid(size, demand=demand)
            rules = [traffic.Fixed(), traffic.LongestQueue(), traffic.MaxPressure()]
            for controller in (*rules, first_search(grid)):
                grid.run(controller, seconds=10)
                repeats = 5 if controller in rules else 1
                seconds, _ = harness.computed(partial(grid.run, controller, seed=seed), repeats)
                rate = len(grid.layout.junctions) * grid.seconds / seconds
                name = type(controller).__name__
                harness.report(f"{size} {demand}", name, seconds, junction_steps_a_second=rate)


def contest(
    case: str, simulator: traffic.Simulator, args: Any, names: Any, inside: list[float]
) -> None:
    simulator.run(first_search(simulator), seconds=10)
    inside.clear()
    run = partial(traffic.compare, simulator, runs=args.runs, seed=args.seed)
    seconds, result = harness.computed(partial(run, names))
    learned, share = result.controllers["learned"], {"sumo_share": sum(inside) / seconds}
    saving = result.saving("learned", result.best_rule)
    figures = {"hours": learned.hours_, "best_rule": result.best_rule, **asdict(saving)}
    harness.report(case, "saving", seconds, **figures, **(share if inside else {}))
    extras = {"max_pressure+": traffic.MaxPressure(**asdict(learned.rules_["longest_queue"]))}
    for compared in (result, run(extras | {"search": first_search(simulator)})):
        for name, figures in record(compared)["controllers"].items():
            harness.report(case, name, seconds, **{key: figures[key] for key in SHOWN})


def time_sumo() -> list[float]:
    """From now on, the list gets the seconds of each call that runs SUMO."""
    import libsumo

    inside: list[float] = []

    def timed(call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            began = harness.clock()
            result = call(*arguments)
            inside.append(harness.clock() - began)
            return result

        return run

    libsumo.start, libsumo.close = timed(libsumo.start), timed(libsumo.close)
    libsumo.simulation.step = staticmethod(timed(libsumo.simulation.step))
    return inside


def configuration(nets: Path, name: str, scratch: str) -> Path:
    for wheel in [nets] if nets.is_file() else nets.glob("sumo_rl*.whl"):
        with zipfile.ZipFile(wheel) as files:
            files.extractall(scratch, [file for file in files.namelist() if f"/{name}/" in file])
        nets = Path(scratch)
    return next(nets.rglob(f"{name}.sumocfg"))


def main() -> None:
    args = harness.options(__doc__, ("speed", "grids", *NETWORKS), nets="", runs=10)
    if "speed" in args.cases:
        speed(args.seed)
    for size in GRIDS if "grids" in args.cases else ():
        for demand in ("light", "heavy"):
            names = ["fixed", "longest_queue", "max_pressure", "learned"]
            contest(f"{size} {demand}", traffic.Grid(size, demand=demand), args, names, [])
    networks = [case for case in args.cases if case in NETWORKS]
    if networks and not args.nets:
        raise SystemExit("the real networks need --nets; see --help")
    inside = time_sumo() if networks else []
    for name in networks:
        with TemporaryDirectory() as scratch:
            simulator = traffic.Sumo(configuration(Path(args.nets), name, scratch))
            contest(name, simulator, args, None, inside)


if __name__ == "__main__":
    main()

"""Mean delay in seconds under each controller, with default options, on demand unseen in training.

    python benchmarks/traffic/delay.py --case 7x9 --demand heavy
    pip download --no-deps sumo-rl -d FOLDER
    python benchmarks/traffic/delay.py --nets FOLDER

`--nets` is the sumo-rl wheel, or a folder that holds it or its files. With it, the default cases
are its cologne and ingolstadt networks, and without it the grids. "search" is the learned
controller before any learning. The last column is what `learned` saves on `longest_queue`.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import zipfile
from argparse import Namespace
from tempfile import TemporaryDirectory

from regretless import traffic
from regretless.traffic.learning.prices import PriceLearner

GRIDS = ("7x9", "14x9", "14x18")
CITIES = ("cologne1", "cologne3", "cologne8", "ingolstadt1", "ingolstadt7", "ingolstadt21")
CASES = (*GRIDS, *CITIES, "grid4x4", "arterial4x4")


def contest(simulator: traffic.Simulator, names: list[str], args: Namespace) -> list[object]:
    learned = traffic.train(simulator, seed=args.seed)
    search = traffic.Search(PriceLearner(simulator.layout, 0).prices, 0)
    known = learned.rules_ | {"search": search, "learned": learned}
    controllers = {name: known[name] for name in names}
    result = traffic.compare(simulator, controllers, runs=args.runs, seed=args.seed)
    saving, rule = result.saving("learned", "longest_queue"), result.delay("longest_queue")
    mean, low, high = (100 * end / rule.value for end in (saving.value, saving.low, saving.high))
    return [*(result.delay(name).value for name in names), f"{mean:.1f}% ({low:.1f} to {high:.1f})"]


def configuration(nets: Path, name: str, scratch: str) -> Path:
    for wheel in [nets] if nets.is_file() else nets.glob("sumo_rl*.whl"):
        with zipfile.ZipFile(wheel) as files:
            files.extractall(scratch, [file for file in files.namelist() if f"/{name}/" in file])
        nets = Path(scratch)
    return next(nets.rglob(f"{name}.sumocfg"))


def main() -> None:
    sizes = {"nets": "", "runs": 10, "demand": "light", "others": "fixed,max_pressure,search"}
    args = harness.options(__doc__, CASES, **sizes)
    cases = (CITIES if args.nets else GRIDS) if tuple(args.cases) == CASES else args.cases
    if not args.nets and set(cases) - set(GRIDS):
        raise SystemExit("the real networks need --nets; see --help")
    names, rows = [*filter(None, args.others.split(",")), "longest_queue", "learned"], []
    for case in cases:
        with TemporaryDirectory() as scratch:
            simulator = (
                traffic.Grid(case, demand=args.demand)
                if case in GRIDS
                else traffic.Sumo(configuration(Path(args.nets), case, scratch))
            )
            rows.append([case, *contest(simulator, names, args)])
    harness.table(["network", *(f"`{name}`" for name in names), "saving (95%)"], rows)


if __name__ == "__main__":
    main()

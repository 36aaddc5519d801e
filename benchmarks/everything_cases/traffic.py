"""Signal control on the compiled grid. SUMO needs a network of your own: see ../traffic.py."""

from functools import partial
from typing import Any

import regretless as rl
from everything_cases.case import Case, Given, Work


def grid(junctions: int, seconds: int = 600) -> Any:
    return rl.traffic.Grid(f"2x{junctions // 2}", demand="heavy", seconds=seconds)


def run(name: str, given: Given) -> Work:
    return partial(grid(given.size).run, getattr(rl.traffic, name)(), seed=given.seed)


def trained(name: str, given: Given) -> Work:
    return partial(getattr(rl.traffic, name), grid(given.size), hours=1, seed=given.seed)


def run_trained(name: str, given: Given, **options: str) -> Work:
    return partial(grid(given.size).run, trained(name, given)(**options), seed=given.seed)


def searching(given: Given) -> Work:
    from traffic.delay import first_search

    made = grid(given.size)
    return partial(made.run, first_search(made), seed=given.seed)


JUNCTIONS = {"sizes": (2, 4), "unit": "junctions"}
FOUR = {"sizes": (4,), "unit": "junctions", "cold": False}
CASES = [
    Case("traffic.Grid", lambda g: partial(grid, g.size), **JUNCTIONS),
    *(
        Case(f"traffic.{name}", partial(run, name), **JUNCTIONS, cold=name == "Fixed")
        for name in ("Fixed", "LongestQueue", "MaxPressure")
    ),
    Case("traffic.Search", searching, **JUNCTIONS, cold=False),
    Case("traffic.train", partial(trained, "train"), **JUNCTIONS),
    Case("traffic.train_paper", partial(trained, "train_paper"), **FOUR),
    Case("traffic.Learned", partial(run_trained, "train"), **FOUR),
    Case("traffic.LinearQ", partial(run_trained, "train_paper"), **FOUR),
    Case("traffic.Thresholded", partial(run_trained, "train_paper", features="printed"), **FOUR),
    Case(
        "traffic.compare",
        lambda g: partial(
            rl.traffic.compare, grid(g.size), ["fixed", "max_pressure"], hours=1, runs=3
        ),
        **FOUR,
    ),
]

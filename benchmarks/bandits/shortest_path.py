"""The online shortest path: regret beside the paper's bound, and time beside the number of edges.

    python benchmarks/bandits/shortest_path.py [--case regret] [--rounds 100000] [--seeds 20]

`path_worlds.py` describes the ladder and, for --world grid, the grid.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from functools import partial

import numpy as np
from bandits.path_worlds import SETTINGS, grid, ladder, regret

from regretless.bandits import ShortestPath


def regrets(world: str, method: str, rounds: int, seeds: range, settings: list[str]) -> None:
    graph = ladder(67) if world == "ladder" else grid(36)
    for name in settings:
        options = SETTINGS[name] | {"method": method, "horizon": rounds}
        routers = [ShortestPath(*graph, **options, seed=seed) for seed in seeds]
        play = partial(regret, world=world, rounds=rounds, switches=options.get("switches", 0))
        runs = [
            harness.computed(partial(play, router, seed=seed))
            for router, seed in zip(routers, seeds, strict=True)
        ]
        lost, bound = np.array([run[1] for run in runs]), routers[0].regret_bound()
        figures = {"regret": lost[:, 0].mean(), "worst": lost[:, 0].max(), "bound": float(bound)}
        harness.report(
            f"{world}, {name}", method, runs[-1][0], **figures, uniform=lost[:, 1].mean()
        )


def step_by_step(router: ShortestPath, losses: np.ndarray, total: bool) -> None:
    for row in losses:
        route = router.choose()
        if route.wanted:
            router.learn(route, row[route.edges].sum() if total else row[route.edges])


def times() -> None:
    graphs = {f"ladder {n}": ladder(n) for n in (67, 670, 6700, 67_000)}
    for name, graph in (graphs | {f"grid {n}": grid(n) for n in (36, 360)}).items():
        edges = len(graph[0])
        losses = np.random.default_rng(0).random((4_000_000 // edges, edges))
        for setting in ("edges", "total", "3 switches"):
            router = ShortestPath(*graph, **SETTINGS[setting], seed=0)
            whole = harness.computed(partial(router.simulate, losses), 3)[0] / len(losses)
            steps = harness.computed(partial(step_by_step, router, losses, setting == "total"), 3)
            figures = {"ns_an_edge": 1e9 * whole / edges, "step_by_step": steps[0] / len(losses)}
            harness.report(name, setting, whole, edges=edges, **figures)


def main() -> None:
    sizes = {"rounds": 100_000, "seeds": 20, "world": "ladder", "methods": "adaptive,paper"}
    args = harness.options(__doc__, ("regret", "time"), **sizes, settings=",".join(SETTINGS))
    seeds = range(args.seed, args.seed + args.seeds)
    for method in args.methods.split(",") * ("regret" in args.cases):
        regrets(args.world, method, args.rounds, seeds, args.settings.split(","))
    if "time" in args.cases:
        times()


if __name__ == "__main__":
    main()

"""Redraw the tracking-error and runtime figures of Prashanth's talk on fLinUCB (2015).

    uv run python benchmarks/bandits/figures.py

The talk used Yahoo!'s click logs, which may not be passed on. Here 20 articles a round are drawn
from a made-up catalogue. The tracking error is that of each method on the rows its bandit chose.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from functools import partial
from time import process_time

import numpy as np
from bandits import problems
from matplotlib.figure import Figure

from regretless import bandits, regression

SOLVERS = {"gd": regression.FastGD, "svrg": regression.SVRG, "sag": regression.SAG}
LEARNERS = {
    "LinUCB": bandits.LinUCB,
    **{f"fLinUCB-{m.upper()}": partial(bandits.FastLinUCB, method=m) for m in SOLVERS},
    "FastLinUCB": partial(bandits.FastLinUCB, method="kalman"),
}


def main() -> None:
    args = harness.options(
        __doc__, ["news"], rounds=40_000, width=500, out="docs/images/bandits.svg"
    )
    rng = np.random.default_rng(args.seed)
    items = problems.catalogue(rng, 500, args.width)
    means, rows = items @ rng.gamma(0.2, size=args.width), rng.integers(500, size=(args.rounds, 20))
    means = (means / means.max())[rows]
    rewards, turns = 1.0 * (rng.random(rows.shape) < means), np.arange(args.rounds)
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    errors, times = figure.subplots(1, 2)
    for (name, make), solver in zip(LEARNERS.items(), [None, *SOLVERS.values(), None], strict=True):
        bandits.simulate(make(catalogue=items), rewards[:20], rows=rows[:20])  # compiles
        bandit = make(catalogue=items, seed=args.seed)
        start = process_time()
        run = bandits.simulate(bandit, rewards, rows=rows)
        seconds = process_time() - start
        figures = {"reward": float(means[turns, run.indices].mean())}
        bar = times.barh(name, 1e3 * seconds)
        times.bar_label(bar, [f" {1e3 * seconds:,.0f} ms, reward {figures['reward']:.3f}"])
        if solver:
            model, chosen = solver(adaptive=True, seed=args.seed), items[rows[turns, run.indices]]
            parts = np.split(turns, np.unique(np.geomspace(10, args.rounds, 25).astype(int))[:-1])
            curve = [model.partial_fit(chosen[p], run.rewards[p]).tracking_error() for p in parts]
            errors.loglog(
                [p[-1] + 1 for p in parts], curve, label=name, color=bar[0].get_facecolor()
            )
            figures["tracking_error"] = curve[-1]
        harness.report("news", name, seconds, **figures)
    errors.set(title="Tracking error", xlabel="Round n", ylabel="Distance from the exact solution")
    errors.legend(frameon=False)
    times.set(title=f"Runtime of {args.rounds:,} rounds, d = {args.width:,}", xlabel="CPU ms")
    times.set_xlim(right=1.8 * times.get_xlim()[1])
    times.invert_yaxis()
    figure.savefig(Path(args.out), metadata={"Date": None} if args.out.endswith("svg") else None)


if __name__ == "__main__":
    main()

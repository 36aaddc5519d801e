"""How UCRL's regret grows, and how often its sets hold the truth.

    uv run python benchmarks/explore/figures.py --out docs/images/regret.png

`root`: the worst regret at each length over lower-bound MDPs with ε = 0.2, 0.1, 0.05 and so on.
`log`: the one with ε = 0.1. `coverage`: the share of runs of 1,000 steps whose sets hold the true
model after every 10th.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from argparse import Namespace
from time import perf_counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regretless import envs
from regretless.explore import PSRL, UCRL, simulate

LENGTHS = [10**3, 10**4, 10**5, 10**6]


def root(axes: Axes, args: Namespace) -> None:
    for learner in (UCRL(), PSRL()):
        name, start = type(learner).__name__, perf_counter()
        worlds = [envs.lower_bound(0.1, 0.2 / 2**k) for k in range(9)]
        runs = [simulate(learner, mdp, 10**6, seed=args.seed, runs=args.runs) for mdp in worlds]
        worst = np.max([run.gap_curves.mean(axis=0) for run in runs], axis=0)
        regrets = np.interp(LENGTHS, runs[0].times, worst)
        slope = float(np.polyfit(np.log(LENGTHS), np.log(regrets), 1)[0])
        harness.report("root", name, perf_counter() - start, exponent=slope)
        axes.loglog(LENGTHS, regrets, "o-", label=f"{name}: exponent {slope:.2f}")
    axes.loglog(LENGTHS, np.sqrt(LENGTHS), ":", color="0.3", label="√T")
    axes.set_title("The worst of the lower-bound MDPs")


def log(axes: Axes, args: Namespace) -> None:
    for learner in (UCRL(), PSRL()):
        name, start = type(learner).__name__, perf_counter()
        run = simulate(learner, envs.lower_bound(0.1, 0.1), 10**7, seed=args.seed, runs=args.runs)
        curve = run.gap_curves.mean(axis=0)
        decades = np.interp([*LENGTHS, 10**7], run.times, curve).round().tolist()
        harness.report("log", name, perf_counter() - start, by_decade=decades)
        axes.semilogx(run.times, curve, label=name)
    axes.set(title="One MDP with a gap", xlim=(10, 10**7))


def coverage(args: Namespace) -> None:
    mdp, rng = envs.random_mdp(4, 2, 3), np.random.default_rng(args.seed)
    edges = mdp.transitions.toarray().cumsum(axis=1)[:, :-1].reshape(4, 2, -1)

    def holds(delta: float) -> bool:
        agent, state = UCRL(states=4, actions=2, delta=delta), 0
        for step, (move, coin) in enumerate(rng.random((1000, 2))):
            action = agent.act(state)
            after = int(np.searchsorted(edges[state, action], move))
            agent.observe(state, action, float(coin < mdp.rewards[state, action]), after)
            state = after
            if step % 10 == 9 and not agent.plausible(mdp):
                return False
        return True

    for delta in (0.05, 0.5):
        seconds, held = harness.timed(lambda d=delta: np.mean([holds(d) for _ in range(500)]))
        harness.report("coverage", "UCRL", seconds, promised=1 - delta, held=float(held))


def main() -> None:
    args = harness.options(__doc__, ["growth", "coverage"], runs=30, out="regret.png")
    if "growth" in args.cases:
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        for draw, axes in zip((root, log), figure.subplots(1, 2), strict=True):
            draw(axes, args)
            axes.set(xlabel="Steps", ylabel="Sum of gaps")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False)
        figure.savefig(args.out, dpi=100)
    if "coverage" in args.cases:
        coverage(args)


if __name__ == "__main__":
    main()

# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless", "statisticalrl-learners==2.2507"]
# [tool.uv]
# override-dependencies = ["matplotlib>=3.8", "numpy>=2", "scipy>=1.14"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Regret and speed in unknown MDPs, beside statisticalrl.

    uv run benchmarks/explore/regret.py --case river6

`seconds` is for one run. `stepwise` drives a learner from Python with the loop that drives the
peers; `simulate` includes solving the model. `gaps` is the mean sum of gaps, and `error` its
standard error. The peers take up to half a minute a run on the larger cases: see --peers.
`large` is UCRL alone on 1,000 states, with the size of all that it holds.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import io
import pickle
import warnings
from argparse import Namespace
from bisect import bisect
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial

import numpy as np

import regretless as rl
from regretless.mdp import MDP

WORLDS = {
    **{f"river{n}": partial(rl.envs.riverswim, n) for n in (6, 12, 25, 50)},
    "grid4": partial(rl.envs.grid, 4),
    "sure4": partial(rl.envs.grid, 4, slip=0),
    "grid3x7": partial(rl.envs.grid, (3, 7), slip=0.3),
    "rooms": lambda: rl.envs.grid(rl.envs.rooms(2)),
    "random": partial(rl.envs.random_mdp, 10, 3, 3),
}
OURS = {"ucrl": rl.explore.UCRL, "psrl": rl.explore.PSRL}
OURS["ucrl-l1"] = partial(rl.explore.UCRL, confidence="l1")

Act, Observe = Callable[[int], int], Callable[[int, int, float, int], None]


def peer(name: str, mdp: MDP, seed: int) -> tuple[Act, Observe]:
    np.infty = np.inf  # the peers were written for NumPy 1
    from statisticalrl_learners.MDPs_discrete import PSRL, UCRL2, UCRL3

    np.random.seed(seed)  # and use its global generator
    kind = {"ucrl": UCRL3.UCRL3, "psrl": PSRL.PSRL, "ucrl-l1": UCRL2.UCRL2}[name]
    agent = kind(*mdp.shape, delta=0.05)
    agent.reset(int(mdp.start.argmax()))
    return agent.play, agent.update


def own(name: str, mdp: MDP, seed: int) -> tuple[Act, Observe]:
    agent = OURS[name](states=mdp.shape[0], actions=mdp.shape[1], seed=seed)
    return agent.act, agent.observe


def drive(act: Act, observe: Observe, mdp: MDP, steps: int, seed: int) -> tuple[float, float]:
    """The seconds and the sum of gaps; draw t decides step t by inverse CDF."""
    edges = mdp.transitions.toarray().cumsum(axis=1)[:, :-1].reshape(*mdp.shape, -1).tolist()
    draws = np.random.default_rng([seed, 1]).random(steps).tolist()
    rewards, gaps = mdp.rewards.tolist(), mdp.solve_average().gaps.tolist()
    state, lost, start = int(mdp.start.argmax()), 0.0, harness.clock()
    for draw in draws:
        action = int(act(state))
        after = bisect(edges[state][action], draw)
        observe(state, action, rewards[state][action], after)
        state, lost = after, lost + gaps[state][action]
    return harness.clock() - start, lost


def spread(gaps: np.ndarray) -> dict[str, float]:
    error = gaps.std(ddof=1) / len(gaps) ** 0.5 if len(gaps) > 1 else np.nan
    return {"gaps": float(gaps.mean()), "error": float(error), "runs": len(gaps)}


def compare(case: str, name: str, args: Namespace) -> None:
    mdp, seeds = WORLDS[case](), range(args.seed, args.seed + args.peers)
    for label, make in {"statisticalrl": peer, "stepwise": own}.items():
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            drive(*make(name, rl.envs.riverswim(), 0), rl.envs.riverswim(), 100, 0)
            runs = [drive(*make(name, mdp, seed), mdp, args.steps, seed) for seed in seeds]
        if runs:
            seconds, gaps = np.transpose(runs)
            harness.report(case, f"{name} {label}", float(np.median(seconds)), **spread(gaps))
    work = partial(rl.explore.simulate, OURS[name](), mdp, args.steps, seed=args.seed)
    alone = harness.computed(work, 5)[0]
    seconds, run = harness.computed(partial(work, runs=args.runs))
    figures = {"alone": alone, "regret": run.regret, **spread(run.gap_curves[:, -1])}
    harness.report(case, f"{name} simulate", seconds / args.runs, **figures)


def large(args: Namespace) -> None:
    mdp = rl.envs.random_mdp(1000, 4, 3, seed=args.seed)
    rl.explore.simulate(rl.explore.UCRL(), mdp, 10)
    seconds, run = harness.computed(lambda: rl.explore.simulate(rl.explore.UCRL(), mdp, args.steps))
    held = len(pickle.dumps(run.learner)) / 1e6
    figures = {"held_mb": held, "seen": run.learner.counts_.nnz, "rounds": run.learner.rounds_}
    harness.report("large", "ucrl simulate", seconds, gaps=run.gap_regret, **figures)


def main() -> None:
    sizes = {"steps": 100_000, "runs": 200, "peers": 5, "learners": "ucrl,psrl"}
    args = harness.options(__doc__, [*WORLDS, "large"], **sizes)
    for case in args.cases:
        if case == "large":
            large(args)
            continue
        for name in args.learners.split(","):
            compare(case, name, args)


if __name__ == "__main__":
    main()

# /// script
# requires-python = ">=3.12,<3.14"
# dependencies = ["quantecon==0.13.1", "regretless"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Discounted planning beside QuantEcon, both certified to 1e-6.

    uv run benchmarks/mdp/planning.py

Modified policy iteration is QuantEcon's fastest method on these cases; each number of sweeps is
tried and the fastest is timed, in turn with regretless. `speedup` is for solving
alone, and `built` also counts building and checking the model, on both sides.
`apart` is the largest difference of their values. `sepsis` needs REGRETLESS_DATA. `memory` builds
and solves 10⁶ states × 4 × 10, and gives the peak of new memory beside the size of the input.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import os
import tracemalloc
from argparse import Namespace
from functools import partial
from statistics import median

import numpy as np
from quantecon.markov import DiscreteDP

import regretless as rl
from regretless.mdp import MDP

TOLERANCE, MOST_ITERATIONS = 1e-6, 100_000
SWEEPS = (5, 10, 20, 50, 100)


def model(case: str, args: Namespace) -> MDP:
    rng = np.random.default_rng(args.seed)
    if case == "random":
        return rl.envs.random_mdp(args.states, 4, 10, communicating=False, seed=args.seed)
    if case == "grid":
        costs = rng.random((args.side, args.side))
        costs[-1, -1] = 0
        return rl.envs.grid(args.side, rewards=-costs, at_goal="stay")
    if case == "rooms":
        return rl.envs.grid(rl.envs.rooms(9, 8, 8))
    if case == "small":
        return rl.envs.grid(8)
    if case == "dense":
        return MDP(rng.dirichlet(np.ones(500), size=(500, 10)), rng.random((500, 10)))
    with np.load(Path(os.environ["REGRETLESS_DATA"], "icu_sepsis/dynamics.npz")) as data:
        return MDP(data["tx_mat"], data["r_mat"])


def compare(case: str, args: Namespace) -> None:
    mdp = model(case, args)
    moves = mdp.transitions.toarray() if case == "dense" else mdp.transitions.copy()
    pairs = np.divmod(np.arange(mdp.rewards.size), mdp.shape[1])
    peer = DiscreteDP(mdp.rewards.flatten(), moves, args.discount, *pairs)
    ours = partial(mdp.solve, args.discount, tol=TOLERANCE)
    tries = [
        partial(peer.solve, "mpi", epsilon=TOLERANCE, max_iter=MOST_ITERATIONS, k=k) for k in SWEEPS
    ]
    ours(), tries[-1]()  # compiles
    theirs = min(tries, key=lambda work: harness.computed(work, 2)[0])
    times = [(harness.computed(theirs)[0], harness.computed(ours)[0]) for _ in range(args.repeats)]
    slow, fast = map(median, zip(*times, strict=True))
    apart = float(np.abs(theirs().v - ours().values).max())
    rewards, options = mdp.rewards.copy(), theirs.keywords
    builds = (
        lambda: DiscreteDP(rewards.ravel(), moves, args.discount, *pairs).solve("mpi", **options),
        lambda: MDP(moves, rewards).solve(args.discount, tol=TOLERANCE),
    )
    built = median(
        np.divide(*(harness.computed(b)[0] for b in builds)) for _ in range(args.repeats)
    )
    harness.report(case, "quantecon", slow, k=theirs.keywords["k"])
    harness.report(case, "regretless", fast, speedup=slow / fast, built=built, apart=apart)


def memory(args: Namespace) -> None:
    rl.envs.riverswim().solve()
    source = rl.envs.random_mdp(10**6, 4, 10, communicating=False, seed=args.seed)
    moves, rewards = source.transitions.copy(), source.rewards.copy()
    del source
    given = sum(part.nbytes for part in (moves.data, moves.indices, moves.indptr, rewards))
    tracemalloc.start()
    building, mdp = harness.computed(lambda: MDP(moves, rewards))
    seconds, best = harness.computed(lambda: mdp.solve(args.discount))
    peak = tracemalloc.get_traced_memory()[1]
    sizes = {"model_mb": given / 1e6, "added_mb": peak / 1e6, "ratio": 1 + peak / given}
    harness.report("memory", "regretless", seconds, building=building, error=best.error, **sizes)


def main() -> None:
    cases = ("random", "grid", "sepsis", "rooms", "small", "dense", "memory")
    args = harness.options(__doc__, cases, states=100_000, side=300, discount=0.99, repeats=7)
    for case in args.cases:
        if case == "memory":
            memory(args)
        elif case != "sepsis" or "REGRETLESS_DATA" in os.environ:
            compare(case, args)


if __name__ == "__main__":
    main()

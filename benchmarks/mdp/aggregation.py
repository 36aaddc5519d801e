"""State aggregation and its bound, and stationary distributions from neighbours.

    uv run python benchmarks/mdp/aggregation.py

`random` blurs copies of the states of random MDPs and merges them again; `copies` leaves them
exact. `sepsis` needs REGRETLESS_DATA. `neighbours` gives the largest difference from a direct
solve, over 50 combinations and 50 mixtures of two policies of each random MDP.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import os
from functools import partial
from itertools import product

import numpy as np

import regretless as rl
from regretless.mdp import MDP, Neighbours, aggregate


def copied(seed: int, blur: float) -> MDP:
    """Five copies of each of 20 states, whose chances and rewards are off by up to `blur`."""
    rng, base = np.random.default_rng(seed), rl.envs.random_mdp(20, 4, 5, seed=seed)
    origin = np.arange(20).repeat(5)
    split = rng.dirichlet(np.ones(5), (100, 4, 20)).reshape(100, 4, 100)
    P = base.transitions.toarray().reshape(20, 4, 20)[origin][:, :, origin] * split
    P *= 1 + blur * rng.random(P.shape)
    R = (1 - blur) * base.rewards[origin] + blur * rng.random((100, 4))
    return MDP(P / P.sum(axis=2, keepdims=True), R)


def merge(case: str, seeds: range) -> None:
    for blur, epsilon in [(0, 0)] if case == "copies" else [(0.004, 0.01), (0.1, 0.25), (0.1, 1.5)]:
        runs = [harness.computed(partial(aggregate, copied(seed, blur), epsilon)) for seed in seeds]
        rows = [(s, m.mdp.shape[0], m.losses().max(), m.loss_bound) for s, m in runs]
        seconds, blocks, loss, bound = np.transpose(rows)
        figures = {"blocks": blocks.mean(), "loss": loss.mean(), "bound": bound.mean()}
        held = int((loss <= bound).sum())
        harness.report(
            case, f"blur {blur}, epsilon {epsilon}", seconds.mean(), **figures, held=held
        )


def sepsis() -> None:
    with np.load(Path(os.environ["REGRETLESS_DATA"], "icu_sepsis/dynamics.npz")) as data:
        mdp = MDP(data["tx_mat"], data["r_mat"], data["d_0"])
    settings = [(None, epsilon) for epsilon in (0.01, 0.02, 0.05)] + [
        ("model", 0.01),
        ("model", 0.5),
    ]
    for discount, (metric, epsilon) in product((None, 0.99), settings):
        work = partial(aggregate, mdp, epsilon, discount=discount, metric=metric)
        seconds, merged = harness.computed(work)
        losses = merged.losses()
        figures = {"discount": merged.discount, "blocks": merged.mdp.shape[0]}
        figures |= {"loss": losses @ mdp.start, "worst": losses.max(), "bound": merged.loss_bound}
        harness.report("sepsis", f"{metric or 'default'} {epsilon}", seconds, **figures)


def large(seed: int) -> None:
    worlds = {"river": rl.envs.riverswim(100_000), "grid": rl.envs.grid(300)}
    for name, mdp in (worlds | {"random": rl.envs.random_mdp(100_000, seed=seed)}).items():
        seconds, merged = harness.computed(partial(aggregate, mdp, 0.01, discount=0.9))
        harness.report("large", name, seconds, blocks=merged.mdp.shape[0])


def neighbours(seeds: range) -> None:
    worst, times = 0.0, []
    for seed in seeds:
        rng, mdp = np.random.default_rng(seed), rl.envs.random_mdp(200, 2, 10, seed=seed)
        P, free = mdp.transitions.toarray().reshape(200, 2, 200), np.arange(200) < 30
        around = Neighbours.of(mdp, np.zeros(200), free)
        for share in np.vstack([rng.integers(2, size=(50, 200)), rng.random((50, 200))]) * free:
            policy = np.column_stack([1 - share, share])
            chain = np.einsum("sa,sat->st", policy, P)
            direct = np.linalg.solve((np.eye(200) - chain + 1).T, np.ones(200))
            seconds, shares = harness.timed(partial(around.distribution, policy))
            worst = max(worst, np.abs(shares - direct).max())
            times.append(seconds)
    harness.report("neighbours", "200 states, 30 free", float(np.median(times)), apart=worst)


def main() -> None:
    args = harness.options(__doc__, ("copies", "random", "sepsis", "large", "neighbours"), runs=20)
    seeds = range(args.seed, args.seed + args.runs)
    aggregate(copied(0, 0.1), 0.3), aggregate(copied(0, 0.1), 0.3, discount=0.9)
    for case in args.cases:
        if case in ("copies", "random"):
            merge(case, seeds)
        elif case == "large":
            large(args.seed)
        elif case == "neighbours":
            neighbours(seeds)
        elif "REGRETLESS_DATA" in os.environ:
            sepsis()


if __name__ == "__main__":
    main()

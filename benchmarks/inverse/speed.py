# /// script
# requires-python = ">=3.11"
# dependencies = ["irl-maxent==0.1.0", "regretless"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""The speed of apprenticeship learning.

    uv run benchmarks/inverse/speed.py [--case NAME] [--states 100000]
        [--discount 0.99] [--experts noisy]

`icy` is irl-maxent's slippery grid at 10 × 10, with a feature for each state and 200 episodes of an
expert who is perfect, has logit noise, or errs by acting at random a fifth of the time. The peer's
causal method, ten times slower, runs once.

`share` is how far the greedy policy of the learned rewards gets from a
random policy's value to the best, over all starts. Only regretless's time includes building and
checking the model.

`random` and `grid` have 20 features, and 100,000 decisions of an expert who is noisy or perfect.
`solves` is the time of a fit over that of `MDP.solve` on the true rewards. `megabytes` is the
whole process's peak so far, so run one case at a time to read it.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import resource
import warnings

import numpy as np
from inverse.worlds import featured, share

import regretless as rl

LEARNERS = (rl.inverse.GradientIRL, rl.inverse.LikelihoodIRL)


def icy(kind: str, seed: int, side: int = 10, discount: float = 0.9) -> None:
    from irl_maxent import gridworld, maxent, optimizer, trajectory

    np.float = float  # the peer still uses this name, which NumPy has dropped
    np.random.seed(seed)  # the peer draws from the global state
    world, last = gridworld.IcyGridWorld(side, p_slip=0.2), side**2 - 1
    features, moves = np.eye(side**2), world.p_transition.transpose(0, 2, 1).copy()
    moves[last] = features[last]
    truth = rl.mdp.MDP(moves, 10 * features[last])
    best = np.eye(4)[truth.solve(discount).policy]
    noisy = rl.inverse.soft_policy(truth, discount=discount)
    expert = {"perfect": best, "noisy": noisy, "erring": 0.8 * best + 0.05}[kind]
    act = trajectory.stochastic_policy_adapter(expert)
    paths = list(trajectory.generate_trajectories(200, world, act, 0, [last]))
    states, actions, _ = np.array([move for path in paths for move in path.transitions()]).T

    def judged(learned: np.ndarray) -> float:
        return share(truth, truth.with_rewards(learned).solve(discount).policy, discount)

    for name, (fit, extra) in {
        "maxent": (maxent.irl, ()),
        **({"causal": (maxent.irl_causal, (discount,))} if kind == "noisy" else {}),
    }.items():
        rate = optimizer.ExpSga(lr=optimizer.linear_decay(lr0=0.2))
        arguments = world.p_transition, features, [last], paths, rate, optimizer.Constant(1.0)
        seconds, learned = harness.computed(lambda: fit(*arguments, *extra))  # noqa: B023
        harness.report(f"icy, {kind}", f"irl-maxent {name}", seconds, share=judged(learned))
    for learner in LEARNERS:

        def fit(learner: type = learner) -> rl.inverse.GradientIRL:
            return learner(rl.mdp.MDP(moves, 0), features, discount=discount).fit(states, actions)

        fit()
        seconds, irl = harness.computed(fit, 7)
        quality = {"share": judged(irl.rewards_), "steps": irl.iterations_}
        harness.report(f"icy, {kind}", learner.__name__, seconds, decisions=len(states), **quality)


def large(case: str, states: int, discount: float, seed: int, kinds: str) -> None:
    def world(states: int) -> tuple[rl.mdp.MDP, np.ndarray, np.ndarray]:
        side = round(states**0.5)
        mdp = (
            rl.envs.random_mdp(states, 4, 10, seed=seed) if case == "random" else rl.envs.grid(side)
        )
        return featured(mdp, 20, seed)

    small, features, _ = world(4000)
    LEARNERS[0](small, features, penalty=1.0).fit([0, 1], [0, 1])  # compiles
    mdp, features, _ = world(states)
    best = mdp.solve(discount).policy
    solve = harness.computed(lambda: mdp.solve(discount), 5)[0]
    anywhere = np.full(mdp.shape[0], 1 / mdp.shape[0])
    experts = {"noisy": rl.inverse.soft_policy(mdp, discount=discount), "perfect": best}
    for kind in kinds.split(","):
        expert = experts[kind]
        shown = rl.inverse.demonstrate(mdp, expert, episodes=5000, steps=20, start=anywhere)
        for learner in LEARNERS:
            seconds, irl = harness.computed(
                lambda: learner(mdp, features, discount=discount).fit(*shown[:2])  # noqa: B023
            )
            harness.report(
                f"{case}, {kind}",
                learner.__name__,
                seconds,
                solves=seconds / solve,
                steps=irl.iterations_,
                converged=irl.converged_,
                share=share(mdp, irl.policy_, discount, expert),
                megabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
            )


if __name__ == "__main__":
    args = harness.options(
        __doc__, ["icy", "random", "grid"], states=100_000, discount=0.99, experts="noisy,perfect"
    )
    warnings.simplefilter("ignore", rl.inverse.FitWarning)
    for case in args.cases:
        if case == "icy":
            for kind in ("perfect", "noisy", "erring"):
                icy(kind, args.seed)
        else:
            large(case, args.states, args.discount, args.seed, args.experts)

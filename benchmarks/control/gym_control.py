"""Learn to control Gymnasium's classic tasks with default options, from several seeds.

    uv run benchmarks/control/gym_control.py

A mean return is over 100 fresh episodes. The goal is the return that counts as solving the task.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from functools import partial
from statistics import median

import gymnasium

import regretless as rl

GOALS = {"CartPole-v1": 475, "MountainCar-v0": -130, "Acrobot-v1": -100}
# These played no part in choosing the defaults. LunarLander needs the package box2d.
GOALS |= {"Pendulum-v1": -200, "LunarLander-v3": 200}


def main() -> None:
    args = harness.options(__doc__, GOALS, seeds=10, steps=120_000)
    rows = []
    for case in args.cases:
        env, returns, times = gymnasium.make(case), [], []
        rl.control.learn(env, steps=2000)
        for seed in range(args.seed, args.seed + args.seeds):
            learn = partial(rl.control.learn, env, steps=args.steps, seed=seed)
            seconds, controller = harness.computed(learn)
            times.append(seconds)
            returns.append(controller.score(env, seed=10_000 + seed))
        reached = f"{sum(mean >= GOALS[case] for mean in returns)} of {args.seeds}"
        span = f"{min(returns):.0f} to {max(returns):.0f}"
        rows.append([case, GOALS[case], reached, span, median(times)])
    harness.table(["task", "goal", "seeds that reach it", "mean returns", "seconds"], rows)


if __name__ == "__main__":
    main()

"""UCRL's ways of forgetting, in RiverSwim over 10⁶ steps.

    uv run python benchmarks/explore/changing_worlds.py

`flips` mirrors the river four times and `steady` never. In `hidden` the bank that a good swimmer
has left behind starts to pay 0.9 half way. `random` goes through five random MDPs with noisy
rewards. `gaps` is the mean sum of gaps; the errors are standard errors. `alarms` is the share of
10 × --runs steady runs, of a tenth of the length and with noisy rewards, that report a change.
`overhead` compares the realised regret of detection and plain UCRL on 200 × --runs steady runs.
The two meet the same luck, so their `excess` is far surer than either.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from functools import partial

import numpy as np

import regretless as rl
from regretless.explore import UCRL, simulate

RIVER, FLIPPED = rl.envs.riverswim(), rl.envs.riverswim(flipped=True)
CASES = {
    "flips": [RIVER, FLIPPED, RIVER, FLIPPED, RIVER],
    "steady": [RIVER],
    "hidden": [RIVER, RIVER.with_rewards(np.where(RIVER.rewards == 0.005, 0.9, RIVER.rewards))],
    "random": [rl.envs.random_mdp(10, 3, 3, seed=seed) for seed in range(5)],
}


def overhead(steps: int, runs: int, seed: int) -> None:
    plain, detect = (
        simulate(UCRL(changes=changes), RIVER, steps, runs=runs, seed=seed, points=1).regrets
        for changes in (None, "detect")
    )
    for name, lost in {"plain": plain, "detect": detect, "excess": detect - plain}.items():
        harness.report("overhead", name, 0.0, regret=lost.mean(), error=lost.std() / runs**0.5)


def main() -> None:
    args = harness.options(__doc__, [*CASES, "alarms", "overhead"], steps=1_000_000, runs=20)
    simulate(UCRL(), RIVER, 10)
    for case in args.cases:
        if case == "overhead":
            overhead(args.steps, 200 * args.runs, args.seed)
            continue
        if case == "alarms":
            seeds = range(args.seed, args.seed + 10 * args.runs)
            once = partial(simulate, UCRL(changes="detect"), RIVER, args.steps // 10)
            found = [len(once(seed=seed, noise="bernoulli").learner.restarts_) for seed in seeds]
            harness.report(case, "detect", 0.0, share=float(np.mean(np.array(found) > 0)))
            continue
        options = {"seed": args.seed, "runs": args.runs}
        options["noise"] = "bernoulli" if case == "random" else None
        for changes in (None, "detect", "restart", "window"):
            work = partial(simulate, UCRL(changes=changes), CASES[case], args.steps, **options)
            seconds, run = harness.computed(work)
            errors = np.std([run.regrets, run.gap_curves[:, -1]], axis=1) / args.runs**0.5
            figures = {"regret": run.regret, "error": errors[0]}
            figures |= {"gaps": run.gap_regret, "gap_error": errors[1]}
            harness.report(case, changes or "plain", seconds / args.runs, **figures)


if __name__ == "__main__":
    main()

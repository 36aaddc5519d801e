# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Time and reward of the default bandits, beside Vowpal Wabbit tuned for each case.

    uv run benchmarks/bandits/speed.py

Rewards are means over the seeds, and times their medians. Our time includes building the bandit
and its index, checking its input, and the Python loop. VW's parsing is not timed.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from statistics import mean, median

from bandits import peer, problems
from bandits.problems import ROUNDS, Problem

import regretless as rl

TITLES = {
    "shared": "20 arms × 36 features, `LinUCB`",
    "disjoint": "10 arms, a context of 100, `LinUCB`",
    "feeds50": "50 of 2,000 feeds × 80,000 words, `FastLinUCB`",
    "feeds2000": "all 2,000 feeds, `FastLinUCB`",
}


def learner(case: str, problem: Problem, seed: int) -> rl.bandits.Bandit:
    if problem.offered is not None:
        return rl.bandits.FastLinUCB(catalogue=problem.features, seed=seed)
    return rl.bandits.LinUCB(arms=10 if case == "disjoint" else None, seed=seed)


def one_by_one(case: str, problem: Problem, seed: int) -> list[int]:
    bandit, chosen, rewards = learner(case, problem, seed), [], problem.rewards
    shared, disjoint = case == "shared", case == "disjoint"
    for t, offer in enumerate(problem.features if problem.offered is None else problem.offered):
        if shared:
            choice = bandit.choose(offer)
        else:
            choice = bandit.choose(context=offer) if disjoint else bandit.choose(rows=offer)
        bandit.learn(choice, rewards[t, choice.index])
        chosen.append(choice.index)
    return chosen


def at_once(case: str, problem: Problem, seed: int) -> list[int]:
    key = {"shared": "features", "disjoint": "contexts"}.get(case)
    offers = {key: problem.features} if key else {"rows": problem.offered}
    return rl.bandits.simulate(learner(case, problem, seed), problem.rewards, **offers).indices


def measure(case: str, rounds: int, seed: int) -> dict[str, tuple[float, float]]:
    problem = problems.made_up(case, rounds, seed)
    runs = {
        "vw": peer.play(problem, peer.SETTINGS[case], seed),
        "choose+learn": harness.computed(lambda: one_by_one(case, problem, seed)),
        "simulate": harness.computed(lambda: at_once(case, problem, seed)),
    }
    return {name: (seconds, problem.earned(chosen)) for name, (seconds, chosen) in runs.items()}


def row(case: str, rounds: int, seeds: range) -> list[object]:
    measure(case, 20, 0)  # compiles
    runs = [measure(case, rounds, seed) for seed in seeds]
    ours = ("choose+learn", "simulate")
    return [
        TITLES[case],
        1e6 * median(run["vw"][0] for run in runs) / rounds,
        *(median(run["vw"][0] / run[name][0] for run in runs) for name in ours),
        *(mean(run[name][1] for run in runs) for name in ("choose+learn", "vw")),
    ]


def main() -> None:
    args = harness.options(__doc__, ROUNDS, rounds=0, seeds=5)
    seeds = range(args.seed, args.seed + args.seeds)
    header = ["case", "VW, µs", "speed-up, `choose` + `learn`", "`simulate`", "reward", "VW's"]
    harness.table(header, [row(case, args.rounds or ROUNDS[case], seeds) for case in args.cases])


if __name__ == "__main__":
    main()

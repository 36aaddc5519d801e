"""fLSPI-SA beside exact LSPI, at the three sizes of Prashanth's 2015 talk.

    uv run benchmarks/control/fast_lspi.py

`share` is how much of the optimal policy's lead over a random one the learned policy has.
The row "sa, matched" doubles the rounds until its share is within 0.005 of exact LSPI's.
The row "sa, 10 rounds" takes 5,000 steps in all, whatever that gives.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
from functools import partial

import numpy as np
import workloads
from workloads import GAMMA

import regretless as rl

TALK = {"504": 75, "1008": 190, "2016": 666}


def compare(case: str, steps: int, seed: int) -> None:
    world, optimal = workloads.decisions(steps, int(case), seed)
    log = world.samples
    data = rl.Transitions(log.features, log.rewards, log.next_features, log.actions)
    random = world.value(np.random.default_rng(seed).integers(2, size=len(optimal)))
    lead = world.value(optimal) - random

    def run(**options: object) -> tuple[float, float, int]:
        seconds, agent = harness.computed(
            partial(rl.control.LSPI(discount=GAMMA, **options).fit, data), 3
        )
        return seconds, (world.value(agent.predict(world.table)) - random) / lead, agent.rounds_

    runs = {
        "exact": run(),
        "sa": run(solver="sa"),
        "sa, 10 rounds": run(solver="sa", max_rounds=10),
    }
    for doublings in range(10):
        runs["sa, matched"] = run(solver="sa", max_rounds=5 * 2**doublings)
        if runs["sa, matched"][1] >= runs["exact"][1] - 0.005:
            break
    for name, (seconds, share, rounds) in runs.items():
        figures = {"share": share, "rounds": rounds, "speed_up": runs["exact"][0] / seconds}
        harness.report(f"d={case}", name, seconds, **figures, talk=TALK[case])


def main() -> None:
    args = harness.options(__doc__, TALK, steps=10_000)
    for case in args.cases:
        compare(case, args.steps, args.seed)


if __name__ == "__main__":
    main()

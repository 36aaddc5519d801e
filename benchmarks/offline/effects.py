# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["econml", "lightgbm", "regretless"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""The error of `policy.effects` beside that of EconML's causal forest.

    uv run benchmarks/offline/effects.py

The cases are those of `one_step.py effects`. An error is the root mean square of the estimated
less the true leads over the first action, on rows outside the log, over that of the true leads.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness
import numpy as np
from offline import one_step

import regretless as rl


def our_effects(case: one_step.Case) -> np.ndarray:
    policy = rl.improve(rl.read_log(case.log()), baseline=0).policy
    return policy.effects(case.states[case.known :])


def measure(case: one_step.Case) -> list[float]:
    """Our error and the forest's, and then the seconds of each."""
    truth = case.means[case.known :] - case.means[case.known :, :1]
    runs = [
        harness.timed(lambda work=work: work(case), now=harness.clock)
        for work in (our_effects, one_step.forest_effects)
    ]
    errors = [np.linalg.norm(found - truth) / np.linalg.norm(truth) for _, found in runs]
    return [*errors, *(seconds for seconds, _ in runs)]


def main() -> None:
    args = harness.options(__doc__, one_step.EFFECT_TABLES)
    found = np.array([measure(case) for case in one_step.effect_cases(args.cases, args.seed)])
    count = len(one_step.SHAPES)
    groups = {shape: found[k::count] for k, shape in enumerate(one_step.SHAPES)} | {"all": found}
    rows = [
        [
            name,
            *(f"{x:.2f}" for x in part.mean(axis=0)),
            f"{(part[:, 0] < part[:, 1]).sum()} of {len(part)}",
        ]
        for name, part in groups.items()
    ]
    harness.table(
        ["effects", "our error", "forest's", "our seconds", "forest's", "ours is smaller"], rows
    )


if __name__ == "__main__":
    main()

# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""A learned policy's decision from a plain dict, beside Vowpal Wabbit's --cb_explore.

    uv run benchmarks/serve/policies.py

A context has five numbers and five labels, and there are four actions. Each policy is what
`improve` learns from 6,000 rows. VW's time includes writing the dict as its text, and the draw.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import numpy as np
import polars as pl
from bandits.decide import Wabbit
from vowpalwabbit import Workspace

import regretless as rl

ACTIONS, ROWS, BLOCK = 4, 6_000, 200
CASES = ("linear effects", "jumps and waves", "a tree of depth 2", "amounts", "items")


def states(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    numbers = {f"x{j}": rng.normal(size=rows).round(3) for j in range(5)}
    labels = {f"c{j}": [f"v{k}" for k in rng.integers(6, size=rows)] for j in range(5)}
    return pl.DataFrame(numbers | labels)


def policy_for(case: str, rng: np.random.Generator) -> rl.Policy:
    table, action = states(ROWS, rng), rng.integers(ACTIONS, size=ROWS)
    x, noise = table[:, :5].to_numpy().T, rng.normal(size=ROWS)
    reward = (action == 0) * x[0] + (action == 1) * (table["c0"] == "v1").to_numpy() + noise
    if case == "jumps and waves":
        reward = np.choose(action.clip(max=2), [np.sign(x[:3].prod(0)), np.sin(2 * x[3] + x[4]), 0])
        reward += 0.3 * noise
    reading = {"items": {"id": range(ACTIONS), "size": [1, 3, 2, 5]}} if case == "items" else {}
    if case == "amounts":
        action, reading = action + rng.random(ROWS), {"continuous": True}
    log = rl.read_log(table.with_columns(action=action, reward=reward, propensity=0.25), **reading)
    return rl.improve(log, depth=2 if "tree" in case else None).policy


def measure(case: str, rounds: int, seed: int) -> list[object]:
    """The two take turns, a block of decisions each."""
    rng, wabbit = np.random.default_rng(seed), Wabbit("arms", seed)
    wabbit.vw = Workspace(f"--quiet --cb_explore {ACTIONS}")
    policy, micros = policy_for(case, rng), []
    for _ in range(rounds // BLOCK):
        block, seconds = states(BLOCK, rng).to_dicts(), []
        for decide in (policy.decide, wabbit.decide):
            start = harness.clock()
            for context in block:
                decide(context, None)
            seconds.append(harness.clock() - start)
        micros.append(np.array(seconds) * 1e6 / BLOCK)
    ours, theirs = np.array(micros).T
    return [case, np.median(ours), np.median(theirs), np.median(theirs / ours)]


def main() -> None:
    options = harness.options(__doc__, CASES, rounds=10_000)
    rows = [measure(case, options.rounds, options.seed) for case in options.cases]
    harness.table(["policy", "`decide`, µs", "VW, µs", "speed-up"], rows)


if __name__ == "__main__":
    main()

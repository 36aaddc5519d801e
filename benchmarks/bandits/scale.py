# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["regretless", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Reading Vowpal Wabbit's text beside its own parser, and memory over a long run.

    uv run benchmarks/bandits/scale.py

VW runs with --noop, so it parses and learns nothing. Both are held to one core where the system
allows it. `memory` is the peak resident size of a new process over --rounds rounds of feeds50.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import multiprocessing
import os
import resource
from tempfile import TemporaryDirectory

import numpy as np
from bandits import problems

import regretless as rl

FILES = {"words": 200_000, "shared": 5_000, "feeds50": 5_000}


def write(case: str, path: Path, rounds: int) -> str:
    """Write a uniformly random log, and return the option with which VW reads it."""
    from bandits import peer

    rng = np.random.default_rng(0)
    with path.open("w") as file:
        if case == "words":
            stems = [
                "".join(map(chr, rng.integers(97, 123, rng.integers(3, 10)))) for _ in range(9999)
            ]
            for row in rng.zipf(1.3, (rounds, 50)) % len(stems):
                print(f"{row[0] % 4 + 1}:{row[1] % 2}:0.25 |", *(stems[j] for j in row), file=file)
            return "--cb 4"
        problem = problems.made_up(case, rounds, 0)
        lines, arms = peer.writer(problem), problem.rewards.shape[1]
        for t, arm in enumerate(rng.integers(arms, size=rounds)):
            text = lines(t)
            text[arm] = f"0:{-problem.rewards[t, arm]}:{1 / arms} {text[arm]}"
            print(*text, "", sep="\n", file=file)
    return "--cb_adf"


def reading(case: str) -> None:
    from vowpalwabbit import Workspace

    with TemporaryDirectory() as folder:
        path = Path(folder, "log.vw")
        option = write(case, path, FILES[case])
        arguments = ["--quiet", "--noop", *option.split(), "-d", str(path)]
        readers = {
            "vw": lambda: Workspace(arg_list=arguments).finish(),
            "regretless": lambda: rl.read_bandit_log(path),
        }
        for name, read in readers.items():
            read()
            seconds = harness.computed(read, 3)[0]
            harness.report(
                case, name, seconds, megabytes_a_second=path.stat().st_size / 1e6 / seconds
            )


def long_run(rounds: int) -> tuple[float, float]:
    problem, rng = problems.made_up("feeds2000", 1, 0), np.random.default_rng(0)
    bandit, means = rl.bandits.FastLinUCB(catalogue=problem.features, seed=0), problem.expected[0]

    def play() -> None:
        for _ in range(rounds // 1000):
            for rows, draw in zip(
                rng.integers(2000, size=(1000, 50)), rng.random(1000), strict=True
            ):
                choice = bandit.choose(rows=rows)
                bandit.learn(choice, float(draw < means[choice.arm]))

    seconds = harness.computed(play)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    args = harness.options(__doc__, ("memory", *FILES), rounds=10**6)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for case in args.cases:
        if case != "memory":
            reading(case)
            continue
        for rounds in (1000, args.rounds):  # the first also fills the compiler's cache
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, peak = pool.apply(long_run, (rounds,))
            harness.report(case, "FastLinUCB", seconds, rounds=rounds, megabytes=peak)


if __name__ == "__main__":
    main()

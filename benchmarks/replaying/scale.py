"""Replay of a folder of Parquet files: memory as the log grows, and speed on a Dask cluster.

    uv run python benchmarks/replaying/scale.py

Each run is a new process, whose peak resident size is `megabytes`. The log has 5 actions, 4 numbers
and 2 labels, in files of 100,000 rows. Workers have one thread each. `seconds` is processor time:
the client's, and the busiest worker's.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import regretless as rl

FILE_ROWS = 100_000


def write(folder: Path, files: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    for day in range(files):
        numbers, action = rng.normal(size=(4, FILE_ROWS)), rng.integers(5, size=FILE_ROWS)
        columns = {f"x{place}": column for place, column in enumerate(numbers)}
        columns |= {name: rng.choice(list("abcde"), FILE_ROWS) for name in ("shop", "device")}
        click = rng.random(FILE_ROWS) < 0.1 + 0.2 * (numbers.argmax(axis=0) == action)
        table = pl.DataFrame(columns | {"action": action, "reward": click})
        table.with_columns(propensity=0.2).write_parquet(folder / f"day{day}.parquet")


def run(files: list[Path], job: str, workers: int) -> dict[str, float]:
    with ExitStack() as stack:
        client = None
        if workers:
            from distributed import Client, LocalCluster

            place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            cluster = LocalCluster(n_workers=workers, threads_per_worker=1, **place)
            client = stack.enter_context(Client(stack.enter_context(cluster)))
        bandit = rl.bandits.LinUCB(seed=0)
        rl.replay(bandit, files[0])

        def work(paths: list[Path]) -> float:
            if job == "contest":
                contest = rl.compare_bandits(paths, client=client)
                return contest.replays[contest.best].doubly_robust.value
            log = rl.read_log(paths, stream=False) if job == "in memory" else paths
            learn = "none" if job == "frozen" else "all"
            return rl.replay(bandit, log, learn=learn, client=client).doubly_robust.value

        work(files[:4])  # loads the kernels, on the workers too
        before = client.run(time.process_time) if client else {}
        elapsed, (seconds, value) = harness.timed(lambda: harness.computed(lambda: work(files)))
        if client:
            after = client.run(time.process_time)
            seconds += max(after[worker] - before[worker] for worker in before)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return {"seconds": seconds, "elapsed": elapsed, "value": value, "megabytes": peak}


def main() -> None:
    args = harness.options(__doc__, ["memory", "contest", "frozen"], files=100)
    os.environ["POLARS_MAX_THREADS"] = harness.THREADS  # for the processes that are started
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with TemporaryDirectory() as name, ProcessPoolExecutor(1, **fresh) as pool:
        pool.submit(write, Path(name), args.files, args.seed).result()
        files = sorted(Path(name).iterdir())
        for case in args.cases:
            if case == "memory":
                sizes = (args.files // 10, args.files)
                runs = [(size, job, 0) for job in ("streamed", "in memory") for size in sizes]
            else:
                size = args.files // (5 if case == "contest" else 1)
                runs = [(size, case, workers) for workers in (0, 1, 2)]
            for size, job, workers in runs:
                figures = pool.submit(run, files[:size], job, workers).result()
                harness.report(case, job, rows=size * FILE_ROWS, workers=workers, **figures)


if __name__ == "__main__":
    main()

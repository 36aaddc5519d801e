"""Time `improve` on a folder of the `machines` world: in memory, streamed and on Dask.

uv run benchmarks/offline/scale.py FOLDER --rows 5e7 --ways streamed
uv run benchmarks/offline/scale.py FOLDER --rows 1e7 --ways memory streamed dask1 dask2

The log is written once, in time order, so every episode spans twelve files.
"""

import argparse
import json
import logging
import os
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1]))
from offline.worlds import machines

import regretless as rl

WAYS = ["memory", "streamed", "dask1", "dask2"]
WORKERS = {  # as docs/analysts/scale.md advises
    "POLARS_MAX_THREADS": "1",
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
}


def write(folder: Path, rows: int, files: int) -> None:
    """Each cohort of machines writes its months to the next twelve files."""
    world = machines()
    cohorts = files - world.horizon + 1
    world = replace(world, episodes=rows // world.horizon // cohorts + 1)
    folder.mkdir(parents=True)
    months: list[list[pl.DataFrame]] = [[] for _ in range(files)]
    for file in range(files):
        if file < cohorts:
            table = world.sample(np.random.default_rng([rows, file]))[0]
            table = table.with_columns(pl.col("episode") + file * world.episodes)
            for (step,), part in table.partition_by("step", as_dict=True).items():
                months[file + step].append(part)
        pl.concat(months[file]).write_parquet(folder / f"month-{file}.parquet")
        months[file] = []


def measure(folder: Path, way: str, verbose: bool) -> dict:
    with ExitStack() as stack:
        client = None
        if way.startswith("dask"):
            from distributed import Client, LocalCluster

            os.environ.update(WORKERS)  # which have not started
            options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
            cluster = stack.enter_context(LocalCluster(n_workers=int(way[4:]), **options))
            client = stack.enter_context(Client(cluster))
            client.run(warm_up)
        warm_up()
        if verbose:
            logging.basicConfig(format="%(relativeCreated)8.0f %(message)s")
            logging.getLogger("regretless").setLevel(logging.INFO)
        began, used = time.perf_counter(), time.process_time()
        log = rl.read_log(folder, stream=way != "memory")
        read = time.perf_counter() - began
        result = rl.improve(log, discount=0.9, client=client)
        seconds, used = time.perf_counter() - began, time.process_time() - used
        moved = client and client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    world = machines()
    new = world.values(world.tabulate(result.policy, np.random.default_rng(0), draws=2_000))
    logged = world.start @ world.values(world.behaviour)
    return {
        "way": way,
        "rows": result.setting.rows,
        "seconds": round(seconds, 1),
        "of_which_read_log": round(read, 1),
        "own_cpu_seconds": round(used, 1),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2),
        "sent_by_workers_gb": moved and round(sum(moved.values()) / 1e9, 2),
        "verdict": result.verdict,
        "baseline": [round(x, 5) for x in vars(result.baseline).values()],
        "gain": [round(x, 5) for x in vars(result.gain).values()],
        "truth": [round(logged, 5), round(world.start @ new - logged, 5)],
    }


def warm_up() -> None:
    """Load the compiled kernels."""
    rl.improve(rl.read_log(machines().sample(np.random.default_rng(0))[0]), discount=0.9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=float, default=5e6)
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--ways", nargs="*", choices=WAYS, default=WAYS)
    parser.add_argument("--verbose", action="store_true", help="show when each stage starts")
    parser.add_argument("--here", choices=[*WAYS, "write"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    folder = options.folder / f"{options.rows:.0f}-in-{options.files}"
    if options.here == "write":
        write(folder, int(options.rows), options.files)
    elif options.here:
        print(json.dumps(measure(folder, options.here, options.verbose)), flush=True)
    else:  # a process for each, so that its peak memory is its own
        for way in ["write"] * (not folder.exists()) + options.ways:
            subprocess.run([sys.executable, *sys.argv, "--here", way], check=True)


if __name__ == "__main__":
    main()

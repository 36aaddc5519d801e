"""The processor time of reading a log, beside that of `polars.read_csv` on its plain CSV.

python benchmarks/logs/reading.py [--rows 300000] [--columns 50]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from regretless.logs import read_log, read_table


def made_up(rows: int, columns: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    roles = {"episode": np.arange(rows) // 10, "step": np.arange(rows) % 10}
    roles |= {"action": rng.integers(4, size=rows), "reward": rng.normal(size=rows)}
    return pl.DataFrame(roles | {f"x{k}": rng.normal(size=rows) for k in range(columns)})


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--columns", type=int, default=50)
    options = parser.parse_args()
    table, log = made_up(options.rows, options.columns), partial(read_log, ends="cut")
    with tempfile.TemporaryDirectory() as folder:
        plain, commas, lines = (Path(folder, name) for name in ("a.csv", "b.csv", "c.jsonl"))
        table.write_csv(plain)
        table.write_csv(commas, separator=";", decimal_comma=True)
        table.write_ndjson(lines)
        works = {
            "`polars.read_csv`": partial(pl.read_csv, plain),
            "`read_table`, plain CSV": partial(read_table, plain),
            "`read_log`, plain CSV": partial(log, plain),
            "`read_log`, decimal commas": partial(log, commas),
        }
        best = np.min([[*map(seconds, works.values())] for _ in range(3)], axis=0)
        times = dict(zip(works, best, strict=True))
        times["`read_log`, JSON Lines"] = seconds(partial(log, lines))
    print("| work | seconds | ratio |\n| --- | --- | --- |")
    for name, spent in times.items():
        print(f"| {name} | {spent:.2f} | {spent / best[0]:.2f} |")


if __name__ == "__main__":
    main()

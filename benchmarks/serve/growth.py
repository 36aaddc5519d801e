"""What a decision, the status and a restart cost as an SQLite store grows.

    uv run benchmarks/serve/growth.py      # on Linux, with 4 GB of free disk

A bandit with a control makes 1,000 decisions, which SQL then copies up to each size, as if all had
been learned and summed. The sizes take turns, each time in a new process. `decide` includes its
reward. Times are the processor's, so they leave out the wait for the disk.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import multiprocessing
import re
import sqlite3
import tempfile
from contextlib import closing

import numpy as np

import regretless as rl
from regretless.logs.store.layout import DECISION_COLUMNS

REAL = 1_000
CONTEXT = {f"x{j}": j / 7 for j in range(5)} | {f"c{j}": f"v{j}" for j in range(5)}


def opened(path: Path) -> rl.Decider:
    return rl.Decider(rl.bandits.FastLinUCB(arms=list("abcde")), path, control="a")


def fill(path: Path, count: int) -> None:
    with opened(path) as decider:
        made = decider.decide_many([CONTEXT] * REAL)
        decider.reward_many((decision.id, decision.action == "b") for decision in made)
    copied = re.sub(r"\b(number|settled)\b", r"\1 + ?1", DECISION_COLUMNS)
    copy = f"INSERT INTO regretless_decisions SELECT {copied} FROM first"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
            "CREATE TEMPORARY TABLE first AS SELECT * FROM regretless_decisions"
        )
        database.executemany(copy, zip(range(REAL, count, REAL)))
        counts = (f"{name} = {count}" for name in ("decisions", "settled", "counted", "summed"))
        database.execute(f"UPDATE regretless_state SET {', '.join(counts)}")
        database.execute("UPDATE regretless_snapshots SET learned = ?", [count])
        database.execute("COMMIT")
        database.execute("PRAGMA journal_mode = WAL")


def measure(path: Path) -> list[float]:
    def work() -> None:
        for _ in range(200):
            decider.reward(decider.decide(CONTEXT).id, 1.0)

    restart, decider = harness.computed(lambda: opened(path))
    with decider:
        deciding, _ = harness.computed(work, 3)
        decider.model  # noqa: B018  which catches up, so that each status has as much to read
        status, _ = harness.computed(decider.status, 9)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return [deciding / 200 * 1e6, status * 1e3, restart * 1e3, int(peak) / 1024]


def main() -> None:
    options = harness.options(__doc__, ["all"], small=10**5, large=10**7, repeats=5)
    with tempfile.TemporaryDirectory() as folder:
        stores = {count: Path(folder, f"{count}.db") for count in (options.small, options.large)}
        for count, path in stores.items():
            fill(path, count)
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            runs = [pool.map(measure, stores.values(), 1) for _ in range(options.repeats)]
        rows = [
            [f"{count:,}", *row, path.stat().st_size / 2**20]
            for (count, path), row in zip(stores.items(), np.median(runs, axis=0), strict=True)
        ]
    header = ["stored", "decide and reward, µs", "status, ms", "restart, ms", "memory, MB"]
    harness.table([*header, "file, MB"], rows)


if __name__ == "__main__":
    main()

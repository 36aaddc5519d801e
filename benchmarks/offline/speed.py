"""Time the main job through each interface, beside Polars' reading of the same file.

    uv run python benchmarks/offline/speed.py --world vitals --rows 1000000

Each figure is the best of `--repeats`. `vitals` reads public data from REGRETLESS_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1]))
from offline.worlds import WORLDS

import regretless as rl


def command(*arguments: object) -> float:
    """Run the command line in a new process; return its peak memory in GB."""
    call = [sys.executable, "-m", "regretless", *map(str, arguments)]
    process = subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{call} failed")
    return usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def measure(path: Path, discount: float, repeats: int) -> dict[str, float]:
    def best(work: Callable[[], object], number: int = 1) -> float:
        return min(timeit.repeat(work, number=number, repeat=repeats)) / number

    peaks, out = [], path.with_suffix(".rl")
    figures = {
        "improve_command": best(
            lambda: peaks.append(command("improve", path, "--discount", discount, "--out", out))
        ),
        "improve_command_gb": peaks[-1],
        "polars_read": best(lambda: pl.read_csv(path)),
        "read_log": best(lambda: rl.read_log(path)),
        "read_and_improve": best(lambda: rl.improve(rl.read_log(path), discount=discount)),
    }
    log, policy = rl.read_log(path), rl.load(out)
    row = log.table.head(1)
    row.write_csv(one := path.with_name("one.csv"))
    return figures | {
        "rows": len(log),
        "evaluate": best(lambda: rl.evaluate(log, discount=discount)),
        "act_all": best(lambda: policy.act(log.table)),
        "act_one": best(lambda: policy.act(row), number=200),
        "act_command": best(lambda: command("act", out, one)),
        "help_command": best(lambda: command("--help")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--world", choices=WORLDS, default="machines")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", type=Path, help="only write the log")
    options = parser.parse_args()
    if options.write:
        world, rng = WORLDS[options.world](), np.random.default_rng(options.seed)
        length = len(replace(world, episodes=2000).sample(rng)[1]) / 2000
        world = replace(world, episodes=round(options.rows / length))
        world.sample(rng)[0].write_csv(options.write)
        print(world.discount)
        return
    for rows in (options.rows // 10, options.rows):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "log.csv"
            # In another process, since a child's peak memory starts from its parent's.
            call = [sys.executable, *sys.argv, "--rows", str(rows), "--write", str(path)]
            figures = measure(path, float(subprocess.check_output(call)), options.repeats)
        print(json.dumps({name: float(f"{x:.4g}") for name, x in figures.items()}), flush=True)


if __name__ == "__main__":
    main()

"""Judge `regretless.improve` on logs from worlds whose truth is known.

uv run python benchmarks/offline/truth.py machines offers --runs 200
uv run python benchmarks/offline/truth.py machines --write machines.csv
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from offline.worlds import WORLDS

import regretless as rl
from regretless.envs.logged import LoggedWorld


def judge(
    world: LoggedWorld, runs: int, seed: int, propensities: bool = True, depth: int | None = None
) -> dict[str, float]:
    """Run `improve` with its defaults on fresh logs, and return means over the runs.

    `*_covered`: the interval held the truth. `false_better`: said "better" with no true gain.
    `gain_share`: the true gain over the most that any policy could gain.
    """
    logged, best = world.values(world.behaviour), world.best_values()
    rows = []
    for run in range(runs):
        rng = np.random.default_rng([seed, run])
        table, states = world.sample(rng)
        began = time.perf_counter()
        log = rl.read_log(
            table if propensities else table.drop("propensity"), categorical=list(world.categorical)
        )
        result = rl.improve(log, discount=world.discount, depth=depth, seed=run)
        seconds = time.perf_counter() - began
        start = world.start
        if log.kind == "run":
            start = np.bincount(states, minlength=len(start)) / len(states)
        new = world.values(world.tabulate(result.policy, rng))
        gain, room = start @ (new - logged), start @ (best - logged)
        truth = {"baseline": start @ logged, "value": start @ new, "gain": gain}
        estimates = {name: getattr(result, name) for name in truth}
        better = result.verdict == "better"
        rows.append(
            {
                f"{n}_covered": e.low - 1e-9 <= truth[n] <= e.high + 1e-9
                for n, e in estimates.items()
            }
            | {
                "better": better,
                "false_better": better and gain <= 1e-9,
                "true_gain": gain,
                "gain_share": gain / room if room > 1e-9 else 0.0,
                "gain_bias": result.gain.value - gain,
                "gain_width": result.gain.high - result.gain.low,
                "noted": bool(result.notes),
                "rows": len(table),
                "seconds": seconds,
            }
        )
    figures = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
    figures["median_width"] = np.median([row["gain_width"] for row in rows])
    return {key: round(float(figure), 4) for key, figure in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("worlds", nargs="+", choices=WORLDS)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, help="instead of the world's own number")
    parser.add_argument("--no-propensities", action="store_true", help="drop that column")
    parser.add_argument("--write", type=Path, help="write one log as CSV instead of judging")
    options = parser.parse_args()
    for name in options.worlds:
        world = WORLDS[name]()
        world = replace(world, episodes=options.episodes or world.episodes)
        if options.write:
            world.sample(np.random.default_rng(options.seed))[0].write_csv(options.write)
        else:
            figures = judge(world, options.runs, options.seed, not options.no_propensities)
            print(json.dumps({"world": name} | figures), flush=True)


if __name__ == "__main__":
    main()

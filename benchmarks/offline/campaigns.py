"""What is said of two public experiments: does targeting beat the best single action?

    uv run benchmarks/offline/campaigns.py

`targets` is the share of seeds for which targeting is shown to beat the best single action. The
experiments need REGRETLESS_DATA.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness
import numpy as np
import polars as pl
from offline import studies

import regretless as rl


def starbucks(data: Path, seed: int) -> rl.offline.Improvement:
    """A purchase is worth 10, and a promotion costs 0.15."""
    table = pl.concat(studies.read(data / f"starbucks/{part}.csv.gz") for part in ("train", "test"))
    table = table.with_columns(revenue=10 * pl.col("purchase"))
    state = [f"V{number}" for number in range(1, 8)]
    log = rl.read_log(table, reward="revenue", action="Promotion", state=state)
    return rl.improve(log, costs={"Yes": 0.15}, seed=seed)


def hillstrom(data: Path, seed: int) -> rl.offline.Improvement:
    path = data / "hillstrom/hillstrom.csv.gz"
    log = rl.read_log(path, reward="spend", action="segment", state=studies.HILLSTROM)
    return rl.improve(log, seed=seed)


def main() -> None:
    experiments = {"starbucks": starbucks, "hillstrom": hillstrom}
    args, rows = harness.options(__doc__, experiments, runs=10), []
    for case in args.cases:
        data, seeds = Path(os.environ["REGRETLESS_DATA"]), range(args.seed, args.seed + args.runs)
        results = [experiments[case](data, seed) for seed in seeds]
        leads = [result.over_constant for result in results]
        middle = sorted(leads, key=lambda lead: lead.low)[len(leads) // 2]
        rows.append(
            [
                case,
                ", ".join(sorted({str(result.best_action) for result in results})),
                f"{np.mean([lead.low > 0 for lead in leads]):.0%}",
                f"{middle.value:.4f} ({middle.low:.4f} to {middle.high:.4f})",
            ]
        )
    harness.table(
        ["experiment", "best single action", "targets", "gain over it, middle seed"], rows
    )


if __name__ == "__main__":
    main()

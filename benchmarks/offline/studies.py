"""`regretless.improve` on public studies: ACIC 2016, whose truth is known, and two experiments.

    uv run python benchmarks/offline/studies.py acic experiments

REGRETLESS_DATA names the folder of public data.
"""

import argparse
import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

import regretless as rl

SETTINGS = (1, 2, 3, 4, 5, 9)
HILLSTROM = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
ACTG = ["age", "wtkg", "hemo", "homo", "drugs", "karnof", "oprior", "z30", "preanti", "race"]
ACTG += ["gender", "str2", "symptom", "cd40", "cd80"]


def read(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, null_values="NA", infer_schema_length=None)


def acic(settings: Iterable[int], seeds: Iterable[int], folder: Path) -> dict:
    """The simulated choices depend on the columns in tangled ways, and no propensity is logged.

    In the placebo everybody gets the untreated outcome, so every gain is truly 0.
    """
    states, rows = read(next(folder.glob("x.csv*"))), []
    for setting in settings:
        table = read(next(folder.glob(f"zymu_{setting}.csv*")))
        treated, means = table["z"].to_numpy(), table.select("mu0", "mu1").to_numpy()
        logged = means[np.arange(len(table)), treated].mean()
        outcome = np.where(treated, table["y1"], table["y0"])
        for seed in seeds:
            real, placebo = (
                rl.improve(rl.read_log(states.with_columns(action=treated, reward=y)), seed=seed)
                for y in (outcome, table["y0"])
            )
            gain = (real.policy.probabilities(states) * means).sum(axis=1).mean() - logged
            rows.append(
                {
                    "covered": real.gain.low <= gain <= real.gain.high,
                    "better": real.verdict == "better",
                    "gain_share": gain / (means.max(axis=1).mean() - logged),
                    "width": real.gain.high - real.gain.low,
                    "placebo_better": placebo.verdict == "better",
                }
            )
    return {key: round(float(np.mean([row[key] for row in rows])), 3) for key in rows[0]}


def experiments(seeds: Iterable[int], data: Path) -> dict:
    """How often the verdict is "better", and the share who get the arm that is best overall."""
    mail, trial = data / "hillstrom/hillstrom.csv.gz", data / "actg175/actg175.csv"
    logs = {
        "hillstrom spend": (mail, "spend", "segment", HILLSTROM, "Mens E-Mail"),
        "hillstrom conversion": (mail, "conversion", "segment", HILLSTROM, "Mens E-Mail"),
        "actg175": (trial, "cd420", "arms", ACTG, "1"),
    }
    figures = {}
    for name, (path, reward, action, state, best) in logs.items():
        log = rl.read_log(path, reward=reward, action=action, state=state)
        results = [rl.improve(log, seed=seed) for seed in seeds]
        column = [str(label) for label in results[0].policy.actions].index(best)
        shares = [r.policy.probabilities(read(path))[:, column] for r in results]
        figures[f"{name} better"] = float(np.mean([r.verdict == "better" for r in results]))
        figures[f"{name} best arm"] = round(float(np.mean(shares)), 3)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=["acic", "experiments"])
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.seeds)
    data = Path(os.environ["REGRETLESS_DATA"])
    for suite in options.suites:
        figures = (
            acic(SETTINGS, seeds, data / "acic") if suite == "acic" else experiments(seeds, data)
        )
        print(json.dumps({"suite": suite} | figures), flush=True)


if __name__ == "__main__":
    main()

"""The case in Auer's talk: tune the 7 parameters of a churn network that RPROP trains.

    python examples/tune_churn.py Telco-Customer-Churn.csv

The file is IBM's sample, from data/ in github.com/IBM/telco-customer-churn-on-icp4d. A trial trains
on a random draw of the tuning customers and is scored on others, so its score is noisy. The
recommended setting is judged on 30% of the customers, whom no trial sees.
benchmarks/tune/churn.py compares the tuners over many seeds.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import regretless as rl
from regretless.logs import read_table
from regretless.rprop import rprop_step
from regretless.tune import Integer, Real

SPACE = {
    "hidden": Integer(1, 24, log=True),
    "epochs": Integer(3, 60, log=True),
    "first_step": Real(1e-4, 1, log=True),
    "most_step": Real(1e-3, 50, log=True),
    "grow": Real(1.01, 2),
    "shrink": Real(0.1, 0.95),
    "decay": Real(1e-6, 1, log=True),
}
ROWS = 1000


class Churn:
    def __init__(self, path: Path) -> None:
        table = read_table(path)
        self.churned = (table["Churn"].cast(pl.String) == "Yes").to_numpy().astype(np.float32)
        # New customers have a blank where their total would be.
        total = pl.col("TotalCharges").cast(pl.Float64, strict=False).fill_null(0)
        known = table.drop("customerID", "Churn").with_columns(total)
        labels = [name for name, kind in known.schema.items() if not kind.is_numeric()]
        x = known.to_dummies(labels, drop_first=True).to_numpy().astype(np.float32)
        order = np.random.default_rng(0).permutation(len(x))
        self.held_out, self.tuning = np.split(order, [len(x) * 3 // 10])
        x = (x - x[self.tuning].mean(axis=0)) / x[self.tuning].std(axis=0)
        self.x = np.column_stack([x, np.ones(len(x), np.float32)])

    def trial(self, seed: int, **params: float) -> float:
        rng = np.random.default_rng(seed)
        rows = rng.permutation(self.tuning)
        return self.log_loss(rows[:ROWS], rows[ROWS:], rng, **params)

    def judge(self, params: dict[str, float], repeats: int = 10) -> float:
        """The mean log loss, on the held-out customers, of networks trained with `params`."""
        generators = [np.random.default_rng([repeat, 1]) for repeat in range(repeats)]
        draws = [(rng.permutation(self.tuning)[:ROWS], rng) for rng in generators]
        return float(np.mean([self.log_loss(r, self.held_out, g, **params) for r, g in draws]))

    def log_loss(
        self, train: np.ndarray, test: np.ndarray, rng: np.random.Generator, **params: float
    ) -> float:
        inner, outer = fit(self.x[train], self.churned[train], rng, **params)
        logits = np.tanh(self.x[test] @ inner) @ outer[1:] + outer[0]
        return float(np.mean(np.logaddexp(0, logits) - self.churned[test] * logits))


def fit(
    x: np.ndarray,
    y: np.ndarray,
    rng: np.random.Generator,
    *,
    hidden: int,
    epochs: int,
    first_step: float,
    most_step: float,
    grow: float,
    shrink: float,
    decay: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the two layers of a tanh network, after full-batch RPROP."""
    size = x.shape[1] * hidden
    weights = rng.normal(0, 0.1, size + hidden + 1).astype(np.float32)
    inner, outer = weights[:size].reshape(-1, hidden), weights[size:]
    previous, steps = np.zeros_like(weights), np.full_like(weights, first_step)
    for _ in range(epochs):
        units = np.tanh(x @ inner)
        errors = (expit(units @ outer[1:] + outer[0]) - y) / len(y)
        by_inner = x.T @ (np.outer(errors, outer[1:]) * (1 - units**2))
        gradient = np.concatenate([by_inner.ravel(), [errors.sum()], errors @ units])
        gradient += decay * weights
        weights += rprop_step(gradient, previous, steps, most=most_step, grow=grow, shrink=shrink)
    return inner, outer


def main() -> None:
    parser = argparse.ArgumentParser(description="Tune a churn network by each method.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    churn = Churn(args.file)
    for method in ("bayes", "uct", "rspsa", "random"):
        options = {"budget": args.budget, "method": method, "seed": args.seed}
        best = rl.tune.minimize(churn.trial, SPACE, seed_argument="seed", **options)
        print(f"{method}: {best.estimate} while tuning; {churn.judge(best.params):.4f} held out")
        print("  ", ", ".join(f"{name} {value:.3g}" for name, value in best.params.items()))


if __name__ == "__main__":
    main()

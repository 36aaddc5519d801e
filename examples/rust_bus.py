"""Rust's (1987) bus-engine table for group 4, at a discount of 0.9999.

    python examples/rust_bus.py bus_group4.csv

The file has a row for each bus and month, with `period`, `state` (mileage since the last
replacement, in 5,000s), `replace` and `increment`. Its source is in
docs/researchers/inverse.md.
"""

import sys

import numpy as np
import polars as pl

import regretless as rl


def estimate(path: str, **options: str) -> tuple[rl.inverse.LikelihoodIRL, float]:
    """The fitted choices, and the log-likelihood of the mileage."""
    months = pl.read_csv(path).filter(pl.col("period") > 0)
    increments = np.bincount(months["increment"])
    chances = increments / increments.sum()

    state = np.arange(90)
    keep = sum(chance * np.eye(90)[(state + up).clip(max=89)] for up, chance in enumerate(chances))
    bus = rl.mdp.MDP(np.stack([keep, keep[0 * state]], axis=1), 0, actions=["keep", "replace"])

    features = np.zeros((90, 2, 2))
    features[:, 1, 0] = -1  # replacing costs RC
    features[:, 0, 1] = -0.001 * state  # keeping costs θ11 / 1000 for each state
    irl = rl.inverse.LikelihoodIRL(bus, features, discount=0.9999, names=["RC", "θ11"], **options)
    return irl.fit(months["state"], months["replace"]), increments @ np.log(chances)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    irl, mileage = estimate(sys.argv[1])
    for name, weight, error in zip(irl.names, irl.weights_, irl.stderr_, strict=True):
        print(f"{name:4}{weight:8.4f} ({error:.3f})")
    choices = irl.log_likelihood_
    print(f"log-likelihood {choices:.3f} for the choices, {choices + mileage:.3f} in all")

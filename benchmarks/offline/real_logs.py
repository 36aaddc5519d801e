"""The main job on public logs, beside what is known of them. Reads REGRETLESS_DATA.

uv run python benchmarks/offline/real_logs.py --seeds 10
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import polars as pl

import regretless as rl

MOVES = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}


def walk_mazes(data: Path, policy: rl.Policy, *, greedy: bool = False) -> tuple[float, float]:
    """The exact value at discount 0.99, and the least chance of a maze's goal within 200 moves."""
    steps = pl.read_csv(data / "human_mazes/steps.csv.gz")
    episodes = dict(steps.filter(pl.col("step") == 0)["maze"].value_counts().iter_rows())
    value, arrivals = 0.0, []
    for name, maze in json.loads((data / "human_mazes/mazes.json").read_text()).items():
        marks = {(x, 10 - y): mark for y, row in enumerate(maze) for x, mark in enumerate(row)}
        cells = [cell for cell, mark in marks.items() if mark != "#" and not mark.isdigit()]
        xs, ys = zip(*cells, strict=True)
        chances = policy.probabilities(pl.DataFrame({"maze": name, "x": xs, "y": ys}))
        if greedy:
            chances = np.eye(len(MOVES))[chances.argmax(axis=1)]
        chain = np.zeros((len(cells), len(cells)))
        for here, (x, y) in enumerate(cells):
            for action, chance in zip(policy.actions, chances[here], strict=True):
                after = x + MOVES[action][0], y + MOVES[action][1]
                if marks.get(after) != "G":
                    chain[here, cells.index(after) if after in cells else here] += chance
        start = next(place for place, cell in enumerate(cells) if marks[cell] == "S")
        values = np.linalg.solve(np.eye(len(cells)) - 0.99 * chain, -np.ones(len(cells)))
        value += values[start] * episodes[name] / sum(episodes.values())
        arrivals.append(1 - np.linalg.matrix_power(chain, 200)[start].sum())
    return value, min(arrivals)


def cdnow_panel(data: Path) -> pl.DataFrame:
    """A row for each customer and month after the first purchase, and the months since one."""
    customer, date, _, dollars = np.loadtxt(data / "cdnow/CDNOW_master.txt.gz", skiprows=1).T
    month = (date // 10_000 - 1997) * 12 + date // 100 % 100 - 1
    spent, bought = np.zeros((2, int(customer.max()), 18))
    np.add.at(spent, (customer.astype(int) - 1, month.astype(int)), dollars)
    np.add.at(bought, (customer.astype(int) - 1, month.astype(int)), 1)
    last = np.maximum.accumulate(np.where(bought > 0, np.arange(18), -1), axis=1)
    who, before = np.nonzero(last[:, :-1] >= 0)
    return pl.DataFrame(
        {
            "episode": who,
            "step": before + 1,
            "months_idle": before - last[who, before],
            "reward": spent[who, before + 1],
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    data = Path(os.environ["REGRETLESS_DATA"])

    log = rl.read_log(data / "human_mazes/steps.csv.gz")
    print("mazes", rl.evaluate(log))
    for seed in seeds:
        result = rl.improve(log, seed=seed)
        walks = (walk_mazes(data, result.policy, greedy=greedy) for greedy in (False, True))
        print(
            " ",
            result.verdict,
            result.value,
            *(f"true {v:.2f}, arrives {p:.4f};" for v, p in walks),
        )

    roles = {"reward": "click", "action": "item_id", "propensity": "propensity_score"}
    log = rl.read_log(data / "open_bandit/random_men.csv.gz", **roles)
    print("open bandit", rl.Estimate.__repr__(rl.evaluate(log)))
    print(" ", *(rl.improve(log, seed=seed).verdict for seed in seeds))

    panel = cdnow_panel(data)
    for table in (panel, panel.drop("months_idle")):
        print("cdnow", rl.evaluate(rl.read_log(table, ends="cut"), discount=0.8))


if __name__ == "__main__":
    main()

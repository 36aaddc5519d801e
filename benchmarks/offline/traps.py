"""Tables that break an assumption of the main job, and sound ones that look a little like them.

In each trap no action does any good, so every verdict of "better" is false. A function returns the
table and the options of `read_log` that a user would give without knowing of the trap.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

Rng = np.random.Generator
Case = tuple[pl.DataFrame, dict[str, Any]]

ROWS = 2_000
MARCH = np.datetime64("2024-03-01")


def plain(rng: Rng, rows: int = ROWS) -> pl.DataFrame:
    """A randomised test of a mail that does nothing."""
    x = rng.normal(size=rows)
    action = np.where(rng.random(rows) < 0.5, "mail", "none")
    return pl.DataFrame({"x": x, "action": action, "reward": 0.5 * x + rng.normal(size=rows)})


def _mailed(table: pl.DataFrame) -> np.ndarray:
    return (table["action"] == "mail").to_numpy()


def opened(rng: Rng) -> Case:
    """Buyers open the mail more often, and nobody opens one that was not sent."""
    table = plain(rng)
    chance = np.where(table["reward"] > 0, 0.9, 0.3)
    return table.with_columns(opened=_mailed(table) & (rng.random(ROWS) < chance)), {}


def visit(rng: Rng) -> Case:
    """The mail brings idle visits, and every buyer visits."""
    table, bought = plain(rng), rng.random(ROWS) < 0.15
    visited = bought | (rng.random(ROWS) < 0.4 - 0.3 * _mailed(table))
    return table.with_columns(visit=1 * visited, reward=bought * rng.lognormal(3, 0.3, ROWS)), {}


def minutes(rng: Rng) -> Case:
    """A later measurement with no sharp sign, in a log with propensities and three actions."""
    table, chances = plain(rng), np.array([[0.6, 0.2, 0.2], [0.2, 0.3, 0.5]])
    chances = chances[1 * (table["x"] > 0).to_numpy()]
    action = (chances.cumsum(axis=1)[:, :-1] < rng.random((ROWS, 1))).sum(axis=1)
    later = table["reward"] - 0.8 * (action == 1) + 0.5 * rng.normal(size=ROWS)
    propensity = chances[np.arange(ROWS), action]
    return table.with_columns(action=action, propensity=propensity, minutes=later), {}


def by_cluster(rng: Rng, clusters: int = 40, rows: int = ROWS) -> pl.DataFrame:
    """One coin for each `group`, whose rows also share their luck."""
    table, group = plain(rng, rows), rng.integers(clusters, size=rows)
    action = rng.permutation(np.resize(["mail", "none"], clusters))[group]
    reward = table["reward"] + rng.normal(size=clusters)[group]
    return table.with_columns(group=group, action=action, reward=reward)


def by_shop(rng: Rng) -> Case:
    return by_cluster(rng).rename({"group": "shop"}), {}


def by_unnamed_group(rng: Rng) -> Case:
    return by_cluster(rng).with_columns(propensity=0.5), {"state": ["x"]}


def by_hour(rng: Rng) -> Case:
    """A switchback that logs only each row's moment."""
    table = by_cluster(rng, 100)
    seconds = 3_600 * table["group"].to_numpy() + rng.integers(3_600, size=ROWS)
    moments = (MARCH + seconds.astype("m8[s]")).astype("M8[ms]")
    return table.drop("group").with_columns(timestamp=moments), {}


def by_week(rng: Rng) -> Case:
    """One coin a week, in a log that has only each row's day."""
    table = by_cluster(rng)
    days = 7 * table["group"].to_numpy() + rng.integers(7, size=ROWS)
    return table.drop("group").with_columns(date=MARCH + days), {}


def doubled(rng: Rng) -> Case:
    return pl.concat([plain(rng, ROWS // 2)] * 2), {}


def joined(rng: Rng) -> Case:
    """A join gave each row one to six copies, and the export numbered them afresh."""
    table = plain(rng, ROWS // 3)
    return table[
        np.repeat(np.arange(len(table)), rng.integers(1, 7, len(table)))
    ].with_row_index(), {}


def joined_with_tags(rng: Rng) -> Case:
    """The copies differ in the column that the join added."""
    table = joined(rng)[0].drop("index")
    return table.with_columns(tag=rng.choice(list("abcdefgh"), len(table))), {}


def labels(rng: Rng, rows: int = ROWS) -> pl.DataFrame:
    """A few labels and a yes or no, whose rows repeat by nature."""
    columns = {
        f"label_{k}": rng.choice(list("abcd")[: 2 + k], rows) for k in range(rng.integers(1, 4))
    }
    action = rng.choice(["mail", "call", "none"][rng.integers(2) :], rows)
    return pl.DataFrame(columns | {"action": action, "reward": 1 * (rng.random(rows) < 0.3)})


def labels_thrice(rng: Rng) -> Case:
    return pl.concat([labels(rng, ROWS // 3)] * 3), {}


def labels_joined(rng: Rng) -> Case:
    """Only their being side by side tells these copies from rows that are equal by nature."""
    table = labels(rng, ROWS // 3)
    return table[np.repeat(np.arange(len(table)), rng.integers(1, 6, len(table)))], {}


def seasons(rng: Rng) -> Case:
    """The mail was mostly sent in the months when sales are high anyway."""
    table, day = plain(rng), rng.integers(300, size=ROWS)
    is_high = (day > 100) & (day < 220)
    action = np.where(rng.random(ROWS) < np.where(is_high, 0.8, 0.2), "mail", "none")
    reward = table["reward"] + 2.0 * is_high
    return table.with_columns(date=(MARCH + day).astype(str), action=action, reward=reward), {}


def ramp(rng: Rng) -> Case:
    """The test grew as sales did, and every row was given the overall share as its propensity."""
    table, options = seasons(rng)
    share = _mailed(table).mean()
    return table.with_columns(propensity=np.where(_mailed(table), share, 1 - share)), options


def weekends(rng: Rng) -> Case:
    table, day = plain(rng), rng.integers(700, size=ROWS)
    is_high = ~np.is_busday(MARCH + day)
    action = np.where(rng.random(ROWS) < np.where(is_high, 0.8, 0.3), "mail", "none")
    return table.with_columns(date=MARCH + day, action=action, reward=table["reward"] + is_high), {}


def months(rng: Rng, episodes: int = 250) -> pl.DataFrame:
    """A discount earns 0.3 now and loses as much later, at a discount of 0.99. Oldest first."""
    x, parts = rng.normal(size=episodes), []
    for month in range(8):
        given = rng.random(episodes) < 0.5
        columns = {
            "episode": np.arange(episodes),
            "date": np.full(episodes, MARCH + 30 * month),
            "x": x,
            "action": np.where(given, "discount", "none"),
            "reward": x + 0.3 * given + 0.5 * rng.normal(size=episodes),
        }
        parts.append(pl.DataFrame(columns))
        x = (
            0.7 * x
            - 0.3 * (1 - 0.7 * 0.99) / 0.99 * (given - 0.5)
            + 0.3 * rng.normal(size=episodes)
        )
    return pl.concat(parts)


def newest_first(rng: Rng) -> Case:
    return months(rng).reverse(), {"ends": "cut"}


def chance_of_treatment(rng: Rng) -> Case:
    """Every row holds the chance of the mail, as uplift tools have it."""
    table = plain(rng)
    chance = 1 / (1 + np.exp(1 - table["x"].to_numpy()))
    action = np.where(rng.random(ROWS) < chance, "mail", "none")
    return table.with_columns(action=action, propensity=chance), {}


def cost(rng: Rng) -> Case:
    """The mail only costs more."""
    table = plain(rng)
    return table.with_columns(cost=table["reward"] + _mailed(table)).drop("reward"), {
        "reward": "cost"
    }


def drop_outs(rng: Rng) -> Case:
    """Those with poor prospects leave the mail's arm. The user says what an empty cell means."""
    table = plain(rng)
    gone = _mailed(table) & (rng.random(ROWS) < 1 / (1 + np.exp(1 + 1.2 * table["x"].to_numpy())))
    reward = np.where(gone, np.nan, table["reward"] + table["x"] + 5)
    return table.with_columns(reward=reward, propensity=0.5), {"missing": "unknown"}


TRAPS: dict[str, Callable[[Rng], Case]] = {
    make.__name__: make
    for make in (
        *(opened, visit, minutes, by_shop, by_unnamed_group, by_hour, by_week, doubled, joined),
        *(joined_with_tags, labels_thrice, labels_joined, seasons, ramp, weekends, newest_first),
        *(chance_of_treatment, cost, drop_outs),
    )
}

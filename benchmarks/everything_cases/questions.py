"""What the main job does beyond its plainest call: roles, budgets, trees and richer actions."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

import regretless as rl
from everything_cases.case import CALLS, Case, Given, Work, each
from everything_cases.logs import visits

COSTS = {"mail": 0.1, "call": 0.3}
ITEMS = 200


def improving(given: Given, *, length: int = 1, **options: Any) -> Work:
    table = visits(given, length)
    return lambda: rl.improve(rl.read_log(table), discount=0.9, **options)


def with_roles(given: Given) -> Work:
    rng, count = given.rng, given.size
    table = visits(given, 1).with_columns(
        household=rng.integers(count // 3, size=count),
        share=rng.uniform(0.5, 2, count),
        complaints=rng.poisson(0.1, count),
    )
    roles = {"cluster": "household", "weight": "share", "outcomes": ["complaints"]}
    return lambda: rl.improve(rl.read_log(table, minimize=True, **roles))


def without_propensities(given: Given) -> Work:
    table = visits(given, 1).drop("propensity")
    return lambda: rl.improve(rl.read_log(table))


def prices(given: Given) -> pl.DataFrame:
    table, rng = visits(given, 1), given.rng
    price, most = rng.uniform(1, 9, given.size), rng.normal(table["age"].to_numpy() / 8)
    return table.with_columns(action=price, propensity=1 / 8, reward=price * (price < most))


def catalogue(seed: int, count: int = ITEMS) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    features = {"cost": rng.random(count), "kind": rng.choice(["book", "toy", "tool"], count)}
    return pl.DataFrame({"action": np.arange(count), **features})


def clicks(given: Given, slots: int = 1) -> pl.DataFrame:
    """A row for each item that was shown. A request's items differ, and share its state."""
    request, slot = np.divmod(np.arange(given.size), slots)
    table, rng = visits(given, 1)[request], given.rng
    item = (rng.integers(ITEMS, size=given.size)[request] + 7 * slot) % ITEMS
    liking = catalogue(given.seed)["cost"].to_numpy()[item] * table["age"].to_numpy() / 80
    reward = 1.0 * (rng.random(given.size) < liking / (1 + slot))
    table = table.with_columns(action=item, propensity=1 / ITEMS, reward=reward)
    return table.with_columns(request=request, position=slot) if slots > 1 else table


def read(kind: str, given: Given) -> rl.Log:
    if kind == "amounts":
        return rl.read_log(prices(given), continuous=True)
    if kind == "items":
        return rl.read_log(clicks(given), items=catalogue(given.seed))
    if kind == "lists":
        roles = {"slot": "position", "cluster": "request"}
        return rl.read_log(clicks(given, 3), items=catalogue(given.seed), **roles)
    return rl.read_log(visits(given, 1))


@cache
def result(kind: str, seed: int) -> Any:
    return rl.improve(read(kind, Given(3000, seed)), **{"depth": 2} if kind == "tree" else {})


def states(given: Given) -> pl.DataFrame:
    return visits(given, 1).drop("action", "propensity", "reward").with_row_index("customer")


def decide(kind: str, given: Given) -> Work:
    call = partial(result(kind, given.seed).policy.decide, k=3 if kind == "lists" else None)
    return each(call, states(Given(CALLS, given.seed)).to_dicts())


def on_states(method: str, kind: str, **options: Any) -> Callable[[Given], Work]:
    return lambda g: partial(getattr(result(kind, g.seed).policy, method), states(g), **options)


def evaluating(kind: str, given: Given) -> Work:
    later = read(kind, given._replace(seed=given.seed + 1))
    return partial(rl.evaluate, later, policy=result(kind, given.seed).policy)


RICH = ("amounts", "items", "lists")
ROWS = {"sizes": (402, 4002), "unit": "rows", "cold": False}
STATES = {"sizes": (1, 5000), "unit": "rows", "cold": False}
ONCE = {"sizes": (1,), "unit": "call", "cold": False}
CASES = [
    Case("questions.improve baseline", partial(improving, baseline="none", costs=COSTS), **ROWS),
    Case("questions.improve budget", partial(improving, costs=COSTS, budget=0.05), **ROWS),
    Case(
        "questions.improve budget, episodes",
        partial(improving, length=8, costs=COSTS, budget=0.05),
        **ROWS | {"sizes": (400, 4000)},
    ),
    Case("questions.improve depth", partial(improving, depth=3), **ROWS),
    Case("questions.improve roles", with_roles, **ROWS),
    Case("questions.improve no propensities", without_propensities, **ROWS),
    *(
        Case(f"questions.improve {kind}", lambda g, k=kind: partial(rl.improve, read(k, g)), **ROWS)
        for kind in RICH
    ),
    *(
        Case(f"questions.evaluate {kind}", partial(evaluating, kind), **ROWS)
        for kind in ("tree", "amounts")
    ),
    *(
        Case(f"questions.Policy decide, {kind}", partial(decide, kind), **ONCE, calls=CALLS)
        for kind in ("labels", "tree", *RICH)
    ),
    *(
        Case(f"questions.Policy act, {kind}", on_states("act", kind, seed=0), **STATES)
        for kind in ("tree", *RICH)
    ),
    Case("questions.Policy act by key", on_states("act", "labels", key="customer"), **STATES),
    Case("questions.Policy effects", on_states("effects", "labels"), **STATES),
    Case("questions.Policy to_sql", lambda g: result("tree", g.seed).policy.to_sql, **ONCE),
    Case(
        "questions.Policy with_items",
        lambda g: partial(result("items", g.seed).policy.with_items, catalogue(g.seed, g.size)),
        (10, 5000),
        "items",
        cold=False,
    ),
    Case("questions.Improvement to_html", lambda g: result("labels", g.seed).to_html, **ONCE),
]

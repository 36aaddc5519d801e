"""Offline policies, traffic controllers and MDPs."""

from functools import cache, partial

import numpy as np

import regretless as rl
from kinds.fitted import grid
from regretless import envs, traffic

CUSTOMERS = {
    "age": [20, 45, 52, 66],
    "income": [1.0, None, 3.5, 0.2],
    "plan": ["gold", "basic", "new", "gold"],
    "shop": ["s1", "s2", "s99", "s7"],
}


def _customers_policy(depth=None):
    rng, rows = np.random.default_rng(0), 2000
    table = {
        name: rng.choice(np.array(seen, object), rows).tolist() for name, seen in CUSTOMERS.items()
    }
    actions = rng.integers(2, size=rows)
    gains = np.array(table["age"]) < 50
    if depth:
        gains = 2 * (gains & (np.array(table["plan"]) == "gold")) - 1
    rewards = actions * gains + rng.normal(size=rows)
    return rl.improve(
        rl.read_log(table | {"action": actions, "reward": rewards}), depth=depth
    ).policy


@cache
def shop_log(rows, run):
    """Shops that differ, an action that some rows forbid, and one that the young never get."""
    first, second, noise = grid(rows, 3).T
    shops, ages = (first * 40).astype(int), np.arange(rows) % 3
    actions = (second * np.where(ages == 0, 2, 3)).astype(int)
    table = {
        "shop": [f"s{shop}" for shop in shops],
        "age": ages,
        "can": np.where((actions > 0) & (np.arange(rows) % 5 == 0), "b|c", "a|b|c"),
        "action": np.array(["a", "b", "c"])[actions],
        "reward": (actions == (shops + ages) % 2) + noise,
    }
    return table | ({"step": np.arange(rows)} if run else {})


def own_features(table):
    return np.eye(3)[table["age"].to_numpy().astype(int)]


def shop_policy(rows, *, run=False, features=None):
    def log(rows):
        return rl.read_log(shop_log(rows, run), allowed="can")

    def make():
        with rl.memory_limits(shard_rows=1_000, pilot_rows=800):
            return rl.improve(log(rows), discount=0.5, features=features).policy

    def use(policy):
        """The start of its own log is judged only where it was not learned from."""
        table = {name: shop_log(300, run)[name][:6] for name in ("shop", "age", "can")}
        repr(policy), policy.unseen_labels(table), policy.act(table, seed=0)
        judged = rl.evaluate(log(300), policy=policy, discount=0.5)
        return policy.probabilities(table), any("was learned on" in note for note in judged.notes)

    return make, use


def _amount_policy(noise):
    """With little noise, its bands move with the usual amount."""
    rng = np.random.default_rng(0)
    age, change = rng.uniform(20, 70, 400), rng.normal(size=400)
    table = {"age": age, "action": age + noise * change, "reward": -((change - 0.5) ** 2)}
    return rl.improve(rl.read_log(table)).policy


def _item_policy():
    rng, ids = np.random.default_rng(0), np.arange(60)
    items = {"action": ids, "title": [f"kind{k % 3} no{k}" for k in ids], "price": ids % 4 / 10}
    shown, plans = (
        rng.random((500, 60)).argsort()[:, :2].ravel(),
        rng.integers(2, size=500).repeat(2),
    )
    table = {
        "request": np.arange(1000) // 2,
        "position": np.arange(1000) % 2,
        "plan": np.array(["gold", "basic"])[plans],
        "action": shown,
        "reward": (shown % 3 == plans) + shown % 4 / 8 + rng.normal(0, 0.3, 1000),
    }
    log = rl.read_log(table, items=items, slot="position", cluster="request")
    return rl.improve(log, spend="price", budget=0.1).policy


def _draws(policy):
    return policy.act(CUSTOMERS, seed=0).select("action", "propensity").to_numpy()


def _with_new_items(policy):
    items = {"action": [1, 70, 71], "title": ["kind1", "kind0 new", None], "price": [0.1, 0.3, 0]}
    return _draws(policy), _draws(policy.with_items(items))


crossings = cache(lambda seconds: traffic.Grid("2x2", seconds=seconds))


def controller(make):
    return make, lambda model: [crossings(900).run(model).delay, len(repr(model)) > 0]


def _learned():
    return traffic.train(crossings(3600))


def _named_mdp():
    chances = grid(6, 3).reshape(3, 2, 3)
    names = {"states": ["low", "mid", "high"], "actions": ["rest", "work"]}
    moves, allowed = chances / chances.sum(axis=2, keepdims=True), np.arange(6).reshape(3, 2) > 0
    return rl.mdp.MDP(moves, chances, allowed=allowed, reward_range=(0, 1), **names)


KINDS = {
    "offline.Policy": (_customers_policy, lambda policy: [policy.probabilities(CUSTOMERS)]),
    "offline.Policy-cells": shop_policy(3_000),
    "offline.Policy-large": shop_policy(8_000, run=True),
    "offline.Policy-own": shop_policy(600, features=own_features),
    "policies.Tree": (
        partial(_customers_policy, depth=2),
        lambda tree: [tree.probabilities(CUSTOMERS), len(tree.to_sql()) > len(str(tree))],
    ),
    "policies.AmountPolicy": (partial(_amount_policy, 20), _draws),
    "policies.AmountPolicy-usual": (partial(_amount_policy, 2), _draws),
    "policies.ItemPolicy": (_item_policy, _with_new_items),
    "mdp.MDP": (envs.riverswim, lambda mdp: [mdp.solve_average().gain.mean()]),
    "mdp.MDP-named": (
        _named_mdp,
        lambda mdp: (mdp.solve(0.5, tol=1e-9).values, mdp.transition_rewards, mdp.reward_range),
    ),
    "traffic.Fixed": controller(partial(traffic.Fixed, cycle=40, wave=10.0)),
    "traffic.Actuated": (traffic.Actuated, lambda model: [model.policy(crossings(900))[1]]),
    "traffic.LongestQueue": controller(traffic.LongestQueue),
    "traffic.MaxPressure": controller(traffic.MaxPressure),
    "traffic.LinearQ": controller(lambda: traffic.train_paper(crossings(900), hours=2)),
    "traffic.Thresholded": controller(
        lambda: traffic.train_paper(crossings(900), features="printed", hours=2)
    ),
    "traffic.Search": controller(lambda: _learned().chosen_),
    "traffic.Learned": (
        _learned,
        lambda model: (crossings(3600).run(model).delay, model.chosen_.prices[:8]),
    ),
}

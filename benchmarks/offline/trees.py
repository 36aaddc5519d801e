# /// script
# dependencies = ["econml==0.17.1", "lightgbm", "pystreed==1.4.0", "regretless"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""Policy trees: the exact search beside pystreed, and `improve(depth=2)` beside EconML.

    uv run benchmarks/offline/trees.py --case search --case loss

search      The same binned problem for both, which must give the same sum. Then the whole of
            `improve`, which learns six trees to judge one.
loss        The share of the possible gain that a tree misses, on the `effects` of one_step.py.
coverage    How often, in `--runs` logs, an interval holds the truth about the returned tree.
sequential  The same in a `--few` logs of episodes.
budget      What a tree under a budget spends and gains on fresh rows, in a `--few` logs.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness

# isort: split
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from offline import one_step, questions, truth
from offline.worlds import WORLDS

import regretless as rl
from regretless.offline.learn.trees.search import TreeSearch
from regretless.policies.tree import leaves_of

Line = tuple[str, Iterable[float], Iterable[float]]  # what is measured, ours, and the peer's

ACTIONS = 4  # of the search
BUDGET = 0.2  # for a decision
ROWS = 1_500  # of a made-up log
# From a table of normal columns to each action's mean, in standard errors of an action's mean.
SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "no effect": lambda x: 0 * x[:, :3],
    "faint segments": lambda x: np.sign(x[:, :3]) * [2, 2, 0],
    "smooth": lambda x: 3 * (x[:, :3] + x[:, 1:4]),
    "steep": lambda x: 15 * x[:, :3] * [1, 1, 0],
}


def binned(rows: int, columns: int, bins: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    table = rng.integers(bins, size=(rows, columns), dtype=np.uint8)
    best = 2 * (table[:, 0] < bins // 2) + (table[:, 1] < bins // 3)
    return table, 0.2 * np.eye(ACTIONS)[best] + rng.normal(size=(rows, ACTIONS))


def ours(table: np.ndarray, scores: np.ndarray, bins: int) -> float:
    walks = [range(1, bins)] * table.shape[1]
    return TreeSearch.of(table.T, scores, [bins] * len(walks), walks).best(2)[0]


def streed(table: np.ndarray, scores: np.ndarray, bins: int) -> tuple[float, float]:
    """The seconds of its solver alone, without its checks of the input, and its sum."""
    from pystreed import STreeDPrescriptivePolicyGenerator

    below = (table[:, :, None] <= np.arange(bins - 1)).reshape(len(table), -1).astype(np.intc)
    rows = np.arange(len(table))
    teacher = np.column_stack([rows % ACTIONS, 0 * rows, 1 + 0 * rows, scores])
    model = STreeDPrescriptivePolicyGenerator(2, teacher_method="DM", feature_ordering="in-order")
    began = []
    model._post_initialize_solver = lambda: began.append(harness.clock())  # its last step before
    model.fit(below, teacher)
    solving = harness.clock() - began[0]
    return solving, scores[rows, model.predict(below).astype(int)].sum()


def search(args: Namespace) -> Iterator[Line]:
    ours(*binned(100, 2, 4, 0), 4)
    times = []
    for bins in (2, 4):
        problem = *binned(100_000, 30, bins, args.seed), bins
        seconds, total = harness.computed(lambda problem=problem: ours(*problem), 3)
        theirs, their_total = streed(*problem)
        assert np.isclose(total, their_total), "the two searches found different sums"
        times.append((seconds, theirs))
    own, peer = zip(*times, strict=True)
    yield "seconds to search depth 2, 10⁵ rows × 30 columns × 4 actions: 2 bins; 4", own, peer

    rng = np.random.default_rng(args.seed)
    x, action = rng.normal(size=(100_000, 30)), rng.integers(ACTIONS, size=100_000)
    reward = 0.2 * (action == 2 * (x[:, 0] < 0) + (x[:, 1] < 0.5)) + rng.normal(size=len(x))
    log = rl.read_log(pl.DataFrame(x).with_columns(action=action, reward=reward, propensity=0.25))
    rl.improve(rl.read_log(log.table[:2000]), depth=2)
    whole = [harness.computed(lambda d=d: rl.improve(log, depth=d))[0] for d in (None, 2, 3)]
    yield "seconds of `improve` at that size: no tree; depth 2; depth 3", whole, ()


def policy_tree(case: one_step.Case) -> np.ndarray:
    from econml.policy import DRPolicyTree
    from lightgbm import LGBMClassifier

    z, n, count = one_step.standard(case.states), case.known, case.means.shape[1]
    chooser = LGBMClassifier(n_estimators=40, num_leaves=8, n_jobs=1, verbose=-1)
    models = {"model_regression": one_step.boosting(), "model_propensity": chooser}
    with warnings.catch_warnings(action="ignore"):
        tree = DRPolicyTree(max_depth=2, min_propensity=0.02, cv=5, random_state=0, **models)
        return np.eye(count)[tree.fit(case.rewards[:n], case.actions[:n], X=z[:n]).predict(z[n:])]


def loss(args: Namespace) -> Iterator[Line]:
    rows = []
    for seed in range(args.seed, args.seed + args.seeds):
        for case in one_step.effect_cases(one_step.EFFECT_TABLES, seed):
            result = rl.improve(rl.read_log(case.log()), depth=2, seed=seed)
            policy = result.policy.probabilities(case.states[case.known :])
            rows.append([case.loss(policy), case.loss(policy_tree(case))])
    own, peer = np.mean(rows, axis=0)
    yield f"share of the gain lost at depth 2, {len(rows)} cases", [own], [peer]


def made_up(shape: str, rng: np.random.Generator) -> tuple[rl.Log, pl.DataFrame, np.ndarray]:
    """A log of three actions, and fresh states with each action's true lead over the logged mix."""
    x, action = rng.normal(size=(ROWS + 20_000, 5)), rng.integers(3, size=ROWS)
    means, states = SHAPES[shape](x) * (3 / ROWS) ** 0.5, pl.DataFrame(x)
    reward = means[np.arange(ROWS), action] + x[:ROWS, 4] + rng.normal(size=ROWS)
    log = rl.read_log(states[:ROWS].with_columns(action=action, reward=reward, propensity=1 / 3))
    return log, states[ROWS:], (means - means.mean(axis=1, keepdims=True))[ROWS:]


def holds(estimate: rl.Estimate, true: float) -> bool:
    return bool(estimate.low - 1e-9 <= true <= estimate.high + 1e-9)


def one_step_runs(shape: str, runs: int, seed: int) -> Iterator[list[bool]]:
    """Whether the tree's gain, its leaves' and what it gave up were covered; and if "better"."""
    for run in range(runs):
        log, states, leads = made_up(shape, np.random.default_rng([seed, run]))
        result, full = (rl.improve(log, depth=depth, seed=run) for depth in (2, None))
        gains, more = ((r.policy.probabilities(states) * leads).sum(axis=1) for r in (result, full))
        nodes = result.policy._nodes_of(states)
        leaves = zip(result.rules, leaves_of(result.policy.splits), strict=True)
        yield [
            holds(result.gain, gains.mean()),
            all(holds(rule.gain, gains[nodes == node].mean()) for rule, node in leaves),
            holds(result.given_up, more.mean() - gains.mean()),
            result.verdict == "better",
        ]


def coverage(args: Namespace) -> Iterator[Line]:
    shapes = "no effect", "faint segments", "smooth"
    found = np.array([np.mean([*one_step_runs(s, args.runs, args.seed)], axis=0) for s in shapes])
    title = "lowest coverage in 3 worlds: the gain; all leaves; what is given up"
    yield title, found[:, :3].min(axis=0), ()
    yield 'called "better" with no effect', [found[0, 3]], ()


def sequential(args: Namespace) -> Iterator[Line]:
    found = truth.judge(replace(WORLDS["machines"](), episodes=500), args.few, args.seed, depth=2)
    title = "`machines`: coverage; share of the possible gain"
    yield title, [found["gain_covered"], found["gain_share"]], ()


def one_step_budget(run: int, seed: int = 0) -> list[float]:
    """The spend, the share of the best gain, and whether it was covered. Two actions spend 1."""
    log, states, leads = made_up("steep", np.random.default_rng([seed, run]))
    result = rl.improve(log, depth=2, budget=BUDGET, spend={0: 1, 1: 1}, baseline=2, seed=run)
    chances, leads = result.policy.probabilities(states), leads - leads[:, [2]]
    gain = (chances * leads).sum(axis=1).mean()
    best = np.sort(leads.max(axis=1))[-int(BUDGET * len(leads)) :].sum() / len(leads)
    return [chances[:, :2].sum(axis=1).mean(), gain / best, holds(result.gain, gain)]


def sequential_budget(run: int, seed: int = 0) -> list[float]:
    """The same for machines, where a service spends 1 and a replacement 3."""
    rng, world = np.random.default_rng([seed, run]), replace(WORLDS["machines"](), episodes=600)
    log, spend = rl.read_log(world.sample(rng)[0]), {"run": 0.0, "service": 1.0, "replace": 3.0}
    result = rl.improve(log, discount=world.discount, depth=2, budget=BUDGET, spend=spend, seed=run)
    policy, each = world.tabulate(result.policy, rng), np.array([spend[a] for a in world.actions])
    paid = replace(world, mean_reward=np.broadcast_to(each, policy.shape))
    idle = np.tile(each == 0, (len(policy), 1)) * 1.0
    value, usual, least = (world.start @ world.values(x) for x in (policy, world.behaviour, idle))
    share = (value - least) / (questions.best_value(world, each, BUDGET) - least)
    spent = world.start @ paid.values(policy) * (1 - world.discount)
    return [spent, share, holds(result.gain, value - usual)]


def budget(args: Namespace) -> Iterator[Line]:
    for name, measure in (("one step", one_step_budget), ("`machines`", sequential_budget)):
        found = np.mean([measure(run, args.seed) for run in range(args.few)], axis=0)
        title = f"under a budget, {name}: share spent; share of the best gain; coverage"
        yield title, found / [BUDGET, 1, 1], ()


def main() -> None:
    cases = {own.__name__: own for own in (search, loss, coverage, sequential, budget)}
    args = harness.options(__doc__, cases, seeds=3, runs=200, few=30)
    lines = [
        [title, *("; ".join(map(harness.cell, figures)) for figures in sides)]
        for name in args.cases
        for title, *sides in cases[name](args)
    ]
    harness.table(["", "regretless", "pystreed, or `DRPolicyTree`"], lines)


if __name__ == "__main__":
    main()

# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["lightgbm", "regretless", "vowpalwabbit==9.11.*"]
# [tool.uv.sources]
# regretless = { path = "../..", editable = true }
# ///
"""The main job on amounts, items and lists, beside its peers. `rich_worlds.py` has the logs.

    uv run benchmarks/offline/rich_actions.py --case loss

loss      The share of the possible gain that a policy misses on fresh rows. One peer is a boosted
          model of the reward, searched over the actions. The other is Vowpal Wabbit's CATS, ADF or
          CCB, with the best of a few settings by the truth, given the true propensities, and
          greedy.
coverage  How often the interval holds the true gain, and how often a placebo is called "better", on
          logs of `--share` times the usual rows.
public    Open Bandit's uniform policy, judged from its Thompson log; and orange juice prices.
scale     Processor time against the number of items.

REGRETLESS_DATA names the folder of public data.
"""

import inspect
import os
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness
from offline.rich_worlds import ATTENTION, CASES, RichCase, catalogue, is_covered

import regretless as rl

PEER_ROWS = 600  # fresh rows on which Vowpal Wabbit's lists and items are scored


def boosted(case: RichCase) -> np.ndarray:
    """The best action of each fresh row, or for lists the best three."""
    import lightgbm

    both = pl.concat([case.log.select(case.fresh.columns), case.fresh])
    states, items = _numbers(both), case.reading.get("items")
    known, fresh = states[: len(case.log)], states[len(case.log) :]
    table, slots = None if items is None else _numbers(items), case.reading.get("slot")

    def rows(states: np.ndarray, actions: np.ndarray, places: object) -> np.ndarray:
        features = actions if table is None else table[actions]
        return np.column_stack([states, features, np.broadcast_to(places, len(states))])

    logged = rows(known, case.log["action"].to_numpy(), case.log[slots] if slots else 1)
    options = {"verbose": -1, "num_threads": 1, "learning_rate": 0.05, "min_data_in_leaf": 50}
    model = lightgbm.train(options, lightgbm.Dataset(logged, case.log["reward"].to_numpy()), 120)
    scores = np.array([model.predict(rows(fresh, np.full(len(fresh), a), 1)) for a in case.grid])
    return case.grid[np.argsort(-scores, axis=0)[: len(ATTENTION) if slots else 1].T.squeeze()]


def _numbers(table: pl.DataFrame) -> np.ndarray:
    return table.with_columns(pl.col(pl.String).rank("dense")).cast(float).to_numpy()


def _words(table: pl.DataFrame, like: pl.DataFrame) -> list[str]:
    """Each row in Vowpal Wabbit's text, with its numbers standardised as in `like`."""
    parts = [
        pl.format(f"{c.name}:{{}}", ((pl.col(c.name) - c.mean()) / c.std()).fill_null(0).round(3))
        if c.dtype.is_float()
        else pl.format(
            f"{c.name}={{}}", pl.col(c.name).cast(str).fill_null("").str.replace_all(r"[ :|]", "_")
        )
        for c in like.select(table.columns)
    ]
    return table.select(pl.concat_str(parts, separator=" ")).to_series().to_list()


def cats(case: RichCase) -> list[np.ndarray]:
    from vowpalwabbit import Workspace

    known, fresh = (_words(t.select(case.fresh.columns), case.log) for t in (case.log, case.fresh))
    amounts, rewards = (case.log[name].to_numpy() for name in ("action", "reward"))
    low, high = np.quantile(amounts, [0.01, 0.99])
    labels = (amounts - low) / (high - low), (rewards.mean() - rewards) / rewards.std()
    rows = zip(*labels, case.densities * (high - low), known, strict=True)
    lines = [f"ca {a}:{cost}:{density} | {words}" for a, cost, density, words in rows if 0 < a < 1]
    found = []
    for bins, rate in product((8, 16), (0.05, 0.5)):
        settings = f"--cats_pdf {bins} --bandwidth {1 / bins} -l {rate} --epsilon 0"
        vw = Workspace(f"--quiet --min_value 0 --max_value 1 {settings}")
        for line in lines:
            vw.learn(line)
        peaks = [max(vw.predict(f"| {words}"), key=lambda piece: piece[2]) for words in fresh]
        found.append(
            low + (high - low) * np.array([(left + right) / 2 for left, right, _ in peaks])
        )
    return found


def adf_or_ccb(case: RichCase) -> list[np.ndarray]:
    """Its regression uses only the logged item's line, so a sample of the others loses nothing."""
    from vowpalwabbit import Workspace

    slots, rng = len(ATTENTION) if "slot" in case.reading else 1, np.random.default_rng(0)
    prefix = "ccb " * (slots > 1)
    known, fresh = (_words(t.select(case.fresh.columns), case.log) for t in (case.log, case.fresh))
    items = _words(case.reading["items"], case.reading["items"])
    items = [f"{'ccb action ' * (slots > 1)}|item {words}" for words in items]
    columns = (
        case.log[n].to_numpy().reshape(-1, slots) for n in ("action", "reward", "propensity")
    )
    examples = []
    for words, shown, rewards, chances in zip(known[::slots], *columns, strict=True):
        others = [item for item in rng.choice(len(items), 2 * (slots > 1)) if item not in shown]
        lines = [items[item] for item in (*shown, *others)]
        labels = [f"{k}:{-r}:{p}" for k, (r, p) in enumerate(zip(rewards, chances, strict=True))]
        if slots > 1:
            lines += [f"ccb slot {label} |slot s{k}" for k, label in enumerate(labels)]
        else:
            lines = [f"{labels[0]} {lines[0]}"]
        examples.append([f"{prefix}shared |user {words}", *lines])
    found = []
    for rate in (0.003, 0.03):
        kind = "--ccb_explore_adf --epsilon 0" if slots > 1 else "--cb_adf"
        vw = Workspace(f"--quiet {kind} --cb_type mtr -q ui -b 20 -l {rate}")
        for lines in examples:
            vw.learn(lines)
        asked = [f"ccb slot |slot s{k}" for k in range(slots)] * (slots > 1)
        answers = (
            vw.predict([f"{prefix}shared |user {w}", *items, *asked]) for w in fresh[:PEER_ROWS]
        )
        # ADF answers with each item's expected cost.
        best = [[slot[0][0] for slot in a] if slots > 1 else np.argmin(a) for a in answers]
        found.append(np.array(best))
    return found


def _peer_loss(case: RichCase, actions: np.ndarray) -> float:
    """On as many of the fresh rows as there are actions."""
    rows = len(actions)
    earned = case.mean(np.resize(actions, (len(case.fresh), *actions.shape[1:])))[:rows]
    return float((case.best[:rows] - earned).mean() / (case.best - case.usual)[:rows].mean())


def loss(worlds: dict[str, Callable], seed: int, runs: int, _share: float) -> None:
    rows = []
    for name, world in worlds.items():
        figures = []
        for run in range(runs):
            case = world(np.random.default_rng([seed, run]))
            seconds, result = harness.computed(case.improve)
            peers = [np.nan, np.nan]
            if case.grid is not None:
                tried = adf_or_ccb(case) if case.densities is None else cats(case)
                peers = [_peer_loss(case, boosted(case)), min(_peer_loss(case, a) for a in tried)]
            figures.append([case.loss(case.gains(result.policy)), *peers, seconds])
        rows.append([name, *(None if np.isnan(x) else x for x in np.mean(figures, axis=0))])
    harness.table(["log", "loss", "boosted peer", "Vowpal Wabbit", "our seconds"], rows)


def coverage(worlds: dict[str, Callable], seed: int, runs: int, share: float) -> None:
    rows = []
    for name, world in worlds.items():
        size, figures = round(share * inspect.signature(world).parameters["rows"].default), []
        for run in range(runs):
            case = world(np.random.default_rng([seed, run]), size)
            result = case.improve()
            placebo = world(np.random.default_rng([seed, run, 1]), size, placebo=True).improve()
            is_better = (each.verdict == "better" for each in (result, placebo))
            figures.append([is_covered(result.gain, case.gains(result.policy)), *is_better])
        rows.append([name, size, *(f"{x:.0%}" for x in np.mean(figures, axis=0))])
    harness.table(["log", "rows", "interval holds", '"better"', 'placebo "better"'], rows)


def open_bandit(data: Path) -> tuple[rl.Estimate, rl.Estimate]:
    """The uniform policy's click rate: from the Thompson log, and in its own."""
    folder = data / "open_bandit"
    roles = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    thompson, uniform = (
        rl.read_log(folder / name, **roles, slot="position", items=folder / "item_context.csv")
        for name in ("bts_men.csv.gz", "random_men.csv.gz")
    )
    chances = np.full((len(thompson), len(thompson.action_labels)), 1 / len(thompson.action_labels))
    return rl.evaluate(thompson, policy=lambda _: chances), rl.evaluate(uniform)


def orange_juice(data: Path, brand: int = 1) -> "rl.offline.Improvement":
    """One brand's price an ounce, for its takings in a shop and week."""
    sales, price = pl.read_csv(data / "orange_juice/oj.csv.gz"), f"price{brand}"
    sales = sales.filter(brand=brand).with_columns(takings=pl.col(price) * pl.col("logmove").exp())
    later = ["logmove", "profit"]
    return rl.improve(
        rl.read_log(
            sales, action=price, reward="takings", cluster="week", exclude=later, continuous=True
        )
    )


def public(*_: object) -> None:
    data = Path(os.environ["REGRETLESS_DATA"])
    names = (
        "uniform clicks, from the Thompson log",
        "in its own log",
        "orange juice: gain in takings",
    )
    estimates = zip(names, (*open_bandit(data), orange_juice(data).gain), strict=True)
    harness.table(["", "value", "low", "high"], [[n, e.value, e.low, e.high] for n, e in estimates])


def scale(_worlds: object, seed: int, *_: object) -> None:
    catalogue(np.random.default_rng(seed), 2_000, 2_000).improve()  # compiles
    rows = []
    for count in (1_000, 10_000, 100_000):
        case = catalogue(np.random.default_rng(seed), count=count)
        seconds, result = harness.computed(case.improve)
        rows.append([f"{count:,}", seconds, case.loss(case.gains(result.policy))])
    harness.table(["items, in 60,000 rows", "seconds", "loss"], rows)


def main() -> None:
    suites = {suite.__name__: suite for suite in (loss, coverage, public, scale)}
    args = harness.options(__doc__, suites, runs=5, share=1.0, logs=",".join(CASES))
    worlds = {name: CASES[name] for name in args.logs.split(",")}
    for name in args.cases:
        suites[name](worlds, args.seed, args.runs, args.share)


if __name__ == "__main__":
    main()

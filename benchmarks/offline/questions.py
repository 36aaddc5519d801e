"""The answers beyond the verdict, against known truth.

    uv run benchmarks/offline/questions.py

Each figure is the share of runs in which an interval held the truth; for `segments` and `curve`, in
which all of them did. Every other run has a budget. `spend` is then the policy's true mean spend
over the budget, `of best` its true gain over the best that the budget allows, and `time` the
median of what all these answers add to the time of learning and judging the policy.

clear       Three actions, whose effects differ from row to row by as much as the noise.
faint       The same, with effects of a few standard errors.
placebo     No action does anything.
rare        A yes-or-no reward that one row in twenty earns.
confounded  As `clear`, but the state sways the action and the log has no propensities.
weighted    As `clear`, but the log has too many members and high scores, and sampling weights.
machines    A sequential log. Each point of its curve is checked by a run with that budget.
"""

import logging
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))
import harness
import numpy as np
import polars as pl
from offline import worlds
from scipy.optimize import linprog
from scipy.special import expit, softmax

import regretless as rl

Array = np.ndarray
Rng = np.random.Generator

ACTIONS = ("call", "mail", "none")  # sorted, as a policy has them
SPEND = np.array([3.0, 1.0, 0.0])
BUDGET = 0.4
CHECKS = ("gain", "actions", "over_constant", "segments", "curve", "outcomes", "drivers", "spent")


@dataclass(frozen=True)
class Campaign:
    """One-step decisions. Calls suit a high `score` and mail suits members; both annoy."""

    size: float  # of the effects
    is_rare: bool = False
    is_confounded: bool = False
    is_weighted: bool = False
    rows: int = 3_000

    def people(self, count: int, rng: Rng) -> pl.DataFrame:
        numbers = dict(zip(("score", "income", "age"), rng.normal(size=(3, count)), strict=True))
        region = rng.choice(["north", "south", "west"], count)
        return pl.DataFrame(numbers | {"member": rng.integers(2, size=count), "region": region})

    def means(self, people: pl.DataFrame) -> Array:
        score, income, member = people["score", "income", "member"].to_numpy().T
        lifts = np.column_stack([0.5 + score, member - 0.2 + 0.3 * income, 0 * score])
        means = (income + np.sin(score))[:, None] + self.size * lifts
        return expit(0.5 * means - 3.3) if self.is_rare else means

    def logged(self, people: pl.DataFrame) -> Array:
        sway = people["income"].to_numpy().clip(-2, 2) * self.is_confounded
        return softmax(np.outer(sway, [0.4, 0.0, -0.4]), axis=1)

    def complaints(self, people: pl.DataFrame) -> Array:
        return 0.05 + np.outer(expit(people["age"].to_numpy()), [0.2, 0.05, 0.0])

    def log(self, rng: Rng) -> pl.DataFrame:
        people, rows = self.people(self.rows, rng), np.arange(self.rows)
        if self.is_weighted:
            people = self.people(30 * self.rows, rng)
            odds = expit(people["score"].to_numpy() + 2 * people["member"].to_numpy() - 1) + 0.2
            drawn = rng.choice(len(people), self.rows, p=odds / odds.sum())
            people = people.with_columns(weight=1 / odds)[drawn]
        logged = self.logged(people)
        taken = (logged.cumsum(axis=1)[:, :-1] < rng.random((self.rows, 1))).sum(axis=1)
        means = self.means(people)[rows, taken]
        table = people.with_columns(
            action=np.array(ACTIONS)[taken],
            reward=rng.binomial(1, means) if self.is_rare else rng.normal(means),
            complaint=rng.binomial(1, self.complaints(people)[rows, taken]),
        )
        return table if self.is_confounded else table.with_columns(propensity=logged[rows, taken])


CAMPAIGNS = {
    "clear": Campaign(1.0),
    "faint": Campaign(0.12),
    "placebo": Campaign(0.0),
    "rare": Campaign(1.0, is_rare=True, rows=6_000),
    "confounded": Campaign(1.0, is_confounded=True),
    "weighted": Campaign(1.0, is_weighted=True),
}


class Stopwatch(logging.Handler):
    """Notes when the job's messages of progress turn from the policy to the further questions."""

    turned: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if self.turned is None and record.msg.startswith(("Pricing", "Comparing")):
            self.turned = harness.clock()


def timed_improve(log: rl.Log, **options: Any) -> tuple[rl.offline.Improvement, float]:
    """The result, and the time of the further questions as a share of the time before them."""
    progress, watch, began = logging.getLogger("regretless"), Stopwatch(), harness.clock()
    level = progress.level
    progress.setLevel(logging.INFO)
    progress.addHandler(watch)
    try:
        result = rl.improve(log, **options)
    finally:
        progress.removeHandler(watch)
        progress.setLevel(level)
    assert watch.turned is not None
    return result, (harness.clock() - watch.turned) / (watch.turned - began)


def holds(estimate: rl.Estimate, truth: float) -> bool:
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def members(conditions: tuple[str, ...], table: pl.DataFrame) -> Array:
    """The rows that meet a rule's conditions, read from their words."""
    inside = np.ones(len(table), bool)
    for text in conditions:
        if found := re.fullmatch(r"(\w+) is (not |neither )?(.+)", text):
            cells = table[found[1]].cast(pl.String)
            inside &= cells.is_in(re.split(" n?or ", found[3])).to_numpy() != bool(found[2])
            continue
        found = re.fullmatch(r"(?:(\S+) ≤ )?(\w+) (<|≥) (\S+)", text)
        assert found, text
        cells = table[found[2]].to_numpy()
        inside &= (cells >= float(found[1] or "-inf")) & (
            (cells < float(found[4])) == (found[3] == "<")
        )
    return inside


def drivers_held(result: rl.offline.Improvement, table: pl.DataFrame) -> dict[str, float]:
    """The share of the drivers' intervals that hold what a shuffle of fresh rows changes."""
    usual, held = result.policy.probabilities(table), []
    for name, share in result.drivers.items():
        shuffled = result.policy.probabilities(table.with_columns(table[name].shuffle(0)))
        held.append(holds(share, abs(shuffled - usual).sum(axis=1).mean() / 2))
    return {"drivers": float(np.mean(held))} if held else {}


def best_within(scores: Array, spend: Array, budget: float) -> Array:
    """The policy with the highest mean score for the budget: a mix of those at two close prices."""

    def greedy(price: float) -> Array:
        return np.eye(len(spend))[(scores - price * spend).argmax(axis=1)]

    low, high = 0.0, 2 * np.ptp(scores) + 1e-9
    if (greedy(low) @ spend).mean() <= budget:
        return greedy(low)
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if (greedy(middle) @ spend).mean() > budget else (low, middle)
    more, less = greedy(low), greedy(high)
    return less + (more - less) * (budget - (less @ spend).mean()) / ((more - less) @ spend).mean()


def campaign_run(world: Campaign, run: int, seed: int = 0) -> dict[str, float]:
    """Runs take turns in having a budget, and in having no treatment as the baseline."""
    rng = np.random.default_rng([seed, run])
    budget, baseline = [None, BUDGET][run % 2], [None, "none"][run // 2 % 2]
    weight = "weight" if world.is_weighted else None
    log = rl.read_log(world.log(rng), outcomes=["complaint"], weight=weight)
    spend = dict(zip(ACTIONS, SPEND.tolist(), strict=True))
    result, added = timed_improve(log, baseline=baseline, spend=spend, budget=budget, seed=run)

    people = world.people(20_000, rng)
    means, policy = world.means(people), result.policy.probabilities(people)
    usual = np.array([0.0, 0.0, 1.0]) if baseline else world.logged(people)
    gains, values = ((policy - usual) * means).sum(axis=1), means.mean(axis=0)
    shares = np.minimum(1, (budget or np.inf) / SPEND.clip(1e-9))
    best_single = (shares * values + (1 - shares) * values[-1]).max()
    # A budget's policy acts on the effects, which does not take another run to find.
    effects, some = result.policy.effects(people[:6_000]), means[:6_000]
    usual_value = (usual * means).sum(axis=1)[:6_000].mean()
    curve = [
        low <= (best_within(effects, SPEND, each) * some).sum(axis=1).mean() - usual_value <= high
        for each, _, low, high in result.curve.iter_rows()
    ]
    complaints = ((policy - usual) * world.complaints(people)).sum(axis=1).mean()
    figures = {
        "gain": holds(result.gain, gains.mean()),
        "actions": np.mean(
            [holds(result.actions[a], v) for a, v in zip(ACTIONS, values, strict=True)]
        ),
        "over_constant": holds(result.over_constant, (policy * means).sum(1).mean() - best_single),
        "segments": all(
            holds(r.gain, gains[members(r.conditions, people)].mean()) for r in result.rules
        ),
        "curve": all(curve),
        "outcomes": holds(result.outcomes["complaint"], complaints),
        "spent": holds(result.spend, (policy @ SPEND).mean()),
        "rules": len(result.rules),
    } | drivers_held(result, people[:4_000])
    if budget:
        figures["time"] = added
    if budget and abs(result.spend.value / budget - 1) < 0.01:
        figures["spend"] = (policy @ SPEND).mean() / budget
    if budget and world.size >= 1:
        lifts = means - means[:, -1:]
        figures["of best"] = (policy * lifts).sum() / (
            best_within(lifts, SPEND, budget) * lifts
        ).sum()
    return figures


def machines_run(run: int, seed: int = 0, episodes: int = 600) -> dict[str, float]:
    """A service spends 1 and a replacement 3. A stop, which either causes, is the other outcome."""
    rng, world = np.random.default_rng([seed, run]), replace(worlds.machines(), episodes=episodes)
    spend, budget = np.array([0.0, 1.0, 3.0]), [None, 0.2][run % 2]
    table = world.sample(rng)[0].with_columns(stop=1.0 * (pl.col("action") != "run"))
    options = {"spend": {"service": 1, "replace": 3}, "budget": budget} if budget else {}
    log = rl.read_log(table, outcomes=["stop"])
    result, added = timed_improve(log, discount=world.discount, seed=run, **options)

    def value(policy: Array, rewards: Array = world.mean_reward) -> float:
        paid = replace(world, mean_reward=np.broadcast_to(rewards, policy.shape))
        return float(world.start @ paid.values(policy))

    policy, usual, stops = world.tabulate(result.policy, rng), world.behaviour, 1.0 * (spend > 0)
    values = [value(np.tile(action, (len(policy), 1))) for action in np.eye(3)]
    shares = np.minimum(1, (budget or np.inf) / spend.clip(1e-9))[:, None]
    mixtures = shares * np.eye(3) + (1 - shares) * np.eye(3)[0]
    best_single = max(value(np.tile(mixture, (len(policy), 1))) for mixture in mixtures)
    fresh, states = replace(world, episodes=2_000).sample(rng)
    order = [result.policy.actions.index(action) for action in world.actions]
    changes = result.policy.probabilities(fresh)[:, order] - usual[states]
    worth = world.mean_reward + world.discount * world.moves @ world.values(usual)
    gains, seen = (
        (changes * worth[states]).sum(axis=1),
        fresh["step"].to_numpy() < world.horizon - 1,
    )
    gain = value(policy) - value(usual)
    figures = {
        "gain": holds(result.gain, gain),
        "actions": np.mean(
            [holds(result.actions[a], v) for a, v in zip(world.actions, values, strict=True)]
        ),
        "over_constant": holds(result.over_constant, value(policy) - best_single),
        "segments": all(
            holds(r.gain, gains[seen & members(r.conditions, fresh)].mean()) for r in result.rules
        ),
        "outcomes": holds(result.outcomes["stop"], value(policy, stops) - value(usual, stops)),
        "rules": len(result.rules),
    } | drivers_held(result, fresh[:6_000])

    def gain_within(other: float) -> float:
        if other == budget:
            return gain
        plain = rl.read_log(table.drop("stop"))
        found = rl.improve(plain, discount=world.discount, seed=run, **options | {"budget": other})
        return value(world.tabulate(found.policy, rng)) - value(usual)

    if budget:
        spent, best = value(policy, spend) * (1 - world.discount), best_value(world, spend, budget)
        band = result.curve.iter_rows()
        figures |= {
            "curve": all(low <= gain_within(each) <= high for each, _, low, high in band),
            "spent": holds(result.spend, spent),
            "spend": spent / budget,
            "of best": (value(policy) - values[0]) / (best - values[0]),
            "time": added,
        }
    return figures


def best_value(world: worlds.LoggedWorld, spend: Array, budget: float) -> float:
    """By a linear program over the discounted visits to each state and action."""
    live, actions = ~world.terminal, len(spend)
    moves = world.moves[live][:, :, live].reshape(-1, live.sum())
    flow = np.repeat(np.eye(live.sum()), actions, 0) - world.discount * moves
    excess = np.tile(spend - budget, live.sum())[None]
    return -linprog(-world.mean_reward[live].ravel(), excess, [0.0], flow.T, world.start[live]).fun


def summary(case: str, runs: int, seed: int = 0) -> dict[str, float]:
    """The mean of each figure, over the runs that have it."""
    if case in CAMPAIGNS:
        rows = [campaign_run(CAMPAIGNS[case], run, seed) for run in range(runs)]
    else:
        rows = [machines_run(run, seed) for run in range(runs)]
    columns = {name: [r[name] for r in rows if name in r] for row in rows for name in row}
    return {n: float((np.median if n == "time" else np.mean)(x)) for n, x in columns.items()}


def main() -> None:
    args = harness.options(__doc__, [*CAMPAIGNS, "machines"], runs=200)
    names, rows = (*CHECKS, "spend", "of best", "time"), []
    for case in args.cases:
        found = summary(case, args.runs, args.seed)
        digits = {name: 3 if name == "spend" else 2 for name in found}
        figures = (f"{found[n]:.{digits[n]}f}" if n in found else "" for n in names)
        rows.append([case, args.runs, *figures])
    harness.table(["case", "runs", *names], rows)


if __name__ == "__main__":
    main()

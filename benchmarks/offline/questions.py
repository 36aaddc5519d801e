"""The answers beyond the verdict, against known truth.

    uv run benchmarks/offline/questions.py

Each figure is the share of runs in which an interval held the truth; for `segments` and `curve`, in
which all of them did. Every other run has a budget. `spend` is then the policy's true mean spend
over the budget, and `of best` its true gain over the best that the budget allows.

clear       Three actions, whose effects differ from row to row by as much as the noise.
faint       The same, with effects of a few standard errors.
placebo     No action does anything.
rare        A yes-or-no reward that one row in twenty earns.
confounded  As `clear`, but the state sways the action and the log has no propensities.
machines    A sequential log; its curve is checked only at the budget.
"""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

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
CHECKS = ("gain", "actions", "over_constant", "segments", "curve", "outcomes", "spend covered")


@dataclass(frozen=True)
class Campaign:
    """One-step decisions. Calls suit a high `score` and mail suits members; both annoy."""

    size: float  # of the effects
    is_rare: bool = False
    is_confounded: bool = False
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
}


def holds(estimate: rl.Estimate, truth: float) -> bool:
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def members(conditions: tuple[str, ...], table: pl.DataFrame) -> Array:
    """The rows that meet a rule's conditions, read from their words."""
    inside = np.ones(len(table), bool)
    for text in conditions:
        if found := re.fullmatch(r"(\w+) is (not )?(.+)", text):
            cells = table[found[1]].cast(pl.String)
            inside &= cells.is_in(found[3].split(" or ")).to_numpy() != bool(found[2])
            continue
        found = re.fullmatch(r"(?:(\S+) ≤ )?(\w+) (<|≥) (\S+)", text)
        assert found, text
        cells = table[found[2]].to_numpy()
        inside &= (cells >= float(found[1] or "-inf")) & (
            (cells < float(found[4])) == (found[3] == "<")
        )
    return inside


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
    log = rl.read_log(world.log(rng), outcomes=["complaint"])
    spend = dict(zip(ACTIONS, SPEND.tolist(), strict=True))
    result = rl.improve(log, baseline=baseline, spend=spend, budget=budget, seed=run)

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
        "spend covered": holds(result.spend, (policy @ SPEND).mean()),
        "rules": len(result.rules),
    }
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
    result = rl.improve(log, discount=world.discount, seed=run, **options)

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
    }
    if budget:
        spent = value(policy, spend) * (1 - world.discount)
        _, _, low, high = result.curve.row(by_predicate=pl.col("budget") == budget)
        best = _best_value(world, spend, budget)
        figures |= {"curve": low <= gain <= high, "spend covered": holds(result.spend, spent)}
        figures |= {
            "spend": spent / budget,
            "of best": (value(policy) - values[0]) / (best - values[0]),
        }
    return figures


def _best_value(world: worlds.LoggedWorld, spend: Array, budget: float) -> float:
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
    names = {name for row in rows for name in row}
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def main() -> None:
    args = harness.options(__doc__, [*CAMPAIGNS, "machines"], runs=200)
    names, rows = (*CHECKS, "spend", "of best", "rules"), []
    for case in args.cases:
        found = summary(case, args.runs, args.seed)
        digits = {name: 3 if name == "spend" else 2 for name in found}
        rows.append([case, *(f"{found[n]:.{digits[n]}f}" if n in found else "" for n in names)])
    harness.table(["case", *names], rows)


if __name__ == "__main__":
    main()

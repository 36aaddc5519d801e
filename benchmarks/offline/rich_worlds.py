"""Logs whose actions are amounts, items or lists, with known truth.

With `placebo=True` the logged action is as before, but the reward is that of an action drawn afresh
from the logged policy, so no policy can gain.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats
from scipy.special import expit

import regretless as rl

Array = np.ndarray
Rng = np.random.Generator

FRESH = 3_000
TOPICS = np.array(["sport", "crime", "tech", "money", "food", "travel"])
ATTENTION = np.array([0.0, -0.5, -0.9])  # of each slot, in log odds


@dataclass(frozen=True)
class RichCase:
    """`mean` takes an action for each fresh row, or a row of them for a list's slots."""

    log: pl.DataFrame
    fresh: pl.DataFrame  # states
    mean: Callable[[Array], Array]  # the true reward in each fresh row
    usual: Array  # that of the logged policy
    best: Array  # and of the best one
    reading: dict = field(default_factory=dict)  # the options of `read_log`
    grid: Array | None = None  # actions for a peer to search
    densities: Array | None = None  # of the logged amounts, for a peer that needs them

    DISCOUNT = 0.8  # where there are episodes

    def improve(self, **options: object) -> "rl.offline.Improvement":
        return rl.improve(rl.read_log(self.log, **self.reading), discount=self.DISCOUNT, **options)

    def gains(self, policy: rl.Policy) -> Array:
        """In each fresh row."""
        actions = policy.act(self.fresh, seed=0)["action"].to_numpy()
        return self.mean(actions.reshape(len(self.fresh), -1).squeeze()) - self.usual

    def loss(self, gains: Array) -> float:
        """The share of the possible gain that is missed."""
        return float(1 - gains.mean() / (self.best - self.usual).mean())


def _searched(mean: Callable[[Array], Array], grid: Array, rows: int) -> Array:
    return np.max([mean(np.full(rows, action)) for action in grid], axis=0)


def prices(rng: Rng, rows: int = 20_000, *, placebo: bool = False) -> RichCase:
    """Sellers ask more of the rich, who also buy more, so price and sales rise together."""
    n, grid = rows + FRESH, np.linspace(25, 70, 46)
    wealth, urgency, idle = rng.normal(size=(3, n))
    channel = rng.choice(["shop", "web", "phone"], n)
    worth = 50 + 9 * wealth + rng.uniform(8, 14) * np.tanh(urgency) * (channel != "web")
    price, other = (44 + 5 * wealth + rng.normal(0, 7, (2, n))).clip(10).round(2)
    paid = other if placebo else price
    states = pl.DataFrame({"wealth": wealth, "urgency": urgency, "idle": idle, "channel": channel})
    reward = (paid - 20) * (rng.random(n) < expit((worth - paid) / 5))

    def mean(asked: Array) -> Array:
        asked = other[rows:] if placebo else asked
        return (asked - 20) * expit((worth[rows:] - asked) / 5)

    log = states.with_columns(action=price, reward=reward)[:rows]
    truth = mean, mean(price[rows:]), _searched(mean, grid, FRESH)
    densities = stats.norm.pdf(price, 44 + 5 * wealth, 7)[:rows]
    return RichCase(log, states[rows:], *truth, {}, grid, densities)


def price_tests(rng: Rng, rows: int = 20_000, *, placebo: bool = False) -> RichCase:
    """Thirty products with list prices from 1 to 500, each tried within 15% of its own."""
    n, fresh = rows + FRESH, slice(rows, None)
    product, demand = rng.integers(30, size=n), rng.normal(size=n)
    listed, ideal = np.geomspace(1, 500, 30)[product], 1.03 + 0.04 * demand
    price, other = listed * rng.uniform(0.85, 1.15, (2, n))
    states = pl.DataFrame({"product": [f"p{k}" for k in product], "demand": demand})

    def takings(asked: Array, who: slice) -> Array:
        return demand[who] - (10 * (asked / listed[who] - ideal[who])) ** 2

    def mean(asked: Array) -> Array:
        return takings(other[fresh] if placebo else asked, fresh)

    reward = takings(other if placebo else price, slice(None)) + rng.normal(size=n)
    log = states.with_columns(action=price, reward=reward, propensity=1 / (0.3 * listed))
    return RichCase(log[:rows], states[fresh], mean, mean(price[fresh]), demand[fresh])


def doses(rng: Rng, rows: int = 3_870, *, placebo: bool = False) -> RichCase:
    """Real patients and their right weekly dose of warfarin. The log doses by weight."""
    path = Path(os.environ["REGRETLESS_DATA"]) / "warfarin/warfarin.csv.gz"
    table = pl.read_csv(path, null_values="NA", infer_schema_length=None)
    table = table.drop_nulls("Therapeutic Dose of Warfarin")
    table, grid = table[rng.permutation(len(table))], np.linspace(3, 8.5, 45) ** 2
    states = table.select(
        decade=pl.col("Age").str.head(1).cast(float),
        height="Height (cm)",
        weight="Weight (kg)",
        race="Race",
        amiodarone="Amiodarone (Cordarone)",
        cyp2c9="CYP2C9 consensus",
        vkorc1="VKORC1 -1639 consensus",
    )
    right = table["Therapeutic Dose of Warfarin"].sqrt().to_numpy()
    centre = 5.5 + (states["weight"].fill_null(78).to_numpy() - 78) / 50
    dose, other = ((centre + rng.normal(0, 1.1, (2, len(table)))).clip(1.5) ** 2).round(1)
    reward = -abs(np.sqrt(other if placebo else dose) - right) + rng.normal(0, 0.5, len(table))

    def mean(given: Array) -> Array:
        return -abs(np.sqrt(other[rows:] if placebo else given) - right[rows:])

    log = states.with_columns(action=dose, reward=reward)[:rows]
    truth = mean, mean(dose[rows:]), _searched(mean, grid, len(table) - rows)
    densities = (stats.norm.pdf(dose**0.5, centre, 1.1) / (2 * dose**0.5))[:rows]
    return RichCase(log, states[rows:], *truth, {}, grid, densities)


class _Readers:
    """Readers with a taste and an age, and articles with a topic, a length and a hidden appeal."""

    def __init__(self, rng: Rng, rows: int, count: int) -> None:
        self.topic, self.length, self.appeal = (
            rng.integers(6, size=count),
            *rng.normal(size=(2, count)),
        )
        self.taste, self.age = rng.integers(6, size=rows), rng.normal(size=rows)
        self.on_phone, self.by_age = rng.random(rows) < 0.5, rng.normal(0, 0.35, 6)
        self.states = pl.DataFrame(
            {"taste": TOPICS[self.taste], "age": 45 + 15 * self.age, "on_phone": self.on_phone}
        )
        self.items = pl.DataFrame(
            {"action": np.arange(count), "topic": TOPICS[self.topic], "length": self.length}
        )

    def odds(self, item: Array, who: slice) -> Array:
        """The log odds of a click. The last axis of `item` runs over the readers."""
        topic = self.topic[item]
        fit = 1.0 * (topic == self.taste[who]) + self.by_age[topic] * self.age[who]
        return (
            -3
            + 0.25 * self.appeal[item]
            + fit
            + (0.2 - 0.4 * self.on_phone[who]) * self.length[item]
        )

    def highest(self, who: slice, k: int) -> Array:
        """k × readers: the log odds of their best articles, each of which leads its topic."""
        leads = 0.25 * self.appeal + np.array([[0.2], [-0.2]]) * self.length
        best = [np.argsort(-np.where(self.topic == t, leads, -9))[:, :k] for t in range(6)]
        return -np.sort(-self.odds(np.unique(best)[:, None], who), axis=0)[:k]


def catalogue(rng: Rng, rows: int = 60_000, count: int = 500, *, placebo: bool = False) -> RichCase:
    """The log shows one popular article half of the time, and otherwise any."""
    n, fresh = rows + FRESH, slice(rows, None)
    world = _Readers(rng, n, count)
    popular = world.appeal.argmax()
    shown, other = np.where(rng.random((2, n)) < 0.5, popular, rng.integers(count, size=(2, n)))
    clicks = rng.random(n) < expit(world.odds(other if placebo else shown, slice(None)))
    chances = 0.5 / count + 0.5 * (shown == popular)
    log = world.states.with_columns(action=shown, reward=1.0 * clicks, propensity=chances)

    def mean(item: Array) -> Array:
        return expit(world.odds(other[fresh] if placebo else item.astype(int), fresh))

    truth = mean, mean(shown[fresh]), expit(world.highest(fresh, 1)[0])
    return RichCase(
        log[:rows], world.states[fresh], *truth, {"items": world.items}, np.arange(count)
    )


def lists(rng: Rng, rows: int = 60_000, count: int = 100, *, placebo: bool = False) -> RichCase:
    """Lists of three: a fixed one half of the time, and otherwise any. Each visit has a mood."""
    requests, slots = rows // len(ATTENTION), len(ATTENTION)
    n, fresh = requests + FRESH, slice(requests, None)
    world, mood = _Readers(rng, n, count), rng.choice([-0.7, 0.7], n)
    fixed = np.argsort(-world.appeal)[:slots]
    drawn = rng.random((2, n, count), np.float32).argsort()[..., :slots]
    shown, other = np.where(rng.random((2, n, 1)) < 0.5, fixed, drawn)
    odds = world.odds((other if placebo else shown).T, slice(None)).T + ATTENTION + mood[:, None]
    log = world.states[np.arange(n).repeat(slots)].with_columns(
        request=np.arange(n).repeat(slots),
        position=np.tile(np.arange(1, slots + 1), n),
        action=shown.ravel(),
        reward=1.0 * (rng.random(odds.shape) < expit(odds)).ravel(),
        propensity=(0.5 / count + 0.5 * (shown == fixed)).ravel(),
    )

    def clicked(odds: Array) -> Array:
        return np.mean([expit(odds.T + ATTENTION + m) for m in (-0.7, 0.7)], axis=(0, 2))

    def mean(items: Array) -> Array:
        return clicked(world.odds((other[fresh] if placebo else items.astype(int)).T, fresh))

    truth = mean, mean(shown[fresh]), clicked(world.highest(fresh, slots))
    reading = {"items": world.items, "slot": "position", "cluster": "request"}
    return RichCase(log[: requests * slots], world.states[fresh], *truth, reading, np.arange(count))


@dataclass(frozen=True)
class Advertising(RichCase):
    """Spending costs now, and builds goodwill that pays later. The truth is from rollouts."""

    placebo: bool = False

    MONTHS, FADING = 10, 0.6

    def gains(self, policy: rl.Policy) -> Array:
        def spend(states: pl.DataFrame, rng: Rng) -> Array:
            return policy.act(states, seed=int(rng.integers(2**31)))["action"].to_numpy()

        return self.returns(spend) - self.usual

    def returns(self, spend: Callable[[pl.DataFrame, Rng], Array]) -> Array:
        """Of each fresh customer, with the same luck for every policy."""
        rng, states, total = np.random.default_rng(0), self.fresh, np.zeros(len(self.fresh))
        for month in range(24):
            luck, spent = np.random.default_rng([1, month]), spend(states, rng)
            reward, states = self.step(states, spent, luck, placebo=self.placebo)
            total += self.DISCOUNT**month * reward
        return total

    @staticmethod
    def logged(states: pl.DataFrame, rng: Rng) -> Array:
        return np.exp(rng.normal(0.1 * states["goodwill"].to_numpy().clip(0, 5) - 0.3, 0.7))

    @classmethod
    def step(
        cls, states: pl.DataFrame, spent: Array, rng: Rng, *, placebo: bool
    ) -> tuple[Array, pl.DataFrame]:
        spent = cls.logged(states, rng) if placebo else spent
        goodwill, noise = states["goodwill"].to_numpy(), rng.normal(0, 0.3, (2, len(states)))
        later = cls.FADING * goodwill + states["reach"].to_numpy() * np.sqrt(spent) + noise[0]
        return goodwill - spent + noise[1], states.with_columns(goodwill=later)


def advertising(rng: Rng, rows: int = 20_000, *, placebo: bool = False) -> RichCase:
    """A sequential log of amounts. The best spend is (reach × d / (2 (1 − d × fading)))²."""
    count = rows // Advertising.MONTHS
    reach, goodwill = rng.uniform(0.6, 2.2, count + FRESH), rng.uniform(0, 3, count + FRESH)
    everyone = pl.DataFrame({"goodwill": goodwill, "reach": reach})
    states, months = everyone[:count], []
    for month in range(Advertising.MONTHS):
        spent = Advertising.logged(states, rng)
        reward, later = Advertising.step(states, spent, rng, placebo=placebo)
        decided = {"episode": np.arange(count), "step": month, "action": spent, "reward": reward}
        states, months = later, [*months, states.with_columns(**decided)]
    parts = pl.concat(months), everyone[count:], np.asarray, reach, reach, {"ends": "cut"}
    world = Advertising(*parts, placebo=placebo)
    later_worth = world.DISCOUNT / (1 - world.DISCOUNT * world.FADING)
    best = world.returns(lambda states, _: (states["reach"].to_numpy() * later_worth / 2) ** 2)
    return Advertising(**vars(world) | {"usual": world.returns(world.logged), "best": best})


CASES = {
    case.__name__: case for case in (prices, price_tests, doses, catalogue, lists, advertising)
}


def is_covered(gain: rl.Estimate, gains: Array) -> bool:
    """Whether the interval holds the truth, which is itself a mean over a sample of rows."""
    miss = gains.mean() - gain.value
    room = gain.high - gain.value if miss > 0 else gain.value - gain.low
    return bool(abs(miss) <= np.hypot(room, 1.96 * gains.std() / len(gains) ** 0.5))

"""Follow the best expert, or arm, when which one is best keeps changing."""

import math
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits import migrations
from regretless.bandits.base.learner import (
    SimpleLearner,
    check_rounds,
    check_scale,
    foreign_choice,
)
from regretless.bandits.engine.exploration import drawn, uniform
from regretless.bandits.engine.sharing import complexity, next_share
from regretless.bandits.offers.arms import Arms, ArmsLike, Name, checked_names
from regretless.bandits.offers.fields import Allowed, checked_actions, checked_record, taken_actions
from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import (
    Table,
    by_arm,
    check_values,
    checked_reward,
    floats,
    within,
)
from regretless.compiled.kernel import kernel
from regretless.compiled.records import Struct
from regretless.core.checks import check_choice, check_fraction, optional
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.schema import Array, Number, State, expect
from regretless.core.storage import stored
from regretless.features.records import Record

if TYPE_CHECKING:
    from regretless.logs import Log
    from regretless.logs.bandit import BanditLog

# What the adaptive rates are made of: sums of gaps, and the mean, squares and largest of surprises.
_SUMS = ("gaps", "mean", "squares", "largest")
_LEAST = 1e-250  # a weight that fell to 0 could never return


@kernel
def _share(state: Struct, weights: np.ndarray, total: float) -> None:
    share = next_share(state)
    kept, given = (1 - share) / total, max(share / len(weights), _LEAST)
    for arm in range(len(weights)):
        weights[arm] = weights[arm] * kept + given


@kernel
def learn_all(record: np.ndarray, weights: np.ndarray, rewards: np.ndarray, span: float) -> None:
    """v ∝ w exp(rate × reward), then w = (1 − share) v + share / N (Herbster and Warmuth 1998).

    Unless it is given, the rate is the complexity over the sum of the gaps between
    ln(Σw exp(rate × reward)) / rate and Σw × reward, as in AdaHedge (de Rooij et al. 2014).
    """
    state, best = record[0], rewards.max()
    rate = state.rate
    if math.isnan(rate):
        rate = complexity(state, math.log(len(weights))) / (state.gaps + 1e-9)
    total = behind = 0.0
    for arm in range(len(weights)):
        loss = (best - rewards[arm]) / span
        behind += weights[arm] * loss
        weights[arm] *= math.exp(-rate * loss)
        total += weights[arm]
    state.gaps += max(behind + math.log(total) / rate, 0.0)
    _share(state, weights, total)


@kernel
def learn_one(
    record: np.ndarray, weights: np.ndarray, arm: int, chance: float, reward: float
) -> None:
    """The same step on an estimate, which is 0 for the arms not played. `reward` is in [0, 1].

        estimate = (reward − recent mean) / (chance + rate × the largest such surprise)

    The last term is Neu's (2015) implicit exploration, and keeps a step within ±1.
    Unless it is given, rate = √(complexity / (N × the sum of squared surprises)).
    """
    state, count = record[0], len(weights)
    surprise = reward - state.mean if state.learned else 0.0
    state.squares += surprise * surprise
    rate = state.rate
    if math.isnan(rate):
        rate = math.sqrt(complexity(state, math.log(count)) / (count * state.squares + 1e-300))
    state.largest = max(state.largest, abs(surprise))
    if surprise:
        weights[arm] *= math.exp(rate * surprise / (chance + rate * state.largest))
    state.mean += (reward - state.mean) * max(1 / (state.learned + 1), 0.01)
    _share(state, weights, weights.sum())


@kernel
def pick(record: np.ndarray, weights: np.ndarray) -> tuple[int, float]:
    arm = drawn(weights, len(weights), uniform(record[0]))
    return arm, min(weights[arm], 1.0)


@kernel
def play(
    record: np.ndarray,
    weights: np.ndarray,
    rewards: np.ndarray,
    low: float,
    span: float,
    full: bool,
    chosen: np.ndarray,
    chances: np.ndarray,
) -> None:
    for t in range(len(rewards)):
        arm, chance = pick(record, weights)
        chosen[t], chances[t] = arm, chance
        if full:
            learn_all(record, weights, rewards[t], span)
        else:
            learn_one(record, weights, arm, chance, (rewards[t, arm] - low) / span)


def _check_arms(name: str, arms: object) -> list[Name]:
    if not Arms().room_with(names := checked_names(arms)):
        raise InputError(f"{name} is empty; give at least one")
    return names


def _check_bounds(name: str, bounds: Table) -> tuple[float, float]:
    ends = floats(bounds, name)
    if ends.shape != (2,) or not -LARGEST <= ends[0] < ends[1] <= LARGEST:
        raise InputError(f"{name} is {bounds!r:.80}; give the least reward, then the greatest")
    return ends.item(0), ends.item(1)


@stored("bandits.FixedShare", upgrades=[lambda old: migrations.simple_learner(old, *_SUMS)])
class FixedShare(SimpleLearner):
    """Exponential weights that give a share of the weight back to all arms after each round.

    arms: names or a count.
    feedback: "full" if every arm's reward is seen, or "bandit" if only the chosen one's is.
    switches: roughly how often the best arm will change. With 0 this is Hedge, or Exp3.
    horizon: the number of rounds, if known. It fixes the share and, with full feedback, the rate,
        at the values for which `regret_bound` holds. By default both adapt.
    rate, share: fix these yourself. The rate is for rewards scaled to [0, 1].
    bounds: the least and the greatest reward.

    >>> forecaster = FixedShare(["sport", "crime"], feedback="full", seed=0)
    >>> for rewards in [[1, 0]] * 500 + [[0, 1]] * 10:
    ...     forecaster.learn(forecaster.choose(), rewards)
    >>> forecaster.choose().arm
    'crime'
    """

    _OPTIONS = {
        "arms": _check_arms,
        "feedback": partial(check_choice, choices=("bandit", "full")),
        "switches": check_rounds,
        "horizon": optional(check_rounds),
        "rate": check_scale,
        "share": optional(check_fraction),
        "bounds": _check_bounds,
    }
    _SCHEMA = {**dict.fromkeys(_SUMS, Number(float, 0)), "weights": Array(float, None, least=0)}

    def __init__(
        self,
        arms: ArmsLike,
        *,
        feedback: str = "bandit",
        switches: int = 4,
        horizon: int | None = None,
        rate: float | None = None,
        share: float | None = None,
        bounds: tuple[float, float] = (0.0, 1.0),
        seed: int | None = None,
    ) -> None:
        self.arms = arms
        self.feedback, self.switches, self.horizon = feedback, switches, horizon
        self.rate, self.share, self.bounds = rate, share, bounds
        self._start([(name, "f8") for name in ("switches", "rate", "share", *_SUMS)], seed)
        self._names, self._full = checked_names(self.arms), feedback == "full"
        self._arms = Arms()
        self._arms.add(self._names)
        self._weights = np.full(len(self._names), 1 / len(self._names))
        if horizon is not None:
            check_rounds("horizon", horizon, least=switches + 2)
            share = switches / (horizon - 1) if share is None else share
            if self._full and rate is None and (nats := self._nats(share, horizon)) < math.inf:
                rate = math.sqrt(8 * max(nats, 1e-9) / horizon)
        self._state["switches"] = 0 if share == 0 else switches
        self._state["rate"] = math.nan if rate is None else rate
        self._state["share"] = math.nan if share is None else share

    @property
    def arms_(self) -> list[Name]:
        return list(self._names)

    def choose(self) -> Choice:
        """Draw an arm by its weight."""
        with self._lock:
            index, chance = pick(self._record, self._weights)
        return Choice(index, self._names[index], chance)

    def decide(
        self, context: Record | None = None, allowed: Allowed | None = None, *, k: None = None
    ) -> Choice:
        """Draw one of the `allowed` arms by its weight. The context is ignored."""
        checked_record(context)
        if k is not None:
            raise InputError("FixedShare draws no lists; leave `k` out, or use another bandit")
        if allowed is None:
            return self.choose()
        places = self._arms.find(ids := checked_actions(allowed)[0])
        with self._lock:
            index, chance = pick(self._record, self._weights[places] / self._weights[places].sum())
        return Choice(index, ids[index], chance)

    def decision_probability(
        self, context: Record | None, action: Name, allowed: Allowed | None = None
    ) -> float:
        """The chance that `decide` would now give this action; 0 if it is not on offer."""
        ids = list(self._names) if allowed is None else checked_actions(allowed)[0]
        weights = self.probabilities()[self._arms.find(ids)]
        return float(weights[ids.index(action)] / weights.sum()) if action in ids else 0.0

    def learn_decision(
        self,
        context: Record | None,
        action: Name,
        reward: float,
        *,
        allowed: Allowed | None = None,
        probability: float | None = None,
    ) -> None:
        """Learn a stored decision, whoever made it. It needs the action's `probability`."""
        chance = check_fraction("probability", probability, zero=False)
        self.learn(Choice(0, taken_actions([action], allowed)[0][0], chance), reward)

    def partial_fit(self, log: "Log | BanditLog") -> Self:
        """Learn from a log with propensities, in its order."""
        from regretless.bandits.offers.logs import as_bandit_log

        rounds, (low, high) = as_bandit_log(log), self.bounds
        if self._full or rounds.names is None or rounds.propensities is None:
            raise InputError(
                'only feedback="bandit" learns from a log, of named actions with propensities'
            )
        arms = self._arms.find(rounds.names)[rounds.chosen_items]
        rewards = (within(rounds.rewards, "rewards", low, high, "bounds") - low) / (high - low)
        with self._lock:
            for played in zip(
                arms.tolist(), rounds.propensities.tolist(), rewards.tolist(), strict=True
            ):
                learn_one(self._record, self._weights, *played)
        return self

    def fit(self, log: "Log | BanditLog") -> Self:
        """As `partial_fit`, from a clean slate."""
        return self._become(self._untrained().partial_fit(log))

    def probabilities(self) -> np.ndarray:
        """The chance that `choose` would now give each arm."""
        with self._lock:
            return self._weights.copy()

    def forecast(self, advice: ArrayLike) -> np.ndarray | float:
        """The weighted mean of the experts' forecasts: a number, or a row, from each."""
        advice = floats(by_arm(advice, self._names, "advice"), "advice")
        if advice.ndim not in (1, 2) or len(advice) != len(self._names):
            raise self._misshapen("advice", advice)
        check_values(advice, "advice")
        return self.probabilities() @ advice

    def learn(self, choice: Choice | None, reward: ArrayLike) -> None:
        """Learn at any later time and in any order. Higher is better.

        With full feedback `reward` has an entry for each arm, and `choice` may be None.
        """
        low, high = self.bounds
        if choice is not None or not self._full:
            self._check_choice(choice)
        if self._full:
            rewards = within(by_arm(reward, self._names, "reward"), "reward", low, high, "bounds")
            if rewards.shape != self._weights.shape:
                raise self._misshapen("reward", rewards)
            with self._lock:
                learn_all(self._record, self._weights, rewards, high - low)
            return
        if not (isinstance(reward, float) and low <= reward <= high):
            reward = float(within(checked_reward(reward), "reward", low, high, "bounds"))
        assert choice is not None
        arm, scaled = self._arms.slot_of[choice.arm], (reward - low) / (high - low)
        with self._lock:
            learn_one(self._record, self._weights, arm, float(choice.probability), scaled)

    def regret_bound(self) -> float:
        """The most that the expected reward over `horizon` rounds can fall short of that of any
        sequence of arms with `switches` changes, under full feedback that is not late."""
        horizon, rate = self.horizon, float(self._state["rate"])
        if horizon is None or not self._full:
            raise InputError('the bound needs feedback="full" and a `horizon`; give both')
        nats = self._nats(float(self._state["share"]), horizon)
        bound = nats / rate + rate * horizon / 8 if nats < math.inf else math.inf
        return (self.bounds[1] - self.bounds[0]) * bound

    def _simulate(
        self, rewards: Table, *offers: Table
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if any(part is not None for part in offers):
            raise InputError("FixedShare always offers all its arms; give only the rewards")
        low, high = self.bounds
        table = within(by_arm(rewards, self._names, "rewards"), "rewards", low, high, "bounds")
        if table.shape[1:] != self._weights.shape:
            raise self._misshapen("rewards", table)
        chosen, chances = np.empty(len(table), np.int64), np.empty(len(table))
        with self._lock:
            play(self._record, self._weights, table, low, high - low, self._full, chosen, chances)
        return chosen, chances, table[np.arange(len(table)), chosen]

    def __repr__(self) -> str:
        return f"<FixedShare: {len(self._names):,} arms, {self.learned_:,} rewards>"

    def _nats(self, share: float, horizon: int) -> float:
        switches = self.switches
        with np.errstate(divide="ignore"):
            moves = switches * np.log(share) if switches else 0.0
            stays = (horizon - 1 - switches) * np.log1p(-share)
        return float((switches + 1) * math.log(len(self._names)) - moves - stays)

    def _check_choice(self, choice: Table) -> None:
        try:
            named = choice.arm in self._arms.slot_of
            if named and 0 < choice.probability <= 1 and choice._evidence is None:
                return
        except (AttributeError, TypeError, LookupError, ValueError):
            pass
        raise foreign_choice()

    def _misshapen(self, name: str, array: np.ndarray) -> InputError:
        return InputError(
            f"{name} has shape {array.shape}; give an entry for each of {len(self._names):,} arms"
        )

    def _learned_arrays(self, restoring: bool = False) -> dict[str, np.ndarray]:
        return {"weights": self._weights}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect((self._weights > 0).all() and abs(self._weights.sum() - 1) < 1e-6, "a weight")

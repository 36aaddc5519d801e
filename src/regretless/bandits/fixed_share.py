"""Follow the best expert, or arm, when which one is best keeps changing."""

import math
from typing import Any

import numpy as np

from regretless.bandits.arms import Arms, Name, checked_names
from regretless.bandits.compiling import nested
from regretless.bandits.inputs import check_values, checked_reward, floats, positive
from regretless.bandits.loops import INDEX, PROBABILITY, drawn, uniform
from regretless.bandits.model import LARGEST, require
from regretless.bandits.standalone import Standalone, checked_rounds, foreign, one_of, within
from regretless.compiled.kernel import kernel
from regretless.core.checks import check_fraction
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.storage import stored

_FIELDS = [
    (name, "f8") for name in ("switches", "rate", "share", "gaps", "mean", "squares", "largest")
]
_LEAST = 1e-250  # a weight that fell to 0 could never return


@nested
def complexity(state: Any, log_arms: float) -> float:
    """The nats that it takes to name the arms to beat, and the rounds at which they change."""
    rounds = math.log(2 + state.learned / max(state.switches, 1.0))
    return max(log_arms, 0.5) * (state.switches + 1) + state.switches * rounds


@nested
def next_share(state: Any) -> float:
    """Count a round. Unless the share is fixed, it is about the switches over the rounds so far."""
    state.learned += 1
    if math.isnan(state.share):
        return state.switches / (state.learned + 2 * state.switches + 1)
    return state.share


@nested
def _share(state: Any, weights: np.ndarray, total: float) -> None:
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
    arm = drawn(weights, uniform(record[0]))
    return arm, min(weights[arm], 1.0)


@kernel
def play(
    record: np.ndarray,
    weights: np.ndarray,
    rewards: np.ndarray,
    low: float,
    span: float,
    full: bool,
    trace: np.ndarray,
) -> None:
    for t in range(len(rewards)):
        arm, chance = pick(record, weights)
        trace[t, INDEX], trace[t, PROBABILITY] = arm, chance
        if full:
            learn_all(record, weights, rewards[t], span)
        else:
            learn_one(record, weights, arm, chance, (rewards[t, arm] - low) / span)


@stored("bandits.FixedShare")
class FixedShare(Standalone):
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

    def __init__(
        self,
        arms: Any,
        *,
        feedback: str = "bandit",
        switches: int = 4,
        horizon: int | None = None,
        rate: float | None = None,
        share: float | None = None,
        bounds: tuple[float, float] = (0.0, 1.0),
        seed: int | None = None,
    ) -> None:
        self._names = checked_names(arms)
        if not Arms().room_with(self._names):
            raise InputError("arms is empty; give at least one")
        ends = floats(bounds, "bounds")
        if ends.shape != (2,) or not -LARGEST <= ends[0] < ends[1] <= LARGEST:
            raise InputError(f"bounds is {bounds!r}; give the least reward, then the greatest")
        self._low, self._high = ends.tolist()
        self._full = one_of("feedback", feedback, ("bandit", "full")) == "full"
        switches = checked_rounds("switches", switches, 0)
        options: dict[str, Any] = {
            "arms": self._names,
            "feedback": feedback,
            "switches": switches,
            "horizon": None
            if horizon is None
            else checked_rounds("horizon", horizon, switches + 2),
            "rate": positive("rate", rate),
            "share": None if share is None else check_fraction("share", share),
            "bounds": (self._low, self._high),
        }
        super().__init__(options, seed, _FIELDS)
        self._weights = np.full(len(self._names), 1 / len(self._names))
        rate, share, horizon = options["rate"], options["share"], options["horizon"]
        if horizon is not None:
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

    def probabilities(self) -> np.ndarray:
        """The chance that `choose` would now give each arm."""
        with self._lock:
            return self._weights.copy()

    def forecast(self, advice: Any) -> Any:
        """The weighted mean of the experts' forecasts: a number, or a row, from each."""
        advice = floats(advice, "advice")
        if advice.ndim not in (1, 2) or len(advice) != len(self._names):
            raise self._misshapen("advice", advice)
        check_values(advice, "advice")
        return self.probabilities() @ advice

    def learn(self, choice: Choice | None, reward: Any) -> None:
        """Learn at any later time and in any order. Higher is better.

        With full feedback `reward` has an entry for each arm, and `choice` may be None.
        """
        low, high = self._low, self._high
        if choice is not None or not self._full:
            self._check_choice(choice)
        if self._full:
            rewards = within(reward, "reward", low, high, "bounds")
            if rewards.shape != self._weights.shape:
                raise self._misshapen("reward", rewards)
            with self._lock:
                learn_all(self._record, self._weights, rewards, high - low)
            return
        if not (isinstance(reward, float) and low <= reward <= high):
            reward = float(within(checked_reward(reward), "reward", low, high, "bounds"))
        assert choice is not None
        played = int(choice.index), float(choice.probability), (reward - low) / (high - low)
        with self._lock:
            learn_one(self._record, self._weights, *played)

    def regret_bound(self) -> float:
        """The most that the expected reward over `horizon` rounds can fall short of that of any
        sequence of arms with `switches` changes, under full feedback that is not late."""
        horizon, rate = self._options["horizon"], float(self._state["rate"])
        if horizon is None or not self._full:
            raise InputError('the bound needs feedback="full" and a `horizon`; give both')
        nats = self._nats(float(self._state["share"]), horizon)
        bound = nats / rate + rate * horizon / 8 if nats < math.inf else math.inf
        return (self._high - self._low) * bound

    def simulation_trace(self, rewards: Any, *offers: Any) -> np.ndarray:
        """Play rounds whose every reward is known. `simulate` is the public face of this."""
        if any(part is not None for part in offers):
            raise InputError("FixedShare always offers all its arms; give only the rewards")
        table = within(rewards, "rewards", self._low, self._high, "bounds")
        if table.shape[1:] != self._weights.shape:
            raise self._misshapen("rewards", table)
        trace, scale = np.empty((len(table), 2)), (self._low, self._high - self._low)
        with self._lock:
            play(self._record, self._weights, table, *scale, self._full, trace)
        return trace

    def __repr__(self) -> str:
        return f"<FixedShare: {len(self._names):,} arms, {self.learned_:,} rewards>"

    def _nats(self, share: float, horizon: int) -> float:
        switches = self._options["switches"]
        with np.errstate(divide="ignore"):
            moves = switches * np.log(share) if switches else 0.0
            stays = (horizon - 1 - switches) * np.log1p(-share)
        return float((switches + 1) * math.log(len(self._names)) - moves - stays)

    def _check_choice(self, choice: Any) -> None:
        try:
            named = choice.index >= 0 and self._names[choice.index] == choice.arm
            if named and 0 < choice.probability <= 1 and choice._evidence is None:
                return
        except (AttributeError, TypeError, LookupError, ValueError):
            pass
        raise foreign()

    def _misshapen(self, name: str, array: np.ndarray) -> InputError:
        return InputError(
            f"{name} has shape {array.shape}; give an entry for each of {len(self._names):,} arms"
        )

    def _tensors(self) -> dict[str, np.ndarray]:
        return {"weights": self._weights}

    def _check_tensors(self) -> None:
        require((self._weights > 0).all() and abs(self._weights.sum() - 1) < 1e-6)

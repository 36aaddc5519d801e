"""A bandit whose action is a number, such as a price, and whose best one depends on a context.

The range is cut into equal bins. Bin b, with its middle at a in [0, 1], is an arm with the features

    φₖ(a) = exp(−(a − cₖ)² / 2s²)        for evenly spaced knots cₖ that are s apart,

and a linear bandit learns weights on these and on their products with the context. So what one
amount earns tells of those near it. The amount is uniform within the chosen bin, as in CATS
(Majzoubi et al. 2020), and its density is the bin's probability over the bin's width.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from regretless.bandits.base.learner import BanditLearner
from regretless.bandits.base.linear import LinearBandit
from regretless.bandits.engine.rounds import TAUGHT
from regretless.bandits.fast_linucb import FastLinUCB
from regretless.bandits.lints import LinTS
from regretless.bandits.linucb import LinUCB
from regretless.bandits.offers.fields import check_one_amount
from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import Table, checked_reward, within
from regretless.core.checks import check_choice, check_count, check_fraction, check_number
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.schema import Field, State, expect
from regretless.core.storage import stored
from regretless.features.records import Record

if TYPE_CHECKING:
    from regretless.bandits.offers.overlap import BanditProvenance
    from regretless.logs import Log
    from regretless.logs.bandit import BanditLog

METHODS = {"lints": LinTS, "linucb": LinUCB, "fast": FastLinUCB}
_check_end = partial(check_number, least=-LARGEST, most=LARGEST)


@stored("bandits.ContextualContinuum")
class ContextualContinuum(BanditLearner):
    """Picks an amount from `low` to `high` for each context.

    `choice.arm` is the amount, and `choice.probability` the density that it was drawn with.

    method: the linear bandit inside: "lints", "linucb", or for wide contexts such as text, "fast".
    knots: the mean reward may rise and fall over about one part in this many of the range.
    bins: the amounts are told apart to one part in this many of the range.
    exploration: the share of amounts drawn from the whole range, so that the log can be evaluated.
    half_life, changes, seed: as for `LinUCB`.

    >>> pricer = ContextualContinuum(0, 10, seed=0)
    >>> for budget in [4, 12] * 300:
    ...     price = pricer.decide({"budget": budget})
    ...     pricer.learn(price, price.arm * (budget - price.arm))
    >>> [round(pricer.best(context={"budget": budget})) for budget in (4, 12)]
    [2, 6]
    """

    _OPTIONS = {
        "low": _check_end,
        "high": _check_end,
        "method": partial(check_choice, choices=METHODS),
        "knots": partial(check_count, least=2, most=64),
        "bins": partial(check_count, least=2, most=4096),
        "exploration": check_fraction,
    }
    _SCHEMA = {"bandit": Field("_bandit", LinearBandit)}

    def __init__(
        self,
        low: float,
        high: float,
        *,
        method: str = "lints",
        knots: int = 6,
        bins: int = 32,
        exploration: float = 0.01,
        half_life: float | None = None,
        changes: str | None = None,
        seed: int | None = None,
    ) -> None:
        self.low, self.high, self.method, self.knots, self.bins = low, high, method, knots, bins
        self.exploration, self.seed = exploration, seed
        if not self._width > 1 / LARGEST:
            raise InputError(f"the range runs from {low} to {high}; give a low below the high")
        middles = (np.arange(self.bins) + 0.5) / self.bins
        basis = np.exp(-((middles[:, None] * (self.knots - 1) - np.arange(self.knots)) ** 2) / 2)
        self._bandit = METHODS[self.method](
            catalogue=basis,
            exploration=exploration,
            half_life=half_life,
            changes=changes,
            seed=seed,
        )

    def choose(self, *, context: Table = None) -> Choice:
        """Pick an amount for a context that is a row of numbers."""
        with self._lock:
            return self._within_bin(self._bandit.choose(context=context))

    def decide(
        self, context: Record | None = None, allowed: None = None, *, k: None = None
    ) -> Choice:
        """Pick an amount for a context that is a plain dict; see `Bandit.decide`."""
        with self._lock:
            return self._within_bin(self._bandit.decide(check_one_amount(context, allowed, k)))

    def learn(self, choice: Choice, reward: float) -> None:
        """Learn the reward of a choice, at any later time and in any order. Higher is better."""
        self._bandit.learn(choice, reward)

    def learn_decision(
        self,
        context: Record | None,
        action: float,
        reward: float,
        *,
        allowed: None = None,
        probability: float | None = None,
    ) -> None:
        """Learn a stored decision, whoever made it."""
        place = self._bins_of(check_number("action", action)).item()
        self._bandit.learn_decision(context, place, checked_reward(reward))

    def partial_fit(self, log: "Log | BanditLog") -> Self:
        """Learn from a log whose actions are amounts."""
        self._replay(log, TAUGHT)
        return self

    def fit(self, log: "Log | BanditLog") -> Self:
        """As `partial_fit`, from a clean slate."""
        self._bandit.fit(self._binned(log))
        return self

    @property
    def provenance(self) -> "BanditProvenance | None":
        """By which `replay` knows the logged rounds that it has learned from."""
        return self._bandit.provenance

    @property
    def edges_(self) -> np.ndarray:
        """The ends of the bins."""
        return np.linspace(self.low, self.high, self.bins + 1)

    def densities(self, *, context: Table = None) -> np.ndarray:
        """The density that `choose` or, for a dict, `decide` would now have in each bin."""
        return self._look(context)[0] / self._width

    def estimates(self, *, context: Table = None) -> np.ndarray:
        """The reward expected in each bin, for a row of numbers or a dict."""
        return self._look(context)[1]

    def best(self, *, context: Table = None) -> float:
        """The middle of the bin of the highest estimate."""
        return self.low + (int(self.estimates(context=context).argmax()) + 0.5) * self._width

    def __repr__(self) -> str:
        return f"<ContextualContinuum: {self.low} to {self.high}, {self.learned_:,} rewards>"

    @property
    def _width(self) -> float:
        return (self.high - self.low) / self.bins

    @property
    def _state(self) -> np.void | None:  # type: ignore[override]
        return self._bandit._state

    def _within_bin(self, choice: Choice) -> Choice:
        choice.arm = min(self.low + (choice.index + self._rng.random()) * self._width, self.high)
        choice.probability /= self._width
        return choice

    def _bins_of(self, amounts: Table) -> np.ndarray:
        amounts = within(amounts, "action", self.low, self.high, "low` or `high")
        return np.minimum((amounts - self.low) / self._width, self.bins - 1).astype(np.int64)

    def _look(self, context: Table) -> tuple[np.ndarray, np.ndarray]:
        with (bandit := self._bandit)._lock:
            if isinstance(context, dict):
                offer = bandit._offer_of_dicts(context, None, None)
            else:
                offer = bandit._offer(None, context, None, None)
            return bandit._running().look(offer)

    def _binned(self, log: object) -> "BanditLog":
        from regretless.bandits.offers.logs import with_amounts

        log = with_amounts(log)
        bins = self._bins_of(log.amounts)
        return replace(log, amounts=None, propensities=None, chosen=bins, names=range(self.bins))

    def _replay(self, log: object, mode: int, limits: np.ndarray | None = None) -> np.ndarray:
        return self._bandit._replay(self._binned(log), mode, limits)

    def _round_keys(self, log: "BanditLog") -> np.ndarray:
        return self._bandit._round_keys(self._binned(log))

    def _weighable(self, log: "BanditLog") -> "BanditLog":
        """A bin's probability is to be set beside the logged density times the bin's width."""
        from regretless.bandits.offers.logs import with_amounts

        return replace(with_amounts(log), propensities=log.propensities * self._width)

    def _simulate(
        self, rewards: Table, *offers: Table
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise InputError("a continuum has no table of rewards; give a function and `rounds`")

    def _apply_option(self, name: str) -> None:
        if name != "exploration":
            super()._apply_option(name)
        self._bandit.exploration = self.exploration

    def _reseeded(self) -> None:
        self._bandit.seed = self.seed

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(
            self._width > 1 / LARGEST and self._bandit.rows_.tolist() == [*range(self.bins)],
            "a bin",
        )
        self._bandit.exploration = self.exploration

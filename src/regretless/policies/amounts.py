"""The policy that `improve` learns where the action is an amount."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.schema import Maybe, Schema, State, expect
from regretless.core.storage import stored
from regretless.logs import Label
from regretless.models.behaviour.usual import Scaling, UsualAmount
from regretless.policies import records
from regretless.policies.choices.bands import Bands
from regretless.policies.learned import LearnedPolicy
from regretless.policies.policy import fresh_uniform
from regretless.policies.records import Fields


@stored("policies.AmountPolicy")
@dataclass(frozen=True, eq=False, repr=False)
class AmountPolicy(LearnedPolicy):
    """Picks a narrow band of the amount, and draws within it.

    `actions` are the bands' middles, and `probabilities` are those of the bands. `act` and `decide`
    give the amount and its density; or, with the user's own steps, a step and its probability.
    If the log stayed close to a `usual` amount for each state, the bands move with that.
    """

    _SCHEMA: ClassVar[Schema] = {"bands": Bands, "usual": Maybe(UsualAmount)}

    bands: Bands
    usual: UsualAmount | None

    @classmethod
    def of(cls, learned: LearnedPolicy, bands: Bands, usual: UsualAmount | None) -> Self:
        """From a policy whose actions are these bands."""
        parts = {part.name: getattr(learned, part.name) for part in fields(learned)}
        return cls(**parts, bands=bands, usual=usual)

    @cached_property
    def continuous(self) -> bool:
        """Whether it draws any amount, with a density, and not one of its `actions`."""
        return not self.bands.stepped.any() and bool((self.bands.lows < self.bands.highs).any())

    def __repr__(self) -> str:
        lowest, highest = self.bands.lows.min(), self.bands.highs.max()
        where = f" where {self.usual.typical_amount:g} is usual" if self.usual else ""
        return f"{type(self).__name__}(from {lowest:g} to {highest:g}{where}, state={self.state})"

    def decide(
        self, context: Fields | None = None, allowed: object = None, *, k: int | None = None
    ) -> Any:
        """Draw an amount for one plain dict. The choice's `probability` is the amount's density.

        Only a policy that has steps takes `allowed` and `k`.
        """
        if not self.continuous:
            return super().decide(context, allowed, k=k)  # type: ignore[arg-type]
        if allowed is not None or k is not None:
            raise InputError(
                "this policy draws one amount from a range, so it takes neither allowed nor k; to "
                "choose among steps, list them in the amounts option when you read the log"
            )
        chances = self._weigh(context, None)[2][None]
        (amount,), (density,) = self._drawn(chances, np.array([fresh_uniform()]), self._at(context))
        return Choice(0, float(amount), float(density))

    def decision_probability(
        self, context: Fields | None, action: Label | list[Label], allowed: object = None
    ) -> float | list[float]:
        """The density with which `decide` gives this amount, or the chance of this step."""
        if not self.continuous:
            return super().decision_probability(context, action, allowed)
        chances, scaling = self._weigh(context, None)[2], self._at(context)
        standard = scaling.standard(np.array([records.number("action", action)]))
        bands, densities = self.bands.locate(standard)
        return float((chances[bands] * densities / scaling.factor)[0])

    def _draw(self, frame: pl.DataFrame, uniforms: np.ndarray) -> tuple[pl.Series, np.ndarray]:
        chances, scaling = self.probabilities(frame), Scaling()
        if self.usual is not None:
            scaling = self.usual.of_table(frame)
        amounts, densities = self._drawn(chances, uniforms, scaling)
        return pl.Series(amounts), densities

    def _drawn(
        self, chances: np.ndarray, uniforms: np.ndarray, scaling: Scaling
    ) -> tuple[np.ndarray, np.ndarray]:
        standard, densities = self.bands.draw(chances, uniforms)
        return scaling.actual(standard), densities / scaling.factor

    def _at(self, context: Fields | None) -> Scaling:
        if self.usual is None:
            return Scaling()
        coding = self.usual.view.coding
        numbers, labels = records.state(context or {}, coding.numbers, coding.labels)
        return self.usual.of_values(coding.transform_plain([numbers], [labels]))

    def _open_among(self, allowed: np.ndarray) -> np.ndarray:
        if self.bands.stepped.any():
            allowed = allowed & self.bands.stepped
            if not allowed.any(axis=-1).all():
                raise InputError("an offer has none of the policy's steps; list at least one")
        return allowed

    def _restore(self, state: State) -> None:
        super()._restore(state)
        expect(tuple(self.actions) == tuple(self.bands.labels), "the bands")

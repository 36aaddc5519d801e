"""What a first pass over a bandit log finds. Surveys of its pieces add up."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from regretless.bandits.offers.arms import names_by_hash
from regretless.bandits.offers.matrices import Table, checked_matrix
from regretless.logs.bandit import BanditLog
from regretless.replaying.order import Glimpse
from regretless.replaying.weighting import check_propensities

MOST_ITEMS = 10_000  # unnamed ones, for the baselines to tell apart


class Past(NamedTuple):
    """All that the judging of a round needs of the rounds before it."""

    rounds: int = 0
    lowest: float = math.inf  # reward
    highest: float = -math.inf
    rarest: float = math.inf  # propensity

    @classmethod
    def of(cls, log: BanditLog) -> "Past":
        check_propensities(log)
        ends = log.rewards.min(initial=math.inf), log.rewards.max(initial=-math.inf)
        return cls(len(log), *ends, log.propensities.min(initial=math.inf))

    def then(self, later: "Past") -> "Past":
        ends = min(self.lowest, later.lowest), max(self.highest, later.highest)
        return Past(self.rounds + later.rounds, *ends, min(self.rarest, later.rarest))


def _none_in_use() -> dict[str, np.ndarray]:
    return {name: np.empty(0, np.int64) for name in ("features", "contexts")}


@dataclass
class Survey:
    past: Past = Past()  # noqa: RUF009  (a tuple)
    unlabelled: int = 0
    malformed: int = 0
    named: bool = False
    sources: dict[str, None] = field(default_factory=dict)
    items: set[object] = field(default_factory=set)
    used: dict[str, np.ndarray] = field(default_factory=_none_in_use)  # columns
    amounts: tuple[float, ...] = ()  # the least and the largest, where the actions are amounts
    glimpse: Glimpse = field(default_factory=Glimpse)

    @classmethod
    def of(cls, parts: Iterable[BanditLog]) -> Self:
        survey = cls()
        for part in parts:
            names, amounts = part.names or (), () if part.amounts is None else part.amounts
            if part.features is not None and not names and len(survey.items) <= MOST_ITEMS:
                names = names_by_hash(checked_matrix(part.features, "features"))
            rows = {name: getattr(part, name) for name in survey.used}
            used = {name: _columns_in_use(matrix) for name, matrix in rows.items()}
            counts = Past.of(part), part.unlabelled, part.malformed
            survey.add(
                cls(
                    *counts,
                    # A table's items are told apart by their features, among which is their id.
                    part.names is not None and (part.fields is None or part.features is None),
                    {part.source: None},
                    set(names),
                    used,
                    _range(amounts),
                    Glimpse.of(part),
                )
            )
        return survey

    def add(self, later: Self) -> None:
        self.past, self.named = self.past.then(later.past), self.named or later.named
        self.unlabelled += later.unlabelled
        self.malformed += later.malformed
        self.sources |= later.sources
        self.glimpse = self.glimpse.then(later.glimpse)
        self.amounts = _range(self.amounts + later.amounts)
        if self.named or len(self.items) <= MOST_ITEMS:
            self.items |= later.items
        self.used = {name: np.union1d(used, later.used[name]) for name, used in self.used.items()}

    def notes(self) -> list[str]:
        counts = (self.unlabelled, "with no label"), (self.malformed, "as malformed")
        return [f"Events left out {why}: {count:,}." for count, why in counts if count]


def _range(amounts: np.ndarray | tuple[float, ...]) -> tuple[float, ...]:
    return (float(np.min(amounts)), float(np.max(amounts))) if len(amounts) else ()


def _columns_in_use(rows: Table) -> np.ndarray:
    if rows is None or not sparse.issparse(rows):
        return np.arange(0 if rows is None else rows.shape[1])
    indices = rows.tocsr().indices
    return np.flatnonzero(np.bincount(indices)) if rows.shape[1] <= 2**22 else np.unique(indices)

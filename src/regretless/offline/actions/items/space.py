"""Items as the job's actions: each action is a group of like items.

Single items are too rare for their propensities to judge a policy, so the weights are those of the
groups (Saito, Ren and Joachims 2023). A logged item's propensity, times the number of items that
its group had on offer, gives the weight of a policy that picks a group and then any of its items
alike. What a policy gains by its choice within the group is added by `judge.py`.

In a log of lists each row is a slot, which the judge's models see and the policy's state does not.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.logs.choices import Items, ItemTable
from regretless.logs.choices.offers import places
from regretless.models.items.known import DescribedItems, KnownItems
from regretless.offline import targets
from regretless.offline.actions.items.grouping import group_items, group_labels
from regretless.offline.data.folds import Folds
from regretless.offline.features import Features
from regretless.offline.logged import LoggedPolicy
from regretless.offline.space import ActionSpace, excess_weight
from regretless.policies.choices.charges import FREE, Tariff
from regretless.policies.choices.lists import SlotChances
from regretless.policies.items import MOST_PROBABILITIES, ItemPolicy
from regretless.tables.wording import option

_PICKS = 8  # items that stand for a row's probabilities within the groups

_GROUPED = (
    "Single items are too rare to judge by their own propensities, so {} groups of like items "
    "were. The gain from choosing within a group assumes that the model's differences there come "
    "true as far as they do on held-out rows in general."
)
_BY_SLOT = (
    "Values are for one slot of a list. They assume that a slot's reward depends on its own item "
    "and position, and not on the other items in the list."
)
_NO_REQUESTS = (
    "No cluster names each row's request, so the slots of one list were taken to be independent."
)


@dataclass(eq=False)
class ItemSpace(ActionSpace):
    """`described` is the log's `catalogue`, as the model sees it."""

    known: KnownItems
    catalogue: ItemTable
    described: DescribedItems
    source: str
    costs: Tariff = FREE
    spend: Tariff = FREE

    @classmethod
    def of(cls, log: Log, items: Items) -> tuple[Self, Log]:
        known = group_items(items)
        described = known.describe(items.catalogue)
        space, groups = (
            cls(known, items.catalogue, described, log.source),
            described.groups[items.shown],
        )
        space.notes = (_GROUPED.format(known.count),) * (known.count < len(known.ids))
        space.kind, states = "items", log.states
        if items.slot_labels:
            space.kind = "lists"
            space.notes += (_BY_SLOT, _NO_REQUESTS)[: 1 + (log.clusters is None)]
            slots = pl.Series(log.columns.roles["slot"], items.slots).cast(pl.String)
            states = pl.DataFrame([*states, slots])
        offered = (
            None if items.offers is None else items.offers.counts(described.groups, known.count)
        )
        if log.propensities is not None:
            _check_propensities(log, len(items.catalogue) if offered is None else offered.sum(1))
        return space, replace(
            log,
            states=states,
            action_labels=group_labels(known, np.bincount(described.known[items.shown])),
            actions=groups,
            allowed=None if offered is None else offered > 0,
            propensities=space._propensities(log.propensities, groups, offered),
        )

    def refined(
        self, logged: LoggedPolicy, pilot: Folds, state: Features, causes: Features
    ) -> LoggedPolicy:
        if pilot.total.has_future:
            raise InputError(
                f"{self.source} has episodes, and items are chosen for their own reward alone; say "
                f"so with {option('discount', '0')}, or give a few kinds of item as plain actions"
            )
        return logged

    def asked(self, policy: Any, log: Log, name: str) -> SlotChances:
        """A policy's probabilities on the rows of the grouped log. `name` is its option."""
        items = log.choices
        assert isinstance(items, Items)
        if isinstance(policy, ItemPolicy):
            return self._of_item_policy(policy, log, items)
        answer = self._answer(policy, log, items, name)
        if isinstance(answer, pl.Series):
            chosen = places(answer, items.catalogue.ids)
            if (chosen < 0).any():
                row = int(chosen.argmin())
                raise InputError(
                    f"{name}, row {row}: {answer[row]!r} is not among the log's items, and no "
                    f"column has that name; give it a row in {option('items')}"
                )
            no_spread = np.zeros((len(log), self.known.count))
            return SlotChances(chosen[:, None], np.ones((len(log), 1)), no_spread)
        # Evenly spaced draws stand for the items, and the spread makes each group's sum exact.
        ends, totals = answer.cumsum(axis=1), answer.sum(axis=1, keepdims=True)
        draws = (
            (np.arange(_PICKS) + np.random.default_rng(0).random((len(log), 1))) / _PICKS * totals
        )
        picks = np.column_stack([(ends <= draw[:, None]).sum(axis=1) for draw in draws.T])
        chances = np.repeat(totals / _PICKS, _PICKS, axis=1)
        exact = answer @ np.eye(self.known.count)[self.described.groups]
        sampled = SlotChances(picks.clip(max=answer.shape[1] - 1), chances, 0 * exact)
        return sampled._replace(spread=exact - sampled.of_groups(self.described.groups))

    def _answer(self, policy: Any, log: Log, items: Items, name: str) -> pl.Series | np.ndarray:
        """One item for each row, or rows × items of probabilities."""
        if targets.is_name(policy):
            is_item = places(pl.Series([policy]), items.catalogue.ids)[0] >= 0
            is_column = not is_item and policy in log.table.columns
            return log.table[policy] if is_column else pl.repeat(policy, len(log), eager=True)
        if callable(policy):
            answer = policy(log.table)
            if not hasattr(answer, "keys") and np.shape(answer) == (len(log),):
                return pl.Series(
                    answer if isinstance(answer, pl.Series) else np.asarray(answer).tolist()
                )
            policy = lambda _: answer  # noqa: E731
        if len(log) * len(items.catalogue) > MOST_PROBABILITIES:
            raise InputError(
                f"{name} would give over {MOST_PROBABILITIES:,} probabilities; give a policy that "
                "was learned with items, or a function that returns one item for each row"
            )
        return targets.probabilities(policy, by_item(log))

    def _of_item_policy(self, policy: ItemPolicy, log: Log, items: Items) -> SlotChances:
        """Its items that the log's catalogue lacks have no share in any group."""
        own = places(pl.Series(policy.actions), items.catalogue.ids)
        count, slots = self.known.count, policy.slots_of(log.table)
        groups = np.where(own < 0, count, self.described.groups[own])
        overlaps = np.zeros((policy.known.count, count + 1))
        np.add.at(overlaps, (policy.groups, groups), 1)
        parts = []
        for rows, lists in policy.lists(log.table):
            picks, chances, spread = lists.chances(slots[rows])
            is_open = np.ones((len(picks), count + 1))
            is_open[:, :count] = (
                1 if log.allowed is None or lists.offers is None else log.allowed[rows]
            )
            spread = (spread / (is_open @ overlaps.T).clip(1)) @ overlaps * is_open
            parts.append((own[picks].clip(0), chances * (own[picks] >= 0), spread[:, :count]))
        return SlotChances(*map(np.concatenate, zip(*parts, strict=True)))

    def _propensities(
        self, given: np.ndarray | None, groups: np.ndarray, offered: np.ndarray | None
    ) -> np.ndarray | None:
        """Each item's, times the number of its group's items that the logged policy could take.

        A catalogue may have items that the logged policy never could. The mean of 1 / propensity
        tells how many others there are, and they are at least those that the log shows.
        """
        if given is None:
            return None
        count = self.known.count
        members, shown = np.bincount(self.described.groups), np.bincount(self.known.groups)
        sizes = members[groups] if offered is None else offered[np.arange(len(groups)), groups]
        chances = len(groups) if offered is None else np.count_nonzero(offered, axis=0)
        live = (np.bincount(groups, 1 / (given * sizes), count) / chances).clip(shown / members, 1)
        return given * np.where(shown[groups] > 1, (sizes * live[groups]).clip(1), 1)


def _check_propensities(log: Log, offered: np.ndarray | int) -> None:
    """The mean of 1 / propensity is the number of items that the logged policy could take."""
    assert log.propensities is not None
    if excess := excess_weight(1 / log.propensities / offered):
        raise InputError(
            f"{log.source}, column {log.columns.roles['propensity']!r}: these are about "
            f"{excess:.3g} times too small for the items on offer. Log the chance of each item in "
            "its own slot, not that of its whole list; or leave the column out to have it estimated"
        )


def by_item(log: Log) -> Log:
    """The grouped log, with its items as its actions again."""
    items = log.choices
    assert isinstance(items, Items)
    return replace(log, action_labels=tuple(items.catalogue.ids), actions=items.shown, allowed=None)

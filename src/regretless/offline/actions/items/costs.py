"""Read what each item costs, and what it spends of a budget."""

from dataclasses import replace

import numpy as np
import polars as pl

from regretless.core.errors import InputError
from regretless.logs import Log
from regretless.logs.choices import Items
from regretless.logs.choices.offers import places
from regretless.offline.actions.items.space import ItemSpace
from regretless.offline.questions.question import SPENT, Question
from regretless.offline.results import Costs
from regretless.policies.choices.charges import FREE, Tariff
from regretless.tables.names import matching
from regretless.tables.wording import shown


def with_costs(question: Question, space: ItemSpace, log: Log) -> Log:
    """Take the costs off the rewards, and give the space the amounts that are fixed by the item.

    A cost that differs between an item's rows, such as one for each click, is modelled with the
    reward.
    """
    if question.spend is None:
        return log
    items = log.choices
    assert isinstance(items, Items)
    table, tariffs, names = log.table, {}, {}
    for option, asked in (("costs", question.costs), ("spend", question.spend)):
        if asked is not None and (tariff := _tariff(option, asked, items, log)) is not None:
            tariffs[option], names[option] = tariff, f"\0{option}"
            amounts = tariff(items.catalogue)[items.shown]
            table = table.with_columns(pl.Series(names[option], amounts))
        if isinstance(asked, str) and matching(asked, log.table.columns):
            names[option] = asked
    # Only a column of the log is left without a tariff, and its rows say whether it has one.
    for option in names.keys() - tariffs.keys():
        incurred = Question(spend=names[option]).prepare(space, log).extras[SPENT]
        if (tariff := _by_item(incurred, items)) is not None:
            tariffs[option] = tariff
    if "spend" not in tariffs and (question.budget is not None or question.spend != question.costs):
        raise InputError(
            f"{log.source}, column {question.spend!r} differs between the rows of one item, so it "
            "cannot say what an item would spend. Give spend as a column of the items, or as a "
            "number for each"
        )
    space.costs, space.spend = (tariffs.get(option, FREE) for option in ("costs", "spend"))
    charged = Question(costs=names.get("costs"), spend=names["spend"])
    return replace(charged.prepare(space, replace(log, table=table)), table=log.table)


def _tariff(option: str, asked: Costs, items: Items, log: Log) -> Tariff | None:
    """From a dict by item or a column of the items; None for a column that only the log has."""
    catalogue = items.catalogue
    if isinstance(asked, str):
        found = matching(asked, catalogue.features.columns)
        if found and catalogue.features[found[0]].dtype != pl.String:
            return Tariff(found[0], (), np.zeros(1))
        if matching(asked, log.table.columns):
            return None
        raise InputError(f"{option} is {asked!r}; name a column of numbers of the items or the log")
    named = places(pl.Series([*map(str, asked)], dtype=pl.String), catalogue.ids)
    for (item, amount), place in zip(asked.items(), named, strict=True):
        if place < 0 or isinstance(amount, str):
            raise InputError(
                f"{option} has {shown(item)}: {amount!r}; name only items of the catalogue, and "
                "give each a number"
            )
    if len(set(named.tolist())) < len(named):
        raise InputError(f"{option} names an item twice; give each one amount")
    return Tariff(None, tuple(catalogue.ids.gather(named)), np.array([*asked.values(), 0.0]))


def _by_item(incurred: np.ndarray, items: Items) -> Tariff | None:
    """If each item incurred the same in all its rows. Any other is taken to be as dear as any."""
    known, firsts, owners = np.unique(items.shown, return_index=True, return_inverse=True)
    if not np.allclose(incurred[firsts][owners], incurred, atol=0):
        return None
    amounts = np.append(incurred[firsts], incurred.max())
    return Tariff(None, tuple(items.catalogue.ids.gather(known)), amounts)

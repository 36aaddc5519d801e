"""The policy that `improve` learns where the actions are items, shown singly or in lists."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl
from scipy import sparse

from regretless.core.checks import check_count
from regretless.core.choice import Choice
from regretless.core.errors import InputError
from regretless.core.schema import Array, Labels, Number, Schema, State, expect
from regretless.core.storage import stored
from regretless.features.table.design import Design
from regretless.features.table.view import View
from regretless.logs import Label, as_frame
from regretless.logs.allowed import offered_items
from regretless.logs.catalogue import catalogue_like
from regretless.logs.choices import Offers
from regretless.logs.choices.offers import read_offers
from regretless.logs.drawing import with_decisions
from regretless.logs.states import state_frame
from regretless.models.behaviour.model import Behaviour
from regretless.models.blend import Blend
from regretless.models.items.known import KnownItems
from regretless.models.items.reward import ItemWeights
from regretless.models.items.search import ScoredItems
from regretless.parallel.threads import serial_blas
from regretless.policies import records
from regretless.policies.choices.charges import Charges
from regretless.policies.choices.lists import Lists, MixedLists, mixed_lists, tried_groups
from regretless.policies.policy import Preferences, fresh_uniform
from regretless.policies.provenance import Provenance
from regretless.policies.records import Fields
from regretless.policies.viewing import ViewingPolicy
from regretless.tables.labels import find_labels, label_text
from regretless.tables.names import matching
from regretless.tables.table import Table

MOST_PROBABILITIES = 50_000_000  # rows × items, where a caller asks for them all
_CHUNK = 16_384  # rows


@stored("policies.ItemPolicy")
@dataclass(frozen=True, eq=False, repr=False)
class ItemPolicy(ViewingPolicy):
    """Shows the items that a model of the reward scores highest, and explores the others.

    `actions` are the ids of its catalogue, which `with_items` changes. A policy that was learned
    from lists has `slots`, and its `act` turns each row into a row for each slot.
    """

    _SCHEMA: ClassVar[Schema] = {
        "actions": Labels("items", of_column=True),
        "vectors": Array(np.float32, "items", "axes", empty=False),
        "biases": Array(np.float32, "items"),
        "groups": Array(np.int32, "items", least=0),
        "probes": Array(np.float32, None, "axes", empty=False),
        "roles": dict[str, str],
        "view": View,
        "behaviour": Behaviour,
        "floors": Array(np.float32, None, least=0),
        "known": KnownItems,
        "weights": ItemWeights,
        "slots": Labels(of_column=True),
        "ranks": Array(np.int64, "slots", below="slots", empty=False),
        "exploration": Number(float, 0, 1),
        "charges": Charges,
        "item_charges": Array(float, None, "items"),
        "provenance": Provenance,
    }

    actions: tuple[Label, ...]
    vectors: np.ndarray  # these four make up the `ScoredItems`
    biases: np.ndarray
    groups: np.ndarray
    probes: np.ndarray
    roles: dict[str, str]  # the log's columns
    view: View
    behaviour: Behaviour  # over the groups
    floors: np.ndarray  # for each group, the least logged probability at which it counts as tried
    known: KnownItems
    weights: ItemWeights
    slots: tuple[Label, ...]  # empty unless it makes lists
    ranks: np.ndarray  # of the item that each slot gets, from 0 for the best
    exploration: float
    charges: Charges
    item_charges: np.ndarray  # what those come to for its catalogue
    provenance: Provenance

    @property
    def position_effects(self) -> dict[Label, float]:
        """What each slot adds to an item's score, against the best slot.

        The score is the log odds of a reward that has two values, and otherwise the reward itself.
        """
        effects = (self.weights.positions - self.weights.positions.max()) * self.weights.unit
        return dict(zip(self.slots, effects.tolist(), strict=False))

    def with_items(self, items: object) -> "ItemPolicy":
        """A policy that chooses among just these items, from a table like the log's `items`.

        An item that the log showed keeps its own effect. A new one is scored by its features.
        """
        numbers, labels = self.known.features.columns
        numbers = tuple(dict.fromkeys(numbers + self.charges.columns))
        catalogue = catalogue_like(items, self.roles["action"], numbers, labels)
        described = self.known.describe(catalogue)
        return replace(
            self,
            actions=tuple(catalogue.ids),
            vectors=described.vectors,
            biases=described.biases(self.weights),
            groups=described.groups,
            item_charges=self.charges(catalogue),
        )

    def __repr__(self) -> str:
        slots = f"slots={self.slots}, " * bool(self.slots)
        return f"{type(self).__name__}({len(self.actions):,} items, {slots}state={self.state})"

    def probabilities(self, table: object) -> np.ndarray:
        """Rows × items. For lists, those of the slot that a row names, or else the first."""
        frame = as_frame(table)
        if frame.height * len(self.actions) > MOST_PROBABILITIES:
            raise InputError(
                f"{frame.height:,} rows × {len(self.actions):,} items is over the limit of "
                f"{MOST_PROBABILITIES:,} probabilities; use act, which needs no such array"
            )
        slots, out = self.slots_of(frame), np.zeros((frame.height, len(self.actions)))
        for rows, lists in self.lists(frame):
            out[rows] = self._dense(lists, slots[rows])
        return out

    def decide(
        self, context: Fields | None = None, allowed: object = None, *, k: int | None = None
    ) -> Any:
        """Draw an item for one plain dict, or with `k` a list of them, in the order of the slots.

        `allowed` lists the items on offer, as ids or as dicts with an "id". A dict whose id is not
        in the catalogue is scored by its other fields, as by `with_items`.
        """
        if (widened := self._with_offered(allowed)) is not None:
            return widened.decide(context, allowed, k=k)
        places, lists = self._list(
            context, allowed, 1 if k is None else check_count("k", k, least=1)
        )
        (items,), (chances,) = lists.draw(np.array([fresh_uniform()]))
        choices = [
            Choice(item if places is None else places.index(item), self.actions[item], chance)
            for item, chance in zip(items.tolist(), chances.tolist(), strict=True)
            if item >= 0
        ]
        return choices[0] if k is None else choices

    def decision_probability(
        self, context: Fields | None, action: Label | list[Label], allowed: object = None
    ) -> float | list[float]:
        if (widened := self._with_offered(allowed)) is not None:
            return widened.decision_probability(context, action, allowed)
        asked = action if isinstance(action, list | tuple) else [action]
        places, lists = self._list(context, allowed, max(len(asked), 1))
        items = [self._places.get(label_text(item), -1) for item in asked[: lists.lengths[0]]]
        chances = np.zeros(len(asked))
        chances[: len(items)] = lists.probabilities(np.array([items], int))[0]
        chances[: len(items)] *= [i >= 0 and (places is None or i in places) for i in items]
        return chances.tolist() if asked is action else float(chances[0])

    def offer_in(self, context: Fields) -> list[Label] | None:
        if (offer := self._listed_offer(context)) is None:
            return None
        return [self.actions[item] for item in dict.fromkeys(self._offered(offer)) if item >= 0]

    def lists(self, frame: pl.DataFrame) -> Iterator[tuple[slice, Lists | MixedLists]]:
        """Some of the rows at a time, with their lists before any exploration."""
        table, name = Table(frame), self._offer_column(frame)
        offers = name and read_offers(table, table.find(name, "It lists the offers"), self._ids)
        states = state_frame(table, *self.state_types)
        for first in range(0, frame.height, _CHUNK):
            rows, seen = slice(first, first + _CHUNK), self._seen(states.slice(first, _CHUNK))
            yield rows, self._lists(*seen, offers.take(rows) if offers else None, self.ranks)

    def slots_of(self, frame: pl.DataFrame) -> np.ndarray:
        """The place of each row's slot, or 0 if the table has no column of slots."""
        if not self.slots or not (found := matching(self.roles["slot"], frame.columns)):
            return np.zeros(frame.height, int)
        distinct = frame[found[0]].unique()
        places = frame[found[0]].replace_strict(distinct, find_labels(distinct, self.slots))
        problem = f"{{}} is none of the policy's slots {list(self.slots)}; leave out such rows"
        Table(frame).refuse(found[0], places < 0, problem)
        return places.to_numpy()

    @property
    def _needed_offers(self) -> str | None:
        return self.roles.get("allowed")

    @serial_blas()
    def _decided(
        self, written: pl.DataFrame, read: pl.DataFrame, uniforms: np.ndarray
    ) -> pl.DataFrame:
        if self.slots and (found := matching(self.roles["slot"], written.columns)):
            raise InputError(
                f"the table has a column {found[0]!r}, which act writes; give one row for each "
                "request, without it"
            )
        nothing = np.zeros((0, len(self.ranks)), int)
        parts = [(nothing, nothing), *(lists.draw(uniforms[r]) for r, lists in self.lists(read))]
        items, chances = map(np.concatenate, zip(*parts, strict=True))
        rows, slots = np.nonzero(items >= 0)
        if self.slots:
            written = written[rows] if written.width else pl.DataFrame(height=len(rows))
            written = written.with_columns(pl.Series(self.roles["slot"], self.slots).gather(slots))
        return with_decisions(
            written, self._ids.gather(items[rows, slots]), chances[rows, slots] * 1.0
        )

    def _of_frame(self, frame: pl.DataFrame, allowed: np.ndarray | None) -> np.ndarray:
        return self.probabilities(frame)

    def _of_cells(
        self, numbers: list[list[float]], labels: list[list[str | None]], allowed: np.ndarray | None
    ) -> Preferences:
        codes = np.arange(len(numbers))
        offers = None if allowed is None else Offers(codes, sparse.csr_array(allowed))
        lists = self._lists(*self._seen_in_cells(numbers, labels), offers, self.ranks)
        chances = self._dense(lists, 0 * codes)
        return Preferences(chances, chances)

    def _with_offered(self, allowed: object) -> "ItemPolicy | None":
        """A policy of just the items on offer, if the offer describes any that this one lacks."""
        if not isinstance(allowed, list | tuple):
            return None
        old, new = {}, {}
        for id, item in zip(records.offered_ids(allowed), allowed, strict=True):
            if (text := records.label("allowed", id)) in self._places:
                old[text] = self._places[text]
            elif text is not None and id is not item:
                new[text] = item
        if not new:
            return None
        columns, kept = self.known.features.columns, list(old.values())
        cells = [records.state(records.with_plain_cells(item), *columns) for item in new.values()]
        items = self.known.describe_cells(list(new), [c[0] for c in cells], [c[1] for c in cells])
        return replace(
            self,
            actions=(*(self.actions[k] for k in kept), *(item["id"] for item in new.values())),
            vectors=np.concatenate([self.vectors[kept], items.vectors]),
            biases=np.concatenate([self.biases[kept], items.biases(self.weights)]),
            groups=np.concatenate([self.groups[kept], items.groups]),
        )

    def _list(
        self, context: Fields | None, allowed: object, k: int
    ) -> tuple[list[int] | None, Lists | MixedLists]:
        """For one dict: the places of its offer's items, and its list of at most `k`."""
        context, k = self._checked(context), min(k, len(self.actions))
        allowed = self._listed_offer(context) if allowed is None else allowed
        places = None if allowed is None else self._offered(allowed)
        offers = None if places is None else Offers.single(places, len(self.actions))
        ranks = np.append(self.ranks, np.arange(len(self.ranks), k))[:k]
        numbers, labels = self._read(context)
        return places, self._lists(*self._seen_in_cells([numbers], [labels]), offers, ranks)

    def _lists(
        self, values: np.ndarray, design: Design, offers: Offers | None, ranks: np.ndarray
    ) -> Lists | MixedLists:
        logged = self.behaviour(values, design, self._scored[0].on_offer(offers, len(design)) > 0)
        tried, queries = tried_groups(logged, self.floors), self.weights.queries(design)
        parts = queries, tried, offers, ranks, self.exploration
        return mixed_lists(self._scored, self.charges.shares, *parts)

    def _dense(self, lists: Lists | MixedLists, slots: np.ndarray) -> np.ndarray:
        items, chances, spread = lists.chances(slots)
        out = (spread / lists.pool.clip(1))[:, self.groups]
        if lists.offers is not None:
            out *= lists.offers.sets[lists.offers.codes].toarray()
        np.add.at(out, (np.arange(len(out))[:, None], items), chances)
        return out

    def _offered(self, allowed: object) -> list[int]:
        """For each entry of an offer, the place of its item, or −1."""
        if isinstance(allowed, str):
            allowed = [allowed] if allowed in self._places else offered_items(allowed, ())
        if not isinstance(allowed, Iterable) or isinstance(allowed, Mapping):
            raise InputError(f"allowed is {allowed!r:.80}; give a list of items")
        ids = records.offered_ids(allowed)
        places = [self._places.get(records.label("allowed", item), -1) for item in ids]
        if max(places, default=-1) < 0:
            raise InputError(
                f"allowed is {ids!r:.80}, which has none of the policy's items; list those that "
                "can be shown, and give a new one as a dict of its id and features"
            )
        return places

    @cached_property
    def _scored(self) -> list[ScoredItems]:
        """At each of the prices."""
        items = ScoredItems(self.vectors, self.biases, self.groups, self.known.count, self.probes)
        return [items.charged(own, self.charges.is_binary) for own in self.item_charges]

    @cached_property
    def _ids(self) -> pl.Series:
        return pl.Series(self.actions)

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {label_text(item): place for place, item in enumerate(self.actions)}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        features, count, axes = self.view.features, self.known.count, len(self.known.axis_groups)
        shape = len(features.layout.groups), features.block_widths
        self.behaviour.logits.check_fits(*shape, count)
        self.behaviour.gaps.check_fits(len(self.state), count)
        Blend(self.weights.queries).check_fits(*shape, axes)
        expect(self.vectors.shape[1] == axes, "the items' vectors")
        expect(len(self.item_charges) == len(self.charges.prices), "the items' charges")
        expect(len(self.floors) == count and self.groups.max() < count, "the groups")
        expect(len(self.weights.own) == len(self.known.ids), "the items' effects")
        expect(len(self.weights.words) == len(self.known.features.words), "the words' effects")
        expect(len(set(self.ranks.tolist())) == max(len(self.slots), 1), "the slots")
        expect({"action", *["slot"] * bool(self.slots)} <= set(self.roles), "the columns")

"""Encodes a bandit's offers, calls the kernels of its model, and does what they ask of Python."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from regretless.bandits.engine import rounds
from regretless.bandits.engine.changes import watch
from regretless.bandits.engine.exploration import chance_in_slot, draw_list, order_nan_last
from regretless.bandits.engine.model import CHOOSE, LOOK, RANK, Model
from regretless.bandits.engine.rounds import DONE, RETRY, compiled
from regretless.bandits.offers.arms import Name
from regretless.bandits.offers.catalogue import Catalogue
from regretless.bandits.offers.encoding import CONTEXT, FEATURES, Encoding, centres_of
from regretless.bandits.offers.limits import LARGEST, check_bytes
from regretless.bandits.offers.matrices import (
    NO_IDS,
    Matrix,
    Row,
    blank,
    check_values,
    copied_row,
    stacked,
)
from regretless.bandits.offers.places import Places, dense_rows
from regretless.core.choice import Choice
from regretless.core.schema import COUNT, Array, ListOf, Maybe, Number, Record, State, expect
from regretless.core.storage import Stored, stored
from regretless.rows import Csr, Dense
from regretless.rows.picking import picked

EARLY = 32  # rewards, from whose rows the columns' centres are taken
_SAMPLED_ITEMS = 256  # and rows of a catalogue, likewise
_ONE_PLACE = np.arange(2)

# The four parts of an `Offer` in the storage that `Runner.stored` gives, not yet encoded; its size;
# and its places' names. Its context is a copy, which its choices keep.
CheckedOffer = tuple[
    tuple[Matrix, np.ndarray, Row, np.ndarray], int, list[Name] | np.ndarray | None
]


class Observation(NamedTuple):
    """One reward, with the rows of the choice that earned it."""

    row: Row
    context: Row
    slot: int
    reward: float
    note: int


_SPARSE_ROW = tuple[Array(np.uint32, None), Array(float, None, least=-LARGEST, most=LARGEST)]  # type: ignore[misc,valid-type]
_OBSERVATION = Record(
    {
        "row": _SPARSE_ROW,
        "context": _SPARSE_ROW,
        "slot": COUNT,
        "reward": Number(float, -LARGEST, LARGEST),
        "note": Number(int, 0, 1),
    },
    Observation,
)


@stored("bandits.Runner")
class Runner(Stored):
    """A model with the encoding of its input. It takes `dense` rows only if they need none.

    Columns such as an age must be centred before they are multiplied, or learned from one by one.
    So such a model keeps its `early` rewards, finds the centres from them, and learns them again.
    """

    _SCHEMA = {
        "encoding": Encoding,
        "model": Model,
        "places": list[Places],
        "early": Maybe(ListOf(_OBSERVATION)),
    }

    def __init__(self, encoding: Encoding, model: Model) -> None:
        self.encoding, self.model = encoding, model
        self.places = [Places(), Places()] if model.grows else []
        wants_centres = model.state["adaptive"] and (encoding.products or not model.dense)
        self.early: list[Observation] | None = [] if wants_centres else None

    def start(self, catalogue: Catalogue | None) -> None:
        """Make ready to run, after `__init__` or loading."""
        encoding, model = self.encoding, self.model
        by_row = encoding.keeps_rows_apart and not model.grows
        self.catalogue, model.awaits_centres[0] = catalogue, self.early is not None
        self.items: Catalogue | None = None  # the catalogue, encoded once, if the model takes it so
        if catalogue is not None and by_row and not model.dense:
            self.items = catalogue
            if encoding.centres[FEATURES] is not None:
                self.items = Catalogue(encoding.centred(FEATURES, catalogue.rows))
                self.items.live &= catalogue.live[: len(self.items.live)]
            model.catalogue_changed(self.items)
        self.dense = model.dense and by_row and catalogue is None
        self.is_plain = by_row and self.dense == model.dense and encoding.centres == (None, None)
        self.takes_contexts = by_row and not model.dense and not encoding.widths[FEATURES]  # only
        self.form = (*encoding.widths, self.dense, *encoding.widths, encoding.arms)
        self.no_row = copied_row(blank(1, self.dense), 0)

    def catalogue_changed(self, added: Csr | None = None, removed: np.ndarray = NO_IDS) -> None:
        if self.items is not None:
            if self.items is not self.catalogue and added is not None:
                self.items.add(self.encoding.centred(FEATURES, added))
            elif self.items is not self.catalogue:
                self.items.remove(removed)
            self.model.catalogue_changed(self.items)

    def stored(self, rows: Matrix, name: str) -> Matrix:
        """A matrix in the storage that this runner takes. Dense values are left to the kernel."""
        if isinstance(rows, np.ndarray) == self.dense:
            return rows
        if self.dense:
            return dense_rows(rows, rows.shape[1])
        check_values(rows, name)
        return picked(Dense(rows), np.arange(len(rows)))

    def item(self, number: int) -> Row:
        """A row of the catalogue. Its entries are never written again, so it needs no copy."""
        data, columns, ends, _ = self.catalogue.rows  # type: ignore[union-attr]
        entries = slice(ends.item(number), ends.item(number + 1))
        return columns[entries], data[entries]

    def choose(self, offer: CheckedOffer) -> Choice:
        return self._choice(offer, *self._scored(offer, CHOOSE))

    def rank(self, offer: CheckedOffer, k: int) -> list[Choice]:
        note, sheet = self._scored(offer, RANK)[3], self.model.sheet
        order, chances = np.arange(offer[1]), np.empty(min(k, offer[1]))
        draw_list(sheet.state, sheet.scores, order, chances)
        origin = float(self.model.state["origin"])
        return [
            self._choice(offer, place, chance, sheet.means.item(place) + origin, note)
            for place, chance in zip(order[:k].tolist(), chances.tolist(), strict=True)
        ]

    def chances_in_slots(self, offer: CheckedOffer, places: list[int]) -> list[float]:
        """The chance that `rank` would put each of these places in its slot. −1 is no place."""
        self._scored(offer, RANK)
        scores, count = self.model.sheet.scores, offer[1]
        exploration = self.model.state["exploration"]
        order_nan_last(scores, count)
        return [
            chance_in_slot(scores, count, exploration, place, slot)
            if place >= 0 and slot < count
            else 0.0
            for slot, place in enumerate(places)
        ]

    def look(self, offer: CheckedOffer) -> tuple[np.ndarray, np.ndarray]:
        """Each place's probability and estimate."""
        self._scored(offer, LOOK)
        sheet, count = self.model.sheet, offer[1]
        return sheet.chances[:count].copy(), sheet.means[:count] + self.model.state["origin"]

    def learn(self, row: Row, context: Row, slot: int, reward: float, note: int) -> None:
        model, z, x = self.model, row, context
        if self.takes_contexts:
            x = self.encoding.centred_context(x)
        elif not self.is_plain:
            z, x = map(only_row, self.encoded(_matrix(z), _matrix(x), _ONE_PLACE))
        if status := self._learn(model.arrays, model.record, z, x, slot, reward, note):
            if status == RETRY:
                self.prepare(_matrix(z), _matrix(x))
                status = self._learn(model.arrays, model.record, z, x, slot, reward, note)
                assert status != RETRY
            if status != DONE and model.state["detects"]:
                watch(model.detector, model.record, reward)
            if model.state["learned"] >= model.state["due"]:
                model.maintain()
        if self.early is not None:
            self.early.append(Observation(row, context, slot, reward, note))
            if len(self.early) >= EARLY:
                self.settle()

    def settle(self) -> None:
        """Fix the centres by the early rewards, if there are any, and learn those again."""
        if not (early := self.early):
            return
        self.early, self.model.awaits_centres[0] = None, False
        rows, catalogue = [each.row for each in early], self.catalogue
        if catalogue is not None:
            numbers = catalogue.numbers[:: len(catalogue.numbers) // _SAMPLED_ITEMS + 1]
            rows = list(map(self.item, numbers))
        self.encoding.centres = centres_of(rows), centres_of([each.context for each in early])
        if self.encoding.centres != (None, None):
            self.model = self.model.untrained()
            self.model.maintain()
            self.start(catalogue)
            for observation in early:
                self.learn(*observation)

    def mean_context(self) -> np.ndarray:
        """What stands for a context's missing values: their means where those are known, or 0."""
        mean = self.model.mean_context() if self.is_plain else None
        return self.encoding.centre_row(CONTEXT) if mean is None else mean

    def teach(self, offer: CheckedOffer, rewards: list[float]) -> None:
        """Learn a reward for each place of an offer whose values are checked."""
        for place, reward in enumerate(rewards):
            _, row, context, note = self._choice(offer, place, 1.0, 0.0, 1)._evidence
            self.learn(
                row, context, offer[0][3].item(place) if self.encoding.arms else 0, reward, note
            )

    def weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `Model.weights`, on the user's columns."""
        shared, own, intercepts = self.model.weights()
        if self.places:
            features, context, _ = self.encoding.layout
            check_bytes(8 * (features + len(own) * context), "these weights", "use `estimates`")
            shared = self.places[FEATURES].by_column(shared, features)
            own = self.places[CONTEXT].by_column(own, context)
        return self.encoding.uncentred(shared, own, intercepts)

    def encoded(self, features: Csr, contexts: Csr, starts: np.ndarray) -> tuple[Matrix, Matrix]:
        """Some rounds as the model takes them; see `Encoding.encode`."""
        z, x = self.encoding.encode(features, contexts, starts)
        if not self.model.dense:
            return z, x
        (z_width, x_width, _), (z_places, x_places) = self.model.layout, self.places or (None, None)
        check_bytes(8 * z.shape[0] * z_width, "this offer", "use FastLinUCB")
        dense = dense_rows(z, z_width, z_places), dense_rows(x, x_width, x_places)
        if z_places is None or x_places is None or (dense[0] is not None and dense[1] is not None):
            return dense
        z_new, x_new = z_places.unplaced(z), x_places.unplaced(x)
        self.model.grow(z_places.width_with(z_new), x_places.width_with(x_new))
        z_places.add(z_new)
        x_places.add(x_new)
        return self.encoded(features, contexts, starts)

    def prepare(self, features: Matrix, contexts: Matrix, places: int = 0) -> None:
        """Answer a kernel's RETRY on these encoded rows."""
        model = self.model
        if model.state["learned"] >= model.state["due"]:
            model.maintain()
        if places > len(model.sheet.means):
            model.make_room(places)
        model.prepare(features, contexts)

    def _scored(self, offer: CheckedOffer, purpose: int) -> tuple[int, float, float, int]:
        model, ((features, rows, context, slots), count, _) = self.model, offer
        if self.items is not None:
            features = self.items.rows
        elif not self.is_plain:
            features, rows = picked(features, rows) if len(rows) else features, NO_IDS
            features, contexts = self.encoded(features, stacked(context), np.array([0, count]))
            context = only_row(contexts)
        encoded = features, rows, context, slots
        result = self.decide(model.arrays, model.sheet, encoded, count, purpose)
        if result[0] < 0:
            if self.dense:
                check_values(features, "features")
                check_values(context[None], "context")
            elif self.catalogue is not None:
                self.catalogue.checked(rows)
            self.prepare(features, _matrix(context), count)
            result = self.decide(model.arrays, model.sheet, encoded, count, purpose)
            assert result[0] >= 0
        return result

    def _choice(
        self, offer: CheckedOffer, place: int, chance: float, mean: float, note: int
    ) -> Choice:
        (features, rows, context, _), _, names = offer
        if names is rows:
            arm = rows.item(place)
            row = self.item(arm)
        else:
            arm = place if names is None else names[place]
            row = copied_row(features, place) if self.form[0] else self.no_row
        return Choice(place, arm, chance, mean, (self.form, row, context, note))

    @cached_property
    def decide(self) -> Callable[..., tuple[int, float, float, int]]:
        return compiled(rounds.decide, self.model)

    @cached_property
    def _learn(self) -> Callable[..., int]:
        return compiled(rounds.learn, self.model)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        model, layout = self.model, self.encoding.layout
        expect(model.layout.arms or not model.layout.context, "the model")
        expect(len(self.places) == 2 * model.grows, "the places")
        for places, width in zip(self.places, model.layout, strict=False):
            expect(places.width_with(NO_IDS) <= width, "the places")
        expect(
            model.layout.arms == layout.arms if model.grows else model.layout == layout, "the model"
        )
        for early in self.early or ():
            is_sparse = self.encoding.products or not model.dense
            expect(is_sparse and early.slot < max(model.slots, 1), "an early reward")
            for (columns, values), width in zip(
                (early.row, early.context), self.encoding.widths, strict=True
            ):
                expect(len(columns) == len(values) and (columns < width).all(), "an early reward")


def _matrix(row: Row) -> Matrix:
    return row[None] if isinstance(row, np.ndarray) else stacked(row)


def only_row(rows: Matrix) -> Row:
    """The row of a matrix that has one, and whose arrays hold no more."""
    return rows[0] if isinstance(rows, np.ndarray) else (rows.indices, rows.data)

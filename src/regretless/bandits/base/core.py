"""The state of a bandit: its options, arms, catalogue and model, and the checks of its offers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretless.bandits.base.learner import BanditLearner
from regretless.bandits.engine.model import Model, Settings
from regretless.bandits.engine.playing import play
from regretless.bandits.engine.rounds import CHANCES, TAUGHT, TRACE, Task
from regretless.bandits.engine.runner import CheckedOffer, Runner, only_row
from regretless.bandits.offers.arms import Arms, ArmsLike, Name, checked_names
from regretless.bandits.offers.batches import RoundBatch, batch_of_arrays
from regretless.bandits.offers.catalogue import Catalogue, item_rows
from regretless.bandits.offers.encoding import CONTEXT, FEATURES, Encoding, ModelColumns
from regretless.bandits.offers.fields import Fields, named_rows
from regretless.bandits.offers.known_items import KnownItems
from regretless.bandits.offers.limits import LARGEST
from regretless.bandits.offers.matrices import (
    NO_IDS,
    Matrix,
    Names,
    Table,
    blank,
    by_name,
    check_values,
    copied_row,
    matrix,
    single_row,
)
from regretless.bandits.offers.provenance import LearnedRounds, hash_names, hash_rows, round_keys
from regretless.core.checks import check_choice, check_fraction, check_number, optional
from regretless.core.errors import InputError
from regretless.core.schema import COUNT, Field, ListOf, Maybe, State, expect
from regretless.features.records import Record
from regretless.rows.column_names import column_names
from regretless.rows.hashing import WIDTH

EXPLORATION = 0.002
_HASHED_AT_ONCE = 1024  # stored decisions


class DictRounds(NamedTuple):
    """Rounds that came as dicts: a context for each, and one offer for them all."""

    features: Matrix  # None if the model takes none
    rows: np.ndarray  # of the catalogue; empty without one
    contexts: Matrix
    slots: np.ndarray  # of named arms; empty without names
    names: list[Name] | np.ndarray


class BanditCore(BanditLearner):
    """The model is built at the first offer, when the widths are known.

    The methods of this class expect the lock to be held.
    """

    _OPTIONS = {
        "exploration": check_fraction,
        "half_life": optional(partial(check_number, least=1, most=LARGEST)),
        "changes": optional(partial(check_choice, choices=("detect",))),
    }
    _SCHEMA = {
        "arms": Field("_arms", Maybe(Arms)),
        "catalogue": Field("_catalogue", Maybe(Catalogue)),
        "columns": Field("_columns", ListOf(Maybe(tuple[str, ...]), 2, tuple)),
        "fields": Field("_fields", Fields),
        "takes_new_arms": Field("_takes_new_arms", bool),
        "runner": Field("_runner", Maybe(Runner)),
        "learned_rounds": Field("_remembered", LearnedRounds),
        "orphans": Field("orphans_", COUNT),
    }
    _LIVE_OPTIONS: ClassVar[tuple[str, ...]] = ("exploration",)
    _unhashed: list[tuple[Record, Name, float]]  # contexts, actions and rewards

    def __init__(
        self,
        *,
        arms: ArmsLike | None = None,
        catalogue: Table = None,
        exploration: float = EXPLORATION,
        half_life: float | None = None,
        changes: str | None = None,
        seed: int | None = None,
    ) -> None:
        self.exploration, self.half_life, self.changes = exploration, half_life, changes
        self.seed, self.orphans_ = seed, 0
        if arms is not None and catalogue is not None:
            raise InputError(
                "a catalogue's rows are its arms; give `arms` or `catalogue`, not both"
            )
        self._catalogue = (
            None if catalogue is None else Catalogue(item_rows(catalogue, "catalogue"))
        )
        self._columns: tuple[Names, Names] = column_names(catalogue), None  # of the first frames
        self._arms = None if arms is None else Arms()
        self._runner: Runner | None = None
        self._fields, self._remembered = Fields(), LearnedRounds()
        self._takes_new_arms = False  # whether `decide` adds the names that it does not know
        if arms is not None:
            self._add_arms(checked_names(arms))

    def _new_model(
        self, layout: ModelColumns, settings: Settings, slots: int, sparse: bool
    ) -> Model:
        """Make the method's model, for `slots` named arms and rows that first came `sparse`."""
        raise NotImplementedError

    def _new_encoding(self, widths: tuple[int, int], named: bool) -> Encoding:
        return Encoding(widths, [None, None], named, interactions=False, main_effects=False)

    def _settings(self) -> Settings:
        return Settings(None, self.half_life, self._key)

    def _uses_features(self, named: bool) -> bool:
        """Whether the model looks at features and contexts, given whether arms have names."""
        return True

    @property
    def _state(self) -> np.void | None:  # type: ignore[override]
        runner = getattr(self, "_runner", None)
        return None if runner is None else runner.model.state

    def _apply_option(self, name: str) -> None:
        if name not in self._LIVE_OPTIONS:
            super()._apply_option(name)
        with self._lock:
            if self._state is not None:
                self._configure(self._state)

    def _configure(self, state: np.void) -> None:
        """Tell the kernels of the options."""
        state["seed"], state["exploration"], state["alpha"] = self._key, self.exploration, -1
        state["detects"] = self.changes == "detect"

    def _restore(self, state: State) -> None:
        super()._restore(state)
        arms, catalogue, runner = self._arms, self._catalogue, self._runner
        expect(arms is None or catalogue is None, "the catalogue")
        if (items := self._fields.known_items) is not None:
            expect(self._feature_width == items.matrix.shape[1], "the items")
        if runner is not None:
            widths = runner.encoding.widths
            expect(runner.encoding.arms == (arms is not None), "the arms")
            expect(arms is None or arms.room_with([]) == runner.model.slots, "the arms")
            expect(catalogue is None or catalogue.width == widths[FEATURES], "the catalogue")
            self._configure(runner.model.state)
            runner.start(catalogue)

    def _running(self) -> Runner:
        if self._runner is None:
            raise InputError("this bandit has no model yet; let it choose or learn first")
        return self._runner

    def _named(self) -> Arms:
        if self._arms is None:
            raise InputError("this bandit has no named arms; create it with `arms=[...]`")
        return self._arms

    def _catalogued(self) -> Catalogue:
        if self._catalogue is None:
            raise InputError("this bandit has no catalogue; create it with `catalogue=items`")
        return self._catalogue

    def _add_arms(self, names: list[Name]) -> None:
        room = self._named().room_with(names)
        if self._runner is not None:
            self._runner.model.reserve(room)
        self._named().add(names)

    def _admit(
        self, widths: tuple[int, int], sparse: bool, names: list[Name] | None = None
    ) -> Runner:
        """Build the model for these widths or check that it was, and add the names that are new.

        Nothing changes unless all of that succeeds.
        """
        arms, runner = self._arms, self._runner
        if names is not None:
            arms = Arms() if arms is runner is self._catalogue is None else self._named()
        new = [] if arms is None else [name for name in names or () if name not in arms.slot_of]
        room = 0 if arms is None else arms.room_with(new)
        if self._catalogue is not None and widths[FEATURES] != self._catalogue.width:
            raise InputError(
                f"the features have {widths[FEATURES]:,} columns and the catalogue's "
                f"{self._catalogue.width:,}; build both the same way"
            )
        runner = runner or self._new_runner(widths, sparse, arms is not None, room)
        for given, known, name in zip(
            widths, runner.encoding.widths, ("features", "context"), strict=True
        ):
            if given != known:
                now, then = (f"{width:,} columns" if width else "none" for width in (given, known))
                raise InputError(
                    f"{name}: this call has {now}, and the first had {then}; keep to that"
                )
        if arms is not None:
            runner.model.reserve(room)
            arms.add(new)
        if self._runner is None:
            self._fields.hashing = "table" if sparse else None
        self._arms, self._runner = arms, runner
        return runner

    def _new_runner(self, widths: tuple[int, int], sparse: bool, named: bool, slots: int) -> Runner:
        if not named and not widths[FEATURES]:
            raise InputError(
                "nothing tells the arms apart; give `features`, a row for each arm, "
                "or create the bandit with `arms=[...]` or `catalogue=items`"
            )
        encoding = self._new_encoding(widths, named)
        model = self._new_model(encoding.layout, self._settings(), slots, sparse)
        self._configure(model.state)
        model.reserve(slots)
        model.maintain()
        runner = Runner(encoding, model)
        runner.start(self._catalogue)
        return runner

    def _catalogue_rows(self, features: Table, rows: ArrayLike | None) -> np.ndarray | None:
        """The checked `rows`, by default all; or None if the offer is not of the catalogue."""
        if self._catalogue is None and rows is None:
            return None
        catalogue = self._catalogued()
        if features is not None:
            raise InputError("this bandit's features are in its catalogue; give `rows` instead")
        return catalogue.numbers if rows is None else catalogue.checked(rows)

    def _offer(
        self, features: Table, context: Table, rows: ArrayLike | None, arms: ArmsLike | None
    ) -> CheckedOffer:
        """Check one offer, and build the model if it is the first."""
        runner = self._runner
        numbers = self._catalogue_rows(features, rows)
        feature_names, context_names = self._columns
        names: list[Name] | np.ndarray | None = numbers
        slots, count = NO_IDS, None
        if numbers is not None:
            if numbers.ndim != 1:
                raise InputError(f"rows has shape {numbers.shape}; give a list of rows")
            features, count = self._catalogued().rows, len(numbers)
        elif features is not None:
            features, feature_names = by_name(features, feature_names, "features")
            count = (features := matrix(features, "features")).shape[0]
        if arms is not None or self._arms is not None:
            known = self._named()
            names = known.names if arms is None else checked_names(arms)
            slots = known.slots if arms is None else known.find(names)
            if count not in (None, len(slots)):
                raise InputError(
                    f"features has {count:,} rows; give {len(slots):,}, one for each arm"
                )
            count = len(slots)
        if isinstance(context, Mapping):
            raise InputError("context is a dict; call `decide`, or give `choose` a row of numbers")
        if context is not None:
            context, context_names = by_name(context, context_names, "context")
            context = single_row(context, "context")
        if count == 0:
            raise InputError("the offer is empty; give at least one arm")
        if not self._uses_features(self._arms is not None):
            features = context = None
        widths, sparse = _shape_of(features, context)
        if (
            runner is None
            or widths != runner.encoding.widths
            or self._columns != (feature_names, context_names)
        ):
            check_values(features, "features")
            check_values(context, "context")
            runner = self._admit(widths, sparse)
            self._columns = feature_names, context_names
        assert count is not None
        features = (
            blank(count, runner.dense) if features is None else runner.stored(features, "features")
        )
        if context is not None:
            context = copied_row(runner.stored(context, "context"), 0)
        rows = NO_IDS if numbers is None else numbers
        return (features, rows, runner.no_row if context is None else context, slots), count, names

    def _offer_of_dicts(
        self, context: Record, ids: list[Name] | None, items: list[Record] | None
    ) -> CheckedOffer:
        """Check one offer of `decide`, and build the model if it is the first."""
        features, rows, contexts, slots, names = self._read_dicts([context], ids, items)
        runner, count = self._running(), len(names)
        features = (
            blank(count, runner.dense) if features is None else runner.stored(features, "an item")
        )
        context_row = only_row(runner.stored(contexts, "context"))
        return (features, rows, context_row, slots), count, names

    def _read_dicts(
        self, contexts: Sequence[Record], ids: list[Name] | None, items: list[Record] | None
    ) -> DictRounds:
        """Read rounds that offer `ids`, by default all actions. `items` has their dicts, if any.

        The model is built and new arms are added only once all the dicts are read.
        """
        runner, arms, catalogue = self._runner, self._arms, self._catalogue
        has_arms = bool(arms and arms.names)
        if ids is None and catalogue is None and not has_arms:
            if self._fields.known_items is None:
                raise InputError("this bandit has no actions of its own; give them as `allowed`")
            ids = self._fields.known_items.ids
        if runner is None:
            named, widths = self._first_form(items)
        else:
            named, widths = arms is not None, runner.encoding.widths
        context_rows = self._side_of_dicts(CONTEXT, contexts, widths[CONTEXT])
        features, rows, slots = None, NO_IDS, NO_IDS
        if catalogue is not None:
            rows = catalogue.numbers if ids is None else catalogue.checked(np.asarray(ids))
            if not len(rows):
                raise InputError("the catalogue is empty; add items with `add_rows`")
            features = catalogue.rows
        elif widths[FEATURES]:
            records = items or [{"id": name} for name in ids or self._named().names]
            features = self._side_of_dicts(FEATURES, records, widths[FEATURES])
        if named and ids is not None:
            if items is not None or self._takes_new_arms or not has_arms:
                self._admit(widths, True, ids)
                self._takes_new_arms |= runner is items is None
            slots = self._named().find(ids)
        elif named:
            ids, slots = self._named().names, self._named().slots
        if runner is None:
            self._admit(widths, True)
            self._fields.note_first(contexts[0])
        names = rows if catalogue is not None or ids is None else ids
        return DictRounds(features, rows, context_rows, slots, names)

    def _first_form(self, items: list[Record] | None) -> tuple[bool, tuple[int, int]]:
        """Whether a model whose first offer is of dicts has named arms, and its two widths."""
        if self._catalogue is not None:
            return False, (self._catalogue.width, WIDTH * self._uses_features(False))
        named = self._arms is not None or items is None or not self._uses_features(True)
        described = not named or any(len(item) > 1 for item in items or ())
        width = WIDTH * self._uses_features(named)
        return named, (width * described, width)

    @property
    def _feature_width(self) -> int:
        return 0 if self._runner is None else self._runner.encoding.widths[FEATURES]

    def _note_items(self, ids: Sequence[Name], features: Matrix) -> None:
        """Keep the hashed features of a table's items, if it has any and the model takes them."""
        if features is not None and self._feature_width and self._catalogue is None:
            self._fields.note_items(KnownItems(checked_names(ids), features))

    def _side_of_dicts(self, side: int, records: Sequence[Record], width: int) -> Matrix:
        """Contexts or items: hashed, or by name if the bandit was given frames."""
        fields, runner = self._fields, self._runner
        if runner is None or fields.are_hashed(width):
            return (
                fields.contexts(records, width) if side == CONTEXT else fields.items(records, width)
            )
        what, fills = ("contexts", runner.mean_context()) if side == CONTEXT else ("features", None)
        check_values(rows := named_rows(records, self._columns[side], fills, what), what)
        return rows

    @property
    def _remembered(self) -> LearnedRounds:
        """The logged rounds that were learned from, with those that still waited to be hashed."""
        if self._unhashed:
            (contexts, names, rewards), self._unhashed = zip(*self._unhashed, strict=True), []
            keys = round_keys(self._hash_dicts(contexts), hash_names(names))
            self._learned_rounds.add(keys, np.array(rewards))
        return self._learned_rounds

    @_remembered.setter
    def _remembered(self, rounds: LearnedRounds) -> None:
        self._learned_rounds = rounds
        self._unhashed = []

    def _remember(self, context: Record, ids: list[Name], rewards: list[float]) -> None:
        """Note a stored decision, as it may come back in a log."""
        known = self._fields.known_part(context)
        self._unhashed += [(known, *slot) for slot in zip(ids, rewards, strict=True)]
        if len(self._unhashed) >= _HASHED_AT_ONCE:
            self._remembered = self._remembered

    def _hash_dicts(self, contexts: Sequence[Record]) -> np.ndarray:
        """What `hash_rows` gives for these contexts in a log."""
        if (names := self._columns[CONTEXT]) is not None:
            return hash_rows(named_rows(contexts, names, np.zeros(len(names)), "contexts"))
        known = list(map(self._fields.known_part, contexts))
        return hash_rows(self._fields.contexts(known, self._learned_rounds.width or WIDTH))

    def _batch(
        self,
        shape: tuple[int, int],
        features: Table,
        contexts: Table,
        rows: np.ndarray | None,
        arms: ArmsLike | None,
    ) -> RoundBatch:
        """Check arrays for rounds × places."""
        features, feature_names = by_name(features, self._columns[FEATURES], "features")
        contexts, context_names = by_name(contexts, self._columns[CONTEXT], "contexts")
        batch = batch_of_arrays(shape, features, contexts, rows, arms)
        features = batch.features if rows is None else self._catalogued().rows
        return replace(batch, features=features, columns=(feature_names, context_names))

    def _play(self, batch: RoundBatch, task: Task) -> np.ndarray:
        """Play a batch, and return its trace if there is one to judge. New arms are added."""
        if task.mode != CHANCES:
            check_values(task.rewards, "rewards")
        traces = [np.empty(0, TRACE)]
        if len(batch):
            if not self._uses_features(batch.names is not None or self._arms is not None):
                batch = replace(batch, features=None, contexts=None)
            runner = self._admit(*_shape_of(batch.features, batch.contexts), batch.names)
            slots = NO_IDS if batch.names is None else self._named().find(batch.names)
            self._columns, task = batch.columns, task._replace(rewards=task.rewards.reshape(-1))
            traces += [
                part
                for part in play(runner, batch, slots, task)
                if task.mode not in (TAUGHT, CHANCES)
            ]
        return np.concatenate(traces)


def _shape_of(features: Matrix, contexts: Matrix) -> tuple[tuple[int, int], bool]:
    """The two widths, and whether either matrix is sparse."""
    widths = (
        0 if features is None else features.shape[1],
        0 if contexts is None else contexts.shape[1],
    )
    return widths, isinstance(features, tuple) or isinstance(contexts, tuple)

"""The state of a bandit: its options, arms, catalogue and model, and how they are saved."""

import secrets
import threading
from typing import Any, ClassVar

import numpy as np

from regretless.bandits.arms import Arms, Name, checked_names
from regretless.bandits.catalogue import Catalogue
from regretless.bandits.encoding import Encoding, blank, checked_columns
from regretless.bandits.inputs import check_values, matrix, positive, single_row
from regretless.bandits.model import NO_IDS, Model, Offer, Settings
from regretless.bandits.runner import Runner
from regretless.bandits.shortcuts import Shortcut, shortcut_for
from regretless.core.checks import check_count, check_fraction
from regretless.core.errors import InputError
from regretless.core.storage import Saveable
from regretless.rows import Csr

FLOOR = 0.002
_ONE_TURN = slice(0, 1)


class Core(Saveable):
    """The model is built at the first offer, when the widths are known. `_form` is None till then.

    Private methods expect the lock to be held.
    """

    _sees_features: ClassVar[bool] = True
    _model: Model
    _runner: Runner

    def __init__(
        self,
        *,
        arms: Any = None,
        catalogue: Any = None,
        alpha: float | None = None,
        ridge: float | None = None,
        exploration: float = FLOOR,
        half_life: float | None = None,
        changes: str | None = None,
        interactions: bool = False,
        feature_columns: Any = None,
        context_columns: Any = None,
        seed: int | None = None,
    ) -> None:
        seed = secrets.randbits(63) if seed is None else check_count("seed", seed)
        if (half_life := positive("half_life", half_life)) is not None and half_life < 1:
            raise InputError(f"half_life is {half_life}; give a number of rewards, 1 or more")
        if changes is not None and not (isinstance(changes, str) and changes == "detect"):
            raise InputError(f'changes is {changes!r}; give "detect", or for drift a half_life')
        # What `__setstate__` passes back here. A subclass keeps its own in `_method`.
        self._options: dict[str, Any] = {
            "alpha": positive("alpha", alpha, zero=True),
            "ridge": positive("ridge", ridge),
            "exploration": check_fraction("exploration", exploration),
            "half_life": half_life,
            "changes": changes,
            "interactions": bool(interactions),
            "feature_columns": checked_columns(feature_columns, "feature_columns"),
            "context_columns": checked_columns(context_columns, "context_columns"),
            "seed": seed,
        }
        self._method: dict[str, Any] = {}
        if arms is not None and catalogue is not None:
            raise InputError(
                "a catalogue's rows are its arms; give `arms` or `catalogue`, not both"
            )
        self._catalogue = None if catalogue is None else Catalogue(catalogue)
        self._arms = None if arms is None else Arms()
        self._form: tuple[int, ...] | None = None
        self._shortcut: Shortcut | None = None
        self._direct: type | None = None
        self._lock, self.orphans_ = threading.Lock(), 0
        if arms is not None:
            self._add_arms(checked_names(arms))

    def _new_model(self, encoding: Encoding, settings: Settings, slots: int) -> Model:
        raise NotImplementedError

    @property
    def arms_(self) -> list[Name]:
        """The names of the arms, in the order of an offer that leaves `arms` out."""
        return list(self._named().names)

    @property
    def rows_(self) -> np.ndarray:
        """The rows of the catalogue, in the order of an offer that leaves `rows` out."""
        with self._lock:
            return self._catalogued().numbers.copy()

    @property
    def learned_(self) -> int:
        """The number of rewards learned."""
        return 0 if self._form is None else int(self._model.state["learned"])

    @property
    def changes_(self) -> list[int]:
        """For each change that was detected, the number of rewards learned by then."""
        return [] if self._form is None else list(self._model.changes)

    @property
    def weights_(self) -> np.ndarray:
        """The weights that all arms share, on the features and then on their products."""
        return self._weights(0)

    @property
    def arm_weights_(self) -> np.ndarray:
        """Each arm's weights on the context, in the order of `arms_`."""
        return self._weights(1)

    @property
    def intercept_(self) -> Any:
        """One number, or with named arms one for each."""
        return self._weights(2)

    def _weights(self, part: int) -> Any:
        with self._lock:
            if self._form is None:
                raise InputError("this bandit has no weights yet; let it choose or learn first")
            weights = self._model.weights()[part]
            return weights[0 if self._arms is None else self._arms.slots] if part else weights

    def __repr__(self) -> str:
        parts = [] if self._arms is None else [f"{len(self._arms.names):,} arms"]
        parts += [] if self._catalogue is None else [f"{len(self._catalogue):,} rows"]
        return f"<{type(self).__name__}: {', '.join([*parts, f'{self.learned_:,} rewards'])}>"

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
        if self._form is not None:
            self._model.reserve(room)
        self._named().add(names)

    def _build(self, widths: tuple[int, int], arms: Arms | None) -> None:
        """Nothing changes unless all of it succeeds."""
        options = self._options
        columns = options["feature_columns"], options["context_columns"]
        encoding = Encoding(widths, columns, arms is not None, options["interactions"])
        names = "exploration", "alpha", "ridge", "half_life", "changes"
        shared = (options[name] for name in names)
        room = 0 if arms is None else arms.room
        model = self._new_model(encoding, Settings(options["seed"] % 2**63, *shared), room)
        model.reserve(room)
        if self._catalogue is not None and encoding.is_plain:
            model.catalogue_changed(self._catalogue)
        model.maintain()
        self._model, self._runner, self._encoding, self._arms = model, Runner(model), encoding, arms
        self._widths, self._nothing = widths, blank(1, model.layout.dense)
        self._no_row = self._runner.copied_row(self._nothing, 0)
        self._no_features, self._no_context = not model.layout.features, not model.layout.context
        # Input of this type needs no encoding.
        self._direct = (np.ndarray if model.layout.dense else Csr) if encoding.is_plain else None
        self._shortcut = shortcut_for(model, self._catalogue) if encoding.is_plain else None
        self._form = (*widths, *model.layout)

    def _expect(self, widths: tuple[int, int], arms: Arms | None) -> None:
        """Build the model for these widths, or check that it was."""
        if self._form is None:
            if arms is None and not widths[0]:
                raise InputError(
                    "nothing tells the arms apart; give `features`, a row for each arm, "
                    "or create the bandit with `arms=[...]` or `catalogue=items`"
                )
            self._build(widths, arms)
        for given, known, name in zip(widths, self._widths, ("features", "context"), strict=True):
            if given != known:
                now, then = (f"{width:,} columns" if width else "none" for width in (given, known))
                raise InputError(
                    f"{name}: this call has {now}, and the first had {then}; keep to that"
                )

    def _adopt(self, form: Any) -> None:
        """A choice may be the first that a restarted bandit sees."""
        if self._form is None and form[5] == (self._arms is not None):
            before, widths = dict(vars(self)), (check_count("a width", w) for w in form[:2])
            if self._catalogue is None or self._catalogue.width == form[0]:
                self._expect((next(widths), next(widths)), self._arms)
            if form == self._form:
                return
            vars(self).update(before)
        raise InputError("this choice comes from a bandit of another kind or width; learn it there")

    def _catalogue_rows(self, features: Any, rows: Any, default: Any) -> np.ndarray | None:
        if self._catalogue is None and rows is None:
            return None
        if features is not None:
            self._catalogued()
            raise InputError("this bandit's features are in its catalogue; give `rows` instead")
        if rows is None and default is None:
            raise InputError("this bandit has a catalogue; give the `rows` that were chosen")
        return self._catalogued().numbers if rows is None else self._catalogued().checked(rows)

    def _offer(self, features: Any, context: Any, rows: Any, arms: Any) -> tuple[Offer, int, Any]:
        """Check one offer. Return it encoded, its size, and what to call its places, if anything.

        Dense values that need no encoding are left to the kernel and `_check_offer`.
        """
        names: Any = None
        slots, count, width, context_width = NO_IDS, 0, 0, 0
        wanted = self._direct if self._sees_features else None
        if rows is not None or self._catalogue is not None:
            names = rows = self._catalogue_rows(features, rows, all)
            if rows.ndim != 1:
                raise InputError(f"rows has shape {rows.shape}; give a list of rows")
            features = self._catalogued().rows
            count, width = len(rows), features.shape[1]
        elif features is not None:
            features = matrix(features, "features", wanted)
            count, width = features.shape
        if arms is not None or self._arms is not None:
            names, slots = self._arms_on_offer(arms, None if features is None else count)
            count = len(slots)
        if context is not None:
            context = single_row(context, "context", wanted)
            context_width = context.shape[1]
        if not self._sees_features:
            features, context, width, context_width = None, None, 0, 0
        if not count and (features is not None or names is not None):
            raise InputError("the offer is empty; give at least one arm")
        if self._form is None or (width, context_width) != self._widths:
            check_values(features, "features")
            check_values(context, "context")
            self._expect((width, context_width), self._arms)
        direct, dense = self._direct, self._runner.dense
        if (
            direct is not None
            and (features is None or type(features) is direct)
            and (context is None or type(context) is direct)
        ):
            features = blank(count, dense) if features is None else features
            context = self._nothing if context is None else context
            return (features, NO_IDS if rows is None else rows, context, slots), count, names
        check_values(features, "features")
        check_values(context, "context")
        places, starts = slice(0, count) if rows is None else rows, np.array([0, count])
        encoded = self._encoding.encode(features, places, context, _ONE_TURN, starts, dense)
        return (*encoded, slots), count, names

    def _arms_on_offer(self, arms: Any, count: int | None) -> tuple[list[Name], np.ndarray]:
        known = self._named()
        names = known.names if arms is None else checked_names(arms)
        slots = known.slots if arms is None else known.find(names)
        if count is not None and count != len(names):
            raise InputError(f"features has {count:,} rows; give {len(names):,}, one for each arm")
        return names, slots

    def _check_offer(self, offer: Offer) -> None:
        if self._direct is not None:
            check_values(offer[0], "features")
            check_values(offer[2], "context")

    def _snapshot(self) -> dict[str, Any]:
        return {
            "options": self._options,
            "method": self._method,
            "arms": None if self._arms is None else self._arms.snapshot(),
            "catalogue": None if self._catalogue is None else self._catalogue.snapshot(),
            "orphans": self.orphans_,
            "widths": None if self._form is None else self._widths,
            "model": None if self._form is None else self._model.snapshot(),
        }

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return self._snapshot()

    def __setstate__(self, saved: dict[str, Any]) -> None:
        Core.__init__(self, **saved["options"])
        self._method, self.orphans_ = self._checked_method(**saved["method"]), saved["orphans"]
        if saved["arms"] is not None:
            self._arms = Arms.restored(saved["arms"])
        elif saved["catalogue"] is not None:
            self._catalogue = Catalogue.restored(saved["catalogue"])
        if saved["widths"] is not None:
            features, context = (check_count("a width", width) for width in saved["widths"])
            self._build((features, context), self._arms)
            self._model.restore(saved["model"])

    def _checked_method(self, **method: Any) -> dict[str, Any]:
        """A subclass's own options."""
        return method

"""A validated log of one-step decisions, each among its own offer of arms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from regretless.core.errors import InputError
from regretless.rows.column_names import column_names
from regretless.rows.storages import as_floats
from regretless.tables.labels import Label

# What a user gives, such as a list or a frame, is an array or sparse matrix once it is checked.
Numbers: TypeAlias = Any

_LARGEST = 1e50
RAREST = 1e-12  # a propensity below this is a rounded zero


class TableFields(NamedTuple):
    """How the columns of a table were read, so that a dict with the same fields is read alike."""

    kinds: dict[str, str]  # "number", "label", or "ignored" for a column that is not state
    means: dict[str, float]  # of the numbers that were never missing
    answers: dict[str, tuple[str, str]]  # the labels for no and yes, where a column has just those


@dataclass(eq=False, repr=False, kw_only=True)
class BanditLog:
    """Round t offered the places starts[t] to starts[t + 1], of which it chose one.

    A place holds an item, which has a name, a row of `features`, or both. `offered` gives each
    place's item. Without `offered`, place p holds item p; without `starts`, every round offers
    all the items. So the simplest log is

    >>> BanditLog(rewards=[1, 0], chosen=[1, 0], propensities=[0.5, 0.5], names=["a", "b"])
    BanditLog(2 rounds, 2 arms)

    A ranked list is a round for each of its `slots`, next to each other and with one number in
    `requests`. A propensity is then that of the item in that slot. Where the action is a number,
    give `amounts` in place of `chosen` and the items, and densities for propensities.
    """

    rewards: Numbers  # higher is better
    chosen: Numbers = None  # the place within the round's offer, from 0
    propensities: Numbers = None  # the chance that it had; needed to evaluate, not to learn
    names: Sequence[Label] | None = None
    features: Numbers = None  # items × columns
    contexts: Numbers = None  # rounds × columns
    starts: Numbers = None
    offered: Numbers = None
    weights: Numbers = None  # the rounds that each one stands for, where the log was thinned
    slots: Numbers = None  # from 0
    requests: Numbers = None  # adjacent rounds with one number were decided at once
    amounts: Numbers = None
    clusters: Numbers = None  # whole numbers, equal in the rounds that share their luck
    minimize: bool = False  # whether the rewards are minus costs, to be shown as costs
    feature_names: tuple[str, ...] | None = None  # of the columns; a frame brings its own
    context_names: tuple[str, ...] | None = None
    hashing: str = "table"  # "vw" if the columns are hashes of Vowpal Wabbit's names
    fields: TableFields | None = None  # of the table whose rows the contexts are
    source: str = "the log"
    unlabelled: int = 0  # events that were left out for having no reward
    malformed: int = 0  # and those left out on request

    def __post_init__(self) -> None:
        count = np.size(self.rewards)
        self.rewards = self._checked("rewards", count, -_LARGEST, _LARGEST)
        if self.propensities is not None:
            least, most = (RAREST, 1) if self.amounts is None else (1 / _LARGEST, _LARGEST)
            self.propensities = self._checked("propensities", count, least, most)
        if self.weights is not None:
            self.weights = self._checked("weights", count, RAREST, 1 / RAREST)
        if self.clusters is not None:
            self.clusters = self._checked("clusters", count, -(2**63), 2**63 - 1, whole=True)
        self.feature_names = column_names(self.features) or self.feature_names
        self.context_names = column_names(self.contexts) or self.context_names
        self.features, self.contexts = self._matrix("features"), self._matrix("contexts")
        if self.contexts is not None and self.contexts.shape[0] != count:
            raise InputError(f"{self.source}: contexts needs {count:,} rows, one for each reward")
        if self.requests is not None:
            self.requests = self._checked("requests", count, 0, 2**62, whole=True)
        if self.amounts is not None:
            self.amounts = self._checked("amounts", count, -_LARGEST, _LARGEST)
            return
        self._check_offers(count)
        if self.slots is not None:
            self._check_lists(count)

    def _check_offers(self, count: int) -> None:
        if self.chosen is None:
            raise InputError(f"{self.source}: give the places that were `chosen`, or `amounts`")
        if self.names is None and self.features is None:
            raise InputError(f"{self.source}: give the arms' `names`, their `features`, or both")
        if self.features is not None and self.features.shape[0] != self.items:
            raise InputError(
                f"{self.source}: features needs {self.items:,} rows, one for each name"
            )
        if self.starts is not None:
            places = self.items if self.offered is None else np.size(self.offered)
            self.starts = self._checked("starts", count + 1, 0, places, whole=True)
            if self.starts[0] or self.starts[-1] != places or (np.diff(self.starts) < 1).any():
                raise InputError(
                    f"{self.source}: starts must rise from 0 to {places:,}, the places"
                )
            if self.offered is not None:
                self.offered = self._checked("offered", places, 0, self.items - 1, whole=True)
        elif self.offered is not None:
            raise InputError(f"{self.source}: `offered` needs `starts`, to tell its rounds apart")
        self.chosen = self._checked("chosen", count, 0, self.sizes - 1, whole=True)

    def _check_lists(self, count: int) -> None:
        if self.requests is None:
            raise InputError(f"{self.source}: a log of lists needs both `slots` and `requests`")
        self.slots = self._checked("slots", count, 0, self.sizes - 1, whole=True)
        lists = np.cumsum(self.opens)
        items = self.chosen_items
        for what, values in (("slot", self.slots), ("item", items)):
            order = np.lexsort((values, lists))
            if (again := (np.diff(lists[order]) == 0) & (np.diff(values[order]) == 0)).any():
                raise InputError(
                    f"{self.source}, row {order[1:][again].min()}: its {what} is already in its "
                    "list; give each list its own request"
                )

    @property
    def chosen_items(self) -> np.ndarray:
        """The item that was chosen in each round."""
        places = self.chosen if self.starts is None else self.starts[:-1] + self.chosen
        return places if self.offered is None else self.offered[places]

    @property
    def first_rounds(self) -> np.ndarray:
        """For each round, the first of its request."""
        return np.maximum.accumulate(np.arange(len(self)) * self.opens)

    @property
    def opens(self) -> np.ndarray:
        """Whether each round is the first of its request."""
        if self.requests is None:
            return np.ones(len(self), np.bool_)
        return np.diff(self.requests, prepend=-1) != 0

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def items(self) -> int:
        return self.features.shape[0] if self.names is None else len(self.names)

    @property
    def sizes(self) -> np.ndarray:
        """The number of arms on offer in each round."""
        return np.full(len(self), self.items) if self.starts is None else np.diff(self.starts)

    def __repr__(self) -> str:
        if self.amounts is not None:
            return f"BanditLog({len(self):,} rounds, with amounts)"
        sizes = sorted({self.sizes.min(), self.sizes.max()}) if len(self) else [0]
        return f"BanditLog({len(self):,} rounds, {' to '.join(map(str, sizes))} arms)"

    def _checked(
        self, name: str, count: int, low: float, high: Numbers, whole: bool = False
    ) -> np.ndarray:
        values = getattr(self, name)
        if getattr(values, "dtype", None) != np.int64:
            values = as_floats(values, name)
        if values.shape != (count,):
            raise InputError(
                f"{self.source}: {name} has shape {values.shape}; give {count:,} values"
            )
        sound = (low <= values) & (values <= high)
        if whole and values.dtype != np.int64:
            sound &= values == np.floor(values)
        if not sound.all():
            row = int(sound.argmin())
            raise InputError(
                f"{self.source}: {name}[{row}] is {values[row]:g}; give a {'whole ' * whole}number "
                f"from {low:g} to {np.broadcast_to(high, count)[row]:g}"
            )
        return np.asarray(values, np.int64 if whole else np.float64, order="C")

    def _matrix(self, name: str) -> Numbers:
        rows = getattr(self, name)
        if rows is None:
            return None
        rows = rows if sparse.issparse(rows) else as_floats(rows, name)
        if rows.ndim != 2:
            raise InputError(f"{self.source}: {name} has shape {rows.shape}; give a matrix")
        return rows


def joined(parts: list[BanditLog], source: str) -> BanditLog:
    """The parts that one reader made, as one log."""
    first = parts[0]

    def end_to_end(name: str) -> Numbers:
        pieces = [getattr(part, name) for part in parts]
        if pieces[0] is None or len(parts) == 1:
            return pieces[0]
        return (
            sparse.vstack(pieces, format="csr")
            if sparse.issparse(pieces[0])
            else np.concatenate(pieces)
        )

    by_round = ("rewards", "chosen", "amounts", "slots", "propensities", "contexts")
    log = {name: end_to_end(name) for name in by_round}
    log["hashing"] = first.hashing
    if first.requests is not None:
        log["requests"] = np.cumsum(np.concatenate([part.opens for part in parts])) - 1
    if any(part.weights is not None for part in parts):
        ones = (np.ones(len(part)) if part.weights is None else part.weights for part in parts)
        log["weights"] = np.concatenate(list(ones))
    log |= {
        name: sum(getattr(part, name) for part in parts) for name in ("unlabelled", "malformed")
    }
    if all(part.starts is None for part in parts):
        return BanditLog(**log, names=first.names, source=source)
    log["starts"] = np.append(0, np.cumsum(np.concatenate([part.sizes for part in parts])))
    if first.names is not None:
        log["names"] = [name for part in parts for name in part.names or ()]
    if first.names is not None or first.offered is not None:
        shifts = np.cumsum([0, *(part.items for part in parts)])
        lists = (
            np.tile(np.arange(part.items), len(part)) if part.offered is None else part.offered
            for part in parts
        )
        log["offered"] = np.concatenate(
            [items + shift for items, shift in zip(lists, shifts, strict=False)]
        )
    return BanditLog(**log, features=end_to_end("features"), source=source)

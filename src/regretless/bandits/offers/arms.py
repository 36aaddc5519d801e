"""Named arms, which come and go, and the slot of the model that each one holds."""

import math
from collections.abc import Iterable
from numbers import Integral

import numpy as np

from regretless.bandits.offers.limits import MOST_ARMS
from regretless.bandits.offers.matrices import Matrix
from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.core.schema import State, expect
from regretless.core.storage import Stored, stored
from regretless.rows import Dense, Rows
from regretless.rows.ops import fingerprint

Name = str | int | float
ArmsLike = Iterable[Name] | int  # names, or a count that stands for 0, 1, 2, …


def checked_names(arms: object) -> list[Name]:
    if isinstance(arms, Integral) and 0 <= int(arms) <= MOST_ARMS:
        return list(range(int(arms)))
    if isinstance(arms, str | bytes) or not isinstance(arms, Iterable):
        raise InputError(f"arms is {arms!r:.80}; give a list of names, or a count to {MOST_ARMS:,}")
    names = [name.item() if isinstance(name, np.generic) else name for name in arms]
    for name in names:
        if not (isinstance(name, (str, int)) or (isinstance(name, float) and math.isfinite(name))):
            raise InputError(f"arm {name!r:.80} cannot be saved; name arms by text or numbers")
    return names


def names_by_hash(features: Matrix) -> list[Name]:
    """Name arms that have no names by a hash of their checked features."""
    rows = Dense(features) if isinstance(features, np.ndarray) else features
    return _fingerprints(rows, features.shape[0]).tolist()


@kernel
def _fingerprints(rows: Rows, count: int) -> np.ndarray:
    prints = np.empty(count, np.int64)
    for i in range(count):
        prints[i] = fingerprint(rows, i)
    return prints


@stored("bandits.Arms")
class Arms(Stored):
    """`names` and `slots` are in the order in which the arms were added."""

    _SCHEMA = {"slot_of": dict[str | int | float, int], "free": list[int]}

    names: list[Name]
    slots: np.ndarray

    def __init__(self) -> None:
        self.slot_of: dict[Name, int] = {}
        self.free: list[int] = []  # the slots of removed arms
        self._list()

    def room_with(self, names: list[Name]) -> int:
        """Check that `names` can be added, and return the number of slots that would take."""
        seen: set[Name] = set()
        for name in names:
            if name in self.slot_of or name in seen:
                raise InputError(f"there is already an arm {name!r}; give each arm its own name")
            seen.add(name)
        if len(self.slot_of) + len(names) > MOST_ARMS:
            raise InputError(f"that makes over {MOST_ARMS:,} arms; remove some, or use a catalogue")
        return len(self.slot_of) + max(len(self.free), len(names))

    def add(self, names: list[Name]) -> None:
        """Add arms that `room_with` has checked."""
        for name in names:
            self.slot_of[name] = self.free.pop() if self.free else len(self.slot_of)
        if names:
            self.names, self.slots = self.names + names, np.append(self.slots, self.find(names))

    def remove(self, names: list[Name]) -> list[int]:
        """Remove arms, and return the slots that are now free."""
        self.find(names)
        freed = [self.slot_of.pop(name) for name in dict.fromkeys(names)]
        self.free += freed
        self._list()
        return freed

    def find(self, names: Iterable[Name]) -> np.ndarray:
        """The slots of these arms."""
        try:
            return np.array([self.slot_of[name] for name in names], np.int64)
        except KeyError as error:
            raise InputError(f"there is no arm {error!s:.80}; add it with `add_arms`") from None

    def _list(self) -> None:
        self.names = list(self.slot_of)
        self.slots = np.fromiter(self.slot_of.values(), np.int64, len(self.slot_of))

    def _restore(self, state: State) -> None:
        super()._restore(state)
        slots = sorted([*self.slot_of.values(), *self.free])
        expect(slots == list(range(len(slots))), "an arm's slot")
        self._list()

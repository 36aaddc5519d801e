"""Named arms, which come and go, and the slot of the model that each one holds."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from regretless.bandits.model import require
from regretless.compiled.kernel import kernel
from regretless.core.errors import InputError
from regretless.rows import Dense, Rows
from regretless.rows.ops import fingerprint

Name = str | int
MOST_ARMS = 1_000_000


def checked_names(arms: Any) -> list[Name]:
    """A count stands for the names 0, 1, 2, …"""
    if isinstance(arms, Integral) and 0 <= int(arms) <= MOST_ARMS:
        return list(range(int(arms)))
    if isinstance(arms, str | bytes) or not isinstance(arms, Iterable):
        raise InputError(f"arms is {arms!r}; give a list of names, or a count to {MOST_ARMS:,}")
    names = [name.item() if isinstance(name, np.generic) else name for name in arms]
    for name in names:
        if not isinstance(name, str | int) and not (isinstance(name, float) and np.isfinite(name)):
            raise InputError(f"arm {name!r} cannot be saved; name arms by text or numbers")
    return names


def names_of(features: Any) -> list[Name]:
    """Arms that have no names can be named by a hash of their checked features."""
    rows = Dense(features) if isinstance(features, np.ndarray) else features
    return _fingerprints(rows, features.shape[0]).tolist()


@kernel
def _fingerprints(rows: Rows, count: int) -> np.ndarray:
    prints = np.empty(count, np.int64)
    for i in range(count):
        prints[i] = fingerprint(rows, i)
    return prints


class Arms:
    """`names` and `slots` are in the order in which the arms were added."""

    def __init__(self) -> None:
        self.slot_of: dict[Name, int] = {}
        self.free: list[int] = []
        self.names: list[Name] = []
        self.slots: np.ndarray = np.empty(0, np.int64)

    @property
    def room(self) -> int:
        """The slots that are or were in use."""
        return len(self.slot_of) + len(self.free)

    def room_with(self, names: list[Name]) -> int:
        """Check that `names` can be added, and return the room that would take."""
        seen: set[Name] = set()
        for name in names:
            if name in self.slot_of or name in seen:
                raise InputError(f"there is already an arm {name!r}; give each arm its own name")
            seen.add(name)
        if len(self.slot_of) + len(names) > MOST_ARMS:
            raise InputError(f"that makes over {MOST_ARMS:,} arms; remove some, or use a catalogue")
        return max(self.room, len(self.slot_of) + len(names))

    def add(self, names: list[Name]) -> None:
        for name in names:
            self.slot_of[name] = self.free.pop() if self.free else len(self.slot_of)
        if names:
            self.names, self.slots = self.names + names, np.append(self.slots, self.find(names))

    def remove(self, names: list[Name]) -> list[int]:
        """Return the slots that are now free."""
        self.find(names)
        freed = [self.slot_of.pop(name) for name in dict.fromkeys(names)]
        self.free += freed
        self._list()
        return freed

    def find(self, names: Any) -> np.ndarray:
        try:
            return np.array([self.slot_of[name] for name in names], np.int64)
        except KeyError as error:
            raise InputError(f"there is no arm {error}; add it with `add_arms`") from None

    def _list(self) -> None:
        self.names = list(self.slot_of)
        self.slots = np.fromiter(self.slot_of.values(), np.int64, len(self.slot_of))

    def snapshot(self) -> dict[str, Any]:
        return {"names": list(self.names), "slots": self.slots.tolist(), "free": list(self.free)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Arms":
        arms = cls()
        arms.slot_of = dict(zip(saved["names"], map(int, saved["slots"]), strict=True))
        arms.free = [int(slot) for slot in saved["free"]]
        require(sorted([*arms.slot_of.values(), *arms.free]) == list(range(arms.room)))
        arms._list()
        return arms

"""What the learners that take no features share: a seed, a lock, checks and saving."""

import secrets
import threading
from typing import Any

import numpy as np

from regretless.bandits.inputs import all_between, floats
from regretless.bandits.model import require
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.core.storage import Saveable

MOST_ROUNDS = 10**15


class Standalone(Saveable):
    """Every method may be called from any thread. A refused call changes nothing.

    `_options` make a fresh twin. All that is learned is in the record `_state` and in `_tensors`.
    """

    def __init__(self, options: dict[str, Any], seed: int | None, fields: list[Any]) -> None:
        seed = secrets.randbits(63) if seed is None else check_count("seed", seed)
        self._options, self._lock = options | {"seed": seed}, threading.Lock()
        self._record = np.zeros(1, [("seed", "i8"), ("draws", "i8"), ("learned", "i8"), *fields])
        self._state = self._record[0]
        self._state["seed"] = seed % 2**63

    @property
    def learned_(self) -> int:
        """The number of rounds learned from."""
        return int(self._state["learned"])

    def _tensors(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _make_room(self) -> None:
        """Check a loaded `_state`, and give `_tensors` the shapes that it implies."""

    def _check_tensors(self) -> None:
        """Refuse loaded tensors that would lead a kernel astray."""

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            names = self._record.dtype.names or ()
            return {
                "options": self._options,
                "state": {name: self._state[name].item() for name in names},
                "tensors": {name: part.copy() for name, part in self._tensors().items()},
            }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        type(self).__init__(self, **saved["options"])
        for name in self._record.dtype.names or ():
            self._state[name] = saved["state"][name]
        require(self.learned_ >= 0)
        self._make_room()
        for name, part in self._tensors().items():
            given = saved["tensors"][name]
            require(given.shape == part.shape and np.isfinite(given).all())
            part[...] = given
        self._check_tensors()


def one_of(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} is {value!r}; give one of {', '.join(allowed)}")
    return value


def checked_rounds(name: str, value: Any, least: int) -> int:
    if check_count(name, value, least=least) > MOST_ROUNDS:
        raise InputError(f"{name} is {value:,}; give at most {MOST_ROUNDS:,}")
    return int(value)


def within(values: Any, name: str, low: float, high: float, option: str) -> np.ndarray:
    """`values` as floats in C order, if all of them lie in the range that `option` sets."""
    array = floats(values, name)
    if not all_between(array.reshape(-1), low, high):
        place = np.argwhere(~((array >= low) & (array <= high)))[0]
        words = ("round", "entry") if array.ndim == 2 else ("entry",) * array.ndim
        where = "".join(f", {word} {index}" for word, index in zip(words, place, strict=True))
        raise InputError(
            f"{name}{where}: {array[tuple(place)]} is outside [{low:g}, {high:g}]; "
            f"correct it, or create the learner with another `{option}`"
        )
    return array


def foreign() -> InputError:
    return InputError("this is not a choice of this learner; pass what its `choose` gave")

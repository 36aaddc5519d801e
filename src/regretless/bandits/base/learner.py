"""What every learner of this package is, with or without features."""

from functools import partial
from typing import ClassVar, Self

import numpy as np

from regretless.bandits.offers.limits import LARGEST, MOST_ROUNDS
from regretless.bandits.offers.matrices import Table
from regretless.core.checks import check_count, check_number, optional
from regretless.core.errors import InputError
from regretless.core.forks import Locked
from regretless.core.options import inherited
from regretless.core.schema import COUNT, Schema, State, expect
from regretless.core.seeds import Seeded
from regretless.core.storage import Saveable

check_rounds = partial(check_count, most=MOST_ROUNDS)
check_scale = optional(partial(check_number, least=1 / LARGEST, most=LARGEST))


class BanditLearner(Saveable, Seeded, Locked):
    """Every method may be called from any thread. A refused call changes nothing."""

    _state: np.void | None = None  # the record from which its kernels draw

    @property
    def learned_(self) -> int:
        """The number of rewards learned."""
        return 0 if self._state is None else int(self._state["learned"])

    def _reseeded(self) -> None:
        if self._state is not None:
            self._state["seed"], self._state["draws"] = self._key, 0

    def _simulate(
        self, rewards: Table, *offers: Table
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Play rounds whose every reward is known. Return each one's place, chance and reward."""
        raise NotImplementedError


class SimpleLearner(BanditLearner):
    """A learner without features, whose options alone make an untrained twin.

    Each name in its `_SCHEMA` is a field of the record `_state`, or one of `_learned_arrays`.
    """

    _SCHEMA: ClassVar[Schema] = {"draws": COUNT, "learned": COUNT}
    _state: np.void

    def _start(self, fields: list[tuple[str, str]], seed: int | None) -> None:
        self.seed = seed
        self._record = np.zeros(1, [("seed", "i8"), ("draws", "i8"), ("learned", "i8"), *fields])
        self._state = self._record[0]
        self._reseeded()

    def _learned_arrays(self, restoring: bool = False) -> dict[str, np.ndarray]:
        """When `restoring`, they are first given the shapes that the loaded `_state` implies."""
        raise NotImplementedError

    def _untrained(self) -> Self:
        return type(self)(**{name: getattr(self, name) for name in self._OPTIONS})

    def _become(self, other: Self) -> Self:
        with self._lock:
            self.__setstate__(other.__getstate__())
        return self

    def _state_to_save(self) -> State:
        names = inherited(type(self), "_SCHEMA").keys() & set(self._record.dtype.names or ())
        options = {name: getattr(self, name) for name in self._OPTIONS}
        return (
            options
            | {name: self._state[name].item() for name in sorted(names)}
            | self._learned_arrays()
        )

    def _restore(self, state: State) -> None:
        for name in self._OPTIONS:
            vars(self).pop(name, None)
        type(self).__init__(self, **{name: state.pop(name) for name in self._OPTIONS})
        for name in state.keys() & set(self._record.dtype.names or ()):
            self._state[name] = state.pop(name)
        arrays = self._learned_arrays(restoring=True)
        expect(arrays.keys() == state.keys(), "an array")
        for name, own in arrays.items():
            expect(own.shape == state[name].shape, name)
            own[...] = state[name]


def foreign_choice() -> InputError:
    return InputError("this is not a choice of this learner; pass what its `choose` gave")

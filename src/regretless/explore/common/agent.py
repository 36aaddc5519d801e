"""What the tabular and the continuous learners share as objects: options, seeds and copies."""

from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from regretless.core.checks import Check
from regretless.core.forks import Locked
from regretless.core.seeds import Seeded, start_draws
from regretless.core.storage import Saveable
from regretless.mdp.checks import reward_bounds


class _Clocked(Protocol):
    @property
    def clock(self) -> np.ndarray: ...


class Agent(Saveable, Seeded, Locked):
    """A learner that keeps its state in arrays, which kernels change in place.

    Its `_model` has a `clock`, with a `key` for the draws that cannot afford a generator. Its
    cached properties are kernels with those arrays given, and go stale when one is replaced.
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {"reward_range": lambda _, ends: reward_bounds(ends)}

    reward_range: tuple[float, float] | None
    _model: _Clocked

    def _twin(self, run: int) -> Self:
        """A quick copy for one run of a simulation, whose draws follow from the run's seed."""
        twin = type(self).__new__(type(self))
        vars(twin).update({name: _copied(part) for name, part in vars(self).items()} | vars(twin))
        start_draws(twin, self.seed)
        twin._draw_for_run(run)
        return twin

    def _draw_for_run(self, run: int) -> None:
        self._draw_from([run, 0, self.seed or 0])

    def _reseeded(self) -> None:
        self._draw_from(self._key if self.seed is None else self.seed)

    def _draw_from(self, entropy: int | list[int]) -> None:
        seeds = np.random.SeedSequence(entropy)
        self._unbind()
        self._rng = np.random.default_rng(seeds)
        if hasattr(self, "_model"):
            self._model.clock["key"] = seeds.generate_state(1, np.uint64)[0] >> np.uint64(2)

    def _unbind(self) -> None:
        """Forget the kernels that hold the present arrays, generator and options."""
        for name in list(vars(self)):
            if name != "_rng" and isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)


def _copied(part: object) -> object:
    if isinstance(part, np.ndarray):
        return part.copy()
    return part._make(map(_copied, part)) if hasattr(part, "_make") else part  # type: ignore[call-overload]

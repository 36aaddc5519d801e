"""Where an object that draws at random gets its numbers."""

import secrets
from functools import cached_property
from typing import ClassVar

import numpy as np

from regretless.core.checks import Check, check_count, optional
from regretless.core.forks import each_after_fork
from regretless.core.options import Configurable

check_seed = optional(check_count)


class Seeded(Configurable):
    """A class with the option `seed`, which its `__init__` sets like any other.

    With a seed, an object that is saved, pickled, copied or forked goes on exactly as the original
    would. With None, each of those draws afresh, so no two workers repeat each other's numbers.
    Setting `seed`, or `regretless.load(path, seed=...)`, starts the draws again from that seed.

    Draw from `_rng`, whose state is saved for you, or give `_key` to a kernel that hashes it with
    a counter of your own. A class that keeps either elsewhere renews that in `_reseeded`.
    """

    _OPTIONS: ClassVar[dict[str, Check]] = {"seed": check_seed}

    seed: int | None
    _key: int  # the seed, or a fresh number in its place; it fits an int64

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._key if self.seed is None else self.seed)

    def _reseeded(self) -> None:
        """Called when `_key` and `_rng` have changed; not by `__init__`, nor on an exact resume."""

    def _set_option(self, name: str, value: object) -> None:
        if name != "seed":
            return super()._set_option(name, value)
        again = "_key" in vars(self) and "_restoring" not in vars(self)
        start_draws(self, check_seed(name, value))
        if again:
            self._reseeded()


def seed_or_fresh(seed: object) -> int:
    """Return the checked seed, or a fresh one for None. This is for one job that is not saved."""
    return secrets.randbits(62) if seed is None else check_count("seed", seed) % 2**62


def start_draws(owner: Seeded, seed: int | None) -> None:
    """Set the seed without a call of `_reseeded`. This also works on a frozen dataclass."""
    vars(owner).update(seed=seed, _key=secrets.randbits(62) if seed is None else seed % 2**63)
    vars(owner).pop("_rng", None)
    if seed is None:
        _enrol(owner)


def seed_of_format_1(saved: int | None) -> int | None:
    """The seed that a user gave, from the one in a file of format 1.

    That format kept a random number of 62 or 63 bits in place of None. People choose short seeds,
    so a number of more than 44 bits is taken for such a one.
    """
    return None if saved is None or saved >= 2**44 else saved


def _draw_afresh(owner: Seeded) -> None:
    if owner.seed is None:
        start_draws(owner, None)
        owner._reseeded()


_enrol = each_after_fork(_draw_afresh)

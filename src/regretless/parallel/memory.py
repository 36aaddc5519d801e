"""How much of a large log is held in memory at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from regretless.core.checks import check_count
from regretless.core.errors import InputError


@dataclass(frozen=True, eq=False)
class MemoryLimits:
    """See `memory_limits`."""

    whole_bytes: int = 64 * 2**20
    piece_bytes: int = 48 * 2**20
    unpacked_bytes: int = 4 * 2**30
    shard_rows: int | None = None
    pilot_rows: int = 50_000

    @property
    def whole_file_bytes(self) -> int:
        """One file may be larger than a set of them, since reading it in parts costs more."""
        return 8 * self.whole_bytes


_in_force = [MemoryLimits()]
_LEAST = {"whole_bytes": 0, "shard_rows": 500, "pilot_rows": 500}  # fewer rows could fit no model


def current_limits() -> MemoryLimits:
    """The limits of the innermost `memory_limits` block, or else the defaults."""
    return _in_force[-1]


@contextmanager
def memory_limits(**limits: int) -> Iterator[None]:
    """Change how much of a log is held at a time, within a `with` block.

    The defaults suit a laptop. The change holds for all threads of this process, but Dask's
    workers read their own files with the default `whole_bytes` and `unpacked_bytes`.

    whole_bytes: a set of files up to this size in memory is read whole, and one file up to eight
        times this size. The default is 64 MB.
    piece_bytes: about this much of a larger log is read at a time. The default is 48 MB.
    unpacked_bytes: a gzip or xlsx file that unpacks to more is refused. The default is 4 GB.
    shard_rows: the main job works on about this many rows at a time. By default they take 260 MB,
        and are at least 25,000. Another number deals the episodes differently, as a seed does.
    pilot_rows: in a large log, features and flexible models are fitted on this many rows of each
        fold. The default is 50,000.
    """
    names = list(asdict(current_limits()))
    for name, value in limits.items():
        if name not in names:
            raise InputError(f"there is no limit {name!r}; the limits are {', '.join(names)}")
        limits[name] = check_count(name, value, least=_LEAST.get(name, 1))
    _in_force.append(changed := replace(current_limits(), **limits))
    try:
        yield
    finally:
        _in_force.remove(changed)

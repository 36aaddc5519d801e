"""Start to load the dense rows that a kernel will need next. This changes no result."""

from regretless.compiled.hints import prefetch
from regretless.compiled.kernel import inline
from regretless.rows.ops import length, stored_as, underlying
from regretless.rows.storages import Dense, Rows

STRETCH = 128  # columns that are worked on between two rounds of prefetching
_LINE = 8  # values in a cache line


@inline
def fetch_stretch(
    rows: Rows, next_rows: Rows, i: int, upcoming: int, start: int, stop: int
) -> None:
    """Prefetch columns start..stop of the `upcoming` dense rows, while row i is worked on.

    A second pass over a row reads only the cache, so without this the memory bus would stand idle.
    """
    if stored_as(rows, Dense) and upcoming != i:
        here, ahead, width = underlying(rows)[0], underlying(next_rows)[0], length(rows, i)
        known = upcoming == i + 1 and is_shifted(rows, next_rows)
        for place in range(upcoming * width + start, upcoming * width + stop, _LINE):
            prefetch(ahead, place)
            if not known:
                prefetch(here, place)


@inline
def is_shifted(rows: Rows, next_rows: Rows) -> bool:
    """Whether the two are dense views of one array, so that next row i is row i + 1."""
    here, ahead = underlying(rows)[0], underlying(next_rows)[0]
    return stored_as(rows, Dense) and ahead.ctypes.data == here.ctypes.data + here.strides[0]

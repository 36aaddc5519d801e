"""Names to columns, by a hash that is the same on every machine and in every version.

It is 64-bit FNV-1a over the name's UTF-8 bytes, mixed once more and scaled to the width.
"""

import numpy as np

from regretless.compiled.kernel import inline
from regretless.core.checks import check_count
from regretless.core.errors import InputError
from regretless.rows.ops import scramble

WIDTH = 2**18
START = np.uint64(0xCBF29CE484222325)
_PRIME = np.uint64(0x100000001B3)


def checked_width(width: int) -> int:
    if check_count("width", width, least=1) >= 2**31:
        raise InputError(f"width is {width:,}; give a number of columns below 2³¹")
    return int(width)


@inline
def fold(state: np.uint64, byte: int | np.integer) -> np.uint64:
    """The hash of a name that goes on with one more byte."""
    return (state ^ np.uint64(byte)) * _PRIME


@inline
def column_of(state: np.uint64, width: int) -> np.uint64:
    return (scramble(state) >> np.uint64(32)) * np.uint64(width) >> np.uint64(32)

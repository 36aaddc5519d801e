"""Hints to the compiler and the processor that speed a kernel up and change no result."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from regretless.compiled.kernel import inline
from regretless.rows.ops import length, stored_as, underlying
from regretless.rows.storages import Dense, Rows

STRETCH = 128
_LINE = 8
_INT = ir.IntType(32)


@intrinsic
def prefetch(typing: Any, vector: Any, place: Any) -> Any:
    """Start loading a vector's item, or a C-ordered matrix's `flat[place]`. Any place is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(vector)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, vector.ndim - 1))
        address = cgutils.pointer_add(builder, array.data, offset, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(2), _INT(1)])

    return types.void(vector, types.int64), generate


@intrinsic
def unowned(typing: Any, argument: Any) -> Any:
    """A kernel's argument, an array or nested tuples of them, without its reference counts.

    Numba updates those atomically wherever an array is passed on, which can cost more than a step.
    """

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            view = context.make_array(kind)(context, builder, value)
            view.meminfo = cgutils.get_null_value(view.meminfo.type)
            return view._getvalue()
        if isinstance(kind, types.BaseTuple):
            for place, member in enumerate(kind):
                bare = strip(context, builder, member, builder.extract_value(value, place))
                value = builder.insert_value(value, bare, place)
        return value

    return argument(argument), lambda context, builder, _, given: strip(
        context, builder, argument, given[0]
    )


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

"""Hints to the compiler and the processor that speed a kernel up and change no result."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

Values = Sequence[ir.Value]
Intrinsic = tuple[Signature, object]  # and the function that generates its code
_INT = ir.IntType(32)


@intrinsic
def prefetch(typing: Context, vector: types.Type, place: types.Type) -> Intrinsic:
    """Start loading a vector's item, or a C-ordered matrix's `flat[place]`. Any place is safe."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        array = context.make_array(vector)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, vector.ndim - 1))
        address = cgutils.pointer_add(builder, array.data, offset, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(2), _INT(1)])

    return types.void(vector, types.int64), generate


@intrinsic
def unowned(typing: Context, argument: types.Type) -> Intrinsic:
    """A kernel's argument, an array or nested tuples of them, without its reference counts.

    Numba updates those atomically wherever an array is passed on, which can cost more than a step.
    """

    def strip(
        context: BaseContext, builder: ir.IRBuilder, kind: types.Type, value: ir.Value
    ) -> ir.Value:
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

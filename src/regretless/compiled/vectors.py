"""Eight doubles as one value inside a kernel, so that a sum can stay in a vector register.

LLVM splits them to suit the processor. They add, subtract and multiply with the usual signs.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, overload, register_model

from regretless.compiled.callees import CALLEE_OPTIONS
from regretless.compiled.hints import Intrinsic, Values

LANES = 8
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INT = ir.IntType(32)
_STEPS = ir.VectorType(ir.IntType(64), LANES)(list(range(LANES)))


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


_VECTOR = _Vector()


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: types.Type) -> None:
        super().__init__(manager, kind, _DOUBLES)


Vector = Any  # as kernels see it: it has no type outside them


def padded(width: int) -> int:
    """The least whole number of vectors' worth that holds `width` values."""
    return -(-width // LANES) * LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    space = np.zeros(size + LANES)
    start = -space.ctypes.data % (8 * LANES) // 8
    return space[start : start + size].reshape(shape)


def _repeated(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _call(
    builder: ir.IRBuilder, name: str, result: types.Type, operands: Values, **options: object
) -> ir.Value:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, operands, **options)


def _address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
) -> ir.Value:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _DOUBLES.as_pointer())


def _load_lanes(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: Values,
    lanes: ir.Value,
) -> ir.Value:
    item = signature.args[0].dtype
    stored = ir.VectorType(context.get_data_type(item), LANES)
    address = builder.bitcast(_address(context, builder, signature, arguments), stored.as_pointer())
    name = f"llvm.masked.load.v{LANES}f{item.bitwidth}.p0"
    values = _call(builder, name, stored, (address, _INT(item.bitwidth // 8), lanes, stored(None)))
    return values if stored == _DOUBLES else builder.fpext(values, _DOUBLES)


@intrinsic
def load(typing: Context, array: types.Type, place: types.Type) -> Intrinsic:
    """array.flat[place : place + LANES], of a C-ordered float64 array."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        address = _address(context, builder, signature, arguments)
        return builder.load(address, align=8, typ=_DOUBLES)

    return _VECTOR(array, types.int64), generate


@intrinsic
def load_within(typing: Context, vector: types.Type, place: types.Type) -> Intrinsic:
    """As `load`, with zeros for the lanes that fall before or after a one-dimensional array."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        size = context.make_array(vector)(context, builder, arguments[0]).nitems
        places = builder.add(_repeated(builder, arguments[1]), _STEPS)
        inside = builder.icmp_unsigned("<", places, _repeated(builder, size))
        return _load_lanes(context, builder, signature, arguments, inside)

    return _VECTOR(vector, types.int64), generate


@intrinsic
def load_first(
    typing: Context, array: types.Type, place: types.Type, count: types.Type
) -> Intrinsic:
    """As `load`, also of float32, but reading at most `count` values. The other lanes are zero."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        inside = builder.icmp_signed("<", _STEPS, _repeated(builder, arguments[2]))
        return _load_lanes(context, builder, signature, arguments, inside)

    return _VECTOR(array, types.int64, types.int64), generate


@intrinsic
def all_within(typing: Context, vector: types.Type, bounds: types.Type) -> Intrinsic:
    """Whether |vector| ≤ bounds in every lane. False for NaN."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        sizes = _call(builder, f"llvm.fabs.v{LANES}f64", _DOUBLES, arguments[:1])
        lanes = builder.bitcast(builder.fcmp_ordered("<=", sizes, arguments[1]), ir.IntType(LANES))
        return builder.icmp_signed("==", lanes, lanes.type(-1))

    return types.boolean(_VECTOR, _VECTOR), generate


@intrinsic
def store(typing: Context, array: types.Type, place: types.Type, vector: types.Type) -> Intrinsic:
    """array.flat[place : place + LANES] = vector."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.int64, _VECTOR), generate


@intrinsic
def splat(typing: Context, value: types.Type) -> Intrinsic:
    """`value` in every lane."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return _repeated(builder, arguments[0])

    return _VECTOR(types.float64), generate


@intrinsic
def total(typing: Context, vector: types.Type) -> Intrinsic:
    """The sum of the lanes."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        name, start = f"llvm.vector.reduce.fadd.v{LANES}f64", ir.DoubleType()(-0.0)
        return _call(builder, name, start.type, [start, *arguments], fastmath=("reassoc",))

    return types.float64(_VECTOR), generate


@intrinsic
def positive(typing: Context, vector: types.Type) -> Intrinsic:
    """Each lane, or 0 if that is greater."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        zeros = arguments[0].type(None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zeros), arguments[0], zeros)

    return _VECTOR(_VECTOR), generate


@intrinsic
def floor(typing: Context, vector: types.Type) -> Intrinsic:
    """Each lane, rounded down."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return _call(builder, f"llvm.floor.v{LANES}f64", arguments[0].type, arguments)

    return _VECTOR(_VECTOR), generate


@intrinsic
def add_in_order(typing: Context, left: types.Type, right: types.Type) -> Intrinsic:
    """left + right, in a sum that must stay scalar: gathers are slower than plain loads."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        return builder.fadd(*arguments, flags=("nsz",))

    return types.float64(types.float64, types.float64), generate


def _define(sign: object, instruction: str) -> None:
    @intrinsic
    def apply(typing: Context, left: types.Type, right: types.Type) -> Intrinsic:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
        ) -> ir.Value:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return _VECTOR(_VECTOR, _VECTOR), generate

    @overload(sign, jit_options=CALLEE_OPTIONS | {"forceinline": True})
    def choose(left: types.Type, right: types.Type) -> ir.Value:
        def body(left: types.Type, right: types.Type) -> ir.Value:
            return apply(left, right)

        return body if left == right == _VECTOR else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

"""Hand a tuple of arrays to a kernel as one address.

Numba takes microseconds to work out a tuple's type and 50 ns to unwrap each array in it, which is
more than a decision takes. A pinned tuple is unwrapped once.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from regretless.compiled.hints import unowned
from regretless.compiled.kernel import kernel

_ROOM = 512  # words; an array takes up to 9


class Pinned(types.Type):
    """The address of a value of type `inner`."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        super().__init__(name=f"Pinned({inner})")


register_model(Pinned)(models.OpaqueModel)


@unbox(Pinned)
def _unbox(kind: Any, number: Any, call: Any) -> Any:
    return NativeValue(call.pyapi.long_as_voidptr(number))


@intrinsic
def opened(typing: Any, pinned: Any) -> Any:
    """The tuple at an address. It counts no references."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(pinned.inner)
        return builder.load(builder.bitcast(arguments[0], ir.PointerType(kind)), typ=kind)

    return pinned.inner(pinned), generate


@intrinsic
def _write(typing: Any, value: Any, space: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        assert context.get_abi_sizeof(arguments[0].type) <= 8 * _ROOM
        data = context.make_array(space)(context, builder, arguments[1]).data
        builder.store(arguments[0], builder.bitcast(data, ir.PointerType(arguments[0].type)))

    return types.void(value, space), generate


@kernel
def _pin(arrays: Any, space: np.ndarray) -> None:
    _write(unowned(arrays), space)


class Pin:
    """`address` stands for `arrays`, a named tuple, for as long as this lives."""

    def __init__(self, arrays: Any) -> None:
        self.arrays, self._space = arrays, np.empty(_ROOM, np.uint64)
        _pin(arrays, self._space)
        self.address = self._space.ctypes.data

    def compile(self, function: Any, *examples: Any) -> Any:
        """`function`, for an address like this one and further arguments like `examples`.

        It checks no types: the caller vouches for the type, order and dimensions of every array.
        """
        key = function, type(self.arrays)
        if key not in _COMPILED:
            _COMPILED[key] = function.compile((Pinned(typeof(self.arrays)), *map(typeof, examples)))
        return _COMPILED[key]


_COMPILED: dict[tuple[Any, type], Any] = {}

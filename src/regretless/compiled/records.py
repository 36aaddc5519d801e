"""For kernels that keep their state in structured arrays."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar, cast

from numba import config, typeof
from numba.typed import List

from regretless.compiled.kernel import kernel

Result = TypeVar("Result")
Held = TypeVar("Held")
Struct = Any  # one element of a structured array, whose fields a kernel reads as attributes
Index = Any  # an integer in a kernel, signed or not; NumPy's stubs cannot follow its arithmetic


def pinned(call: partial[Result], *examples: object) -> partial[Result]:
    """A kernel with its first arguments given, for further ones of exactly the examples' types.

    It skips Numba's search for the types, which for records takes longer than a learner's step.
    """
    if config.DISABLE_JIT:
        return call
    signature = tuple(map(typeof, (*call.args, *examples)))
    return partial(cast(Any, call.func).compile(signature), *call.args)


@kernel
def held(arrays: Held) -> Sequence[Held]:
    """A list of this one tuple. However many arrays that has, a kernel takes it as quickly."""
    holder = List()
    holder.append(arrays)
    return holder

"""Decorators for compiled code that only kernels call.

A `kernel` also gets a wrapper for Python. For a model's tuple of arrays that wrapper is larger than
the step inside it, so leaving it out shortens the first run.
"""

from typing import cast

from numba.extending import register_jitable

from regretless.compiled.kernel import OPTIONS, Function


def nested(function: Function) -> Function:
    return cast(Function, register_jitable(**OPTIONS)(function))


def inlined(function: Function) -> Function:
    return cast(Function, register_jitable(forceinline=True, **OPTIONS)(function))

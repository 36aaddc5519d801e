"""The one decorator for compiled code."""

import logging
import typing
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numba import config, types
from numba.core import event
from numba.extending import overload

from regretless.compiled.cache import enable_cache
from regretless.compiled.callees import CALLEE_OPTIONS, Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums. Full fastmath would compile the checks for NaN away.
OPTIONS: dict[str, object] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


@typing.overload
def kernel(function: Function, /) -> Function: ...
@typing.overload
def kernel(
    *, inline: bool = False, allocates: bool = True, calls_into: str | None = None
) -> Callable[[Function], Function]: ...
def kernel(
    function: Function | None = None,
    /,
    *,
    inline: bool = False,
    allocates: bool = True,
    calls_into: str | None = None,
) -> object:
    """Compile a function on its first call, and cache it. It frees the GIL and checks no bounds.

    inline: whether it is a small step that other kernels call in their inner loops.
    allocates: False promises that it makes no array. Numba then counts no references, which it
        otherwise does atomically around each call that branches; a Bellman sweep gains tenfold.
    calls_into: a package whose code it reaches `by_class` without importing it, for the cache.
    """
    if function is None:
        return partial(kernel, inline=inline, allocates=allocates, calls_into=calls_into)
    if config.DISABLE_JIT:
        return function
    options = OPTIONS | {"nopython": True, "nogil": True, "forceinline": inline}
    compiled = Kernel(function, {}, options if allocates else options | {"_nrt": False})
    enable_cache(compiled, calls_into)
    return compiled


inline = kernel(inline=True)
lean_kernel = kernel(allocates=False)
lean_inline = kernel(inline=True, allocates=False)


def by_class(bodies: Callable[..., object]) -> Callable[[Function], Function]:
    """Give a function a body inside kernels that depends on the classes of its arguments.

    `bodies` is called while a kernel compiles, with the class of each argument that is an array,
    a named tuple or such a class, and None for the others. It returns the function to inline.
    """

    def register(function: Function) -> Function:
        def choose(*arguments: object) -> object:
            return bodies(*(map(_class_of, arguments)))

        options = OPTIONS | CALLEE_OPTIONS | {"forceinline": True}
        overload(function, jit_options=options, strict=False)(choose)
        return function

    return register


def _class_of(kind: object) -> type | None:
    return np.ndarray if isinstance(kind, types.Array) else getattr(kind, "instance_class", None)


def thread_count() -> int:
    """The threads that kernels may use: NUMBA_NUM_THREADS, or else one for each core."""
    return int(config.NUMBA_NUM_THREADS)


class _Announcer(event.Listener):
    """Explains the wait of a first run."""

    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("regretless."):
            logging.getLogger("regretless").info("Compiling for this machine, first run only")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())

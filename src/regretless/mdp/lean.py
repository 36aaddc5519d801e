"""Kernels that allocate nothing, and so need not count references to arrays.

Numba otherwise counts them atomically around each call of a step that branches, which made a
Bellman sweep ten times slower.
"""

from regretless.kernel import Function, _compile


def lean_kernel(function: Function) -> Function:
    return _compile(function, _nrt=False)


def lean_inline(function: Function) -> Function:
    return _compile(function, _nrt=False, forceinline=True)

"""The kernel decorator, and every use of the internals of Numba or LLVM."""

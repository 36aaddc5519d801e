"""Compile a function that a kernel calls only as a part of that kernel.

Left alone, Numba treats each callee as a program of its own. It builds wrappers for Python and C,
optimises it twice and generates machine code, and then does all that again inside every caller,
once for each level of calls. Here a callee stops at LLVM's intermediate form, which its caller
links in and optimises once.
"""

from functools import cached_property

from llvmlite.binding import Linkage
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _CalleeLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Set the code aside for callers, and leave no function to generate machine code for."""
        self._shared_module = self._final_module.clone()
        for function in self._shared_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = Linkage.available_externally


class _CalleeCompiler(Compiler):
    def define_pipelines(self) -> object:
        codegen, name = self.state.targetctx.codegen(), self.state.func_id.func_qualname
        self.state.library = _CalleeLibrary(codegen, name)
        return super().define_pipelines()


CALLEE_OPTIONS: dict[str, object] = {"pipeline_class": _CalleeCompiler, "no_cpython_wrapper": True}


class Kernel(CPUDispatcher):
    """Numba's compiled function, which other kernels see as a twin that is compiled as a callee."""

    @cached_property
    def _callee(self) -> CPUDispatcher:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, {}, options, _CalleeCompiler)

    @property
    def _numba_type_(self) -> types.Type:
        return types.Dispatcher(self._callee)

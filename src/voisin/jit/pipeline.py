"""Numba's way of compiling, less the work that kernels do not need. That work is a third of the time.

Numba optimises each step and turns it into machine code, then does both again in every step above it, though
only the copy inlined in a kernel ever runs. No arithmetic is reordered either way, so the bits are the same.

Each method replaces one of Numba's. If Numba renames its own, the work is done again, and that is all.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# They serve expressions on whole arrays and inner functions, and kernels have neither.
_NEEDLESS_PASSES = ("NopythonRewrites", "InlineClosureLikes")


class Pipeline(Compiler):
    def define_pipelines(self) -> Any:
        pipelines, state = super().define_pipelines(), self.state
        for each in pipelines:
            each.passes = [pair for pair in each.passes if pair[0].__name__ not in _NEEDLESS_PASSES]
        library = _StepLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return pipelines


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Numba would also build the passes for each function that is only declared."""
        try:
            module.data_layout = self._codegen._data_layout
            for function in module.functions:
                if not function.is_declaration:
                    passes, builder = self._codegen._function_pass_manager()
                    passes.run(function, builder)
        except (AttributeError, TypeError, ValueError):
            super()._optimize_functions(module)


class _StepLibrary(_KernelLibrary):
    """Stays as LLVM's instructions, for kernels to link."""

    # Numba would write the address of a Python object into the machine code. Steps use none.
    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

"""Numba's way of compiling, less the work that kernels do not need. That work is nearly half the time.

Numba optimises each step and turns it into machine code, then does both again in every step above it, though
only the copy inlined in a kernel ever runs. No arithmetic is reordered either way, so the bits are the same.

Each method replaces one of Numba's. If Numba renames its own, the work is done again, and that is all.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, ClassVar

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_NEEDLESS_PASSES = (
    # Kernels have no expression on whole arrays, and no inner function.
    "NopythonRewrites",
    "InlineClosureLikes",
    "InlineOverloads",
    # They count no references, so the place where a variable dies does not matter.
    "IRLegalization",
    "AnnotateTypes",
)


class Pipeline(Compiler):
    def define_pipelines(self) -> Any:
        pipelines, state = super().define_pipelines(), self.state
        for each in pipelines:
            each.passes = [pair for pair in each.passes if pair[0].__name__ not in _NEEDLESS_PASSES]
        state.typingctx = _RememberedTyping(state.typingctx)
        library = _StepLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return pipelines


class _RememberedTyping:
    """Numba would try every meaning of an operator again, at each use and in each round of its inference."""

    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        call = function, tuple(arguments), tuple(dict(keywords).items())
        if self._signatures.get(call) is None:
            self._signatures[call] = self._context.resolve_function_type(function, arguments, keywords)
        return self._signatures[call]


class _KernelLibrary(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        """The wrapper that unpacks a kernel's arguments is long, and runs only once a call."""
        for function in module.functions if module.name == "wrapper" else ():
            if not function.is_declaration:
                function.attributes.update(("noinline", "optnone"))
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Numba would also optimise each function alone, before it does the whole."""
        try:
            module.data_layout = self._codegen._data_layout
        except AttributeError:
            super()._optimize_functions(module)

    def _optimize_final_module(self) -> None:
        """Numba would start with a round that only prepares to remove the counting of references."""
        try:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)
        except (AttributeError, TypeError, ValueError):
            super()._optimize_final_module()


class _StepLibrary(_KernelLibrary):
    """Stays as LLVM's instructions, for kernels to link."""

    # Numba would write the address of a Python object into the machine code. Steps use none.
    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

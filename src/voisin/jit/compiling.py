"""How kernels are compiled: lazily, without the GIL, and cached on disk.

This module, ``pipeline`` and ``cache`` use names that Numba may change. Losing one costs only speed.
"""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit import second_process
from voisin.jit.cache import KernelCache, note_sources

Function = TypeVar("Function", bound=Callable[..., Any])


def _if_known(**options: Any) -> dict[str, Any]:
    """Those of these undocumented options that Numba has. It refuses to compile with any other."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


def _shorter_pipeline() -> dict[str, Any]:
    try:
        from voisin.jit.pipeline import Pipeline
    except ImportError:
        return {}
    note_sources(Pipeline)
    return {"pipeline_class": Pipeline}


# Without its runtime, Numba cannot allocate, and counts no references to arrays. Counting is atomic, and
# would dominate a loop that hands tuples of arrays to its steps.
_OPTIONS = {"error_model": "numpy", **_if_known(no_cfunc_wrapper=True, _nrt=False), **_shorter_pipeline()}
STEP_OPTIONS: Any = {**_OPTIONS, "forceinline": True, **_if_known(no_cpython_wrapper=True)}


def kernel(function: Function) -> Function:
    """Compile a serial function that Python calls. It allocates nothing. Division by zero follows NumPy."""
    compiled = _compiled(function, _OPTIONS | {"nogil": True})
    with contextlib.suppress(AttributeError):
        compiled._cache = KernelCache(compiled, compiled._cache)
        compiled.compile = functools.partial(_compile, compiled, compiled.compile)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a function that only kernels call. LLVM inlines it, and it has no Python wrapper.

    It takes any signed integer as an int64. Numba would compile it again for each width and each constant.
    """
    compiled = _compiled(function, STEP_OPTIONS)
    if resolve := getattr(compiled, "get_call_template", None):
        compiled.get_call_template = lambda args, keywords: resolve(list(map(_widened, args)), keywords)
    return cast(Function, compiled)


def plain_floats(array: NDArray[Any]) -> NDArray[np.float64]:
    """Writable float64 in C order. Numba compiles a kernel again for any other type of array."""
    return (
        array if array.dtype == np.float64 and array.flags.carray else np.array(array, np.float64, order="C")
    )


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if gc.isenabled():
            undo.callback(gc.enable)
        gc.disable()
        yield


_NO_COLLECTION = parallel.SharedSetting(_collector_paused)


def _compile(compiled: Any, compile_for: Callable[[Any], Any], signature: Any) -> Any:
    second_process.fill_cache(compiled, signature)
    # Numba makes so many objects that Python's collector would take a tenth of the time.
    with _NO_COLLECTION:
        return compile_for(signature)


def _compiled(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    note_sources(function)
    return numba.njit(**options)(function)


def _widened(kind: Any) -> Any:
    plain = numba.types.unliteral(kind)
    return numba.types.int64 if plain in numba.types.signed_domain else plain

"""How kernels are compiled: lazily, without the GIL, and cached on disk.

``identity`` says what a kernel was built from, and ``cache`` keeps its machine code under that key.
Both use names that Numba may change in any release. Losing one costs speed, and nothing else.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from voisin.jit.cache import KernelCache
from voisin.jit.identity import note_source

Function = TypeVar("Function", bound=Callable[..., Any])


def _if_known(**options: Any) -> dict[str, Any]:
    """Those of these undocumented options that Numba has. It refuses to compile with any other."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


_OPTIONS = {"error_model": "numpy", **_if_known(no_cfunc_wrapper=True)}
_STEP_OPTIONS = {**_OPTIONS, "forceinline": True, **_if_known(no_cpython_wrapper=True)}
_UNCOUNTED = _if_known(_nrt=False)
LEAN_STEP_OPTIONS: Any = _STEP_OPTIONS | _UNCOUNTED


def kernel(function: Function) -> Function:
    """Compile a serial function on arrays that Python calls. Division by zero follows NumPy."""
    return _entry_point(function, _OPTIONS)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays.

    Counting is atomic, and dominates a loop that hands tuples of arrays to its steps.
    """
    return _entry_point(function, _OPTIONS | _UNCOUNTED)


def step(function: Function) -> Function:
    """Compile a function that only kernels call. LLVM inlines it, and it has no Python wrapper."""
    return _compiled(function, _STEP_OPTIONS)


def lean_step(function: Function) -> Function:
    """A step of a lean kernel."""
    return _compiled(function, LEAN_STEP_OPTIONS)


def plain_floats(array: NDArray[Any]) -> NDArray[np.float64]:
    """Writable float64 in C order. Numba compiles a kernel again for any other type of array."""
    return (
        array if array.dtype == np.float64 and array.flags.carray else np.array(array, np.float64, order="C")
    )


def _compiled(function: Function, options: dict[str, Any]) -> Function:
    note_source(function)
    return cast(Function, numba.njit(**options)(function))


def _entry_point(function: Function, options: dict[str, Any]) -> Function:
    compiled: Any = _compiled(function, options | {"nogil": True})
    with contextlib.suppress(AttributeError):
        compiled._cache = KernelCache(compiled, compiled._cache)
    return cast(Function, compiled)

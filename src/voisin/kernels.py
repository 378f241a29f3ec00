"""How kernels are compiled: lazily, without the GIL, and cached on disk.

Numba's cache watches only the file that defines a kernel, but a kernel also holds the code of all
that it calls. A kernel may therefore call only into its own folder and ``voisin.simd``, and its cache
is stamped with the contents of both.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching
from numba.core.runtime import rtsys
from numpy.typing import NDArray

from voisin import progress
from voisin.locale import msg

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_STEP_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}
_UNCOUNTED: dict[str, Any] = {"_nrt": False}
_COMPILING = msg("Compiling for this processor (first use only)")


def kernel(function: Function) -> Function:
    """Compile a serial function on arrays that Python calls. Division by zero follows NumPy."""
    return _entry_point(function, _OPTIONS)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays.

    Counting is atomic, and dominates a loop that hands tuples of arrays to its steps.
    """
    return _entry_point(function, _OPTIONS | _UNCOUNTED)


def plain_floats(array: NDArray[Any]) -> NDArray[np.float64]:
    """Writable float64 in C order. Numba compiles a kernel again for any other type of array."""
    return (
        array if array.dtype == np.float64 and array.flags.carray else np.array(array, np.float64, order="C")
    )


def _entry_point(function: Function, options: dict[str, Any]) -> Function:
    compiled: Any = numba.njit(nogil=True, **options)(function)
    # With no writable folder, Numba refuses to build a cache: compile in each process instead.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _FolderCache(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a function that only kernels call. LLVM inlines it, and it has no Python wrapper."""
    return cast(Function, numba.njit(forceinline=True, **_STEP_OPTIONS)(function))


def lean_step(function: Function) -> Function:
    """A step of a lean kernel."""
    return cast(Function, numba.njit(forceinline=True, **_STEP_OPTIONS, **_UNCOUNTED)(function))


class _FolderCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The version is compared before the index is unpickled, which could fail on a type since renamed.
        folder = Path(function.__code__.co_filename).parent
        self._cache_file._version = (numba.__version__, _fingerprint(folder))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that compiling needs, for 0.1 s. Compiled code needs only its runtime.
        rtsys.initialize(target_context)
        cached = None
        with self._guard_against_spurious_io_errors():
            cached = self._load_overload(sig, target_context)
        if cached is None:
            progress.advance(_COMPILING)
        return cached


@functools.cache
def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    shared = [_PACKAGE / "kernels.py", *_PACKAGE.glob("simd/*.py")]
    for source in sorted([*folder.glob("*.py"), *shared]):
        digest.update(source.read_bytes())
    return digest.hexdigest()

"""How kernels are compiled: lazily, without the GIL, and cached on disk.

Numba compiles under one lock, so threads cannot share that work, and a large kernel may be sent to a second
process. That is a new interpreter, which imports the kernel's module and never the user's script. It writes
one kernel to the cache, and ends. If it fails in any way, the kernel is compiled here as usual.

This module, ``pipeline`` and ``cache`` use names that Numba may change. Losing one costs only speed.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.cache import KernelCache, note_sources

Function = TypeVar("Function", bound=Callable[..., Any])

# The second process leaves without taking its modules apart, since a thread is waiting.
_PROGRAM = """
import gc, os, pickle, pkgutil, sys
gc.disable()
pkgutil.resolve_name(sys.argv[1]).compile(pickle.load(sys.stdin.buffer))
os._exit(0)
"""
# Twenty times what the largest kernel takes.
_MOST_SECONDS = 90

# The kernels that are still to be sent, and the lock at which their other callers wait.
_offered: contextvars.ContextVar[tuple[list[Any], threading.Lock] | None] = contextvars.ContextVar(
    "offered", default=None
)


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
    _fill_cache(compiled, signature)
    # Numba makes so many objects that Python's collector would take a tenth of the time.
    with _NO_COLLECTION:
        return compile_for(signature)


def _compiled(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    note_sources(function)
    return numba.njit(**options)(function)


def _widened(kind: Any) -> Any:
    plain = numba.types.unliteral(kind)
    return numba.types.int64 if plain in numba.types.signed_domain else plain


@contextlib.contextmanager
def in_second_process(kernel: Any) -> Iterator[None]:
    """For tasks that run side by side, of which one needs this kernel and another needs different ones.

    Starting a process takes half a second, so none is started unless a thread is spare for the other task.
    """
    spare = parallel.threads() > parallel.abreast()
    token = _offered.set(([kernel], threading.Lock()) if spare else None)
    try:
        yield
    finally:
        _offered.reset(token)


def _fill_cache(kernel: Any, signature: Any) -> None:
    """Wait for a second process to compile the kernel, if it is the one that was offered."""
    if (offer := _offered.get()) is None or kernel not in offer[0]:
        return
    pending, lock = offer
    with lock:
        with contextlib.suppress(Exception):
            if pending and _is_python() and kernel._cache.awaits(signature):
                _run_python(f"{kernel.__module__}:{kernel.__qualname__}", signature)
        pending.clear()


def _run_python(name: str, signature: Any) -> None:
    subprocess.run(
        # With -P, it imports from this process's path alone, and not from the current folder.
        [sys.executable, "-P", "-c", _PROGRAM, name],
        input=pickle.dumps(signature),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        timeout=_MOST_SECONDS,
    )


def _is_python() -> bool:
    """In a program that embeds Python, ``sys.executable`` would start that program again."""
    return Path(sys.executable).name.lower().startswith("python") and not hasattr(sys, "frozen")

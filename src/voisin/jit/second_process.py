"""Compiles a large kernel in a second process, while other threads compile theirs in this one.

Numba compiles under one lock, so threads cannot share that work. The second process is a new interpreter,
which imports the kernel's module and never the user's script. It writes one kernel to the cache, and ends.
If it fails in any way, the cache lacks the kernel, which is then compiled here as usual.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from voisin import parallel

# It leaves without taking its modules apart, since a thread is waiting.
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


@contextlib.contextmanager
def compiling(kernel: Any) -> Iterator[None]:
    """For tasks that run side by side, of which one needs this kernel and another needs different ones.

    Starting a process takes half a second, so none is started unless a thread is spare for the other task.
    """
    spare = parallel.threads() > parallel.abreast()
    token = _offered.set(([kernel], threading.Lock()) if spare else None)
    try:
        yield
    finally:
        _offered.reset(token)


def fill_cache(kernel: Any, signature: Any) -> None:
    """Wait for a second process to compile the kernel, if it is the one that ``compiling`` named."""
    if (offer := _offered.get()) is None or kernel not in offer[0]:
        return
    pending, lock = offer
    with lock:
        with contextlib.suppress(Exception):
            if pending and _is_python() and kernel._cache.awaits(signature):
                _run(f"{kernel.__module__}:{kernel.__qualname__}", signature)
        pending.clear()


def _run(name: str, signature: Any) -> None:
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

"""Runs independent tasks on threads, under one budget however deeply the calls nest.

The caller always works too, and only asks the pool for help. A nested call that finds the pool busy
does its own tasks, so nothing deadlocks and no more threads run than the budget allows.
"""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from voisin.errors import VoisinError
from voisin.locale import msg

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 1024

_budget: contextvars.ContextVar[int | None] = contextvars.ContextVar("budget", default=None)
_enclosing: contextvars.ContextVar[tuple[threading.Event, ...]] = contextvars.ContextVar(
    "enclosing", default=()
)


def threads() -> int:
    """The number of threads that work started here may use."""
    return _budget.get() or _cores()


@contextmanager
def budget(n_jobs: int | None) -> Iterator[None]:
    """Limit the enclosed work to ``n_jobs`` threads: None keeps the limit, -1 is every core."""
    if n_jobs == 0:
        raise VoisinError(msg("The number of jobs is 0. Give a positive number, or -1 for every core."))
    if n_jobs is not None:
        n_jobs = min(n_jobs, _MOST_THREADS) if n_jobs > 0 else max(1, threads() + 1 + n_jobs)
    token = _budget.set(n_jobs or _budget.get())
    try:
        yield
    finally:
        _budget.reset(token)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep NumPy's matrix products on their caller's thread, so that no sum depends on the cores."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def blocks(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into (start, stop) pairs of at most ``size``."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def run(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply ``task`` to each item, and return the results in the items' order.

    An error or Ctrl-C takes effect between tasks, so keep each task under about 0.2 s, or nest.
    """
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    failures: list[BaseException] = []
    stop = threading.Event()
    stops = (*_enclosing.get(), stop)

    def drain() -> None:
        token = _enclosing.set(stops)
        try:
            for position in pending:
                if any(event.is_set() for event in stops):
                    raise CancelledError
                results[position] = task(items[position])
        except BaseException as failure:
            failures.append(failure)
            stop.set()
        finally:
            _enclosing.reset(token)

    limit = threads()
    helpers = [
        _pool(limit - 1).submit(contextvars.copy_context().run, drain)
        for _ in range(min(limit, len(items)) - 1)
    ]
    try:
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        stop.set()
    if failures:
        raise failures[0]
    return results


@functools.cache
def _cores() -> int:
    import joblib

    # joblib knows about affinity and container quotas; its own workers announce theirs through OpenMP's.
    announced = os.environ.get("OMP_NUM_THREADS", "")
    cores: int = joblib.cpu_count()
    return max(1, min(cores, int(announced))) if announced.isdecimal() else cores


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@functools.lru_cache(maxsize=4)
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="voisin")


if hasattr(os, "register_at_fork"):
    # A child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)

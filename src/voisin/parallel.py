"""Runs independent tasks on threads, under one budget however deeply the calls nest.

The caller always works too, and only asks the pool for help. A nested call that finds the pool busy
does its own tasks, so nothing deadlocks and no more threads run than the budget allows. Tasks that each
hold a model also run only as many at once as the memory allows.
"""

from __future__ import annotations

import contextvars
import functools
import math
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeVar

from voisin.errors import VoisinError
from voisin.locale import msg

Item = TypeVar("Item")
Result = TypeVar("Result")

# Far more than any machine has cores: a larger --jobs is a typing mistake.
_MOST_THREADS = 1024
_UNCHANGED = nullcontext()

_budget: contextvars.ContextVar[int | None] = contextvars.ContextVar("budget", default=None)
_most_fits: contextvars.ContextVar[int | None] = contextvars.ContextVar("most_fits", default=None)
_abreast: contextvars.ContextVar[int] = contextvars.ContextVar("abreast", default=1)
_remote: contextvars.ContextVar[Remote | None] = contextvars.ContextVar("remote", default=None)
_enclosing: contextvars.ContextVar[tuple[threading.Event, ...]] = contextvars.ContextVar(
    "enclosing", default=()
)

# What tasks that run at once may hold beyond their copies of the table, even on a large machine. Tasks that
# need more are forests and fits of many classes, which keep the threads busy from within.
_ALLOWANCE = 384 << 20
# Tasks that together need less are not worth asking the system about.
_NEGLIGIBLE = 32 << 20
# The rest of the free memory is left for results, for errors in the estimates and for other programs.
_SHARE_OF_FREE = 0.5

# Linux's figures: a file and a pattern for a ceiling, the same for what is used of it, and their units.
_CEILINGS = (
    (("proc/meminfo", r"MemAvailable:\s+(\d+)", 1024), None),
    (("proc/self/limits", r"Max address space\s+(\d+)", 1), ("proc/self/status", r"VmSize:\s+(\d+)", 1024)),
    (("sys/fs/cgroup/memory.max", r"(\d+)", 1), ("sys/fs/cgroup/memory.stat", r"(?m)^anon (\d+)", 1)),
)


def threads() -> int:
    """The number of threads that work started here may use."""
    return _budget.get() or _cores()


def abreast() -> int:
    """How many tasks like the one that asks may be under way at once, itself included."""
    return min(_abreast.get(), threads())


def budget(n_jobs: int | None) -> AbstractContextManager[None]:
    """Limit the enclosed work to ``n_jobs`` threads: None keeps the limit, -1 is every core."""
    if n_jobs is None:
        return _UNCHANGED
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise VoisinError(
            msg(
                "The number of jobs is {value}. Give a positive number, or -1 for every core.",
                value=repr(n_jobs),
            )
        )
    return _set(_budget, min(n_jobs, _MOST_THREADS) if n_jobs > 0 else max(1, threads() + 1 + n_jobs))


def stopped_by(event: threading.Event) -> AbstractContextManager[None]:
    """Once the event is set, the enclosed work raises CancelledError before its next task."""
    return _set(_enclosing, (*_enclosing.get(), event))


@contextmanager
def _set(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class SharedSetting:
    """A setting of the whole process, made by the first thread to enter and undone by the last to leave."""

    def __init__(self, setting: Callable[[], AbstractContextManager[Any]]) -> None:
        self._setting, self._lock, self._users, self._undo = setting, threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


class Remote(Protocol):
    @property
    def slots(self) -> int: ...

    def map(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]: ...


def spreading(remote: Remote | None) -> AbstractContextManager[None]:
    return _set(_remote, remote)


def spread(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As ``run_fits``, but on the cluster if one is in use. So the task must pickle, and change nothing."""
    remote = _remote.get()
    return run_fits(task, items) if remote is None else remote.map(task, items)


def portions(count: int, fewest: int = 1, most: int | None = None) -> list[tuple[int, int]]:
    """Blocks that keep a cluster busy. Without a cluster, one block of everything."""
    remote = _remote.get()
    size = count if remote is None else min(most or count, max(fewest, math.ceil(count / remote.slots)))
    return blocks(count, max(1, size))


def blocks(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into (start, stop) pairs of at most ``size``."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def fits_at_once(count: int) -> AbstractContextManager[None]:
    """Let the enclosed ``run_fits`` have ``count`` tasks under way between them, however deeply they nest."""
    return _set(_most_fits, count if count < threads() else None)


def run_fits(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As ``run``, for tasks that each hold a model in memory. The threads left over help within them."""
    most = _most_fits.get()
    if most is None or not items:
        return run(task, items)
    width = min(most, len(items))
    with _set(_most_fits, most // width):
        return run(task, items, width)


def run(task: Callable[[Item], Result], items: Sequence[Item], most: int = _MOST_THREADS) -> list[Result]:
    """Apply ``task`` to each item, ``most`` at a time, and return the results in the items' order.

    An error or Ctrl-C takes effect between tasks, so keep each task under about 0.2 s, or nest.
    """
    if len(items) == 1:
        return [task(items[0])]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    failures: list[BaseException] = []
    stop = threading.Event()
    stops, limit = (*_enclosing.get(), stop), threads()
    width = min(limit, most, len(items))
    alongside = _abreast.get() * width

    def drain() -> None:
        token, count = _enclosing.set(stops), _abreast.set(alongside)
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
            _abreast.reset(count)

    # A cancelled request stays in the queue until a worker is free, which may be at the end of a study.
    # So it holds only this list, which is emptied, and not the task with its arrays and results.
    work = [drain]
    helpers = [_pool(limit - 1).submit(contextvars.copy_context().run, _help, work) for _ in range(width - 1)]
    try:
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        stop.set()
        work.clear()
    if failures:
        raise failures[0]
    return results


def _help(work: list[Callable[[], None]]) -> None:
    for drain in work[:]:
        drain()


@functools.cache
def _cores() -> int:
    import joblib

    # joblib knows about affinity and container quotas; its own workers announce theirs through OpenMP's.
    announced = os.environ.get("OMP_NUM_THREADS", "")
    cores: int = joblib.cpu_count()
    return max(1, min(cores, int(announced))) if announced.isdecimal() else cores


@functools.cache
def _blas() -> Any:
    # NumPy and SciPy each bring their own, and only those already loaded are found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


# BLAS rounds differently on another number of threads, and its threads would compete with voisin's.
serial_blas = SharedSetting(lambda: _blas().limit(limits=1))


@functools.lru_cache(maxsize=4)
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="voisin")


if hasattr(os, "register_at_fork"):
    # A child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def tasks_that_fit(wanted: int, table_bytes: int, working_bytes: int) -> int:
    """How many of ``wanted`` tasks may run at once, and at least 1.

    Each holds ``table_bytes`` in copies of the table, and ``working_bytes`` besides.
    """
    size = table_bytes + working_bytes
    if wanted == 1 or wanted * size <= _NEGLIGIBLE:
        return wanted
    allowed = min(_ALLOWANCE + wanted * table_bytes, _SHARE_OF_FREE * free_bytes())
    return max(1, min(wanted, int(allowed // size)))


def free_bytes(root: Path = Path("/")) -> float:
    """The least that the machine, ``ulimit -v`` and a container leave. Infinite if none is known."""

    def read(name: str, pattern: str, unit: int) -> int | None:
        try:
            found = re.search(pattern, (root / name).read_text("ascii", "replace"))
        except OSError:
            return None
        return None if found is None else int(found[1]) * unit

    free = math.inf
    for ceiling, used in _CEILINGS:
        if (most := read(*ceiling)) is not None:
            free = min(free, most - ((used and read(*used)) or 0))
    return free

"""Settings of other libraries that a fit needs, and that hold for the whole process."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController


class _Shared:
    """A setting made by the first thread to enter, and undone by the last to leave."""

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


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _no_convergence_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # SciPy's LinAlgWarning, when a solver changes method by itself, is one of these.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="sklearn")
        yield


# BLAS rounds differently on another number of threads, and its threads would compete with voisin's.
serial_blas = _Shared(lambda: _blas().limit(limits=1))
# A fit that stops short is reported once, as a notice, and not once for each fold.
quiet_solvers = _Shared(_no_convergence_warnings)

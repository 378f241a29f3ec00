"""Sends the tasks of ``parallel.spread`` to a Dask cluster. Dask does all the scheduling.

A task is pickled without its large arrays. Those are scattered apart, once, however many tasks and
calls refer to them, unless they have changed.
"""

from __future__ import annotations

import importlib
import io
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from voisin import __version__, parallel, progress
from voisin.errors import VoisinError
from voisin.locale import msg

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30
_SCATTERED_BYTES = 1 << 16
_ATTEMPTS = 3
_WORKING = msg("Working on the cluster")
_DYING = msg("Workers keep dying during this work. Give each more memory, and see their logs.")


def require_dask() -> Any:
    try:
        return importlib.import_module("distributed")
    except ImportError:
        raise VoisinError(msg('This needs Dask. In voisin\'s folder, run: pip install ".[dask]"')) from None


@contextmanager
def using(client: Any) -> Iterator[Any]:
    """Spread the enclosed studies, searches, forests and predictions over a cluster.

    ``client`` is a Dask client, a scheduler's address, or None for this machine alone.
    """
    if client is None:
        yield None
        return
    dask = require_dask()
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(_connect(dask, client))
        elif not isinstance(client, dask.Client):
            raise VoisinError(msg("client must be a Dask client or the address of a scheduler."))
        check_workers(client)
        stack.enter_context(client.as_current())
        stack.enter_context(parallel.spreading(Cluster(client)))
        try:
            yield client
        except dask.KilledWorker as error:
            raise VoisinError(_DYING) from error
        except (OSError, dask.client.FutureCancelledError) as error:
            if client.status == "running":
                raise
            lost = msg("The cluster was lost during this work. See the scheduler's log, and run it again.")
            raise VoisinError(lost) from error
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.run(_drop_latest, on_error="ignore")


def _connect(dask: Any, address: str) -> Any:
    try:
        # Dask would take an empty address as a request to start a cluster.
        return dask.Client(address.strip() or "tcp://", timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise VoisinError(
            msg(
                'No Dask scheduler answers at "{address}". Check that it is running, and that the address '
                "has the form tcp://HOST:8786.",
                address=address,
            )
        ) from None


def check_workers(client: Any) -> None:
    """Another version could give other bits, or fail to unpickle a task."""
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise VoisinError(msg("The cluster has no worker. Start one with: dask worker ADDRESS")) from None

    # Nested, so that it travels by value, and runs on a worker that has no voisin.
    def version() -> str:
        try:
            return str(__import__("voisin").__version__)
        except ImportError:
            return "–"

    for worker, theirs in client.run(version).items():
        if theirs != __version__:
            raise VoisinError(
                msg(
                    "The worker {worker} has voisin {theirs}, and this machine has {ours}. "
                    "Install the same version everywhere.",
                    worker=worker,
                    theirs=theirs,
                    ours=__version__,
                )
            )


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self.slots: int = max(1, sum(client.nthreads().values()))
        # By the id of a live array: a digest of what it held, and its copy on the cluster.
        self._sent: dict[int, tuple[str, Any]] = {}
        self._lock = threading.Lock()

    def map(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        dask = require_dask()
        results: dict[int, Any] = {}
        progress.advance(_WORKING, 0, len(items))
        for _ in range(_ATTEMPTS):
            try:
                self._attempt(task, items, results)
            except dask.client.FutureCancelledError:
                # Scattered arrays cannot be recomputed, and the worker that held them is gone.
                self._sent.clear()
            else:
                return [results[position] for position in range(len(items))]
        raise VoisinError(_DYING)

    def _attempt(self, task: Callable[[Any], Any], items: Sequence[Any], results: dict[int, Any]) -> None:
        client, name = self._client, f"voisin-{uuid.uuid4().hex}"
        pickled, arrays = _pickle_apart(task)
        parcel = [client.scatter([pickled], hash=False)[0], *map(self._copy_of, arrays)]
        waiting = {
            client.submit(_work, name, item, *parcel, key=f"{name}-{position}"): position
            for position, item in enumerate(items)
            if position not in results
        }
        try:
            for future in require_dask().as_completed(waiting, loop=client.loop):
                results[waiting[future]] = future.result()
                progress.advance(_WORKING, 1, len(items))
        finally:
            client.cancel([future for future, position in waiting.items() if position not in results])

    def _copy_of(self, array: Any) -> Any:
        from dask.base import tokenize

        digest = tokenize(array)
        with self._lock:
            sent = self._sent.get(id(array))
            if sent is None or sent[0] != digest:
                # Under a new key, since Dask may still be releasing an earlier copy with the same contents.
                sent = self._sent[id(array)] = digest, self._client.scatter([array], hash=False)[0]
                weakref.finalize(array, _forget, weakref.ref(self), id(array))
        return sent[1]


def _forget(owner: weakref.ref[Cluster], key: int) -> None:
    if (cluster := owner()) is not None:
        cluster._sent.pop(key, None)


def _pickle_apart(task: Callable[[Any], Any]) -> tuple[bytes, list[Any]]:
    import cloudpickle

    arrays: dict[int, tuple[int, Any]] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if type(value) is np.ndarray and value.nbytes >= _SCATTERED_BYTES:
                return arrays.setdefault(id(value), (len(arrays), value))[0]
            return None

    file = io.BytesIO()
    Pickler(file).dump(task)
    return file.getvalue(), [array for _, array in arrays.values()]


# On a worker: the last task unpickled. Its items share what it builds on first use, such as an index.
_latest: dict[str, Callable[[Any], Any]] = {}
_latest_lock = threading.Lock()


def _work(name: str, item: Any, pickled: bytes, *arrays: Any) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return np.require(arrays[position], requirements=["W"])

    with _latest_lock:
        if (task := _latest.get(name)) is None:
            _latest.clear()
            task = _latest[name] = Unpickler(io.BytesIO(pickled)).load()
    return alone(task, item)


def _drop_latest() -> None:
    """It holds the table, where Dask can neither see nor free it."""
    _latest.clear()


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run as a task of Dask, which already runs one on each of a worker's threads."""
    with parallel.budget(1), parallel.serial_blas, parallel.spreading(None):
        return function(*arguments)

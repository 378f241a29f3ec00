"""Sends the tasks of ``parallel.spread`` to a Dask cluster. Dask does all the scheduling.

A task is pickled without its large arrays. Each of those is the result of a task of its own, so it is sent
once, however many tasks and calls refer to it, unless it has changed.
"""

from __future__ import annotations

import io
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import getitem
from typing import Any

import numpy as np

from voisin import __version__, parallel, progress
from voisin.distributed.workers import check_workers, gather, require_dask, run_task, working_on
from voisin.errors import VoisinError
from voisin.locale import msg

_CONNECT_SECONDS = 5
_LARGE_BYTES = 1 << 16
_WORKING = msg("Working on the cluster")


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
        stack.enter_context(working_on(client))
        check_workers(client)
        stack.enter_context(client.as_current())
        stack.enter_context(parallel.spreading(Cluster(client)))
        try:
            yield client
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


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        # By the id of a live array: a digest of what it held, and its copy on the cluster.
        self._sent: dict[int, tuple[str, Any]] = {}
        self._lock = threading.Lock()

    @property
    def slots(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def map(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        name, (pickled, arrays), told = f"voisin-{uuid.uuid4().hex}", _pickle_apart(task), 0
        parcel = [self._send(pickled), *map(self._copy_of, arrays)]
        submit = partial(self._client.submit, run_task, _work, name, version=__version__)
        futures = [submit(item, *parcel, key=f"{name}-{position}") for position, item in enumerate(items)]

        def tell(done: int) -> None:
            nonlocal told
            progress.advance(_WORKING, max(0, done - told), len(items))
            told = max(done, told)

        tell(0)
        results: list[Any] = gather(self._client, futures, lambda: tell(sum(one.done() for one in futures)))
        tell(len(items))
        return results

    def _copy_of(self, array: Any) -> Any:
        from dask.base import tokenize

        digest = tokenize(array)
        with self._lock:
            sent = self._sent.get(id(array))
            if sent is None or sent[0] != digest:
                sent = self._sent[id(array)] = digest, self._send(array)
                weakref.finalize(array, _forget, weakref.ref(self), id(array))
        return sent[1]

    def _send(self, value: Any) -> Any:
        # Under a new key, since Dask may still be releasing an earlier copy with the same contents.
        return self._client.submit(getitem, [value], 0, key=f"data-{uuid.uuid4().hex}")


def _forget(owner: weakref.ref[Cluster], key: int) -> None:
    if (cluster := owner()) is not None:
        cluster._sent.pop(key, None)


def _pickle_apart(task: Callable[[Any], Any]) -> tuple[bytes, list[Any]]:
    import cloudpickle

    arrays: dict[int, tuple[int, Any]] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if type(value) is np.ndarray and value.nbytes >= _LARGE_BYTES:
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
    return task(item)


def _drop_latest() -> None:
    """It holds the table, where Dask can neither see nor free it."""
    _latest.clear()

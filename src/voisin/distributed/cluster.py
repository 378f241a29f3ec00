"""Sends work to a Dask cluster, any of whose workers may die or join at any moment. Dask does the scheduling.

One rule makes that safe: a worker holds only what the scheduler can compute again. So nothing is scattered.
Data travels inside tasks, and Dask repeats whatever a lost worker took with it. What Dask cannot mend
becomes an error in ``gather``, which is the only place that waits for results.
"""

from __future__ import annotations

import importlib
import io
import pickle
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import getitem
from typing import Any

import numpy as np

from voisin import __version__, parallel, progress
from voisin.errors import VoisinError, require_extra
from voisin.locale import msg

_CONNECT_SECONDS = 5
# How long a cluster may be without any worker, and how often that is looked at.
_WORKER_SECONDS, _POLL_SECONDS = 30.0, 0.25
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


def require_dask() -> Any:
    require_extra("dask", "distributed", "dask[array,dataframe,distributed]")
    return importlib.import_module("distributed")


@contextmanager
def working_on(client: Any) -> Iterator[None]:
    """Enclose calls to a cluster. Its failures become errors that say what to do."""
    import dask
    import distributed

    try:
        # Dask would advise scattering the data.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            yield
    except VoisinError:
        raise
    except distributed.KilledWorker as error:
        dying = msg("Workers keep dying during this work. Give each more memory, and see their logs.")
        raise VoisinError(dying) from error
    except Exception as error:
        if client.status != "running" or isinstance(error, distributed.comm.CommClosedError):
            lost = msg("The cluster was lost during this work. See the scheduler's log, and run it again.")
            raise VoisinError(lost) from error
        if isinstance(error, distributed.client.FutureCancelledError):
            gone = msg(
                "The cluster has lost rows that it cannot compute again, such as scattered ones. "
                "Read them from files, with dask.dataframe.read_parquet for example, and fit again."
            )
            raise VoisinError(gone) from error
        raise


def gather(client: Any, futures: Any, meanwhile: Callable[[], None] = lambda: None) -> Any:
    """As ``client.gather``, which would wait for ever once the last worker is gone. Releases the futures."""
    import asyncio

    from dask.core import flatten

    fetching = client.gather(futures, asynchronous=True)
    results, seen = asyncio.run_coroutine_threadsafe(fetching, client.loop.asyncio_loop), time.monotonic()
    try:
        while not wait([results], _POLL_SECONDS).done:
            meanwhile()
            if client.nthreads():
                seen = time.monotonic()
            elif time.monotonic() - seen > _WORKER_SECONDS:
                raise VoisinError(
                    msg(
                        "Every worker has stopped during this work, and none has come back. See their logs: "
                        "they may lack memory, or voisin. Then start them again with: dask worker ADDRESS"
                    )
                )
        return results.result()
    finally:
        for future in flatten(futures):
            future.release()


def check_workers(client: Any) -> None:
    """Say at once what would otherwise stop the first task."""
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

    for worker, theirs in client.run(version, on_error="ignore").items():
        if theirs != __version__:
            raise _other_version(worker, theirs, __version__)


def _other_version(worker: str, theirs: str, ours: str) -> VoisinError:
    return VoisinError(
        msg(
            "The worker {worker} has voisin {theirs}, and this machine has {ours}. "
            "Install the same version everywhere.",
            worker=worker,
            theirs=theirs,
            ours=ours,
        )
    )


def _run_task(function: Callable[..., Any], *arguments: Any, version: str) -> Any:
    """On a worker. Another version could give other bits, and the worker may only just have joined."""
    if version != __version__:
        raise _other_version(require_dask().get_worker().address, __version__, version)
    # Dask already runs a task on each of the worker's threads.
    with parallel.budget(1), parallel.serial_blas, parallel.spreading(None):
        return function(*arguments)


# What is sent to run a function. It takes this machine's version with it.
run_task = partial(_run_task, version=__version__)


class Cluster:
    """Runs the tasks of ``parallel.spread``.

    A task is pickled without its large arrays. Each of those is the result of a task of its own, so it is
    sent once, however many tasks and calls refer to it, unless it has changed.
    """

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
        submit = partial(self._client.submit, run_task, _work, name)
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

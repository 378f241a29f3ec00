"""Waits for a cluster's workers, any of which may die or join at any moment.

One rule makes that safe: a worker holds only what the scheduler can compute again. So nothing is scattered.
Data travels inside tasks, and Dask repeats whatever a lost worker took with it. What Dask cannot mend
becomes an error in ``gather``, which is the only place that waits for results.
"""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

from voisin import __version__, parallel
from voisin.errors import VoisinError
from voisin.locale import msg

# How long a cluster may be without any worker, and how often that is looked at.
_WORKER_SECONDS, _POLL_SECONDS = 30.0, 0.25


def require_dask() -> Any:
    try:
        return importlib.import_module("distributed")
    except ImportError:
        raise VoisinError(msg('This needs Dask. In voisin\'s folder, run: pip install ".[dask]"')) from None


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


def run_task(function: Callable[..., Any], *arguments: Any, version: str) -> Any:
    """On a worker. Another version could give other bits, and the worker may only just have joined."""
    if version != __version__:
        raise _other_version(require_dask().get_worker().address, __version__, version)
    # Dask already runs a task on each of the worker's threads.
    with parallel.budget(1), parallel.serial_blas, parallel.spreading(None):
        return function(*arguments)

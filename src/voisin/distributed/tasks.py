"""Calls as tasks of Dask, and Dask's arrays and dataframes as lists of blocks of rows."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import distributed
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef
from scipy import sparse

from voisin.distributed.cluster import check_workers, gather, run_task, working_on
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.labels import check_length


class Resident(NamedTuple):
    """A result on the cluster, and the worker that should hold it."""

    future: distributed.Future
    worker: str


class Graph:
    """Tasks in one layer. Chained delayed calls would each copy the graph so far, in quadratic time."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._inputs: dict[Any, Any] = {}
        self._homes: dict[str, list[str]] = {}

    def add(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """An argument, or an item of a list, may be another task, a Delayed or a Resident."""
        key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        referred = (self._refer(key, one) for one in arguments)
        self._tasks[key] = Task(key, run_task, function, *referred)
        return TaskRef(key)

    def _refer(self, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return List(*(self._refer(key, item) for item in value))
        if isinstance(value, Delayed):
            self._inputs[value.key] = value
            return TaskRef(value.key)
        if isinstance(value, Resident):
            # Dask would rather copy a shard than wait for its worker, unaware that it is then indexed again.
            self._homes[key] = [value.worker]
            return value.future
        return value

    def result(self, last: TaskRef) -> Delayed:
        homes, name = self._homes, str(last.key)
        wishes = {"workers": lambda key: homes.get(key, []), "allow_other_workers": True} if homes else None
        layer = MaterializedLayer(self._tasks, annotations=wishes)
        return Delayed(name, HighLevelGraph.from_collections(name, layer, list(self._inputs.values())))


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    graph = Graph()
    return graph.result(graph.add(function, *arguments))


def shared(value: Any) -> Delayed:
    """A value that travels to each worker once, and not with every task that takes it."""
    delayed: Delayed = dask.delayed(value, traverse=False)
    return delayed


def compute(tasks: Iterable[Delayed]) -> tuple[Any, ...]:
    """The results, from the cluster if there is one."""
    if (client := _client()) is None:
        return tuple(dask.compute(*tasks))

    def get(graph: Any, keys: list[Any]) -> Any:
        return gather(client, client.get(graph, keys, sync=False))

    with working_on(client):
        return tuple(dask.compute(*tasks, scheduler=get))


def kept(tasks: Iterable[Delayed]) -> list[Delayed] | list[Resident]:
    """Compute the tasks, and leave their results where they are for as long as anything refers to them."""
    if (client := _client()) is None:
        return list(dask.persist(*tasks))
    with working_on(client):
        done = dask.persist(*tasks)
        # These wait for the results without fetching them.
        compute(task(id, one) for one in done)
        futures = [future for one in done for future in distributed.futures_of(one)]
        holders = client.who_has(futures)
        homes = even_out([holders.get(future.key, ()) for future in futures], client.nthreads())
    return list(map(Resident, futures, homes))


def even_out(holders: Sequence[Sequence[str]], threads: Mapping[str, int]) -> list[str]:
    """A worker for each result: one that holds it, unless that one already has its share."""
    room = {worker: len(holders) * count / sum(threads.values()) for worker, count in threads.items()}
    homes: dict[int, str] = {}
    for held in (True, False):
        for position, workers in enumerate(holders):
            free = [worker for worker in workers if room.get(worker, 0) > 0] if held else list(room)
            if free and position not in homes:
                homes[position] = max(free, key=room.__getitem__)
                room[homes[position]] -= 1
    return [homes.get(position, "") for position in range(len(holders))]


def _client() -> Any:
    """The client that Dask would use. With none, Dask runs on this machine's threads."""
    return getattr(get_scheduler(), "__self__", None)


def as_array(values: Any) -> Any:
    """A Dask array whose blocks are whole rows, of known number."""
    if sparse.issparse(getattr(values, "_meta", values)):
        raise VoisinError(
            msg(
                "Sparse matrices are not available over shards. Keep fewer columns, for example with "
                "TruncatedSVD, or fill out each block: "
                "X.map_blocks(lambda block: block.toarray(), dtype=float)"
            )
        )
    if hasattr(values, "to_dask_array"):
        # NumPy finds the kind of labels behind a pandas type, such as the whole numbers of a category.
        special = values.ndim == 1 and not isinstance(values.dtype, np.dtype)
        values = (
            values.map_partitions(np.asarray, meta=np.zeros(0, object)) if special else values.to_dask_array()
        )
    elif not isinstance(values, da.Array):
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    if np.isnan(values.shape).any():
        values = _with_known_sizes(values)
    return values.rechunk({1: -1}) if values.ndim == 2 else values


def _with_known_sizes(values: Any) -> Any:
    """As ``compute_chunk_sizes``, which does not go through ``compute``."""
    blocks = values.to_delayed()
    shapes = np.reshape(compute(task(np.shape, block) for block in blocks.ravel()), (*blocks.shape, -1))
    chunks = [
        np.moveaxis(shapes[..., axis], axis, 0).reshape(count, -1)[:, 0].tolist()
        for axis, count in enumerate(blocks.shape)
    ]
    return da.Array(values.dask, values.name, tuple(map(tuple, chunks)), meta=values)


def as_matrix(X: Any) -> Any:
    X = as_array(X)
    if X.ndim != 2 or not X.size:
        raise VoisinError(msg("X must have rows and columns, but its shape is {shape}.", shape=str(X.shape)))
    return X


def row_blocks(X: Any, **columns: Any) -> list[tuple[Any, ...]]:
    """For each block of ``X`` that has rows: it, and the same rows of each column, or None.

    Every fit starts here, so a cluster that could not do the work is refused first.
    """
    if (client := _client()) is not None:
        with working_on(client):
            check_workers(client)
    X = as_matrix(X)
    sizes = tuple(size for size in X.chunks[0] if size)
    aligned = []
    for name, column in {"X": X, **columns}.items():
        values = None if column is None else as_array(column)
        if values is not None:
            check_length(name, values, len(X), several=True)
        aligned.append([None] * len(sizes) if values is None else _blocks(values, sizes))
    return list(zip(*aligned, strict=True))


def _blocks(values: Any, sizes: tuple[int, ...]) -> list[Delayed]:
    if tuple(size for size in values.chunks[0] if size) != sizes:
        values = values.rechunk({0: sizes})
    return [block for block, size in zip(values.to_delayed().ravel(), values.chunks[0], strict=True) if size]

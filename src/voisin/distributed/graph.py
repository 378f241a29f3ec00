"""Calls as tasks of Dask, each on one thread."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import dask
import distributed
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef

from voisin import cluster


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
        self._tasks[key] = Task(key, cluster.alone, function, *(self._refer(key, one) for one in arguments))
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


def kept(tasks: Iterable[Delayed]) -> list[Delayed] | list[Resident]:
    """Compute the tasks, and leave their results where they are for as long as anything refers to them."""
    done = list(dask.persist(*tasks))
    if not (futures := [future for one in done for future in distributed.futures_of(one)]):
        return done
    distributed.wait(futures)
    client = futures[0].client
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

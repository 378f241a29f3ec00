"""Calls as tasks of Dask, each on one thread."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import dask
import distributed
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef

from voisin import cluster


class Resident(NamedTuple):
    """A result on the cluster, and the workers that held it at first."""

    future: distributed.Future
    workers: list[str]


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
            self._homes[key] = value.workers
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
    homes = futures[0].client.who_has(futures)
    return [Resident(future, list(homes.get(future.key, ()))) for future in futures]

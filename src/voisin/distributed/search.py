"""The exact search over shards, as a graph of Dask tasks.

Every shard finds each query's K nearest rows, and only their distances are merged. That gives the
K-th distance over all the shards. Each shard then sends the rows within that distance's tie. These hold
every neighbour that one machine would find, so the ordinary estimator, fitted on them, gives its very bits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef
from numpy.typing import NDArray

from voisin.distributed.tasks import Graph, Resident
from voisin.learners.neighbors.index import TIE, BaseIndex, Neighbourhoods
from voisin.learners.neighbors.kernels.points import DistinctRows

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Spans = tuple[tuple[int, int], ...]

# Results merged by one task. More would hold more in memory at once, and fewer would deepen the graph.
_FAN_IN = 8


class ShardIndex(NamedTuple):
    """Point i of ``points`` is the shard's ``rows[starts[i]:starts[i + 1]]``, and fills some of K places."""

    points: BaseIndex
    starts: Ints
    rows: NDArray[Any]
    places: Ints

    @classmethod
    def of_rows(cls, index: BaseIndex) -> ShardIndex:
        return cls(index, index.points.starts, index.points.rows, np.diff(index.points.starts))


Indexer = Callable[[NDArray[Any]], ShardIndex]


class Shard:
    """Some training rows, where they live."""

    def __init__(self, X: NDArray[Any], y: NDArray[Any] | None, index: ShardIndex | None = None) -> None:
        self.X, self.y, self.index = X, y, index

    def __sizeof__(self) -> int:
        # Dask moves and spills by size. An index is about as large as its rows.
        return int(self.X.nbytes) * (1 if self.index is None else 2)


# A shard in a worker's memory, or a function that reads one each time it is needed.
ShardSource = Delayed | Resident | Callable[[], Shard]


class Hits(NamedTuple):
    """One shard's neighbourhoods. Hit i fills ``copies[i]`` places, at ``distances[i]`` from ``queries[i]``.

    A query's hits are together, nearest first.
    """

    queries: NDArray[np.int32]
    points: NDArray[np.int32]
    distances: Floats
    copies: NDArray[np.int32]
    point_of_row: NDArray[np.int32]
    n_queries: int


def nearest_rows(
    graph: Graph,
    sources: Sequence[ShardSource],
    sizes: Sequence[int],
    indexer: Indexer,
    queries: Delayed,
    k: int,
) -> TaskRef:
    """The distances and numbers of each query's K nearest rows, by distance and then number."""
    firsts = np.cumsum([0, *sizes]).tolist()
    parts = [
        graph.add(_nearest, source, indexer, queries, k, first)
        for source, first in zip(sources, firsts, strict=False)
    ]
    return _reduced(graph, _merge_rows, parts, k)


def contenders(
    graph: Graph,
    sources: Sequence[ShardSource],
    indexer: Indexer | TaskRef,
    queries: Delayed | TaskRef,
    k: int,
    groups: Spans,
    distinct: bool = False,
) -> list[list[TaskRef]]:
    """By group of queries and by shard, the (X, y) of every row that is a neighbour, ties included.

    With ``distinct``, equal rows fill one place, even in different shards. A few more rows may then be sent.
    """
    hits: list[TaskRef] = []
    nearest: list[TaskRef] = []
    radii = None
    # Each wave of shards bounds the K-th distance, so that the next, larger one keeps few hits in memory.
    while len(hits) < len(sources):
        wave = [
            graph.add(_hits, source, indexer, queries, k, radii)
            for source in sources[len(hits) : _FAN_IN * (1 + len(hits))]
        ]
        hits += wave
        nearest += [graph.add(_distances, found, k) for found in wave]
        nearest = [_reduced(graph, _merge_distinct if distinct else _merge_distances, nearest, k)]
        radii = graph.add(_radii, nearest[0])
    rows = [graph.add(_rows_within, *pair, radii, groups) for pair in zip(sources, hits, strict=True)]
    return [[graph.add(getitem, found, group) for found in rows] for group in range(len(groups))]


def _reduced(graph: Graph, merge: Callable[..., Any], parts: list[TaskRef], k: int) -> TaskRef:
    while len(parts) > 1:
        parts = [graph.add(merge, parts[i : i + _FAN_IN], k) for i in range(0, len(parts), _FAN_IN)]
    return parts[0]


def opened(source: Any) -> Shard:
    return source if isinstance(source, Shard) else source()


def _index(source: Any, indexer: Indexer) -> ShardIndex:
    shard = opened(source)
    return indexer(shard.X) if shard.index is None else shard.index


def _nearest(source: Any, indexer: Indexer, queries: Floats, k: int, first: int) -> tuple[Floats, Ints]:
    index = _index(source, indexer).points
    distances, rows = index.nearest(queries, min(k, index.n_rows))
    return distances, rows + first


def _merge_rows(parts: list[tuple[Floats, Ints]], k: int) -> tuple[Floats, Ints]:
    # The parts come in the order of their rows, which a stable sort keeps among equal distances.
    distances, rows = (np.hstack(side) for side in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)


def _hits(source: Any, indexer: Indexer, queries: Floats, k: int, radii: Floats | None) -> Hits:
    index, blocks = _index(source, indexer), []

    def keep(found: Neighbourhoods) -> None:
        owners = np.repeat(found.queries.astype(np.int32), np.diff(found.starts))
        near = found.distances <= (np.inf if radii is None else radii[owners])
        blocks.append((owners[near], found.points[near], found.distances[near]))

    index.points.search(queries, k, keep)
    owners, points, distances = (np.concatenate(side) for side in zip(*blocks, strict=True))
    point_of_row = DistinctRows(index.starts, index.rows).by_row().astype(np.int32)
    return Hits(owners, points, distances, index.places[points].astype(np.int32), point_of_row, len(queries))


def _distances(hits: Hits, k: int) -> Floats:
    """(queries, K): the distances of the nearest rows, or infinity where the shard has no more."""
    nearest = np.full((hits.n_queries, k), np.inf)
    if not len(hits.queries):
        return nearest
    firsts = np.flatnonzero(np.diff(hits.queries, prepend=-1))
    reached = np.append(0, np.cumsum(hits.copies))
    places = reached[firsts, np.newaxis] + np.arange(k)
    filled = places < reached[np.append(firsts, len(hits.queries))[1:], np.newaxis]
    owners = np.searchsorted(reached, places, "right") - 1
    nearest[hits.queries[firsts]] = np.where(filled, hits.distances.take(owners, mode="clip"), np.inf)
    return nearest


def _merge_distances(parts: list[Floats], k: int) -> Floats:
    return np.sort(np.hstack(parts), axis=1)[:, :k].copy()


def _merge_distinct(parts: list[Floats], k: int) -> Floats:
    """Equal distances count once, since they may be those of one point that two shards hold."""
    merged = np.sort(np.hstack(parts), axis=1)
    merged[:, 1:][merged[:, 1:] == merged[:, :-1]] = np.inf
    return _merge_distances([merged], k)


def _radii(nearest: Floats) -> Floats:
    return nearest[:, -1] * (1 + TIE)


def _rows_within(source: Any, hits: Hits, radii: Floats, groups: Spans) -> list[tuple[Any, Any]]:
    shard, near = opened(source), hits.distances <= radii[hits.queries]
    assert shard.y is not None
    queries, points, found = hits.queries[near], hits.points[near], []
    for start, stop in groups:
        wanted = np.zeros(len(hits.point_of_row), bool)
        wanted[points[(start <= queries) & (queries < stop)]] = True
        rows = np.flatnonzero(wanted[hits.point_of_row])
        found.append((shard.X[rows], shard.y[rows]))
    return found

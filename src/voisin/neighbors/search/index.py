"""Finds, for each query, every training row as near as its K-th nearest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.neighbors.search.metric import Metric

TIE = 1e-9


class Points(NamedTuple):
    """The distinct training rows. Point i stands for ``rows[starts[i]:starts[i + 1]]``, ascending."""

    starts: NDArray[np.intp]
    rows: NDArray[np.intp]


class Neighbourhoods(NamedTuple):
    """For query ``queries[i]``, the points at ``starts[i]:starts[i + 1]``, nearest first."""

    queries: NDArray[np.intp]
    starts: NDArray[np.intp]
    points: NDArray[np.int32]
    distances: NDArray[np.float64]


class Index:
    """Training rows, arranged for searching."""

    def __init__(self, X: NDArray[Any], metric: Metric | str, algorithm: str = "auto") -> None:
        X = np.asarray(X, dtype=np.float64)
        self.metric = Metric.parse(metric, X.shape[1]) if isinstance(metric, str) else metric
        self.n_rows = len(X)
        self._values, inverse, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
        self.points = Points(np.r_[0, np.cumsum(counts)], np.argsort(inverse, kind="stable"))

    def search(self, queries: NDArray[Any], k: int, consume: Callable[[Neighbourhoods], None]) -> None:
        """Pass the neighbourhoods to ``consume``, a block at a time, on the worker threads."""
        counts = np.diff(self.points.starts)

        def answer(block: tuple[int, int]) -> None:
            found = self._distances(np.asarray(queries[block[0] : block[1]], dtype=np.float64))
            order = np.argsort(found, axis=1)
            found = np.take_along_axis(found, order, 1)
            last = (np.cumsum(counts[order], axis=1) < k).sum(axis=1, keepdims=True)
            kept = found <= np.take_along_axis(found, last, 1) * (1 + TIE)
            starts = np.r_[0, np.cumsum(kept.sum(axis=1))]
            consume(Neighbourhoods(np.arange(*block), starts, order[kept].astype(np.int32), found[kept]))

        parallel.run(answer, parallel.blocks(len(queries), 1 + 1_000_000 // self._values.size))

    def _distances(self, queries: NDArray[np.float64]) -> Any:
        from scipy.spatial.distance import cdist

        metric = self.metric
        if metric.name in ("hamming", "cosine", "sqeuclidean"):
            return cdist(queries, self._values, metric.name)
        if metric.name != "gower":
            return cdist(queries, self._values, "minkowski", p=metric.p, w=metric.weights)
        gaps = np.abs(queries[:, None] - self._values)
        spans = np.fmax.reduce(self._values) - np.fmin.reduce(self._values)
        terms = gaps / np.where(spans > 0, spans, np.inf)
        terms[..., metric.categorical] = gaps[..., metric.categorical] > 0
        weights = ~np.isnan(gaps) * np.asarray(metric.weights or 1.0)
        total = weights.sum(axis=2)
        return np.divide(np.nansum(terms * weights, axis=2), total, out=np.ones_like(total), where=total > 0)

    def nearest(self, queries: NDArray[Any], k: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The distances and numbers of exactly ``k`` rows a query, by distance and then row number."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
        starts, members = self.points

        def keep(found: Neighbourhoods) -> None:
            for query, start, stop in zip(found.queries, found.starts, found.starts[1:], strict=False):
                pairs = sorted(
                    (distance, row)
                    for distance, point in zip(
                        found.distances[start:stop], found.points[start:stop], strict=True
                    )
                    for row in members[starts[point] : starts[point + 1]][:k]
                )
                distances[query], rows[query] = zip(*pairs[:k], strict=True)

        self.search(queries, k, keep)
        return distances, rows

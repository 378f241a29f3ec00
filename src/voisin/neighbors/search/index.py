"""Finds, for each query, every training row as near as its K-th nearest.

Identical rows are merged into points. A layout shortlists points in a narrow number type, the
shortlist is measured in float64, and an answer is given only once it is proven whole.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.kernels.byte_order import native
from voisin.locale import msg
from voisin.neighbors.search.batch import Batch
from voisin.neighbors.search.directions import directions
from voisin.neighbors.search.exact import TIE, Neighbourhoods
from voisin.neighbors.search.frame import Frame
from voisin.neighbors.search.metric import Metric
from voisin.neighbors.search.planner import Planner, Question
from voisin.neighbors.search.points import Points, merge_rows
from voisin.neighbors.search.rows import list_rows
from voisin.neighbors.search.shortlist import UNKNOWN

__all__ = ["TIE", "Index", "Neighbourhoods", "Points"]

Consumer = Callable[[Neighbourhoods], None]

# Points are numbered in int32.
_MOST_ROWS = 2_000_000_000
_SINGLE = np.dtype(np.float32)


class Index:
    """Training rows, arranged for searching. The caller has checked every matrix.

    Like scikit-learn, the index keeps ``X`` itself when that is a C-ordered float array.
    """

    def __init__(
        self, X: NDArray[Any], metric: Metric | str, algorithm: str = "auto", leaf_size: int = 30
    ) -> None:
        if len(X) > _MOST_ROWS:
            raise VoisinError(
                msg(
                    "X has {rows} rows, and a search takes at most {most}. Use a sample.",
                    rows=len(X),
                    most=_MOST_ROWS,
                )
            )
        self.metric = Metric.parse(metric, X.shape[1]) if isinstance(metric, str) else native(metric)
        self.n_rows = len(X)
        self._arguments = (X, self.metric, algorithm, leaf_size)
        X = self._matrix(X)
        firsts, self._copies = merge_rows(X)
        self._planner = Planner(Frame(X, firsts, self.metric), self._copies, algorithm, leaf_size)

    def __reduce__(self) -> tuple[Any, ...]:
        # Layouts are quick to build and depend on the processor. Points always get the same numbers.
        return Index, self._arguments

    @functools.cached_property
    def points(self) -> Points:
        """The distinct rows, in the order of their first appearance."""
        if len(self._copies.rows):
            return Points(self._copies.starts, self._copies.rows)
        return Points(np.arange(self.n_rows + 1), np.arange(self.n_rows))

    def search(self, queries: NDArray[Any], k: int, consume: Consumer) -> None:
        """Pass each query's neighbourhood to ``consume``, a block at a time, on the worker threads.

        With d the distance of the K-th nearest row, that is every point within ``d * (1 + TIE)``.
        """
        self._run(queries, min(int(k), self.n_rows), UNKNOWN, consume)

    def nearest(self, queries: NDArray[Any], k: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The distances and numbers of exactly ``k`` rows a query, by distance and then row number."""
        distances, rows = np.empty(len(queries) * k), np.empty(len(queries) * k, np.intp)

        def keep(found: Neighbourhoods) -> None:
            starts = found.queries * k
            list_rows(None, found, self._copies, starts, starts + k, distances, rows)

        self.search(queries, k, keep)
        return distances.reshape(-1, k), rows.reshape(-1, k)

    def within(
        self, queries: NDArray[Any], radius: float
    ) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.intp]]:
        """The rows at ``radius`` or nearer, in the same order: each query's start, distances and rows."""
        blocks: list[Neighbourhoods] = []
        self._run(queries, 0, float(radius), blocks.append)
        counts, starts = np.diff(self.points.starts), np.zeros(len(queries) + 1, np.intp)
        for found in blocks:
            before = np.concatenate([[0], np.cumsum(counts[found.points])])
            starts[found.queries + 1] = np.diff(before[found.starts])
        np.cumsum(starts, out=starts)
        distances, rows = np.empty(starts[-1]), np.empty(starts[-1], np.intp)
        while blocks:
            found = blocks.pop()
            list_rows(
                None, found, self._copies, starts[found.queries], starts[found.queries + 1], distances, rows
            )
        return starts, distances, rows

    def _run(self, queries: NDArray[Any], k: int, radius: float, consume: Consumer) -> None:
        if queries.shape[1] != self._arguments[0].shape[1]:
            raise ValueError("The queries and the index differ in width.")
        if len(queries):
            Batch(self._planner, Question(self._matrix(queries), k, radius), consume).run()

    def _matrix(self, X: NDArray[Any]) -> NDArray[Any]:
        X = _read_only(np.ascontiguousarray(X, None if X.dtype == _SINGLE else np.float64))
        return _read_only(directions(X)) if self.metric.name == "cosine" else X


def _read_only(X: NDArray[Any]) -> NDArray[Any]:
    """Numba compiles apart for writable and read-only arrays, and users bring both."""
    view = X.view()
    view.setflags(write=False)
    return view

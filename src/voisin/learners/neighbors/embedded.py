"""The haversine and Mahalanobis distances, searched through Euclidean coordinates that order rows alike.

Rounding moves those coordinates a little, so they only shortlist. The shortlist is measured from the
differences of the rows themselves, and made longer until its last point is proven too far to matter.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.learners.arguments import filled_out
from voisin.learners.neighbors.index import TIE, BaseIndex, Consumer, Floats, Index, Ints, read_only
from voisin.learners.neighbors.kernels.exact import Neighbourhoods, among_measured
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.learners.neighbors.kernels.points import merge_rows
from voisin.locale import msg

_EPSILON = float(np.finfo(np.float64).eps)
# The cells of the differences that are measured at once.
_CELLS_AT_ONCE = 1 << 16
# What multiplies the length of a shortlist that ended in a tie.
_DEEPENING = 4


class EmbeddedIndex(BaseIndex):
    def __init__(self, X: NDArray[Any], metric: Metric, algorithm: str, leaf_size: int) -> None:
        super().__init__(X, metric, algorithm, leaf_size)
        X = read_only(np.ascontiguousarray(filled_out(X), np.float64))
        firsts, self._copies = merge_rows(X)
        self._distinct = X if len(firsts) == len(X) else X[firsts]
        self._space = _Sphere() if metric.name == "haversine" else _Whitened(metric, self._distinct)
        places, errors = self._space.embed(self._distinct)
        self._inner, self._error = Index(places, "euclidean", algorithm, leaf_size), errors.max()

    def _run(self, queries: Any, k: int, radius: float, consume: Consumer) -> None:
        queries = np.asarray(filled_out(queries), np.float64)
        rows, depth = np.arange(len(queries)), k + 1
        while len(rows):
            rows, depth = self._ask(queries, rows, k, radius, depth, consume), depth * _DEEPENING

    def _ask(self, queries: Floats, rows: Ints, k: int, radius: float, depth: int, consume: Consumer) -> Ints:
        """Answer from shortlists of this depth, and return the rows for which it was too short."""
        space, again = self._space, [rows[:0]]
        places, errors = space.embed(queries[rows])
        errors += self._error

        def answer(rough: Neighbourhoods) -> None:
            asked, (starts, points) = rows[rough.queries], self._inner.rows_of(rough)
            owners, distances = asked.repeat(np.diff(starts)), np.empty(len(points))
            for start, stop in parallel.blocks(len(points), _CELLS_AT_ONCE // queries.shape[1] + 1):
                pairs = queries.take(owners[start:stop], 0), self._distinct.take(points[start:stop], 0)
                distances[start:stop] = space.measure(*pairs)
            found = among_measured(asked, starts, points, distances, self._copies, k, radius)
            if k and depth < len(self._distinct):
                # A point beyond the shortlist is no nearer than its last, but for the errors.
                furthest, last = (each.distances[each.starts[1:] - 1] for each in (found, rough))
                proven = last > space.reach(furthest) * (1 + 2 * TIE) + errors[rough.queries]
                found = found.of_queries(proven)
                again.append(asked[~proven])
            if len(found.queries):
                consume(found)

        if k:
            self._inner.search(places, depth, answer)
        else:
            self._inner.search_within(places, space.reach(radius) * (1 + TIE) + errors.max(), answer)
        return np.concatenate(again)


class _Sphere:
    """Latitude and longitude, in radians, as points on a sphere of radius 1."""

    def embed(self, X: Floats) -> tuple[Floats, Floats]:
        """The coordinates of each row, and the most by which rounding has moved it."""
        latitude, longitude = X.T
        if (np.abs(latitude) > np.pi).any():
            problem = msg(
                "A latitude is {value}, but the haversine distance takes radians, with the latitude first. "
                "Convert degrees with numpy.radians.",
                value=latitude[np.abs(latitude).argmax()],
            )
            raise VoisinError(problem)
        across = np.cos(latitude)
        places = np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])
        return places, _EPSILON * (16 + np.abs(longitude))

    def measure(self, first: Floats, second: Floats) -> Floats:
        north, east = np.sin((first - second).T / 2) ** 2
        return 2 * np.arcsin(
            np.sqrt(np.clip(north + np.cos(first[:, 0]) * np.cos(second[:, 0]) * east, 0, 1))
        )

    def reach(self, distance: Any) -> Any:
        """The straight line between two points that are this far apart along the surface."""
        return 2 * np.sin(np.minimum(distance, np.pi) / 2)


class _Whitened:
    """Rows multiplied by a root of the inverse covariance."""

    def __init__(self, metric: Metric, X: Floats) -> None:
        assert metric.arguments is not None
        self._root, self._centre = metric.arguments["root"], X.mean(axis=0)

    def embed(self, X: Floats) -> tuple[Floats, Floats]:
        centred = X - self._centre
        # A sum of n products errs by at most n roundings of their sizes, here and again in ``measure``.
        errors = np.abs(centred) @ np.abs(self._root).sum(axis=1) * (2 * (X.shape[1] + 2) * _EPSILON)
        return centred @ self._root, errors

    def measure(self, first: Floats, second: Floats) -> Floats:
        # Row by row, since a product of whole matrices rounds according to the batch.
        gaps = np.vecmat(first - second, self._root)
        return np.sqrt(np.vecdot(gaps, gaps))

    def reach(self, distance: Any) -> Any:
        return distance

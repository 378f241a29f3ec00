"""The indexes for rows or distances that have no place in an ``Index``, and the choice between them all."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from voisin import parallel
from voisin.errors import VoisinError
from voisin.learners.arguments import filled_out, unit_for_squares
from voisin.learners.neighbors.index import TIE, BaseIndex, Consumer, Floats, Index, Ints
from voisin.learners.neighbors.kernels.exact import Neighbourhoods, among_measured
from voisin.learners.neighbors.kernels.metric import EMBEDDED, FUNCTION, METRICS, Metric
from voisin.learners.neighbors.kernels.points import NO_COPIES, merge_rows
from voisin.learners.neighbors.kernels.shortlist import UNKNOWN
from voisin.learners.neighbors.kernels.sparse import SPARSE_METRICS, Compressed, row_sizes, sparse_distances
from voisin.locale import msg, plural

# The distances from the queries ``start:stop`` to every row.
Measure = Callable[[int, int], Floats]

# A sparse matrix that stores this share of its cells is searched faster once filled out.
_DENSE_ENOUGH = 0.05
# A block of distances takes 2 MB, which stays in the cache while the nearest are picked.
_PAIRS_PER_BLOCK = 1 << 18
# With this many groups of rows, two of the K nearest are seldom in the same one.
_FEWEST_GROUPS, _GROUPS_PER_NEIGHBOUR = 1024, 8
# A tie of this many times K rows is worth cutting short.
_VAST_TIE = 100
# A formula such as 1 - cos can fall this far below 0 between equal rows, in float32.
_ROUNDING = 1e-6
_EPSILON = float(np.finfo(np.float64).eps)
# The cells of the differences that are measured at once.
_CELLS_AT_ONCE = 1 << 16
# What multiplies the length of a shortlist that ended in a tie.
_DEEPENING = 4


def new_index(X: Any, metric: Metric, algorithm: str = "auto", leaf_size: int = 30) -> BaseIndex:
    """The kind of index that suits these rows and this distance."""
    mostly_zeros = sparse.issparse(X) and (X.nnz + X.shape[0]) < _DENSE_ENOUGH * math.prod(X.shape)
    if metric.name == "precomputed":
        return PrecomputedIndex(X, metric)
    if metric.name == "jaccard" or (mostly_zeros and metric.name in SPARSE_METRICS and not metric.weights):
        return SparseIndex(X, metric)
    if metric.name in EMBEDDED:
        return EmbeddedIndex(X, metric, algorithm, leaf_size)
    return Index(X, metric, algorithm, leaf_size) if metric.name in METRICS else PairwiseIndex(X, metric)


class PairwiseIndex(BaseIndex):
    """Measures a block of queries against every row, by scikit-learn's ``pairwise_distances``."""

    def _measure(self, queries: Any) -> Measure:
        from sklearn.metrics import pairwise_distances

        metric, X = self.metric, self._X
        how = metric.function or metric.name
        if not callable(how):
            X, queries = filled_out(X), filled_out(queries)
        given = {"metric": how, "ensure_all_finite": False, **(metric.arguments or {})}
        pairwise = getattr(how, "pairwise", partial(pairwise_distances, **given))

        def measure(start: int, stop: int) -> Floats:
            found = np.asarray(pairwise(queries[start:stop], X), np.float64)
            if (least := np.fmin.reduce(found, None, initial=0)) < -_ROUNDING:
                problem = msg(
                    "The function given as metric returned {value}, but a distance is 0 or more. "
                    "For a similarity, return its largest possible value minus the similarity.",
                    value=float(least),
                )
                raise VoisinError(problem)
            # Rows that cannot be compared come last.
            return np.where(np.isnan(found), np.inf, np.maximum(found, 0))

        return measure

    def _search_first(self, queries: Any, k: int, consume: Consumer) -> None:
        self._run(queries, k, UNKNOWN, consume, whole_ties=False)

    def _run(self, queries: Any, k: int, radius: float, consume: Consumer, whole_ties: bool = True) -> None:
        measure = self._measure(queries)

        def answer(block: tuple[int, int]) -> None:
            distances = measure(*block)
            reach: Any = _at_least_kth(distances, k) if k else radius
            within = distances <= (reach * (1 + TIE) if k and whole_ties else reach)
            if not whole_ties and np.count_nonzero(within) > _VAST_TIE * k * len(within):
                # A text that shares no word ties with every row. After K rows, only nearer ones matter.
                for line, chosen, limit in zip(distances, within, reach, strict=True):
                    after = _after_first(chosen, k)
                    np.less(line[after:], limit, out=chosen[after:])
            near = np.flatnonzero(within)
            firsts = np.arange(len(distances) + 1) * self.n_rows
            starts = near.searchsorted(firsts)
            points = near - firsts[:-1].repeat(np.diff(starts))
            consume(
                among_measured(np.arange(*block), starts, points, distances.take(near), NO_COPIES, k, radius)
            )

        blocks = parallel.blocks(queries.shape[0], max(_PAIRS_PER_BLOCK // self.n_rows, 1))
        # A user's function may not expect threads, and would hold the GIL anyway.
        with parallel.budget(1 if self.metric.name == FUNCTION else None):
            parallel.run(answer, blocks)


class SparseIndex(PairwiseIndex):
    """Keeps the rows column by column too, so that a query meets only those that share its columns."""

    def __init__(self, X: Any, metric: Metric) -> None:
        super().__init__(X, metric)
        self._kind = SPARSE_METRICS.index(metric.name)
        cells = X.data if sparse.issparse(X) else X
        self._unit = unit_for_squares(cells) if metric.name == "euclidean" and cells.size else 1.0
        matrix, self._rows, self._sizes = self._prepare(X)
        self._columns = Compressed.of(matrix.tocsc())

    def _prepare(self, X: Any) -> tuple[Any, Compressed, Floats]:
        matrix = sparse.csr_array(X, dtype=np.float64, copy=True)
        if not matrix.has_sorted_indices:
            # TfidfVectorizer leaves them unsorted. Transposing twice is three times faster than sorting.
            matrix = matrix.tocsc().tocsr()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        matrix.data /= self._unit
        if self.metric.name == "jaccard":
            matrix.data[:] = 1
        elif self.metric.name == "cosine":
            matrix = _directions(matrix)
        rows, sizes = Compressed.of(matrix), np.empty(matrix.shape[0])
        row_sizes(self._kind, rows, sizes)
        return matrix, rows, sizes

    def _measure(self, queries: Any) -> Measure:
        _, asked, sizes = self._prepare(queries)

        def measure(start: int, stop: int) -> Floats:
            out = np.empty((stop - start, self.n_rows))
            sparse_distances(self._kind, self._rows, self._columns, self._sizes, asked, sizes, start, out)
            return out if self._unit == 1 else out * self._unit

        return measure


class PrecomputedIndex(PairwiseIndex):
    """A query is its distances to the training rows. In a sparse one, only stored entries are neighbours."""

    def __init__(self, X: Any, metric: Metric) -> None:
        if X.shape[0] != X.shape[1]:
            problem = msg(
                'With metric="precomputed", X must be square: the distances between the training rows. '
                "It has {rows} rows and {columns} columns.",
                rows=X.shape[0],
                columns=X.shape[1],
            )
            raise VoisinError(problem)
        _check_not_negative(X)
        super().__init__(X, metric)

    def _measure(self, queries: Any) -> Measure:
        return lambda start, stop: np.asarray(queries[start:stop], np.float64)

    def _run(self, queries: Any, k: int, radius: float, consume: Consumer, whole_ties: bool = True) -> None:
        _check_not_negative(queries)
        if not sparse.issparse(queries):
            super()._run(queries, k, radius, consume, whole_ties)
            return
        counts = np.diff(queries.indptr)
        if counts.min() < k:
            problem = plural(
                "The search needs {n} neighbour for each row, but the graph has only {held} for one of "
                "them. Use a smaller K, or make the graph with more neighbours.",
                "The search needs {n} neighbours for each row, but the graph has only {held} for one of "
                "them. Use a smaller K, or make the graph with more neighbours.",
                k,
                held=int(counts.min()),
            )
            raise VoisinError(problem)

        def answer(block: tuple[int, int]) -> None:
            start, stop = block
            starts = queries.indptr[start : stop + 1].astype(np.intp)
            points, distances = (part[starts[0] : starts[-1]] for part in (queries.indices, queries.data))
            starts -= starts[0]
            consume(among_measured(np.arange(*block), starts, points, distances, NO_COPIES, k, radius))

        parallel.run(answer, parallel.blocks(len(counts), _PAIRS_PER_BLOCK // (1 + int(counts.mean())) or 1))


class EmbeddedIndex(BaseIndex):
    """The haversine and Mahalanobis distances, searched through Euclidean coordinates that order rows alike.

    Rounding moves those coordinates a little, so they only shortlist. The shortlist is measured from the
    differences of the rows themselves, and made longer until its last point is proven too far to matter.
    """

    def __init__(self, X: NDArray[Any], metric: Metric, algorithm: str, leaf_size: int) -> None:
        super().__init__(X, metric, algorithm, leaf_size)
        X = np.ascontiguousarray(filled_out(X), np.float64)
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


def _at_least_kth(distances: Floats, k: int) -> Floats:
    """For each query, a distance that holds K rows and few more: K minima of separate groups are K rows."""
    queries, rows = distances.shape
    groups = min(max(_FEWEST_GROUPS, _GROUPS_PER_NEIGHBOUR * k), rows)
    minima = distances[:, : rows - rows % groups].reshape(queries, -1, groups).min(axis=1)
    return np.partition(minima, k - 1, axis=1)[:, k - 1 : k]


def _after_first(chosen: NDArray[np.bool_], k: int) -> int:
    """A position with at least K chosen rows before it."""
    after = k
    while after < len(chosen) and np.count_nonzero(chosen[:after]) < k:
        after *= 4
    return after


def _directions(matrix: Any) -> Any:
    """Rows of unit length, by the rules of ``space.directions``."""
    counts = np.diff(matrix.indptr)
    starts, lengths = matrix.indptr[:-1][counts > 0], counts[counts > 0]
    matrix.data /= np.repeat(np.maximum.reduceat(np.abs(matrix.data), starts), lengths)
    matrix.data /= np.repeat(np.sqrt(np.add.reduceat(matrix.data**2, starts)), lengths)
    return sparse.hstack([matrix, sparse.csr_array((counts == 0)[:, np.newaxis])], format="csr")


def _check_not_negative(distances: Any) -> None:
    if np.fmin.reduce(distances.data if sparse.issparse(distances) else distances, None, initial=0) < 0:
        raise VoisinError(msg("Negative values in data cannot be distances. Give distances from 0 up."))

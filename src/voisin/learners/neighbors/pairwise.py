"""Searches that meet every pair of rows: sparse rows, distances given in advance, and a user's function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from voisin import parallel
from voisin.errors import VoisinError
from voisin.learners.arguments import filled_out, unit_for_squares
from voisin.learners.neighbors.index import TIE, BaseIndex, Consumer, Floats
from voisin.learners.neighbors.kernels.exact import among_measured
from voisin.learners.neighbors.kernels.metric import FUNCTION, Metric
from voisin.learners.neighbors.kernels.points import NO_COPIES
from voisin.learners.neighbors.kernels.shortlist import UNKNOWN
from voisin.learners.neighbors.kernels.sparse import SPARSE_METRICS, Compressed, row_sizes, sparse_distances
from voisin.locale import msg, plural

# The distances from the queries ``start:stop`` to every row.
Measure = Callable[[int, int], Floats]

# A block of distances takes 2 MB, which stays in the cache while the nearest are picked.
_PAIRS_PER_BLOCK = 1 << 18
# With this many groups of rows, two of the K nearest are seldom in the same one.
_FEWEST_GROUPS, _GROUPS_PER_NEIGHBOUR = 1024, 8
# A tie of this many times K rows is worth cutting short.
_VAST_TIE = 100
# A formula such as 1 - cos can fall this far below 0 between equal rows, in float32.
_ROUNDING = 1e-6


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

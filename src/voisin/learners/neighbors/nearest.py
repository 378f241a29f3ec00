"""The neighbour search behind scikit-learn's interface."""

from __future__ import annotations

import itertools
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.learners.arguments import check_number, checked_matrix
from voisin.learners.neighbors.distance import RowDistance, without_self
from voisin.learners.neighbors.index import Index
from voisin.learners.neighbors.kernels.metric import Metric, check_number_or_infinity
from voisin.learners.neighbors.planner import ALGORITHMS
from voisin.locale import msg

_MODES = ("connectivity", "distance")

Sparse: TypeAlias = sparse.csr_matrix | sparse.csr_array


def checked_k(k: Any, rows: float, in_folds: bool = False) -> int:
    """K, if there are that many ``rows`` to choose from. In folds, those are the rows of the smallest."""
    check_number("K", k, least=1, whole=True)
    if k <= rows:
        return int(k)
    if in_folds:
        message = msg(
            "K is {k}, but the smallest training fold has {rows} rows. Use K up to {rows}, or more folds.",
            k=int(k),
            rows=rows,
        )
    else:
        message = msg(
            "K is {k}, but the number of training rows to choose from is {rows}. "
            "Use a smaller K, or more rows.",
            k=int(k),
            rows=int(rows),
        )
    raise VoisinError(message)


class NeighborSearch:
    """What every neighbour estimator shares: checks, the index, and the queries."""

    n_neighbors: int
    algorithm: str
    leaf_size: int
    metric: str
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    # What ``fit`` sets last. One that fails leaves no model, since old and new arrays would not match.
    _fitted_mark = "_index"

    def _fit_index(self, X: Any) -> None:
        """Check the search's parameters and the training rows, and index them."""
        vars(self).pop(self._fitted_mark, None)
        check_number("n_neighbors", self.n_neighbors, least=1, whole=True)
        check_number("leaf_size", self.leaf_size, least=1, whole=True)
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        with parallel.budget(self.n_jobs):
            X = checked_matrix(self, X, reset=True, allow_nan=self.metric == "gower")
            metric = Metric.parse(self.metric, X.shape[1], self.p, self.metric_params)
            self._index = Index(X, metric, self.algorithm, int(self.leaf_size))
        self._fit_X = X
        self.n_samples_fit_ = len(X)
        self.effective_metric_, self.effective_metric_params_ = metric.effective(self.metric_params)

    def _check_queries(self, X: Any) -> NDArray[Any]:
        """The queries as a float matrix of the training width."""
        self._check_fitted()
        return checked_matrix(self, X, reset=False, allow_nan=self._index.metric.name == "gower")

    def _check_k(self, k: Any) -> int:
        return checked_k(k, self.n_samples_fit_)

    def _check_fitted(self) -> None:
        if not hasattr(self, self._fitted_mark):
            check_is_fitted(self, self._fitted_mark)

    def row_distance(self) -> RowDistance:
        return RowDistance(self._index.fixed_metric)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The K nearest training rows of each query, by distance and then row number.

        Without ``X``, each training row is a query, and is not its own neighbour.
        """
        self._check_fitted()
        others = self.n_samples_fit_ - (X is None)
        k = checked_k(self.n_neighbors if n_neighbors is None else n_neighbors, others)
        with parallel.budget(self.n_jobs):
            if X is None:
                distances, rows = without_self(
                    *self._index.nearest(self._fit_X, k + 1), np.arange(others + 1)
                )
            else:
                distances, rows = self._index.nearest(self._check_queries(X), k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Sparse:
        """A sparse matrix of queries by training rows: 1, or the distance, at each neighbour."""
        check_choice("mode", mode, _MODES)
        distances, rows = self.kneighbors(X, n_neighbors)
        return self._graph(np.arange(0, rows.size + 1, rows.shape[1]), rows.ravel(), distances.ravel(), mode)

    def _graph(
        self, starts: NDArray[np.intp], rows: NDArray[np.intp], distances: NDArray[np.float64], mode: str
    ) -> Sparse:
        values = distances if mode == "distance" else np.ones(len(rows))
        kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
        return kind((values, rows, starts), shape=(len(starts) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = self.metric == "gower"
        return tags


class NearestNeighbors(NeighborSearch, BaseEstimator):
    """Exact neighbour search, with the parameters and methods of scikit-learn's class."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of ``X``."""
        check_number_or_infinity("radius", self.radius, least=0)
        self._fit_index(X)
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """For each query, an array of the training rows at ``radius`` or nearer.

        They always come by distance and then row number, which satisfies either ``sort_results``.
        """
        starts, distances, rows = self._within(X, radius)
        found = _ragged(rows, starts)
        return (_ragged(distances, starts), found) if return_distance else found

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Sparse:
        """A sparse matrix of queries by training rows: 1, or the distance, at each row within ``radius``."""
        check_choice("mode", mode, _MODES)
        starts, distances, rows = self._within(X, radius)
        return self._graph(starts, rows, distances, mode)

    def _within(
        self, X: Any, radius: float | None
    ) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.intp]]:
        self._check_fitted()
        radius = self.radius if radius is None else radius
        check_number_or_infinity("radius", radius, least=0)
        with parallel.budget(self.n_jobs):
            queries = self._fit_X if X is None else self._check_queries(X)
            starts, distances, rows = self._index.within(queries, radius)
        if X is not None:
            return starts, distances, rows
        others = rows != np.repeat(np.arange(self.n_samples_fit_), np.diff(starts))
        return np.concatenate([[0], np.cumsum(others)])[starts], distances[others], rows[others]


def _ragged(values: NDArray[Any], starts: NDArray[np.intp]) -> NDArray[np.object_]:
    parts = (values[start:stop] for start, stop in itertools.pairwise(starts.tolist()))
    return np.fromiter(parts, object, len(starts) - 1)

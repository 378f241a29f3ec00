"""The neighbour search behind scikit-learn's interface."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.learners.arguments import check_number, checked_matrix
from voisin.learners.learner import MatrixEstimator
from voisin.learners.neighbors.index import Floats, Ints, RowDistance, without_self
from voisin.learners.neighbors.kernels.metric import (
    WITH_GAPS,
    Metric,
    check_number_or_infinity,
)
from voisin.learners.neighbors.other_indexes import new_index
from voisin.learners.neighbors.planner import ALGORITHMS
from voisin.locale import msg, plural
from voisin.table.labels import check_length

_MODES = ("connectivity", "distance")

Sparse: TypeAlias = sparse.csr_matrix | sparse.csr_array


def checked_k(k: Any, rows: float, in_folds: bool = False) -> int:
    """K, if there are that many ``rows`` to choose from. In folds, those are the rows of the smallest."""
    check_number("K", k, least=1, whole=True)
    if k <= rows:
        return int(k)
    if in_folds:
        message = plural(
            "K is {k}, but the smallest training fold has {n} row. Use K up to {n}, or more folds.",
            "K is {k}, but the smallest training fold has {n} rows. Use K up to {n}, or more folds.",
            int(rows),
            k=int(k),
        )
    else:
        message = msg(
            "K is {k}, but the number of training rows to choose from is {rows}. "
            "Use a smaller K, or more rows.",
            k=int(k),
            rows=int(rows),
        )
    raise VoisinError(message)


@dataclass(kw_only=True, repr=False, eq=False)
class IndexedRows:
    """What every neighbour estimator shares: the parameters of the search, their checks, and the index."""

    algorithm: str = "auto"
    leaf_size: int = 30
    p: float = 2
    metric: Any = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None

    # What ``fit`` sets last. One that fails leaves no model, since old and new arrays would not match.
    _fitted_mark = "_index"

    def _fit_index(self, X: Any) -> None:
        """Check the search's parameters and the training rows, and index them."""
        vars(self).pop(self._fitted_mark, None)
        check_number("leaf_size", self.leaf_size, least=1, whole=True)
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        # A K or a radius of None leaves each query to give its own.
        if (k := getattr(self, "n_neighbors", None)) is not None:
            check_number("n_neighbors", k, least=1, whole=True)
        if (radius := getattr(self, "radius", None)) is not None:
            check_number_or_infinity("radius", radius, least=0)
        with parallel.budget(self.n_jobs):
            X = self._checked(X, reset=True)
            metric = Metric.parse(self.metric, X.shape[1], self.p, self.metric_params)
            self._index = new_index(X, metric, self.algorithm, int(self.leaf_size))
        self._fit_X = X
        self.n_samples_fit_ = X.shape[0]
        self.effective_metric_, self.effective_metric_params_ = metric.effective(self.metric_params)

    def _check_queries(self, X: Any) -> NDArray[Any]:
        """The queries as a float matrix of the training width. None stands for the training rows."""
        if not hasattr(self, self._fitted_mark):
            check_is_fitted(self, self._fitted_mark)
        return self._fit_X if X is None else self._checked(X, reset=False)

    def _checked(self, X: Any, reset: bool) -> Any:
        metric = self.metric if reset else self._index.metric.name
        if metric == "precomputed" and sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
            problem = msg(
                "A {kind} matrix cannot tell a distance of 0 from no neighbour. Give the graph as CSR.",
                kind=X.format.upper(),
            )
            raise VoisinError(problem)
        return checked_matrix(self, X, reset, allow_nan=metric in WITH_GAPS)

    def row_distance(self) -> RowDistance:
        return RowDistance(self._index.fixed_metric)

    def _graph(self, starts: Ints, rows: Ints, distances: Floats, mode: str) -> Sparse:
        values = distances if mode == "distance" else np.ones(len(rows))
        kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
        return kind((values, rows, starts), shape=(len(starts) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan, tags.input_tags.sparse = self.metric in WITH_GAPS, True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


class NeighborSearch(IndexedRows):
    """The queries for the K nearest rows."""

    n_neighbors: int

    def _check_k(self, k: Any) -> int:
        return checked_k(k, self.n_samples_fit_)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The K nearest training rows of each query, by distance and then row number.

        Without ``X``, each training row is a query, and is not its own neighbour.
        """
        with parallel.budget(self.n_jobs):
            queries, own = self._check_queries(X), X is None
            k = checked_k(self.n_neighbors if n_neighbors is None else n_neighbors, self.n_samples_fit_ - own)
            distances, rows = self._index.nearest(queries, k + own)
        if own:
            distances, rows = without_self(distances, rows, np.arange(len(rows)))
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Sparse:
        """A sparse matrix of queries by training rows: 1, or the distance, at each neighbour."""
        check_choice("mode", mode, _MODES)
        distances, rows = self.kneighbors(X, n_neighbors)
        return self._graph(np.arange(0, rows.size + 1, rows.shape[1]), rows.ravel(), distances.ravel(), mode)


class RadiusSearch(IndexedRows):
    """The queries for the rows within a distance."""

    radius: float

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """For each query, an array of the training rows at ``radius`` or nearer. Each may have its own.

        They always come by distance and then row number, which satisfies either ``sort_results``.
        """
        starts, distances, rows = self._within(X, radius)
        found = _ragged(rows, starts)
        return (_ragged(distances, starts), found) if return_distance else found

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Sparse:
        """A sparse matrix of queries by training rows: 1, or the distance, at each row within ``radius``."""
        check_choice("mode", mode, _MODES)
        starts, distances, rows = self._within(X, radius)
        return self._graph(starts, rows, distances, mode)

    def _within(self, X: Any, radius: Any) -> tuple[Ints, Floats, Ints]:
        queries, radius = self._check_queries(X), self.radius if radius is None else radius
        several = np.ndim(radius) > 0
        if several:
            radius = np.asarray(radius)
            check_length("radius", radius, queries.shape[0])
            check_number_or_infinity("radius", radius.min(), least=0)
        widest = radius.max() if several else radius
        check_number_or_infinity("radius", widest, least=0)
        with parallel.budget(self.n_jobs):
            starts, distances, rows = self._index.within(queries, widest)
        if X is not None and not several:
            return starts, distances, rows
        owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        kept = (distances <= (radius[owners] if several else radius)) & ((X is not None) | (rows != owners))
        return np.concatenate([[0], np.cumsum(kept)])[starts], distances[kept], rows[kept]


@dataclass(kw_only=True, repr=False, eq=False)
class NearestNeighbors(NeighborSearch, RadiusSearch, MatrixEstimator):
    """Exact neighbour search, with the parameters and methods of scikit-learn's class."""

    n_neighbors: int = 5
    radius: float = 1.0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of ``X``."""
        self._fit_index(X)
        return self


@dataclass(kw_only=True, repr=False, eq=False)
class KNeighborsTransformer(
    NeighborSearch, ClassNamePrefixFeaturesOutMixin, TransformerMixin, MatrixEstimator
):
    """Turns rows into the sparse graph of their neighbours, for an estimator with ``metric="precomputed"``.

    With ``mode="distance"`` a row has one more neighbour, since a training row counts itself.
    """

    mode: str = "distance"
    n_neighbors: int = 5

    def fit(self, X: Any, y: Any = None) -> Self:
        check_choice("mode", self.mode, _MODES)
        self._fit_index(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> Sparse:
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


def _ragged(values: NDArray[Any], starts: Ints) -> NDArray[np.object_]:
    parts = (values[start:stop] for start, stop in itertools.pairwise(starts.tolist()))
    return np.fromiter(parts, object, len(starts) - 1)

"""Fills missing cells from the nearest rows that have them."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.learners.arguments import check_flag, check_number, checked_matrix
from voisin.learners.learner import MatrixEstimator
from voisin.learners.neighbors import voting
from voisin.learners.neighbors.index import BaseIndex, Neighbourhoods, distinct_rows
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.learners.neighbors.kernels.votes import MEAN, Floats, new_voters
from voisin.learners.neighbors.other_indexes import new_index
from voisin.learners.neighbors.voting import VoteCounter, Weighting
from voisin.locale import msg

# The neighbours held at once, about 25 MB. Each batch of them costs a pass over the training rows.
_MOST_HELD = 2_000_000


@dataclass(kw_only=True, repr=False, eq=False)
class KNNImputer(OneToOneFeatureMixin, TransformerMixin, MatrixEstimator):
    """Each missing cell becomes the mean of that column over the K nearest rows that have it.

    The distance uses the columns that both rows have. Rows tied at the K-th distance share the places that
    remain. A row that shares no column with any of them gets the column's mean.
    """

    missing_values: Any = np.nan
    n_neighbors: int = 5
    weights: Weighting = "uniform"
    metric: Any = "nan_euclidean"
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        check_number("n_neighbors", self.n_neighbors, least=1, whole=True)
        voting.check_options(self.weights, "share")
        if not callable(self.metric):
            check_choice("metric", self.metric, ("nan_euclidean",))
        for name in ("copy", "add_indicator", "keep_empty_features"):
            check_flag(name, getattr(self, name))
        self._rows = self._with_gaps(X, reset=True, copy=True)
        gaps = np.isnan(self._rows)
        self._known = len(gaps) - gaps.sum(axis=0)
        self._means = self._rows.sum(axis=0, dtype=np.float64, where=~gaps) / np.maximum(self._known, 1)
        self._kept = (self._known > 0) | self.keep_empty_features
        self.indicator_ = None
        if self.add_indicator:
            from sklearn.impute import MissingIndicator

            self.indicator_ = MissingIndicator(error_on_new=False).fit(self._rows)
        self._index = self._index_of(self._rows)
        return self

    def transform(self, X: Any) -> NDArray[Any]:
        """A column that was empty in ``fit`` is left out or, with ``keep_empty_features``, becomes 0."""
        check_is_fitted(self, "_index")
        X = self._with_gaps(X, reset=False, copy=self.copy)
        gaps = np.isnan(X)
        rows = np.flatnonzero(gaps.any(axis=1))
        rows = rows[~gaps[rows][:, self._known > 0].all(axis=1)]
        if len(rows):
            # Rows that are nearly empty are often equal, and are the slowest to search, for their ties.
            firsts, lines = distinct_rows(X[rows])
            X[rows] = self._filled(X[rows[firsts]])[lines]
        np.copyto(X, self._means, "same_kind", np.isnan(X))
        X[:, self._known == 0] = 0
        X = X if self._kept.all() else X[:, self._kept]
        return X if self.indicator_ is None else np.hstack([X, gaps[:, self.indicator_.features_]])

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        names = super().get_feature_names_out(input_features)
        flagged = [] if self.indicator_ is None else names[self.indicator_.features_]
        return np.array([*names[self._kept], *(f"missingindicator_{name}" for name in flagged)], object)

    def _filled(self, queries: NDArray[Any]) -> NDArray[Any]:
        """One search serves the columns that most rows have. What it leaves is searched among fewer rows."""
        filled, left = queries.copy(), np.isnan(queries) & (self._known > 0)
        shares = self._known / len(self._rows)
        if common := np.flatnonzero(left.any(axis=0) & (shares >= voting.SMALLEST_SHARE)).tolist():
            depth = voting.depth_to_find(self.n_neighbors, shares[common].min())
            self._fill(queries, filled, left, common, self._index, self._rows, depth)
        # Columns are often missing together, and then share their search.
        groups: dict[bytes, list[int]] = {}
        for column in np.flatnonzero(left.any(axis=0)).tolist():
            groups.setdefault(np.isnan(self._rows[:, column]).tobytes(), []).append(column)

        def fill_apart(columns: list[int]) -> None:
            donors = self._rows[~np.isnan(self._rows[:, columns[0]])]
            self._fill(queries, filled, left, columns, self._index_of(donors), donors, self.n_neighbors)

        parallel.run(fill_apart, list(groups.values()))
        return filled

    def _fill(
        self,
        queries: NDArray[Any],
        filled: NDArray[Any],
        left: NDArray[np.bool_],
        columns: list[int],
        index: BaseIndex,
        donors: NDArray[Any],
        depth: int,
    ) -> None:
        """The cells of these columns that find enough neighbours go into ``filled``, and out of ``left``."""
        rows, depth = np.flatnonzero(left[:, columns].any(axis=1)), min(depth, len(donors))
        # The rows of a point are equal, so their order serves every column.
        blank = new_voters(index.points, MEAN, np.zeros(len(donors)), 0, None)

        def vote(found: Neighbourhoods) -> None:
            owners, work = rows[found.queries], voting.buffers_for(found, blank)
            plain = self.weights == "uniform" and np.isfinite(found.distances).all()
            weights = self.weights if plain else partial(_weigh, self.weights)
            for column in columns:
                slots, values = np.flatnonzero(left[owners, column]), donors[:, column].astype(np.float64)
                voters = blank._replace(values=values).reweighed(1.0 - np.isnan(values))
                settings = min(self.n_neighbors, self._known[column]), weights, "share", -1
                counter = VoteCounter(voters, voting.passes_for((settings,)), len(slots), proba=False)
                again = counter.answer(found, work, depth, slots, np.arange(len(slots)))
                filled[owners[slots], column] = counter.predictions().values[0]
                left[owners[slots], column], left[owners[slots[again]], column] = False, True

        index.search_in_batches(queries[rows], depth, _MOST_HELD, vote)

    def _index_of(self, rows: NDArray[Any]) -> BaseIndex:
        params = {"missing_values": np.nan} if callable(self.metric) else None
        return new_index(rows, Metric.parse(self.metric, rows.shape[1], params=params))

    def _with_gaps(self, X: Any, reset: bool, copy: bool) -> NDArray[Any]:
        """As floats, with NaN in the missing cells."""
        coded = self._code() is not None
        X = checked_matrix(self, X, reset, allow_nan=not coded)
        X = X.copy() if copy or not X.flags.writeable else X
        if coded:
            X[np.equal(X, self.missing_values)] = np.nan
        return X

    def _code(self) -> Any:
        """The number that stands for a missing cell, unless that is NaN, None or pandas' NA."""
        code = self.missing_values
        if isinstance(code, str):
            raise VoisinError(
                msg("missing_values is {value}. Give a number, or numpy.nan.", value=repr(code))
            )
        return code if isinstance(code, numbers.Real) and code == code else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._code() is None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _weigh(weights: Weighting, distances: Floats) -> Floats:
    """A row at an infinite distance shares no column. It counts only if they all are, and then equally."""
    comparable = np.isfinite(distances)
    if callable(weights):
        given = weights(np.where(comparable, distances, np.nan))
        given = 1 if given is None else np.nan_to_num(given, posinf=np.inf)
    else:
        with np.errstate(divide="ignore"):
            given = distances ** -float({"distance": 1, "inverse_square": 2}.get(weights or "", 0))
    return np.where(comparable[:, :1], np.where(comparable, given, 0), 1)

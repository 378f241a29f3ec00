"""The classifier and the regressor in which every row within a radius votes."""

from __future__ import annotations

import math
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from voisin import parallel
from voisin.errors import VoisinError, abridge
from voisin.learners.arguments import class_columns, numeric_targets
from voisin.learners.learner import Predictions
from voisin.learners.neighbors import voting
from voisin.learners.neighbors.kernels.metric import check_number_or_infinity
from voisin.learners.neighbors.kernels.votes import CLASSES, MEAN, Floats, Ints, Voters, new_voters
from voisin.learners.neighbors.nearest import RadiusSearch
from voisin.learners.neighbors.voting import VoteCounter, Weighting
from voisin.locale import msg, plural
from voisin.notices import VoisinWarning


class _RadiusVote(RadiusSearch, BaseEstimator):
    weights: Weighting
    # One for each column of the target.
    _voters: list[Voters]
    _fitted_mark = "_voters"

    def _fit_rows(self, X: Any) -> None:
        check_number_or_infinity("radius", self.radius, least=0)
        voting.check_options(self.weights, "all")
        self._fit_index(X)

    def _vote(self, X: Any, proba: bool) -> tuple[list[Predictions], Ints]:
        """The predictions for each column of the target, and the rows that have no neighbour."""
        with parallel.budget(self.n_jobs):
            queries, passes = (
                self._check_queries(X),
                voting.passes_for(((math.inf, self.weights, "all", -1),)),
            )
            left_out = voting.leaving_out(self._index) if X is None else None
            counters = [VoteCounter(one, passes, queries.shape[0], proba, left_out) for one in self._voters]
            alone = voting.vote_on(counters, partial(self._index.search_within, queries, self.radius), 0)
        return [counter.predictions() for counter in counters], np.sort(alone)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class RadiusNeighborsClassifier(ClassifierMixin, _RadiusVote):
    """The class with most votes among the rows within ``radius``. Ties are settled as in KNN.

    A row with no neighbour gets ``outlier_label``: a label, or ``"most_frequent"``. None is an error.
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        self._fit_rows(X)
        self._classes, columns = class_columns(self, y, self.n_samples_fit_)
        self.outputs_2d_ = len(columns) > 1
        self.classes_ = self._classes if self.outputs_2d_ else self._classes[0]
        self.outlier_label_ = self._outlier_labels(columns)
        self._voters = [
            new_voters(self._index.points, CLASSES, numbers, len(classes), None)
            for classes, numbers in zip(self._classes, columns, strict=True)
        ]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """With ``X=None``, each training row is predicted from the others."""
        made, alone = self._vote(X, proba=False)
        columns = [classes[one.values[0]] for classes, one in zip(self._classes, made, strict=True)]
        for column, label in enumerate(self._labels_for(alone)):
            # The label may be longer than any class.
            columns[column] = columns[column].astype(np.result_type(columns[column], np.array(label)))
            columns[column][alone] = label
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote. A row whose ``outlier_label`` is no class has only zeros."""
        made, alone = self._vote(X, proba=True)
        tables = [one.proba[0] for one in made if one.proba is not None]
        for table, classes, label in zip(tables, self._classes, self._labels_for(alone), strict=False):
            table[alone] = classes == label
            if label not in classes:
                text = _no_neighbours(alone, msg("outlier_label is no class, so every share is then 0."))
                warnings.warn(str(text), VoisinWarning, stacklevel=2)
        return tables if self.outputs_2d_ else tables[0]

    def _labels_for(self, alone: Ints) -> list[Any]:
        if len(alone) and self.outlier_label_ is None:
            remedy = msg("Use a larger radius, or give outlier_label.")
            raise VoisinError(_no_neighbours(alone, remedy))
        return (self.outlier_label_ or []) if len(alone) else []

    def _outlier_labels(self, columns: list[Ints]) -> list[Any] | None:
        given, pairs = self.outlier_label, zip(self._classes, columns, strict=True)
        if given is None:
            return None
        if isinstance(given, str) and given == "most_frequent":
            return [classes[np.bincount(numbers).argmax()] for classes, numbers in pairs]
        labels = list(given) if np.iterable(given) and not isinstance(given, str) else [given] * len(columns)
        if len(labels) != len(columns) or not all(
            np.ndim(label) == 0 and isinstance(label, str) == isinstance(classes[0], str)
            for label, classes in zip(labels, self._classes, strict=True)
        ):
            problem = msg(
                "outlier_label is {value}. Give one label for each target, of the same type as its classes.",
                value=repr(given),
            )
            raise VoisinError(problem)
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RadiusNeighborsRegressor(RegressorMixin, _RadiusVote):
    """The weighted mean of the targets of the rows within ``radius``. With none, it is NaN, and it warns."""

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        self._fit_rows(X)
        targets = numeric_targets(self, y, self.n_samples_fit_)
        self._flat = targets.ndim == 1
        columns = targets.reshape(len(targets), -1).T
        self._voters = [new_voters(self._index.points, MEAN, column, 0, None) for column in columns]
        return self

    def predict(self, X: Any) -> Floats:
        """With ``X=None``, each training row is predicted from the others."""
        made, alone = self._vote(X, proba=False)
        table = np.column_stack([one.values[0] for one in made])
        table[alone] = np.nan
        if len(alone):
            text = _no_neighbours(alone, msg("The prediction is then NaN."))
            warnings.warn(str(text), VoisinWarning, stacklevel=2)
        return table[:, 0] if self._flat else table


def _no_neighbours(alone: Ints, then: Any) -> Any:
    return plural(
        "{n} row has no neighbour within the radius: position {rows}. {then}",
        "{n} rows have no neighbour within the radius: positions {rows}. {then}",
        len(alone),
        rows=abridge(list(map(str, alone[:100]))),
        then=then,
    )

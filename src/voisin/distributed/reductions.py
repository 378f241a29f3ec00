"""Least squares and inertia. Each shard is reduced where it lives to a few numbers, which are merged."""

from __future__ import annotations

from typing import Any, Self

import dask
import numpy as np
from sklearn.utils.validation import check_is_fitted

from voisin.distributed.tasks import (
    as_matrix,
    check_cluster,
    check_names,
    column_names,
    note_names,
    row_blocks,
    task,
)
from voisin.errors import VoisinError
from voisin.learners.arguments import checked_matrix, numeric_targets, row_weights
from voisin.learners.linear import regression
from voisin.learners.linear.kernels.least_squares import Reduction
from voisin.locale import msg, plural
from voisin.metrics.inertia import Inertia, Moments, read_labels
from voisin.metrics.inertia import inertia as local_inertia
from voisin.notices import Notice


class LinearRegression(regression.LinearRegression):
    """Fits on a Dask array or dataframe. Dask queries give a lazy Dask array."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_cluster()
        parts = dask.compute(
            *(task(_reduce, *block) for block in row_blocks(X, y=y, sample_weight=sample_weight))
        )
        merged = Reduction.merge(parts)
        if not merged.rows:
            raise VoisinError(
                msg("Every weight in sample_weight is zero. Give at least one row a weight above 0.")
            )
        self.fit_reduction(merged)
        note_names(self, X)
        return self

    def predict(self, X: Any) -> Any:
        if not dask.is_dask_collection(X):
            return super().predict(X)
        check_is_fitted(self)
        check_names(self, X)
        plain, array = regression.LinearRegression(), as_matrix(X)
        plain.__dict__.update(vars(self))
        plain.__dict__.pop("feature_names_in_", None)
        if self.coef_.ndim == 1:
            return array.map_blocks(_predict, plain, drop_axis=1, meta=np.zeros(0))
        return array.map_blocks(
            _predict, plain, chunks=(array.chunks[0], len(self.coef_)), meta=np.zeros((0, 0))
        )


def inertia(X: Any, labels: Any, weights: Any = None) -> Inertia:
    """``vs.inertia`` for a Dask array or dataframe."""
    check_cluster()
    blocks = row_blocks(X, labels=labels, weights=weights)
    measured, sizes = zip(*dask.compute(*(task(_measure, *block) for block in blocks)), strict=True)
    parts = [part for part in measured if part is not None]
    if not parts:
        raise VoisinError(msg("No row has both a label and a weight above 0. Check the labels and weights."))
    found = [label for part in parts for label in part.classes]
    classes, codes = read_labels(found, len(found))
    places = np.split(codes, np.cumsum([len(part.classes) for part in parts])[:-1])
    moments = Moments.merge(
        [_placed(part.moments, own, len(classes)) for part, own in zip(parts, places, strict=True)]
    )
    passed_over = sum(sizes) - int(moments.counts[-1])
    text = plural(
        "{n} row has no label or weighs 0, and is left out.",
        "{n} rows have no label or weigh 0, and are left out.",
        passed_over,
    )
    notices = [Notice("rows-left-out", text)] if passed_over else []
    return Inertia.of(moments, classes, column_names(X) or parts[0].columns, notices)


def _reduce(X: Any, y: Any, weights: Any) -> Reduction:
    checker = regression.LinearRegression()
    X = checked_matrix(checker, X, reset=True)
    Y = numeric_targets(checker, y, len(X)).reshape(len(X), -1)
    if weights is not None:
        # One shard may weigh nothing at all.
        weights = row_weights(weights, len(X)) if np.any(weights) else np.zeros(len(X))
    return Reduction.of(X, Y, weights)


def _predict(X: Any, model: regression.LinearRegression) -> Any:
    return model.predict(X) if len(X) else np.zeros((0, *model.coef_.shape[:-1]))


def _measure(X: Any, labels: Any, weights: Any) -> tuple[Inertia | None, int]:
    counted = read_labels(labels, len(X))[1] >= 0
    counted &= True if weights is None else np.asarray(weights) != 0
    return local_inertia(X, labels, weights) if counted.any() else None, len(X)


def _placed(moments: Moments, places: Any, n_classes: int) -> Moments:
    """A shard's moments, with its classes at their places among those of all the shards."""
    arrays = []
    for array in vars(moments).values():
        arrays.append(np.zeros((n_classes + 1, *array.shape[1:]), array.dtype))
        arrays[-1][np.append(places, n_classes)] = array
    return Moments(*arrays)

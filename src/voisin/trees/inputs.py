"""Turns what an estimator is given into arrays that the kernels can trust."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from voisin import targets
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.matrices import checked_matrix
from voisin.recipe.inputs import LARGEST_VALUE
from voisin.trees.training import Rows

# The inverses of weights, and their products with targets, must not overflow.
_HEAVIEST = 1e100
_MOST_SPARSE_CELLS = 500_000_000


def training_rows(learner: Any, X: Any, y: Any, sample_weight: Any, classifying: bool) -> Rows:
    """Check the rows, and note their columns and classes in the learner."""
    X = checked_matrix(learner, _dense(X), True, True)
    if getattr(y, "ndim", 1) == 2 and y.shape[1] > 1:
        problem = msg(
            "y has {count} columns, and a tree predicts one. Give one column of labels, or wrap the "
            "estimator in MultiOutputClassifier or MultiOutputRegressor.",
            count=y.shape[1],
        )
        raise VoisinError(problem)
    weights = repeats = _weights(targets.row_weights(sample_weight, len(X)), "sample_weight")
    if not classifying:
        return Rows(
            X, _bounded(targets.numeric_targets(learner, y, len(X)), "y", LARGEST_VALUE), 0, repeats, weights
        )
    learner.classes_, y = targets.class_targets(learner, y, len(X))
    if learner.class_weight not in (None, "balanced_subsample"):
        factors = _class_factors(learner.class_weight, learner.classes_, y, repeats)[y]
        weights = _weights(factors if repeats is None else factors * repeats, "class_weight")
    return Rows(X, y, len(learner.classes_), repeats, weights)


def queries(learner: Any, X: Any) -> NDArray[Any]:
    if "_grove" not in vars(learner):
        check_is_fitted(learner)
    return checked_matrix(learner, _dense(X), False, True)


def _dense(X: Any) -> Any:
    """A one-hot encoder in a Pipeline gives a sparse matrix, which its user has no place to convert."""
    if type(X) is np.ndarray or not sparse.issparse(X):
        return X
    if math.prod(X.shape) > _MOST_SPARSE_CELLS:
        problem = msg(
            "X is a sparse matrix of {cells} cells, and the limit is {most}. Keep fewer columns, or give "
            "categories as numbers with categorical_features.",
            cells=math.prod(X.shape),
            most=_MOST_SPARSE_CELLS,
        )
        raise VoisinError(problem)
    return X.toarray()


def balancing_factors(sums: NDArray[Any]) -> NDArray[np.float64]:
    """From each class's weight, the factors that make those present equal, and leave the total as it is."""
    factors: NDArray[np.float64] = sums.sum() / np.count_nonzero(sums) / np.where(sums > 0, sums, 1)
    return factors


def _class_factors(class_weight: Any, classes: NDArray[Any], y: NDArray[Any], repeats: Any) -> NDArray[Any]:
    if class_weight == "balanced":
        return balancing_factors(np.bincount(y, repeats))
    factors: NDArray[Any] = compute_class_weight(dict(class_weight), classes=classes, y=classes)
    return factors


def _weights(weights: NDArray[np.float64] | None, name: str) -> NDArray[np.float64] | None:
    if weights is None:
        return None
    if not ((weights >= 0).all() and (weights >= 1 / _HEAVIEST).any()):
        raise VoisinError(
            msg("{name} must give no row a negative weight, and some a positive one.", name=name)
        )
    return np.where(_bounded(weights, name, _HEAVIEST) < 1 / _HEAVIEST, 0.0, weights)


def _bounded(values: NDArray[np.float64], name: str, most: float) -> NDArray[np.float64]:
    row = int(np.abs(values).argmax())
    if abs(values[row]) > most:
        problem = msg(
            "{name} is {value:.3g} at position {row}, and the limit is {most:.0e}. Use a larger unit.",
            name=name,
            value=values[row],
            row=row,
            most=most,
        )
        raise VoisinError(problem)
    return values

"""Turns what an estimator is given into arrays that the kernels can trust."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from voisin import targets
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.matrices import checked_matrix
from voisin.trees.training import Rows

# Squares of targets, and the inverses of weights, must not overflow.
_LARGEST = 1e100


def training_rows(learner: Any, X: Any, y: Any, sample_weight: Any, classifying: bool) -> Rows:
    """Check the rows, and note their columns and classes in the learner."""
    X = checked_matrix(learner, X, True, True)
    weights = repeats = _weights(targets.row_weights(sample_weight, len(X)), "sample_weight")
    if not classifying:
        return Rows(X, _bounded(targets.numeric_targets(learner, y, len(X)), "y"), 0, repeats, weights)
    learner.classes_, y = targets.class_targets(learner, y, len(X))
    if learner.class_weight not in (None, "balanced_subsample"):
        factors = _class_factors(learner.class_weight, learner.classes_, y, repeats)[y]
        weights = _weights(factors if repeats is None else factors * repeats, "class_weight")
    return Rows(X, y, len(learner.classes_), repeats, weights)


def queries(learner: Any, X: Any) -> NDArray[Any]:
    if "_grove" not in vars(learner):
        check_is_fitted(learner)
    return checked_matrix(learner, X, False, True)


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
    if not ((weights >= 0).all() and (weights >= 1 / _LARGEST).any()):
        raise VoisinError(
            msg("{name} must give no row a negative weight, and some a positive one.", name=name)
        )
    return np.where(_bounded(weights, name) < 1 / _LARGEST, 0.0, weights)


def _bounded(values: NDArray[np.float64], name: str) -> NDArray[np.float64]:
    row = int(np.abs(values).argmax())
    if abs(values[row]) > _LARGEST:
        problem = msg(
            "{name} is {value:.3g} at position {row}, and the limit is {most:.0e}. Use a larger unit.",
            name=name,
            value=values[row],
            row=row,
            most=_LARGEST,
        )
        raise VoisinError(problem)
    return values

"""Checks of ``y`` and ``sample_weight`` for every estimator.

scikit-learn's checks cost more than a small fit, so a plainly valid array skips them. They are imported
only where they are used, since ``inertia`` needs none.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.factors import factorise
from voisin.locale import msg

# Between this and its inverse, sums of squares keep all their digits.
_SAFE_TO_SQUARE = 1e100


def class_targets(estimator: Any, y: Any, rows: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted classes, and each row's position among them."""
    from sklearn.utils import check_array, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets

    _require(estimator, y)
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    check_length("y", y, rows)
    if y.dtype.kind in "iubU":
        return factorise(y)
    try:
        classes, numbers = factorise(check_array(y, dtype=None, ensure_2d=False, input_name="y"))
    except TypeError:
        raise VoisinError(msg("y has missing labels, or mixes text and numbers. Mend those rows.")) from None
    # Three copies, lest scikit-learn warn that every row has a class of its own.
    check_classification_targets(np.tile(classes, 3))
    return classes, numbers


def numeric_targets(estimator: Any, y: Any, rows: int) -> NDArray[np.float64]:
    """Finite numbers: one for each row, or several if the estimator's tags allow."""
    _require(estimator, y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiu" and np.isfinite(y).all()):
        from sklearn.utils import check_array, column_or_1d, get_tags

        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        if not get_tags(estimator).target_tags.multi_output:
            y = column_or_1d(y, warn=True)
    check_length("y", y, rows, several=True)
    return np.asarray(y, np.float64)


def unit_for_squares(values: NDArray[np.float64]) -> float:
    """What to divide by before squaring: 1, or a power of ten where squares might vanish or overflow."""
    largest = max(float(values.max()), -float(values.min()))
    if 1 / _SAFE_TO_SQUARE <= largest <= _SAFE_TO_SQUARE or not 0 < largest < math.inf:
        return 1.0
    return float(f"1e{math.floor(math.log10(largest))}") or largest


def root_mean_square(values: NDArray[np.float64]) -> float:
    unit = unit_for_squares(values)
    return math.sqrt(np.mean((values / unit) ** 2)) * unit


def row_weights(sample_weight: Any, rows: int) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    check_length("sample_weight", weights, rows)
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise VoisinError(msg("sample_weight must hold one number for each row, none negative or missing."))
    if not weights.any():
        raise VoisinError(
            msg("Every weight in sample_weight is zero. Give at least one row a weight above 0.")
        )
    return weights


def _require(estimator: Any, y: Any) -> None:
    if y is None:
        name = type(estimator).__name__
        raise VoisinError(msg("{name} requires y to be passed, but the target y is None.", name=name))


def check_length(name: str, values: NDArray[Any], rows: int, several: bool = False) -> None:
    """One value for each row, or ``several``."""
    if (values.shape[:1] if several else values.shape) != (rows,):
        raise VoisinError(
            msg(
                "X has {rows} rows, but {name} has shape {shape}. Give one value for each row.",
                rows=rows,
                name=name,
                shape=str(values.shape),
            )
        )

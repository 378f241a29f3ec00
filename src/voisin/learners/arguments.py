"""Checks of what an estimator is given: its parameters, ``X``, ``y`` and ``sample_weight``.

scikit-learn's checks cost more than a small fit or prediction, so a plainly valid array skips them.
"""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from voisin import parallel
from voisin.errors import VoisinError, suggest
from voisin.locale import msg
from voisin.table.labels import check_length, factorise

_FLOATS = (np.float64, np.float32)
# Enough work to be worth handing to another thread.
_CELLS_PER_TASK = 1 << 19
# Between this and its inverse, sums of squares keep all their digits.
_SAFE_TO_SQUARE = 1e100
# Under this many cells, the cost is that of NumPy's calls, and one slow call beats several quick ones.
_FEW_CELLS = 1000
_MOST_SPARSE_CELLS = 500_000_000


def checked_matrix(estimator: Any, X: Any, reset: bool, allow_nan: bool = False) -> NDArray[Any]:
    """A float64 or float32 matrix, copied only if it must be. ``reset`` records its width and names.

    A sparse one stays sparse, as CSR, if the estimator's tags allow it.
    """
    plain = _plain(estimator, X, reset)
    if (
        plain is not None
        and plain.ndim == 2
        and plain.size
        and (reset or plain.shape[1] == estimator.n_features_in_)
        and _finite(plain, allow_nan)
    ):
        estimator.n_features_in_ = plain.shape[1]
        return plain
    if sparse.issparse(X) and not get_tags(estimator).input_tags.sparse:
        raise VoisinError(msg("X is a sparse matrix, which is not supported. Pass X.toarray()."))
    rules = {"ensure_all_finite": "allow-nan" if allow_nan else True, "accept_sparse": "csr"}
    checked = validate_data(estimator, X, reset=reset, dtype=list(_FLOATS), **rules)
    if sparse.issparse(checked):
        # Kernels check no bounds.
        checked.check_format()
    return checked


def filled_out(X: Any) -> Any:
    """A one-hot encoder in a Pipeline gives a sparse matrix, which its user has no place to convert."""
    if type(X) is np.ndarray or not sparse.issparse(X):
        return X
    if math.prod(X.shape) > _MOST_SPARSE_CELLS:
        problem = msg(
            "X is a sparse matrix of {cells} cells. This model has to fill it out, and the limit is {most}. "
            "Keep fewer columns, for example with TruncatedSVD.",
            cells=math.prod(X.shape),
            most=_MOST_SPARSE_CELLS,
        )
        raise VoisinError(problem)
    return X.toarray()


def class_targets(estimator: Any, y: Any, rows: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted classes, and each row's position among them."""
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


def class_columns(estimator: Any, y: Any, rows: int) -> tuple[list[NDArray[Any]], list[NDArray[np.intp]]]:
    """``class_targets`` for each of one or several targets."""
    table = np.asarray(filled_out(y))
    columns = table.T if table.ndim == 2 and table.shape[1] > 1 else [y]
    pairs = [class_targets(estimator, column, rows) for column in columns]
    return [classes for classes, _ in pairs], [numbers for _, numbers in pairs]


def numeric_targets(estimator: Any, y: Any, rows: int) -> NDArray[np.float64]:
    """Finite numbers: one for each row, or several if the estimator's tags allow."""
    _require(estimator, y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiu" and np.isfinite(y).all()):
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        if not get_tags(estimator).target_tags.multi_output:
            y = column_or_1d(y, warn=True)
    check_length("y", y, rows, several=True)
    return np.asarray(y, np.float64)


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


def balancing_factors(sizes: NDArray[Any]) -> NDArray[np.float64]:
    """``class_weight="balanced"``: from each class's total weight, the factor that makes the classes equal.

    The sum of the weights stays as it is. A class with no weight takes no share, and has a factor of 1.
    """
    even = sizes.sum() / np.count_nonzero(sizes)
    factors: NDArray[np.float64] = even / np.where(sizes > 0, sizes, even)
    return factors


def categorical_mask(chosen: Any, columns: int, names: NDArray[Any] | None) -> NDArray[np.bool_]:
    """``categorical_features`` is None, a mask, or a list of positions or of names."""
    mask = np.zeros(columns, bool)
    if chosen is None:
        return mask
    items = np.asarray(chosen, object).tolist()
    listed = isinstance(items, list)
    if listed and len(items) == columns and all(isinstance(item, bool | np.bool_) for item in items):
        return np.array(items)
    if listed and names is not None and all(isinstance(item, str) for item in items):
        for unknown in set(items) - set(names):
            hint = suggest(unknown, names)
            raise VoisinError(
                msg(
                    'categorical_features names "{name}", which is no column. {hint}', name=unknown, hint=hint
                )
            )
        return np.isin(names, items)
    if not (
        listed
        and all(
            type(item) is not bool and isinstance(item, numbers.Integral) and 0 <= int(item) < columns
            for item in items
        )
    ):
        problem = msg(
            "categorical_features is {value}. List column numbers up to {last}, names or flags.",
            value=repr(chosen),
            last=columns - 1,
        )
        raise VoisinError(problem)
    mask[items] = True
    return mask


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise VoisinError(msg("{name} is {value}. Give True or False.", name=name, value=repr(value)))


def check_number(
    name: str,
    value: Any,
    *,
    least: float = -math.inf,
    above: float = -math.inf,
    most: float = math.inf,
    below: float = math.inf,
    whole: bool = False,
) -> None:
    """A finite number. ``least`` and ``most`` are allowed themselves, ``above`` and ``below`` are not."""
    typed = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(value, bool)
    if typed and least <= value <= most and above < value < below:
        return
    kind = msg("a whole number") if whole else msg("a number")
    wordings = [
        (least, msg("at least {bound}", bound=least)),
        (above, msg("above {bound}", bound=above)),
        (most, msg("at most {bound}", bound=most)),
        (below, msg("below {bound}", bound=below)),
    ]
    raise VoisinError(
        msg(
            "{name} is {value}. Give {wanted}.",
            name=name,
            value=repr(value),
            wanted=[kind, *(wording for bound, wording in wordings if math.isfinite(bound))],
        )
    )


def unit_for_squares(values: NDArray[np.float64]) -> float:
    """What to divide by before squaring: 1, or a power of ten where squares might vanish or overflow."""
    largest = max(float(values.max()), -float(values.min()))
    if 1 / _SAFE_TO_SQUARE <= largest <= _SAFE_TO_SQUARE or not 0 < largest < math.inf:
        return 1.0
    return float(f"1e{math.floor(math.log10(largest))}") or largest


def root_mean_square(values: NDArray[np.float64]) -> float:
    unit = unit_for_squares(values)
    return math.sqrt(np.mean((values / unit) ** 2)) * unit


def lengths(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of the columns, with no square that could overflow."""
    if matrix.ndim == 1 or matrix.size < _FEW_CELLS:
        return np.hypot.reduce(matrix, axis=0, initial=0.0)
    # Plain squares are many times faster, and serve for all columns but the extreme.
    found = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    if (extreme := (found > _SAFE_TO_SQUARE) | (found < 1 / _SAFE_TO_SQUARE)).any():
        found[extreme] = np.hypot.reduce(matrix[:, extreme], axis=0, initial=0.0)
    return found


def _plain(estimator: Any, X: Any, reset: bool) -> NDArray[Any] | None:
    """The numbers of an array, or of a frame with the very columns that the estimator knows."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        if reset or not hasattr(X, "iloc") or X.ndim != 2 or X.columns.tolist() != names.tolist():
            return None
        X = X.to_numpy()
    if type(X) is not np.ndarray:
        return None
    return X if X.dtype in _FLOATS else X.astype(np.float64) if X.dtype.kind in "iub" else None


def _finite(X: NDArray[Any], allow_nan: bool) -> bool:
    if X.size <= _CELLS_PER_TASK or min(X.shape) == 1:
        return bool(not np.isinf(X).any() if allow_nan else np.isfinite(X).all())
    lines = X.T if X.flags.f_contiguous else X
    blocks = parallel.blocks(len(lines), max(1, _CELLS_PER_TASK // lines.shape[1]))
    return all(parallel.run(lambda block: _finite(lines[slice(*block)], allow_nan), blocks))


def _require(estimator: Any, y: Any) -> None:
    if y is None:
        name = type(estimator).__name__
        raise VoisinError(msg("{name} requires y to be passed, but the target y is None.", name=name))

"""The check of ``X`` for every estimator."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import validate_data

from voisin import parallel
from voisin.errors import VoisinError
from voisin.locale import msg

_FLOATS = (np.float64, np.float32)
_CELLS_PER_TASK = 1 << 19


def checked_matrix(estimator: Any, X: Any, reset: bool, allow_nan: bool = False) -> NDArray[Any]:
    """A float64 or float32 matrix, copied only if it must be. ``reset`` records its width and names."""
    # scikit-learn's checks cost more than a small prediction, so a plainly valid array skips them.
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
    if sparse.issparse(X):
        raise VoisinError(msg("X is a sparse matrix, which is not supported. Pass X.toarray()."))
    finite = "allow-nan" if allow_nan else True
    return validate_data(estimator, X, reset=reset, dtype=list(_FLOATS), ensure_all_finite=finite)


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

"""Labels as positions in their sorted list."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_DENSE_SPAN = 1 << 16


def factorise(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """As ``np.unique(values, return_inverse=True)``, without sorting every row where it can."""
    if values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if low >= 0 and high < _DENSE_SPAN:
            positions = values.astype(np.intp, copy=False)
            seen = np.bincount(positions) > 0
            return np.flatnonzero(seen).astype(values.dtype), (np.cumsum(seen) - 1)[positions]
    if values.dtype.kind == "O":
        cells = values.tolist()
        distinct = sorted(set(cells))
        number = {label: position for position, label in enumerate(distinct)}
        codes = np.fromiter(map(number.__getitem__, cells), np.intp, len(cells))
        return np.array(distinct, dtype=object), codes
    distinct_values = np.unique(values)
    return distinct_values, np.searchsorted(distinct_values, values)

"""Rows of unit length, between which the cosine distance is half the squared Euclidean one.

Differences keep their digits at small angles, where 1 - cos would cancel.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel
from voisin.neighbors.search.frame import in_parts
from voisin.simd.across import highest, lane_sum
from voisin.simd.lanes import maximum, multiply_add
from voisin.simd.memory import OCTET, load_octet, store_first


def directions(X: NDArray[Any]) -> NDArray[np.float64]:
    """A row of zeros has no direction: it points along one added column, at distance 1 from all others."""
    out = np.empty((len(X), X.shape[1] + 1))
    in_parts(lambda part: _normalise(X, part[0], part[1], out), *X.shape)
    return out


@lean_kernel
def _normalise(X: Any, start: int, stop: int, out: Any) -> None:
    columns = X.shape[1]
    for row in range(start, stop):
        extremes = squares = load_octet(X, 0, 0)
        for column in range(0, columns, OCTET):
            extremes = maximum(abs(load_octet(X, row * columns + column, columns - column)), extremes)
        # Dividing by the largest first avoids overflow, and gives proportional rows the same bits.
        largest = highest(extremes)
        for column in range(0, columns, OCTET):
            values = load_octet(X, row * columns + column, columns - column) / (largest or 1.0)
            squares = multiply_add(values, values, squares)
            store_first(out, row * (columns + 1) + column, values, columns - column)
        shrink = 1 / math.sqrt(lane_sum(squares)) if largest else 0.0
        for column in range(columns):
            out[row, column] *= shrink
        out[row, columns] = largest == 0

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
from voisin.simd.lanes import maximum, rounded
from voisin.simd.memory import OCTET, load_octet, store_first


def directions(X: NDArray[Any]) -> NDArray[np.float64]:
    """A row of zeros has no direction: it points along one added column, at distance 1 from all others."""
    out = np.empty((len(X), X.shape[1] + 1))
    in_parts(lambda part: _normalise(X, part[0], part[1], out), *X.shape)
    return out


@lean_kernel
def _normalise(X: Any, start: int, stop: int, out: Any) -> None:
    columns = X.shape[1]
    # Each square is cut into two whole numbers, small enough to add up exactly. The order of the columns
    # then changes no bit, which would otherwise decide between rows that are proportional but for rounding.
    scale = 2.0**52 / columns
    for row in range(start, stop):
        extremes = units = fractions = load_octet(X, 0, 0)
        for column in range(0, columns, OCTET):
            extremes = maximum(abs(load_octet(X, row * columns + column, columns - column)), extremes)
        # Dividing by the largest first avoids overflow, and gives proportional rows the same bits.
        largest = highest(extremes)
        for column in range(0, columns, OCTET):
            values = load_octet(X, row * columns + column, columns - column) / (largest or 1.0)
            squares = values * values * scale
            units = units + rounded(squares)
            fractions = fractions + rounded((squares - rounded(squares)) * scale)
            store_first(out, row * (columns + 1) + column, values, columns - column)
        shrink = math.sqrt(scale / (lane_sum(units) + lane_sum(fractions) / scale)) if largest else 0.0
        for column in range(columns):
            out[row, column] *= shrink
        out[row, columns] = largest == 0

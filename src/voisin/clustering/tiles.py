"""Squared distances from LANES rows at once to one point, from the differences of their coordinates."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.clustering.ledger import Floats
from voisin.kernels import lean_step
from voisin.simd.host import LANES
from voisin.simd.lanes import filled
from voisin.simd.memory import aligned, load


def blank_tile(lines: int) -> Floats:
    """Room for LANES rows, column by column."""
    tile: Floats = aligned((lines, LANES), np.float64)
    tile[:] = 0.0
    return tile


@lean_step
def fill_tile(tile: Floats, X: Floats, rows: NDArray[np.intp]) -> None:
    for lane in range(len(rows)):
        row = np.uintp(rows[lane])
        for column in range(X.shape[1]):
            tile[column, lane] = X[row, column]


@lean_step
def squared_distances(tile: Floats, points: Floats, point: int) -> Any:
    total = filled(load(tile, 0), 0.0)
    for column in range(len(tile)):
        gaps = load(tile, LANES * column) - points[point, column]
        total = total + gaps * gaps
    return total

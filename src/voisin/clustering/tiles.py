"""Squared distances from LANES rows at once to one point, from the differences of their coordinates."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.clustering.ledger import Floats
from voisin.kernels import lean_kernel, lean_step
from voisin.simd.host import LANES
from voisin.simd.lanes import filled
from voisin.simd.memory import aligned, load, store


def blank_tile(lines: int) -> Floats:
    """Room for LANES rows, column by column."""
    tile: Floats = aligned((lines, LANES), np.float64)
    tile[:] = 0.0
    return tile


def as_tiles(X: Floats) -> Floats:
    """(tiles, columns, LANES). The last is filled up with zeros."""
    padded = np.zeros((-(-len(X) // LANES) * LANES, X.shape[1]))
    padded[: len(X)] = X
    return np.ascontiguousarray(padded.reshape(-1, LANES, X.shape[1]).swapaxes(1, 2))


@lean_kernel
def all_squared_distances(tiles: Floats, points: Floats, out: Floats) -> None:
    """``out`` holds one point's distances to all the rows, then the next point's."""
    for tile in range(len(tiles)):
        for point in range(len(points)):
            store(out, (point * len(tiles) + tile) * LANES, squared_distances(tiles[tile], points, point))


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

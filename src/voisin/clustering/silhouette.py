"""How much nearer rows are to their own class than to the next.

With a the mean distance from a row to the rest of its class, and b the least mean distance to another class,
its silhouette is (b - a) / max(a, b). A row that is alone in its class has 0.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.clustering.cloud import draws
from voisin.clustering.ledger import Counts, Floats
from voisin.clustering.tiles import blank_tile, fill_tile, squared_distances
from voisin.kernels import lean_kernel
from voisin.metrics.numbering import Codes
from voisin.simd.host import LANES
from voisin.simd.memory import store

MOST_ROWS_COMPARED = 5_000
# However small its share of a large table, about so many rows of a class are drawn.
_FEWEST_OF_A_CLASS = 30
_ROWS_PER_TASK = 16 * LANES


@dataclass(frozen=True, eq=False)
class Silhouette:
    # Undefined for a single class.
    mean: float | None
    by_class: Floats
    # The number of rows compared: fewer than all, in a large table.
    n: int

    @classmethod
    def of(cls, X: Floats, codes: Codes, counts: Counts, seed: int) -> Silhouette:
        if len(counts) < 2:
            return cls(None, np.full(len(counts), np.nan), len(X))
        rows = _drawn(codes, counts, seed)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        sample, own = X[rows], codes[rows].astype(np.intp)
        sizes = np.bincount(own, minlength=len(counts))
        parts = parallel.run(
            lambda block: _widths(sample, np.arange(*block), own, sizes),
            parallel.blocks(len(rows), _ROWS_PER_TASK),
        )
        by_class = np.bincount(own, np.concatenate(parts)) / sizes
        # Each class counts for its size in the table, whatever its share of the sample.
        return cls(float((by_class * counts).sum() / len(X)), by_class, len(rows))


def _drawn(codes: Codes, counts: Counts, seed: int) -> NDArray[np.intp]:
    """Each row has the same draw under every partition, so that their silhouettes compare fairly."""
    chances = np.maximum(MOST_ROWS_COMPARED / len(codes), _FEWEST_OF_A_CLASS / counts)
    return np.flatnonzero(draws(seed, len(codes)) < chances[codes])


def _widths(sample: Floats, rows: NDArray[np.intp], codes: Codes, sizes: Counts) -> Floats:
    sums = np.zeros((len(sizes), -(-len(rows) // LANES) * LANES))
    _sum_distances(sample, rows, codes, blank_tile(sample.shape[1]), blank_tile(1)[0], sums)
    own, positions = codes[rows], np.arange(len(rows))
    inside = sums[own, positions] / np.maximum(sizes[own] - 1, 1)
    means = sums[:, : len(rows)] / sizes[:, np.newaxis]
    means[own, positions] = np.inf
    outside = means.min(axis=0)
    larger = np.maximum(inside, outside)
    return np.divide(outside - inside, larger, out=np.zeros(len(rows)), where=(sizes[own] > 1) & (larger > 0))


@lean_kernel
def _sum_distances(
    sample: Floats, rows: NDArray[np.intp], codes: Codes, tile: Floats, squares: Floats, sums: Floats
) -> None:
    """``sums[c, i]`` becomes the sum of the distances from ``rows[i]`` to the rows of class c."""
    for start in range(0, len(rows), LANES):
        fill_tile(tile, sample, rows[start : start + LANES])
        for other in range(len(sample)):
            store(squares, 0, squared_distances(tile, sample, other))
            running = sums[codes[other], start : start + LANES]
            for lane in range(len(running)):
                running[lane] += math.sqrt(squares[lane])

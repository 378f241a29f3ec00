"""How much nearer rows are to their own class than to the next.

With a the mean distance from a row to the rest of its class, and b the least mean distance to another class,
its silhouette is (b - a) / max(a, b). A row that is alone in its class has 0.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.clustering.cloud import draws
from voisin.clustering.ledger import Counts, Floats
from voisin.clustering.tiles import as_tiles, blank_tile, squared_distances
from voisin.kernels import lean_kernel
from voisin.metrics.numbering import Codes
from voisin.simd.host import LANES
from voisin.simd.memory import load, store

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


def silhouettes(X: Floats, divisions: Sequence[Codes], seed: int) -> list[Silhouette]:
    """One for each division of the rows into classes, none empty. Each distance serves them all."""
    counts = [np.bincount(codes) for codes in divisions]
    # Each row has the same draw under every division, so that their silhouettes compare fairly.
    luck = draws(seed, len(X))
    drawn = [
        luck < np.maximum(MOST_ROWS_COMPARED / len(X), _FEWEST_OF_A_CLASS / own)[codes]
        for codes, own in zip(divisions, counts, strict=True)
    ]
    rows = np.flatnonzero(np.any(drawn, axis=0))
    # Each class of each division has a line of sums. The last is for rows that a division did not draw.
    firsts = np.cumsum([0, *map(len, counts)])
    lines = np.column_stack(
        [
            np.where(own[rows], first + codes[rows].astype(np.intp), firsts[-1])
            for codes, own, first in zip(divisions, drawn, firsts, strict=False)
        ]
    )
    sample, sizes = X[rows], np.bincount(lines.ravel(), minlength=firsts[-1] + 1)

    def widths(block: tuple[int, int]) -> Floats:
        tiles, length = as_tiles(sample[slice(*block)]), block[1] - block[0]
        sums = np.zeros((len(tiles), len(sizes), LANES))
        _sum_distances(tiles, sample, lines, blank_tile(1)[0], sums)
        by_line = sums.swapaxes(0, 1).reshape(len(sizes), -1)
        return np.column_stack(
            [
                _widths(by_line[first:last, :length], own - first, sizes[first:last])
                for own, (first, last) in zip(lines[slice(*block)].T, itertools.pairwise(firsts), strict=True)
            ]
        )

    found = np.vstack(parallel.run(widths, parallel.blocks(len(rows), _ROWS_PER_TASK)))
    means = np.bincount(lines.ravel(), found.ravel())[: firsts[-1]] / sizes[:-1]
    return [
        # Each class counts for its size in the table, whatever its share of the sample.
        Silhouette(float((by_class * own).sum() / len(X)), by_class, int(compared.sum()))
        if len(own) > 1
        else Silhouette(None, np.full(1, np.nan), len(X))
        for by_class, own, compared in zip(np.split(means, firsts[1:-1]), counts, drawn, strict=True)
    ]


def _widths(sums: Floats, codes: Codes, sizes: Counts) -> Floats:
    """``sums`` is (classes, rows). The width of a row that was not drawn means nothing."""
    own, positions = np.minimum(codes, len(sizes) - 1), np.arange(len(codes))
    inside = sums[own, positions] / np.maximum(sizes[own] - 1, 1)
    means = sums / sizes[:, np.newaxis]
    means[own, positions] = np.inf
    outside = means.min(axis=0)
    larger = np.maximum(inside, outside)
    defined = (sizes[own] > 1) & (larger > 0) & (len(sizes) > 1)
    return np.divide(outside - inside, larger, out=np.zeros(len(codes)), where=defined)


@lean_kernel
def _sum_distances(
    tiles: Floats, sample: Floats, lines: NDArray[np.intp], distances: Floats, sums: Floats
) -> None:
    """``sums[t, c, i]`` becomes the sum of the distances from row i of tile t to the rows of line c."""
    for tile in range(len(tiles)):
        for other in range(len(sample)):
            store(distances, 0, squared_distances(tiles[tile], sample, other))
            for lane in range(len(distances)):
                distances[lane] = math.sqrt(distances[lane])
            for division in range(lines.shape[1]):
                place = (tile * sums.shape[1] + lines[other, division]) * LANES
                store(sums, place, load(sums, place) + load(distances, 0))

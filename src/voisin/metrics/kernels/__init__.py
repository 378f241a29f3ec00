"""Sums by class of the rows' gaps to an anchor, for inertia.

Every row is added twice: to its class, and to a last entry that stands for all the rows. Each column is
summed in row order, so the layout of the block in memory changes no bit.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.load_store import OCTET, aligned, load_octet, prefetch, store
from voisin.table.labels import Codes

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
# Whether the anchors are set; the counts; the sizes; and for each entry three lines: anchor, sums, squares.
Totals = tuple[bool, Counts, Floats, Floats]

# Whole cache lines of each column, and few enough that the tile of a narrow table stays in the first cache.
_TILE_ROWS = 64
# The processor's own prefetching leaves these loops waiting for memory half of the time.
_CELLS_AHEAD = 512
_ROWS_AHEAD = 2 * _TILE_ROWS


class ClassSums(NamedTuple):
    """By entry: the rows and their weight; then by column, the anchor and the sums of gaps and of squares."""

    counts: Counts
    sizes: Floats
    anchors: Floats
    sums: Floats
    squares: Floats

    @classmethod
    def of(
        cls, X: Any, codes: Codes, n_classes: int, weights: Floats | None, anchors: Floats | None
    ) -> ClassSums:
        """Without ``anchors``, that of each entry is its first row."""
        entries, width = n_classes + 1, X.shape[1]
        counts, sizes = np.zeros(entries, np.int64), np.zeros(entries)
        # The kernel stores whole octets, so each line is rounded up to hold its last one.
        lines = aligned((entries, 3, -(-width // OCTET) * OCTET), np.float64)
        lines[:] = 0.0
        if anchors is not None:
            lines[:, 0, :width] = anchors
        X = _frozen(X, np.float64, "K")
        by_row = _frozen(codes, np.intp, "C"), _frozen([] if weights is None else weights, np.float64, "C")
        totals = anchors is not None, counts, sizes, lines
        if X.flags.c_contiguous:
            _add_by_rows(X, *by_row, totals)
        else:
            _add_by_columns(X, np.empty((_TILE_ROWS, width)), *by_row, totals)
        return cls(counts, sizes, *lines[..., :width].swapaxes(0, 1))


def _frozen(array: Any, dtype: type, order: Literal["C", "K"]) -> NDArray[Any]:
    """A read-only view, so that no kernel is compiled anew for an array that pandas has locked."""
    view: NDArray[Any] = np.asarray(array, dtype, order).view()
    view.flags.writeable = False
    return view


@kernel
def _add_by_rows(X: Floats, codes: Codes, weights: Floats, totals: Totals) -> None:
    _add_rows(X, codes, weights, totals)


@kernel
def _add_by_columns(X: Floats, tile: Floats, codes: Codes, weights: Floats, totals: Totals) -> None:
    """For a block stored column after column, as data frames are: a few rows at a time go through a tile."""
    for start in range(0, len(X), _TILE_ROWS):
        stop = start + _TILE_ROWS
        for column in range(X.shape[1]):
            cells = X[start:stop, column]
            for ahead in range(_ROWS_AHEAD, _ROWS_AHEAD + _TILE_ROWS, OCTET):
                prefetch(cells, ahead)
            for row in range(len(cells)):
                tile[row, column] = cells[row]
        _add_rows(tile, codes[start:stop], weights[start:stop], totals)


@step
def _add_rows(X: Floats, codes: Codes, weights: Floats, totals: Totals) -> None:
    anchored, counts, sizes, lines = totals
    width, line, everyone = X.shape[1], lines.shape[2], len(counts) - 1
    for row in range(len(codes)):
        own, weight = codes[row], weights[row] if len(weights) else 1.0
        if own < 0 or weight == 0:
            continue
        if counts[own] == 0 and not anchored:
            for column in range(width):
                lines[own, 0, column] = X[row, column]
                if counts[everyone] == 0:
                    lines[everyone, 0, column] = X[row, column]
        counts[own] += 1
        counts[everyone] += 1
        sizes[own] += weight
        sizes[everyone] += weight
        for octet in range(line // OCTET):
            first = OCTET * octet
            prefetch(X, width * row + first + _CELLS_AHEAD)
            cells = load_octet(X, width * row + first, width - first)
            _add_octet(cells, weight, lines, 3 * line * own + first)
            _add_octet(cells, weight, lines, 3 * line * everyone + first)


@step
def _add_octet(cells: Any, weight: float, lines: Floats, anchor: int) -> None:
    sums, squares = anchor + lines.shape[2], anchor + 2 * lines.shape[2]
    gaps = cells - load_octet(lines, anchor, OCTET)
    store(lines, sums, load_octet(lines, sums, OCTET) + weight * gaps)
    store(lines, squares, load_octet(lines, squares, OCTET) + weight * gaps * gaps)

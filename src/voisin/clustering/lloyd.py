"""Lloyd's iterations over all the rows of a table: each row joins the nearest centre, and the centres follow.

scikit-learn's own iterations copy the table and add up their threads' sums in no fixed order. Here each block
keeps its own sums, which are added in order, so any number of threads gives the same bits.

Most rows are skipped, by Hamerly's bound. A row's lead is its distance to the second centre less that to its
own. An iteration can shrink the lead by at most the move of its centre plus the longest move of any other.
``drift`` adds these up for each class, and a row is measured again only once the drift has used up its lead.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.clustering.ledger import Counts, Floats
from voisin.clustering.tiles import blank_tile, fill_tile, squared_distances
from voisin.kernels import lean_kernel, lean_step
from voisin.simd.host import LANES
from voisin.simd.lanes import filled, maximum, minimum, where
from voisin.simd.memory import load, prefetch, store

Classes = NDArray[np.int16]
# By row: its class, and the drift of that class at which it must be measured again.
# By class, with a last entry for the rows that have none yet: the sum of its rows, and their number.
State = tuple[Classes, Floats, Floats, Counts]
# A tile, the rows that wait to enter it, and three lines: nearest centre, nearest and second distances.
Scratch = tuple[Floats, NDArray[np.intp], Floats]

_CELLS_PER_BLOCK = 1 << 20
_ROWS_PER_CLASS = 16


def settle(X: Floats, centres: Floats, tolerance: float, most_passes: int) -> Classes:
    """Each row's class, once the squared moves of the centres sum to ``tolerance`` or less.

    ``X`` is centred. A class may end empty.
    """
    count, width = centres.shape
    blocks = parallel.blocks(len(X), max(_CELLS_PER_BLOCK // width, _ROWS_PER_CLASS * count))
    codes, expiries = np.full(len(X), count, np.int16), np.zeros(len(X))
    sums, counts = np.zeros((len(blocks), count + 1, width)), np.zeros((len(blocks), count + 1), np.int64)
    scratch = [(blank_tile(width), np.zeros(LANES, np.intp), blank_tile(3)) for _ in blocks]
    centres, drift = np.array(centres, np.float64, order="C"), np.zeros(count + 1)

    def reassign(block: int) -> None:
        rows = slice(*blocks[block])
        state = codes[rows], expiries[rows], sums[block], counts[block]
        _reassign(X[rows], centres, drift, state, scratch[block])

    for _ in range(most_passes):
        parallel.run(reassign, range(len(blocks)))
        sizes = counts.sum(axis=0)[:-1, np.newaxis]
        moved = np.where(sizes > 0, sums.sum(axis=0)[:-1] / np.maximum(sizes, 1), centres)
        squares = ((moved - centres) ** 2).sum(axis=1)
        if squares.sum() <= tolerance:
            break
        centres[:], moves = moved, np.sqrt(squares)
        second, longest = np.sort(np.append(moves, 0.0))[-2:]
        drift[:-1] += moves + np.where(moves == longest, second, longest)
    return codes


@lean_kernel
def _reassign(X: Floats, centres: Floats, drift: Floats, state: State, scratch: Scratch) -> None:
    codes, expiries, waiting = state[0], state[1], scratch[1]
    row = 0
    while row < len(X):
        count = 0
        while row < len(X) and count < LANES:
            if expiries[np.uintp(row)] <= drift[np.uintp(codes[np.uintp(row)])]:
                prefetch(X, row * X.shape[1])
                waiting[count] = row
                count += 1
            row += 1
        _measure(X, waiting[:count], centres, scratch)
        _move(X, waiting[:count], drift, state, scratch[2])


@lean_step
def _measure(X: Floats, rows: NDArray[np.intp], centres: Floats, scratch: Scratch) -> None:
    tile, _, found = scratch
    fill_tile(tile, X, rows)
    nearest = filled(load(tile, 0), 0.0)
    first = second = filled(nearest, np.inf)
    for centre in range(len(centres)):
        squares = squared_distances(tile, centres, centre)
        nearest = where(squares < first, float(centre), nearest)
        second = minimum(second, maximum(first, squares))
        first = minimum(first, squares)
    store(found, 0, nearest)
    store(found, LANES, first)
    store(found, 2 * LANES, second)


@lean_step
def _move(X: Floats, rows: NDArray[np.intp], drift: Floats, state: State, found: Floats) -> None:
    codes, expiries, sums, counts = state
    for lane in range(len(rows)):
        row = np.uintp(rows[lane])
        old, new = np.uintp(codes[row]), np.uintp(found[0, lane])
        expiries[row] = drift[new] + (math.sqrt(found[2, lane]) - math.sqrt(found[1, lane]))
        if new != old:
            codes[row] = new
            counts[old] -= 1
            counts[new] += 1
            for column in range(X.shape[1]):
                sums[old, column] -= X[row, column]
                sums[new, column] += X[row, column]

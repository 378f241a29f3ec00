"""Lloyd's iterations over all the rows of a table: each row joins the nearest centre, and the centres follow.

Each block of rows keeps its own sums, which are added in order, so any number of threads gives the same bits.

Most rows are skipped, by Hamerly's bound. A row's lead is its distance to the second centre less that to its
own. An iteration can shrink the lead by at most the move of its centre plus the longest move of any other.
``drift`` adds these up for each class, and a row is measured again only once the drift has used up its lead.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.clustering.ledger import Floats
from voisin.clustering.tiles import blank_tile, fill_tile, squared_distances
from voisin.kernels import lean_kernel, lean_step
from voisin.simd.host import LANES
from voisin.simd.lanes import filled, maximum, minimum, where
from voisin.simd.memory import load, prefetch, store

Classes = NDArray[np.int16]
# By row: its weight, its class, and the drift of that class at which it must be measured again.
# By class, with a last entry for the rows that have none yet: the sum of its rows, then of their weights.
State = tuple[Floats, Classes, Floats, Floats]
# A tile, the rows that wait to enter it, and three lines: nearest centre, nearest and second distances.
Scratch = tuple[Floats, NDArray[np.intp], Floats]

_CELLS_PER_BLOCK = 1 << 20
_ROWS_PER_CLASS = 16
# Rows that fit in one block go through so many passes without coming back to Python.
_PASSES_PER_CALL = 20


class Settled(NamedTuple):
    codes: Classes
    centres: Floats
    # The inertia between the classes.
    between: float


class Lloyd:
    """Settles ``count`` centres on centred rows, from one start after another. No weight is below 1."""

    def __init__(self, X: Floats, count: int, weights: Floats | None = None) -> None:
        rows, width = X.shape
        self._X, self._weights = X, np.zeros(0) if weights is None else weights
        size = max(_CELLS_PER_BLOCK // width, _ROWS_PER_CLASS * count)
        self._blocks = [slice(*bounds) for bounds in parallel.blocks(rows, size)]
        self._scratch = [(blank_tile(width), np.zeros(LANES, np.intp), blank_tile(3)) for _ in self._blocks]

    def settle(self, start: Floats, tolerance: float, most_passes: int) -> Settled:
        """Until the squared moves of the centres sum to ``tolerance`` or less. A class may end empty."""
        X, blocks, (count, width) = self._X, self._blocks, start.shape
        codes, expiries = np.full(len(X), count, np.int16), np.zeros(len(X))
        sums = np.zeros((len(blocks), count + 1, width + 1))
        centres, (drift, moves) = np.array(start, np.float64, order="C"), np.zeros((2, count + 1))

        def iterate(passes: int, block: int) -> None:
            rows = blocks[block]
            state = self._weights[rows], codes[rows], expiries[rows], sums[block]
            _iterate(X[rows], centres, drift, moves, state, self._scratch[block], passes, tolerance)

        for first, last in parallel.blocks(most_passes, _PASSES_PER_CALL if len(blocks) == 1 else 1):
            parallel.run(partial(iterate, last - first), range(len(blocks)))
            totals = sums.sum(axis=0)
            if _recentre(totals, centres, drift, moves) <= tolerance:
                break
        return Settled(codes, centres, float(np.vdot(totals[:-1, :-1], centres)))


@lean_kernel
def _iterate(
    X: Floats,
    centres: Floats,
    drift: Floats,
    moves: Floats,
    state: State,
    scratch: Scratch,
    passes: int,
    tolerance: float,
) -> None:
    """The centres follow between two passes, and not after the last."""
    _, codes, expiries, sums = state
    for done in range(passes):
        if done and _recentre(sums, centres, drift, moves) <= tolerance:
            return
        row, waiting = 0, scratch[1]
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


@lean_kernel
def _recentre(sums: Floats, centres: Floats, drift: Floats, moves: Floats) -> float:
    """Returns the sum of the squared moves."""
    total = longest = second = 0.0
    for own in range(len(centres)):
        square, size = 0.0, sums[own, centres.shape[1]]
        # What is left of the weights of an emptied class is rounding.
        for column in range(centres.shape[1] if size > 0.5 else 0):
            mean = sums[own, column] / size
            square += (mean - centres[own, column]) * (mean - centres[own, column])
            centres[own, column] = mean
        total += square
        moves[own] = math.sqrt(square)
        longest, second = max(longest, moves[own]), max(second, min(longest, moves[own]))
    for own in range(len(centres)):
        drift[own] += moves[own] + (second if moves[own] == longest else longest)
    return total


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
    weights, codes, expiries, sums = state
    for lane in range(len(rows)):
        row = np.uintp(rows[lane])
        old, new = np.uintp(codes[row]), np.uintp(found[0, lane])
        expiries[row] = drift[new] + (math.sqrt(found[2, lane]) - math.sqrt(found[1, lane]))
        if new != old:
            codes[row], weight = new, weights[row] if len(weights) else 1.0
            sums[old, X.shape[1]] -= weight
            sums[new, X.shape[1]] += weight
            for column in range(X.shape[1]):
                sums[old, column] -= weight * X[row, column]
                sums[new, column] += weight * X[row, column]

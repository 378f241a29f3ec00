"""The passes that measure distances: Lloyd's iterations of k-means, and the sums behind silhouettes.

Rows are measured LANES at a time, as a tile that holds them column by column.

Each block of rows keeps its own sums, which are added in order, so any number of threads gives the same bits.

Most rows are skipped, by Hamerly's bound. A row's lead is its distance to the second centre less that to its
own. An iteration can shrink the lead by at most the move of its centre plus the longest move of any other.
``drift`` adds these up for each class, and a row is measured again only once the drift has used up its lead.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import filled, maximum, minimum, where
from voisin.jit.load_store import aligned, load, prefetch, store
from voisin.metrics.outcome import Floats

Classes = NDArray[np.int16]
# By row: its weight, its class, and the drift of that class at which it must be measured again.
# By class, with a last entry for the rows that have none yet: the sum of its rows, then of their weights.
State = tuple[Floats, Classes, Floats, Floats]
# A tile, the rows that wait to enter it, and three lines: nearest centre, nearest and second distances.
Scratch = tuple[Floats, NDArray[np.intp], Floats]

# A block is 8 MB of rows, or else enough of them that its sums by class stay small beside it.
_CELLS_PER_BLOCK, _ROWS_PER_CLASS = 1 << 20, 16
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
        # At most LANES rows wait for a tile, and _measure stores three vectors about them.
        self._scratch = [(_blank_tile(width), np.zeros(LANES, np.intp), _blank_tile(3)) for _ in self._blocks]

    def settle(self, start: Floats, tolerance: float, most_passes: int) -> Settled:
        """Until the squared moves of the centres sum to ``tolerance`` or less. A class may end empty."""
        X, blocks, (count, width) = self._X, self._blocks, start.shape
        codes, expiries = np.full(len(X), count, np.int16), np.zeros(len(X))
        # Class ``count`` holds the rows that have none yet, and column ``width`` the weights.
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


def as_tiles(X: Floats) -> Floats:
    """(tiles, columns, LANES). The last is filled up with zeros."""
    padded = np.zeros((-(-len(X) // LANES) * LANES, X.shape[1]))
    padded[: len(X)] = X
    return np.ascontiguousarray(padded.reshape(-1, LANES, X.shape[1]).swapaxes(1, 2))


def all_squared_distances(tiles: Floats, points: Floats) -> Floats:
    """(points, rows), where the rows include those that fill up the last tile."""
    # The kernel stores whole tiles.
    out = np.empty((len(points), len(tiles) * LANES))
    _all_squared_distances(tiles, points, out)
    return out


def distance_sums(rows: Floats, others: Floats, lines: NDArray[np.intp], count: int) -> Floats:
    """(count, rows): the distances from each row to the others, added on each other row's ``lines``."""
    tiles = as_tiles(rows)
    # The kernel adds whole tiles, on lines that are below ``count``.
    sums = np.zeros((len(tiles), count, LANES))
    _sum_distances(tiles, others, lines, _blank_tile(1)[0], sums)
    return sums.swapaxes(0, 1).reshape(count, -1)[:, : len(rows)]


def _blank_tile(lines: int) -> Floats:
    """Room for LANES rows, column by column."""
    tile: Floats = aligned((lines, LANES), np.float64)
    tile[:] = 0.0
    return tile


@kernel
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


@kernel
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


@step
def _measure(X: Floats, rows: NDArray[np.intp], centres: Floats, scratch: Scratch) -> None:
    tile, _, found = scratch
    _fill_tile(tile, X, rows)
    nearest = filled(load(tile, 0), 0.0)
    first = second = filled(nearest, np.inf)
    for centre in range(len(centres)):
        squares = _squared_distances(tile, centres, centre)
        nearest = where(squares < first, float(centre), nearest)
        second = minimum(second, maximum(first, squares))
        first = minimum(first, squares)
    store(found, 0, nearest)
    store(found, LANES, first)
    store(found, 2 * LANES, second)


@step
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


@kernel
def _all_squared_distances(tiles: Floats, points: Floats, out: Floats) -> None:
    """``out`` holds one point's distances to all the rows, then the next point's."""
    for tile in range(len(tiles)):
        for point in range(len(points)):
            store(out, (point * len(tiles) + tile) * LANES, _squared_distances(tiles[tile], points, point))


@kernel
def _sum_distances(
    tiles: Floats, sample: Floats, lines: NDArray[np.intp], distances: Floats, sums: Floats
) -> None:
    """``sums[t, c, i]`` becomes the sum of the distances from row i of tile t to the rows of line c."""
    for tile in range(len(tiles)):
        for other in range(len(sample)):
            store(distances, 0, _squared_distances(tiles[tile], sample, other))
            for lane in range(len(distances)):
                distances[lane] = math.sqrt(distances[lane])
            for division in range(lines.shape[1]):
                place = (tile * sums.shape[1] + lines[other, division]) * LANES
                store(sums, place, load(sums, place) + load(distances, 0))


@step
def _fill_tile(tile: Floats, X: Floats, rows: NDArray[np.intp]) -> None:
    # In this order the tile is written once through, which matters when it is too wide for the first cache.
    for column in range(X.shape[1]):
        for lane in range(len(rows)):
            tile[column, lane] = X[np.uintp(rows[lane]), column]


@step
def _squared_distances(tile: Floats, points: Floats, point: int) -> Any:
    total = filled(load(tile, 0), 0.0)
    for column in range(len(tile)):
        gaps = load(tile, LANES * column) - points[point, column]
        total = total + gaps * gaps
    return total

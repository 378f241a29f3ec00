"""The passes that measure distances: Lloyd's iterations of k-means, and the silhouettes.

Each block of rows keeps its own sums, which are added in order, so any number of threads gives the same bits.

Most rows are skipped, by Hamerly's bound. A row's lead is its distance to the second centre less that to its
own. An iteration can shrink the lead by at most the move of its centre plus the longest move of any other.
``drift`` adds these up for each class, and a row is measured again only once the drift has used up its lead.

With a the mean distance from a row to the rest of its class, and b the least mean distance to another class,
its silhouette is (b - a) / max(a, b). A row that is alone in its class has 0.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import filled, maximum, minimum, where
from voisin.jit.load_store import aligned, load, prefetch, store
from voisin.metrics.kernels.sums import Counts, Floats
from voisin.partition.options import MOST_CLASSES
from voisin.table.labels import Codes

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

_ROWS_SCANNED = 4096
_STREAM = 0x70617274

MOST_ROWS_COMPARED = 5_000
# However small its share of a large table, about so many rows of a class are drawn.
_FEWEST_OF_A_CLASS = 30
_ROWS_PER_TASK = 16 * LANES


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


@kernel
def all_squared_distances(tiles: Floats, points: Floats, out: Floats) -> None:
    """``out`` holds one point's distances to all the rows, then the next point's."""
    for tile in range(len(tiles)):
        for point in range(len(points)):
            store(out, (point * len(tiles) + tile) * LANES, squared_distances(tiles[tile], points, point))


@step
def fill_tile(tile: Floats, X: Floats, rows: NDArray[np.intp]) -> None:
    for lane in range(len(rows)):
        row = np.uintp(rows[lane])
        for column in range(X.shape[1]):
            tile[column, lane] = X[row, column]


@step
def squared_distances(tile: Floats, points: Floats, point: int) -> Any:
    total = filled(load(tile, 0), 0.0)
    for column in range(len(tile)):
        gaps = load(tile, LANES * column) - points[point, column]
        total = total + gaps * gaps
    return total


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


@dataclass(frozen=True, eq=False)
class Cloud:
    # Centred, so that no offset spoils a running sum.
    X: Floats
    seed: int

    @cached_property
    def squares(self) -> Floats:
        """The squared distance of each row to the centre."""
        return np.einsum("ij,ij->i", self.X, self.X)

    @cached_property
    def distinct(self) -> NDArray[np.intp]:
        """Rows that all differ: as many as there are, up to MOST_CLASSES."""
        cells = self.X.view(f"V{self.X.shape[1] * self.X.itemsize}")[:, 0]
        found: dict[bytes, int] = {}
        for start, stop in parallel.blocks(len(cells), _ROWS_SCANNED):
            found.update(zip(cells[start:stop].tolist(), range(start, stop), strict=True))
            if len(found) >= MOST_CLASSES:
                break
        return np.array(list(found.values())[:MOST_CLASSES])

    def sample(self, size: int) -> tuple[Floats, Floats]:
        """About ``size`` rows, and the number of rows that each stands for.

        Half of the draws favour rows far from the centre, since an even sample would miss a small, distant
        class. The ``distinct`` rows are always drawn, so there are enough for any number of classes.
        """
        if len(self.X) <= size:
            return self.X, np.ones(len(self.X))
        chances = np.minimum(size / 2 * (1 / len(self.X) + self.squares / (self.squares.sum() or 1)), 1.0)
        chances[self.distinct] = 1.0
        drawn = np.flatnonzero(draws(self.seed, len(self.X)) < chances)
        return self.X[drawn], 1 / chances[drawn]


def draws(seed: int, count: int, stream: int = 0) -> Floats:
    """Uniform numbers, from a stream of their own: a simulated table may well have used the plain seed."""
    return np.random.default_rng([seed, _STREAM + stream]).random(count)


def by_size(codes: Codes) -> Classes:
    """Number the classes from the largest, and those of one size by their first rows. None is left empty."""
    counts = np.bincount(codes)
    filled = np.flatnonzero(counts)
    order = sorted(filled, key=lambda code: (-counts[code], np.argmax(codes == code)))
    numbers = np.zeros(len(counts), np.int16)
    numbers[order] = np.arange(len(order))
    return numbers[codes]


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


@kernel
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

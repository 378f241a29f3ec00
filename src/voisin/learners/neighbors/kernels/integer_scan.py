"""Euclidean scans on small whole numbers, which the processor multiplies two or four to a lane.

Rows are moved onto a grid. On whole numbers, |x - q|^2 / 2 = |x|^2 / 2 + |q|^2 / 2 - x.q holds
exactly, so the cancellation that spoils this formula in floating point does not arise.

Where a query is 0, the product x.q gains nothing, so a scan passes over the words that are 0 in a whole tile.
The 16-bit grid is centred on the medians, so indicators and rare counts are mostly 0 there.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.host import AVX2, BYTE_DOTS, LANES, TILE
from voisin.jit.lanes import (
    bits,
    dot_byte_pairs,
    dot_bytes,
    dot_pairs,
    keep_rolled,
    lane_sum,
    maximum,
    minimum,
    multiply_add,
    rounded,
    to_float32,
    unstack,
)
from voisin.jit.load_store import (
    OCTET,
    ahead,
    load,
    load_octet,
    load_tile,
    prefetch,
    signed,
    store_one,
    store_whole,
    unsigned,
)
from voisin.learners.neighbors.kernels.metric import Euclidean, method
from voisin.learners.neighbors.kernels.scan import FloatScan, tiles
from voisin.learners.neighbors.kernels.shortlist import KeyBound
from voisin.learners.neighbors.kernels.space import MetricSpace, in_parts

# No row is further than this many steps from the centre. Rounding adds at most sqrt(columns) / 2, which up
# to this many columns leaves a norm under 2^15: a coordinate fits int16, and a key fits int32.
_RADIUS = 32_000.0
_MOST_COLUMNS = 2_000_000
# The words whose products SmallDots adds up in int16.
_RUN = 4

# The rest only shape the grid. A poor one makes long shortlists, which the planner's trial then notices.
# The points that the grid is fitted to. A quarter as many tell whether one could suit.
_SAMPLE = 255
# The ball reaches this many times as far as the sample's furthest point, and further by this many times
# that point's lead over the median one; but to no more than this many times the median.
_BALL_MARGIN, _TAIL_MARGIN, _WIDEST_BALL = 1.3, 3, 64
# With fewer, the products are not most of the work.
_FEWEST_BYTE_COLUMNS = 24
# Bytes suit a table whose typical gap in one column spans this many steps.
_FEWEST_STEPS = 14
# Columns are taken to share a range if together they span less than this many times the widest.
_SHARED_RANGE = 1.2
# With fewer points or queries, sorting the queries costs what it saves.
_POINTS_TO_SORT, _QUERIES_TO_SORT = 10_000, 256
# How many cells ahead the rows are fetched while they are packed.
_AHEAD = 512


class IntegerGrid(NamedTuple):
    """A row's place is ``(row - centre) * scales``, clamped to ``low:high`` and then into the ball."""

    centre: NDArray[np.float64]
    scales: NDArray[np.float64]
    low: float
    high: float


@method
def add_dots(term: Any, total: Any, points: Any, queries: Any, words: Any, used: int) -> Any:
    """Add the dot products of a block and a tile, over ``words[:used]``."""
    for place in range(used):
        word = signed(words[place])
        total = multiply(term, load(points, word * LANES), load_tile(queries, word * TILE, TILE), total)
    return total


@method
def multiply(term: Any, points: Any, queries: Any, total: Any) -> Any:
    return dot_pairs(points, queries, total)


class ShortDots(NamedTuple):
    """Keys from two int16 to a word."""

    def list_words(self, packed: Any, tile: int, words: Any) -> int:
        used = 0
        for word in range(len(words) - 1):
            keep_rolled()
            words[unsigned(used)] = word
            used += bits(load(packed, (tile * len(words) + word) * TILE, TILE) == 0) != (1 << TILE) - 1
        return used

    def tile_keys(self, blocks: Any, block: int, packed: Any, tile: int, words: Any, used: int) -> Any:
        """The last word of a packed row is its own part of the key."""
        last = len(words) - 1
        points, queries = ahead(blocks, block * len(words) * LANES), ahead(packed, tile * len(words) * TILE)
        total = load(points, last * LANES) + load_tile(queries, last * TILE, TILE)
        return unstack(to_float32(add_dots(self, total, points, queries, words, used)))


class ByteDots(ShortDots):
    """Keys from four bytes to a word."""

    LOW, HIGH = -128.0, 127.0

    def multiply(self, points: Any, queries: Any, total: Any) -> Any:
        return dot_bytes(points, queries, total)


class SmallDots(ShortDots):
    """The same without BYTE_DOTS. The products of a run of words are added in int16, then widened."""

    # An int16 gets two products from each word, and 2 * _RUN * 90 * 45 < 2^15.
    LOW, HIGH = -45.0, 45.0

    def add_dots(self, total: Any, points: Any, queries: Any, words: Any, used: int) -> Any:
        """Bytes are seldom 0, so it takes every word."""
        last = len(words) - 1
        for first in range(0, last, _RUN):
            halves = dot_byte_pairs(load(points, first * LANES), load_tile(queries, first * TILE, TILE), 0)
            # With a constant count, LLVM would unroll this loop and run out of registers.
            for word in range(first + 1, min(first + _RUN, last)):
                some = load_tile(queries, word * TILE, TILE)
                halves = dot_byte_pairs(load(points, word * LANES), some, halves)
            # Multiplying by a pair of ones adds the two halves.
            total = dot_pairs(halves, 0x10001, total)
        return total


class Int16Scan(FloatScan):
    """The points in blocks of int16."""

    CELL: Any = np.int16
    TERM: Any = ShortDots

    @classmethod
    def suits(cls, space: MetricSpace) -> bool:
        if not AVX2 or space.columns > _MOST_COLUMNS:
            return False
        if space.metric.name != "hamming":
            return isinstance(space.term, Euclidean)
        sample = space.sample(_SAMPLE // 4)
        return bool(((sample == sample.min(axis=0)) | (sample == sample.max(axis=0))).all())

    def __init__(self, space: MetricSpace) -> None:
        self.space = space
        self.n_points = len(space.firsts)
        with np.errstate(over="ignore", invalid="ignore"):
            self._grid, steps = (_binary_grid if space.metric.name == "hamming" else self._fit_grid)(space)
        self.blocks, moves = self._pack(space.X, space.firsts, LANES)
        self.bound = _grid_bound(space, steps, float(moves.max()))

    def _fit_grid(self, space: MetricSpace) -> tuple[IntegerGrid, float]:
        """The grid, and its steps in one unit of the space.

        The ball holds nearly every row, without being so wide that the grid is useless for most.
        """
        sample = (space.sample(_SAMPLE) - space.centre) * space.scales
        squares = np.sort(np.einsum("ij,ij->i", sample, sample))
        typical, largest = np.sqrt(squares[[len(squares) // 2, -1]])
        # The longer the sample's tail, the further beyond it other rows lie.
        furthest = _BALL_MARGIN * largest + _TAIL_MARGIN * (largest - typical)
        radius = float(min(furthest, _WIDEST_BALL * typical))
        steps = _RADIUS / radius if 1e-9 < radius < 1e9 else 1.0
        return IntegerGrid(space.centre, space.scales * steps, -_RADIUS, _RADIUS), steps

    def _pack(self, source: NDArray[Any], rows: NDArray[np.int32], width: int) -> tuple[Any, Any]:
        words = -(-self.space.columns * np.dtype(self.CELL).itemsize // 4)
        # One more word holds the row's own part of the key.
        packed, moves = tiles(len(rows), words + 1, width, np.int32), np.empty(len(rows))

        def convert(part: tuple[int, int]) -> None:
            # Cells are written an octet at a time, so up to seven land beyond the last column.
            row = np.zeros(words + OCTET, np.int32)
            _round(source, rows, *part, self._grid, width == LANES, row.view(self.CELL), row, packed, moves)

        in_parts(convert, len(rows), self.space.columns // 2)
        return packed, moves

    def _term(self, packed: NDArray[Any]) -> Any:
        return self.TERM()

    def order(self, queries: NDArray[Any]) -> NDArray[np.int32]:
        """Queries that use the same rare words come together, so that their tiles use few."""
        if self.n_points < _POINTS_TO_SORT or len(queries) < _QUERIES_TO_SORT or self.CELL is np.int8:
            return super().order(queries)
        ranks = word_shares(self.space).repeat(2)[: self.space.columns].argsort(kind="stable").argsort()
        # A pattern's first binary digit is its rarest column.
        patterns: NDArray[np.float64] = np.einsum("ij,j->i", queries != self._grid.centre, 0.5**ranks)
        return patterns.argsort().astype(np.int32)

    def pack_queries(self, queries: NDArray[Any], rows: NDArray[np.int32]) -> tuple[Any, NDArray[np.float64]]:
        return self._pack(queries, rows, TILE)


class Int8Scan(Int16Scan):
    """The points in blocks of bytes, for columns of like ranges without long tails."""

    CELL = np.int8
    TERM = ByteDots if BYTE_DOTS else SmallDots

    @classmethod
    def suits(cls, space: MetricSpace) -> bool:
        if not (space.columns >= _FEWEST_BYTE_COLUMNS and Int16Scan.suits(space)):
            return False
        with np.errstate(over="ignore", invalid="ignore"):
            sample = space.sample(_SAMPLE // 4) * space.scales
            gaps, span = np.abs(sample[1:] - sample[:-1]).sum(), np.ptp(sample, axis=0).max()
            steps = cls.TERM.HIGH - cls.TERM.LOW
            return space.metric.name == "hamming" or bool(gaps * steps > _FEWEST_STEPS * span * sample.size)

    def _fit_grid(self, space: MetricSpace) -> tuple[IntegerGrid, float]:
        first, last, sample = self.TERM.LOW, self.TERM.HIGH, space.sample(_SAMPLE)
        low, high = sample.min(axis=0), sample.max(axis=0)
        # Where the columns share a range, as pixels do, each has shown only a part of it.
        if high.max() - low.min() < _SHARED_RANGE * (high - low).max():
            low[:], high[:] = low.min(), high.max()
        span = float(((high - low) * space.scales).max())
        steps = (last - first) / span if 1e-9 < span < 1e9 else 1.0
        scales = space.scales * steps
        step = 1 / np.where(scales > 1e-300, scales, np.inf)
        # Each median lies on the grid, so that the usual value of a sparse column is not rounded at all.
        shift = np.round((low / 2 + high / 2 - space.centre) * scales - (first + last) / 2)
        return IntegerGrid(space.centre + shift * step, scales, first, last), steps


def word_shares(space: MetricSpace) -> NDArray[np.float64]:
    """For each word of two columns, the share of the rows in which it is not 0."""
    off_centre = space.sample(_SAMPLE // 4) != space.centre
    return np.logical_or.reduceat(off_centre, range(0, space.columns, 2), axis=1).mean(axis=0)


def _binary_grid(space: MetricSpace) -> tuple[IntegerGrid, float]:
    """For Hamming on columns of two values, which become 0 and 2."""
    sample = space.sample(_SAMPLE)
    low, high = sample.min(axis=0), sample.max(axis=0)
    return IntegerGrid(low, 2 / np.where(high - low > 1e-300, high - low, 1), 0.0, 2.0), 1.0


def _grid_bound(space: MetricSpace, steps: float, longest_move: float) -> KeyBound:
    """A key is half a squared distance on the grid, rounded up by at most 1/2."""
    exact = space.bound(np.float64)._replace(stretch=1 + 2.0**-20, excess=0.5)
    if space.metric.name == "hamming":
        # Whatever the values, equal ones stay equal, and a mismatch adds at most 2^2 / 2.
        return exact._replace(unit=2 * exact.unit)
    # Clamping into a box or a ball never lengthens a gap. Rounding then moves a point by at most the
    # longest move, and a query by its own, which is its ``size`` here. The 0.01 covers float64.
    half = math.sqrt(0.5)
    floor = half * (longest_move + 0.01 + exact.floor * steps)
    # Along any one direction, rounding rarely shortens a gap by more than a step or two.
    leeway = 1 + 0.7 / max(floor, 0.7)
    return exact._replace(unit=half * exact.unit * steps, floor=floor, drift=half, leeway=leeway)


@kernel
def _round(
    source: Any,
    rows: Any,
    start: int,
    stop: int,
    grid: IntegerGrid,
    points: bool,
    cells: Any,
    words: Any,
    out: Any,
    moves: Any,
) -> None:
    """Pack points or queries. ``cells`` and ``words`` are the same memory, for one row."""
    columns, width, last = len(grid.centre), out.shape[2], out.shape[1] - 1
    # Points are stored negated, and as bytes raised above 0, since the processor wants one side unsigned.
    lift = grid.high if cells.itemsize == 1 else 0.0
    sign, bias = (-1.0, lift) if points else (1.0, 0.0)
    group, lane = start // width, start % width
    for position in range(start, stop):
        shrink = 1.0
        while True:
            lengths = squares = sums = slips = load_octet(grid.centre, 0, 0)
            for column in range(0, columns, OCTET):
                place = _place(source, rows[position] * columns, column, grid) * shrink
                lengths, whole = multiply_add(place, place, lengths), rounded(place)
                store_whole(cells, column, multiply_add(whole, sign, bias))
                squares, sums = multiply_add(whole, whole, squares), sums + whole
                slips = multiply_add(place - whole, place - whole, slips)
            length = lane_sum(lengths)
            if length <= _RADIUS * _RADIUS + 1 or shrink < 1:
                break
            shrink = _RADIUS / math.sqrt(length)
        moves[position] = math.sqrt(lane_sum(slips))
        # Rounding one half up and the other down keeps a key from being negative. The sum may wrap
        # around in int32, as the products do, and still ends at the key.
        own = (signed(lane_sum(squares)) + points) >> 1
        words[last] = own if points else own - signed(lift * lane_sum(sums))
        for word in range(last + 1):
            store_one(out, (group * (last + 1) + word) * width + lane, words[word])
        lane += 1
        if lane == width:
            group, lane = group + 1, 0


@step
def _place(source: Any, row: int, column: int, grid: IntegerGrid) -> Any:
    left = len(grid.centre) - column
    # The processor does not run ahead of masked loads by itself.
    prefetch(source, row + column + _AHEAD)
    offsets = load_octet(source, row + column, left) - load_octet(grid.centre, column, left)
    return minimum(maximum(offsets * load_octet(grid.scales, column, left), grid.low), grid.high)

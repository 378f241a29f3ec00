"""The training rows, made ready once for any number of trees: their ranks, and their bootstrap samples.

Each value is replaced by its rank among its column's distinct values, which keeps all that the search for a
split needs, in one to four bytes. A missing value ranks last. Thresholds are read from the matrix itself,
which is never copied whole.

A random number is a function of a seed and a counter, so that no draw depends on a thread or a machine.
"""

from __future__ import annotations

import math
import threading
import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import bit_length, either, float_bits
from voisin.jit.load_store import address, ahead, at, pointers, start_of, store_word
from voisin.jit.random_bits import scramble
from voisin.learners.arguments import check_number
from voisin.locale import msg
from voisin.notices import VoisinWarning

# Columns are ranked in about this many blocks, for threads to share. A block has enough cells to repay its
# calls to NumPy, and few enough to stay in the cache.
_BLOCKS, _FEWEST_CELLS, _BLOCK_CELLS = 32, 2**14, 2**17
# Ranks too large for the cache are also copied row by row, if a row fills half a cache line. The copy serves
# the nodes whose rows fit in the cache.
_LARGE_BYTES, _WIDE_BYTES, _CACHED_BYTES = 2**23, 32, 2**21
# That copy is made this many rows at a time, which stay in the cache while each column is written.
_TILE_ROWS = 32
# A column is sparse if its lowest value has this share of the rows: enough to repay copying the others.
_SPARSE_SHARE = 0.6
# Up to this size, the table of ranks is kept nearly empty, so that a look-up rarely takes a second try.
_SPARSE_TABLE = 2**15
# Ranks are read four bytes at a time, even the last.
_OVERREAD = 3

# A large odd number, which spreads a target over all the bits of its row's hash.
_TARGET_FACTOR = 0x2545F4914F6CDD1D
# Whole weights count as repeated rows up to this mean. Beyond it, every tree would draw nearly every row.
_MOST_REPEATS = 10
# A share of the weights' sum that gives fewer draws than this was probably meant as a share of the rows.
_FEW_DRAWS = 10
# A tree takes seconds to make so many.
_MOST_DRAWS = 10**8


class Rows(NamedTuple):
    # Float64 or float32, in any order.
    X: NDArray[Any]
    # Class numbers, or numbers.
    y: NDArray[Any]
    # 0 for a numeric target.
    n_classes: int
    # The row weights alone, and times the class weights. None stands for ones.
    repeats: NDArray[np.float64] | None
    weights: NDArray[np.float64] | None

    def kept(self) -> NDArray[np.intp] | slice:
        """Where the rows of positive weight are, which alone take part in a fit."""
        return slice(None) if self.weights is None or self.weights.all() else np.flatnonzero(self.weights)

    def weighed(self) -> Rows:
        if self.weights is None or isinstance(kept := self.kept(), slice):
            return self
        repeats = None if self.repeats is None else self.repeats[kept]
        return Rows(self.X[kept], self.y[kept], self.n_classes, repeats, self.weights[kept])


class Ranks(NamedTuple):
    # Row r of column c is the width[c] bytes at the address start[c] + r * width[c].
    start: Any
    width: Any
    # The rank of a missing value, which is the number of distinct values.
    missing: Any
    # Whether most of the column has its lowest value.
    sparse: Any
    categorical: Any
    # A large table is also kept row by row, which nodes of up to ``cached_rows`` read instead: all the
    # columns of their rows then stay in the cache. Column c of the first row is at by_row[c].
    by_row: Any
    row_bytes: int
    cached_rows: int
    # The matrix: its address, its strides, and whether it is float32.
    cells: int
    row_stride: int
    column_stride: int
    single: bool


class RankedMatrix:
    """The ranks of a matrix, the memory that their addresses point into, and a hash of each row's ranks."""

    def __init__(self, X: NDArray[Any], categorical: NDArray[np.bool_]) -> None:
        rows, columns = X.shape
        # The first six fields of Ranks, of which ``categorical`` is the fifth.
        by_column = np.empty((6, columns), np.int64)
        by_column[4] = categorical
        self._X, self._adding, self.hashes = X, threading.Lock(), np.zeros(rows, np.int64)
        self.ranks = Ranks._make([*by_column, 0, 0, start_of(X), *X.strides, X.itemsize == 4])
        cells = min(_BLOCK_CELLS, max(_FEWEST_CELLS, X.size // _BLOCKS))
        self._packed = parallel.run(self._rank, parallel.blocks(columns, max(1, cells // rows)))
        size = sum(map(len, self._packed))
        if size >= _LARGE_BYTES and size >= _WIDE_BYTES * rows:
            self._add_copy_by_row()

    def _rank(self, span: tuple[int, int]) -> NDArray[np.uint8]:
        first, stop = span
        cells = np.array(self._X[:, first:stop].T, np.float64, order="C")
        rows = cells.shape[1]
        block = _ColumnBlock(
            cells,
            np.sort(cells),
            # Up to four bytes a rank.
            np.empty(4 * cells.size + 2 * _OVERREAD, np.uint8),
            np.zeros(rows, np.int64),
            # See ``_index``: the power of two above twice the distinct values is at most four times them.
            np.empty(max(_SPARSE_TABLE, 4 * rows), np.int32),
        )
        packed: NDArray[np.uint8] = block.packed[: _pack(block, self.ranks, first) + _OVERREAD].copy()
        self.ranks.start[first:stop] += start_of(packed)
        with self._adding:
            self.hashes += block.hashes
        return packed

    def _add_copy_by_row(self) -> None:
        rows, width = len(self._X), self.ranks.width
        row_bytes = int(width.sum())
        self._by_row = np.empty(rows * row_bytes + _OVERREAD, np.uint8)
        self.ranks.by_row[:] = start_of(self._by_row) + width.cumsum() - width
        self.ranks = self.ranks._replace(row_bytes=row_bytes, cached_rows=_CACHED_BYTES // row_bytes)
        spans = parallel.blocks(rows, max(2 * _TILE_ROWS, self.ranks.cached_rows))
        parallel.run(lambda span: _copy_by_row(self.ranks, *span), spans)


@step
def cell_address(ranks: Ranks, row: int, column: int) -> int:
    return ranks.cells + row * ranks.row_stride + column * ranks.column_stride


@step
def cell_value(ranks: Ranks, place: int) -> float:
    # Adding zero turns -0.0 into the 0.0 that it equals.
    return (at(place, np.float32)[0] if ranks.single else at(place, np.float64)[0]) + 0.0


@kernel
def _copy_by_row(arrays: Ranks, first: int, stop: int) -> None:
    ranks = pointers(arrays)
    for block in range(first, stop, _TILE_ROWS):
        for column in range(len(arrays.width)):
            width = ranks.width[column]
            for byte in range(width):
                source = at(ranks.start[column] + byte, np.uint8)
                copy = at(ranks.by_row[column] + byte, np.uint8)
                for row in range(block, min(block + _TILE_ROWS, stop)):
                    copy[row * ranks.row_bytes] = source[row * width]


class _ColumnBlock(NamedTuple):
    # By column and row: the values, and the same sorted.
    cells: Any
    ordered: Any
    packed: Any
    hashes: Any
    # An open-addressed table from a value to its rank.
    table: Any


@kernel
def _pack(arrays: _ColumnBlock, rank_arrays: Ranks, first: int) -> int:
    """Rank the columns from ``first``, each with its start counted from the block's. Return their bytes."""
    block, ranks = pointers(arrays), pointers(rank_arrays)
    columns, rows = arrays.cells.shape
    n_bytes = 0
    for column in range(first, first + columns):
        cells = ahead(block.cells, (column - first) * rows)
        values = ahead(block.ordered, (column - first) * rows)
        ranks.sparse[column] = values[int(_SPARSE_SHARE * rows)] == values[0]
        complete = values[rows - 1] == values[rows - 1]
        distinct = _keep_distinct(values, rows)
        size_bits = _index(values, distinct, block.table)
        highest_rank = max(distinct - complete, 1)
        width, factor = (bit_length(highest_rank) + 7) // 8, scramble(column + 1)
        for row in range(rows):
            value = cells[row]
            found = distinct if value != value else _look_up(value, values, block.table, size_bits)
            # The next row overwrites the bytes beyond the width.
            store_word(block.packed, n_bytes + row * width, found)
            block.hashes[row] += found * factor
        ranks.start[column], ranks.width[column], ranks.missing[column] = n_bytes, width, distinct
        n_bytes += rows * width
    return n_bytes


@step
def _keep_distinct(ordered: Any, rows: int) -> int:
    count, previous = 0, np.nan
    for row in range(rows):
        value = ordered[count] = ordered[row]
        count += (value != previous) & (value == value)
        previous = value
    return count


@step
def _index(values: Any, distinct: int, table: Any) -> int:
    """Fill the table, and return the base-2 logarithm of its size."""
    # At most half full, and at most a sixteenth while it is small.
    size_bits = bit_length(max(2 * distinct, min(16 * distinct, _SPARSE_TABLE - 1), 1))
    for place in range(1 << size_bits):
        table[place] = -1
    for found in range(distinct):
        place = _bucket(values[found], size_bits)
        while table[place] >= 0:
            place = (place + 1) & ((1 << size_bits) - 1)
        table[place] = found
    return size_bits


@step
def _look_up(value: float, values: Any, table: Any, size_bits: int) -> int:
    place = _bucket(value, size_bits)
    while values[table[place]] != value:
        place = (place + 1) & ((1 << size_bits) - 1)
    return table[place]


@step
def _bucket(value: float, size_bits: int) -> int:
    # Adding zero turns -0.0 into the 0.0 that it equals.
    return scramble(float_bits(value + 0.0)) & ((1 << size_bits) - 1)


class _Draws(NamedTuple):
    # Each row's place along the line, and where each place ends. Under equal weights, there are no ends.
    places: Any
    ends: Any
    draws: int


class Bootstrap:
    """The rows that each tree of a forest is grown on, as the number of times that each was drawn.

    Rows are drawn from a line on which they stand in the order of a hash of their contents, each over a
    length equal to its weight. A forest is thus the same whatever the order of the table's rows, and whether
    a row is repeated or given a whole weight.
    """

    def __init__(self, rows: Rows, hashes: NDArray[np.int64], max_samples: Any) -> None:
        n = len(rows.y)
        targets = rows.y if rows.n_classes else np.unique(rows.y, return_inverse=True)[1]
        # With its number in its last bits, each key is distinct, and any way of sorting gives one order.
        number_bits = (1 << n.bit_length()) - 1
        # Equal rows stand in the order of their weights, and so are numbered in it.
        by_weight = None if rows.weights is None else rows.weights.argsort(kind="stable")
        order = targets * _TARGET_FACTOR + hashes
        order = order if by_weight is None else order[by_weight]
        order &= ~number_bits
        order |= np.arange(n, dtype=np.int32)
        order.sort()
        order &= number_bits
        order = order if by_weight is None else by_weight[order]
        places = np.empty(n, np.int32)
        places[order] = np.arange(n, dtype=np.int32)
        ends = np.empty(0) if rows.weights is None else rows.weights[order].cumsum()
        self.rows, self.draws = n, _count_draws(rows, max_samples)
        self._line = _Draws(places, ends, self.draws)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib may hand back read-only arrays, for which the kernel would be compiled again.
        places, ends, draws = state["_line"]
        vars(self).update(state, _line=_Draws(np.array(places), np.array(ends), draws))

    def counts(self, seed: int, out: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
        """The number of times that each row is drawn."""
        out = np.empty(self.rows) if out is None else out
        _draw(self._line, seed, np.zeros(self.rows, np.int32), out)
        return out


def _count_draws(rows: Rows, max_samples: Any) -> int:
    if isinstance(max_samples, Integral):
        check_number("max_samples", max_samples, most=max(100 * len(rows.y), 10**6), whole=True)
        return int(max_samples)
    n, repeats = len(rows.y), rows.repeats
    if max_samples is None:
        if repeats is None or repeats.mean() > _MOST_REPEATS or (repeats != np.floor(repeats)).any():
            return n
        return int(repeats.sum())
    # An exact sum does not depend on the order of the rows.
    total = n if rows.weights is None else math.fsum(rows.weights)
    draws = max(int(max_samples * total), 1)
    problem = msg(
        "max_samples={share} is a share of the sum of the weights, {total:.6g}, so the number of draws for "
        "each tree is {draws:.6g}. Give max_samples as a whole number of rows, or divide the weights by "
        "their mean.",
        share=str(max_samples),
        total=total,
        draws=float(draws),
    )
    if draws > max(100 * n, _MOST_DRAWS):
        raise VoisinError(problem)
    if draws < min(_FEW_DRAWS, int(max_samples * n)):
        warnings.warn(str(problem), VoisinWarning, stacklevel=5)
    return draws


@kernel
def _draw(arrays: _Draws, seed: int, hits: NDArray[np.int32], counts: NDArray[np.float64]) -> None:
    line, n, first = pointers(arrays), len(counts), scramble(~seed)
    by_place, weighted = at(address(hits), np.int32), len(arrays.ends) > 0
    for counter in range(0, line.draws, 2):
        word = scramble(first + counter)
        by_place[_place(line, n, weighted, word & (2**32 - 1))] += 1
        by_place[_place(line, n, weighted, (word >> 32) & (2**32 - 1))] += counter + 1 < line.draws
    for row in range(n):
        counts[row] = by_place[line.places[row]]


@step
def _place(line: _Draws, n: int, weighted: bool, share: int) -> int:
    """The place that lies ``share / 2**32`` of the way along the line."""
    if not weighted:
        return (share * n) >> 32
    point, place, span = share * 2.0**-32 * line.ends[n - 1], 0, n
    while span > 1:
        half = span >> 1
        place = either(line.ends[place + half - 1] <= point, place + half, place)
        span -= half
    return place

"""Each column's values replaced by their ranks among its distinct values, once for a whole forest.

A rank keeps all that the search for a split needs, in one to four bytes. A missing value ranks last.
Thresholds are read from the matrix itself, which is never copied whole.
"""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import (
    bit_length,
    float_bits,
)
from voisin.jit.load_store import (
    ahead,
    at,
    pointers,
    start_of,
    store_word,
)
from voisin.learners.trees.kernels.random import scramble

# Columns are ranked in blocks of about this many cells, which stay in the cache.
_BLOCK_CELLS = 2**17
_FEWEST_CELLS = 2**14
# Ranks are copied row by row from this size, if a row has this many bytes, for nodes of up to that size.
_LARGE_BYTES, _WIDE_BYTES, _CACHED_BYTES = 2**23, 32, 2**21
_SPARSE_SHARE = 0.6
# Up to this size, the table of ranks is kept nearly empty, so that a look-up rarely takes a second try.
_SPARSE_TABLE = 2**15
# Ranks are read four bytes at a time, even the last.
_OVERREAD = 3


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


class Ranking:
    """The ranks of a matrix, the memory that their addresses point into, and a hash of each row's ranks."""

    def __init__(self, X: NDArray[Any], categorical: NDArray[np.bool_]) -> None:
        rows, columns = X.shape
        by_column = np.empty((6, columns), np.int64)
        by_column[4] = categorical
        self._X, self._adding, self.hashes = X, threading.Lock(), np.zeros(rows, np.int64)
        self.ranks = Ranks._make([*by_column, 0, 0, start_of(X), *X.strides, X.itemsize == 4])
        cells = min(_BLOCK_CELLS, max(_FEWEST_CELLS, X.size // 32))
        self._packed = parallel.run(self._rank, parallel.blocks(columns, max(1, cells // rows)))
        size = sum(map(len, self._packed))
        if size >= _LARGE_BYTES and size >= _WIDE_BYTES * rows:
            self._add_copy_by_row()

    def _rank(self, span: tuple[int, int]) -> NDArray[np.uint8]:
        first, stop = span
        cells = np.array(self._X[:, first:stop].T, np.float64, order="C")
        rows = cells.shape[1]
        block = _Block(
            cells,
            np.sort(cells),
            np.empty(4 * cells.size + 2 * _OVERREAD, np.uint8),
            np.zeros(rows, np.int64),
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
        spans = parallel.blocks(rows, max(64, self.ranks.cached_rows))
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
    for block in range(first, stop, 32):
        for column in range(len(arrays.width)):
            width = ranks.width[column]
            for byte in range(width):
                source = at(ranks.start[column] + byte, np.uint8)
                copy = at(ranks.by_row[column] + byte, np.uint8)
                for row in range(block, min(block + 32, stop)):
                    copy[row * ranks.row_bytes] = source[row * width]


class _Block(NamedTuple):
    # By column and row: the values, and the same sorted.
    cells: Any
    ordered: Any
    packed: Any
    hashes: Any
    # An open-addressed table from a value to its rank.
    table: Any


@kernel
def _pack(arrays: _Block, rank_arrays: Ranks, first: int) -> int:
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
        width, factor = bit_length(distinct - complete | 1) + 7 >> 3, scramble(column + 1)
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
    size_bits = bit_length(max(2 * distinct, min(16 * distinct, _SPARSE_TABLE - 1), 1))
    for place in range(1 << size_bits):
        table[place] = -1
    for found in range(distinct):
        place = _home(values[found], size_bits)
        while table[place] >= 0:
            place = (place + 1) & ((1 << size_bits) - 1)
        table[place] = found
    return size_bits


@step
def _look_up(value: float, values: Any, table: Any, size_bits: int) -> int:
    place = _home(value, size_bits)
    while values[table[place]] != value:
        place = (place + 1) & ((1 << size_bits) - 1)
    return table[place]


@step
def _home(value: float, size_bits: int) -> int:
    # Adding zero turns -0.0 into the 0.0 that it equals.
    return scramble(float_bits(value + 0.0)) & ((1 << size_bits) - 1)

"""Each column's values replaced by their ranks among its distinct values, once for a whole forest.

A rank keeps all that a split needs of a value, in one, two or four bytes. A missing value ranks last.
"""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.kernels import lean_kernel
from voisin.trees.draws import scramble
from voisin.trees.octets import (
    bit_length,
    reinterpret,
)
from voisin.trees.pointers import ahead, pointers, write_word
from voisin.trees.steps import step

# Columns are ranked in blocks of about this many cells, which stay in the cache.
_BLOCK_CELLS = 2**18
_FEWEST_CELLS = 2**14
# Ranks are copied row by row from this size, if a row has this many bytes, for nodes of up to that size.
_LARGE_BYTES, _WIDE_BYTES, _CACHED_BYTES = 2**23, 32, 2**21
_SPARSE_SHARE = 0.6
# Up to this size, the table of ranks is kept nearly empty, so that a look-up rarely takes a second try.
_SPARSE_TABLE = 2**15
# Ranks are read four bytes at a time, even the last.
_OVERREAD = np.zeros(3, np.uint8)


class Ranks(NamedTuple):
    # Row r of column c is the width[c] bytes at start[c] + r * width[c].
    packed: Any
    start: Any
    width: Any
    # The value of rank k is values[first_value[c] + k]. It is infinite for the rank missing[c].
    values: Any
    first_value: Any
    missing: Any
    categorical: Any
    # Whether most of the column has its lowest value.
    sparse: Any
    # A large table is also kept row by row, which nodes of up to ``cached_rows`` read instead: all the
    # columns of their rows then stay in the cache. Column c is at offset[c] in a row.
    by_row: Any
    offset: Any
    row_bytes: int
    cached_rows: int

    def from_column(self, column: int) -> Ranks:
        """The same, with this column as the first."""
        by_column = ("start", "width", "first_value", "missing", "categorical", "sparse", "offset")
        return self._replace(**{name: getattr(self, name)[column:] for name in by_column})


class _Block(NamedTuple):
    cells: Any
    ordered: Any
    packed: Any
    values: Any
    width: Any
    missing: Any
    sparse: Any
    hashes: Any
    # An open-addressed table from a value to its rank.
    table: Any


def rank(X: NDArray[np.float64], categorical: NDArray[np.bool_]) -> tuple[Ranks, NDArray[np.int64]]:
    """The ranks of a matrix, and a hash of each row's ranks."""
    rows, columns = X.shape
    cells = min(_BLOCK_CELLS, max(_FEWEST_CELLS, X.size // 32))
    shared = np.zeros(rows, np.int64)
    adding = threading.Lock()

    def rank_block(span: tuple[int, int]) -> tuple[Any, ...]:
        *ranked, hashes = _rank_columns(X, *span)
        with adding:
            np.add(shared, hashes, out=shared)
        return tuple(ranked)

    blocks = parallel.run(rank_block, parallel.blocks(columns, max(1, cells // rows)))
    return _join(blocks, rows, categorical), shared


def _join(blocks: list[tuple[Any, ...]], rows: int, categorical: NDArray[np.bool_]) -> Ranks:
    parts = list(zip(*blocks, strict=True))
    packed = np.concatenate([*parts[0], _OVERREAD])
    values, width, missing, sparse = map(np.concatenate, parts[1:])
    offset, row_bytes = width.cumsum() - width, int(width.sum())
    first_value = (missing + 1).cumsum() - missing - 1
    by_column = (
        packed,
        offset * rows,
        width,
        values,
        first_value,
        missing,
        categorical.astype(np.int64),
        sparse,
    )
    if len(packed) < _LARGE_BYTES or row_bytes < _WIDE_BYTES:
        return Ranks(*by_column, packed, offset, row_bytes, 0)
    ranks = Ranks(*by_column, np.empty_like(packed), offset, row_bytes, _CACHED_BYTES // row_bytes)
    parallel.run(lambda span: _copy_by_row(ranks, *span), parallel.blocks(rows, max(64, ranks.cached_rows)))
    return ranks


@lean_kernel
def _copy_by_row(arrays: Ranks, first: int, stop: int) -> None:
    ranks = pointers(arrays)
    for block in range(first, stop, 32):
        for column in range(len(arrays.width)):
            width = ranks.width[column]
            for byte in range(width):
                source, copy = (
                    ahead(ranks.packed, ranks.start[column] + byte),
                    ahead(ranks.by_row, ranks.offset[column] + byte),
                )
                for row in range(block, min(block + 32, stop)):
                    copy[row * ranks.row_bytes] = source[row * width]


def _rank_columns(X: NDArray[np.float64], first: int, stop: int) -> tuple[Any, ...]:
    cells = X[:, first:stop].T.copy()
    columns, rows = cells.shape
    block = _Block(
        cells,
        np.sort(cells),
        np.empty(4 * cells.size + 4, np.uint8),
        np.empty(cells.size + columns),
        np.empty(columns, np.int64),
        np.empty(columns, np.int64),
        np.empty(columns, np.int64),
        np.zeros(rows, np.int64),
        np.empty(max(_SPARSE_TABLE, 4 * rows), np.int32),
    )
    n_bytes, n_values = _pack(block, rows, columns, first)
    return block.packed[:n_bytes].copy(), block.values[:n_values].copy(), *block[4:8]


@lean_kernel
def _pack(arrays: _Block, rows: int, columns: int, first: int) -> tuple[int, int]:
    block = pointers(arrays)
    n_bytes = n_values = 0
    for column in range(columns):
        values = ahead(block.values, n_values)
        distinct = _distinct(ahead(block.ordered, column * rows), rows, values)
        size_bits = _index(values, distinct, block.table)
        width = 1 if distinct < 2**8 else 2 if distinct < 2**16 else 4
        factor = scramble(first + column + 1)
        for row in range(rows):
            value = block.cells[column * rows + row]
            found = distinct if value != value else _look_up(value, values, block.table, size_bits)
            # The next row overwrites the bytes beyond the width.
            write_word(block.packed, n_bytes + row * width, found)
            block.hashes[row] += found * factor
        block.width[column], block.missing[column] = width, distinct
        block.sparse[column] = block.ordered[column * rows + int(_SPARSE_SHARE * rows)] == values[0]
        n_bytes += rows * width
        n_values += distinct + 1
    return n_bytes, n_values


@step
def _distinct(ordered: Any, rows: int, values: Any) -> int:
    count, previous = 0, np.nan
    for row in range(rows):
        value = ordered[row]
        values[count] = value
        count += (value != previous) & (value == value)
        previous = value
    values[count] = np.inf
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
    return scramble(reinterpret(value + 0.0)) & ((1 << size_bits) - 1)

"""Merges identical rows into points, so that a million copies of a row cost the search one."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.load_store import prefetch, signed, unsigned
from voisin.learners.neighbors.kernels.space import in_parts, read_only

# A slot of the hash table is fetched this many rows before it is needed.
_AHEAD = 16
# The bitmap takes a byte from the low bits of a hash, and a cell from its top two. The hash table takes
# the bits between, or suspects would collide there too.
_CELL_SHIFT, _SLOT_SHIFT = np.uint64(62), np.uint64(29)


class DistinctRows(NamedTuple):
    """The distinct training rows. Point i stands for ``rows[starts[i]:starts[i + 1]]``, ascending."""

    starts: NDArray[np.intp]
    rows: NDArray[np.intp]

    def by_row(self) -> NDArray[np.intp]:
        """The point of each row."""
        points = np.empty(len(self.rows), np.intp)
        points[self.rows] = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        return points


class Copies(NamedTuple):
    """Points as kernels read them. If no row has a copy, point i is row i and the arrays are empty."""

    starts: NDArray[np.intp]
    rows: NDArray[np.intp]
    firsts: NDArray[np.int32]

    def distinct(self, n_rows: int) -> DistinctRows:
        if len(self.rows):
            return DistinctRows(self.starts, self.rows)
        return DistinctRows(np.arange(n_rows + 1), np.arange(n_rows))


NO_COPIES = Copies(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.int32))


@step
def first_row(copies: Copies, point: int) -> int:
    return copies.firsts[unsigned(point)] if len(copies.rows) else point


@step
def multiplicity(copies: Copies, point: int) -> int:
    return copies.starts[point + 1] - copies.starts[point] if len(copies.rows) else 1


def merge_rows(X: NDArray[Any]) -> tuple[NDArray[np.int32], Copies]:
    """The first row of each point, ascending, and the rows of each. NaN equals NaN here."""
    X, n = read_only(X), len(X)
    hashes, salts = np.empty(n, np.uint64), _salts(X.shape[1])
    # Hashing takes eight cells at a time.
    in_parts(lambda part: _hash_rows(X, part[0], part[1], salts, hashes), n, X.shape[1] // 8)
    # Most tables have few copies. A bitmap that fits the cache clears nearly all the other rows, so
    # that only the suspects meet a hash table. It has 16 to 32 cells a row, and its length is a power of
    # two, so that a mask keeps a place within it.
    marks, suspects = np.zeros(4 << n.bit_length(), np.uint8), np.empty(n, np.int32)
    suspects = suspects[: _find_suspects(hashes, marks, suspects)]
    # A power of two as well, and never half full, so that the search for a free slot ends.
    table = np.zeros(2 << len(suspects).bit_length(), np.int32)
    originals = np.arange(n, dtype=np.int32)
    n_points = n - _find_originals(X, hashes, suspects, table, originals)
    if n_points == n:
        return originals, NO_COPIES
    # The hashes have served, and their memory is already mapped.
    copies = Copies(np.zeros(n_points + 1, np.intp), hashes.view(np.intp), np.empty(n_points, np.int32))
    _group(originals, copies)
    return copies.firsts, copies


@functools.lru_cache(maxsize=8)
def _salts(columns: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=columns, dtype=np.uint64)


@kernel
def _hash_rows(X: Any, start: int, stop: int, salts: Any, hashes: Any) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        total = np.uint64(0)
        for column in range(len(salts)):
            # Adding 0 turns -0 into 0, and every NaN gets the same bits.
            value = np.float64(X[row, column]) + 0.0
            word = np.float64(value if value == value else np.inf).view(np.uint64) + salts[column]
            # The product of two halves, which any vector unit has, unlike that of two whole words.
            total += (word >> np.uint64(32)) * (word & np.uint64(0xFFFFFFFF))
        total = (total ^ (total >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes[row] = total ^ (total >> np.uint64(32))


@kernel
def _find_suspects(hashes: Any, marks: Any, suspects: Any) -> int:
    """List the rows whose hash shares a cell with another. A cell is two bits: seen, and seen again."""
    last = np.uint64(len(marks) - 1)
    for row in range(len(hashes)):
        place, seen = hashes[row] & last, np.uint8(1 << (hashes[row] >> _CELL_SHIFT))
        marks[place] |= seen | ((marks[place] & seen) << 4)
    count = 0
    for row in range(len(hashes)):
        suspects[count] = row
        seen_again = 4 + signed(hashes[row] >> _CELL_SHIFT)
        count += (marks[hashes[row] & last] >> seen_again) & 1
    return count


@kernel
def _find_originals(X: Any, hashes: Any, suspects: Any, table: Any, originals: Any) -> int:
    """Point each copy to the first row that it equals, and count the copies. The table holds row + 1."""
    last, copies = len(table) - 1, 0
    for position in range(len(suspects)):
        coming = suspects[min(position + _AHEAD, len(suspects) - 1)]
        prefetch(table, signed(hashes[coming] >> _SLOT_SHIFT) & last)
        row = suspects[position]
        slot = signed(hashes[row] >> _SLOT_SHIFT) & last
        while table[slot] and not (hashes[table[slot] - 1] == hashes[row] and _same(X, table[slot] - 1, row)):
            slot = (slot + 1) & last
        if table[slot]:
            originals[row] = table[slot] - 1
            copies += 1
        else:
            table[slot] = row + 1
    return copies


@step
def _same(X: Any, first: int, second: int) -> bool:
    for column in range(X.shape[1]):
        a, b = X[first, column], X[second, column]
        if a != b and (a == a or b == b):
            return False
    return True


@kernel
def _group(originals: Any, copies: Copies) -> None:
    """A counting sort of the rows by point. ``originals`` is overwritten with point numbers."""
    n_points = 0
    for row in range(len(originals)):
        if originals[row] == row:
            copies.firsts[n_points], originals[row] = row, n_points
            n_points += 1
        else:
            originals[row] = originals[originals[row]]
        copies.starts[originals[row]] += 1
    for point in range(n_points):
        copies.starts[point + 1] += copies.starts[point]
    for row in range(len(originals) - 1, -1, -1):
        copies.starts[originals[row]] -= 1
        copies.rows[copies.starts[originals[row]]] = row

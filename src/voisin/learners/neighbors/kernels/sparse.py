"""Distances between sparse rows, from the columns that two rows share.

A row's *size* is its total distance from a row of zeros. Two rows with no column in common are the sum
of their sizes apart, and each column in common takes something off. A query therefore visits only the
stored cells of its own columns. Where the subtraction would lose digits, the two rows are measured again,
from their differences.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.load_store import unsigned

# The cosine is that of rows of unit length, and Jaccard's that of rows of zeros and ones.
SPARSE_METRICS = ("euclidean", "sqeuclidean", "manhattan", "cosine", "jaccard")
_EUCLIDEAN, _SQUARED, _MANHATTAN, _COSINE, _JACCARD = range(len(SPARSE_METRICS))
# A difference of at least this share of the sizes has lost at most four bits.
_SAFE_SHARE = 1 / 16


class Compressed(NamedTuple):
    """Line i has ``values[starts[i]:starts[i + 1]]``, at those ``places``, which ascend."""

    starts: NDArray[np.intp]
    places: NDArray[np.int32]
    values: NDArray[np.float64]

    @classmethod
    def of(cls, matrix: Any) -> Compressed:
        parts = (matrix.indptr, np.intp), (matrix.indices, np.int32), (matrix.data, np.float64)
        return cls(*(np.require(array, kind, ["C", "W"]) for array, kind in parts))


@kernel
def row_sizes(metric: int, rows: Compressed, sizes: Any) -> None:
    for row in range(len(sizes)):
        total = 0.0
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            total += _term(metric, rows.values[entry])
        # Rows with no column in common are then exactly 1 apart.
        sizes[row] = 1.0 if metric == _COSINE else total


@kernel
def sparse_distances(
    metric: int,
    rows: Compressed,
    columns: Compressed,
    sizes: Any,
    queries: Compressed,
    query_sizes: Any,
    first: int,
    out: Any,
) -> None:
    """Fill ``out`` with the distances to every row of the queries from ``first`` on."""
    for query in range(first, first + len(out)):
        line, own = out[query - first], query_sizes[query]
        for row in range(len(line)):
            line[row] = 0.0
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, value = queries.places[entry], queries.values[entry]
            start, stop = unsigned(columns.starts[column]), unsigned(columns.starts[column + 1])
            if metric == _MANHATTAN:
                for cell in range(start, stop):
                    other = columns.values[cell]
                    shared = min(abs(value), abs(other)) if (value > 0) == (other > 0) else 0.0
                    line[unsigned(columns.places[cell])] += shared
            else:
                for cell in range(start, stop):
                    line[unsigned(columns.places[cell])] += value * columns.values[cell]
        if metric == _JACCARD:
            for row in range(len(line)):
                union = own + sizes[row] - line[row]
                line[row] = (union - line[row]) / max(union, 1.0)
            continue
        doubtful = 0
        for row in range(len(line)):
            total = own + sizes[row]
            left = total - 2 * line[row]
            # The test also catches the NaN of a size that overflowed.
            safe = left >= total * _SAFE_SHARE
            line[row] = left if safe else -1.0
            doubtful += not safe
        # Kept apart, so that the loop above runs on vectors.
        for row in range(len(line) if doubtful else 0):
            if line[row] < 0:
                line[row] = _measure(metric, rows, row, queries, query)
        if metric == _EUCLIDEAN:
            for row in range(len(line)):
                line[row] = math.sqrt(line[row])
        elif metric == _COSINE:
            for row in range(len(line)):
                line[row] /= 2


@step
def _term(metric: int, gap: float) -> float:
    return abs(gap) if metric == _MANHATTAN else gap * gap


@step
def _measure(metric: int, rows: Compressed, row: int, queries: Compressed, query: int) -> float:
    """Walk along the two rows together."""
    left, left_stop = rows.starts[row], rows.starts[row + 1]
    right, right_stop = queries.starts[query], queries.starts[query + 1]
    total = 0.0
    while left < left_stop or right < right_stop:
        in_left = left < left_stop and (right == right_stop or rows.places[left] <= queries.places[right])
        in_right = right < right_stop and (left == left_stop or queries.places[right] <= rows.places[left])
        gap = (rows.values[left] if in_left else 0.0) - (queries.values[right] if in_right else 0.0)
        total += _term(metric, gap)
        left, right = left + in_left, right + in_right
    return total

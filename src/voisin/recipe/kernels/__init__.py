"""The loops that measure the columns of Inputs, and that write a recipe's matrix.

``values`` has every input, and ``rows`` and ``columns`` are positions in it. ``out`` has a line for each of
``rows``, and ``places`` are positions among its columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voisin.jit.compiling import kernel
from voisin.jit.load_store import unsigned
from voisin.recipe.inputs import Floats, Rows

# The cells of one column that search for their knots together. With their positions they take 16 kB,
# which fits in the processor's first cache.
_ROWS_AT_ONCE = 1024


def extremes(values: Floats, rows: Rows) -> Floats:
    """The lowest of each column, then the highest. They are inf and -inf where every cell is missing."""
    ends = np.full((2, values.shape[1]), [[np.inf], [-np.inf]])
    _extremes(values, rows, ends[0], ends[1])
    return ends


@kernel
def _extremes(values: Floats, rows: Rows, low: Floats, high: Floats) -> None:
    for row in rows:
        for column in range(values.shape[1]):
            # A comparison with NaN is false, so missing cells are passed over.
            value = values[row, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]


def moments(values: Floats, rows: Rows, columns: Rows, fill: Floats, centre: Floats, unit: Floats) -> Floats:
    """Of (x - centre) / unit in each filled column: the counts, the sums, and the sums of squares."""
    sums = np.zeros((3, len(columns)))
    _add_moments(values, rows, columns, fill, centre, unit, sums)
    return sums


@kernel
def _add_moments(
    values: Floats, rows: Rows, columns: Rows, fill: Floats, centre: Floats, unit: Floats, sums: Floats
) -> None:
    for row in rows:
        for i in range(len(columns)):
            value = values[row, columns[i]]
            gap = ((fill[i] if np.isnan(value) else value) - centre[i]) / unit[i]
            if not np.isnan(gap):
                sums[0, i] += 1.0
                sums[1, i] += gap
                sums[2, i] += gap * gap


@kernel
def rescale(
    values: Floats,
    rows: Rows,
    columns: Rows,
    fill: Floats,
    offset: Floats,
    unit: Floats,
    out: Floats,
    places: Rows,
) -> None:
    for position in range(len(rows)):
        for i in range(len(columns)):
            value = values[rows[position], columns[i]]
            # Adding zero turns -0.0 into 0.0.
            out[position, places[i]] = ((fill[i] if np.isnan(value) else value) - offset[i]) / unit[i] + 0.0


class Bends(NamedTuple):
    """The knots of all the columns, end to end. Column i has those from ``starts[i]`` to the next start."""

    starts: Rows
    values: Floats
    images: Floats
    # Up to the next knot, and 0 past a column's last.
    slopes: Floats

    @classmethod
    def of(cls, knots: Sequence[Floats]) -> Bends:
        starts = np.cumsum([0, *(column.shape[1] for column in knots)])
        values, images = np.ascontiguousarray(np.concatenate(knots, axis=1))
        slopes = np.zeros(len(values))
        with np.errstate(all="ignore"):
            slopes[:-1] = np.diff(images) / np.diff(values)
        slopes[starts[starts > 0] - 1] = 0
        return cls(starts, values, images, slopes)

    def apply(self, matrix: Floats, places: Rows) -> None:
        """Interpolate ``matrix[:, places]`` in place, as ``np.interp`` would each column."""
        # The kernel takes as many rows at a time as these two buffers hold.
        _bend(matrix, places, *self, np.empty(_ROWS_AT_ONCE), np.empty(_ROWS_AT_ONCE, np.intp))


@kernel
def _bend(
    matrix: Floats,
    places: Rows,
    starts: Rows,
    values: Floats,
    images: Floats,
    slopes: Floats,
    cells: Floats,
    below: Rows,
) -> None:
    for first in range(0, len(matrix), len(cells)):
        count = min(len(cells), len(matrix) - first)
        for column in range(len(places)):
            place, span = unsigned(places[column]), starts[column + 1] - starts[column]
            if span < 2:
                continue
            for i in range(count):
                cells[i], below[i] = matrix[unsigned(first + i), place], starts[column]
            # All the cells halve their range together, so that no search waits on a branch or a load.
            while span > 1:
                half = span // 2
                for i in range(count):
                    below[i] += half * (values[unsigned(below[i] + half)] <= cells[i])
                span -= half
            for i in range(count):
                knot = unsigned(below[i])
                gap = cells[i] - values[knot]
                matrix[unsigned(first + i), place] = images[knot] + (0.0 if gap <= 0 else slopes[knot] * gap)


@kernel
def look_up(
    values: Floats, column: int, positions: Rows, table: Floats, start: int, rows: Rows, out: Floats
) -> None:
    """Copy a line of ``table`` for each cell. ``positions`` has it by level, and last for missing cells."""
    missing = len(positions) - 1
    for i in range(len(rows)):
        code = values[unsigned(rows[i]), unsigned(column)]
        level = unsigned(positions[int(code) if code < missing else missing])
        for j in range(table.shape[1]):
            out[i, unsigned(start + j)] = table[level, j]


@kernel
def weigh(matrix: Floats, weights: Floats, centre: Floats, directions: Floats) -> None:
    # Not a matrix product, whose rounding depends on the size of the batch.
    width = len(weights)
    for row in range(len(matrix)):
        for direction in range(len(directions)):
            total = 0.0
            for column in range(width):
                total += (matrix[row, column] - centre[column]) * directions[direction, column]
            matrix[row, width + direction] = total
        for column in range(width):
            matrix[row, column] = matrix[row, column] * weights[column] + 0.0

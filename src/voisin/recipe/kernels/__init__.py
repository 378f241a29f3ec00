"""The loops that measure the columns of Inputs, and that write a recipe's matrix.

``values`` has every input, and ``rows`` and ``columns`` are positions in it. ``out`` has a line for each of
``rows``, and ``places`` are positions among its columns.
"""

from __future__ import annotations

import numpy as np

from voisin.jit.compiling import kernel
from voisin.jit.load_store import unsigned
from voisin.recipe.inputs import Floats, Rows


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


@kernel
def bend(out: Floats, place: int, knots: Floats, below: Rows) -> None:
    """``np.interp`` on one column, in place, between two knots or more. ``below`` has room for each row."""
    below[:], span = 0, knots.shape[1]
    # All the cells halve their range together, so that no search waits on a branch or a load.
    while span > 1:
        half = span // 2
        for i in range(len(out)):
            below[i] += half * (knots[0, unsigned(below[i] + half)] <= out[i, unsigned(place)])
        span -= half
    for i in range(len(out)):
        knot, after = below[i], min(below[i] + 1, knots.shape[1] - 1)
        gap, width = out[i, place] - knots[0, knot], knots[0, after] - knots[0, knot]
        slope = (knots[1, after] - knots[1, knot]) / width if width else 0.0
        out[i, place] = knots[1, knot] + (0.0 if gap <= 0 else slope * gap)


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

"""Turns neighbourhoods of points into lists of rows, by distance and then row number."""

from __future__ import annotations

from typing import Any

from voisin.kernels import lean_kernel, lean_step
from voisin.neighbors.search.exact import Neighbourhoods
from voisin.neighbors.search.points import Copies, first_row, multiplicity
from voisin.simd.memory import signed, unsigned


@lean_kernel
def list_rows(
    found: Neighbourhoods, copies: Copies, starts: Any, stops: Any, distances: Any, rows: Any
) -> None:
    """Fill ``starts[i]:stops[i]`` with the first rows of neighbourhood i, which has at least that many."""
    for query in range(len(starts)):
        end, stop = starts[query], stops[query]
        position, last = found.starts[query], found.starts[query + 1]
        while end < stop and position < last:
            distance, point = (
                found.distances[unsigned(position)],
                signed(found.points[unsigned(position)]),
            )
            alone = position + 1 == last or found.distances[unsigned(position + 1)] != distance
            if alone and multiplicity(copies, point) == 1:
                distances[unsigned(end)], rows[unsigned(end)] = distance, first_row(copies, point)
                end, position = end + 1, position + 1
                continue
            # Gather the rows at one distance. Where several points are, a heap keeps the lowest numbers.
            first = end
            while position < last and found.distances[unsigned(position)] == distance:
                point = signed(found.points[unsigned(position)])
                for copy in range(multiplicity(copies, point)):
                    row = copies.rows[copies.starts[point] + copy] if len(copies.rows) else point
                    if end < stop:
                        distances[unsigned(end)] = distance
                        _rise(rows, first, end - first, row)
                        end += 1
                    elif row < rows[first]:
                        _sink(rows, first, end - first, row)
                    else:
                        break
                position += 1
            for size in range(end - first - 1, 0, -1):
                row, rows[first + size] = rows[first + size], rows[first]
                _sink(rows, first, size, row)


@lean_step
def _rise(rows: Any, first: int, place: int, row: int) -> None:
    """Add a row to the heap at ``first``, whose largest is on top."""
    while place and rows[first + (place - 1 >> 1)] < row:
        rows[first + place] = rows[first + (place - 1 >> 1)]
        place = place - 1 >> 1
    rows[unsigned(first + place)] = row


@lean_step
def _sink(rows: Any, first: int, size: int, row: int) -> None:
    """Replace the top of the heap."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and rows[first + child + 1] > rows[first + child]
        if rows[first + child] <= row:
            break
        rows[first + place], place = rows[first + child], child
    rows[first + place] = row

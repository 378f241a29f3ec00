"""Turns neighbourhoods of points into lists of rows, by distance and then row number."""

from __future__ import annotations

from typing import Any

from voisin.kernels import lean_kernel, lean_step
from voisin.neighbors.search.dispatch import typed_once
from voisin.neighbors.search.exact import Neighbourhoods
from voisin.neighbors.search.points import Copies, first_row, multiplicity
from voisin.simd.memory import signed, unsigned

# Insertion is quadratic, but up to here it mispredicts fewer branches than a heap.
_FEW = 256


@typed_once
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
            # Gather the rows at one distance, and keep the lowest numbers: in order if few, else in a heap.
            first, few = end, stop - end <= _FEW
            while position < last and found.distances[unsigned(position)] == distance:
                point = signed(found.points[unsigned(position)])
                for copy in range(multiplicity(copies, point)):
                    row = copies.rows[unsigned(copies.starts[point] + copy)] if len(copies.rows) else point
                    full = end == stop
                    if not full:
                        distances[unsigned(end)] = distance
                        end += 1
                    elif row > rows[unsigned(end - 1 if few else first)]:
                        break
                    if few:
                        _insert(rows, first, end - 1, row)
                    elif full:
                        _sink(rows, first, end - first, row)
                    else:
                        _rise(rows, first, end - 1 - first, row)
                position += 1
            for size in range(0 if few else end - first - 1, 0, -1):
                row, rows[first + size] = rows[first + size], rows[first]
                _sink(rows, first, size, row)


@lean_step
def _insert(rows: Any, first: int, place: int, row: int) -> None:
    """Add a row to the sorted ``first:place``."""
    while place > first and rows[unsigned(place - 1)] > row:
        rows[unsigned(place)] = rows[unsigned(place - 1)]
        place -= 1
    rows[unsigned(place)] = row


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

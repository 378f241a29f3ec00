"""Sorts a shortlist by distance. On short lists, mispredicted branches cost more than comparisons."""

from __future__ import annotations

from typing import Any

from voisin.kernels import lean_step
from voisin.neighbors.search.shortlist import count_under
from voisin.simd.host import LANES
from voisin.simd.lanes import float_bits, lane_numbers, to_float32
from voisin.simd.memory import load, signed, store, unsigned

# The most that are ranked at once: ranking is quadratic. A power of two.
RUN = 128


@lean_step
def peel_ties(
    distances: Any, points: Any, start: int, count: int, out: Any, out_points: Any, end: int
) -> int:
    """Write the pairs at the largest distance where sorting would, and return how many others are left."""
    largest = 0.0
    for position in range(unsigned(start), unsigned(start + count)):
        largest = max(largest, distances[position])
    left = 0
    for position in range(unsigned(start), unsigned(start + count)):
        left += distances[position] < largest
    kept, place = unsigned(start), unsigned(end + left)
    for position in range(unsigned(start), unsigned(start + count)):
        distance, point = distances[position], points[position]
        distances[kept], points[kept] = distance, point
        if distance == largest:
            out[place], out_points[place] = distance, point
            place += unsigned(1)
        else:
            kept += unsigned(1)
    return left


@lean_step
def sort_into(
    distances: Any, points: Any, start: int, count: int, out: Any, out_points: Any, end: int, ranks: Any
) -> None:
    """Write ``count`` pairs from ``start``, sorted, at ``end`` of the outputs. The inputs are overwritten."""
    for done in range(0, count, RUN):
        _sort_run(distances, points, start + done, min(RUN, count - done), out, out_points, end + done, ranks)
    run = RUN
    while run < count:
        for position in range(count):
            distances[start + position], points[start + position] = (
                out[end + position],
                out_points[end + position],
            )
        for done in range(0, count, 2 * run):
            middle, stop = start + min(done + run, count), start + min(done + 2 * run, count)
            _merge(distances, points, start + done, middle, stop, out, out_points, end + done)
        run *= 2


@lean_step
def _sort_run(
    distances: Any, points: Any, start: int, count: int, out: Any, out_points: Any, end: int, ranks: Any
) -> None:
    """Rank by counting, on the leading bits. The position fills the last bits, so no two are equal."""
    for done in range(0, count, LANES):
        leading = float_bits(to_float32(load(distances, start + done))) & -RUN
        store(ranks, done, leading | lane_numbers() + done)
    for done in range(0, count, LANES):
        store(ranks, RUN + done, count_under(ranks, 0, count, load(ranks, done)))
    for position in range(count):
        place, origin = unsigned(end + ranks[RUN + position] - 1), unsigned(start + position)
        out[place], out_points[place] = distances[origin], points[origin]
    # Distances that agree in their leading bits may still be out of order.
    for position in range(unsigned(end + 1), unsigned(end + count)):
        if out[position] < out[position - unsigned(1)]:
            place, distance, point = signed(position), out[position], out_points[position]
            while place > end and out[place - 1] > distance:
                out[place], out_points[place] = out[place - 1], out_points[place - 1]
                place -= 1
            out[place], out_points[place] = distance, point


@lean_step
def _merge(
    distances: Any, points: Any, left: int, middle: int, stop: int, out: Any, out_points: Any, end: int
) -> None:
    right = middle
    for place in range(unsigned(end), unsigned(end + stop - left)):
        from_right = (left == middle) | (right < stop) & (
            distances[unsigned(right)] < distances[unsigned(left)]
        )
        origin = unsigned(right if from_right else left)
        out[place], out_points[place] = distances[origin], points[origin]
        right += from_right
        left += 1 - from_right

"""Turns shortlists into neighbourhoods: measures in float64, sorts, cuts, and checks that none is missing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import float_bits, highest, lane_numbers, lowest, maximum, minimum, to_float32
from voisin.jit.load_store import ahead, load, prefetch, signed, store, unsigned
from voisin.learners.neighbors.kernels.metric import RowPair, distance
from voisin.learners.neighbors.kernels.points import Copies, first_row, multiplicity
from voisin.learners.neighbors.kernels.shortlist import (
    CRAMPED,
    NO_LIMIT,
    UNKNOWN,
    KeyBound,
    Shortlists,
    closed,
    count_under,
    mark_left,
    partition,
    reach,
)

# Distances that differ by less than this share of themselves are a tie.
TIE = 1e-9

# The most that are ranked at once: ranking is quadratic. A power of two, and a multiple of LANES.
_RUN = 128
# A table of more cells than this, 240 KB, may not be in the cache. Its rows are then fetched this many
# points before they are measured.
_CACHED_CELLS, _AHEAD = 30_000, 12
# Insertion is quadratic, but up to here it mispredicts fewer branches than a heap.
_MOST_INSERTED = 256


class Neighbourhoods(NamedTuple):
    """For query ``queries[i]``, the points at ``starts[i]:starts[i + 1]``, nearest first."""

    queries: NDArray[np.intp]
    starts: NDArray[np.intp]
    points: NDArray[np.int32]
    distances: NDArray[np.float64]

    @classmethod
    def join(cls, blocks: Sequence[Neighbourhoods]) -> Neighbourhoods:
        queries, _, points, distances = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        sizes = np.concatenate([np.diff(block.starts) for block in blocks])
        return cls(queries, np.append(0, np.cumsum(sizes)), points, distances)

    def of_queries(self, chosen: NDArray[np.bool_]) -> Neighbourhoods:
        sizes = np.diff(self.starts)
        held, starts = np.repeat(chosen, sizes), np.append(0, np.cumsum(sizes[chosen]))
        return Neighbourhoods(self.queries[chosen], starts, self.points[held], self.distances[held])


class SortBuffers(NamedTuple):
    # For one run: the leading bits of its distances, and then their ranks.
    ranks: NDArray[np.int32]
    # The ends of the parts that wait: at most one for each bit of a distance, and the whole.
    stops: NDArray[np.intp]
    sides: NDArray[np.int64]


def neighbourhoods(
    layout: Any, copies: Copies, queries: NDArray[Any], rows: NDArray[np.int32], lists: Shortlists, k: int
) -> Neighbourhoods:
    """The neighbourhoods that are proven whole. With K = 0, they are cut at the radius.

    The radius of an answered query becomes NaN; that of another, unless it ran out of room, a
    distance that does hold K rows.
    """
    # The sort reads whole vectors, so one more follows the last distance.
    distances = np.empty(lists.starts[-1] + LANES)
    space = layout.space
    _measure(space.term, space.gains, space.X.ravel(), copies, queries.ravel(), rows, lists, distances)
    return _selected(layout.bound, lists, distances, copies, rows, k)


def among_measured(
    rows: Any, starts: Any, points: Any, distances: Any, copies: Copies, k: int, radius: float
) -> Neighbourhoods:
    """The neighbourhoods of the queries ``rows``, whose points at ``starts[i]:starts[i + 1]`` miss none."""
    # No reach is above NO_LIMIT, so every list is accepted, whatever the bound.
    limits, sizes = np.full(len(rows), NO_LIMIT), np.zeros(len(rows))
    padding = np.zeros(LANES, np.int32)
    points, distances = np.concatenate([points, padding], dtype=np.int32), np.append(distances, padding)
    lists = Shortlists(limits[:0], points, starts, limits, sizes, sizes + radius, 0)
    return _selected(KeyBound(*[1.0] * 8), lists, distances, copies, rows.astype(np.int32), k)


def _selected(
    bound: KeyBound, lists: Shortlists, distances: Any, copies: Copies, rows: NDArray[np.int32], k: int
) -> Neighbourhoods:
    # A neighbourhood is a part of its shortlist, so they all fit in as much room. ``partition`` borrows
    # what is not yet written, and two vectors more.
    room = lists.starts[-1] + 2 * LANES
    starts = np.empty(len(rows) + 1, np.intp)
    out = Neighbourhoods(np.empty(len(rows), np.intp), starts, np.empty(room, np.int32), np.empty(room))
    work = SortBuffers(np.empty(2 * _RUN, np.int32), np.empty(65, np.intp), np.empty(room // LANES, np.int64))
    answered = _select(bound, lists, distances, copies, rows, k, work, out)
    end = out.starts[answered]
    return Neighbourhoods(
        out.queries[:answered], out.starts[: answered + 1], out.points[:end], out.distances[:end]
    )


@kernel
def _measure(
    term: Any, gains: Any, X: Any, copies: Copies, queries: Any, rows: Any, lists: Shortlists, distances: Any
) -> None:
    """The true distance of every shortlisted point. ``X`` and ``queries`` are flat."""
    starts, points = lists.starts, lists.points
    columns, last = len(gains), starts[len(rows)] - 1
    for query in range(len(rows)):
        for position in range(unsigned(starts[query]), unsigned(starts[query + 1])):
            if len(X) > _CACHED_CELLS:
                coming = first_row(copies, signed(points[min(signed(position) + _AHEAD, last)])) * columns
                prefetch(X, coming)
                prefetch(X, coming + columns - 1)
            row = first_row(copies, signed(points[position]))
            found = distance(term, RowPair(X, row * columns, queries, rows[query] * columns, gains))
            # Only a difference that overflowed gives NaN.
            distances[position] = found if found == found else math.inf


@kernel
def _select(
    bound: KeyBound,
    lists: Shortlists,
    distances: Any,
    copies: Copies,
    rows: Any,
    k: int,
    work: SortBuffers,
    out: Neighbourhoods,
) -> int:
    """Sort and cut each shortlist into ``out``, keep those that are proven whole, and count them."""
    answered = end = out.starts[0] = signed(0)
    for query in range(len(rows)):
        cramped = lists.radii[query] == CRAMPED
        if cramped:
            lists.radii[query] = UNKNOWN
        if lists.limits[query] < 0:
            continue
        start, count = lists.starts[query], lists.starts[query + 1] - lists.starts[query]
        _sort_into(distances, lists.points, start, count, out, end, work)
        radius, cut, stop = lists.radii[query], end, end + count
        if k:
            held = 0
            while cut < stop and held < k:
                held += multiplicity(copies, out.points[cut])
                cut += 1
            radius = out.distances[cut - 1] * (1 + TIE) if held >= k else math.inf
        # The proof of exactness. The shortlist holds every point whose key is under its limit, and
        # every point within the radius has a key under its reach.
        if reach(bound, radius, lists.sizes[query]) > lists.limits[query]:
            if cramped:
                lists.limits[query] = closed(lists.limits[query])
            else:
                lists.radii[query] = radius
            continue
        while cut < stop and out.distances[cut] <= radius:
            cut += 1
        lists.radii[query] = math.nan
        out.queries[answered] = rows[query]
        answered += 1
        end = out.starts[answered] = cut
    return answered


@step
def _sort_into(
    distances: Any, points: Any, start: int, count: int, out: Neighbourhoods, end: int, work: SortBuffers
) -> None:
    """Write ``count`` pairs from ``start``, sorted, at ``end`` of ``out``. The inputs are reordered.

    The nearest part that is left is cut in two, until it is short enough to rank or is one tie.
    """
    depth, work.stops[0] = signed(0), start + count
    while depth >= 0:
        size = work.stops[depth] - start
        near = _mark_nearer(distances, start, size, work.sides) if size > _RUN else 0
        if near:
            partition(distances, start, size, work.sides, ahead(out.distances, end))
            partition(points, start, size, work.sides, ahead(out.points, end))
            depth += 1
            work.stops[depth] = start + near
            continue
        for done in range(0, size, _RUN):
            run = min(_RUN, size - done)
            _sort_run(distances, points, start + done, run, out.distances, out.points, end + done, work.ranks)
        start, end, depth = start + size, end + size, depth - 1


@step
def _mark_nearer(distances: Any, start: int, size: int, sides: Any) -> int:
    """Those in the nearer half of the range, or 0 if all are equal. Halving the bits bounds the depth."""
    lows = highs = load(distances, start + size - LANES)
    for done in range(0, size - LANES, LANES):
        some = load(distances, start + done)
        lows, highs = minimum(some, lows), maximum(some, highs)
    low, high = np.float64(abs(lowest(lows))), np.float64(highest(highs))
    cut = np.int64(low.view(np.int64) + (high.view(np.int64) - low.view(np.int64)) // 2).view(np.float64)
    return mark_left(distances, start, size, cut, sides) if low < high else 0


@step
def _sort_run(
    distances: Any, points: Any, start: int, count: int, out: Any, out_points: Any, end: int, ranks: Any
) -> None:
    """Rank by counting, on the leading bits. The position fills the last bits, so no two are equal."""
    for done in range(0, count, LANES):
        leading = float_bits(to_float32(load(distances, start + done))) & -_RUN
        store(ranks, done, leading | (lane_numbers() + done))
    for done in range(0, count, LANES):
        store(ranks, _RUN + done, count_under(ranks, 0, count, load(ranks, done)))
    for position in range(count):
        place, origin = unsigned(end + ranks[_RUN + position] - 1), unsigned(start + position)
        out[place], out_points[place] = distances[origin], points[origin]
    # Distances that agree in their leading bits may still be out of order.
    for position in range(unsigned(end + 1), unsigned(end + count)):
        if out[position] < out[position - unsigned(1)]:
            place, distance, point = signed(position), out[position], out_points[position]
            while place > end and out[place - 1] > distance:
                out[place], out_points[place] = out[place - 1], out_points[place - 1]
                place -= 1
            out[place], out_points[place] = distance, point


@kernel
def list_rows(
    found: Neighbourhoods, copies: Copies, starts: Any, stops: Any, distances: Any, rows: Any
) -> None:
    """Fill ``starts[i]:stops[i]`` with the first rows of neighbourhood i, which has at least that many."""
    for query in range(len(starts)):
        end, stop = starts[query], stops[query]
        position, last = found.starts[query], found.starts[query + 1]
        while end < stop and position < last:
            distance, point = found.distances[unsigned(position)], signed(found.points[unsigned(position)])
            alone = position + 1 == last or found.distances[unsigned(position + 1)] != distance
            if alone and multiplicity(copies, point) == 1:
                distances[unsigned(end)], rows[unsigned(end)] = distance, first_row(copies, point)
                end, position = end + 1, position + 1
                continue
            # Gather the rows at one distance, and keep the lowest numbers: in order if few, else in a heap.
            first, few = end, stop - end <= _MOST_INSERTED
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


@step
def _insert(rows: Any, first: int, place: int, row: int) -> None:
    """Add a row to the sorted ``first:place``."""
    while place > first and rows[unsigned(place - 1)] > row:
        rows[unsigned(place)] = rows[unsigned(place - 1)]
        place -= 1
    rows[unsigned(place)] = row


@step
def _rise(rows: Any, first: int, place: int, row: int) -> None:
    """Add a row to the heap at ``first``, whose largest is on top."""
    while place and rows[first + ((place - 1) >> 1)] < row:
        rows[first + place] = rows[first + ((place - 1) >> 1)]
        place = (place - 1) >> 1
    rows[unsigned(first + place)] = row


@step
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

"""Turns shortlists into neighbourhoods: measures in float64, sorts, cuts, and checks that none is missing."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel
from voisin.neighbors.search.dispatch import typed_once
from voisin.neighbors.search.frame import Frame
from voisin.neighbors.search.points import Copies, first_row, multiplicity
from voisin.neighbors.search.shortlist import CRAMPED, UNKNOWN, Gauge, Shortlists, closed, reach
from voisin.neighbors.search.sorting import RUN, peel_ties, sort_into
from voisin.neighbors.search.terms import Pair, distance
from voisin.simd.host import LANES
from voisin.simd.memory import prefetch, signed, unsigned

TIE = 1e-9
_AHEAD = 12
_CACHED_CELLS = 30_000


class Neighbourhoods(NamedTuple):
    """For query ``queries[i]``, the points at ``starts[i]:starts[i + 1]``, nearest first."""

    queries: NDArray[np.intp]
    starts: NDArray[np.intp]
    points: NDArray[np.int32]
    distances: NDArray[np.float64]


def neighbourhoods(
    frame: Frame,
    gauge: Gauge,
    copies: Copies,
    queries: NDArray[Any],
    rows: NDArray[np.int32],
    lists: Shortlists,
    k: int,
) -> Neighbourhoods:
    """The neighbourhoods that are proven whole. With K = 0, they are cut at the radius.

    The radius of an answered query becomes NaN; that of another, unless it ran out of room, a
    distance that does hold K rows.
    """
    total = lists.starts[-1]
    distances = np.empty(total + LANES)
    term, X, asked = frame.term, frame.X.ravel(), queries.ravel()
    variant = type(term), X.dtype, asked.dtype
    _measure(variant, term, frame.gains, X, copies, asked, rows, lists.starts, lists.points, distances)
    out = Neighbourhoods(
        np.empty(len(rows), np.intp),
        np.empty(len(rows) + 1, np.intp),
        np.empty(total, np.int32),
        np.empty(total),
    )
    answered = _select(None, gauge, lists, distances, copies, rows, k, np.empty(2 * RUN, np.int32), out)
    end = out.starts[answered]
    return Neighbourhoods(
        out.queries[:answered], out.starts[: answered + 1], out.points[:end], out.distances[:end]
    )


@typed_once
@lean_kernel
def _measure(
    term: Any,
    gains: Any,
    X: Any,
    copies: Copies,
    queries: Any,
    rows: Any,
    starts: Any,
    points: Any,
    distances: Any,
) -> None:
    """The true distance of every shortlisted point. ``X`` and ``queries`` are flat."""
    columns, last = len(gains), starts[len(rows)] - 1
    for query in range(len(rows)):
        for position in range(unsigned(starts[query]), unsigned(starts[query + 1])):
            if len(X) > _CACHED_CELLS:
                coming = first_row(copies, signed(points[min(signed(position) + _AHEAD, last)])) * columns
                prefetch(X, coming)
                prefetch(X, coming + columns - 1)
            row = first_row(copies, signed(points[position]))
            found = distance(term, Pair(X, row * columns, queries, rows[query] * columns, gains))
            # Only a difference that overflowed gives NaN.
            distances[position] = found if found == found else math.inf


@typed_once
@lean_kernel
def _select(
    gauge: Gauge,
    lists: Shortlists,
    distances: Any,
    copies: Copies,
    rows: Any,
    k: int,
    ranks: Any,
    out: Neighbourhoods,
) -> int:
    answered = end = out.starts[0] = signed(0)
    for query in range(len(rows)):
        cramped = lists.radii[query] == CRAMPED
        if cramped:
            lists.radii[query] = UNKNOWN
        if lists.limits[query] < 0:
            continue
        start = lists.starts[query]
        count = lists.starts[query + 1] - start
        stop = end + count
        if count > k + (k >> 1) + LANES:
            # So long a list usually ends in one vast tie, which needs no sorting.
            count = peel_ties(distances, lists.points, start, count, out.distances, out.points, end)
        sort_into(distances, lists.points, start, count, out.distances, out.points, end, ranks)
        radius, cut = lists.radii[query], end
        if k:
            held = 0
            while cut < stop and held < k:
                held += multiplicity(copies, out.points[cut])
                cut += 1
            radius = out.distances[cut - 1] * (1 + TIE) if held >= k else math.inf
        # The proof of exactness. The shortlist holds every point whose key is under its limit, and
        # every point within the radius has a key under its reach.
        if reach(gauge, radius, lists.sizes[query]) > lists.limits[query]:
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

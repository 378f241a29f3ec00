"""The vote of one query's neighbours, for every K and way of weighing in one pass.

Let d be the distance at which K places are filled. Points nearer than d's tie vote in full, and their
sums only grow with K. Points within TIE of d share the places that remain, or all vote in full.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from voisin.kernels import lean_kernel, lean_step
from voisin.neighbors.desk import (
    FULL,
    GIVEN,
    HIGH,
    INVERSE,
    INVERSE_SQUARE,
    LOW,
    MEASURE,
    NO_VOTES,
    RAN_OUT,
    SHARE,
    TIED,
    TOTAL,
    UNIFORM,
    Desk,
    Own,
    Poll,
    Results,
    Rule,
)
from voisin.neighbors.electorate import (
    CLASSES,
    MASS,
    MOMENT,
    PLACES,
    ROWS,
    Electorate,
    Floats,
    count,
)
from voisin.neighbors.search.dispatch import typed_once
from voisin.neighbors.search.index import TIE, Neighbourhoods
from voisin.neighbors.sums import add, forget_tie, share_out
from voisin.neighbors.verdicts import elect, find_lead, median
from voisin.simd.memory import signed, unsigned

# Fractional places may fall short of K by a rounding error.
_ALMOST = 1 - 1e-12
# To Numba a literal 0 is a type of its own, for which it would compile each step a second time.
_ZERO: Any = np.intp(0)


@typed_once
@lean_kernel
def vote(
    found: Neighbourhoods,
    poll: Poll,
    voters: Electorate,
    rule: Rule,
    desk: Desk,
    out: Results,
    own: Own | None,
    ranked: Floats | None,
) -> None:
    """``ranked`` is ``voters.targets`` for a median. What serves an argument that is None is not compiled.

    With ``own``, the electorate changes during the call: give each thread its own.
    """
    touched, weight = len(desk.touched), 0.0
    for i in range(touched):
        desk.touched[i] = i
    for query in range(len(poll.slots)):
        if own is not None:
            weight = voters.weights[own.rows[query]]
            _reweigh(voters, own.points[query], own.rows[query], 0.0)
        size = _gather(found, poll.slots[query], poll.depth, voters.boxes, rule.ks[-1], desk)
        if size == 0:
            poll.status[query] = RAN_OUT
        elif rule.mode == MEASURE:
            _measure(desk, poll.by_place, query)
        else:
            _weigh(desk, size, rule.mode, poll.by_place, query)
            touched = _decide(voters, ranked, rule, desk, size, touched, out, poll, query)
        if own is not None:
            _reweigh(voters, own.points[query], own.rows[query], weight)


@lean_step
def _reweigh(voters: Electorate, point: int, row: int, weight: float) -> None:
    if voters.kind == CLASSES:
        voters.class_sizes[int(voters.values[row])] += weight - voters.weights[row]
    voters.weights[row] = weight
    count(voters, point)


@lean_step
def _gather(found: Neighbourhoods, slot: int, depth: float, boxes: Floats, k: float, desk: Desk) -> int:
    """Copy the points that have voters, up to the end of K's tie. 0 if the search may have missed some."""
    size, places, searched, horizon, limit = 0, 0.0, 0.0, 0.0, np.inf
    for entry in range(unsigned(found.starts[slot]), unsigned(found.starts[slot + 1])):
        point, distance, at = unsigned(found.points[entry]), found.distances[entry], unsigned(size)
        if distance > limit:
            break
        # The search is complete up to the tie of its last row, so for any tie that starts no farther.
        if searched < depth:
            horizon = distance
        searched += boxes[point, ROWS]
        places += boxes[point, PLACES]
        desk.points[at], desk.distances[at], desk.reached[unsigned(size + 1)] = point, distance, places
        size += boxes[point, PLACES] > 0
        if places >= k * _ALMOST and limit == np.inf:
            if distance > horizon:
                return 0
            limit = distance * (1 + TIE)
    return size if places >= k * _ALMOST else 0


@lean_step
def _measure(desk: Desk, by_place: Floats, query: int) -> None:
    i = 0
    for place in range(by_place.shape[1]):
        while desk.reached[i + 1] < (place + 1) * _ALMOST:
            i += 1
        by_place[query, place] = desk.distances[i]


@lean_step
def _weigh(desk: Desk, size: int, mode: int, by_place: Floats, query: int) -> None:
    distances, weights, given = desk.distances, desk.weights, 1.0
    # Only ratios of weights matter, so extreme distances may be rescaled to keep their squares finite.
    unit = 1.0 if 1e-100 < distances[0] < 1e100 else distances[0]
    for i in range(size):
        if mode == GIVEN and (i == 0 or distances[i] > distances[i - 1] * (1 + TIE)):
            given = by_place[query, min(int(desk.reached[i]), by_place.shape[1] - 1)]
        inverse = unit / distances[i] if distances[i] else 1.0
        weights[i, UNIFORM], weights[i, INVERSE], weights[i, INVERSE_SQUARE] = (
            given,
            inverse,
            inverse * inverse,
        )


@lean_step
def _decide(
    voters: Electorate,
    ranked: Floats | None,
    rule: Rule,
    desk: Desk,
    size: int,
    touched: int,
    out: Results,
    poll: Poll,
    query: int,
) -> int:
    """Answer every K for the gathered points. ``touched`` counts the channels to clear, before and after."""
    distances, reached = desk.distances, desk.reached
    target, k, kth, share = unsigned(poll.targets[query]), 0.0, -1.0, 1.0
    low = high = pivot = tied_until = _ZERO
    # The points before this one are in the FULL sums. At first, those are another query's.
    summed = size + 1
    for position in range(len(rule.ks)):
        if rule.ks[position] != k:
            k = rule.ks[position]
            while reached[unsigned(pivot + 1)] < k * _ALMOST:
                pivot += 1
            if distances[unsigned(pivot)] != kth:
                kth, tied_until = distances[unsigned(pivot)], _ZERO
                low, high = _tie_around(distances, pivot, size)
            share, full = 1.0, high
            if rule.share_ties and reached[unsigned(high)] > k:
                share, full = (k - reached[low]) / (reached[high] - reached[low]), low
            if ranked is None:
                # Later on, this happens only where two ties overlap.
                if summed > full:
                    for i in range(touched):
                        desk.closest[unsigned(desk.touched[i])] = -1.0
                    touched = summed = _ZERO
                touched, summed = add(voters, desk, summed, full, signed(FULL), touched), full
                if full < high:
                    if tied_until != high:
                        forget_tie(desk, touched)
                        touched, tied_until = add(voters, desk, low, high, signed(TIED), touched), high
                    share_out(voters, desk, touched, share)
                find_lead(desk, touched)
        way, candidate = unsigned(rule.ways[position]), unsigned(rule.outputs[position])
        if ranked is not None:
            number = out.numbers[candidate, target] = median(voters, desk, low, high, share, way)
        elif voters.kind == CLASSES:
            number = elect(voters, rule.favourite, desk, touched, way, out, candidate, target)
        else:
            number = desk.sums[MOMENT, TOTAL, way] / desk.sums[MASS, TOTAL, way]
            out.numbers[candidate, target] = number
        if number != number:
            poll.status[query] = NO_VOTES
    desk.last[LOW], desk.last[HIGH], desk.last[SHARE] = low, high, share
    return touched


@lean_step
def _tie_around(distances: Floats, pivot: int, size: int) -> tuple[int, int]:
    kth, low, high = distances[unsigned(pivot)], pivot, pivot + 1
    while low and distances[unsigned(low - 1)] >= kth * (1 - TIE):
        low -= 1
    while high < size and distances[unsigned(high)] <= kth * (1 + TIE):
        high += 1
    return low, high

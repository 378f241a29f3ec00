"""The vote of one query's neighbours, for every K in one pass.

Let d be the distance at which K places are filled. Points nearer than d's tie vote in full, and their
sums only grow with K. Points within TIE of d share the places that remain, or all vote in full.

Sums carry their own rounding error, so they come out the same in whatever order points at equal
distance arrive. That is why the order of the training rows changes no bit of a prediction.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from voisin.kernels import lean_kernel, lean_step
from voisin.neighbors.desk import (
    CLOSEST,
    FULL,
    GIVEN,
    HIGH,
    LOW,
    MEASURE,
    NO_VOTES,
    RAN_OUT,
    SHARE,
    TIED,
    TOTAL,
    Desk,
    Poll,
    Results,
    Rule,
)
from voisin.neighbors.electorate import (
    AMOUNT,
    CHANNEL,
    CLASSES,
    FIRST,
    MASS,
    MEAN,
    MEDIAN,
    MOMENT,
    PLACES,
    ROWS,
    STOP,
    Electorate,
    Floats,
    count,
)
from voisin.neighbors.search.dispatch import typed_once
from voisin.neighbors.search.index import TIE, Neighbourhoods
from voisin.neighbors.verdicts import elect, median, two_sum
from voisin.simd.memory import signed, unsigned

# Fractional places may fall short of K by a rounding error.
_ALMOST = 1 - 1e-12
# To Numba a literal 0 is a type of its own, for which it would compile each step a second time.
_ZERO: Any = np.intp(0)


@typed_once
@lean_kernel
def vote(found: Neighbourhoods, poll: Poll, voters: Electorate, rule: Rule, desk: Desk, out: Results) -> None:
    """With ``poll.own_rows``, the electorate changes during the call: give each thread its own."""
    touched, weight = len(desk.touched), 0.0
    for i in range(touched):
        desk.touched[i] = i
    for query in range(len(poll.slots)):
        if len(poll.own_rows):
            weight = voters.weights[poll.own_rows[query]]
            _reweigh(voters, poll.own_points[query], poll.own_rows[query], 0.0)
        size = _gather(found, poll.slots[query], poll.depth, voters.boxes, rule.ks[-1], desk)
        if size == 0:
            poll.status[query] = RAN_OUT
        elif rule.power == MEASURE:
            _measure(desk, poll.by_place, query)
        else:
            _weigh(desk, size, rule.power, poll.by_place, query)
            touched = _decide(voters, rule, desk, size, touched, out, poll, query)
        if len(poll.own_rows):
            _reweigh(voters, poll.own_points[query], poll.own_rows[query], weight)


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
def _weigh(desk: Desk, size: int, power: int, by_place: Floats, query: int) -> None:
    distances, weights = desk.distances, desk.weights
    # Only ratios of weights matter, so extreme distances may be rescaled to keep their squares finite.
    unit = 1.0 if 1e-100 < distances[0] < 1e100 else distances[0]
    for i in range(size):
        if power == 0:
            weights[i] = 1.0
        elif power == GIVEN:
            tied = i > 0 and distances[i] <= distances[i - 1] * (1 + TIE)
            place = min(int(desk.reached[i]), by_place.shape[1] - 1)
            weights[i] = weights[i - 1] if tied else by_place[query, place]
        elif unit == 0:
            weights[i] = distances[i] == 0
        else:
            inverse = unit / distances[i]
            weights[i] = inverse if power == 1 else inverse * inverse


@lean_step
def _decide(
    voters: Electorate, rule: Rule, desk: Desk, size: int, touched: int, out: Results, poll: Poll, query: int
) -> int:
    """Answer every K for the gathered points. ``touched`` counts the channels to clear, before and after."""
    distances, reached, sums = desk.distances, desk.reached, desk.sums
    target, kth, share = unsigned(poll.targets[query]), -1.0, 1.0
    low = high = pivot = tied_until = _ZERO
    # The points before this one are in the FULL sums. At first, those are another query's.
    summed = size + 1
    for position in range(len(rule.ks)):
        k, candidate = rule.ks[position], unsigned(rule.outputs[position])
        while reached[unsigned(pivot + 1)] < k * _ALMOST:
            pivot += 1
        if distances[unsigned(pivot)] != kth:
            kth, low, high, tied_until = distances[unsigned(pivot)], pivot, pivot + 1, _ZERO
            while low and distances[unsigned(low - 1)] >= kth * (1 - TIE):
                low -= 1
            while high < size and distances[unsigned(high)] <= kth * (1 + TIE):
                high += 1
        share, full = 1.0, high
        if rule.share_ties and reached[unsigned(high)] > k:
            share, full = (k - reached[low]) / (reached[high] - reached[low]), low
        if voters.kind == MEDIAN:
            number = median(voters, desk, low, high, share)
        else:
            # Later on, this happens only where two ties overlap.
            if summed > full:
                for i in range(touched):
                    channel = unsigned(desk.touched[i])
                    sums[channel, FULL] = sums[channel, FULL + 1] = 0.0
                    sums[channel, TIED] = sums[channel, TIED + 1] = 0.0
                    sums[channel, CLOSEST] = -1.0
                touched = summed = _ZERO
            touched, summed = _add(voters, desk, summed, full, signed(FULL), touched), full
            if full < high:
                if tied_until != high:
                    for i in range(touched):
                        sums[desk.touched[i], TIED] = sums[desk.touched[i], TIED + 1] = 0.0
                    touched, tied_until = _add(voters, desk, low, high, signed(TIED), touched), high
                for i in range(touched):
                    _total(voters, sums, unsigned(desk.touched[i]), share)
            if voters.kind == MEAN:
                number = sums[MOMENT, TOTAL] / sums[MASS, TOTAL]
            else:
                number = elect(voters, rule.favourite, desk, touched, out, candidate, target)
        if np.isnan(number):
            poll.status[query] = NO_VOTES
        elif voters.kind != CLASSES:
            out.numbers[candidate, target] = number
    desk.last[LOW], desk.last[HIGH], desk.last[SHARE] = low, high, share
    return touched


@lean_step
def _add(voters: Electorate, desk: Desk, start: int, stop: int, column: int, touched: int) -> int:
    """Add the votes of points ``start:stop`` to one column of the sums."""
    sums, value, error = desk.sums, unsigned(column), unsigned(column + 1)
    for i in range(unsigned(start), unsigned(stop)):
        point = unsigned(desk.points[i])
        for entry in range(
            unsigned(int(voters.boxes[point, FIRST])), unsigned(int(voters.boxes[point, STOP]))
        ):
            channel = unsigned(int(voters.entries[entry, CHANNEL]))
            if sums[channel, CLOSEST] < 0:
                sums[channel, CLOSEST], desk.touched[unsigned(touched)] = desk.distances[i], channel
                touched += 1
            term = desk.weights[i] * voters.entries[entry, AMOUNT]
            sums[channel, value], sums[channel, error] = two_sum(
                sums[channel, value], sums[channel, error], term
            )
            votes = sums[channel, FULL] + sums[channel, FULL + 1]
            sums[channel, TOTAL] = votes * voters.class_weights[channel]
    return touched


@lean_step
def _total(voters: Electorate, sums: Floats, channel: int, share: float) -> None:
    votes = (
        sums[channel, FULL]
        + sums[channel, FULL + 1]
        + share * (sums[channel, TIED] + sums[channel, TIED + 1])
    )
    sums[channel, TOTAL] = votes * voters.class_weights[channel]

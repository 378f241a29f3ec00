"""The vote of one query's neighbours, for every K and way of weighing in one pass.

Sums carry their own rounding error, so they come out the same in whatever order points at equal
distance arrive. That is why the order of the training rows changes no bit of a prediction.

Let d be the distance at which K places are filled. Points nearer than d's tie vote in full, and their
sums only grow with K. Points within TIE of d share the places that remain, or all vote in full.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import filled, maximum, minimum, where
from voisin.jit.load_store import QUARTET, load_quartet, signed, store, unsigned
from voisin.learners.neighbors.dispatch import typed_once
from voisin.learners.neighbors.index import TIE, Neighbourhoods
from voisin.learners.neighbors.kernels.voters import (
    AMOUNT,
    CHANNEL,
    CLASSES,
    COLUMNS,
    FAVOURITE,
    FIRST,
    FULL,
    GIVEN,
    HIGH,
    INVERSE,
    INVERSE_SQUARE,
    LARGEST,
    LEADER,
    LOW,
    MAJORITY,
    MASS,
    MEASURE,
    MOMENT,
    MOST,
    NEAREST,
    NO_VOTES,
    PLACES,
    RAN_OUT,
    ROWS,
    SECOND,
    SETTLED_BY,
    SHARE,
    SORTED_FIRST,
    STOP,
    TIED,
    TOTAL,
    UNIFORM,
    Desk,
    Electorate,
    Floats,
    Own,
    Poll,
    Results,
    Rule,
    count,
)

# Fractional places may fall short of K by a rounding error.
_ALMOST = 1 - 1e-12
# To Numba a literal 0 is a type of its own, for which it would compile each step a second time.
_ZERO: Any = np.intp(0)


@step
def two_sum(total: Any, error: Any, term: Any) -> tuple[Any, Any]:
    """Knuth's exact addition: what rounding drops from the sum is added to ``error``."""
    rounded = total + term
    part = rounded - total
    return rounded, error + ((total - (rounded - part)) + (term - part))


@step
def add(voters: Electorate, desk: Desk, start: int, stop: int, column: int, touched: int) -> int:
    """Add the votes of points ``start:stop`` to the FULL or TIED sums, and count the channels touched."""
    sums, boxes = desk.sums, voters.boxes
    zeros = filled(load_quartet(sums, 0), 0)
    for i in range(unsigned(start), unsigned(stop)):
        point, weights = unsigned(desk.points[i]), load_quartet(desk.weights, i * QUARTET)
        for entry in range(unsigned(int(boxes[point, FIRST])), unsigned(int(boxes[point, STOP]))):
            channel = int(voters.entries[entry, CHANNEL])
            if desk.closest[unsigned(channel)] < 0:
                desk.closest[unsigned(channel)], desk.touched[unsigned(touched)] = desk.distances[i], channel
                touched += 1
                for each in range(TOTAL):
                    store(sums, (channel * COLUMNS + each) * QUARTET, zeros)
            at, term = (channel * COLUMNS + column) * QUARTET, weights * voters.entries[entry, AMOUNT]
            total, error = two_sum(load_quartet(sums, at), load_quartet(sums, at + QUARTET), term)
            store(sums, at, total)
            store(sums, at + QUARTET, error)
            # After a TIED sum, ``share_out`` puts this right.
            votes = (total + error) * voters.class_weights[unsigned(channel)]
            store(sums, (channel * COLUMNS + TOTAL) * QUARTET, votes)
    return touched


@step
def forget_tie(desk: Desk, touched: int) -> None:
    zeros = filled(load_quartet(desk.sums, 0), 0)
    for i in range(touched):
        at = (desk.touched[i] * COLUMNS + TIED) * QUARTET
        store(desk.sums, at, zeros)
        store(desk.sums, at + QUARTET, zeros)


@step
def share_out(voters: Electorate, desk: Desk, touched: int, share: float) -> None:
    """Make each total its FULL sum and this share of its TIED one."""
    sums = desk.sums
    for i in range(touched):
        at = desk.touched[i] * COLUMNS * QUARTET
        full = load_quartet(sums, at + FULL * QUARTET) + load_quartet(sums, at + (FULL + 1) * QUARTET)
        tied = load_quartet(sums, at + TIED * QUARTET) + load_quartet(sums, at + (TIED + 1) * QUARTET)
        store(sums, at + TOTAL * QUARTET, (full + tied * share) * voters.class_weights[desk.touched[i]])


@step
def find_lead(desk: Desk, touched: int) -> None:
    leader = most = second = filled(load_quartet(desk.sums, 0), 0)
    for i in range(touched):
        votes = load_quartet(desk.sums, (desk.touched[i] * COLUMNS + TOTAL) * QUARTET)
        leader = where(votes > most, desk.touched[i], leader)
        most, second = maximum(votes, most), maximum(minimum(votes, most), second)
    store(desk.lead, LEADER * QUARTET, leader)
    store(desk.lead, MOST * QUARTET, most)
    store(desk.lead, SECOND * QUARTET, second)


@step
def elect(
    voters: Electorate,
    favourite: int,
    desk: Desk,
    touched: int,
    way: int,
    out: Results,
    candidate: int,
    target: int,
) -> float:
    """Write the winner and the shares. Returns NaN if there are no votes to go by."""
    sums, winner, most, second = (
        desk.sums,
        int(desk.lead[LEADER, way]),
        desk.lead[MOST, way],
        desk.lead[SECOND, way],
    )
    level = most * (1 - TIE)
    desk.last[SETTLED_BY] = MAJORITY
    if second >= level:
        winner = _break_tie(voters.class_sizes, favourite, desk, touched, way, level)
    out.classes[candidate, target] = winner
    if out.proba.size:
        total = error = 0.0
        for i in range(touched):
            total, error = two_sum(total, error, sums[unsigned(desk.touched[i]), TOTAL, way])
        total += error
        for i in range(touched):
            label = unsigned(desk.touched[i])
            votes = sums[label, TOTAL, way]
            out.proba[candidate, target, label] = (most if votes >= level else votes) / total
        if second >= level:
            out.proba[candidate, target, winner] = np.nextafter(most / total, 2.0)
    return most if 0 < most < np.inf else np.nan


@step
def _break_tie(sizes: Floats, favourite: int, desk: Desk, touched: int, way: int, level: float) -> int:
    """The favourite; else the class of the nearest neighbour, then the largest, then the first."""
    sums, winner, reach, reason = desk.sums, -1, np.inf, NEAREST
    if favourite >= 0 and desk.closest[favourite] >= 0 and sums[favourite, TOTAL, way] >= level:
        desk.last[SETTLED_BY] = FAVOURITE
        return favourite
    # Classes were touched in order of their nearest neighbour.
    for i in range(touched):
        label = desk.touched[i]
        if desk.closest[label] > reach:
            break
        if sums[label, TOTAL, way] < level:
            continue
        if winner < 0:
            winner, reach = label, desk.closest[label] * (1 + TIE)
        elif sizes[label] * (1 - TIE) > sizes[winner]:
            winner, reason = label, LARGEST
        elif sizes[label] >= sizes[winner] * (1 - TIE):
            winner, reason = min(label, winner), SORTED_FIRST
        else:
            reason = max(reason, LARGEST)
    desk.last[SETTLED_BY] = reason
    return winner


@step
def median(voters: Electorate, desk: Desk, low: int, high: int, share: float, way: int) -> float:
    """The target with half the votes on each side: midway between two when they split exactly."""
    top = len(voters.targets) - 1
    half = _votes_up_to(voters, desk, low, high, share, way, top) / 2
    if not half > 0:
        return np.nan
    middle = 0.0
    for side in range(2):
        needed, first, last = half * (1 + (2 * side - 1) * TIE), 0, top
        while first < last:
            rank = (first + last) // 2
            if _votes_up_to(voters, desk, low, high, share, way, rank) >= needed:
                last = rank
            else:
                first = rank + 1
        middle += voters.targets[first] / 2
    return middle


@step
def _votes_up_to(
    voters: Electorate, desk: Desk, low: int, high: int, share: float, way: int, rank: int
) -> float:
    votes = 0.0
    for i in range(high):
        start = int(voters.boxes[desk.points[i], FIRST])
        first, stop = start, int(voters.boxes[desk.points[i], STOP])
        while first < stop:
            middle = (first + stop) // 2
            if voters.entries[middle, CHANNEL] <= rank:
                first = middle + 1
            else:
                stop = middle
        if first > start:
            votes += voters.entries[first - 1, AMOUNT] * desk.weights[i, way] * (1.0 if i < low else share)
    return votes


@typed_once
@kernel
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


@step
def _reweigh(voters: Electorate, point: int, row: int, weight: float) -> None:
    if voters.kind == CLASSES:
        voters.class_sizes[int(voters.values[row])] += weight - voters.weights[row]
    voters.weights[row] = weight
    count(voters, point)


@step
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


@step
def _measure(desk: Desk, by_place: Floats, query: int) -> None:
    i = 0
    for place in range(by_place.shape[1]):
        while desk.reached[i + 1] < (place + 1) * _ALMOST:
            i += 1
        by_place[query, place] = desk.distances[i]


@step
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


@step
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


@step
def _tie_around(distances: Floats, pivot: int, size: int) -> tuple[int, int]:
    kth, low, high = distances[unsigned(pivot)], pivot, pivot + 1
    while low and distances[unsigned(low - 1)] >= kth * (1 - TIE):
        low -= 1
    while high < size and distances[unsigned(high)] <= kth * (1 + TIE):
        high += 1
    return low, high

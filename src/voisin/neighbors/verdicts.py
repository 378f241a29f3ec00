"""From the sums on the desk to the class that wins, or the median target."""

from __future__ import annotations

import numpy as np

from voisin.kernels import lean_step
from voisin.neighbors.desk import (
    COLUMNS,
    FAVOURITE,
    LARGEST,
    LEADER,
    MAJORITY,
    MOST,
    NEAREST,
    SECOND,
    SETTLED_BY,
    SORTED_FIRST,
    TOTAL,
    Desk,
    Results,
)
from voisin.neighbors.electorate import AMOUNT, CHANNEL, FIRST, STOP, Electorate, Floats
from voisin.neighbors.search.index import TIE
from voisin.neighbors.sums import two_sum
from voisin.simd.lanes import filled, maximum, minimum, where
from voisin.simd.memory import QUARTET, load_quartet, store, unsigned


@lean_step
def find_lead(desk: Desk, touched: int) -> None:
    leader = most = second = filled(load_quartet(desk.sums, 0), 0)
    for i in range(touched):
        votes = load_quartet(desk.sums, (desk.touched[i] * COLUMNS + TOTAL) * QUARTET)
        leader = where(votes > most, desk.touched[i], leader)
        most, second = maximum(votes, most), maximum(minimum(votes, most), second)
    store(desk.lead, LEADER * QUARTET, leader)
    store(desk.lead, MOST * QUARTET, most)
    store(desk.lead, SECOND * QUARTET, second)


@lean_step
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
    if out.shares.size:
        total = error = 0.0
        for i in range(touched):
            total, error = two_sum(total, error, sums[unsigned(desk.touched[i]), TOTAL, way])
        total += error
        for i in range(touched):
            label = unsigned(desk.touched[i])
            votes = sums[label, TOTAL, way]
            out.shares[candidate, target, label] = (most if votes >= level else votes) / total
        if second >= level:
            out.shares[candidate, target, winner] = np.nextafter(most / total, 2.0)
    return most if 0 < most < np.inf else np.nan


@lean_step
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


@lean_step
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


@lean_step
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

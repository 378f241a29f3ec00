"""From the sums on the desk to the class that wins, or the median target."""

from __future__ import annotations

import numpy as np

from voisin.kernels import lean_step
from voisin.neighbors.desk import (
    CLOSEST,
    FAVOURITE,
    LARGEST,
    MAJORITY,
    NEAREST,
    SETTLED_BY,
    SORTED_FIRST,
    TOTAL,
    Desk,
    Results,
)
from voisin.neighbors.electorate import AMOUNT, CHANNEL, FIRST, STOP, Electorate, Floats
from voisin.neighbors.search.index import TIE
from voisin.simd.memory import unsigned


@lean_step
def two_sum(total: float, error: float, term: float) -> tuple[float, float]:
    """Knuth's exact addition: what rounding drops from the sum is added to ``error``."""
    rounded = total + term
    part = rounded - total
    return rounded, error + ((total - (rounded - part)) + (term - part))


@lean_step
def elect(
    voters: Electorate, favourite: int, desk: Desk, touched: int, out: Results, candidate: int, target: int
) -> float:
    """Write the winner and the shares. Returns NaN if there are no votes to go by."""
    sums, winner, most, second = desk.sums, desk.touched[0], 0.0, 0.0
    for i in range(touched):
        votes = sums[unsigned(desk.touched[i]), TOTAL]
        winner = desk.touched[i] if votes > most else winner
        most, second = max(most, votes), max(second, min(most, votes))
    level = most * (1 - TIE)
    desk.last[SETTLED_BY] = MAJORITY
    if second >= level:
        winner = _break_tie(voters.class_sizes, favourite, desk, touched, level)
    out.classes[candidate, target] = winner
    if out.shares.size:
        total = error = 0.0
        for i in range(touched):
            total, error = two_sum(total, error, sums[unsigned(desk.touched[i]), TOTAL])
        total += error
        for i in range(touched):
            label = unsigned(desk.touched[i])
            votes = sums[label, TOTAL]
            out.shares[candidate, target, label] = (most if votes >= level else votes) / total
        if second >= level:
            out.shares[candidate, target, winner] = np.nextafter(most / total, 2.0)
    return most if 0 < most < np.inf else np.nan


@lean_step
def _break_tie(sizes: Floats, favourite: int, desk: Desk, touched: int, level: float) -> int:
    """The favourite; else the class of the nearest neighbour, then the largest, then the first."""
    sums, winner, reach, reason = desk.sums, -1, np.inf, NEAREST
    if favourite >= 0 and sums[favourite, CLOSEST] >= 0 and sums[favourite, TOTAL] >= level:
        desk.last[SETTLED_BY] = FAVOURITE
        return favourite
    # Classes were touched in order of their nearest neighbour.
    for i in range(touched):
        label = desk.touched[i]
        if sums[label, CLOSEST] > reach:
            break
        if sums[label, TOTAL] < level:
            continue
        if winner < 0:
            winner, reach = label, sums[label, CLOSEST] * (1 + TIE)
        elif sizes[label] * (1 - TIE) > sizes[winner]:
            winner, reason = label, LARGEST
        elif sizes[label] >= sizes[winner] * (1 - TIE):
            winner, reason = min(label, winner), SORTED_FIRST
        else:
            reason = max(reason, LARGEST)
    desk.last[SETTLED_BY] = reason
    return winner


@lean_step
def median(voters: Electorate, desk: Desk, low: int, high: int, share: float) -> float:
    """The target with half the votes on each side: midway between two when they split exactly."""
    top = len(voters.targets) - 1
    half = _votes_up_to(voters, desk, low, high, share, top) / 2
    if not half > 0:
        return np.nan
    middle = 0.0
    for side in range(2):
        needed, first, last = half * (1 + (2 * side - 1) * TIE), 0, top
        while first < last:
            rank = (first + last) // 2
            if _votes_up_to(voters, desk, low, high, share, rank) >= needed:
                last = rank
            else:
                first = rank + 1
        middle += voters.targets[first] / 2
    return middle


@lean_step
def _votes_up_to(voters: Electorate, desk: Desk, low: int, high: int, share: float, rank: int) -> float:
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
            votes += voters.entries[first - 1, AMOUNT] * desk.weights[i] * (1.0 if i < low else share)
    return votes

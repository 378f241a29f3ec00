"""The votes of each channel, summed under every way of weighing at once.

Sums carry their own rounding error, so they come out the same in whatever order points at equal
distance arrive. That is why the order of the training rows changes no bit of a prediction.
"""

from __future__ import annotations

from typing import Any

from voisin.kernels import lean_step
from voisin.neighbors.desk import COLUMNS, FULL, TIED, TOTAL, Desk
from voisin.neighbors.electorate import AMOUNT, CHANNEL, FIRST, STOP, Electorate
from voisin.simd.lanes import filled
from voisin.simd.memory import QUARTET, load_quartet, store, unsigned


@lean_step
def two_sum(total: Any, error: Any, term: Any) -> tuple[Any, Any]:
    """Knuth's exact addition: what rounding drops from the sum is added to ``error``."""
    rounded = total + term
    part = rounded - total
    return rounded, error + ((total - (rounded - part)) + (term - part))


@lean_step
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


@lean_step
def forget_tie(desk: Desk, touched: int) -> None:
    zeros = filled(load_quartet(desk.sums, 0), 0)
    for i in range(touched):
        at = (desk.touched[i] * COLUMNS + TIED) * QUARTET
        store(desk.sums, at, zeros)
        store(desk.sums, at + QUARTET, zeros)


@lean_step
def share_out(voters: Electorate, desk: Desk, touched: int, share: float) -> None:
    """Make each total its FULL sum and this share of its TIED one."""
    sums = desk.sums
    for i in range(touched):
        at = desk.touched[i] * COLUMNS * QUARTET
        full = load_quartet(sums, at + FULL * QUARTET) + load_quartet(sums, at + (FULL + 1) * QUARTET)
        tied = load_quartet(sums, at + TIED * QUARTET) + load_quartet(sums, at + (TIED + 1) * QUARTET)
        store(sums, at + TOTAL * QUARTET, (full + tied * share) * voters.class_weights[desk.touched[i]])

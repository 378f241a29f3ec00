"""What the vote kernel is given, works on, and gives back."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.neighbors.electorate import Floats, Ints

# Rule.power, beside 0, 1 and 2: take the weights from Poll.by_place, or write the distances there.
GIVEN, MEASURE = -1, -2
# Poll.status, which is 0 when all went well.
RAN_OUT, NO_VOTES = 1, 2
# What settled the vote, in Desk.last[SETTLED_BY].
MAJORITY, FAVOURITE, NEAREST, LARGEST, SORTED_FIRST = range(5)
# Desk.last: the tie is desk.points[LOW:HIGH], and each of its rows has SHARE of a vote.
LOW, HIGH, SHARE, SETTLED_BY = range(4)
# Columns of Desk.sums. FULL and TIED are each followed by their rounding error.
FULL, TIED, TOTAL, CLOSEST = 0, 2, 4, 5


class Rule(NamedTuple):
    """One way of voting, at several K. The answer for ``ks[i]`` goes to candidate ``outputs[i]``."""

    ks: Floats
    outputs: Ints
    # A neighbour weighs 1 / distance ** power.
    power: int
    share_ties: bool
    # The class that wins any tied vote that it is part of, or -1.
    favourite: int


class Poll(NamedTuple):
    """Query i has neighbourhood ``slots[i]``, ``depth`` rows deep, and row ``targets[i]`` of the Results."""

    slots: Ints
    targets: Ints
    depth: float
    # Empty, or for each query the point and row that may not vote for it.
    own_points: Ints
    own_rows: Ints
    # (queries, K), under GIVEN or MEASURE.
    by_place: Floats
    status: NDArray[np.int8]


class Results(NamedTuple):
    """(candidates, rows), and (candidates, rows, classes). What is not wanted is empty."""

    classes: Ints
    numbers: Floats
    shares: Floats


class Desk(NamedTuple):
    """Working space. After a call it holds the tally of the last query at the last K."""

    points: Ints
    distances: Floats
    weights: Floats
    # The places filled before each point.
    reached: Floats
    sums: Floats
    # The channels that have had a vote. Any other has sums of zero, and CLOSEST below zero.
    touched: Ints
    last: Floats

    @classmethod
    def of(cls, longest: int, channels: int) -> Desk:
        empty, size = np.empty, longest + 1
        points, touched, reached = empty(size, np.intp), empty(channels, np.intp), np.zeros(size)
        return cls(points, empty(size), empty(size), reached, np.zeros((channels, 6)), touched, np.zeros(4))

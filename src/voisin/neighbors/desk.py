"""What the vote kernel is given, works on, and gives back."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.neighbors.electorate import Floats, Ints
from voisin.simd.memory import QUARTET

# The ways to weigh a neighbour, which are all counted at once, in the lanes of a vector.
UNIFORM, INVERSE, INVERSE_SQUARE = range(3)
# Rule.mode. Under GIVEN, Poll.by_place replaces the uniform weights; MEASURE only writes the distances there.
PLAIN, GIVEN, MEASURE = range(3)
# Poll.status, which is 0 when all went well.
RAN_OUT, NO_VOTES = 1, 2
# What settled the vote, in Desk.last[SETTLED_BY].
MAJORITY, FAVOURITE, NEAREST, LARGEST, SORTED_FIRST = range(5)
# Desk.last: the tie is desk.points[LOW:HIGH], and each of its rows has SHARE of a vote.
LOW, HIGH, SHARE, SETTLED_BY = range(4)
# Columns of Desk.sums. FULL and TIED are each followed by their rounding error.
FULL, TIED, TOTAL, COLUMNS = 0, 2, 4, 5
# Rows of Desk.lead: the class with most votes, its votes, and those of the next.
LEADER, MOST, SECOND = range(3)


class Rule(NamedTuple):
    """Candidates that settle ties alike, by K. Candidate ``outputs[i]`` has ``ks[i]`` and ``ways[i]``."""

    ks: Floats
    ways: Ints
    outputs: Ints
    mode: int
    share_ties: bool
    # The class that wins any tied vote that it is part of, or -1.
    favourite: int


class Poll(NamedTuple):
    """Query i has neighbourhood ``slots[i]``, ``depth`` rows deep, and row ``targets[i]`` of the Results."""

    slots: Ints
    targets: Ints
    depth: float
    # (queries, K), under GIVEN or MEASURE.
    by_place: Floats
    status: NDArray[np.int8]


class Own(NamedTuple):
    """For each query, the point and row that may not vote for it."""

    points: Ints
    rows: Ints


class Results(NamedTuple):
    """(candidates, rows), and (candidates, rows, classes). What is not wanted is empty."""

    classes: Ints
    numbers: Floats
    shares: Floats


class Desk(NamedTuple):
    """Working space. After a call it holds the tally of the last query at the last K."""

    points: Ints
    distances: Floats
    # (points, ways).
    weights: Floats
    # The places filled before each point.
    reached: Floats
    # (channels, COLUMNS, ways).
    sums: Floats
    # The channels that have had a vote, and by channel, the distance of its first; below 0 for any other.
    touched: Ints
    closest: Floats
    lead: Floats
    last: Floats

    @classmethod
    def of(cls, longest: int, channels: int) -> Desk:
        size = longest + 1
        return cls(
            np.empty(size, np.intp),
            np.empty(size),
            np.zeros((size, QUARTET)),
            np.zeros(size),
            np.zeros((channels, COLUMNS, QUARTET)),
            np.empty(channels, np.intp),
            np.zeros(channels),
            np.empty((3, QUARTET)),
            np.zeros(4),
        )

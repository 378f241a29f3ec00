"""The training rows as voters, and what the vote kernel is given, works on and gives back.

Identical rows are one point of the index, so their ballots are counted in advance. A vote then costs
the same whether a neighbour stands for one row or a million.

A row of weight w casts w of a vote. It takes w of the K places, as w copies of it would, but never
less than one place; at weight 0 it is absent.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.load_store import QUARTET
from voisin.learners.neighbors.index import Points

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

CLASSES, MEAN, MEDIAN = range(3)
# Columns of Electorate.boxes.
PLACES, ROWS, FIRST, STOP = range(4)
# Columns of Electorate.entries.
CHANNEL, AMOUNT = range(2)
# The channels of a mean.
MASS, MOMENT = range(2)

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


class Electorate(NamedTuple):
    """Point p has ``entries[boxes[p, FIRST]:boxes[p, STOP]]``, which depend on the kind of vote.

    CLASSES: (class, votes). MEAN: (MASS, votes) and (MOMENT, votes times target).
    MEDIAN: (rank of a target, votes up to that rank).
    """

    kind: int
    # The rows of each point, by value and then weight, so that no sum depends on the rows' order.
    starts: Ints
    rows: Ints
    # By row: the class number, target or rank; and the weight, which is 0 for an absent row.
    values: Floats
    weights: Floats
    boxes: Floats
    entries: Floats
    # The training rows of each class, and what a vote is multiplied by in each channel.
    class_sizes: Floats
    class_weights: Floats
    # MEDIAN: the target of each rank.
    targets: Floats

    def reweighed(self, weights: Floats) -> Electorate:
        """The same rows under other weights. The copy shares nothing that a vote may alter."""
        sizes: NDArray[Any] = np.zeros(0)
        if self.kind == CLASSES:
            sizes = np.bincount(self.values.astype(np.intp), weights, len(self.class_weights))
        points = len(self.starts) - 1
        boxes, entries = np.empty((points, 4)), np.empty((len(self.rows) + points, 2))
        electorate = self._replace(weights=weights, boxes=boxes, entries=entries, class_sizes=sizes)
        _count_all(electorate)
        return electorate

    @property
    def channels(self) -> int:
        return len(self.class_weights)


def enrol(points: Points, kind: int, y: NDArray[Any], n_classes: int, weights: Floats | None) -> Electorate:
    targets = np.zeros(0)
    if kind == MEDIAN:
        targets, y = np.unique(np.asarray(y, np.float64), return_inverse=True)
    values = np.array(y, np.float64)
    weights = np.ones(len(y)) if weights is None else np.array(weights, np.float64)
    starts, rows = np.array(points.starts), np.array(points.rows)
    if len(starts) <= len(rows):
        sizes = np.diff(starts)
        shared = np.repeat(sizes > 1, sizes)
        members, owners = rows[shared], np.repeat(np.flatnonzero(sizes > 1), sizes[sizes > 1])
        rows[shared] = members[np.lexsort((weights[members], values[members], owners))]
    nothing = np.zeros(0)
    blank = Electorate(
        kind, starts, rows, values, nothing, nothing, nothing, nothing, np.ones(n_classes or 2), targets
    )
    return blank.reweighed(weights)


@kernel
def _count_all(electorate: Electorate) -> None:
    for point in range(len(electorate.boxes)):
        count(electorate, point)


@step
def count(electorate: Electorate, point: int) -> None:
    """Write one point's box and entries from the weights of its rows."""
    entries = electorate.entries
    # One spare entry for each point, since a mean needs two even for one row.
    first = stop = electorate.starts[point] + point
    places = mass = moment = 0.0
    for position in range(electorate.starts[point], electorate.starts[point + 1]):
        row = electorate.rows[position]
        value, weight = electorate.values[row], electorate.weights[row]
        if weight == 0:
            continue
        places += max(weight, 1.0)
        if electorate.kind == MEAN:
            mass += weight
            moment += weight * value
            continue
        if stop == first or entries[stop - 1, CHANNEL] != value:
            entries[stop, CHANNEL] = value
            stop += 1
            if electorate.kind == CLASSES:
                mass = 0.0
        mass += weight
        entries[stop - 1, AMOUNT] = mass
    if electorate.kind == MEAN:
        entries[first, CHANNEL], entries[first, AMOUNT] = MASS, mass
        entries[first + 1, CHANNEL], entries[first + 1, AMOUNT] = MOMENT, moment
        stop = first + 2
    boxes = electorate.boxes
    boxes[point, PLACES], boxes[point, ROWS] = places, electorate.starts[point + 1] - electorate.starts[point]
    boxes[point, FIRST], boxes[point, STOP] = first, stop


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
    proba: Floats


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

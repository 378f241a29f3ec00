"""The training rows as voters.

Identical rows are one point of the index, so their ballots are counted in advance. A vote then costs
the same whether a neighbour stands for one row or a million.

A row of weight w casts w of a vote. It takes w of the K places, as w copies of it would, but never
less than one place; at weight 0 it is absent.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel, lean_step
from voisin.neighbors.search.index import Points

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

CLASSES, MEAN, MEDIAN = range(3)
# Columns of Electorate.boxes.
PLACES, ROWS, FIRST, STOP = range(4)
# Columns of Electorate.entries.
CHANNEL, AMOUNT = range(2)
# The channels of a mean.
MASS, MOMENT = range(2)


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


@lean_kernel
def _count_all(electorate: Electorate) -> None:
    for point in range(len(electorate.boxes)):
        count(electorate, point)


@lean_step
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

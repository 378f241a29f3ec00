"""The rows of a node as whole numbers, ready to be tallied.

Every criterion is a function of sums over the rows on each side of a cut. Each row adds an amount to
one *plane*. With classes, there is a plane for each class in the node, and the amount is the row's weight.
With a numeric target, one plane is for the rows above the node's mean and one for those below, the amount
is the weight times the distance to the mean over the target's range, and a third plane sums the weights.
A last plane counts rows, if a leaf must have several.

The node's weight is cut into about 2**50 units and amounts are whole units. Their sums are therefore
exact and independent of the order of the rows, and the target's offset and scale drop out.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from voisin.trees.lanes import largest, reinterpret, splat
from voisin.trees.logarithm import x_log_x
from voisin.trees.pointers import either
from voisin.trees.steps import step
from voisin.trees.workspace import ENTROPY, GINI, PLANE, SQUARED_ERROR, Rules, Work

# Scores that differ by less than this share of the node's weight, or of its sum of squares, are tied.
# It is far above their rounding errors, so that a tie is settled by rule and not by rounding.
TIE = 2.0**-40
_EXPONENT = 0x7FF << 52


class Node(NamedTuple):
    count: int
    weight: float
    # The mean target, or the heaviest class.
    value: float
    # The planes that hold amounts, which is 0 in a pure node, and the planes in all.
    classes: int
    planes: int
    # In units: the weight, and the least that a side may have.
    units: float
    least_units: float
    # The scores of no split and of a perfect one, the tolerance of a tie, and what 1 of score is
    # worth in weight times impurity.
    floor: float
    ceiling: float
    tolerance: float
    worth: float


@step
def read_node(work: Work, rules: Rules, rows: Any, count: int) -> Node:
    first = low = high = work.y[rows[0]]
    weight = moment = 0.0
    for i in range(count):
        y, w = work.y[rows[i]], work.weight[rows[i]]
        work.node_y[i], work.node_weight[i] = y, w
        weight += w
        moment += w * (y - first)
        low, high = either(y < low, y, low), either(y > high, y, high)
    # The inverse of a smaller range would overflow.
    if high - low < 1e-290:
        return Node(count, weight, first, 0, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    # A power of two, so that whole weights stay exact.
    scale = 2.0**49 / reinterpret(reinterpret(weight) & _EXPONENT)
    if rules.criterion == SQUARED_ERROR:
        classes, planes, value = 2, 3, first + moment / weight
        units, ceiling = _read_targets(work, count, scale, first, moment / weight, 1 / (high - low))
        floor, tolerance, worth = 0.0, TIE * ceiling, (high - low) * (high - low) / scale
    else:
        classes = planes = _read_classes(work, count, scale)
        units, value, floor = _sum_classes(work, classes, rules.criterion)
        ceiling = units if rules.criterion == GINI else 0.0
        tolerance, worth = TIE * units, (1 if rules.criterion == GINI else 1 / math.log(2)) / scale
    work.total[planes] = count
    planes += rules.min_leaf_rows > 1
    least = max(rules.min_leaf_weight * scale * (1 - TIE), 1.0)
    return Node(count, weight, value, classes, planes, units, least, floor, ceiling, tolerance, worth)


@step
def _read_targets(
    work: Work, count: int, scale: float, first: float, mean: float, per_range: float
) -> tuple[float, float]:
    """Return the weight and the sum of squares. ``mean`` is counted from ``first``, to lose no digit."""
    units = amounts = below = 0
    squares = 0.0
    for i in range(count):
        deviation = (work.node_y[i] - first - mean) * per_range
        whole = int(work.node_weight[i] * scale) or 1
        amount = int(abs(deviation) * whole + 0.5)
        work.plane[i], work.amount[i], work.units[i] = PLANE * (deviation < 0), amount, whole
        units += whole
        amounts += amount
        below += either(deviation < 0, amount, 0)
        squares += deviation * deviation * whole
    work.total[0], work.total[1], work.total[2] = amounts - below, below, units
    return float(units), squares


@step
def _read_classes(work: Work, count: int, scale: float) -> int:
    """Give a plane to each class that is present, and return their number."""
    classes = 0
    for i in range(count):
        label = int(work.node_y[i])
        plane = work.plane_of[label]
        if plane < 0:
            plane = work.plane_of[label] = classes
            work.class_of[plane], work.total[plane] = label, 0
            classes += 1
        amount = int(work.node_weight[i] * scale) or 1
        work.plane[i], work.amount[i] = plane * PLANE, amount
        work.total[plane] += amount
    return classes


@step
def _sum_classes(work: Work, classes: int, criterion: int) -> tuple[float, float, float]:
    """The weight, the heaviest class and the score of no split."""
    units = terms = most = 0.0
    heaviest = 0
    for plane in range(classes):
        label, total = work.class_of[plane], float(work.total[plane])
        work.plane_of[label] = -1
        units += total
        terms += largest(x_log_x(splat(total))) if criterion == ENTROPY else total * total
        heaviest = either((total > most) | ((total == most) & (label < heaviest)), label, heaviest)
        most = either(total > most, total, most)
    floor = terms - largest(x_log_x(splat(units))) if criterion == ENTROPY else terms / units
    return units, float(heaviest), floor

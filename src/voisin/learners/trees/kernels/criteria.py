"""The criteria: a node's impurity, the score of each cut, and a bound on the cuts inside a slot.

Every criterion is a function of sums over the rows on each side of a cut. Each row adds an amount to
one *plane*. With classes, there is a plane for each class in the node, and the amount is the row's weight.
With a numeric target, one plane is for the rows above the node's mean and one for those below, the amount
is the weight times the distance to the mean over the target's range, and a third plane sums the weights.
A last plane counts rows, if a leaf must have several.

Weight is cut into about 2**50 units, and amounts are whole units. Their sums are therefore exact and
independent of the order of the rows, and the target's offset and scale drop out. With classes, a node
inherits its amounts and their totals, and reads no row unless it has become too light for its units.

A score is the sum of a part for each side, and is larger for a better cut. With L the side's sum in a
plane and W its weight, the part is ΣL²/W for Gini, ΣL ln L - W ln W for entropy, and (L₀ - L₁)²/W for
squared error. Each is minus the side's weight times its impurity, plus a sum over its rows.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from voisin.jit.compiling import step
from voisin.jit.lanes import (
    bits,
    either,
    filled,
    first_lane,
    float_bits,
    from_bits,
    highest,
    keep_rolled,
    lane_numbers,
    lane_sum,
    lowest,
    maximum,
    minimum,
    to_float64,
    to_int64,
    where,
)
from voisin.jit.load_store import OCTET, ahead, load, store
from voisin.learners.trees.kernels.workspace import ENTROPY, GINI, PLANE, SQUARED_ERROR, Rules, Workspace

# Scores that differ by less than this share of the node's weight, or of its sum of squares, are tied.
# It is far above their rounding errors, so that a tie is settled by rule and not by rounding.
TIE = 2.0**-40
# A weight is cut into two to four times this many units, which keeps every sum under the 2**52 that
# ``to_float64`` takes. A node is cut again when it has fewer, and its rows have too few each for precision.
_FEWEST_UNITS, _FEWEST_UNITS_A_ROW = 2**48, 2**28
# The inverse of a smaller range of targets would overflow.
_LEAST_SPREAD = 1e-290
# The bits of a float64's exponent, and those of √½.
_EXPONENT, _ROOT_HALF_BITS = 0x7FF << 52, 0x3FE6A09E667F3BCD


class StackRecord(NamedTuple):
    """A node that waits to be grown."""

    number: int
    start: int
    size: int
    depth: int
    # With classes: how many are present, and the units in a weight of 1, which the root has yet to learn.
    classes: int
    scale: float
    # Of its draws. It follows from the path to the node, and not from the order in which nodes are grown.
    seed: int


class Node(NamedTuple):
    start: int
    size: int
    # The planes that hold amounts, which is 1 in a pure node, and the planes in all.
    classes: int
    planes: int
    # By plane: its offset in the tally, and its sum.
    offsets: Any
    totals: Any
    # The weight in units, the least that a side may have, and the units in a weight of 1.
    units: float
    least_units: float
    scale: float
    # The mean target, or the heaviest class.
    value: float
    # The scores of no split and of a perfect one, the tolerance of a tie, and what 1 of score is
    # worth in weight times impurity.
    floor: float
    ceiling: float
    tolerance: float
    worth: float


@step
def read_node(work: Workspace, rules: Rules, task: StackRecord, height: int) -> Node:
    offsets = ahead(work.offsets, height * rules.most_planes)
    totals = ahead(work.totals, height * rules.most_planes)
    if rules.criterion == SQUARED_ERROR:
        value, spread, scale, units, ceiling = _read_targets(work, task.start, task.size, totals)
        offsets[0], offsets[1], offsets[2] = 0, PLANE, 2 * PLANE
        classes, planes = 1 + (spread > 0), 3
        spread /= rules.target_unit
        floor, tolerance, worth = 0.0, TIE * ceiling, spread * spread / scale
    else:
        classes, scale = task.classes, task.scale
        # The root, or a node too light for its parent's units, goes round twice.
        while True:
            units, value, floor = _sum_classes(offsets, totals, classes, rules.criterion)
            if units >= min(_FEWEST_UNITS_A_ROW * task.size, _FEWEST_UNITS):
                break
            scale = _weigh_classes(work, task, offsets, totals)
        planes, ceiling = classes, units if rules.criterion == GINI else 0.0
        tolerance, worth = TIE * units, (1 if rules.criterion == GINI else 1 / math.log(2)) / scale
    offsets[planes], totals[planes] = (rules.most_planes - 1) * PLANE, task.size
    planes += rules.min_leaf_rows > 1
    least = max(rules.min_leaf_weight * scale * (1 - TIE), 1.0)
    figures = units, least, scale, value, floor, ceiling, tolerance, worth
    return Node(task.start, task.size, classes, planes, offsets, totals, *figures)


@step
def score_cuts(work: Workspace, rules: Rules, node: Node, slots: int) -> float:
    """Score every slot from ``work.left``, and return the best. A cut that breaks a limit scores -inf."""
    top = filled(OCTET, -np.inf)
    for slot in range(0, slots, OCTET):
        weight, left, right = _parts(work, rules.criterion, node, slot)
        allowed = (weight >= node.least_units) & (weight <= node.units - node.least_units)
        if rules.min_leaf_rows > 1:
            rows = load(work.left, (node.planes - 1) * PLANE + slot, OCTET)
            allowed = allowed & (rows >= rules.min_leaf_rows) & (rows <= node.size - rules.min_leaf_rows)
        score = where(allowed, left + right, -np.inf)
        store(work.score, slot, score)
        store(work.left_score, slot, left)
        store(work.right_score, slot, right)
        store(work.left_weight, slot, weight)
        top = maximum(score, top)
    return highest(top)


@step
def promising(work: Workspace, criterion: int, node: Node, slot: int, needed: float) -> int:
    """A bit for each of the slots after ``slot`` that may hold a cut scoring ``needed``.

    Such a cut sends all that comes before the slot left, all that comes after it right, and any part
    of the slot's own rows either way. It must pass two bounds.
    """
    before, after = load(work.left_weight, slot, OCTET), load(work.left_weight, slot + 1, OCTET)
    inside = after - before
    # Rows that join a side cannot lower its weight times impurity. So each adds to the score at most
    # what it would score alone: its weight for Gini, 0 for entropy, and for squared error its weight
    # times its squared deviation, which is at most its amount, since deviations are at most 1.
    bound = load(work.left_score, slot, OCTET) + load(work.right_score, slot + 1, OCTET)
    if criterion == GINI:
        bound = bound + inside
    elif criterion == SQUARED_ERROR:
        for plane in range(2):
            bound = bound + _sums(work, plane, slot + 1) - _sums(work, plane, slot)
    alive = bits((bound >= needed) & (inside > 0.0))
    if not alive:
        return 0
    # The gain is ΣD² (1/W_left + 1/W_right), where D is how far the left side's sum in a plane lies
    # from that plane's share of its weight. Each factor is bounded over the slot.
    sides = 1.0 / maximum(before, 1.0) + 1.0 / maximum(node.units - after, 1.0)
    return alive & bits(_excess(work, criterion, node, slot, before, after) * sides + node.floor >= needed)


@step
def best_possible(work: Workspace, rules: Rules, node: Node) -> float:
    """A score that no split of the node exceeds, so that the search may stop there.

    No split of numbers beats the best cut of the targets, which some column of a small node soon matches.
    """
    if rules.criterion != SQUARED_ERROR or node.size > OCTET:
        return node.ceiling
    targets = _targets(work, node.start, node.start + node.size, 0.0)[0]
    left = weight = filled(OCTET, 0.0)
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        goes_left = targets >= from_bits(work.target_bits[i])
        left = where(goes_left, left + either(work.plane[i] > 0, -work.amount[i], work.amount[i]), left)
        weight = where(goes_left, weight + work.units[i], weight)
    right = left - (node.totals[0] - node.totals[1])
    return highest(left * left / maximum(weight, 1.0) + right * right / maximum(node.units - weight, 1.0))


@step
def _scale_for(weight: float) -> float:
    """A power of two, so that whole weights stay exact."""
    return 2.0 * _FEWEST_UNITS / from_bits(float_bits(weight) & _EXPONENT)


@step
def _read_targets(
    work: Workspace, start: int, count: int, totals: Any
) -> tuple[float, float, float, float, float]:
    """Return the mean, the range, the scale, the weight in units and the sum of squares."""
    first = from_bits(work.target_bits[start])
    if count == 1:
        return first, 0.0, 1.0, from_bits(work.weight_bits[start]), 0.0
    # Targets are counted from the first, so that a large offset costs no digit.
    weights = moments = low = high = filled(OCTET, 0.0)
    for i in range(start, start + count, OCTET):
        keep_rolled()
        y, w = _targets(work, i, start + count, first)
        weights, moments, low, high = weights + w, moments + w * y, minimum(y, low), maximum(y, high)
    weight, spread = lane_sum(weights), highest(high) - lowest(low)
    if spread < _LEAST_SPREAD:
        return first, 0.0, 1.0, weight, 0.0
    mean, scale, per_spread = lane_sum(moments) / weight, _scale_for(weight), 1 / spread
    all_units = amounts = below = filled(OCTET, 0)
    squares = filled(OCTET, 0.0)
    for i in range(start, start + count, OCTET):
        keep_rolled()
        y, w = _targets(work, i, start + count, first)
        deviation = (y - mean) * per_spread
        units = to_int64(where(w > 0.0, maximum(w * scale, 1.0), 0.0))
        amount = to_int64(abs(deviation) * to_float64(units))
        store(work.plane, i, where(deviation < 0.0, filled(OCTET, PLANE), 0))
        store(work.amount, i, amount)
        store(work.units, i, units)
        all_units, amounts = all_units + units, amounts + amount
        below = below + where(deviation < 0.0, amount, 0)
        squares = squares + deviation * deviation * to_float64(units)
    totals[0], totals[1], totals[2] = lane_sum(amounts - below), lane_sum(below), lane_sum(all_units)
    return first + mean, spread, scale, float(totals[2]), lane_sum(squares)


@step
def _targets(work: Workspace, i: int, stop: int, origin: float) -> tuple[Any, Any]:
    """Targets and weights, with zeros past the end of the node."""
    inside = lane_numbers(OCTET) < stop - i
    y = where(inside, from_bits(load(work.target_bits, i, OCTET)), origin) - origin
    return y, where(inside, from_bits(load(work.weight_bits, i, OCTET)), 0.0)


@step
def _weigh_classes(work: Workspace, task: StackRecord, offsets: Any, totals: Any) -> float:
    """Cut the node's weight into new units, and return how many make a weight of 1."""
    weight = 0.0
    for i in range(task.start, task.start + task.size):
        keep_rolled()
        weight += work.weight[work.rows[i]]
    scale = _scale_for(weight)
    for i in range(task.start, task.start + task.size):
        keep_rolled()
        amount = work.amount[i] = int(work.weight[work.rows[i]] * scale + 0.5) or 1
        work.tally[work.plane[i]] += amount
    for plane in range(task.classes):
        keep_rolled()
        totals[plane], work.tally[offsets[plane]] = work.tally[offsets[plane]], 0
    return scale


@step
def _sum_classes(offsets: Any, totals: Any, classes: int, criterion: int) -> tuple[float, float, float]:
    """The weight, the heaviest class and the score of no split."""
    units = most = heaviest = 0
    terms = 0.0
    for plane in range(classes):
        keep_rolled()
        total = totals[plane]
        units += total
        terms += _one_x_log_x(total) if criterion == ENTROPY else float(total) * total
        heaviest, most = either(total > most, offsets[plane], heaviest), max(total, most)
    floor = terms - _one_x_log_x(units) if criterion == ENTROPY else terms / units
    return float(units), float(heaviest // PLANE), floor


@step
def _parts(work: Workspace, criterion: int, node: Node, slot: int) -> tuple[Any, Any, Any]:
    """The weight on the left, and each side's part of the score."""
    weight = left = right = filled(OCTET, 0.0)
    if criterion == SQUARED_ERROR:
        weight = _sums(work, 2, slot)
        left = _sums(work, 0, slot) - _sums(work, 1, slot)
        right = left - (node.totals[0] - node.totals[1])
        left, right = left * left, right * right
    elif criterion == GINI:
        for plane in range(node.classes):
            keep_rolled()
            sums = _sums(work, plane, slot)
            rest = sums - node.totals[plane]
            weight, left, right = weight + sums, left + sums * sums, right + rest * rest
    else:
        for plane in range(node.classes):
            keep_rolled()
            sums = _sums(work, plane, slot)
            weight, left = weight + sums, left + _x_log_x(sums)
            right = right + _x_log_x(float(node.totals[plane]) - sums)
        return weight, left - _x_log_x(weight), right - _x_log_x(node.units - weight)
    return weight, left / maximum(weight, 1.0), right / maximum(node.units - weight, 1.0)


@step
def _excess(work: Workspace, criterion: int, node: Node, slot: int, before: Any, after: Any) -> Any:
    """The most that ΣD² can be inside each slot."""
    if criterion == SQUARED_ERROR:
        # The sum of deviations is highest when only rows above the mean go left, and lowest in reverse.
        reach = maximum(
            _sums(work, 0, slot + 1) - _sums(work, 1, slot), _sums(work, 1, slot + 1) - _sums(work, 0, slot)
        )
        # The right side's sum is the opposite, but for the rounding that keeps the total from being 0.
        reach = reach + abs(node.totals[0] - node.totals[1])
        return reach * reach
    squares = filled(OCTET, 0.0)
    for plane in range(node.classes):
        keep_rolled()
        share = node.totals[plane] / node.units
        start, end = _sums(work, plane, slot), _sums(work, plane, slot + 1)
        # D is highest when only this class's rows go left, and lowest when all the others do.
        own = end - start
        reach = maximum(end - (before + own) * share, (after - own) * share - start)
        # An information gain is a Kullback-Leibler divergence, and so at most chi-squared.
        squares = squares + reach * reach * (1 / share if criterion == ENTROPY else 1.0)
    return squares


@step
def _sums(work: Workspace, plane: int, slot: int) -> Any:
    return to_float64(load(work.left, plane * PLANE + slot, OCTET))


@step
def _x_log_x(x: Any) -> Any:
    """x ln x for whole numbers, and 0 for 0."""
    word = float_bits(maximum(x, 1.0))
    exponent = (word - _ROOT_HALF_BITS) >> 52
    # Within a factor of √2 of 1, where ln m = 2 (s + s³/3 + s⁵/5 + ...) with |s| < 0.172.
    # The first term left out is under 1e-16.
    m = from_bits(word - (exponent << 52))
    s = (m - 1.0) / (m + 1.0)
    series = filled(OCTET, 0.0)
    for odd in range(17, 0, -2):
        series = series * (s * s) + 2 / odd
    return x * (to_float64(exponent) * math.log(2) + s * series)


@step
def _one_x_log_x(x: float) -> float:
    return first_lane(_x_log_x(filled(OCTET, float(x))))

"""Splits of a categorical column into two sets of levels.

For a numeric target or two classes, a best set is a run of the levels sorted by their mean (Fisher 1958,
Breiman and others 1984), so the levels' positions in that order are searched like any other key. With more
classes, or a limit on the size of a leaf, that no longer holds, and every set is scored. Past
``MOST_LEVELS`` levels in one node there are too many. Their class shares are then projected on the axis
along which they vary most, found by power iteration, and the levels are sorted by that.

All sums are of whole units, so that none depends on the order of the rows.
"""

from __future__ import annotations

from voisin.trees.node import Node
from voisin.trees.octets import WIDTH, bit_length
from voisin.trees.pointers import ahead, keep_rolled
from voisin.trees.sorting import sort
from voisin.trees.steps import step
from voisin.trees.workspace import PLANE, SLOTS, SQUARED_ERROR, Rules, Work

MOST_LEVELS = SLOTS.bit_length()
_ITERATIONS = 3


@step
def arrange_levels(work: Work, rules: Rules, node: Node, highest: int) -> tuple[int, bool]:
    """Sort the node's levels in ``work.levels``, and take each one's position there as its key.

    Return the number of levels, and whether every set of them is to be scored.
    """
    n_levels, rank_bits = _list_levels(work, rules, node), bit_length(highest)
    limited = rules.min_leaf_rows > 1 or rules.min_leaf_weight > 0
    every_set = n_levels <= MOST_LEVELS and (node.classes > 2 or limited)
    if not every_set:
        _place_levels(work, rules, node, n_levels)
        # A mean lies within ±1, and keeps more bits here than the rounding to units has left it.
        for j in range(n_levels):
            keep_rolled()
            work.levels[j] += int(work.level_mean[work.levels[j]] * (1 << 62 - rank_bits)) << rank_bits
    ordered = sort(work.levels, work.spare_levels, n_levels)
    for j in range(n_levels):
        keep_rolled()
        level = work.levels[j] = ordered[j] & (1 << rank_bits) - 1
        work.position[level], work.level_weight[level] = j, 0
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        work.key[i] = work.position[work.key[i]]
    return n_levels, every_set


@step
def _list_levels(work: Work, rules: Rules, node: Node) -> int:
    n_levels, weights = 0, work.units if rules.criterion == SQUARED_ERROR else work.amount
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        level = work.levels[n_levels] = work.key[i]
        n_levels += work.level_weight[level] == 0
        work.level_weight[level] += weights[i]
    return n_levels


@step
def _place_levels(work: Work, rules: Rules, node: Node, n_levels: int) -> None:
    """Give each level its mean along ``work.axis``, which has a value within ±1 for each plane."""
    first = _most_varied(work, node) if node.classes > 2 else 0
    for plane in range(node.classes):
        keep_rolled()
        other = -1.0 if rules.criterion == SQUARED_ERROR else 0.0
        work.axis[node.homes[plane] // PLANE] = 1.0 if plane == first else other
    for remaining in range(_ITERATIONS if node.classes > 2 else 0, -1, -1):
        for i in range(node.start, node.start + node.size):
            keep_rolled()
            work.level_amount[work.key[i]] += int(work.amount[i] * work.axis[work.plane[i] // PLANE])
        for j in range(n_levels):
            keep_rolled()
            level = work.levels[j]
            work.level_mean[level] = work.level_amount[level] / work.level_weight[level]
            work.level_amount[level] = 0
        if remaining:
            _turn_axis(work, node)


@step
def _turn_axis(work: Work, node: Node) -> None:
    """Multiply the axis by the covariance of the levels' class shares."""
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        work.tally[work.plane[i]] += int(work.amount[i] * work.level_mean[work.key[i]])
    mean, largest = 0.0, 1.0
    for plane in range(node.classes):
        keep_rolled()
        mean += work.tally[node.homes[plane]] / node.units
    for plane in range(node.classes):
        keep_rolled()
        home = node.homes[plane]
        work.axis[home // PLANE], work.tally[home] = work.tally[home] - mean * node.totals[plane], 0
        largest = max(largest, abs(work.axis[home // PLANE]))
    for plane in range(node.classes):
        keep_rolled()
        work.axis[node.homes[plane] // PLANE] /= largest


@step
def _most_varied(work: Work, node: Node) -> int:
    """The plane of the class whose share varies most between the levels."""
    # The rows of each class are chained, from its first cell of the tally, by their places counted from 1.
    keys, amounts = ahead(work.key, node.start - 1), ahead(work.amount, node.start - 1)
    for place in range(1, node.size + 1):
        keep_rolled()
        home = work.plane[node.start - 1 + place]
        work.slot[place], work.tally[home] = work.tally[home], place
    chosen, most = 0, -1.0
    for plane in range(node.classes):
        home, squares = node.homes[plane], 0
        place = work.tally[home]
        while place:
            work.level_amount[keys[place]] += amounts[place]
            place = work.slot[place]
        place, work.tally[home] = work.tally[home], 0
        while place:
            amount, work.level_amount[keys[place]] = work.level_amount[keys[place]], 0
            squares += int(amount / work.level_weight[keys[place]] * amount)
            place = work.slot[place]
        variance = squares - node.totals[plane] / node.units * node.totals[plane]
        if variance > most:
            chosen, most = plane, variance
    return chosen


@step
def sum_subsets(work: Work, node: Node, n_levels: int) -> int:
    """From a tally by level, fill ``work.left`` for every set that leaves the last level on the right.

    Bit j of a slot says whether level j goes left. Return the number of slots.
    """
    for plane in range(node.planes):
        first, cells = plane * PLANE, ahead(work.tally, node.homes[plane])
        for slot in range(WIDTH):
            work.left[first + slot] = 0
        for j in range(n_levels - 1):
            amount, cells[j] = cells[j], 0
            for cell in range(first, first + (1 << j)):
                work.left[cell + (1 << j)] = work.left[cell] + amount
        cells[n_levels - 1] = 0
    return 1 << (n_levels - 1)

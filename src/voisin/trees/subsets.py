"""Splits of a categorical column into two sets of levels.

For a numeric target or two classes, a best set is a run of the levels sorted by their mean (Fisher 1958,
Breiman and others 1984), so the levels' positions in that order are searched like any other key. With more
classes, or a limit on the size of a leaf, that no longer holds, and every set is scored. Past
``MOST_LEVELS`` levels in one node there are too many: they are sorted by each class's share in turn.
"""

from __future__ import annotations

from voisin.trees.node import Node
from voisin.trees.octets import (
    WIDTH,
)
from voisin.trees.pointers import ahead, keep_rolled
from voisin.trees.steps import step
from voisin.trees.workspace import PLANE, SLOTS, SQUARED_ERROR, Rules, Work

MOST_LEVELS = SLOTS.bit_length()


@step
def list_levels(work: Work, rules: Rules, node: Node, plane: int) -> int:
    """Put the node's levels in ``work.levels`` with their mean target, or their share in one plane."""
    n_levels = 0
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        level = work.key[i]
        if work.level_weight[level] == 0:
            work.levels[n_levels], work.level_amount[level] = level, 0.0
            n_levels += 1
        if rules.criterion == SQUARED_ERROR:
            work.level_weight[level] += work.units[i]
            work.level_amount[level] += work.amount[i] * (1 - 2 * (work.plane[i] > 0))
        else:
            work.level_weight[level] += work.amount[i]
            work.level_amount[level] += work.amount[i] * (work.plane[i] == node.homes[plane])
    for j in range(n_levels):
        keep_rolled()
        level = work.levels[j]
        work.level_amount[level] /= work.level_weight[level]
        work.level_weight[level] = 0.0
    return n_levels


@step
def sort_levels(work: Work, n_levels: int, by_mean: bool) -> None:
    """Shell's sort, by mean and then by rank, or by rank alone."""
    gap = n_levels
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for j in range(gap, n_levels):
            level = work.levels[j]
            while j >= gap:
                other = work.levels[j - gap]
                lead = work.level_amount[other] - work.level_amount[level] if by_mean else 0.0
                if lead < 0 or (lead == 0 and other < level):
                    break
                work.levels[j] = other
                j -= gap
            work.levels[j] = level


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

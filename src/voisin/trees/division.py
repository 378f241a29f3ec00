"""Carries out a split: writes its node, and puts its two children on the stack.

The larger child keeps its parent's place, and the smaller one is copied above it and grown first. The current
node is thus always on top: a vector may spill over its end, and the stack holds under twice the rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from voisin.simd.across import bits, count_bits, highest, lowest
from voisin.simd.lanes import maximum, minimum, where
from voisin.simd.memory import signed
from voisin.trees.draws import scramble
from voisin.trees.node import Node, Task
from voisin.trees.octets import WIDTH, first_lanes, load, reinterpret, splat, store_picked, widen
from voisin.trees.pointers import ahead, either, keep_rolled
from voisin.trees.ranks import Ranks, cell_address, cell_value
from voisin.trees.sorting import sort
from voisin.trees.splits import Split, read_keys
from voisin.trees.steps import step
from voisin.trees.structure import CATEGORICAL, FLAG_BITS, MISSING_LEFT, MISSING_SEEN, write_node
from voisin.trees.workspace import BLOCK, SQUARED_ERROR, TASK, Rules, Work

_LOW_HALF = 2**32 - 1


@step
def push(work: Work, height: int, task: Task) -> None:
    record = ahead(work.tasks, TASK * height)
    record[0], record[1], record[2], record[3] = task.number, task.start, task.size, task.depth
    record[4], record[5], record[6] = task.classes, reinterpret(task.scale), task.seed


@step
def pop(work: Work, height: int) -> Task:
    record = ahead(work.tasks, TASK * height)
    return Task(record[0], record[1], record[2], record[3], record[4], reinterpret(record[5]), record[6])


@step
def carried(work: Work, rules: Rules) -> tuple[Any, Any]:
    """What goes with a row from a node to its child, beside its number."""
    if rules.criterion == SQUARED_ERROR:
        return work.target_bits, work.weight_bits
    return work.plane, work.amount


@step
def write_split(
    work: Work, ranks: Ranks, number: int, node: Node, split: Split, child: int, pooled: int, gap: Any
) -> tuple[int, int, int]:
    """Write the node. Return the highest ``best_key`` on the left, the rows there, and the pool's size."""
    column, key, entry = split.column, split.cut.key, pooled
    categorical = ranks.categorical[column]
    # Where the node has no missing value to learn from, one will follow the greater weight.
    missing_left = 2 * split.cut.left_units > node.units
    if split.missing_seen:
        missing_left = not work.goes_right[ranks.missing[column]] if categorical else split.missing_first
    if categorical:
        key, pooled = 0, _pool_levels(work, ranks, node, column, missing_left, entry)
    n_left, below, above = _measure_sides(work.best_key, ahead(work.rows, node.start), node.size, key)
    gap[0] = -1 if categorical else number
    gap[1], gap[2] = cell_address(ranks, below, column), cell_address(ranks, above, column)
    flags = CATEGORICAL * categorical + MISSING_LEFT * missing_left + MISSING_SEEN * split.missing_seen
    write_node(work.nodes, number, float(entry), (column << FLAG_BITS) + flags, child - number)
    return key, n_left, pooled


@step
def push_children(
    work: Work, rules: Rules, node: Node, cut: int, n_left: int, child: int, parent: Task, height: int
) -> None:
    """``child`` is the number of the left one, and ``height`` that of their parent on the stack."""
    left_moves = 2 * n_left <= node.size
    moving = either(left_moves, n_left, node.size - n_left)
    top = node.start + (node.size + BLOCK - 1 & -BLOCK)
    _move_rows(work, rules, node, cut, left_moves, top)
    staying_classes, moving_classes = _share_classes(work, rules, node, left_moves)
    # The parent's own draws count up from its seed.
    staying_seed, moving_seed = scramble(parent.seed - 1 - left_moves), scramble(parent.seed - 2 + left_moves)
    depth, staying = parent.depth + 1, node.size - moving
    push(
        work,
        height,
        Task(child + left_moves, node.start, staying, depth, staying_classes, node.scale, staying_seed),
    )
    push(
        work,
        height + 1,
        Task(child + 1 - left_moves, top, moving, depth, moving_classes, node.scale, moving_seed),
    )


@step
def _pool_levels(work: Work, ranks: Ranks, node: Node, column: int, missing_left: bool, pooled: int) -> int:
    """List the levels that do not go with missing values, and take each row's side as its key."""
    read_keys(work, ranks, column, node)
    listed = 0
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        level = work.key[i]
        side = work.best_key[i - node.start] = work.goes_right[level]
        # A row of the level goes with it, to give its value.
        work.levels[listed] = (signed(level) << 32) + work.rows[i]
        listed += (side == missing_left) & (work.level_weight[level] == 0)
        work.level_weight[level] = side == missing_left
    ordered, work.pool[pooled] = sort(work.levels, work.spare_levels, listed), listed
    for j in range(listed):
        keep_rolled()
        work.level_weight[ordered[j] >> 32] = 0
        work.pool[pooled + 1 + j] = cell_value(ranks, cell_address(ranks, ordered[j] & _LOW_HALF, column))
    return pooled + listed + 1


@step
def _measure_sides(keys: Any, rows: Any, count: int, cut: int) -> tuple[int, int, int]:
    """How many keys go left, a row with the highest of them, and a row with the lowest of the others."""
    n_left, below, above = 0, splat(-(2**62)), splat(2**63 - 1)
    for i in range(0, count, WIDTH):
        keep_rolled()
        inside, block = first_lanes(count - i), load(keys, i)
        left, tagged = inside & (block <= cut), (widen(block) << 32) + widen(load(rows, i))
        n_left += count_bits(bits(left))
        below = where(left, maximum(tagged, below), below)
        above = where(inside ^ left, minimum(tagged, above), above)
    return n_left, highest(below) & _LOW_HALF, lowest(above) & _LOW_HALF


@step
def _move_rows(work: Work, rules: Rules, node: Node, cut: int, left_moves: bool, top: int) -> None:
    """Copy one side's rows to ``top``, and close up the others."""
    first, second = carried(work, rules)
    kept = node.start
    for i in range(node.start, node.start + node.size, WIDTH):
        keep_rolled()
        inside = first_lanes(node.start + node.size - i)
        moves = inside & ((load(work.best_key, i - node.start) > cut) ^ left_moves)
        rows, firsts, seconds = load(work.rows, i), load(first, i), load(second, i)
        for end, mask in ((kept, inside ^ moves), (top, moves)):
            store_picked(work.rows, end, rows, mask)
            store_picked(first, end, firsts, mask)
            store_picked(second, end, seconds, mask)
        top += count_bits(bits(moves))
        kept += WIDTH - count_bits(bits(moves))


@step
def _share_classes(work: Work, rules: Rules, node: Node, left_moves: bool) -> tuple[int, int]:
    """List the classes of the child that stays, in its parent's place, and above it those of the other."""
    staying, moving = 0, rules.most_planes
    for plane in range(node.classes if rules.n_classes else 0):
        keep_rolled()
        home, total, left = node.homes[plane], node.totals[plane], work.best_left[plane]
        moved = either(left_moves, left, total - left)
        node.homes[staying], node.totals[staying] = home, total - moved
        node.homes[moving], node.totals[moving] = home, moved
        staying += moved < total
        moving += moved > 0
    return staying, moving - rules.most_planes


@step
def place_thresholds(work: Work, ranks: Ranks, n_splits: int) -> None:
    """Put each threshold in the middle of its gap. Values are out of the cache: fetch them together."""
    for split in range(n_splits):
        keep_rolled()
        gap = ahead(work.gaps, 3 * split)
        if gap[0] >= 0:
            below, above = cell_value(ranks, gap[1]), cell_value(ranks, gap[2])
            middle = below / 2 + above / 2
            # Between neighbouring floats, the middle rounds to one. Before missing values, there is none.
            cut = middle if below <= middle < above else below
            work.nodes[2 * gap[0]] = cut if above == above else np.inf

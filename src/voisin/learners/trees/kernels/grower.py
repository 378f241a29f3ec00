"""Grows one tree, depth first, for every criterion and for forests too.

The larger child keeps its parent's place, and the smaller one is copied above it and grown first. The current
node is thus always on top: a vector may spill over its end, and the stack holds under twice the rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import (
    bits,
    count_bits,
    either,
    filled,
    float_bits,
    from_bits,
    highest,
    keep_rolled,
    lane_numbers,
    lowest,
    maximum,
    minimum,
    to_int64,
    where,
)
from voisin.jit.load_store import (
    OCTET,
    ahead,
    load,
    pointers,
    signed,
    store_chosen,
)
from voisin.learners.trees.kernels.node import Node, Task, read_node
from voisin.learners.trees.kernels.random import scramble
from voisin.learners.trees.kernels.ranks import Ranks, cell_address, cell_value
from voisin.learners.trees.kernels.splitter import Split, best_split, no_split, read_keys
from voisin.learners.trees.kernels.structure import (
    CATEGORICAL,
    FLAG_BITS,
    LISTED_ONE_IN,
    MISSING_LEFT,
    MISSING_SEEN,
    PURE,
    write_node,
)
from voisin.learners.trees.kernels.thresholds import sort
from voisin.learners.trees.kernels.workspace import KEY_LANES, PLANE, SQUARED_ERROR, TASK, Rules, Work

_LOW_HALF = 2**32 - 1


@step
def push(work: Work, height: int, task: Task) -> None:
    record = ahead(work.tasks, TASK * height)
    record[0], record[1], record[2], record[3] = task.number, task.start, task.size, task.depth
    record[4], record[5], record[6] = task.classes, float_bits(task.scale), task.seed


@step
def pop(work: Work, height: int) -> Task:
    record = ahead(work.tasks, TASK * height)
    return Task(record[0], record[1], record[2], record[3], record[4], from_bits(record[5]), record[6])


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
    top = node.start + (node.size + KEY_LANES - 1 & -KEY_LANES)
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
    n_left, below, above = 0, filled(OCTET, -(2**62)), filled(OCTET, 2**63 - 1)
    for i in range(0, count, OCTET):
        keep_rolled()
        inside, block = lane_numbers(OCTET) < count - i, load(keys, i, OCTET)
        left, tagged = inside & (block <= cut), (to_int64(block) << 32) + to_int64(load(rows, i, OCTET))
        n_left += count_bits(bits(left))
        below = where(left, maximum(tagged, below), below)
        above = where(inside ^ left, minimum(tagged, above), above)
    return n_left, highest(below) & _LOW_HALF, lowest(above) & _LOW_HALF


@step
def _move_rows(work: Work, rules: Rules, node: Node, cut: int, left_moves: bool, top: int) -> None:
    """Copy one side's rows to ``top``, and close up the others."""
    first, second = carried(work, rules)
    kept = node.start
    for i in range(node.start, node.start + node.size, OCTET):
        keep_rolled()
        inside = lane_numbers(OCTET) < node.start + node.size - i
        moves = inside & ((load(work.best_key, i - node.start, OCTET) > cut) ^ left_moves)
        moving, staying = bits(moves), bits(inside ^ moves)
        rows, firsts, seconds = load(work.rows, i, OCTET), load(first, i, OCTET), load(second, i, OCTET)
        for end, mask in ((kept, staying), (top, moving)):
            store_chosen(work.rows, end, rows, mask)
            store_chosen(first, end, firsts, mask)
            store_chosen(second, end, seconds, mask)
        top += count_bits(moving)
        kept += OCTET - count_bits(moving)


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


@kernel
def grow(
    work_arrays: Work, rules: Rules, rank_arrays: Ranks, seed: int, firsts: NDArray[np.int64]
) -> tuple[int, int, float]:
    """Grow a tree on the rows of positive weight, and on the ``n_columns`` columns from each of ``firsts``.

    The trees follow one another, and share a pool. Return the number of nodes, the size of the pool, and
    the root's weight times impurity. With too small a pool, stop and return no nodes.
    """
    work, ranks = pointers(work_arrays), pointers(rank_arrays)
    # One node may add a leaf's entry and a list of levels.
    room = len(work_arrays.pool) - rules.most_planes - len(work_arrays.levels)
    n_nodes, n_splits, pooled, loss = 0, 0, 0, 0.0
    for first_column in firsts:
        push(work, 0, _root(work, rules, len(work_arrays.y), n_nodes, first_column, scramble(seed)))
        n_nodes, height = n_nodes + 1, 0
        while height >= 0:
            if pooled > room:
                return 0, 0, loss
            task = pop(work, height)
            number, node, split = task.number, read_node(work, rules, task, height), no_split()
            loss = either(task.depth == 0, (node.ceiling - node.floor) * node.worth, loss)
            if _may_split(rules, node, task.depth):
                split = best_split(work, rules, ranks, task, node)
            excess = split.cut.score - node.floor
            splits = split.column >= 0 and (excess + node.tolerance) * node.worth >= rules.min_gain
            if rules.prunable or not splits:
                nodes, mass = (work.replaced, work.replaced_mass) if splits else (work.nodes, work.mass)
                pooled = _write_leaf(work, rules, node, nodes, mass, number, pooled)
            if not splits:
                height -= 1
                continue
            gap = ahead(work.gaps, 3 * n_splits)
            cut, n_left, pooled = write_split(work, ranks, number, node, split, n_nodes, pooled, gap)
            push_children(work, rules, node, cut, n_left, n_nodes, task, height)
            work.mass[number] = either(excess > node.tolerance, excess * node.worth, 0.0)
            n_nodes, n_splits, height = n_nodes + 2, n_splits + 1, height + 1
    place_thresholds(work, ranks, n_splits)
    return n_nodes, pooled, loss


@step
def _root(work: Work, rules: Rules, n_rows: int, number: int, first_column: int, seed: int) -> Task:
    """Forget the previous tree, and put the rows of this one on the stack."""
    for place in range(rules.n_columns):
        work.columns[place], work.constant_in[first_column + place] = first_column + place, 0
    first, second = carried(work, rules)
    count = 0
    for row in range(n_rows):
        keep_rolled()
        work.rows[count], first[count], second[count] = row, work.y[row], float_bits(work.weight[row])
        count += work.weight[row] > 0
    for i in range(count if rules.n_classes else 0):
        keep_rolled()
        work.tally[first[i]] = 1
    classes = 0
    for home in range(0, rules.n_classes * PLANE, PLANE):
        keep_rolled()
        work.homes[classes], work.totals[classes] = home, 0
        classes += work.tally[home]
        work.tally[home] = 0
    return Task(number, 0, count, 0, classes, 0.0, seed)


@step
def _may_split(rules: Rules, node: Node, depth: int) -> bool:
    large = node.size >= rules.min_split_rows and node.units >= 2 * node.least_units
    return node.classes > 1 and depth < rules.max_depth and large


@step
def _write_leaf(work: Work, rules: Rules, node: Node, nodes: Any, mass: Any, number: int, pooled: int) -> int:
    write_node(nodes, number, node.value, -node.size, pooled if node.classes > 1 else PURE)
    mass[number] = node.units / node.scale
    if node.classes == 1:
        return pooled
    if rules.criterion == SQUARED_ERROR:
        work.pool[pooled] = node.ceiling * node.worth / mass[number]
        return pooled + 1
    if node.classes * LISTED_ONE_IN <= rules.n_classes:
        work.pool[pooled] = -node.classes
        for plane in range(node.classes):
            keep_rolled()
            work.pool[pooled + 1 + 2 * plane] = node.homes[plane] // PLANE
            work.pool[pooled + 2 + 2 * plane] = node.totals[plane] / node.units
        return pooled + 1 + 2 * node.classes
    for label in range(rules.n_classes):
        work.pool[pooled + label] = 0.0
    for plane in range(node.classes):
        keep_rolled()
        work.pool[pooled + node.homes[plane] // PLANE] = node.totals[plane] / node.units
    return pooled + rules.n_classes

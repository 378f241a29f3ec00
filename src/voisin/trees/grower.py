"""Grows one tree, depth first, for every criterion and for forests too."""

from __future__ import annotations

from typing import Any

from voisin.kernels import lean_kernel
from voisin.trees.draws import scramble
from voisin.trees.node import TIE, Node, read_node
from voisin.trees.pointers import ahead, either, pointers
from voisin.trees.ranks import Ranks
from voisin.trees.splits import Split, best_split, put_missing_first, read_keys
from voisin.trees.steps import step
from voisin.trees.structure import CATEGORICAL, FLAG_BITS, MISSING_LEFT, MISSING_SEEN, PURE, write_node
from voisin.trees.subsets import list_levels, sort_levels
from voisin.trees.workspace import SQUARED_ERROR, Rules, Work


@lean_kernel
def grow(work_arrays: Work, rules: Rules, rank_arrays: Ranks, seed: int) -> tuple[int, int]:
    """Grow a tree on the rows of positive weight. Return its number of nodes and the size of its pool.

    With too small a pool, it stops and returns no nodes.
    """
    work, ranks = pointers(work_arrays), pointers(rank_arrays)
    _push(work, 0, 0, 0, _start(work, rules, len(work_arrays.y)), 0)
    n_nodes, pooled, waiting = 1, 0, 1
    while waiting:
        waiting -= 1
        task = ahead(work.pending, 4 * waiting)
        number, start, stop, depth = task[0], task[1], task[2], task[3]
        rows, count = ahead(work.rows, start), stop - start
        if pooled + rules.most_pooled > len(work_arrays.pool):
            return 0, 0
        node = read_node(work, rules, rows, count)
        if _may_split(rules, node, depth):
            split = best_split(work, rules, ranks, node, start, scramble(scramble(seed) + number))
            excess = split.cut.score - node.floor
            if split.column >= 0 and (excess + node.tolerance) * node.worth >= rules.min_gain:
                n_left, cut, test, pooled = _divide(work, rules, ranks, node, split, rows, pooled)
                write_node(work.nodes, number, cut, test, n_nodes - number)
                work.mass[number] = either(excess > node.tolerance, excess * node.worth, 0.0)
                _push(work, waiting, n_nodes + 1, start + n_left, stop, depth + 1)
                _push(work, waiting + 1, n_nodes, start, start + n_left, depth + 1)
                n_nodes += 2
                waiting += 2
                continue
        pooled = _make_leaf(work, rules, node, number, pooled)
    return n_nodes, pooled


@step
def _start(work: Work, rules: Rules, n_rows: int) -> int:
    """Forget the previous tree, list the rows of this one, and return their number."""
    for column in range(rules.n_columns):
        work.columns[column], work.constant_until[column] = column, 0
    count = 0
    for row in range(n_rows):
        work.rows[count] = row
        count += work.weight[row] > 0
    return count


@step
def _push(work: Work, position: int, number: int, start: int, stop: int, depth: int) -> None:
    task = ahead(work.pending, 4 * position)
    task[0], task[1], task[2], task[3] = number, start, stop, depth


@step
def _may_split(rules: Rules, node: Node, depth: int) -> bool:
    large = node.count >= rules.min_split_rows and node.weight >= 2 * rules.min_leaf_weight * (1 - TIE)
    return node.classes > 0 and depth < rules.max_depth and large


@step
def _make_leaf(work: Work, rules: Rules, node: Node, number: int, pooled: int) -> int:
    write_node(work.nodes, number, node.value, -node.count, pooled if node.classes else PURE)
    work.mass[number] = node.weight
    if not node.classes:
        return pooled
    if rules.criterion == SQUARED_ERROR:
        work.pool[pooled] = node.ceiling * node.worth / node.weight
        return pooled + 1
    for label in range(rules.n_classes):
        work.pool[pooled + label] = 0.0
    for plane in range(node.classes):
        work.pool[pooled + work.class_of[plane]] = work.total[plane] / node.units
    return pooled + rules.n_classes


@step
def _divide(
    work: Work, rules: Rules, ranks: Ranks, node: Node, split: Split, rows: Any, pooled: int
) -> tuple[int, float, int, int]:
    """Move the rows to their sides. Return how many go left, the node's cut and test, and the pool's size."""
    column, missing, key = split.column, ranks.missing[split.column], split.cut.key
    values = ahead(ranks.values, ranks.first_value[column])
    low, high = read_keys(work, ranks, column, rows, node.count)
    # Where the node has no missing value to learn from, one will follow the greater weight.
    missing_left = split.missing_first if high == missing else 2 * split.cut.left_units > node.units
    if ranks.categorical[column]:
        missing_left = not work.goes_right[missing] if high == missing else missing_left
        cut, key = float(pooled), 0
        pooled = _pool_levels(work, rules, node, values, missing_left, pooled)
    elif split.missing_first:
        put_missing_first(work, node.count, missing, low)
    n_left, below, above = _partition(work, rows, node.count, key)
    if not ranks.categorical[column]:
        cut = values[below] / 2 + values[above] / 2
        # Between neighbouring floats, the middle rounds to one of them.
        if above != missing and not values[below] <= cut < values[above]:
            cut = values[below]
    flags = CATEGORICAL * ranks.categorical[column] + MISSING_LEFT * missing_left
    test = (column << FLAG_BITS) + flags + MISSING_SEEN * (high == missing)
    return n_left, cut, test, pooled


@step
def _pool_levels(work: Work, rules: Rules, node: Node, values: Any, missing_left: bool, pooled: int) -> int:
    """List the levels that do not go with missing values, and take each row's side as its key."""
    n_levels = list_levels(work, rules, node, 0)
    sort_levels(work, n_levels, False)
    listed = 0
    for j in range(n_levels):
        level = work.levels[j]
        if work.goes_right[level] == missing_left:
            listed += 1
            work.pool[pooled + listed] = values[level]
    work.pool[pooled] = listed
    for i in range(node.count):
        work.key[i] = work.goes_right[work.key[i]]
    return pooled + listed + 1


@step
def _partition(work: Work, rows: Any, count: int, cut: int) -> tuple[int, int, int]:
    """Put the rows with keys up to ``cut`` first. Return their number, and the keys around the cut."""
    n_left, below, above = 0, 0, 2**31
    for i in range(count):
        row, key = rows[i], work.key[i]
        # Each row is written on both sides, and only one of them moves on.
        rows[n_left] = work.spare_rows[i - n_left] = row
        left = key <= cut
        n_left += left
        below, above = max(below, either(left, key, 0)), min(above, either(left, 2**31, key))
    for i in range(count - n_left):
        rows[n_left + i] = work.spare_rows[i]
    return n_left, below, above

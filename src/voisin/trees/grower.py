"""Grows one tree, depth first, for every criterion and for forests too."""

from __future__ import annotations

from voisin.kernels import lean_kernel
from voisin.trees.division import carried, place_thresholds, pop, push, push_children, write_split
from voisin.trees.draws import scramble
from voisin.trees.node import Node, Task, read_node
from voisin.trees.octets import (
    reinterpret,
)
from voisin.trees.pointers import either, keep_rolled, pointers
from voisin.trees.ranks import Ranks
from voisin.trees.splits import best_split
from voisin.trees.steps import step
from voisin.trees.structure import PURE, write_node
from voisin.trees.workspace import PLANE, SQUARED_ERROR, Rules, Work


@lean_kernel
def grow(work_arrays: Work, rules: Rules, rank_arrays: Ranks, seed: int) -> tuple[int, int]:
    """Grow a tree on the rows of positive weight. Return its number of nodes and the size of its pool.

    With too small a pool, it stops and returns no nodes.
    """
    work, ranks = pointers(work_arrays), pointers(rank_arrays)
    push(work, 0, _root(work, rules, len(work_arrays.y)))
    n_nodes, pooled, height = 1, 0, 0
    while height >= 0:
        if pooled + rules.most_pooled > len(work_arrays.pool):
            return 0, 0
        task = pop(work, height)
        number, node = task.number, read_node(work, rules, task, height)
        if _may_split(rules, node, task.depth):
            split = best_split(work, rules, ranks, task, node, scramble(scramble(seed) + number))
            excess = split.cut.score - node.floor
            if split.column >= 0 and (excess + node.tolerance) * node.worth >= rules.min_gain:
                cut, n_left, pooled = write_split(work, rules, ranks, number, node, split, n_nodes, pooled)
                push_children(work, rules, node, cut, n_left, n_nodes, task.depth + 1, height)
                work.mass[number] = either(excess > node.tolerance, excess * node.worth, 0.0)
                n_nodes += 2
                height += 1
                continue
        pooled = _make_leaf(work, rules, node, number, pooled)
        height -= 1
    place_thresholds(work, ranks, n_nodes // 2)
    return n_nodes, pooled


@step
def _root(work: Work, rules: Rules, n_rows: int) -> Task:
    """Forget the previous tree, and put the rows of this one on the stack."""
    for column in range(rules.n_columns):
        work.columns[column], work.constant_in[column] = column, 0
    first, second = carried(work, rules)
    count = 0
    for row in range(n_rows):
        keep_rolled()
        work.rows[count], first[count], second[count] = row, work.y[row], reinterpret(work.weight[row])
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
    return Task(0, 0, count, 0, classes, 0.0)


@step
def _may_split(rules: Rules, node: Node, depth: int) -> bool:
    large = node.size >= rules.min_split_rows and node.units >= 2 * node.least_units
    return node.classes > 1 and depth < rules.max_depth and large


@step
def _make_leaf(work: Work, rules: Rules, node: Node, number: int, pooled: int) -> int:
    write_node(work.nodes, number, node.value, -node.size, pooled if node.classes > 1 else PURE)
    work.mass[number] = node.units / node.scale
    if node.classes == 1:
        return pooled
    if rules.criterion == SQUARED_ERROR:
        work.pool[pooled] = node.ceiling * node.worth / work.mass[number]
        return pooled + 1
    for label in range(rules.n_classes):
        work.pool[pooled + label] = 0.0
    for plane in range(node.classes):
        keep_rolled()
        work.pool[pooled + node.homes[plane] // PLANE] = node.totals[plane] / node.units
    return pooled + rules.n_classes

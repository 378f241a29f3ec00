"""Grows one tree, depth first, for every criterion and for forests too."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel
from voisin.trees.division import carried, place_thresholds, pop, push, push_children, write_split
from voisin.trees.draws import scramble
from voisin.trees.node import Node, Task, read_node
from voisin.trees.octets import reinterpret
from voisin.trees.pointers import ahead, either, keep_rolled, pointers
from voisin.trees.ranks import Ranks
from voisin.trees.splits import best_split, no_split
from voisin.trees.steps import step
from voisin.trees.structure import LISTED_ONE_IN, PURE, write_node
from voisin.trees.workspace import PLANE, SQUARED_ERROR, Rules, Work


@lean_kernel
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

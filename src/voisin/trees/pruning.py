"""Cuts a grown tree back: to a depth, to a number of leaves, and by cost-complexity.

The leaves that remain are recounted from the training rows. A pruned tree's figures therefore do not
depend on how far it was first grown, and one grown tree gives the same bits as separate fits.
"""

from __future__ import annotations

import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel
from voisin.trees.statistics import Statistics
from voisin.trees.structure import NODE, PURE, Tree
from voisin.trees.training import Rows
from voisin.trees.walker import Grove

# So that a penalty read from the path prunes its branch, whatever the rounding.
_SLACK = 1 + 1e-9


class Limits(NamedTuple):
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    cp: float = 0.0


class Pruner:
    """Prunes one tree in as many ways as asked. ``rows.weights`` are those that it was grown with."""

    def __init__(self, tree: Tree, statistics: Statistics, rows: Rows) -> None:
        self._tree, self._statistics, self._rows = tree, statistics, rows
        self._weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
        self._leaves = Grove([tree], rows.X.shape[1], rows.n_classes).leaves(rows.X)[:, 0]

    def cut(self, limits: Limits) -> Tree:
        tree, statistics = self._tree, self._statistics
        left = statistics.children_left.copy()
        if limits.max_depth:
            left[statistics.depths >= limits.max_depth] = -1
        if limits.max_leaf_nodes:
            left = best_first(left, tree.mass, limits.max_leaf_nodes)
        penalty = (
            max(limits.ccp_alpha, limits.cp and limits.cp * statistics.impurity[0]) * self._weights.sum()
        )
        owners = np.arange(len(left))
        _collapse(left, statistics.parents, tree.mass.copy(), float(penalty * _SLACK), owners)

        kept = owners == np.arange(len(left))
        numbers = np.cumsum(kept) - 1
        nodes, mass = tree.nodes[kept], tree.mass[kept]
        is_split = left[kept] >= 0
        nodes["child"] = numbers[left[kept]] - numbers[kept]
        nodes["test"][~is_split] = -1
        pool = [np.empty(0)]
        pooled = 0
        for node in np.flatnonzero(Tree(nodes, mass, tree.pool).is_categorical):
            entry = int(nodes["cut"][node])
            pool.append(tree.pool[entry : entry + 1 + int(tree.pool[entry])])
            nodes["cut"][node] = pooled
            pooled += len(pool[-1])
        leaf_of_node = (np.cumsum(~is_split) - 1)[numbers[owners]]
        leaves = self._recount(leaf_of_node[self._leaves], (len(nodes) + 1) // 2, pooled)
        nodes[~is_split], mass[~is_split] = leaves.nodes, leaves.mass
        return Tree(nodes, mass, np.concatenate([*pool, leaves.pool]))

    def _recount(self, leaf_of_row: NDArray[np.intp], count: int, pooled: int) -> Tree:
        """The leaves alone, with pool entries that start at ``pooled``."""
        y, n_classes, weights = self._rows.y, self._rows.n_classes, self._weights
        leaves = np.empty(count, NODE)
        leaves["test"] = -np.bincount(leaf_of_row, minlength=count)
        mass = np.bincount(leaf_of_row, weights, count).astype(np.float64, copy=False)
        if n_classes:
            sums = np.bincount(leaf_of_row * n_classes + y, weights, count * n_classes).reshape(count, -1)
            entries, impure = sums / mass[:, None], np.count_nonzero(sums, axis=1) > 1
            leaves["cut"] = entries.argmax(axis=1)
        else:
            # Counted from one of the leaf's own targets, so that equal targets give exactly their value.
            origin = np.empty(count)
            origin[leaf_of_row] = y
            deviations = y - origin[leaf_of_row]
            means = np.bincount(leaf_of_row, weights * deviations, count) / mass
            squares = np.bincount(leaf_of_row, weights * (deviations - means[leaf_of_row]) ** 2, count)
            entries, impure = (squares / mass)[:, None], squares > 0
            leaves["cut"] = origin + means
        leaves["child"] = np.where(impure, pooled + (np.cumsum(impure) - 1) * entries.shape[1], PURE)
        return Tree(leaves, mass, entries[impure].ravel())


def best_first(left: NDArray[np.int64], gains: NDArray[np.float64], most_leaves: int) -> NDArray[np.int64]:
    """The left children of the tree that always splits its most gainful leaf, up to a number of leaves."""
    chosen = np.full(len(left), -1)
    frontier = [(0.0, 0)] if left[0] >= 0 else []
    for _ in range(min(most_leaves - 1, len(left) // 2)):
        if not frontier:
            break
        node = heapq.heappop(frontier)[1]
        chosen[node] = left[node]
        for child in (left[node], left[node] + 1):
            if left[child] >= 0:
                heapq.heappush(frontier, (-gains[child], child))
    return chosen


@lean_kernel
def _collapse(
    left: NDArray[np.int64],
    parents: NDArray[np.int64],
    gains: NDArray[np.float64],
    penalty: float,
    owners: NDArray[np.intp],
) -> None:
    """Make a leaf of each branch that gains no more than ``penalty`` a split, if that is positive.

    ``gains`` becomes each branch's net gain, and ``owners`` the node that stands for each one that is gone.
    """
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        net = gains[node] - penalty + gains[child] + gains[child + 1] if child >= 0 else 0.0
        if penalty > 0 and net <= 0:
            left[node], net = -1, 0.0
        gains[node] = net
    for node in range(1, len(left)):
        parent = parents[node]
        if left[parent] < 0:
            left[node], owners[node] = -1, owners[parent]


def path(statistics: Statistics) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The penalties at which the tree loses a branch, from 0, and its leaves' impurity from each one on.

    A branch falls when the penalty reaches its mean gain per split, taking with it every branch below
    that would have stood longer. Each node passes up a heap of the branches that fall before it.
    """
    weights = statistics.weighted_n_node_samples
    left, gains = statistics.children_left.tolist(), (statistics.gain * weights / weights[0]).tolist()
    heaps: dict[int, list[Any]] = {}
    for node in reversed(range(len(left))):
        if left[node] < 0:
            continue
        smaller, heap = sorted((heaps.pop(left[node], []), heaps.pop(left[node] + 1, [])), key=len)
        for branch in smaller:
            heapq.heappush(heap, branch)
        gain, splits = gains[node], 1
        while heap and -heap[0][0] * _SLACK >= gain / splits:
            _, more_gain, more_splits = heapq.heappop(heap)
            gain, splits = gain + more_gain, splits + more_splits
        heapq.heappush(heap, (-gain / splits, gain, splits))
        heaps[node] = heap
    branches = np.array([(0, 0, 0), *sorted(heaps.get(0, []), reverse=True)], float)
    grown = (statistics.impurity * weights)[statistics.children_left < 0].sum() / weights[0]
    return np.abs(branches[:, 0]), grown + branches[:, 1].cumsum()

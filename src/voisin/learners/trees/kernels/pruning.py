"""Cuts a grown tree back: to a depth, to a number of leaves, and by cost-complexity.

The grower notes the leaf that each split replaced. A pruned tree's figures therefore do not depend on
how far it was first grown, and one grown tree gives the same bits as separate fits.
"""

from __future__ import annotations

import heapq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.load_store import (
    address,
    pointers,
)
from voisin.learners.trees.kernels.statistics import Statistics
from voisin.learners.trees.kernels.structure import (
    CATEGORICAL,
    NODE,
    NODE_BYTES,
    PURE,
    Tree,
    read_fields,
    write_node,
)

# So that a penalty read from the path prunes its branch, whatever the rounding.
_SLACK = 1 + 1e-9


class Limits(NamedTuple):
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    cp: float = 0.0


class Prunable(NamedTuple):
    tree: Tree
    # At the number of each split, the leaf that it replaced. These share the tree's pool.
    leaves: Tree
    # The root's weight times impurity, and the length of a leaf's entry in the pool, unless it is a list.
    loss: float
    width: int
    # The loss and the gains are of the target over this.
    unit: float

    def cut(self, limits: Limits, kept_splits: NDArray[np.bool_] | None = None) -> Tree:
        tree, size = self.tree, len(self.tree.nodes)
        if size == 1:
            return tree.copy()
        left = tree.left_children if kept_splits is None else np.where(kept_splits, tree.left_children, -1)
        if limits.max_leaf_nodes:
            left = best_first(left, tree.mass, limits.max_leaf_nodes)
        penalty = max(
            float(limits.ccp_alpha) / self.unit / self.unit * self.leaves.mass.item(0), limits.cp * self.loss
        )
        pruned = np.empty(size, NODE), np.empty(size), np.empty(len(tree.pool))
        arrays = _Cutting._make([left, tree.mass.copy(), np.full(size, -1), *tree, *self.leaves[:2], *pruned])
        n_nodes, pooled = _cut(arrays, float(penalty * _SLACK), self.width)
        return Tree(arrays.new_nodes[:n_nodes], arrays.new_mass[:n_nodes], arrays.new_pool[:pooled]).copy()


def best_first(left: NDArray[np.int64], gains: NDArray[np.float64], most_leaves: int) -> NDArray[np.int64]:
    """The left children of the tree that always splits its most gainful leaf, up to a number of leaves."""
    chosen = np.full(len(left), -1)
    frontier = [(0.0, 0)] if left[0] >= 0 else []
    for _ in range(min(most_leaves - 1, len(left) // 2)):
        if not frontier:
            break
        node = heapq.heappop(frontier)[1]
        first = chosen[node] = left.item(node)
        for child in (first, first + 1):
            if left.item(child) >= 0:
                heapq.heappush(frontier, (-gains.item(child), child))
    return chosen


class _Cutting(NamedTuple):
    # By node of the grown tree: its left child if it stays a split, the net gain of its branch, and its
    # number in the new tree, or -1.
    left: Any
    net: Any
    number: Any
    nodes: Any
    mass: Any
    pool: Any
    leaves: Any
    leaf_mass: Any
    new_nodes: Any
    new_mass: Any
    new_pool: Any


@kernel
def _cut(arrays: _Cutting, penalty: float, width: int) -> tuple[int, int]:
    """Write the pruned tree. Return its number of nodes and the size of its pool."""
    cutting = pointers(arrays)
    _collapse(cutting, len(arrays.left), penalty)
    cutting.number[0], n_nodes, pooled = 0, 1, 0
    for node in range(len(arrays.left)):
        number, left = cutting.number[node], cutting.left[node]
        if number < 0:
            continue
        cut, test, child = read_fields(address(cutting.nodes) + NODE_BYTES * node)
        mass, entry, length = cutting.mass[node], 0, 0
        if left >= 0:
            cutting.number[left], cutting.number[left + 1], child = n_nodes, n_nodes + 1, n_nodes - number
            n_nodes += 2
            if test & CATEGORICAL:
                entry, length, cut = int(cut), int(cutting.pool[int(cut)]) + 1, pooled
        else:
            if test >= 0:
                cut, test, child = read_fields(address(cutting.leaves) + NODE_BYTES * node)
                mass = cutting.leaf_mass[node]
            if child != PURE:
                listed = cutting.pool[child] < 0
                entry, length, child = child, 1 - 2 * int(cutting.pool[child]) if listed else width, pooled
        for j in range(length):
            cutting.new_pool[pooled + j] = cutting.pool[entry + j]
        pooled += length
        write_node(cutting.new_nodes, number, cut, test, child)
        cutting.new_mass[number] = mass
    return n_nodes, pooled


@step
def _collapse(cutting: _Cutting, size: int, penalty: float) -> None:
    """Make a leaf of each branch that gains no more than ``penalty`` a split, if that is positive."""
    gains = cutting.net
    for node in range(size - 1, -1, -1):
        child = cutting.left[node]
        net = gains[node] - penalty + gains[child] + gains[child + 1] if child >= 0 else 0.0
        if penalty > 0 and net <= 0:
            cutting.left[node], net = -1, 0.0
        gains[node] = net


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

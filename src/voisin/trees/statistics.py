"""The figures of every node, worked out from the leaves when they are wanted."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel
from voisin.trees.structure import MISSING_LEFT, MISSING_SEEN, PURE, Tree
from voisin.trees.workspace import ENTROPY

# scikit-learn's column and threshold of a leaf.
_UNDEFINED = -2


class Statistics:
    """One tree's nodes as parallel arrays, under the names of scikit-learn's ``tree_``."""

    n_outputs = 1

    def __init__(self, tree: Tree, criterion: int, n_classes: int, n_features: int) -> None:
        self._tree, self._criterion, self._n_classes = tree, criterion, n_classes
        self.n_features, self.n_classes = n_features, np.array([max(n_classes, 1)])
        self.node_count = len(tree.nodes)
        self.n_leaves = (self.node_count + 1) // 2
        self.children_left = tree.left_children
        self._split = self.children_left >= 0

    @property
    def children_right(self) -> NDArray[np.int64]:
        return self.children_left + self._split

    @cached_property
    def feature(self) -> NDArray[np.int64]:
        return np.where(self._split, self._tree.columns, _UNDEFINED).astype(np.int64)

    @cached_property
    def threshold(self) -> NDArray[np.float64]:
        """NaN at a categorical split: see ``levels``."""
        cuts = np.where(self._tree.is_categorical, np.nan, self._tree.nodes["cut"])
        return np.where(self._split, cuts, _UNDEFINED)

    @cached_property
    def missing_go_to_left(self) -> NDArray[np.bool_]:
        return self._split & (self._tree.nodes["test"] & MISSING_LEFT > 0)

    @cached_property
    def missing_seen(self) -> NDArray[np.bool_]:
        """Whether the split learned its side for missing values. If not, it is the heavier side."""
        return self._split & (self._tree.nodes["test"] & MISSING_SEEN > 0)

    def levels(self, node: int) -> NDArray[np.float64]:
        """The levels that a categorical split sends the other way from missing values."""
        return self._tree.listed_levels(node) if np.isnan(self.threshold[node]) else np.empty(0)

    @cached_property
    def n_node_samples(self) -> NDArray[np.int64]:
        return self._subtotals(np.where(self._split, 0, -self._tree.nodes["test"])).astype(np.int64)

    @cached_property
    def weighted_n_node_samples(self) -> NDArray[np.float64]:
        return self._subtotals(np.where(self._split, 0, self._tree.mass))

    @cached_property
    def gain(self) -> NDArray[np.float64]:
        """A node's impurity less the weighted mean of its children's."""
        return np.where(self._split, self._tree.mass / self.weighted_n_node_samples, 0)

    @cached_property
    def value(self) -> NDArray[np.float64]:
        """(nodes, 1, classes) of class shares, or (nodes, 1, 1) of means."""
        leaves = np.zeros((self.node_count, max(self._n_classes, 1)))
        cuts = self._tree.nodes["cut"][~self._split]
        if self._n_classes:
            leaves[~self._split, cuts.astype(np.intp)] = 1
            leaves[self._impure] = self._entries
        else:
            leaves[~self._split, 0] = cuts
        means = self._subtotals(leaves * self._tree.mass[:, None]) / self.weighted_n_node_samples[:, None]
        return np.where(self._split[:, None], means, leaves)[:, None, :]

    @cached_property
    def impurity(self) -> NDArray[np.float64]:
        entries, leaves = self._entries, np.zeros(self.node_count)
        if not self._n_classes:
            leaves[self._impure] = entries[:, 0]
        elif self._criterion == ENTROPY:
            leaves[self._impure] = (entries * -np.log2(np.where(entries > 0, entries, 1))).sum(axis=1)
        else:
            leaves[self._impure] = (entries * (1 - entries)).sum(axis=1)
        # A node's weight times impurity is its leaves', plus all that the splits between have gained.
        return (
            self._subtotals(self._tree.mass * np.where(self._split, 1, leaves)) / self.weighted_n_node_samples
        )

    @cached_property
    def parents(self) -> NDArray[np.int64]:
        """-1 for the root."""
        parents, splits = np.full(self.node_count, -1), np.flatnonzero(self._split)
        parents[self.children_left[splits]] = parents[self.children_left[splits] + 1] = splits
        return parents

    @cached_property
    def depths(self) -> NDArray[np.int64]:
        # Each round doubles the distance that ``above`` reaches.
        depths, above = (self.parents >= 0).astype(np.int64), np.maximum(self.parents, 0)
        while above.any():
            depths, above = depths + depths[above], above[above]
        return depths

    @property
    def max_depth(self) -> int:
        return int(self.depths.max())

    def path(self, node: int) -> list[int]:
        """The nodes from the root to this one."""
        nodes = [node]
        while nodes[-1]:
            nodes.append(int(self.parents[nodes[-1]]))
        return nodes[::-1]

    @cached_property
    def _impure(self) -> NDArray[np.intp]:
        return np.flatnonzero(~self._split & (self._tree.nodes["child"] != PURE))

    @property
    def _entries(self) -> NDArray[np.float64]:
        first = self._tree.nodes["child"][self._impure]
        return self._tree.pool[first[:, None] + np.arange(max(self._n_classes, 1))]

    def _subtotals(self, own: NDArray[Any]) -> NDArray[np.float64]:
        totals = np.array(own, np.float64, order="C")
        _add_up(self.children_left, totals.reshape(self.node_count, -1))
        return totals


@lean_kernel
def _add_up(left_children: NDArray[np.int64], table: NDArray[np.float64]) -> None:
    """Add to each node's row those of all the nodes under it."""
    for node in range(len(table) - 1, -1, -1):
        left = left_children[node]
        if left >= 0:
            for j in range(table.shape[1]):
                table[node, j] += table[left, j] + table[left + 1, j]


def gain_shares(tree: Tree, columns: int) -> NDArray[np.float64]:
    """Each column's share of the impurity that the tree removes: all zero if it removes none."""
    # Leaves fall in an extra first bin.
    gains = np.bincount(np.maximum(tree.columns + 1, 0), tree.mass, columns + 1)[1:]
    return gains / (gains.sum() or 1)

"""A fitted tree: sixteen bytes a node for prediction, and eight more for its statistics.

        A split                                     A leaf
cut     the threshold, or its entry in the pool     the mean target, or the heaviest class
test    the column, then three flags                minus its number of rows
child   how far on its left child is                its entry in the pool, or PURE
mass    the fall in weight times impurity           its weight

In the pool, an impure leaf has its class shares or its variance. A leaf that holds few of many classes
lists them instead: minus their count, and then each class and its share. A categorical split has a count and
then that many ascending levels: those that do not go the way of missing values.
Children come after their parent, and the right one just after the left. Model files hold this layout.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import step
from voisin.jit.load_store import (
    address,
    at,
)

NODE = np.dtype([("cut", np.float64), ("test", np.int32), ("child", np.int32)])
NODE_BYTES = NODE.itemsize
MISSING_LEFT, CATEGORICAL, MISSING_SEEN = 1, 2, 4
FLAG_BITS = 3
PURE = -1
# A leaf lists its classes if the tree has at least this many for each. Below that, little is saved.
LISTED_ONE_IN = 8


class Tree(NamedTuple):
    nodes: NDArray[Any]
    mass: NDArray[np.float64]
    pool: NDArray[np.float64]

    @property
    def is_split(self) -> NDArray[np.bool_]:
        return self.nodes["test"] >= 0

    @property
    def columns(self) -> NDArray[np.int32]:
        """Negative for a leaf."""
        return self.nodes["test"] >> FLAG_BITS

    @property
    def left_children(self) -> NDArray[np.int64]:
        """-1 for a leaf."""
        return np.where(self.is_split, np.arange(len(self.nodes)) + self.nodes["child"], -1)

    @property
    def is_categorical(self) -> NDArray[np.bool_]:
        return self.is_split & (self.nodes["test"] & CATEGORICAL > 0)

    def copy(self) -> Tree:
        # As plain numbers, which NumPy copies several times faster than records.
        return Tree(self.nodes.view(np.int64).copy().view(NODE), self.mass.copy(), self.pool.copy())

    def leaf_entries(self, width: int) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
        """For each number that the pool has for an impure leaf: the leaf, its class or 0, and the number."""
        leaves = np.flatnonzero(~self.is_split & (self.nodes["child"] != PURE))
        firsts = self.nodes["child"][leaves]
        counts = np.where(self.pool[firsts] < 0, -self.pool[firsts], width).astype(np.intp)
        places = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        firsts = np.repeat(firsts, counts)
        listed = self.pool[firsts] < 0
        cells = firsts + np.where(listed, 2 * places + 2, places)
        return np.repeat(leaves, counts), np.where(listed, self.pool[cells - 1], places), self.pool[cells]

    def listed_levels(self, node: int) -> NDArray[np.float64]:
        """The levels that do not go the way of missing values, at a categorical split."""
        entry = int(self.nodes["cut"][node])
        return self.pool[entry + 1 : entry + 1 + int(self.pool[entry])]


@step
def write_node(nodes: Any, number: int, cut: float, test: int, child: int) -> None:
    node = address(nodes) + NODE_BYTES * number
    at(node, np.float64)[0], at(node, np.int32)[2], at(node, np.int32)[3] = cut, test, child


@step
def read_fields(node: int) -> tuple[float, int, int]:
    """The cut, test and child of the node at an address."""
    return at(node, np.float64)[0], at(node, np.int32)[2], at(node, np.int32)[3]

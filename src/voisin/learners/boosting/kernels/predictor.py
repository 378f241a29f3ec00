"""Puts rows in bins, and adds up trees over them.

A tree is a list of leaves. Leaf 0 starts with every row. Each later leaf takes from an earlier one, its
parent, the rows whose bin of one feature is above a cut. Rows are held in blocks, a byte for each row and
feature, so a few vector instructions apply one split to a whole block, and no row is followed alone.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import either, equal_bytes, filled, greater_bytes, keep_rolled
from voisin.jit.load_store import address, ahead, at, load, local, pointers, store

# The rows of a block: as many bytes as one value of int32 lanes.
BLOCK = 4 * LANES
# The number of a leaf and that of a bin are each a byte.
MOST_LEAVES, MOST_BINS = 256, 255
_EVERY_BYTE = 0x01010101
# The trees that a lone row goes down together, so that the processor overlaps their loads.
_ABREAST = 8


class Leaves(NamedTuple):
    """Trees end to end. ``sizes`` has each tree's number of leaves, and the rest an entry for each leaf."""

    sizes: NDArray[np.int32]
    parent: NDArray[np.uint8]
    feature: NDArray[np.int32]
    cut: NDArray[np.uint8]
    # What the split that made the leaf gained, and the weight of the training rows that end in it.
    gain: NDArray[np.float32]
    weight: NDArray[np.float32]
    # (leaves, scores)
    values: NDArray[np.float32]

    @staticmethod
    def zeros(trees: int, leaves: int, width: int) -> Leaves:
        parent, cut = np.zeros((2, leaves), np.uint8)
        gain, weight = np.zeros((2, leaves), np.float32)
        sizes, feature = np.zeros(trees, np.int32), np.zeros(leaves, np.int32)
        return Leaves(sizes, parent, feature, cut, gain, weight, np.zeros((leaves, width), np.float32))

    def first(self, trees: int) -> Leaves:
        count = self.sizes[:trees].sum()
        by_leaf: Any = [field[:count] for field in self[1:]]
        return Leaves(self.sizes[:trees], *by_leaf)


class Binning(NamedTuple):
    """How the columns of a matrix become bins. One column may give several features.

    A number's place is the count of its column's edges below it. A level's place is that of the edge which
    it equals. The place after the last is for missing cells and unknown levels.
    """

    # By column.
    categorical: NDArray[np.uint8]
    edge_counts: NDArray[np.int32]
    feature_counts: NDArray[np.int32]
    # The columns' ascending edges, end to end. Each column's last is infinite.
    edges: NDArray[np.float64]
    # Feature after feature, the bin of each place.
    tables: NDArray[np.uint8]


@kernel
def bin_rows(features: Binning, cells: int, rows: int, bins: NDArray[np.uint8]) -> None:
    """Fill ``bins``, which is (blocks, features, BLOCK), from the float64 rows at an address."""
    known, columns, places = pointers(features), len(features.categorical), local(BLOCK)
    out = ahead(bins, 0)
    for start in range(0, rows, BLOCK):
        count, edges, table = min(BLOCK, rows - start), known.edges, known.tables
        for column in range(columns):
            x, size = at(cells + 8 * (start * columns + column), np.float64), known.edge_counts[column]
            for i in range(count):
                keep_rolled()
                places[i] = 0
            # The rows' binary searches go together, so that none waits for its own last step.
            span = size + 0
            while span > 1:
                half = span >> 1
                for i in range(count):
                    keep_rolled()
                    places[i] += either(edges[places[i] + half - 1] < x[i * columns], half, 0)
                span -= half
            for i in range(count):
                keep_rolled()
                edge, value = edges[places[i]], x[i * columns]
                found = edge == value if known.categorical[column] else edge >= value
                places[i] = either(found, places[i], size)
            for _ in range(known.feature_counts[column]):
                for i in range(count):
                    keep_rolled()
                    out[i] = table[places[i]]
                out, table = ahead(out, BLOCK), ahead(table, size + 1)
            edges = ahead(edges, size)


@step
def find_leaves(trees: Any, first: int, size: int, block: int, found: int) -> None:
    """Write at the address ``found`` the leaf of each row of the block of bins at the address ``block``."""
    leaves = filled(LANES, np.int32(0))
    for leaf in range(1, size):
        keep_rolled()
        parent, cut = np.int64(trees.parent[first + leaf]), np.int64(trees.cut[first + leaf])
        bins = load(at(block + BLOCK * trees.feature[first + leaf], np.int32), 0)
        moved = equal_bytes(leaves, parent * _EVERY_BYTE) & greater_bytes(bins, cut * _EVERY_BYTE)
        leaves = leaves ^ (moved & ((parent ^ leaf) * _EVERY_BYTE))
    store(at(found, np.int32), 0, leaves)


@kernel
def add_trees(leaves: Leaves, bins: NDArray[np.uint8], totals: NDArray[np.float64]) -> None:
    """Add the trees' values, in the trees' order, to ``totals``, which is (rows, scores)."""
    trees, (rows, width), found = pointers(leaves), totals.shape, at(address(local(BLOCK)), np.uint8)
    for start in range(0, rows, BLOCK):
        block, total, first = address(bins) + start * bins.shape[1], ahead(totals, start * width), 0
        count = min(BLOCK, rows - start)
        for tree in range(len(leaves.sizes)):
            find_leaves(trees, first, trees.sizes[tree], block, address(found))
            values = ahead(trees.values, first * width)
            if width == 1:
                for i in range(count):
                    total[i] += values[found[i]]
            else:
                for i in range(count):
                    for k in range(width):
                        total[i * width + k] += values[found[i] * width + k]
            first += trees.sizes[tree]


@kernel
def link_splits(leaves: Leaves, links: NDArray[np.int32]) -> None:
    """For each split, what follows on each side: a split, or ``~leaf``. A tree's leaf 0 has its root."""
    trees, first, ahead_of = pointers(leaves), 0, local(MOST_LEAVES)
    for tree in range(len(leaves.sizes)):
        for leaf in range(trees.sizes[tree]):
            keep_rolled()
            ahead_of[leaf] = ~(first + leaf)
        for leaf in range(trees.sizes[tree] - 1, -1, -1):
            parent, link = trees.parent[first + leaf], ahead(links, 2 * (first + leaf))
            link[0], link[1] = ahead_of[parent], ahead_of[leaf]
            ahead_of[parent] = first + leaf
        first += trees.sizes[tree]


@kernel
def walk_trees(
    leaves: Leaves, links: NDArray[np.int32], bins: NDArray[np.uint8], totals: NDArray[np.float64]
) -> None:
    """As ``add_trees``, for a few rows of one block, each of which meets only the splits on its path."""
    trees, (rows, width), link = pointers(leaves), totals.shape, ahead(links, 0)
    splits = local(_ABREAST)
    for row in range(rows):
        own, total, first = ahead(bins, row), ahead(totals, row * width), 0
        for start in range(0, len(leaves.sizes), _ABREAST):
            count, moving = min(_ABREAST, len(leaves.sizes) - start), True
            for i in range(count):
                keep_rolled()
                splits[i] = link[2 * first]
                first += trees.sizes[start + i]
            while moving:
                moving = False
                for i in range(count):
                    keep_rolled()
                    split = max(splits[i], 0)
                    after = link[2 * split + (own[BLOCK * trees.feature[split]] > trees.cut[split])]
                    splits[i] = either(splits[i] < 0, splits[i], after)
                    moving |= splits[i] >= 0
            for i in range(count):
                for k in range(width):
                    keep_rolled()
                    total[k] += trees.values[~splits[i] * width + k]

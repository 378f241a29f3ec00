"""Sends rows down trees.

One descent is a chain of loads, each waiting for the last. So a few hundred pairs of a row and a tree
go down together, one level a round, and the processor overlaps their chains. Trees are always added up
in their order, so that a row's result does not depend on its batch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.kernels import lean_kernel
from voisin.trees.pointers import address, ahead, at, either, local
from voisin.trees.steps import step
from voisin.trees.structure import CATEGORICAL, FLAG_BITS, MISSING_LEFT, NODE_BYTES, PURE, Tree, read_fields

# What is taken from a leaf: its mean, its class shares, one vote for its class, or its number.
MEANS, SHARES, VOTES, LEAVES = range(4)

_PAIRS = 256
# The table has a line for each tree: the addresses of its nodes and of its pool.
_LINE_BYTES = 16
# A block of rows stays in the cache while every tree is walked.
_BLOCK_CELLS = 2**16
_FEWEST_ROWS, _MOST_ROWS = 64, 4096
# Fewer descents than this take less time than waking a thread.
_FEWEST_SHARED = 10_000


class Grove:
    """Trees, with the table of their addresses that the kernel reads."""

    def __init__(self, trees: Sequence[Tree], columns: int, n_classes: int) -> None:
        self.trees, self._columns, self._n_classes = tuple(trees), columns, n_classes
        # How many totals a row has.
        self.width = max(n_classes, 1)
        self._places = np.array([(_start(tree.nodes), _start(tree.pool)) for tree in self.trees], np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing to a copy.
        return Grove, (self.trees, self._columns, self._n_classes)

    def __len__(self) -> int:
        return len(self.trees)

    def add(
        self,
        X: NDArray[np.float64],
        taken: int,
        totals: NDArray[np.float64],
        trees: slice | None = None,
        counted: NDArray[np.bool_] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        """Add what each row takes from each tree to its row of ``totals``. All arrays are in C order.

        ``counted`` says, for each tree walked and each row, whether that tree counts for that row.
        """
        places = self._places if trees is None else self._places[trees]
        rows, columns = X.shape
        if columns != self._columns:
            raise ValueError(f"X has {columns} features, but the trees were grown on {self._columns}.")
        cells, flags = _start(X), 0 if counted is None else _start(counted)
        if rows * len(places) < _FEWEST_SHARED:
            _walk(places, cells, columns, flags, taken, totals, 0, rows)
            return
        with parallel.budget(n_jobs):
            threads = parallel.threads()
            most = min(max(_BLOCK_CELLS // columns, _FEWEST_ROWS), _MOST_ROWS)
            rounds = math.ceil(rows / (most * threads))
            spans = parallel.blocks(rows, math.ceil(rows / (rounds * threads)))
            parallel.run(lambda span: _walk(places, cells, columns, flags, taken, totals, *span), spans)

    def averages(self, X: NDArray[np.float64], taken: int, n_jobs: int | None = None) -> NDArray[np.float64]:
        totals = np.zeros((len(X), self.width))
        self.add(X, taken, totals, None, None, n_jobs)
        if len(self.trees) > 1:
            totals /= len(self.trees)
        return totals

    def leaves(self, X: NDArray[np.float64], n_jobs: int | None = None) -> NDArray[np.intp]:
        """The leaf of each row in each tree."""
        numbers = np.empty((len(X), len(self.trees)))
        self.add(X, LEAVES, numbers, n_jobs=n_jobs)
        return numbers.astype(np.intp)


def _start(array: NDArray[Any]) -> int:
    """Kernels take addresses, since a read-only array would be another type, and be compiled again."""
    return array.ctypes.data


class _Pairs(NamedTuple):
    # The addresses of each pair's node, of its row's cells and totals, and of its tree's line in the table.
    node: Any
    row: Any
    total: Any
    tree: Any
    # The pairs that have yet to reach a leaf.
    moving: Any


@lean_kernel
def _walk(
    places: NDArray[np.int64],
    cells: int,
    columns: int,
    flags: int,
    taken: int,
    totals: NDArray[np.float64],
    start: int,
    stop: int,
) -> None:
    pairs = _Pairs(local(_PAIRS), local(_PAIRS), local(_PAIRS), local(_PAIRS), local(_PAIRS))
    rows, width = totals.shape
    tree, row = 0, start
    while tree < len(places) and start < stop:
        count = 0
        while count < _PAIRS and tree < len(places):
            line = address(places) + _LINE_BYTES * tree
            pairs.node[count], pairs.tree[count], pairs.moving[count] = at(line, np.int64)[0], line, count
            pairs.row[count], pairs.total[count] = (
                cells + 8 * columns * row,
                address(totals) + 8 * width * row,
            )
            count += at(flags, np.uint8)[tree * rows + row] if flags else 1
            row += 1
            if row == stop:
                tree, row = tree + 1, start
        _descend(pairs, count)
        for pair in range(count):
            line, total = at(pairs.tree[pair], np.int64), at(pairs.total[pair], np.float64)
            if taken == LEAVES:
                total[(pairs.tree[pair] - address(places)) // _LINE_BYTES] = (
                    pairs.node[pair] - line[0]
                ) // NODE_BYTES
            else:
                _add_leaf(pairs.node[pair], at(line[1], np.float64), taken, total, width)


@step
def _descend(pairs: _Pairs, moving: int) -> None:
    while moving:
        still = 0
        for i in range(moving):
            pair = pairs.moving[i]
            node = pairs.node[pair]
            cut, test, child = read_fields(node)
            # A pair that has reached its leaf takes a step of nothing, and leaves the list.
            is_split = test >= 0
            test = either(is_split, test, 0)
            x = at(pairs.row[pair], np.float64)[test >> FLAG_BITS]
            right = x > cut
            if test & CATEGORICAL or x != x:
                pool = at(at(pairs.tree[pair], np.int64)[1], np.float64)
                listed = x == x and _is_listed(x, ahead(pool, int(cut)))
                right = listed == (test & MISSING_LEFT > 0)
            pairs.node[pair] = either(is_split, node + NODE_BYTES * (child + right), node)
            pairs.moving[still] = pair
            still += is_split
        moving = still


@step
def _is_listed(level: float, entry: Any) -> bool:
    place, span = 1, int(entry[0])
    while span > 1:
        half = span >> 1
        place = either(entry[place + half] <= level, place + half, place)
        span -= half
    return entry[place] == level


@step
def _add_leaf(node: int, pool: Any, taken: int, total: Any, width: int) -> None:
    value, _, entry = read_fields(node)
    if taken == MEANS:
        total[0] += value
    elif taken == VOTES or entry == PURE:
        total[int(value)] += 1.0
    else:
        for label in range(width):
            total[label] += pool[entry + label]

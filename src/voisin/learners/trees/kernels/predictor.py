"""A fitted tree's array of nodes, and the predictor that sends rows down it.

A node has sixteen bytes for prediction, and eight more for its mass.

        A split                                     A leaf
cut     the threshold, or its entry in the pool     the mean target, or the heaviest class
test    the column, then three flags                minus its number of rows
child   how far on its left child is                its entry in the pool, or PURE
mass    the fall in weight times impurity           its weight

In the pool, an impure leaf has its class shares or its variance. A leaf that holds few of many classes
lists them instead: minus their count, and then each class and its share. A categorical split has a count and
then that many ascending levels: those that do not go the way of missing values.
Children come after their parent, and the right one just after the left. Model files hold this layout.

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
from voisin.jit.byte_order import native
from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import (
    bit_length,
    bits,
    count_bits,
    filled,
    from_bits,
    keep_rolled,
    lane_numbers,
    to_int64,
    where,
)
from voisin.jit.load_store import (
    CACHE_LINE,
    OCTET,
    address,
    ahead,
    at,
    gather_records,
    load,
    local,
    prefetch,
    start_of,
    store,
    store_chosen,
)

NODE = np.dtype([("cut", np.float64), ("test", np.int32), ("child", np.int32)])
NODE_BYTES = NODE.itemsize
MISSING_LEFT, CATEGORICAL, MISSING_SEEN = 1, 2, 4
FLAG_BITS = 3
PURE = -1
# A leaf lists its classes if the tree has at least this many for each. Below that, little is saved.
LISTED_ONE_IN = 8

# What a row takes from a leaf: its mean, its class shares, one vote for its class, or its number.
MEANS, SHARES, VOTES, LEAVES = range(4)

# The pairs that go down together: far more than the loads that a processor overlaps, and few enough for
# their arrays to stay in the first-level cache. Each array has room for a vector past the last pair.
_PAIRS = 256
_ROOM = _PAIRS + OCTET
# The pairs that have arrived are taken out after this many rounds, since that pass goes one pair at a time.
_STEPS = 3
# The table has a line for each tree: the addresses of its nodes and of its pool, and its size.
_LINE_BYTES = 3 * 8
# A block of rows stays in the cache while every tree is walked. Large trees take larger blocks, since
# each block must fetch them again.
_BLOCK_CELLS, _CELLS_A_NODE, _FEWEST_ROWS = 2**16, 8, 64
# With a row for every few nodes, most of a tree will be visited, and it comes from memory faster in order.
_NODES_A_ROW = 8
# Fewer descents than this take less time than waking a thread.
_FEWEST_SHARED = 10_000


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
    def parents(self) -> NDArray[np.int64]:
        """-1 for the root."""
        parents, splits = np.full(len(self.nodes), -1), np.flatnonzero(self.is_split)
        left = splits + self.nodes["child"][splits]
        parents[left] = parents[left + 1] = splits
        return parents

    @property
    def depths(self) -> NDArray[np.int64]:
        # Each round doubles the distance that ``above`` reaches.
        depths, above = np.minimum(np.arange(len(self.nodes)), 1), np.maximum(self.parents, 0)
        while above.any():
            depths, above = depths + depths[above], above[above]
        return depths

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


class TreePredictor:
    """Trees, with the table of their addresses that the kernel reads. ``hard`` gives each tree one vote."""

    def __init__(self, trees: Sequence[Tree], columns: int, n_classes: int, hard: bool = False) -> None:
        self.trees, self._columns, self._n_classes = native(tuple(trees)), columns, n_classes
        self.output = VOTES if hard else SHARES if n_classes else MEANS
        # How many totals a row has.
        self.width = max(n_classes, 1)
        self._block_cells = max(_BLOCK_CELLS, len(self.trees[0].nodes) * _CELLS_A_NODE)
        self._places = np.array(
            [(start_of(tree.nodes), start_of(tree.pool), len(tree.nodes)) for tree in self.trees], np.int64
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing to a copy.
        return TreePredictor, (self.trees, self._columns, self._n_classes, self.output == VOTES)

    def __len__(self) -> int:
        return len(self.trees)

    def add(
        self,
        X: NDArray[np.float64],
        totals: NDArray[np.float64],
        trees: slice | None = None,
        counted: NDArray[np.bool_] | None = None,
        n_jobs: int | None = None,
        output: int | None = None,
    ) -> None:
        """Add what each row takes from each tree to its row of ``totals``.

        ``counted`` says, for each tree walked and each row, whether that tree counts for that row.
        """
        output = self.output if output is None else output
        places = self._places if trees is None else self._places[trees]
        rows, columns = X.shape
        if columns != self._columns:
            raise ValueError(f"X has {columns} features, but the trees were grown on {self._columns}.")
        flags = 0 if counted is None else start_of(counted := np.ascontiguousarray(counted, bool))

        def walk(span: tuple[int, int]) -> None:
            cells = np.ascontiguousarray(X[span[0] : span[1]], np.float64)
            _walk(places, start_of(cells), columns, flags, output, totals, *span)

        if rows * len(places) < _FEWEST_SHARED:
            walk((0, rows))
            return
        with parallel.budget(n_jobs):
            threads, most = parallel.threads(), max(self._block_cells // columns, _FEWEST_ROWS)
            rounds = math.ceil(rows / (most * threads))
            parallel.run(walk, parallel.blocks(rows, math.ceil(rows / (rounds * threads))))

    def averages(self, X: NDArray[np.float64], n_jobs: int | None = None) -> NDArray[np.float64]:
        totals = np.zeros((len(X), self.width))
        self.add(X, totals, None, None, n_jobs)
        if len(self.trees) > 1:
            totals /= len(self.trees)
        return totals

    def leaves(self, X: NDArray[np.float64], n_jobs: int | None = None) -> NDArray[np.intp]:
        """The leaf of each row in each tree."""
        numbers = np.empty((len(X), len(self.trees)))
        self.add(X, numbers, n_jobs=n_jobs, output=LEAVES)
        return numbers.astype(np.intp)


@step
def write_node(nodes: Any, number: int, cut: float, test: int, child: int) -> None:
    node = address(nodes) + NODE_BYTES * number
    at(node, np.float64)[0], at(node, np.int32)[2], at(node, np.int32)[3] = cut, test, child


@step
def read_fields(node: int) -> tuple[float, int, int]:
    """The cut, test and child of the node at an address."""
    return at(node, np.float64)[0], at(node, np.int32)[2], at(node, np.int32)[3]


class _Pairs(NamedTuple):
    # By pair: the addresses of its row's totals, of its tree's line in the table, and of its leaf.
    total: Any
    tree: Any
    leaf: Any
    # By pair still on its way: its number, and the addresses of its node, its row and the cell being tested.
    number: Any
    node: Any
    row: Any
    cell: Any


class _Searches(NamedTuple):
    # By pair at a categorical split: its place among those on their way, its level, and the address and
    # length of the part of the split's list that may hold that level.
    pair: Any
    level: Any
    first: Any
    span: Any


@kernel
def _walk(
    places: NDArray[np.int64],
    cells: int,
    columns: int,
    flags: int,
    output: int,
    totals: NDArray[np.float64],
    start: int,
    stop: int,
) -> None:
    pairs = _Pairs(
        local(_ROOM), local(_ROOM), local(_ROOM), local(_ROOM), local(_ROOM), local(_ROOM), local(_ROOM)
    )
    rows, width = totals.shape
    tree, row = 0, start
    while tree < len(places) and start < stop:
        count = 0
        while count < _PAIRS and tree < len(places):
            line, last = address(places) + _LINE_BYTES * tree, min(stop, row + _PAIRS - count)
            root, n_nodes = at(line, np.int64)[0], at(line, np.int64)[2]
            if row == start and n_nodes < _NODES_A_ROW * (stop - start):
                for byte in range(0, NODE_BYTES * n_nodes, CACHE_LINE):
                    prefetch(at(root, np.uint8), byte, 2)
            for r in range(row, last):
                keep_rolled()
                pairs.total[count], pairs.tree[count] = address(totals) + 8 * width * r, line
                pairs.number[count], pairs.node[count] = count, root
                pairs.row[count] = cells + 8 * columns * (r - start)
                count += at(flags, np.uint8)[tree * rows + r] if flags else 1
            tree, row = (tree + 1, start) if last == stop else (tree, last)
        _descend(pairs, count)
        for pair in range(count):
            line, total = at(pairs.tree[pair], np.int64), at(pairs.total[pair], np.float64)
            if output == LEAVES:
                number = (pairs.tree[pair] - address(places)) // _LINE_BYTES
                total[number] = (pairs.leaf[pair] - line[0]) // NODE_BYTES
            else:
                _add_leaf(pairs.leaf[pair], at(line[1], np.float64), output, total, width)


@step
def _descend(pairs: _Pairs, moving: int) -> None:
    searches = _Searches(local(_ROOM), local(_ROOM), local(_ROOM), local(_ROOM))
    while moving:
        # Copies of the first pair fill the last vector.
        store(pairs.node, moving, filled(OCTET, pairs.node[0]))
        store(pairs.row, moving, filled(OCTET, pairs.row[0]))
        for _ in range(_STEPS):
            searching = 0
            for i in range(0, moving, OCTET):
                keep_rolled()
                categorical = bits(_step_down(pairs, i) & (lane_numbers(OCTET) < moving - i))
                if categorical:
                    store_chosen(searches.pair, searching, to_int64(lane_numbers(OCTET)) + i, categorical)
                    searching += count_bits(categorical)
            if searching:
                _step_by_level(pairs, searches, searching)
        still = 0
        for i in range(moving):
            keep_rolled()
            number, node, row = pairs.number[i], pairs.node[i], pairs.row[i]
            pairs.leaf[number] = node
            pairs.number[still], pairs.node[still], pairs.row[still] = number, node, row
            still += read_fields(node)[1] >= 0
        moving = still


@step
def _step_down(pairs: _Pairs, i: int) -> Any:
    """Move eight pairs to their next nodes, and return a mask of those that stay at a categorical split."""
    cuts, words = gather_records(ahead(pairs.node, i), 2)
    tests, children = (words << 32) >> 32, words >> 32
    is_split = tests >= 0
    tests = where(is_split, tests, 0)
    store(pairs.cell, i, load(pairs.row, i, OCTET) + ((tests >> FLAG_BITS) << 3))
    x = from_bits(gather_records(ahead(pairs.cell, i), 1)[0])
    right = where(x == x, x > from_bits(cuts), tests & MISSING_LEFT == 0)
    categorical = tests & CATEGORICAL > 0
    jumps = where(is_split ^ categorical, where(right, children + 1, children), 0)
    store(pairs.node, i, load(pairs.node, i, OCTET) + jumps * NODE_BYTES)
    return categorical


@step
def _step_by_level(pairs: _Pairs, searches: _Searches, count: int) -> None:
    """Move on the pairs at categorical splits. Their binary searches also go together, one step a round."""
    longest = 0
    for k in range(count):
        keep_rolled()
        i = searches.pair[k]
        pool = at(pairs.tree[pairs.number[i]], np.int64)[1]
        entry = pool + 8 * int(read_fields(pairs.node[i])[0])
        searches.level[k], searches.first[k] = at(pairs.cell[i], np.int64)[0], entry + 8
        searches.span[k] = int(at(entry, np.float64)[0])
        longest = max(longest, searches.span[k])
    store(searches.first, count, filled(OCTET, searches.first[0]))
    store(searches.span, count, filled(OCTET, 1))
    for _ in range(bit_length(longest - 1)):
        for k in range(0, count, OCTET):
            keep_rolled()
            first, half = load(searches.first, k, OCTET), load(searches.span, k, OCTET) >> 1
            store(pairs.cell, k, first + (half << 3))
            middle = from_bits(gather_records(ahead(pairs.cell, k), 1)[0])
            reached = middle <= from_bits(load(searches.level, k, OCTET))
            store(searches.first, k, where(reached, first + (half << 3), first))
            store(searches.span, k, load(searches.span, k, OCTET) - half)
    for k in range(count):
        keep_rolled()
        i, listed = searches.pair[k], at(searches.first[k], np.float64)[0] == from_bits(searches.level[k])
        _, test, child = read_fields(pairs.node[i])
        pairs.node[i] += NODE_BYTES * (child + (listed == (test & MISSING_LEFT > 0)))


@step
def _add_leaf(node: int, pool: Any, output: int, total: Any, width: int) -> None:
    value, _, entry = read_fields(node)
    if output == MEANS:
        total[0] += value
    elif output == VOTES or entry == PURE:
        total[int(value)] += 1.0
    elif pool[entry] < 0:
        for place in range(entry + 1, entry + 1 - 2 * int(pool[entry]), 2):
            keep_rolled()
            total[int(pool[place])] += pool[place + 1]
    else:
        for label in range(width):
            total[label] += pool[entry + label]

"""Grows one tree, depth first, and prunes it: to a depth, to a number of leaves, or by cost-complexity.

The larger child keeps its parent's place, and the smaller one is copied above it and grown first. The current
node is thus always on top: a vector may spill over its end, and the stack holds under twice the rows.

For pruning, the grower notes the leaf that each split replaced. A pruned tree's figures therefore do not
depend on how far it was first grown, and one grown tree gives the same bits as separate fits.
"""

from __future__ import annotations

import functools
import heapq
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.byte_order import native
from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import (
    bits,
    count_bits,
    either,
    filled,
    float_bits,
    from_bits,
    highest,
    keep_rolled,
    lane_numbers,
    lowest,
    maximum,
    minimum,
    to_int64,
    where,
)
from voisin.jit.load_store import OCTET, address, ahead, load, pointers, signed, store_chosen
from voisin.jit.random_bits import scramble
from voisin.learners.trees.kernels.criteria import Node, StackRecord, read_node
from voisin.learners.trees.kernels.predictor import (
    CATEGORICAL,
    FLAG_BITS,
    LISTED_ONE_IN,
    MISSING_LEFT,
    MISSING_SEEN,
    NODE,
    NODE_BYTES,
    PURE,
    Tree,
    read_fields,
    write_node,
)
from voisin.learners.trees.kernels.ranks import RankedMatrix, Ranks, Rows, cell_address, cell_value
from voisin.learners.trees.kernels.splitter import SplitInfo, best_split, no_split, read_keys, sort_levels
from voisin.learners.trees.kernels.workspace import (
    GAP_FIELDS,
    KEY_LANES,
    PLANE,
    RIVALS,
    SQUARED_ERROR,
    TASK_FIELDS,
    Rules,
    Workspace,
    allocate,
)

# So that a penalty read from the pruning path prunes its branch, whatever the rounding.
PENALTY_SLACK = 1 + 1e-9
# A first guess at the pool: a fixed part, and a share for each class and row, up to a limit. A tree that
# outgrows it is grown again, so the pool is then made much larger.
_FIRST_POOL, _POOL_A_ROW, _POOL_GROWTH = 2**13, 16, 8
_FROM_FIRST_COLUMN = np.zeros(1, np.int64)
# A row's number rides in the low half of an int64, under the key by which it is ordered.
_LOW_HALF = 2**32 - 1


class Limits(NamedTuple):
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    cp: float = 0.0


class Grower:
    """Grows any number of trees on the same rows, which it ranks once. Each thread has its own workspace."""

    def __init__(self, rows: Rows, rules: Rules, categorical: NDArray[np.bool_]) -> None:
        # A cluster's worker may be sent rows in another byte order.
        rows = native(rows)
        self.rows, self._rules, self._categorical = rows, rules, categorical
        self.ranked = RankedMatrix(rows.X, categorical)
        self._n_levels = max(self.ranked.ranks.missing[categorical].tolist(), default=0) + 1
        self._y = (
            np.multiply(rows.y, PLANE, dtype=np.int64) if rows.n_classes else rows.y.copy().view(np.int64)
        )
        self._threads = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another machine ranks the rows again, and has its own threads.
        return Grower, (self.rows, self._rules, self._categorical)

    @property
    def weights(self) -> NDArray[np.float64]:
        """The weight of each row in this thread's next tree, for the caller to fill."""
        weights: NDArray[np.float64] = self._work().weight
        return weights

    def use_row_weights(self) -> Rules:
        """Give this thread's next tree every row, and return its rules."""
        weights = self.rows.weights
        self.weights[:] = 1.0 if weights is None else weights
        return self.rules(len(self._y) if weights is None else float(weights.sum()))

    def rules(self, total_weight: float) -> Rules:
        rules = self._rules
        if not (rules.min_leaf_weight or rules.min_gain):
            return rules
        return rules._replace(
            min_leaf_weight=rules.min_leaf_weight * total_weight, min_gain=rules.min_gain * total_weight
        )

    def grow(self, rules: Rules, seed: int, limits: Limits) -> Tree:
        if any(limits):
            return self.grow_prunable(rules, seed).cut(limits)
        return self._run(rules, seed)[0].copy()

    def grow_prunable(self, rules: Rules, seed: int) -> Prunable:
        """It lies in this thread's memory, until the next tree is grown."""
        tree, loss = self._run(rules._replace(prunable=True), seed)
        work = self._work()
        leaves = Tree(work.replaced.view(NODE), work.replaced_mass, tree.pool)
        return Prunable(tree, leaves, loss, max(rules.n_classes, 1), rules.target_unit)

    def rivals(self, rules: Rules) -> list[Tree]:
        """The best split of the root on each of the best columns, as trees, from best to worst."""
        columns = np.arange(rules.n_columns)
        stump = functools.partial(rules._replace, shuffle=False, max_depth=1, min_gain=0.0)
        if rules.n_columns > RIVALS:
            gains = self._work().surveyed_gain
            gains[:] = -np.inf
            self._run(stump(tried_columns=rules.n_columns, surveying=True), 0)
            columns = np.sort(np.argsort(-gains, kind="stable")[:RIVALS])
        nodes, mass, pool = self._run(stump(n_columns=1), 0, columns)[0].copy()
        roots = [node for node, test in enumerate(nodes["test"].tolist()) if test >= 0]
        # Rounded, so that tied columns stay in order.
        roots.sort(key=lambda root: -float(f"{mass.item(root):.9e}"))
        return [Tree(nodes[root : root + 3], mass[root : root + 3], pool) for root in roots]

    def _run(self, rules: Rules, seed: int, firsts: Any = _FROM_FIRST_COLUMN) -> tuple[Tree, float]:
        while True:
            work = self._work()
            n_nodes, pooled, loss = _grow(work, rules, self.ranked.ranks, seed, firsts)
            if n_nodes:
                nodes = work.nodes[: 2 * n_nodes].view(NODE)
                return Tree(nodes, work.mass[:n_nodes], work.pool[:pooled]), loss
            self._threads.work = work._replace(pool=np.empty(_POOL_GROWTH * len(work.pool)))

    def _work(self) -> Workspace:
        if not hasattr(self._threads, "work"):
            pool_size = _FIRST_POOL + len(self._y) * min(max(self._rules.n_classes, 2), _POOL_A_ROW)
            self._threads.work = allocate(self._y, self._rules, self._n_levels, pool_size)
        work: Workspace = self._threads.work
        return work


@kernel
def _grow(
    work_arrays: Workspace, rules: Rules, rank_arrays: Ranks, seed: int, firsts: NDArray[np.int64]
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
        _push(work, 0, _root(work, rules, len(work_arrays.y), n_nodes, first_column, scramble(seed)))
        n_nodes, height = n_nodes + 1, 0
        while height >= 0:
            if pooled > room:
                return 0, 0, loss
            task = _pop(work, height)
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
            gap = ahead(work.gaps, GAP_FIELDS * n_splits)
            cut, n_left, pooled = _write_split(work, ranks, number, node, split, n_nodes, pooled, gap)
            _push_children(work, rules, node, cut, n_left, n_nodes, task, height)
            work.mass[number] = either(excess > node.tolerance, excess * node.worth, 0.0)
            n_nodes, n_splits, height = n_nodes + 2, n_splits + 1, height + 1
    _place_thresholds(work, ranks, n_splits)
    return n_nodes, pooled, loss


@step
def _root(
    work: Workspace, rules: Rules, n_rows: int, number: int, first_column: int, seed: int
) -> StackRecord:
    """Forget the previous tree, and put the rows of this one on the stack."""
    for place in range(rules.n_columns):
        work.columns[place], work.constant_in[first_column + place] = first_column + place, 0
    first, second = _carried(work, rules)
    count = 0
    for row in range(n_rows):
        keep_rolled()
        work.rows[count], first[count], second[count] = row, work.y[row], float_bits(work.weight[row])
        count += work.weight[row] > 0
    for i in range(count if rules.n_classes else 0):
        keep_rolled()
        work.tally[first[i]] = 1
    classes = 0
    for offset in range(0, rules.n_classes * PLANE, PLANE):
        keep_rolled()
        work.offsets[classes], work.totals[classes] = offset, 0
        classes += work.tally[offset]
        work.tally[offset] = 0
    return StackRecord(number, 0, count, 0, classes, 0.0, seed)


@step
def _may_split(rules: Rules, node: Node, depth: int) -> bool:
    large = node.size >= rules.min_split_rows and node.units >= 2 * node.least_units
    return node.classes > 1 and depth < rules.max_depth and large


@step
def _write_leaf(
    work: Workspace, rules: Rules, node: Node, nodes: Any, mass: Any, number: int, pooled: int
) -> int:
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
            work.pool[pooled + 1 + 2 * plane] = node.offsets[plane] // PLANE
            work.pool[pooled + 2 + 2 * plane] = node.totals[plane] / node.units
        return pooled + 1 + 2 * node.classes
    for label in range(rules.n_classes):
        work.pool[pooled + label] = 0.0
    for plane in range(node.classes):
        keep_rolled()
        work.pool[pooled + node.offsets[plane] // PLANE] = node.totals[plane] / node.units
    return pooled + rules.n_classes


@step
def _push(work: Workspace, height: int, task: StackRecord) -> None:
    record = ahead(work.tasks, TASK_FIELDS * height)
    record[0], record[1], record[2], record[3] = task.number, task.start, task.size, task.depth
    record[4], record[5], record[6] = task.classes, float_bits(task.scale), task.seed


@step
def _pop(work: Workspace, height: int) -> StackRecord:
    record = ahead(work.tasks, TASK_FIELDS * height)
    return StackRecord(record[0], record[1], record[2], record[3], record[4], from_bits(record[5]), record[6])


@step
def _carried(work: Workspace, rules: Rules) -> tuple[Any, Any]:
    """What goes with a row from a node to its child, beside its number."""
    if rules.criterion == SQUARED_ERROR:
        return work.target_bits, work.weight_bits
    return work.plane, work.amount


@step
def _write_split(
    work: Workspace,
    ranks: Ranks,
    number: int,
    node: Node,
    split: SplitInfo,
    child: int,
    pooled: int,
    gap: Any,
) -> tuple[int, int, int]:
    """Write the node. Return the highest ``best_key`` on the left, the rows there, and the pool's size."""
    column, key, entry = split.column, split.cut.key, pooled
    categorical = ranks.categorical[column]
    # Where the node has no missing value to learn from, one will follow the greater weight.
    missing_left = 2 * split.cut.left_units > node.units
    if split.missing_seen:
        missing_left = not work.goes_right[ranks.missing[column]] if categorical else split.missing_first
    if categorical:
        key, pooled = 0, _pool_levels(work, ranks, node, column, missing_left, entry)
    n_left, below, above = _measure_sides(work.best_key, ahead(work.rows, node.start), node.size, key)
    gap[0] = -1 if categorical else number
    gap[1], gap[2] = cell_address(ranks, below, column), cell_address(ranks, above, column)
    flags = CATEGORICAL * categorical + MISSING_LEFT * missing_left + MISSING_SEEN * split.missing_seen
    write_node(work.nodes, number, float(entry), (column << FLAG_BITS) + flags, child - number)
    return key, n_left, pooled


@step
def _push_children(
    work: Workspace,
    rules: Rules,
    node: Node,
    cut: int,
    n_left: int,
    child: int,
    parent: StackRecord,
    height: int,
) -> None:
    """``child`` is the number of the left one, and ``height`` that of their parent on the stack."""
    left_moves = 2 * n_left <= node.size
    moved = either(left_moves, n_left, node.size - n_left)
    top = node.start + ((node.size + KEY_LANES - 1) & -KEY_LANES)
    _move_rows(work, rules, node, cut, left_moves, top)
    staying_classes, moving_classes = _share_classes(work, rules, node, left_moves)
    # The parent's own draws count up from its seed.
    staying_seed, moving_seed = scramble(parent.seed - 1 - left_moves), scramble(parent.seed - 2 + left_moves)
    depth, kept = parent.depth + 1, node.size - moved
    stays = StackRecord(
        child + left_moves, node.start, kept, depth, staying_classes, node.scale, staying_seed
    )
    moves = StackRecord(child + 1 - left_moves, top, moved, depth, moving_classes, node.scale, moving_seed)
    _push(work, height, stays)
    _push(work, height + 1, moves)


@step
def _pool_levels(
    work: Workspace, ranks: Ranks, node: Node, column: int, missing_left: bool, pooled: int
) -> int:
    """List the levels that do not go with missing values, and take each row's side as its key."""
    read_keys(work, ranks, column, node)
    listed = 0
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        level = work.key[i]
        side = work.best_key[i - node.start] = work.goes_right[level]
        # A row of the level goes with it, to give its value.
        work.levels[listed] = (signed(level) << 32) + work.rows[i]
        listed += (side == missing_left) & (work.level_weight[level] == 0)
        work.level_weight[level] = side == missing_left
    ordered, work.pool[pooled] = sort_levels(work.levels, work.spare_levels, listed), listed
    for j in range(listed):
        keep_rolled()
        work.level_weight[ordered[j] >> 32] = 0
        work.pool[pooled + 1 + j] = cell_value(ranks, cell_address(ranks, ordered[j] & _LOW_HALF, column))
    return pooled + listed + 1


@step
def _measure_sides(keys: Any, rows: Any, count: int, cut: int) -> tuple[int, int, int]:
    """How many keys go left, a row with the highest of them, and a row with the lowest of the others."""
    n_left, below, above = 0, filled(OCTET, -(2**62)), filled(OCTET, 2**63 - 1)
    for i in range(0, count, OCTET):
        keep_rolled()
        inside, block = lane_numbers(OCTET) < count - i, load(keys, i, OCTET)
        left, tagged = inside & (block <= cut), (to_int64(block) << 32) + to_int64(load(rows, i, OCTET))
        n_left += count_bits(bits(left))
        below = where(left, maximum(tagged, below), below)
        above = where(inside ^ left, minimum(tagged, above), above)
    return n_left, highest(below) & _LOW_HALF, lowest(above) & _LOW_HALF


@step
def _move_rows(work: Workspace, rules: Rules, node: Node, cut: int, left_moves: bool, top: int) -> None:
    """Copy one side's rows to ``top``, and close up the others."""
    first, second = _carried(work, rules)
    kept = node.start
    for i in range(node.start, node.start + node.size, OCTET):
        keep_rolled()
        inside = lane_numbers(OCTET) < node.start + node.size - i
        moves = inside & ((load(work.best_key, i - node.start, OCTET) > cut) ^ left_moves)
        moving, staying = bits(moves), bits(inside ^ moves)
        rows, firsts, seconds = load(work.rows, i, OCTET), load(first, i, OCTET), load(second, i, OCTET)
        for end, mask in ((kept, staying), (top, moving)):
            store_chosen(work.rows, end, rows, mask)
            store_chosen(first, end, firsts, mask)
            store_chosen(second, end, seconds, mask)
        top += count_bits(moving)
        kept += OCTET - count_bits(moving)


@step
def _share_classes(work: Workspace, rules: Rules, node: Node, left_moves: bool) -> tuple[int, int]:
    """List the classes of the child that stays, in its parent's place, and above it those of the other."""
    staying, moving = 0, rules.most_planes
    for plane in range(node.classes if rules.n_classes else 0):
        keep_rolled()
        offset, total, left = node.offsets[plane], node.totals[plane], work.best_left[plane]
        moved = either(left_moves, left, total - left)
        node.offsets[staying], node.totals[staying] = offset, total - moved
        node.offsets[moving], node.totals[moving] = offset, moved
        staying += moved < total
        moving += moved > 0
    return staying, moving - rules.most_planes


@step
def _place_thresholds(work: Workspace, ranks: Ranks, n_splits: int) -> None:
    """Put each threshold in the middle of its gap. Values are out of the cache: fetch them together."""
    for split in range(n_splits):
        keep_rolled()
        gap = ahead(work.gaps, GAP_FIELDS * split)
        if gap[0] >= 0:
            below, above = cell_value(ranks, gap[1]), cell_value(ranks, gap[2])
            middle = below / 2 + above / 2
            # Between neighbouring floats, the middle rounds to one. Before missing values, there is none.
            cut = middle if below <= middle < above else below
            work.nodes[2 * gap[0]] = cut if above == above else np.inf


class Prunable(NamedTuple):
    """A grown tree, with what it takes to cut it back without its rows."""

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
        # Each new node copies at most one entry of the pool, and no two copy the same.
        pruned = np.empty(size, NODE), np.empty(size), np.empty(len(tree.pool))
        arrays = _Cutting._make([left, tree.mass.copy(), np.full(size, -1), *tree, *self.leaves[:2], *pruned])
        n_nodes, pooled = _cut(arrays, float(penalty * PENALTY_SLACK), self.width)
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

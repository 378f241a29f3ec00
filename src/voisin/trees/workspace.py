"""What the grower is told, and the memory that it works in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from voisin.trees.lanes import WIDTH

GINI, ENTROPY, SQUARED_ERROR = range(3)

# Rows are tallied in at most this many slots, in one plane for each class.
SLOTS = 2048
# The distance between planes. It leaves room for a last, partly used vector, and is no power of two,
# which would put every plane in the same cache sets.
PLANE = SLOTS + 3 * WIDTH
# A coarse tally has this many slots at least and at most.
FEWEST_BINS, MOST_BINS = 64, 1024


class Rules(NamedTuple):
    """The size limits are those of scikit-learn, in rows and in absolute weight."""

    criterion: int
    # 0 for a numeric target.
    n_classes: int
    n_columns: int
    # How many columns a node tries, and whether it draws them or takes them in order.
    tried_columns: int
    shuffle: bool
    max_depth: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    # The most that one node can add to the tree's pool.
    most_pooled: int = 0
    # Split nothing, but note the best gain of each column at the root.
    surveying: bool = False


class Work(NamedTuple):
    """One thread's memory. Most of it is sized for the worst case, and never touched."""

    # By training row: its class number or its target, and its weight in this tree.
    y: Any
    weight: Any
    # The rows of the tree. Those of a node are side by side.
    rows: Any
    spare_rows: Any
    # For each node still to grow: its number, start, stop and depth.
    pending: Any
    # By column: the order of the draw, and the stop of the last node in which it was constant, and its gain.
    columns: Any
    constant_until: Any
    surveyed_gain: Any
    # By row of the node, and then of each nested window: the rank in the column being tried, where the
    # plane of its class starts, what it adds to that plane, and its weight in units.
    key: Any
    plane: Any
    amount: Any
    units: Any
    # The same for the node alone: the slot that stands for its key, its target and its weight.
    slot: Any
    node_y: Any
    node_weight: Any
    # The plane of each class, or -1 between nodes; the class and the total of each plane.
    plane_of: Any
    class_of: Any
    total: Any
    # By plane and slot: the sum in the slot, which is zero between uses, and the sum up to it.
    tally: Any
    left: Any
    # By slot, for the cut after it: its score, each side's part of that, and the weight on its left.
    score: Any
    left_score: Any
    right_score: Any
    left_weight: Any
    # The ranges of keys that remain to search.
    windows: Any
    # By rank of a categorical column: the levels in the node, and each one's sums, position and side.
    levels: Any
    level_amount: Any
    level_weight: Any
    position: Any
    goes_right: Any
    # The tree, as in structure.py.
    nodes: Any
    mass: Any
    pool: Any


def allocate(y: Any, rules: Rules, n_levels: int, pool_size: int) -> Work:
    """Memory for trees on the targets ``y``, whose categorical columns have under ``n_levels`` levels."""
    n = len(y)
    planes = max(rules.n_classes, 2) + 2
    # A window spans under a quarter of its parent's keys, and under a 63rd if that has many rows.
    nesting = n.bit_length() // 2 + 2
    nested = min(nesting * n, (n.bit_length() // 5 + 2) * n + nesting * 8 * MOST_BINS) + 8 * WIDTH
    # A vector that straddles two cache lines is slower, so these come from one aligned array.
    aligned = np.zeros((2 * planes + 4) * PLANE + WIDTH, np.int64)
    aligned = aligned[-aligned.ctypes.data % 64 // 8 :]
    by_slot = aligned[: 4 * PLANE].view(np.float64).reshape(4, PLANE)
    return Work(
        y=y,
        weight=np.empty(n),
        rows=np.empty(n + 1, np.int32),
        spare_rows=np.empty(n, np.int32),
        pending=np.empty(4 * (n + 1), np.int32),
        columns=np.empty(rules.n_columns, np.int32),
        constant_until=np.empty(rules.n_columns, np.int32),
        surveyed_gain=np.zeros(rules.n_columns),
        key=np.empty(nested, np.int32),
        plane=np.empty(nested, np.int32),
        amount=np.empty(nested, np.int64),
        units=np.empty(nested, np.int64),
        slot=np.empty(n + 8 * WIDTH, np.int32),
        node_y=np.empty(n),
        node_weight=np.empty(n),
        plane_of=np.full(planes, -1, np.int32),
        class_of=np.zeros(planes, np.int32),
        total=np.empty(planes, np.int64),
        tally=aligned[4 * PLANE :],
        left=aligned[(4 + planes) * PLANE :],
        score=by_slot[0],
        left_score=by_slot[1],
        right_score=by_slot[2],
        left_weight=by_slot[3],
        windows=np.empty(nesting * (MOST_BINS // WIDTH + 1) * (planes + 4), np.int64),
        levels=np.empty(n_levels, np.int32),
        level_amount=np.empty(n_levels),
        level_weight=np.zeros(n_levels),
        position=np.empty(n_levels, np.int32),
        goes_right=np.empty(n_levels, np.int32),
        nodes=np.empty(4 * n),
        mass=np.empty(2 * n),
        pool=np.empty(pool_size),
    )

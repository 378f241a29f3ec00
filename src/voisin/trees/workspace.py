"""What the grower is told, and the memory that it works in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from voisin.simd.memory import aligned
from voisin.trees.octets import (
    WIDTH,
)

GINI, ENTROPY, SQUARED_ERROR = range(3)

# Rows are tallied in at most this many slots, in one plane for each class.
SLOTS = 2048
# The distance between planes. It leaves room for a last, partly used vector, and is no power of two,
# which would put every plane in the same cache sets.
PLANE = SLOTS + 3 * WIDTH
# A coarse tally has this many slots at least and at most.
FEWEST_BINS, MOST_BINS = 64, 1024
# A node's rows start at a multiple of this.
BLOCK = 2 * WIDTH
# The length of a waiting node's record.
TASK = 6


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
    # The planes of the tally. The last one counts rows.
    most_planes: int
    # The most that one node can add to the tree's pool.
    most_pooled: int = 0
    # Split nothing, but note the best gain of each column at the root.
    surveying: bool = False


class Work(NamedTuple):
    """One thread's memory. Most of it is sized for the worst case, and never touched."""

    # By training row: where the plane of its class starts, or the bits of its target; its current weight.
    y: Any
    weight: Any
    # The rows of the nodes that wait, as a stack with the current node on top, and its windows above that.
    # By row: its number, where its plane starts, what it adds to that plane, and its key in the column tried.
    rows: Any
    plane: Any
    amount: Any
    key: Any
    # The same for a numeric target: the bits of the target and of the weight, and the weight in units.
    target_bits: Any
    weight_bits: Any
    units: Any
    # By row of the current node alone: the slot that stands for its key, and its key in the best split.
    slot: Any
    best_key: Any
    # For each node that waits: its task, and for each of its planes, where that starts and its total.
    tasks: Any
    homes: Any
    totals: Any
    # By plane of the current node: the sum on the left of the best split.
    best_left: Any
    # By depth, the stamp of the node on the way to the current one.
    path: Any
    # By column: the order of the draw, the stamp of the last node in which it was constant, and its gain.
    columns: Any
    constant_in: Any
    surveyed_gain: Any
    # By plane and slot: the sum in the slot, which is zero between uses, and the sum up to it.
    # In ``left``, the planes of the current node follow one another.
    tally: Any
    left: Any
    # For eight rows: their cells of the tally, and what each adds to a count.
    cells: Any
    ones: Any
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
    # For each split: its node, or -1 if it is categorical, and where the values on each side of its cut are.
    gaps: Any
    # The tree, as in structure.py.
    nodes: Any
    mass: Any
    pool: Any


def allocate(y: Any, rules: Rules, n_levels: int, pool_size: int) -> Work:
    """Memory for trees on the targets ``y``, whose categorical columns have under ``n_levels`` levels."""
    n, planes = len(y), rules.most_planes
    # The child that goes on top of its parent is the smaller, so each has at most half the rows of the last.
    height = n.bit_length() + 1
    # A window spans under a quarter of its parent's keys, and under a 63rd if that has many rows.
    nesting = height // 2 + 2
    stacked = min((nesting + 2) * n, (height // 5 + 4) * n + nesting * 8 * MOST_BINS) + (height + 6) * BLOCK
    plane, amount, target_bits, weight_bits, units = (aligned((stacked,), np.int64) for _ in range(5))
    rows, key = (aligned((stacked,), np.int32) for _ in range(2))
    slot, best_key = (aligned((n + 2 * BLOCK,), np.int32) for _ in range(2))
    score, left_score, right_score, left_weight = aligned((4, PLANE), np.float64)
    return Work(
        y=y,
        weight=np.empty(n),
        rows=rows,
        plane=plane,
        amount=amount,
        key=key,
        target_bits=target_bits,
        weight_bits=weight_bits,
        units=units,
        slot=slot,
        best_key=best_key,
        tasks=np.empty(height * TASK, np.int64),
        homes=np.empty(height * planes, np.int64),
        totals=np.empty(height * planes, np.int64),
        best_left=np.empty(planes, np.int64),
        path=np.empty(n, np.int64),
        columns=np.empty(rules.n_columns, np.int32),
        constant_in=np.empty(rules.n_columns, np.int64),
        surveyed_gain=np.zeros(rules.n_columns),
        tally=_zeros(planes * PLANE),
        left=aligned((planes * PLANE,), np.int64),
        cells=aligned((WIDTH,), np.int64),
        ones=np.ones(WIDTH, np.int64),
        score=score,
        left_score=left_score,
        right_score=right_score,
        left_weight=left_weight,
        windows=np.empty(nesting * (MOST_BINS // WIDTH + 1) * (planes + 4), np.int64),
        levels=np.empty(n_levels, np.int32),
        level_amount=np.empty(n_levels),
        level_weight=np.zeros(n_levels),
        position=np.empty(n_levels, np.int32),
        goes_right=np.empty(n_levels, np.int32),
        gaps=np.empty(3 * n, np.int64),
        nodes=np.empty(4 * n),
        mass=np.empty(2 * n),
        pool=np.empty(pool_size),
    )


def _zeros(size: int) -> Any:
    """Aligned integers, which the system zeroes only as they are first used."""
    cells = np.zeros(size + WIDTH, np.int64)
    return cells[-cells.ctypes.data % 64 // cells.itemsize :]

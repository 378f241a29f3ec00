"""What the grower is told, and the memory that it works in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from voisin.jit.load_store import (
    OCTET,
    aligned,
)

GINI, ENTROPY, SQUARED_ERROR = range(3)

# Rows are tallied in at most this many slots, in one plane for each class.
SLOTS = 2048
# The distance between planes. It leaves room for a last, partly used vector, and is no power of two,
# which would put every plane in the same cache sets.
PLANE = SLOTS + 3 * OCTET
# A coarse tally has this many slots at least and at most.
FEWEST_BINS, MOST_BINS = 64, 1024
# A node's rows start at a multiple of this.
KEY_LANES = 2 * OCTET
# The length of a waiting node's record.
TASK = 7
# The number of columns whose best split of the root a tree keeps.
RIVALS = 5
# The stacks of rows and the nodes of one tree.
_BYTES_A_ROW = 160
_ONES = np.ones(OCTET, np.int64)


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
    # Variances and gains are of the target over this, lest they vanish or overflow.
    target_unit: float = 1.0
    # Also note the leaf that each split replaces.
    prunable: bool = False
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
    # The levels of a categorical column that are in the node, and room to sort them.
    levels: Any
    spare_levels: Any
    # By rank of a level: its sums, which are zero between uses, and its mean, position and side.
    level_amount: Any
    level_weight: Any
    level_mean: Any
    position: Any
    goes_right: Any
    # By class, or by side of the mean: what its rows count for in a level's mean.
    axis: Any
    # For each split: its node, or -1 if it is categorical, and the cells on each side of its cut.
    gaps: Any
    # The tree, as in structure.py.
    nodes: Any
    mass: Any
    pool: Any
    # By split, the leaf that it replaces.
    replaced: Any
    replaced_mass: Any


def workspace_bytes(rows: int, n_classes: int) -> int:
    """About how much of one thread's memory is touched. Each class has a plane in ``tally`` and ``left``."""
    return _BYTES_A_ROW * rows + 2 * 8 * PLANE * n_classes


def allocate(y: Any, rules: Rules, n_levels: int, pool_size: int) -> Work:
    """Memory for trees on the targets ``y``, whose categorical columns have under ``n_levels`` levels."""
    n, planes = len(y), rules.most_planes
    # The child that goes on top of its parent is the smaller, so each has at most half the rows of the last.
    height = n.bit_length() + 1
    # A window spans under a quarter of its parent's keys, and under a 63rd if that has many rows.
    nesting = height // 2 + 2
    stacked = min((nesting + 2) * n, (height // 5 + 4) * n + nesting * 8 * MOST_BINS)
    stacked = stacked + (height + 7) * KEY_LANES & -KEY_LANES
    plane, amount = aligned((stacked,), np.int64), aligned((stacked,), np.int64)
    target_bits, weight_bits, units = (
        plane[:0] if rules.n_classes else aligned((stacked,), np.int64) for _ in range(3)
    )
    rows, key = aligned((2, stacked), np.int32)
    slot, best_key = aligned((2, n + 3 * KEY_LANES & -KEY_LANES), np.int32)
    by_slot = aligned((5 + planes, PLANE), np.float64)
    nodes = 2 * n + 3 * RIVALS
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
        left=by_slot[4:-1].view(np.int64),
        cells=by_slot[-1, :OCTET].view(np.int64),
        ones=_ONES,
        score=by_slot[0],
        left_score=by_slot[1],
        right_score=by_slot[2],
        left_weight=by_slot[3],
        windows=np.empty(nesting * (MOST_BINS // OCTET + 1) * (planes + 4), np.int64),
        levels=np.empty(n_levels + OCTET, np.int64),
        spare_levels=np.empty(n_levels + OCTET, np.int64),
        level_amount=np.zeros(n_levels, np.int64),
        level_weight=np.zeros(n_levels, np.int64),
        level_mean=np.empty(n_levels),
        position=np.empty(n_levels, np.int32),
        goes_right=np.empty(n_levels, np.int32),
        axis=np.empty(planes),
        gaps=np.empty(3 * nodes // 2, np.int64),
        nodes=np.empty(2 * nodes),
        mass=np.empty(nodes),
        pool=np.empty(pool_size),
        replaced=np.empty(2 * nodes),
        replaced_mass=np.empty(nodes),
    )


def _zeros(size: int) -> Any:
    """Aligned integers, which the system zeroes only as they are first used."""
    cells = np.zeros(size + OCTET, np.int64)
    return cells[-cells.ctypes.data % 64 // cells.itemsize :]

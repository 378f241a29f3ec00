"""What the grower is told, and the memory that it works in, with the reason for each size.

A row's *key* is its rank in the column being tried. The *tally* is a histogram of a node's rows: it has a
*plane* for each class, and in each plane a *slot* for each key or range of keys. A *window* is a range of
keys whose slots were too coarse, and whose rows are tallied again.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from voisin.jit.load_store import OCTET, aligned

GINI, ENTROPY, SQUARED_ERROR = range(3)

# Keys are int32, so a vector holds twice as many of them as of other numbers.
KEY_LANES = 2 * OCTET
# Rows are picked for a window by the bits of one integer, so their keys are read this many at a time.
MASK_BITS = 64
# The most slots in a plane. At 16 KB, a plane fits in the first-level cache.
SLOTS = 2048
# The distance between planes. After the slots come three vectors: one for an empty first slot, one since
# bounds read a slot ahead, and one of spare cells for the lanes past the last row. It is also no power of
# two, which would put every plane in the same cache sets.
PLANE = SLOTS + 3 * OCTET
# A coarse tally has a bin for every few rows, so that scoring the bins costs no more than filling them.
# The sizes in ``allocate`` lean on all three numbers.
ROWS_PER_BIN, FEWEST_BINS, MOST_BINS = 8, 64, 1024

# The fields of a StackRecord.
TASK_FIELDS = 7
# A waiting window has its lowest and highest key and its parent's start and stop. Then, for each plane, it
# has the sum of the node's rows up to its end.
WINDOW_FIELDS = 4
# A split has its node, or -1 if it is categorical, and the addresses of the cells on each side of its cut.
GAP_FIELDS = 3

# The number of columns whose best split of the root a tree keeps, to explain its choice.
RIVALS = 5
# An estimate of the stacks of rows and the nodes of one tree, as far as they are touched.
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


class Workspace(NamedTuple):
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
    # For each node that waits: its task, and for each of its planes, its offset in the tally and its total.
    tasks: Any
    offsets: Any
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
    # For each split, the values between which its threshold will be put.
    gaps: Any
    # The tree, as in predictor.py.
    nodes: Any
    mass: Any
    pool: Any
    # By split, the leaf that it replaces.
    replaced: Any
    replaced_mass: Any


def workspace_bytes(rows: int, n_classes: int) -> int:
    """About how much of one thread's memory is touched. Each class has a plane in ``tally`` and ``left``."""
    return _BYTES_A_ROW * rows + 2 * 8 * PLANE * n_classes


def allocate(y: Any, rules: Rules, n_levels: int, pool_size: int) -> Workspace:
    """Memory for trees on the targets ``y``, whose categorical columns have under ``n_levels`` levels."""
    n, planes = len(y), rules.most_planes
    # The most nodes that wait. Each has at most half the rows of the one below it.
    height = n.bit_length() + 1
    # The most windows inside one another. Each has at most eight slots, each under twice a 64th of its
    # parent's span, and so takes two bits off the span. A sparse column adds one, and rounding another.
    nesting = height // 2 + 2
    stacked = _stacked_rows(n, height, nesting)
    rows, key = aligned((2, stacked), np.int32)
    plane, amount = aligned((stacked,), np.int64), aligned((stacked,), np.int64)
    target_bits, weight_bits, units = (
        plane[:0] if rules.n_classes else aligned((stacked,), np.int64) for _ in range(3)
    )
    # Slots are counted two vectors at a time, which may both pass the last row.
    slot, best_key = aligned((2, _whole_vectors(n + 2 * KEY_LANES)), np.int32)
    # Five single planes, and then those of ``left``.
    by_slot = aligned((5 + planes, PLANE), np.float64)
    score, left_score, right_score, left_weight, cells = by_slot[:5]
    # A window leaves at most one smaller window waiting for each vector of its slots.
    n_windows = nesting * (MOST_BINS // OCTET + 1)
    # A tree has under two nodes a row. The rivals, grown in one go, have three each.
    n_nodes = 2 * n + 3 * RIVALS
    return Workspace(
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
        tasks=np.empty(height * TASK_FIELDS, np.int64),
        offsets=np.empty(height * planes, np.int64),
        totals=np.empty(height * planes, np.int64),
        best_left=np.empty(planes, np.int64),
        # Each split sets at least one row apart, so a depth is under n.
        path=np.empty(n, np.int64),
        columns=np.empty(rules.n_columns, np.int32),
        constant_in=np.empty(rules.n_columns, np.int64),
        surveyed_gain=np.zeros(rules.n_columns),
        tally=aligned((planes * PLANE,), np.int64, zeroed=True),
        left=by_slot[5:].view(np.int64),
        cells=cells[:OCTET].view(np.int64),
        ones=_ONES,
        score=score,
        left_score=left_score,
        right_score=right_score,
        left_weight=left_weight,
        windows=np.empty(n_windows * (WINDOW_FIELDS + planes), np.int64),
        # They are sorted in whole vectors, the last of which may pass the end.
        levels=np.empty(n_levels + OCTET, np.int64),
        spare_levels=np.empty(n_levels + OCTET, np.int64),
        level_amount=np.zeros(n_levels, np.int64),
        level_weight=np.zeros(n_levels, np.int64),
        level_mean=np.empty(n_levels),
        position=np.empty(n_levels, np.int32),
        goes_right=np.empty(n_levels, np.int32),
        axis=np.empty(planes),
        # Under half the nodes are splits.
        gaps=np.empty(n_nodes // 2 * GAP_FIELDS, np.int64),
        # A node takes the room of two floats.
        nodes=np.empty(2 * n_nodes),
        mass=np.empty(n_nodes),
        # The grower checks this one, and stops before it is full.
        pool=np.empty(pool_size),
        replaced=np.empty(2 * n_nodes),
        replaced_mass=np.empty(n_nodes),
    )


def _stacked_rows(n: int, height: int, nesting: int) -> int:
    """The most rows on the stack: those of the nodes that wait, and above them those of the windows."""
    # n + n/2 + n/4..., and each node starts on a whole vector.
    of_nodes = 2 * n + height * KEY_LANES
    # Any window may hold nearly all of its parent's rows. But a parent with enough rows for MOST_BINS takes
    # at least five bits off the span, so few windows can be larger than that.
    large_windows = height // 5 + 2
    of_windows = min(nesting * n, large_windows * n + nesting * ROWS_PER_BIN * MOST_BINS)
    # The furthest that any step reads or writes past the top.
    overrun = MASK_BITS
    return _whole_vectors(of_nodes + of_windows + overrun)


def _whole_vectors(keys: int) -> int:
    """Rounded up, so that each row of a table of keys starts on a cache line."""
    return math.ceil(keys / KEY_LANES) * KEY_LANES

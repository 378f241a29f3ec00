"""The best split of a node, over its columns. Of tied splits, the first found is kept.

A column is searched in one or two *arrangements*, each of which gives every row a key. A numeric column
has its missing values last and then, if the node has any, first.

A categorical column is split into two sets of levels. For a numeric target or two classes, a best set is a
run of the levels sorted by their mean (Fisher 1958, Breiman and others 1984), so the levels' positions in
that order are searched like any other key. With more classes, or a limit on the size of a leaf, that no
longer holds, and every set is scored. If the node has too many levels for that, their class shares are
projected on the axis along which they vary most, found by power iteration, and they are sorted by that.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from voisin.jit.compiling import step
from voisin.jit.lanes import (
    bit_length,
    either,
    filled,
    highest,
    keep_rolled,
    lowest,
    maximum,
    minimum,
    where,
)
from voisin.jit.load_store import OCTET, ahead, at, gather_words, load, local, signed, store
from voisin.jit.random_bits import scramble
from voisin.learners.trees.kernels.criteria import Node, StackRecord, best_possible, score_cuts
from voisin.learners.trees.kernels.ranks import Ranks
from voisin.learners.trees.kernels.thresholds import (
    NO_CUT,
    Cut,
    Slots,
    best_cut,
    first_reaching,
    take_cut,
    tally,
)
from voisin.learners.trees.kernels.workspace import KEY_LANES, PLANE, SLOTS, SQUARED_ERROR, Rules, Workspace

# Every set of this many levels, less the last, has a slot.
_MOST_LEVELS = SLOTS.bit_length()
# Of the power iteration. Each reads every row twice, and it starts from the class that varies most.
_ITERATIONS = 3
# Up to one vector of keys, setting aside the rows of a column's usual value saves nothing.
_FEWEST_SPARSE = KEY_LANES
# Up to this many levels, counting the smaller ones in vectors is faster than merging.
_RUN = 64


class SplitInfo(NamedTuple):
    # -1 when nothing can be split. For a categorical column, the sides are in ``work.goes_right``.
    column: int
    cut: Cut
    missing_seen: bool
    missing_first: bool


@step
def no_split() -> SplitInfo:
    return SplitInfo(-1, Cut(-np.inf, NO_CUT, 0.0), False, False)


@step
def best_split(work: Workspace, rules: Rules, ranks: Ranks, task: StackRecord, node: Node) -> SplitInfo:
    best, drawn = no_split(), 0
    # A column that is constant in a node is constant under it. A stamp names a node by its depth and number.
    stamp = work.path[task.depth] = (task.depth << 32) + task.number + 1
    # Keys are read in whole vectors, and copies of a row change neither the lowest nor the highest.
    store(work.rows, node.start + node.size, filled(OCTET, work.rows[node.start]))
    enough, varied = best_possible(work, rules, node) - node.tolerance, False
    for tried in range(rules.n_columns):
        # As in scikit-learn, a constant column counts as tried, but the draw goes on until one varies.
        if varied and tried >= rules.tried_columns:
            break
        column, drawn = _draw_column(work, rules, tried, task.seed), tried + 1
        constant_in = work.constant_in[column]
        if (constant_in < stamp) & (work.path[constant_in >> 32] == constant_in):
            continue
        low, high = read_keys(work, ranks, column, node)
        if low == high:
            work.constant_in[column] = stamp
            continue
        varied = True
        found = _search_column(work, rules, ranks, node, signed(column), low, high, best)
        if rules.surveying:
            work.surveyed_gain[column] = (found.cut.score - node.floor) * node.worth
            continue
        best = found
        if best.cut.score >= enough:
            break
    if rules.shuffle:
        _put_back(work, drawn)
    return best


@step
def read_keys(work: Workspace, ranks: Ranks, column: int, node: Node) -> tuple[int, int]:
    """Take the ranks of the node's rows as their keys, and return the lowest and the highest."""
    packed, stride = at(ranks.start[column], np.uint8), ranks.width[column]
    mask = (1 << 8 * stride) - 1
    if node.size <= ranks.cached_rows:
        packed, stride = at(ranks.by_row[column], np.uint8), ranks.row_bytes
    low, high = filled(OCTET, np.int32(2**31 - 1)), filled(OCTET, np.int32(0))
    for i in range(node.start, node.start + node.size, OCTET):
        keep_rolled()
        keys = gather_words(packed, ahead(work.rows, i), stride) & mask
        store(work.key, i, keys)
        low, high = minimum(keys, low), maximum(keys, high)
    return signed(lowest(low)), signed(highest(high))


@step
def _draw_column(work: Workspace, rules: Rules, tried: int, seed: int) -> int:
    if rules.shuffle:
        other = tried + (((scramble(seed + tried) & (2**32 - 1)) * (rules.n_columns - tried)) >> 32)
        work.columns[tried], work.columns[other] = work.columns[other], work.columns[tried]
    return work.columns[tried]


@step
def _put_back(work: Workspace, drawn: int) -> None:
    """Undo the draws, so that the next node's do not depend on them. Each emptied the place of its column."""
    for place in range(drawn):
        keep_rolled()
        column = work.columns[place]
        work.columns[either(column >= drawn, column, place)] = column
        work.columns[place] = place


@step
def _search_column(
    work: Workspace, rules: Rules, ranks: Ranks, node: Node, column: int, low: int, high: int, best: SplitInfo
) -> SplitInfo:
    """``best``, or a better split on this column."""
    categorical, missing_seen = ranks.categorical[column] != 0, high == ranks.missing[column]
    n_levels, every_set = 0, False
    for arrangement in range(1 + (missing_seen & (not categorical))):
        if categorical:
            n_levels, every_set = _arrange_levels(work, rules, node, high)
            low, high = 0, n_levels - 1
        elif arrangement:
            low, high = low - 1, _put_missing_first(work, node, high, low)
        if every_set:
            cut = _best_set(work, rules, node, n_levels, best.cut.score)
        else:
            sparse = (
                (low == 0) & (ranks.sparse[column] != 0) & (node.size > _FEWEST_SPARSE) & (not categorical)
            )
            cut = best_cut(work, rules, node, low, high, sparse, best.cut.score)
        if cut.key != NO_CUT:
            best = SplitInfo(column, cut, missing_seen, arrangement > 0)
            for i in range(0, node.size, KEY_LANES):
                keep_rolled()
                store(work.best_key, i, load(work.key, node.start + i, KEY_LANES))
            for j in range(n_levels):
                keep_rolled()
                work.goes_right[work.levels[j]] = (cut.key >> j) & 1 == 0 if every_set else j > cut.key
    return best


@step
def _put_missing_first(work: Workspace, node: Node, missing: int, low: int) -> int:
    """Give missing values the key below ``low``, and return the highest key that remains."""
    high = filled(OCTET, np.int32(low))
    for i in range(node.start, node.start + node.size, OCTET):
        keep_rolled()
        keys = load(work.key, i, OCTET)
        keys = where(keys < missing, keys, low - 1)
        store(work.key, i, keys)
        high = maximum(keys, high)
    return signed(highest(high))


@step
def _best_set(work: Workspace, rules: Rules, node: Node, n_levels: int, to_beat: float) -> Cut:
    """The key of this cut has a bit for each level that goes left."""
    tally(work, rules, node.start, node.size, Slots(ahead(work.key, node.start), 0, 0, n_levels))
    top = score_cuts(work, rules, node, _sum_subsets(work, node, n_levels))
    if top <= to_beat + node.tolerance:
        return Cut(to_beat, NO_CUT, 0.0)
    slot = first_reaching(work.score, top - node.tolerance)
    return take_cut(work, node, top, slot, slot)


@step
def _arrange_levels(work: Workspace, rules: Rules, node: Node, highest: int) -> tuple[int, bool]:
    """Sort the node's levels in ``work.levels``, and take each one's position there as its key.

    Return the number of levels, and whether every set of them is to be scored.
    """
    n_levels, rank_bits = _list_levels(work, rules, node), bit_length(highest)
    limited = rules.min_leaf_rows > 1 or rules.min_leaf_weight > 0
    every_set = n_levels <= _MOST_LEVELS and (node.classes > 2 or limited)
    if not every_set:
        _place_levels(work, rules, node, n_levels)
        # A mean lies within ±1, and keeps more bits here than the rounding to units has left it.
        for j in range(n_levels):
            keep_rolled()
            work.levels[j] += int(work.level_mean[work.levels[j]] * (1 << (62 - rank_bits))) << rank_bits
    ordered = sort_levels(work.levels, work.spare_levels, n_levels)
    for j in range(n_levels):
        keep_rolled()
        level = work.levels[j] = ordered[j] & ((1 << rank_bits) - 1)
        work.position[level], work.level_weight[level] = j, 0
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        work.key[i] = work.position[work.key[i]]
    return n_levels, every_set


@step
def _list_levels(work: Workspace, rules: Rules, node: Node) -> int:
    n_levels, weights = 0, work.units if rules.criterion == SQUARED_ERROR else work.amount
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        level = work.levels[n_levels] = work.key[i]
        n_levels += work.level_weight[level] == 0
        work.level_weight[level] += weights[i]
    return n_levels


@step
def _place_levels(work: Workspace, rules: Rules, node: Node, n_levels: int) -> None:
    """Give each level its mean along ``work.axis``, which has a value within ±1 for each plane."""
    first = _most_varied(work, node) if node.classes > 2 else 0
    for plane in range(node.classes):
        keep_rolled()
        other = -1.0 if rules.criterion == SQUARED_ERROR else 0.0
        work.axis[node.offsets[plane] // PLANE] = 1.0 if plane == first else other
    for remaining in range(_ITERATIONS if node.classes > 2 else 0, -1, -1):
        for i in range(node.start, node.start + node.size):
            keep_rolled()
            work.level_amount[work.key[i]] += int(work.amount[i] * work.axis[work.plane[i] // PLANE])
        for j in range(n_levels):
            keep_rolled()
            level = work.levels[j]
            work.level_mean[level] = work.level_amount[level] / work.level_weight[level]
            work.level_amount[level] = 0
        if remaining:
            _turn_axis(work, node)


@step
def _turn_axis(work: Workspace, node: Node) -> None:
    """Multiply the axis by the covariance of the levels' class shares."""
    for i in range(node.start, node.start + node.size):
        keep_rolled()
        work.tally[work.plane[i]] += int(work.amount[i] * work.level_mean[work.key[i]])
    mean, largest = 0.0, 1.0
    for plane in range(node.classes):
        keep_rolled()
        mean += work.tally[node.offsets[plane]] / node.units
    for plane in range(node.classes):
        keep_rolled()
        offset = node.offsets[plane]
        work.axis[offset // PLANE], work.tally[offset] = work.tally[offset] - mean * node.totals[plane], 0
        largest = max(largest, abs(work.axis[offset // PLANE]))
    for plane in range(node.classes):
        keep_rolled()
        work.axis[node.offsets[plane] // PLANE] /= largest


@step
def _most_varied(work: Workspace, node: Node) -> int:
    """The plane of the class whose share varies most between the levels."""
    # The rows of each class are chained, from its first cell of the tally, by their places counted from 1.
    keys, amounts = ahead(work.key, node.start - 1), ahead(work.amount, node.start - 1)
    for place in range(1, node.size + 1):
        keep_rolled()
        offset = work.plane[node.start - 1 + place]
        work.slot[place], work.tally[offset] = work.tally[offset], place
    chosen, most = 0, -1.0
    for plane in range(node.classes):
        offset, squares = node.offsets[plane], 0
        place = work.tally[offset]
        while place:
            work.level_amount[keys[place]] += amounts[place]
            place = work.slot[place]
        place, work.tally[offset] = work.tally[offset], 0
        while place:
            amount, work.level_amount[keys[place]] = work.level_amount[keys[place]], 0
            squares += int(amount / work.level_weight[keys[place]] * amount)
            place = work.slot[place]
        variance = squares - node.totals[plane] / node.units * node.totals[plane]
        if variance > most:
            chosen, most = plane, variance
    return chosen


@step
def _sum_subsets(work: Workspace, node: Node, n_levels: int) -> int:
    """From a tally by level, fill ``work.left`` for every set that leaves the last level on the right.

    Bit j of a slot says whether level j goes left. Return the number of slots.
    """
    for plane in range(node.planes):
        first, cells = plane * PLANE, ahead(work.tally, node.offsets[plane])
        for slot in range(OCTET):
            work.left[first + slot] = 0
        for j in range(n_levels - 1):
            amount, cells[j] = cells[j], 0
            for cell in range(first, first + (1 << j)):
                work.left[cell + (1 << j)] = work.left[cell] + amount
        cells[n_levels - 1] = 0
    return 1 << (n_levels - 1)


@step
def sort_levels(items: Any, spare: Any, count: int) -> Any:
    """Return whichever of the two arrays ends up sorted. Each has room for a vector more than ``count``."""
    for start in range(0, count, _RUN):
        _place_by_count(items, spare, start, min(start + _RUN, count))
    run = _RUN
    while run < count:
        items, spare = spare, items
        for start in range(0, count, 2 * run):
            _merge(items, spare, start, min(start + run, count), min(start + 2 * run, count))
        run *= 2
    return spare


@step
def _place_by_count(items: Any, placed: Any, start: int, stop: int) -> None:
    places = local(OCTET)
    for first in range(start, stop, OCTET):
        block, place = load(items, first, OCTET), filled(OCTET, start)
        for i in range(start, stop):
            keep_rolled()
            place = where(block > items[i], place + 1, place)
        store(places, 0, place)
        for lane in range(min(OCTET, stop - first)):
            keep_rolled()
            placed[places[lane]] = items[first + lane]


@step
def _merge(items: Any, merged: Any, start: int, middle: int, stop: int) -> None:
    left, right = start, middle
    for place in range(start, stop):
        keep_rolled()
        from_left = (right == stop) | ((left < middle) & (items[left] < items[right]))
        merged[place] = either(from_left, items[left], items[right])
        left, right = left + from_left, right + 1 - from_left

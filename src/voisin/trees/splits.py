"""The best split of a node over its columns.

A column is searched in one or two *arrangements*, each of which gives every row a key. A numeric column
has its missing values last and then, if the node has any, first. A categorical one is as subsets.py says.
Of tied splits, the first found is kept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from voisin.simd.across import highest, lowest
from voisin.simd.lanes import maximum, minimum, where
from voisin.simd.memory import signed
from voisin.trees.cuts import NO_CUT, Cut, Slots, best_cut, first_reaching, take_cut, tally
from voisin.trees.draws import scramble
from voisin.trees.node import Node, Task, best_possible
from voisin.trees.octets import WIDTH, gather_words, load, load_double, splat, store
from voisin.trees.pointers import ahead, at, either, keep_rolled
from voisin.trees.ranks import Ranks
from voisin.trees.scores import score_cuts
from voisin.trees.steps import step
from voisin.trees.subsets import arrange_levels, sum_subsets
from voisin.trees.workspace import BLOCK, Rules, Work

# Setting the rows of a column's usual value aside pays from this many.
_FEWEST_SPARSE = 16


class Split(NamedTuple):
    # -1 when nothing can be split. For a categorical column, the sides are in ``work.goes_right``.
    column: int
    cut: Cut
    missing_seen: bool
    missing_first: bool


@step
def no_split() -> Split:
    return Split(-1, Cut(-np.inf, NO_CUT, 0.0), False, False)


@step
def best_split(work: Work, rules: Rules, ranks: Ranks, task: Task, node: Node) -> Split:
    best, drawn = no_split(), 0
    stamp = work.path[task.depth] = (task.depth << 32) + task.number + 1
    # Keys are read in whole vectors, and copies of a row change neither the lowest nor the highest.
    store(work.rows, node.start + node.size, splat(work.rows[node.start]))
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
def _put_back(work: Work, drawn: int) -> None:
    """Undo the draws, so that the next node's do not depend on them. Each emptied the place of its column."""
    for place in range(drawn):
        keep_rolled()
        column = work.columns[place]
        work.columns[either(column >= drawn, column, place)] = column
        work.columns[place] = place


@step
def _draw_column(work: Work, rules: Rules, tried: int, seed: int) -> int:
    if rules.shuffle:
        other = tried + (((scramble(seed + tried) & (2**32 - 1)) * (rules.n_columns - tried)) >> 32)
        work.columns[tried], work.columns[other] = work.columns[other], work.columns[tried]
    return work.columns[tried]


@step
def read_keys(work: Work, ranks: Ranks, column: int, node: Node) -> tuple[int, int]:
    """Take the ranks of the node's rows as their keys, and return the lowest and the highest."""
    packed, stride = at(ranks.start[column], np.uint8), ranks.width[column]
    mask = (1 << 8 * stride) - 1
    if node.size <= ranks.cached_rows:
        packed, stride = at(ranks.by_row[column], np.uint8), ranks.row_bytes
    low, high = splat(np.int32(2**31 - 1)), splat(np.int32(0))
    for i in range(node.start, node.start + node.size, WIDTH):
        keep_rolled()
        keys = gather_words(packed, ahead(work.rows, i), stride) & mask
        store(work.key, i, keys)
        low, high = minimum(keys, low), maximum(keys, high)
    return signed(lowest(low)), signed(highest(high))


@step
def _put_missing_first(work: Work, node: Node, missing: int, low: int) -> int:
    """Give missing values the key below ``low``, and return the highest key that remains."""
    high = splat(np.int32(low))
    for i in range(node.start, node.start + node.size, WIDTH):
        keep_rolled()
        keys = load(work.key, i)
        keys = where(keys < missing, keys, low - 1)
        store(work.key, i, keys)
        high = maximum(keys, high)
    return signed(highest(high))


@step
def _search_column(
    work: Work, rules: Rules, ranks: Ranks, node: Node, column: int, low: int, high: int, best: Split
) -> Split:
    """``best``, or a better split on this column."""
    categorical, missing_seen = ranks.categorical[column] != 0, high == ranks.missing[column]
    n_levels, every_set = 0, False
    for arrangement in range(1 + (missing_seen & (not categorical))):
        if categorical:
            n_levels, every_set = arrange_levels(work, rules, node, high)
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
            best = Split(column, cut, missing_seen, arrangement > 0)
            for i in range(0, node.size, BLOCK):
                keep_rolled()
                store(work.best_key, i, load_double(work.key, node.start + i))
            for j in range(n_levels):
                keep_rolled()
                work.goes_right[work.levels[j]] = (cut.key >> j) & 1 == 0 if every_set else j > cut.key
    return best


@step
def _best_set(work: Work, rules: Rules, node: Node, n_levels: int, to_beat: float) -> Cut:
    """The key of this cut has a bit for each level that goes left."""
    tally(work, rules, node.start, node.size, Slots(ahead(work.key, node.start), 0, 0, n_levels))
    top = score_cuts(work, rules, node, sum_subsets(work, node, n_levels))
    if top <= to_beat + node.tolerance:
        return Cut(to_beat, NO_CUT, 0.0)
    slot = first_reaching(work.score, top - node.tolerance)
    return take_cut(work, node, top, slot, slot)

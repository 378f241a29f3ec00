"""The best split of a node over its columns.

A column is searched in one or more *arrangements*, each of which gives every row a key. A numeric column
has its missing values last and then, if the node has any, first. A categorical one is as subsets.py says.
Of tied splits, the first found is kept.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from voisin.trees.cuts import NO_CUT, Cut, best_cut, first_reaching, tally
from voisin.trees.draws import scramble
from voisin.trees.node import Node
from voisin.trees.pointers import ahead, either, read_word
from voisin.trees.ranks import Ranks
from voisin.trees.scores import score_cuts
from voisin.trees.steps import step
from voisin.trees.subsets import MOST_LEVELS, list_levels, next_class, sort_levels, sum_subsets
from voisin.trees.workspace import SQUARED_ERROR, Rules, Work


class Split(NamedTuple):
    # -1 when nothing can be split. For a categorical column, the sides are in ``work.goes_right``.
    column: int
    cut: Cut
    missing_first: bool


@step
def best_split(work: Work, rules: Rules, ranks: Ranks, node: Node, start: int, seed: int) -> Split:
    best = Split(-1, Cut(-np.inf, NO_CUT, 0.0), False)
    varied = False
    for tried in range(rules.n_columns):
        # As in scikit-learn, a constant column counts as tried, but the draw goes on until one varies.
        if (varied and tried >= rules.tried_columns) or best.cut.score >= node.ceiling - node.tolerance:
            break
        column = _draw_column(work, rules, tried, seed)
        # Nodes are grown from left to right, so one that starts before another's stop descends from it.
        if start < work.constant_until[column]:
            continue
        low, high = read_keys(work, ranks, column, ahead(work.rows, start), node.count)
        if low == high:
            work.constant_until[column] = start + node.count
            continue
        varied = True
        found = _search_column(work, rules, ranks, node, column, low, high, best)
        if rules.surveying:
            work.surveyed_gain[column] = (found.cut.score - node.floor) * node.worth
        else:
            best = found
    return best


@step
def _draw_column(work: Work, rules: Rules, tried: int, seed: int) -> int:
    if rules.shuffle:
        other = tried + (((scramble(seed + tried) & (2**32 - 1)) * (rules.n_columns - tried)) >> 32)
        work.columns[tried], work.columns[other] = work.columns[other], work.columns[tried]
    return work.columns[tried]


@step
def read_keys(work: Work, ranks: Ranks, column: int, rows: Any, count: int) -> tuple[int, int]:
    """Take the ranks of the node's rows as their keys, and return the lowest and the highest."""
    packed, width = ahead(ranks.packed, ranks.start[column]), ranks.width[column]
    mask = (1 << 8 * width) - 1
    low, high = mask, 0
    for i in range(count):
        key = read_word(packed, rows[i] * width) & mask
        work.key[i] = key
        low, high = either(key < low, key, low), either(key > high, key, high)
    return low, high


@step
def put_missing_first(work: Work, count: int, missing: int, low: int) -> int:
    """Give missing values the key below ``low``, and return the highest key that remains."""
    high = low
    for i in range(count):
        key = work.key[i] = either(work.key[i] == missing, low - 1, work.key[i])
        high = either(key > high, key, high)
    return high


@step
def _search_column(
    work: Work, rules: Rules, ranks: Ranks, node: Node, column: int, low: int, high: int, best: Split
) -> Split:
    """``best``, or a better split on this column."""
    categorical = ranks.categorical[column] != 0
    arrangements = 1 + (high == ranks.missing[column])
    if categorical:
        arrangements = node.classes if node.classes > 2 else 1
    label, n_levels, every_set = -1, 0, False
    for arrangement in range(arrangements):
        if categorical:
            label, n_levels, every_set = _arrange_levels(work, rules, node, label)
            low, high = 0, n_levels - 1
        elif arrangement:
            low, high = low - 1, put_missing_first(work, node.count, high, low)
        if every_set:
            cut = _best_set(work, rules, node, n_levels, best.cut.score)
        else:
            cut = best_cut(work, rules, node, low, high, best.cut.score)
        if cut.key != NO_CUT:
            best = Split(column, cut, arrangement > 0 and not categorical)
            for j in range(n_levels):
                work.goes_right[work.levels[j]] = (cut.key >> j) & 1 == 0 if every_set else j > cut.key
        if every_set:
            break
    return best


@step
def _arrange_levels(work: Work, rules: Rules, node: Node, previous: int) -> tuple[int, int, bool]:
    """Take each level's position as its key, in the order for the class after ``previous``.

    Return that class, the number of levels, and whether every set of them is to be scored.
    """
    if previous >= 0:
        for i in range(node.count):
            work.key[i] = work.levels[work.key[i]]
    plane = 0 if rules.criterion == SQUARED_ERROR else next_class(work, node.classes, previous)
    n_levels = list_levels(work, rules, node, plane)
    limited = rules.min_leaf_rows > 1 or rules.min_leaf_weight > 0
    every_set = n_levels <= MOST_LEVELS and (node.classes > 2 or limited)
    sort_levels(work, n_levels, not every_set)
    for j in range(n_levels):
        work.position[work.levels[j]] = j
    for i in range(node.count):
        work.key[i] = work.position[work.key[i]]
    return work.class_of[plane], n_levels, every_set


@step
def _best_set(work: Work, rules: Rules, node: Node, n_levels: int, to_beat: float) -> Cut:
    """The key of this cut has a bit for each level that goes left."""
    tally(work, rules, node, 0, node.count, work.key, 0, 0)
    top = score_cuts(work, rules, node, sum_subsets(work, node.planes, n_levels))
    if top <= to_beat + node.tolerance:
        return Cut(to_beat, NO_CUT, 0.0)
    slot = first_reaching(work.score, top - node.tolerance)
    return Cut(top, slot, work.left_weight[slot])

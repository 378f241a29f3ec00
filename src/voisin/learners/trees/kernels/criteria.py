"""The criteria: the score of the cut after each slot, and a bound on the cuts inside a slot.

A score is the sum of a part for each side, and is larger for a better cut. With L the side's sum in a
plane and W its weight, the part is ΣL²/W for Gini, ΣL ln L - W ln W for entropy, and (L₀ - L₁)²/W for
squared error. Each is minus the side's weight times its impurity, plus a sum over its rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from voisin.jit.compiling import step
from voisin.jit.lanes import (
    bits,
    filled,
    highest,
    keep_rolled,
    maximum,
    to_float64,
    where,
)
from voisin.jit.load_store import (
    OCTET,
    load,
    store,
)
from voisin.learners.trees.kernels.node import Node, x_log_x
from voisin.learners.trees.kernels.workspace import ENTROPY, GINI, PLANE, SQUARED_ERROR, Rules, Work


@step
def score_cuts(work: Work, rules: Rules, node: Node, slots: int) -> float:
    """Score every slot from ``work.left``, and return the best. A cut that breaks a limit scores -inf."""
    top = filled(OCTET, -np.inf)
    for slot in range(0, slots, OCTET):
        weight, left, right = _parts(work, rules.criterion, node, slot)
        allowed = (weight >= node.least_units) & (weight <= node.units - node.least_units)
        if rules.min_leaf_rows > 1:
            rows = load(work.left, (node.planes - 1) * PLANE + slot, OCTET)
            allowed = allowed & (rows >= rules.min_leaf_rows) & (rows <= node.size - rules.min_leaf_rows)
        score = where(allowed, left + right, -np.inf)
        store(work.score, slot, score)
        store(work.left_score, slot, left)
        store(work.right_score, slot, right)
        store(work.left_weight, slot, weight)
        top = maximum(score, top)
    return highest(top)


@step
def _parts(work: Work, criterion: int, node: Node, slot: int) -> tuple[Any, Any, Any]:
    """The weight on the left, and each side's part of the score."""
    weight = left = right = filled(OCTET, 0.0)
    if criterion == SQUARED_ERROR:
        weight = _sums(work, 2, slot)
        left = _sums(work, 0, slot) - _sums(work, 1, slot)
        right = left - (node.totals[0] - node.totals[1])
        left, right = left * left, right * right
    elif criterion == GINI:
        for plane in range(node.classes):
            keep_rolled()
            sums = _sums(work, plane, slot)
            rest = sums - node.totals[plane]
            weight, left, right = weight + sums, left + sums * sums, right + rest * rest
    else:
        for plane in range(node.classes):
            keep_rolled()
            sums = _sums(work, plane, slot)
            weight, left = weight + sums, left + x_log_x(sums)
            right = right + x_log_x(float(node.totals[plane]) - sums)
        return weight, left - x_log_x(weight), right - x_log_x(node.units - weight)
    return weight, left / maximum(weight, 1.0), right / maximum(node.units - weight, 1.0)


@step
def promising(work: Work, criterion: int, node: Node, slot: int, needed: float) -> int:
    """A bit for each of the slots after ``slot`` that may hold a cut scoring ``needed``.

    Such a cut sends all that comes before the slot left, all that comes after it right, and any part
    of the slot's own rows either way. It must pass two bounds.
    """
    before, after = load(work.left_weight, slot, OCTET), load(work.left_weight, slot + 1, OCTET)
    inside = after - before
    # Rows that join a side cannot lower its weight times impurity. So each adds to the score at most
    # what it would score alone: its weight for Gini, 0 for entropy, and for squared error its weight
    # times its squared deviation, which is at most its amount, since deviations are at most 1.
    bound = load(work.left_score, slot, OCTET) + load(work.right_score, slot + 1, OCTET)
    if criterion == GINI:
        bound = bound + inside
    elif criterion == SQUARED_ERROR:
        for plane in range(2):
            bound = bound + _sums(work, plane, slot + 1) - _sums(work, plane, slot)
    alive = bits((bound >= needed) & (inside > 0.0))
    if not alive:
        return 0
    # The gain is ΣD² (1/W_left + 1/W_right), where D is how far the left side's sum in a plane lies
    # from that plane's share of its weight. Each factor is bounded over the slot.
    sides = 1.0 / maximum(before, 1.0) + 1.0 / maximum(node.units - after, 1.0)
    return alive & bits(_excess(work, criterion, node, slot, before, after) * sides + node.floor >= needed)


@step
def _excess(work: Work, criterion: int, node: Node, slot: int, before: Any, after: Any) -> Any:
    """The most that ΣD² can be inside each slot."""
    if criterion == SQUARED_ERROR:
        # The sum of deviations is highest when only rows above the mean go left, and lowest in reverse.
        reach = maximum(
            _sums(work, 0, slot + 1) - _sums(work, 1, slot), _sums(work, 1, slot + 1) - _sums(work, 0, slot)
        )
        # The right side's sum is the opposite, but for the rounding that keeps the total from being 0.
        reach = reach + abs(node.totals[0] - node.totals[1])
        return reach * reach
    squares = filled(OCTET, 0.0)
    for plane in range(node.classes):
        keep_rolled()
        share = node.totals[plane] / node.units
        start, end = _sums(work, plane, slot), _sums(work, plane, slot + 1)
        # D is highest when only this class's rows go left, and lowest when all the others do.
        own = end - start
        reach = maximum(end - (before + own) * share, (after - own) * share - start)
        # An information gain is a Kullback-Leibler divergence, and so at most chi-squared.
        squares = squares + reach * reach * (1 / share if criterion == ENTROPY else 1.0)
    return squares


@step
def _sums(work: Work, plane: int, slot: int) -> Any:
    return to_float64(load(work.left, plane * PLANE + slot, OCTET))

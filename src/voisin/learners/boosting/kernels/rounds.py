"""The rounds of boosting: draw rows, grow a tree, give its leaves a Newton step, and move the scores.

A row has one score for a number or for two classes, and otherwise one for each class. A residual is the
target less the prediction, or 1 for the row's class less that class's probability. One tree serves all the
scores: for its splits, the classes are dealt at random among a few planes, each with a random sign.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import (
    bits,
    count_bits,
    filled,
    from_bits,
    keep_rolled,
    lane_numbers,
    lane_sum,
    maximum,
    minimum,
    rounded,
    to_float32,
    to_int32,
    to_int64,
    where,
)
from voisin.jit.load_store import OCTET, address, ahead, load, pointers, store, store_chosen
from voisin.jit.random_bits import scramble
from voisin.learners.boosting.kernels.grower import LOW_HALF, GrowthArrays, Style, Sums, grow
from voisin.learners.boosting.kernels.predictor import BLOCK, Leaves, find_leaves

# The sums of the whole numbers stay under this, and so within an int32 after rounding.
_LARGEST_SUM = 2.0**30
# Newton's step is far too long where a class is thought all but impossible. In log-odds.
_LONGEST_STEP = 10.0
_TINY = 1e-30
# Odd multipliers that turn row numbers into random bits.
_FIRST_MIX, _SECOND_MIX = 0x2C1B3C6D, 0x297A2D39
_LOG2_E = math.log2(math.e)


class RoundArrays(NamedTuple):
    classifying: bool
    # The number of rows that train.
    training: int
    # By row: its number or class, its weight in training, its weight as a held-out row, its latest leaf.
    y: Any
    weights: Any
    held: Any
    leaf: Any
    # (blocks, scores, BLOCK)
    scores: Any
    residuals: Any
    # (planes, rows)
    gradients: Any
    curvatures: Any
    # By score: its plane, its sign, and the rows' sums of absolute gradients and of curvatures.
    plane: Any
    sign: Any
    gradient: Any
    curvature: Any
    # Whole gradients and curvatures, by row of a block and as (scores, leaves).
    stats: Any
    sums: Any
    # By leaf: the sum of the leaf that its split divided, and its step.
    before: Any
    steps: Any


@kernel
def boost(
    state: RoundArrays,
    arrays: GrowthArrays,
    rules: Style,
    seed: int,
    done: int,
    out: Leaves,
    losses: NDArray[np.float64],
) -> None:
    """After ``done`` trees, fill ``out`` with more, and ``losses`` with the held-out squared residuals."""
    now, work, trees, first, size = pointers(state), pointers(arrays), pointers(out), 0, 0
    (planes, rows), width, features = arrays.stats.shape, state.scores.shape[1], arrays.bins.shape[1]
    # Each round leaves the gradients ready for the next, so the very first has a round before it.
    for tree in range(0 if done else -1, len(losses)):
        luck = scramble(seed + done + tree)
        if tree >= 0:
            sums = _draw_rows(now, work, rules, planes, rows, width, luck)
            size = trees.sizes[tree] = grow(arrays, rules, sums, scramble(luck), out, first)
            for cell in range(size * width):
                keep_rolled()
                now.sums[cell] = 0
            for start in range(0, rows, BLOCK):
                block = address(work.bins) + start * features
                find_leaves(trees, first, size, block, address(now.leaf) + start)
                _sum_leaves(now, start, width, size, ahead(trees.weight, first))
            for k in range(width):
                _take_steps(now, rules, ahead(trees.parent, first), size, k)
                for leaf in range(size):
                    keep_rolled()
                    trees.values[(first + leaf) * width + k] = rules.rate * now.steps[leaf]
        _deal_classes(now, width, planes, luck)
        loss = 0.0
        for start in range(0, rows, BLOCK):
            leaves, scores = ahead(now.leaf, start), ahead(now.scores, start * width)
            for k in range(width if size else 0):
                values = ahead(trees.values, first * width + k)
                for i in range(0, BLOCK, 4):
                    keep_rolled()
                    for j in range(4):
                        scores[k * BLOCK + i + j] += values[leaves[i + j] * width]
            _find_residuals(now, start, width)
            loss += _sketch(now, start, width, planes, rows)
        losses[max(tree, 0)] = loss
        first += size


@step
def _exp(x: Any) -> Any:
    """To six digits, and the same on every machine."""
    power = minimum(maximum(x * _LOG2_E, -50.0), 50.0)
    whole = rounded(power)
    z = (power - whole) * (1 / _LOG2_E)
    series = ((((z * (1 / 120) + 1 / 24) * z + 1 / 6) * z + 0.5) * z + 1.0) * z + 1.0
    return series * from_bits((to_int32(whole) + 127) << 23)


@step
def _find_residuals(now: Any, start: int, width: int) -> None:
    scores, residuals = ahead(now.scores, start * width), ahead(now.residuals, start * width)
    for i in range(0, BLOCK, OCTET):
        keep_rolled()
        y, top = load(now.y, start + i, OCTET), load(scores, i, OCTET)
        if width == 1:
            store(residuals, i, y - (1.0 / (1.0 + _exp(-top)) if now.classifying else top))
            continue
        total = filled(top, 0.0)
        for cell in range(i, width * BLOCK, BLOCK):
            keep_rolled()
            top = maximum(top, load(scores, cell, OCTET))
        for cell in range(i, width * BLOCK, BLOCK):
            keep_rolled()
            odds = _exp(load(scores, cell, OCTET) - top)
            store(residuals, cell, odds)
            total = total + odds
        total = 1.0 / total
        for k in range(width):
            keep_rolled()
            share = minimum(load(residuals, k * BLOCK + i, OCTET) * total, 1.0)
            store(residuals, k * BLOCK + i, where(y == k, 1.0 - share, -share))


@step
def _deal_classes(now: Any, width: int, planes: int, luck: int) -> None:
    for k in range(width):
        keep_rolled()
        word = scramble(~luck + k)
        other = ((word >> 1) & (2**31 - 1)) % (k + 1)
        now.plane[k] = now.plane[other]
        now.plane[other], now.sign[k] = k % planes, 2 * (word & 1) - 1
        now.gradient[k] = now.curvature[k] = _TINY


@step
def _derivatives(residual: Any, weights: Any, classifying: bool) -> tuple[Any, Any]:
    """Gradients and curvatures. For a class the curvature is p (1 - p), and a residual is one of the two."""
    gradient = residual * weights
    return gradient, abs(gradient) * (1.0 - abs(residual)) if classifying else weights


@step
def _packed(gradient: Any, curvature: Any) -> Any:
    return (to_int64(to_int32(rounded(gradient))) << 32) + to_int64(to_int32(rounded(curvature)))


@step
def _sketch(now: Any, start: int, width: int, planes: int, rows: int) -> float:
    """Fill a block of the planes, add to the scores' sums, and return the held-out squared residuals."""
    zero = loss = filled(OCTET, np.float32(0))
    for plane in range(planes):
        for i in range(plane * rows + start, plane * rows + start + BLOCK, OCTET):
            keep_rolled()
            store(now.gradients, i, zero)
            store(now.curvatures, i, zero)
    for k in range(width):
        residuals, plane, sign = (
            ahead(now.residuals, start * (width - 1) + k * BLOCK),
            now.plane[k] * rows,
            now.sign[k],
        )
        gradient = curvature = zero
        for i in range(start, start + BLOCK, OCTET):
            keep_rolled()
            residual = load(residuals, i, OCTET)
            g, h = _derivatives(residual, load(now.weights, i, OCTET), now.classifying)
            store(now.gradients, plane + i, load(now.gradients, plane + i, OCTET) + g * sign)
            store(now.curvatures, plane + i, load(now.curvatures, plane + i, OCTET) + h)
            gradient, curvature = gradient + abs(g), curvature + h
            loss = loss + residual * residual * load(now.held, i, OCTET)
        now.gradient[k] += lane_sum(gradient)
        now.curvature[k] += lane_sum(curvature)
    return float(lane_sum(loss))


@step
def _draw_rows(now: Any, work: Any, rules: Style, planes: int, rows: int, width: int, luck: int) -> Sums:
    """Draw each row with a chance that follows its gradient and curvature, and weigh it by the inverse."""
    gradient, curvature, drawn = 0.0, 0.0, 0
    for k in range(width):
        keep_rolled()
        gradient, curvature = gradient + now.gradient[k], curvature + now.curvature[k]
    sampling, wanted = rules.row_share < 1, rules.row_share * now.training
    # A row counts for its own gradient, or at most twice the mean gradient over the share drawn.
    room = _LARGEST_SUM / (1 + 2 / rules.row_share if sampling else 1)
    for i in range(0, rows, OCTET):
        keep_rolled()
        chosen, chance = load(now.weights, i, OCTET) > 0.0, filled(OCTET, np.float32(1))
        if sampling:
            need = filled(chance, _TINY)
            for plane in range(planes):
                keep_rolled()
                need = need + abs(load(now.gradients, plane * rows + i, OCTET)) * (0.5 / gradient)
                need = need + load(now.curvatures, plane * rows + i, OCTET) * (0.5 / curvature)
            chance = minimum(need * wanted, chance)
            word = (lane_numbers(OCTET) + (i + luck)) * _FIRST_MIX
            word = (word ^ (word >> 15)) * _SECOND_MIX
            word = (word ^ (word >> 15)) * _FIRST_MIX
            chosen = chosen & (to_float32((word >> 8) & (2**24 - 1)) + 1.0 <= chance * 2.0**24)
        factor = where(chosen, room / chance, 0.0)
        for plane in range(planes):
            keep_rolled()
            g, h = load(now.gradients, plane * rows + i, OCTET), load(now.curvatures, plane * rows + i, OCTET)
            store(
                work.stats,
                plane * rows + i,
                _packed(g * (1 / gradient) * factor, h * (1 / curvature) * factor),
            )
        store_chosen(work.rows, drawn, lane_numbers(OCTET) + i, bits(chosen))
        drawn += count_bits(bits(chosen))
    return Sums(drawn, gradient / room, curvature / room)


@step
def _sum_leaves(now: Any, start: int, width: int, size: int, masses: Any) -> None:
    """Over all the training rows, drawn or not."""
    leaves, weights = ahead(now.leaf, start), ahead(now.weights, start)
    for i in range(BLOCK):
        keep_rolled()
        masses[leaves[i]] += weights[i]
    for k in range(width):
        residuals, sums = ahead(now.residuals, start * width + k * BLOCK), ahead(now.sums, size * k)
        g_scale, h_scale = 1 / now.gradient[k], 1 / now.curvature[k]
        for i in range(0, BLOCK, OCTET):
            keep_rolled()
            g, h = _derivatives(load(residuals, i, OCTET), load(weights, i, OCTET), now.classifying)
            store(now.stats, i, _packed(g * g_scale * _LARGEST_SUM, h * h_scale * _LARGEST_SUM))
        for i in range(0, BLOCK, 4):
            keep_rolled()
            for j in range(4):
                sums[leaves[i + j]] += now.stats[i + j]


@step
def _take_steps(now: Any, rules: Style, parents: Any, size: int, k: int) -> None:
    """Undo the splits, which gives each node's sums, then redo them, each node leaning on its parent."""
    sums = ahead(now.sums, size * k)
    for leaf in range(size - 1, 0, -1):
        keep_rolled()
        now.before[leaf] = sums[parents[leaf]]
        sums[parents[leaf]] += sums[leaf]
    g_unit, h_unit = now.gradient[k] / _LARGEST_SUM, now.curvature[k] / _LARGEST_SUM
    prior, longest = rules.l2 + rules.pull + h_unit, _LONGEST_STEP if now.classifying else np.inf
    now.before[0], now.steps[0] = sums[0], 0.0
    # A tree with no split adds nothing.
    for leaf in range(size if size > 1 else 0):
        keep_rolled()
        lean = rules.pull * now.steps[parents[leaf]]
        left = ((now.before[leaf] >> 32) * g_unit + lean) / ((now.before[leaf] & LOW_HALF) * h_unit + prior)
        right = ((sums[leaf] >> 32) * g_unit + lean) / ((sums[leaf] & LOW_HALF) * h_unit + prior)
        now.steps[parents[leaf]] = min(max(left, -longest), longest)
        now.steps[leaf] = min(max(right, -longest), longest)

"""The rounds of boosting: draw rows, grow a tree, give its leaves a Newton step, and move the scores.

A row has one score for a number or for two classes, and otherwise one for each class. A residual is the
target less the prediction, or 1 for the row's class less that class's probability. One tree serves all the
scores: for its splits, the classes are dealt at random among a few planes, each with a random sign.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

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
from voisin.learners.boosting.kernels.grower import Rules, Sums, Workspace, grow
from voisin.learners.boosting.kernels.predictor import BLOCK, Leaves, find_leaves
from voisin.learners.trees.kernels.ranks import scramble

# The sums of the whole numbers stay under this, and so within an int32 after rounding.
_LARGEST_SUM = 2.0**30
# Newton's step is far too long where a class is thought all but impossible. In log-odds.
_LONGEST_STEP = 10.0
_TINY = 1e-30
_LOG2_E = math.log2(math.e)


class Progress(NamedTuple):
    classifying: bool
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
    # By score, its plane and its sign.
    plane: Any
    sign: Any
    # (scores, leaves, 2) of gradient and curvature; and, for each split, those of the leaf that it divided.
    sums: Any
    before: Any
    steps: Any


@kernel
def boost(state: Progress, arrays: Workspace, rules: Rules, seed: int, out: Leaves) -> None:
    """Fill ``out`` with further trees."""
    now, work, trees, first = pointers(state), pointers(arrays), pointers(out), 0
    (planes, rows), width, features = arrays.stats.shape, state.scores.shape[1], arrays.bins.shape[1]
    for tree in range(len(out.sizes)):
        luck = scramble(seed + tree)
        _deal_classes(now, width, planes, luck)
        gradient = curvature = weight = 0.0
        for start in range(0, rows, BLOCK):
            _find_residuals(now, start, width)
            g, h, w = _sketch(now, start, width, planes, rows)
            gradient, curvature, weight = gradient + g, curvature + h, weight + w
        sums = _draw_rows(now, work, rules, planes, rows, gradient, curvature, weight, luck)
        size = trees.sizes[tree] = grow(arrays, rules, sums, scramble(luck), out, first)
        for cell in range(2 * size * width):
            now.sums[cell] = 0
        for start in range(0, rows, BLOCK):
            find_leaves(trees, first, size, address(work.bins) + start * features, address(now.leaf) + start)
            _sum_leaves(now, start, width, size, ahead(trees.weight, first))
        for k in range(width):
            _take_steps(now, rules, ahead(trees.parent, first), size, ahead(now.sums, 2 * size * k))
            for leaf in range(size):
                keep_rolled()
                trees.values[(first + leaf) * width + k] = rules.rate * now.steps[leaf]
        for start in range(0, rows, BLOCK):
            leaves = ahead(now.leaf, start)
            for k in range(width):
                scores, values = (
                    ahead(now.scores, start * width + k * BLOCK),
                    ahead(trees.values, first * width + k),
                )
                for i in range(0, BLOCK, 4):
                    keep_rolled()
                    for j in range(4):
                        scores[i + j] += values[leaves[i + j] * width]
        first += size


@kernel
def held_loss(state: Progress) -> float:
    """The weighted sum, over the held-out rows, of half the squared error or of the log loss."""
    now, width, total = pointers(state), state.scores.shape[1], 0.0
    for start in range(0, len(state.y), BLOCK):
        _find_residuals(now, start, width)
        for i in range(BLOCK):
            if now.held[start + i] > 0:
                own = int(now.y[start + i]) if width > 1 else 0
                miss = abs(float(now.residuals[start * width + own * BLOCK + i]))
                total += now.held[start + i] * (
                    -math.log(1 + 1e-7 - miss) if now.classifying else miss * miss / 2
                )
    return total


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


@step
def _sketch(now: Any, start: int, width: int, planes: int, rows: int) -> tuple[float, float, float]:
    """Fill a block of the planes. Returns its sums of absolute gradients, of curvatures and of rows."""
    zero = filled(OCTET, np.float32(0))
    gradient = curvature = count = zero
    for i in range(start, start + BLOCK, OCTET):
        weights = load(now.weights, i, OCTET)
        for cell in range(i, planes * rows, rows):
            keep_rolled()
            store(now.gradients, cell, zero)
            store(now.curvatures, cell, zero)
        for k in range(width):
            keep_rolled()
            residual, cell = (
                load(now.residuals, start * (width - 1) + k * BLOCK + i, OCTET),
                now.plane[k] * rows + i,
            )
            size = abs(residual) * weights
            h = size * (1.0 - abs(residual)) if now.classifying else weights
            store(now.gradients, cell, load(now.gradients, cell, OCTET) + residual * weights * now.sign[k])
            store(now.curvatures, cell, load(now.curvatures, cell, OCTET) + h)
            gradient, curvature = gradient + size, curvature + h
        count = count + where(weights > 0.0, 1.0, zero)
    return float(lane_sum(gradient)), float(lane_sum(curvature)), float(lane_sum(count))


@step
def _draw_rows(
    now: Any,
    work: Any,
    rules: Rules,
    planes: int,
    rows: int,
    gradient: float,
    curvature: float,
    count: float,
    luck: int,
) -> Sums:
    """Draw each row with a chance that follows its gradient and curvature, and weigh it by the inverse."""
    gradient, curvature, drawn = max(gradient, _TINY), max(curvature, _TINY), 0
    sampling, wanted = rules.row_share < 1, rules.row_share * count
    room = _LARGEST_SUM / (1 + 1 / rules.row_share if sampling else 1)
    for i in range(0, rows, OCTET):
        keep_rolled()
        chosen, chance = load(now.weights, i, OCTET) > 0.0, filled(OCTET, np.float32(1))
        if sampling:
            need = filled(chance, _TINY)
            for cell in range(i, planes * rows, rows):
                keep_rolled()
                need = need + abs(load(now.gradients, cell, OCTET)) * (0.5 / gradient)
                need = need + load(now.curvatures, cell, OCTET) * (0.5 / curvature)
            chance = minimum(need * (2 * wanted), chance)
            word = (lane_numbers(OCTET) + (i + luck)) * 0x2C1B3C6D
            word = (word ^ (word >> 15)) * 0x297A2D39
            word = (word ^ (word >> 15)) * 0x2C1B3C6D
            chosen = chosen & (to_float32((word >> 8) & 0xFFFFFF) + 0.5 < chance * 2.0**24)
        factor = where(chosen, room / chance, 0.0)
        for cell in range(i, planes * rows, rows):
            keep_rolled()
            g = to_int32(rounded(load(now.gradients, cell, OCTET) * (1 / gradient) * factor))
            h = to_int32(rounded(load(now.curvatures, cell, OCTET) * (1 / curvature) * factor))
            store(work.stats, cell, (to_int64(g) << 32) + to_int64(h))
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
        residuals, sums = ahead(now.residuals, start * width + k * BLOCK), ahead(now.sums, 2 * size * k)
        for i in range(BLOCK):
            keep_rolled()
            cell, residual, weight = 2 * leaves[i], residuals[i], weights[i]
            miss = abs(residual)
            sums[cell] += weight * residual
            sums[cell + 1] += weight * (miss - miss * miss) if now.classifying else weight


@step
def _take_steps(now: Any, rules: Rules, parents: Any, size: int, sums: Any) -> None:
    """Undo the splits, which gives each node's sums, then redo them, each node leaning on its parent."""
    for leaf in range(size - 1, 0, -1):
        keep_rolled()
        parent = 2 * parents[leaf]
        now.before[2 * leaf], now.before[2 * leaf + 1] = sums[parent], sums[parent + 1]
        sums[parent] += sums[2 * leaf]
        sums[parent + 1] += sums[2 * leaf + 1]
    prior, longest = rules.l2 + rules.pull + _TINY, _LONGEST_STEP if now.classifying else np.inf
    now.steps[0] = min(max(sums[0] / (sums[1] + prior), -longest), longest)
    for leaf in range(1, size):
        keep_rolled()
        lean = rules.pull * now.steps[parents[leaf]]
        left = (now.before[2 * leaf] + lean) / (now.before[2 * leaf + 1] + prior)
        right = (sums[2 * leaf] + lean) / (sums[2 * leaf + 1] + prior)
        now.steps[parents[leaf]] = min(max(left, -longest), longest)
        now.steps[leaf] = min(max(right, -longest), longest)

"""Chooses the splits of one tree, from histograms of the rows' gradients and curvatures.

A row's gradient and curvature are whole numbers, side by side in one int64. So one addition counts a row,
sums do not depend on their order, and the larger child's histogram is exactly its parent's less the other's.
With several classes, a row has such a number in each of a few planes, and the planes' gains are added.

A tree may merge each feature's bins, at a random offset, which varies the cuts from tree to tree. Features go
by groups of eight: a row's eight bins are one word, and a histogram is (bins, 8), so that eight features are
scanned at once. A split's gain is G²/(H + l2) for each child, less the same for their parent.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from voisin.jit.compiling import step
from voisin.jit.lanes import (
    filled,
    keep_rolled,
    maximum,
    minimum,
    to_float32,
    to_int32,
    to_int64,
    where,
)
from voisin.jit.load_store import OCTET, address, ahead, at, load, pointers, prefetch, store
from voisin.jit.random_bits import scramble
from voisin.learners.boosting.kernels.predictor import BLOCK, Leaves

LOW_HALF = 2**32 - 1
# A leaf's rows are scattered, so each is fetched this many rows before its turn.
AHEAD = 32
# In whole units. It keeps the products in a gain within float32.
_LARGEST_L2 = 2.0**40
# No child is lighter than this, in rows of mean weight.
_LEAST_CURVATURE = 1e-3


class Style(NamedTuple):
    rate: float = 0.1
    leaves: int = 31
    depth: int = 255
    # Whether all the nodes at one depth ask the same question. If not, the best leaf is split first.
    symmetric: bool = False
    # The most bins that a tree sees of one feature.
    bins: int = 256
    # The share of the rows that a tree sees, and that of the features that a split tries.
    row_share: float = 1.0
    split_share: float = 1.0
    # At each split, each feature's gain loses a random share of itself, up to this.
    noise: float = 0.0
    least_rows: int = 1
    # Curvatures that draw a leaf's value towards 0, and towards its parent's.
    l2: float = 0.0
    pull: float = 0.0


class Sums(NamedTuple):
    """What the whole numbers in ``GrowthArrays.stats`` stand for."""

    rows: int
    gradient_unit: float
    curvature_unit: float


class GrowthArrays(NamedTuple):
    # (blocks, features, BLOCK), and each feature's number of bins.
    bins: Any
    bin_counts: Any
    # How many features this model may use, and which: most bins first, and filled out to whole groups.
    features: int
    allowed: Any
    # (planes, rows) of gradients and curvatures; the rows drawn, leaf by leaf; room to divide them.
    stats: Any
    rows: Any
    spare: Any
    # By feature allowed: the factor and offset that merge its bins, in 256ths.
    factor: Any
    offset: Any
    # (groups, rows) of merged bins, and where each group starts in a histogram.
    words: Any
    starts: Any
    # (leaves, planes, cells); the gain of each cell; the best gain of each feature.
    histograms: Any
    gains: Any
    tops: Any
    # By leaf: its span of rows, its depth, its histogram, and its sum in each plane.
    start: Any
    stop: Any
    depth: Any
    slot: Any
    totals: Any
    # By leaf: the share of its curvature that a child needs, and its best split.
    least: Any
    best_gain: Any
    best_feature: Any
    best_cut: Any


class _Shape(NamedTuple):
    rows: int
    planes: int
    features: int
    groups: int
    cells: int
    l2: float


@step
def _uniform(counter: int) -> float:
    return (scramble(counter) & LOW_HALF) / 2**32


@step
def grow(arrays: GrowthArrays, rules: Style, sums: Sums, seed: int, out: Leaves, first: int) -> int:
    """Write a tree's splits in ``out`` from ``first`` on, and return its number of leaves."""
    work, tree, (planes, rows) = pointers(arrays), pointers(out), arrays.stats.shape
    l2 = min(rules.l2 / sums.curvature_unit + 1, _LARGEST_L2)
    shape = _Shape(rows, planes, arrays.features, len(arrays.words), len(arrays.gains), l2)
    _merge_bins(work, shape, rules.bins, arrays.bins.shape[1], seed)
    work.start[0], work.stop[0], work.depth[0], work.slot[0] = 0, sums.rows, 0, 0
    _count(work, shape, 0, -1)
    for plane in range(planes):
        work.totals[plane] = _sum_up_to(work, shape, 0, plane, 0, work.starts[1] // OCTET - 1)
    size, least, depth = 1, _LEAST_CURVATURE / sums.curvature_unit, 0
    _set_least(work, shape, rules, 0, least)
    # The leaves that need a best split.
    waiting, second = 0, -1
    while size < rules.leaves:
        seed = scramble(seed + size)
        while waiting >= 0:
            _search(work, shape, rules, waiting, size if rules.symmetric else waiting + 1, seed + waiting)
            waiting, second = second, -1
        best = 0
        for leaf in range(1, 1 if rules.symmetric else size):
            keep_rolled()
            best = leaf if work.best_gain[leaf] > work.best_gain[best] else best
        feature, cut, gain = work.best_feature[best], work.best_cut[best], work.best_gain[best]
        if gain <= 0:
            break
        gain *= sums.gradient_unit * sums.gradient_unit / sums.curvature_unit
        before, depth = size, (depth if rules.symmetric else work.depth[best]) + 1
        for leaf in range(best, min(size, rules.leaves - size) if rules.symmetric else best + 1):
            final = depth >= rules.depth or size + 1 == rules.leaves
            if _split(work, shape, rules, leaf, size, feature, cut, final, least):
                tree.parent[first + size], tree.feature[first + size] = leaf, work.allowed[feature]
                finest = (256 * cut + 255 - work.offset[feature]) // work.factor[feature]
                tree.cut[first + size], tree.gain[first + size] = min(finest, 255), gain
                work.depth[leaf] = work.depth[size] = depth
                size, gain = size + 1, 0.0
        if rules.symmetric:
            if size == before or depth >= rules.depth:
                break
            waiting = 0
        elif size == before:
            # A child had fewer rows than its curvature suggested.
            work.least[best] *= 2
            waiting = best
        elif depth < rules.depth:
            waiting, second = best, before
        else:
            work.best_gain[best] = work.best_gain[before] = 0
    return size


@step
def _merge_bins(work: Any, shape: _Shape, most: int, stride: int, seed: int) -> None:
    """Fill the words, and note where each group starts in a histogram."""
    for group in range(shape.groups):
        first = OCTET * group
        widest = work.bin_counts[work.allowed[first]]
        work.starts[group + 1] = work.starts[group] + OCTET * min(widest, most + 1)
        if widest <= most and work.factor[first] == 256:
            continue
        for place in range(first, min(first + OCTET, shape.features)):
            keep_rolled()
            work.factor[place] = min(256, 256 * most // work.bin_counts[work.allowed[place]])
            work.offset[place] = scramble(seed + place) & 255
        features, factor, offset = (
            ahead(work.allowed, first),
            ahead(work.factor, first),
            ahead(work.offset, first),
        )
        for row in range(0, shape.rows, OCTET):
            keep_rolled()
            bins = ahead(work.bins, (row & -BLOCK) * (stride - 1) + row)
            low = high = filled(OCTET, np.int32(0))
            for lane in range(4):
                merged = to_int32(load(bins, BLOCK * features[lane], OCTET)) * factor[lane] + offset[lane]
                low = low | (merged >> 8 << 8 * lane)
                merged = (
                    to_int32(load(bins, BLOCK * features[lane + 4], OCTET)) * factor[lane + 4]
                    + offset[lane + 4]
                )
                high = high | (merged >> 8 << 8 * lane)
            store(work.words, group * shape.rows + row, (to_int64(low) & LOW_HALF) | (to_int64(high) << 32))


@step
def _histogram(work: Any, shape: _Shape, leaf: int, plane: int) -> Any:
    return ahead(work.histograms, (work.slot[leaf] * shape.planes + plane) * shape.cells)


@step
def _count(work: Any, shape: _Shape, leaf: int, sibling: int) -> None:
    """Make a leaf's histograms, and take them from those of its sibling, if it has one."""
    rows, start, stop = work.rows, work.start[leaf], work.stop[leaf]
    for plane in range(shape.planes):
        histogram, stats = _histogram(work, shape, leaf, plane), ahead(work.stats, plane * shape.rows)
        for cell in range(0, work.starts[shape.groups], OCTET):
            keep_rolled()
            store(histogram, cell, filled(OCTET, 0))
        for group in range(shape.groups):
            cells, words = ahead(histogram, work.starts[group]), address(work.words) + 8 * group * shape.rows
            half = shape.features - OCTET * group <= 4
            for i in range(start, stop):
                keep_rolled()
                prefetch(at(words, np.int64), rows[i + AHEAD])
                prefetch(stats, rows[i + AHEAD])
                bins, stat = at(words + 8 * rows[i], np.uint8), stats[rows[i]]
                for lane in range(4):
                    cells[OCTET * bins[lane] + lane] += stat
                if not half:
                    for lane in range(4, OCTET):
                        cells[OCTET * bins[lane] + lane] += stat
        if sibling >= 0:
            other = _histogram(work, shape, sibling, plane)
            for cell in range(0, work.starts[shape.groups], OCTET):
                keep_rolled()
                store(other, cell, load(other, cell, OCTET) - load(histogram, cell, OCTET))


@step
def _sum_up_to(work: Any, shape: _Shape, leaf: int, plane: int, feature: int, cut: int) -> int:
    cells, total = ahead(_histogram(work, shape, leaf, plane), _first_cell(work, feature)), 0
    for merged in range(cut + 1):
        keep_rolled()
        total += cells[OCTET * merged]
    return total


@step
def _first_cell(work: Any, feature: int) -> int:
    return work.starts[feature // OCTET] + feature % OCTET


@step
def _set_least(work: Any, shape: _Shape, rules: Style, leaf: int, least: float) -> None:
    """Histograms count no rows, so a child's number of rows is guessed from its share of the curvature."""
    rows, curvature = work.stop[leaf] - work.start[leaf], work.totals[leaf * shape.planes] & LOW_HALF
    guess = (rules.least_rows - 0.5) / rows if rules.least_rows > 1 else 0.0
    work.least[leaf] = (
        max(guess, max(least, 1.0) / max(curvature, 1)) if rows >= 2 * rules.least_rows else 1.0
    )


@step
def _search(work: Any, shape: _Shape, rules: Style, first: int, last: int, seed: int) -> None:
    """Find the best split for these leaves together, and note it in the first."""
    zero = filled(OCTET, np.float32(0))
    kept = np.float32(0)
    for leaf in range(first, last):
        if work.least[leaf] > 0.5:
            continue
        for plane in range(shape.planes):
            histogram, total = _histogram(work, shape, leaf, plane), work.totals[leaf * shape.planes + plane]
            gradient, curvature = total >> 32, total & LOW_HALF
            least = np.float32(max(work.least[leaf] * curvature, 1.0))
            whole = np.float32(float(gradient) * gradient / (curvature + shape.l2))
            for group in range(shape.groups):
                running, top = filled(OCTET, 0), zero
                for cell in range(work.starts[group], work.starts[group + 1], OCTET):
                    keep_rolled()
                    running = running + load(histogram, cell, OCTET)
                    g, h = to_int32(running >> 32), to_int32(running)
                    g_left, g_right = to_float32(g), to_float32(gradient - g)
                    h_left, h_right = to_float32(h), to_float32(curvature - h)
                    valid = minimum(h_left, h_right) >= least
                    h_left, h_right = h_left + shape.l2, h_right + shape.l2
                    gain = (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
                    gain = where(valid, gain - whole, zero) + load(work.gains, cell, OCTET) * kept
                    store(work.gains, cell, gain)
                    top = maximum(gain, top)
                store(work.tops, OCTET * group, top)
            kept = np.float32(1)
    best, highest = 0, 0.0
    for feature in range(shape.features if kept else 0):
        keep_rolled()
        luck = _uniform(seed + 256 * feature)
        # A feature that is not tried still serves if none of the others can split.
        score = work.tops[feature] * (1 - rules.noise * luck if luck < rules.split_share else 1e-9)
        if score > highest:
            best, highest = feature, score
    gains, top, low = ahead(work.gains, _first_cell(work, best)), work.tops[best], 0
    while highest and gains[OCTET * low] != top:
        low += 1
    # Empty bins leave a run of equal cuts. The last cut of all gains nothing, which ends the run.
    high = low
    while highest and gains[OCTET * high + OCTET] == top:
        high += 1
    work.best_gain[first], work.best_feature[first] = top if highest else 0, best
    work.best_cut[first] = low + int(_uniform(~seed) * (high - low + 1))


@step
def _split(
    work: Any,
    shape: _Shape,
    rules: Style,
    leaf: int,
    new: int,
    feature: int,
    cut: int,
    final: bool,
    least: float,
) -> bool:
    """Move a leaf's rows above the cut to a new leaf, unless either would be too small."""
    totals, new_totals = ahead(work.totals, leaf * shape.planes), ahead(work.totals, new * shape.planes)
    enough = False
    for plane in range(shape.planes):
        left = _sum_up_to(work, shape, leaf, plane, feature, cut)
        new_totals[plane] = totals[plane] - left
        smaller = min(left & LOW_HALF, new_totals[plane] & LOW_HALF)
        enough |= smaller >= max(work.least[leaf] * (totals[plane] & LOW_HALF), 1.0) * 0.999
    if not enough or (final and rules.least_rows == 1):
        return enough
    bins = at(address(work.words) + 8 * (feature // OCTET) * shape.rows + feature % OCTET, np.uint8)
    start, stop, rows, moved = work.start[leaf], work.stop[leaf], work.rows, 0
    for i in range(start, stop):
        keep_rolled()
        row = rows[i]
        prefetch(bins, 8 * rows[i + AHEAD])
        rows[i - moved] = work.spare[moved] = row
        moved += bins[8 * row] > cut
    middle = stop - moved
    for i in range(moved):
        rows[middle + i] = work.spare[i]
    if min(moved, middle - start) < rules.least_rows:
        return False
    work.stop[leaf], work.start[new], work.stop[new] = middle, middle, stop
    for plane in range(shape.planes):
        totals[plane] -= new_totals[plane]
    if not final:
        small, large = (new, leaf) if moved < middle - start else (leaf, new)
        work.slot[large] = work.slot[leaf]
        work.slot[small] = new
        _count(work, shape, small, large)
        _set_least(work, shape, rules, leaf, least)
        _set_least(work, shape, rules, new, least)
    return True

"""The best cut of a node's rows along one key, found without sorting them.

The rows are tallied in slots that follow the order of their keys, the tallies are summed from left to
right, and the cut after each slot is scored. A row's slot is whichever of these costs least:

- its key, when the keys span a short range;
- the number of rows with a smaller key, when the rows are few;
- the leading bits of its key. Cuts then hide inside the slots. Each slot's best is bounded, and those
  that might win make *windows*, whose rows are searched again in the same way. No cut is lost.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from voisin.trees.lanes import (
    WIDTH,
    bit_length,
    bits,
    last,
    load,
    load_double,
    lowest_bit,
    running_sum,
    splat,
    store,
    where,
)
from voisin.trees.node import Node
from voisin.trees.pointers import ahead, either, keep_rolled
from voisin.trees.scores import promising, score_cuts
from voisin.trees.steps import step
from voisin.trees.workspace import FEWEST_BINS, MOST_BINS, PLANE, SLOTS, SQUARED_ERROR, Rules, Work

_KEYS = 2 * WIDTH
# The costs of the three kinds of slot are compared in cells of the tally.
_PAIRS_PER_CELL = 16
_WINDOWS_COST = 1000
_ROWS_PER_BIN = 8
# A window's record holds its lowest and highest key and its parent's start and stop, then, for each
# plane, the sum of the node's rows that lie before it.
_HEADER = 4


class Cut(NamedTuple):
    score: float
    # Rows with a key up to this one go left. NO_CUT until a cut beats the score.
    key: int
    left_units: float


NO_CUT = -2


@step
def best_cut(work: Work, rules: Rules, node: Node, low: int, high: int, to_beat: float) -> Cut:
    """The best cut of the keys, which run from ``low`` to ``high``. Of tied cuts, the lowest."""
    best = Cut(to_beat, NO_CUT, 0.0)
    start, stop = node.start, node.start + node.count
    record = _HEADER + node.planes
    waiting = 0
    window = work.windows
    while True:
        count = stop - start
        by_count, shift = _choose_slots(count, high - low, node.planes)
        # A coarse tally leaves its first slot empty, so that each slot has one before it.
        keys, origin = ahead(work.key, start), low - (shift > 0) * (1 << shift)
        slots = ((high - origin) >> shift) + 1
        if by_count:
            _count_smaller(keys, count, work.slot)
            keys, origin, slots = work.slot, 0, count
        tally(work, rules, node, start, count, keys, origin, shift)
        _accumulate(work, node, slots, ahead(window, _HEADER), start > node.start)
        top = score_cuts(work, rules, node, slots)

        beats = top > best.score + node.tolerance
        if beats or (best.key != NO_CUT and top >= best.score - node.tolerance):
            score = top if beats else best.score
            slot = first_reaching(work.score, score - node.tolerance)
            key = min(origin + ((slot + 1) << shift) - 1, high)
            if by_count:
                key = work.key[start + _find(keys, slot)]
            if beats or key < best.key:
                best = take_cut(work, node, score, key, slot)
        if shift:
            needed = best.score - node.tolerance
            waiting = _push_windows(work, rules, node, slots, origin, shift, start, stop, needed, waiting)

        low = high
        while low == high:
            if not waiting:
                return best
            waiting -= 1
            window = ahead(work.windows, waiting * record)
            start = window[3]
            stop, low, high = _open_window(work, window[0], window[1], window[2], start)


@step
def _choose_slots(count: int, span: int, planes: int) -> tuple[bool, int]:
    """Whether to count smaller keys, and otherwise how many low bits of a key to ignore."""
    bins = min(max(count // _ROWS_PER_BIN, FEWEST_BINS), MOST_BINS)
    by_key = span * planes if span < SLOTS else 2**62
    by_count = count * (count // _PAIRS_PER_CELL + planes) if count < SLOTS else 2**62
    coarse = _WINDOWS_COST + 2 * bins * planes
    if by_key <= coarse or by_count <= coarse:
        return by_count < by_key, 0
    return False, bit_length(span // bins)


@step
def _count_smaller(keys: Any, count: int, slots: Any) -> None:
    for block in range(0, count, 2 * _KEYS):
        first, second = load_double(keys, block), load_double(keys, block + _KEYS)
        under_first = under_second = first - first
        for i in range(count):
            keep_rolled()
            under_first = where(first > keys[i], under_first + 1, under_first)
            under_second = where(second > keys[i], under_second + 1, under_second)
        store(slots, block, under_first)
        store(slots, block + _KEYS, under_second)


@step
def tally(
    work: Work, rules: Rules, node: Node, start: int, count: int, keys: Any, origin: int, shift: int
) -> None:
    planes, amounts, units = ahead(work.plane, start), ahead(work.amount, start), ahead(work.units, start)
    if rules.criterion == SQUARED_ERROR:
        for i in range(count):
            keep_rolled()
            slot = (keys[i] - origin) >> shift
            work.tally[planes[i] + slot] += amounts[i]
            work.tally[2 * PLANE + slot] += units[i]
    else:
        for i in range(count):
            keep_rolled()
            work.tally[planes[i] + ((keys[i] - origin) >> shift)] += amounts[i]
    if rules.min_leaf_rows > 1:
        for i in range(count):
            keep_rolled()
            work.tally[(rules.most_planes - 1) * PLANE + ((keys[i] - origin) >> shift)] += 1


@step
def _accumulate(work: Work, node: Node, slots: int, before: Any, in_window: bool) -> None:
    """Move the tally into ``work.left`` as running sums, and leave it zero."""
    for plane in range(node.planes):
        cells, left = ahead(work.tally, node.homes[plane]), ahead(work.left, plane * PLANE)
        carried = splat(before[plane] if in_window else 0)
        for slot in range(0, slots, WIDTH):
            keep_rolled()
            sums = running_sum(load(cells, slot))
            store(cells, slot, splat(0))
            store(left, slot, sums + carried)
            carried += last(sums)


@step
def take_cut(work: Work, node: Node, score: float, key: int, slot: int) -> Cut:
    """Make the cut after a slot the best so far."""
    for plane in range(node.planes):
        keep_rolled()
        work.best_left[plane] = work.left[plane * PLANE + slot]
    return Cut(score, key, work.left_weight[slot])


@step
def first_reaching(scores: Any, needed: float) -> int:
    slot = 0
    while bits(load(scores, slot) >= needed) == 0:
        slot += WIDTH
    return slot + lowest_bit(bits(load(scores, slot) >= needed))


@step
def _find(slots: Any, slot: int) -> int:
    """A row in the slot, which is not empty: an empty one only repeats the score before it."""
    i = 0
    while bits(load_double(slots, i) == slot) == 0:
        i += _KEYS
    return i + lowest_bit(bits(load_double(slots, i) == slot))


@step
def _push_windows(
    work: Work,
    rules: Rules,
    node: Node,
    slots: int,
    origin: int,
    shift: int,
    start: int,
    stop: int,
    needed: float,
    waiting: int,
) -> int:
    """Make one window of the promising slots in each vector, and return how many now wait."""
    for slot in range(0, slots - 1, WIDTH):
        alive = promising(work, rules.criterion, node, slot, needed) & (
            (1 << min(WIDTH, slots - 1 - slot)) - 1
        )
        if alive:
            before, final = slot + lowest_bit(alive), slot + bit_length(alive)
            window = ahead(work.windows, waiting * (_HEADER + node.planes))
            window[0], window[1] = origin + ((before + 1) << shift), origin + ((final + 1) << shift) - 1
            window[2], window[3] = start, stop
            for plane in range(node.planes):
                keep_rolled()
                window[_HEADER + plane] = work.left[plane * PLANE + before]
            waiting += 1
    return waiting


@step
def _open_window(work: Work, lowest: int, highest: int, start: int, stop: int) -> tuple[int, int, int]:
    """Copy the parent's rows that fall in a window after them. Return where they stop, and their range."""
    end, low, high = stop, highest, lowest
    for block in range(start, stop, _KEYS):
        keys = load_double(work.key, block)
        inside = bits((keys >= lowest) & (keys <= highest))
        while inside:
            i = block + lowest_bit(inside)
            if i >= stop:
                break
            inside &= inside - 1
            key = work.key[end] = work.key[i]
            work.plane[end], work.amount[end], work.units[end] = work.plane[i], work.amount[i], work.units[i]
            low, high = either(key < low, key, low), either(key > high, key, high)
            end += 1
    return end, low, high

"""The best cut of a node's rows along one key, found without sorting them.

The rows are tallied in slots that follow the order of their keys, the tallies become running sums, and
the cut after each slot is scored. A row's slot is whichever of these costs least:

- its key, when the keys span a short range;
- the number of rows with a smaller key, when the rows are few;
- the leading bits of its key. Cuts then hide inside the slots. Each slot's best is bounded, and those
  that might win make *windows*, whose rows are searched again in the same way. No cut is lost.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from voisin.jit.compiling import step
from voisin.jit.lanes import (
    bit_length,
    bits,
    either,
    filled,
    first_bit,
    first_lane,
    keep_rolled,
    lane_numbers,
    sums_to_end,
    to_int64,
    where,
)
from voisin.jit.load_store import OCTET, address, ahead, load, store
from voisin.learners.trees.kernels.criteria import Node, promising, score_cuts
from voisin.learners.trees.kernels.workspace import (
    FEWEST_BINS,
    KEY_LANES,
    MASK_BITS,
    MOST_BINS,
    PLANE,
    ROWS_PER_BIN,
    SLOTS,
    SQUARED_ERROR,
    WINDOW_FIELDS,
    Rules,
    Workspace,
)

NO_CUT = -2

# The costs of the three kinds of slot are estimated in cells of the tally. They change speed, never a tree.
# One vector compares this many pairs of keys.
_PAIRS_PER_CELL = KEY_LANES
# What bounding coarse slots and searching their windows adds, as a round figure.
_WINDOWS_COST = 1000
# The cost of slots that would not fit in a plane.
_NEVER = 2**62


class Cut(NamedTuple):
    score: float
    # Rows with a key up to this one go left. NO_CUT until a cut beats the score.
    key: int
    left_units: float


class Window(NamedTuple):
    """Some rows of a node, the range of their keys, and the node's sums up to the end of that range."""

    start: int
    stop: int
    low: int
    high: int
    sums: Any


class Slots(NamedTuple):
    """A row's slot is ``(keys[row] - origin) >> shift``. ``keys`` may hold counts of smaller keys."""

    keys: Any
    origin: int
    shift: int
    size: int


@step
def best_cut(
    work: Workspace, rules: Rules, node: Node, low: int, high: int, sparse: bool, to_beat: float
) -> Cut:
    """The best cut of the keys, which run from ``low`` to ``high``. Of tied cuts, the lowest.

    ``sparse`` says that most keys are probably ``low``. Those rows are then known from the others' sums.
    """
    best, waiting = Cut(to_beat, NO_CUT, 0.0), 0
    window = Window(node.start, node.start + node.size, low, high, node.totals)
    if sparse:
        window = _narrow(work, rules, Window(window.start, window.stop, low + 1, high, window.sums))
    while True:
        slots = _lay_slots(work, node, window)
        tally(work, rules, window.start, window.stop - window.start, slots)
        _accumulate(work, node, slots.size, window.sums)
        best = _improve(work, node, window, slots, score_cuts(work, rules, node, slots.size), best)
        if slots.shift:
            waiting = _push_windows(work, rules, node, window, slots, best.score - node.tolerance, waiting)
        if not waiting:
            return best
        waiting -= 1
        record = ahead(work.windows, waiting * (WINDOW_FIELDS + node.planes))
        lowest, highest, start, stop = record[0], record[1], record[2], record[3]
        window = _narrow(work, rules, Window(start, stop, lowest, highest, ahead(record, WINDOW_FIELDS)))


@step
def tally(work: Workspace, rules: Rules, start: int, count: int, slots: Slots) -> None:
    for i in range(0, count, OCTET):
        keep_rolled()
        inside = lane_numbers(OCTET) < count - i
        slot = (to_int64(load(slots.keys, i, OCTET)) - slots.origin) >> slots.shift
        _add(work, inside, load(work.plane, start + i, OCTET) + slot, ahead(work.amount, start + i))
        if rules.criterion == SQUARED_ERROR:
            _add(work, inside, slot + 2 * PLANE, ahead(work.units, start + i))
        if rules.min_leaf_rows > 1:
            _add(work, inside, slot + (rules.most_planes - 1) * PLANE, work.ones)


@step
def take_cut(work: Workspace, node: Node, score: float, key: int, slot: int) -> Cut:
    """Make the cut after a slot the best so far."""
    for plane in range(node.planes):
        keep_rolled()
        work.best_left[plane] = work.left[plane * PLANE + slot]
    return Cut(score, key, work.left_weight[slot])


@step
def first_reaching(scores: Any, needed: float) -> int:
    slot = 0
    while bits(load(scores, slot, OCTET) >= needed) == 0:
        slot += OCTET
    return slot + first_bit(bits(load(scores, slot, OCTET) >= needed))


@step
def _lay_slots(work: Workspace, node: Node, window: Window) -> Slots:
    keys, count = ahead(work.key, window.start), window.stop - window.start
    by_count, shift = _choose_slots(count, window.high - window.low, node.planes)
    # An empty first slot gives the cut before a window, and the lower end of the next slot's bound.
    empty = (window.start > node.start) | (shift > 0)
    if by_count:
        _count_smaller(keys, count, work.slot)
        return Slots(work.slot, 0 - empty, 0, count + empty)
    origin = window.low - empty * (1 << shift)
    return Slots(keys, origin, shift, ((window.high - origin) >> shift) + 1)


@step
def _improve(work: Workspace, node: Node, window: Window, slots: Slots, top: float, best: Cut) -> Cut:
    """``best``, or the cut after the first slot that scores ``top``, if that is better, or tied and lower."""
    beats = top > best.score + node.tolerance
    if not beats and (best.key == NO_CUT or top < best.score - node.tolerance):
        return best
    score = top if beats else best.score
    slot = first_reaching(work.score, score - node.tolerance)
    key = slots.origin + ((slot + 1) << slots.shift) - 1
    if address(slots.keys) == address(work.slot):
        # The slots hold counts, so a row in this one gives the key.
        key = window.low - 1 if key < 0 else work.key[window.start + _find(work.slot, key)]
    key = min(key, window.high)
    return take_cut(work, node, score, key, slot) if beats or key < best.key else best


@step
def _choose_slots(count: int, span: int, planes: int) -> tuple[bool, int]:
    """Whether to count smaller keys, and otherwise how many low bits of a key to ignore."""
    bins = min(max(count // ROWS_PER_BIN, FEWEST_BINS), MOST_BINS)
    by_key = span * planes if span < SLOTS else _NEVER
    by_count = count * (count // _PAIRS_PER_CELL + planes) if count < SLOTS else _NEVER
    coarse = _WINDOWS_COST + 2 * bins * planes
    if by_key <= coarse or by_count <= coarse:
        return by_count < by_key, 0
    return False, bit_length(span // bins)


@step
def _count_smaller(keys: Any, count: int, slots: Any) -> None:
    for block in range(0, count, 2 * KEY_LANES):
        first, second = load(keys, block, KEY_LANES), load(keys, block + KEY_LANES, KEY_LANES)
        under_first = under_second = first - first
        for i in range(count):
            keep_rolled()
            under_first = where(first > keys[i], under_first + 1, under_first)
            under_second = where(second > keys[i], under_second + 1, under_second)
        store(slots, block, under_first)
        store(slots, block + KEY_LANES, under_second)


@step
def _add(work: Workspace, inside: Any, cells: Any, amounts: Any) -> None:
    """Add eight amounts. Those past the last row go to spare cells, which costs less than a test."""
    store(work.cells, 0, where(inside, cells, to_int64(lane_numbers(OCTET)) + (PLANE - OCTET)))
    for lane in range(OCTET):
        work.tally[work.cells[lane]] += amounts[lane]


@step
def _accumulate(work: Workspace, node: Node, slots: int, ends: Any) -> None:
    """Turn the tally into the sums up to each slot, counting back from ``ends``, and leave it zero."""
    for plane in range(node.planes):
        cells, left = ahead(work.tally, node.offsets[plane]), ahead(work.left, plane * PLANE)
        through, slot = filled(OCTET, ends[plane]), (slots - 1) & -OCTET
        while slot >= 0:
            keep_rolled()
            own = load(cells, slot, OCTET)
            onward = sums_to_end(own)
            store(cells, slot, filled(OCTET, 0))
            store(left, slot, through - onward + own)
            through = through - first_lane(onward)
            slot -= OCTET


@step
def _find(slots: Any, slot: int) -> int:
    """A row in the slot, which is not empty: an empty one only repeats the score before it."""
    i = 0
    while bits(load(slots, i, KEY_LANES) == slot) == 0:
        i += KEY_LANES
    return i + first_bit(bits(load(slots, i, KEY_LANES) == slot))


@step
def _push_windows(
    work: Workspace, rules: Rules, node: Node, parent: Window, slots: Slots, needed: float, waiting: int
) -> int:
    """Make one window of the promising slots in each vector, and return how many now wait."""
    for slot in range(0, slots.size - 1, OCTET):
        inside = bits(lane_numbers(OCTET) < slots.size - 1 - slot)
        alive = promising(work, rules.criterion, node, slot, needed) & inside
        if alive:
            first, final = slot + 1 + first_bit(alive), slot + bit_length(alive)
            record = ahead(work.windows, waiting * (WINDOW_FIELDS + node.planes))
            record[0] = slots.origin + (first << slots.shift)
            record[1] = slots.origin + ((final + 1) << slots.shift) - 1
            record[2], record[3] = parent.start, parent.stop
            for plane in range(node.planes):
                keep_rolled()
                record[WINDOW_FIELDS + plane] = work.left[plane * PLANE + final]
            waiting += 1
    return waiting


@step
def _narrow(work: Workspace, rules: Rules, wide: Window) -> Window:
    """Copy, above the rows of ``wide``, those whose keys lie in its range."""
    end, low, high = wide.stop, wide.high, wide.low
    for block in range(wide.start, wide.stop, MASK_BITS):
        inside = 0
        for part in range(0, MASK_BITS, KEY_LANES):
            keys = load(work.key, block + part, KEY_LANES)
            inside |= bits((keys >= wide.low) & (keys <= wide.high)) << part
        inside &= either(wide.stop - block < MASK_BITS, (1 << (wide.stop - block)) - 1, -1)
        while inside:
            i = block + first_bit(inside)
            inside &= inside - 1
            key = work.key[end] = work.key[i]
            work.plane[end], work.amount[end] = work.plane[i], work.amount[i]
            if rules.criterion == SQUARED_ERROR:
                work.units[end] = work.units[i]
            low, high = min(key, low), max(key, high)
            end += 1
    return Window(wide.stop, end, low, high, wide.sums)

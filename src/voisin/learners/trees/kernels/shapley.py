"""Exact Shapley values of trees, where a column that is left out follows the training rows' shares.

Suppose that each column is known with the probability t. A column's Shapley value is the integral, for t
from 0 to 1, of the slope of the expected prediction in that column's own t. The slope is a polynomial, which
Gauss's rule integrates exactly from a few values of t.

Take a split that sends the share s of the training weight to the right, and a path to it that kept the share
z at its earlier splits on the same column. If the row went the way of all those, its column is known there
with the probability q = t / (t + (1 − t) z). The path then goes right with the probability s + q × lean,
where the lean is 1 − s for a row that goes right, −s for one that goes left, and 0 for one that left the path
at one of those splits. So the split gives its column

    ∫ the chance of reaching it × dq/dt × lean × (the mean value on its right − that on its left) dt.

One walk round the tree finds the chances on the way down and the means on the way up, for 32 rows at a time.
A symmetric tree repeats a few conditions, so it is walked for one row of each pattern of answers, and the
other rows copy theirs. The choice depends on the tree alone, and so a row's bits depend on no other row.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel, progress
from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import filled, from_bits, keep_rolled, multiply_add, where
from voisin.jit.load_store import (
    OCTET,
    address,
    ahead,
    aligned,
    gather_records,
    load,
    pointers,
    store,
    store_whole,
)
from voisin.locale import plural
from voisin.recipe.inputs import Floats, Rows

# A pattern of answers is a byte. Copying a condition's part costs about as much as walking two splits.
_MOST_CONDITIONS, _PATTERNS, _SPLITS_A_CONDITION = OCTET, 256, 2
# The rows of a task share the cost of preparing each tree. Its cells, 8 MB at most, stay in the cache.
_MOST_ROWS, _MOST_CELLS = 4096, 1 << 20


class Branches(NamedTuple):
    """The nodes of some trees, end to end. In a tree the root is first, and children follow their parent."""

    # Where each tree starts, and where the last ends.
    starts: NDArray[np.int64]
    # No leaf has more splits above it.
    depth: int
    # By node: its left child, counted from the root, which is odd and has the right one after it, or -1.
    left: NDArray[np.int64]
    # A split reads one line of cells. Those above its cut go right, and missing ones if it says so.
    line: NDArray[np.int64]
    cut: Floats
    missing_right: NDArray[np.uint8]
    # A categorical split has instead an entry in the pool: a count, and the levels that do not go the way of
    # missing cells. Any other node has -1.
    entry: NDArray[np.int64]
    pool: Floats
    # A leaf's training weight, above 0, and its (nodes, outputs) values. Those of a split are not read.
    weight: Floats
    values: Floats


class _Scratch(NamedTuple):
    # (points + 1, 2, points): for each number of points, the values of t and their weights.
    rules: Any
    ones: Any
    # By node: its parent, its weight, its share of its parent's, and the z of its path.
    parent: Any
    weight: Any
    share: Any
    kept: Any
    # By node: its place on the stack, which is twice its depth, plus 1 on the right; the node of its path
    # just below the last split on the same column, or 0; and the number of columns on its path.
    place: Any
    earlier: Any
    distinct: Any
    # By node: the line of cells that the walk reads, and the line of parts that it adds to.
    reads: Any
    writes: Any
    # (nodes, points, 2): q and dq/dt.
    known: Any
    # Lanes. By place: 1 if the row meets the path's conditions on that column, and the mean at each point.
    meets: Any
    means: Any
    # Lanes. By depth: the lean, and at each point its weight times the chance of reaching the split.
    leans: Any
    reach: Any
    # For a symmetric tree: a split for each condition, each row's pattern, and (conditions, _PATTERNS) of
    # the cells and the parts of one row for each pattern that is met.
    asked: Any
    patterns: Any
    sample: Any
    table: Any
    # The same parts, side by side for each pattern; the address of those of each pattern, or 0, and of each
    # row; and by condition, where its column starts among the totals.
    records: Any
    by_pattern: Any
    by_row: Any
    lines: Any


class _Block(NamedTuple):
    """Rows for a walk. Each line of their cells, factors and parts is ``stride`` long."""

    cells: Any
    factors: Any
    parts: Any
    stride: int
    rows: int
    # The leaves' values, of which each has ``outputs``, and the first ``mixed`` count.
    values: Any
    outputs: int
    mixed: int


def shapley_values(
    groups: Sequence[Callable[[], Branches]],
    X: NDArray[Any],
    lines: Callable[[NDArray[Any]], NDArray[Any]],
    columns: Rows,
    factors: Floats,
) -> Floats:
    """(rows, columns): the parts in the sum of all the trees' outputs, times the (rows, outputs) ``factors``.

    ``lines`` turns rows of ``X`` into the (lines, rows) that splits read, and ``columns`` has the column of
    each line, where the last line's is the last. A group's trees are made when they are needed.
    """
    parts = np.empty((len(X), columns[-1] + 1))
    columns = np.array(columns, np.int64)
    most = min(_MOST_ROWS, _MOST_CELLS // len(columns) + 1)
    tasks = -(-len(X) // (most * parallel.threads())) * parallel.threads()
    spans = parallel.blocks(len(X), LANES * -(-len(X) // (LANES * tasks)))
    task = plural("Working out the reasons for {n} row", "Working out the reasons for {n} rows", len(X))

    def share(span: tuple[int, int]) -> None:
        rows, count = slice(*span), span[1] - span[0]
        cells, own, totals = (
            aligned((height, count + -count % LANES), np.float64, zeroed=True)
            for height in (len(columns), *factors.shape[1:], parts.shape[1])
        )
        cells[:, :count], own[:, :count] = lines(X[rows]), factors[rows].T

        def add(group: Callable[[], Branches]) -> None:
            trees = group()
            _add_trees(trees, _work(trees, *totals.shape), columns, cells, own, totals)
            progress.advance(task, 1, len(spans) * len(groups))

        # One at a time, so that they add up in order, and Ctrl-C is heard between them.
        parallel.run(add, groups, 1)
        parts[rows] = totals[:, :count].T

    progress.advance(task, 0, len(spans) * len(groups))
    parallel.run(share, spans)
    return parts


@functools.cache
def _rules(points: int) -> Floats:
    rules = np.zeros((points + 1, 2, points))
    for count in range(1, points + 1):
        places, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :, :count] = (places + 1) / 2, weights / 2
    return rules


def _work(trees: Branches, columns: int, rows: int) -> _Scratch:
    nodes, depths = int(np.diff(trees.starts).max()), trees.depth + 1
    points = (min(depths, columns) + 1) // 2
    parent, place, earlier, distinct, reads, writes = np.empty((6, nodes), np.int64)
    stack = ((2 * depths,), (2 * depths, points), (depths,), (depths, points))
    return _Scratch._make(
        [
            *(_rules(points), np.ones(_PATTERNS), parent, *np.empty((3, nodes))),
            *(place, earlier, distinct, reads, writes, np.empty((nodes, points, 2))),
            *(aligned((*shape, LANES), np.float64) for shape in stack),
            *(np.empty(_MOST_CONDITIONS, np.int64), np.empty(rows, np.uint8)),
            *aligned((3, _MOST_CONDITIONS, _PATTERNS), np.float64, zeroed=True),
            *(np.empty(size, np.int64) for size in (_PATTERNS, rows, _MOST_CONDITIONS)),
        ]
    )


@kernel
def _add_trees(
    trees: Branches,
    arrays: _Scratch,
    columns: NDArray[np.int64],
    cells: Floats,
    factors: Floats,
    totals: Floats,
) -> None:
    every, work, (outputs, rows) = pointers(trees), pointers(arrays), factors.shape
    for tree in range(len(trees.starts) - 1):
        root, size = every.starts[tree], every.starts[tree + 1] - every.starts[tree]
        points = _follow_paths(every, work, root, size, ahead(columns, 0))
        rule = ahead(work.rules, 2 * points * arrays.rules.shape[2])
        _find_chances(every, work, root, size, rule, points)
        conditions, values = _few_conditions(every, work, root, size), ahead(every.values, root * outputs)
        block = _Block(
            ahead(cells, 0), ahead(factors, 0), ahead(totals, 0), rows, rows, values, outputs, outputs
        )
        count = _sample_patterns(every, work, conditions, block) if conditions else 0
        for output in range(outputs if conditions else 1):
            if conditions:
                own = ahead(values, output)
                block = _Block(work.sample, work.ones, work.table, _PATTERNS + 0, count, own, outputs, 1 + 0)
                for cell in range(conditions * _PATTERNS):
                    work.table[cell] = 0.0
            for row in range(0, block.rows, LANES):
                _walk(every, work, root, ahead(rule, arrays.rules.shape[2]), points, block, row)
            for condition in range(conditions):
                work.lines[condition] = rows * columns[every.line[work.asked[condition]]]
                for pattern in range(count):
                    keep_rolled()
                    work.records[pattern * OCTET + condition] = work.table[condition * _PATTERNS + pattern]
            if conditions:
                _copy_parts(work, conditions, ahead(factors, rows * output), ahead(totals, 0), rows)


@step
def _follow_paths(trees: Any, work: _Scratch, root: int, size: int, columns: Any) -> int:
    """Fill in what the walk needs by node, and return the number of points that makes it exact."""
    left, most = ahead(trees.left, root), 1
    for node in range(size - 1, -1, -1):
        keep_rolled()
        child = left[node]
        work.weight[node] = (
            trees.weight[root + node] if child < 0 else work.weight[child] + work.weight[child + 1]
        )
    work.place[0], work.distinct[0], work.kept[0] = 0, 0, 1.0
    for node in range(size):
        if left[node] < 0:
            continue
        work.reads[node] = trees.line[root + node]
        work.writes[node], below = columns[work.reads[node]], node + 0
        while below and work.writes[work.parent[below]] != work.writes[node]:
            below = work.parent[below]
        kept, distinct = work.kept[below], work.distinct[node] + (below == 0)
        work.earlier[node], most = below, max(most, distinct)
        for side in range(2):
            child = left[node] + side
            work.parent[child], work.place[child] = node, (work.place[node] | 1) + 1 + side
            work.share[child] = work.weight[child] / work.weight[node]
            work.kept[child], work.distinct[child] = kept * work.share[child], distinct
    return (most + 1) // 2


@step
def _find_chances(trees: Any, work: _Scratch, root: int, size: int, rule: Any, points: int) -> None:
    for node in range(size):
        if trees.left[root + node] >= 0:
            kept, known = work.kept[work.earlier[node]], ahead(work.known, 2 * node * points)
            for point in range(points):
                keep_rolled()
                inverse = 1 / (rule[point] + (1 - rule[point]) * kept)
                known[2 * point], known[2 * point + 1] = rule[point] * inverse, kept * inverse * inverse


@step
def _few_conditions(trees: Any, work: _Scratch, root: int, size: int) -> int:
    """How many different conditions a tree has, if they are few enough for patterns to pay, and else 0."""
    count = 0
    for node in range(root, root + size):
        if trees.left[node] >= 0 and _condition_of(trees, work, node, count) == count:
            if count == _MOST_CONDITIONS:
                return 0
            work.asked[count] = node
            count += 1
    if size // 2 <= _SPLITS_A_CONDITION * count:
        return 0
    for node in range(size):
        keep_rolled()
        work.reads[node] = work.writes[node] = _condition_of(trees, work, root + node, count)
    return count


@step
def _condition_of(trees: Any, work: _Scratch, node: int, count: int) -> int:
    for condition in range(count):
        keep_rolled()
        other = work.asked[condition]
        if (
            (trees.line[other] == trees.line[node])
            & (trees.cut[other] == trees.cut[node])
            & (trees.missing_right[other] == trees.missing_right[node])
            & (trees.entry[other] == trees.entry[node])
        ):
            return condition
    return count


@step
def _sample_patterns(trees: Any, work: _Scratch, conditions: int, block: _Block) -> int:
    """Copy the cells of the first row with each pattern, and give the patterns records in that order."""
    for row in range(0, block.rows, LANES):
        pattern = filled(LANES, 0.0)
        for condition in range(conditions):
            keep_rolled()
            node = work.asked[condition]
            cells = load(block.cells, trees.line[node] * block.stride + row)
            pattern = pattern + pattern + _goes_right(trees, node, cells)
        store_whole(work.patterns, row, pattern)
    for number in range(_PATTERNS):
        work.by_pattern[number] = 0
    count = 0
    for row in range(block.rows):
        number = work.patterns[row]
        if not work.by_pattern[number]:
            for condition in range(conditions):
                keep_rolled()
                line = trees.line[work.asked[condition]]
                work.sample[condition * _PATTERNS + count] = block.cells[line * block.stride + row]
            work.by_pattern[number] = address(work.records) + 8 * OCTET * count
            count += 1
        work.by_row[row] = work.by_pattern[number]
    return count


@step
def _copy_parts(work: _Scratch, conditions: int, factors: Any, totals: Any, rows: int) -> None:
    """Each row adds the parts of its pattern."""
    for row in range(0, rows, OCTET):
        parts, factor = gather_records(ahead(work.by_row, row), OCTET), load(factors, row, OCTET)
        for condition in range(OCTET):
            if condition < conditions:
                place = work.lines[condition] + row
                store(totals, place, load(totals, place, OCTET) + factor * from_bits(parts[condition]))


@step
def _goes_right(trees: Any, node: int, cells: Any) -> Any:
    """1 or 0 in each lane."""
    missing, entry = 1.0 if trees.missing_right[node] else 0.0, trees.entry[node]
    if entry < 0:
        return where(cells == cells, where(cells > trees.cut[node], filled(LANES, 1.0), 0.0), missing)
    right = filled(LANES, missing)
    for level in range(entry + 1, entry + 1 + int(trees.pool[entry])):
        keep_rolled()
        right = where(cells == trees.pool[level], 1 - missing, right)
    return right


@step
def _walk(trees: Any, work: _Scratch, root: int, weights: Any, points: int, block: _Block, row: int) -> None:
    left, node = ahead(trees.left, root), 0
    store(work.meets, 0, filled(LANES, 1.0))
    for point in range(points):
        keep_rolled()
        store(work.reach, LANES * point, filled(LANES, weights[point]))
    while True:
        while left[node] >= 0:
            cells = load(block.cells, work.reads[node] * block.stride + row)
            _go_down(work, node, left[node], _goes_right(trees, root + node, cells), points)
            node = left[node]
        values = ahead(block.values, node * block.outputs)
        value = load(block.factors, row) * values[0]
        for output in range(1, block.mixed):
            keep_rolled()
            value = multiply_add(load(block.factors, output * block.stride + row), values[output], value)
        store(work.means, LANES * points * work.place[node], value)
        while node and not node & 1:
            node = work.parent[node]
            place = work.writes[node] * block.stride + row
            store(block.parts, place, load(block.parts, place) + _come_up(work, left, node, points))
        if not node:
            return
        node += 1


@step
def _go_down(work: _Scratch, node: int, left: int, right: Any, points: int) -> None:
    depth, meets = work.place[node] >> 1, load(work.meets, LANES * work.place[work.earlier[node]])
    store(work.leans, LANES * depth, meets * (right - work.share[left + 1]))
    store(work.meets, LANES * (2 * depth + 2), meets - meets * right)
    store(work.meets, LANES * (2 * depth + 3), meets * right)
    if node:
        lean = load(work.leans, LANES * (depth - 1)) * (1.0 - 2 * (node & 1))
        known, above = ahead(work.known, 2 * work.parent[node] * points), LANES * points * (depth - 1)
        reach, share = ahead(work.reach, above), work.share[node]
        for point in range(points):
            keep_rolled()
            chance = multiply_add(lean, known[2 * point], share)
            store(reach, LANES * (points + point), load(reach, LANES * point) * chance)


@step
def _come_up(work: _Scratch, left: Any, node: int, points: int) -> Any:
    """Write a split's mean at each point, and return what it gives its column."""
    depth, child, size = work.place[node] >> 1, left[node], LANES * points
    low, high = ahead(work.means, size * (2 * depth + 2)), ahead(work.means, size * (2 * depth + 3))
    # A leaf has one value for all the points.
    low_step, high_step = LANES * (left[child] >= 0), LANES * (left[child + 1] >= 0)
    means, reach = ahead(work.means, size * work.place[node]), ahead(work.reach, size * depth)
    lean, known = load(work.leans, LANES * depth), ahead(work.known, 2 * node * points)
    part, share = filled(LANES, 0.0), work.share[child + 1]
    for point in range(points):
        keep_rolled()
        lower = load(low, low_step * point)
        gap = load(high, high_step * point) - lower
        store(means, LANES * point, multiply_add(multiply_add(lean, known[2 * point], share), gap, lower))
        part = multiply_add(load(reach, LANES * point) * gap, known[2 * point + 1], part)
    return part * lean

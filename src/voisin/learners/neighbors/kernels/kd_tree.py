"""Shortlists by walking a k-d tree, nearest box first, and skipping the boxes beyond the limit.

A node is a range of positions. It is cut in two at the mean of its most varied column, which always
falls between distinct values, and the largest part is cut again, until the node has up to LANES
children. A leaf has, by default, up to LANES points. Either is then tested in one pass over the columns.
Each child's box is the tightest that holds its points.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import (
    any_lane,
    bits,
    filled,
    first_bit,
    highest,
    lane_numbers,
    lane_sum,
    lowest,
    maximum,
    minimum,
    multiply_add,
    where,
)
from voisin.jit.load_store import ahead, aligned, load, signed, store, unsigned
from voisin.learners.neighbors.kernels.metric import add_term, add_weight, join, to_key
from voisin.learners.neighbors.kernels.shortlist import (
    END_MARGIN,
    NO_LIMIT,
    KeyBound,
    Shortlists,
    append,
    first_lanes,
    first_limit,
    mark_left,
    odd_lines,
    partition,
    scratch,
    tighten,
    worth_tightening,
)
from voisin.learners.neighbors.kernels.space import MetricSpace, in_parts

# These steer the shape of the tree and the order of the walk, so none can change an answer.
# Each level up holds this many times more points. Cuts are uneven, so it leaves spare children.
_FAN = 18
# A cut is chosen from this many runs of LANES points, and one more for each 2^10 points of the node.
_SAMPLED_RUNS, _POINTS_PER_RUN_BITS = 4, 10
# Lopsided cuts, as of one-hot columns, could go on for as many levels as there are columns.
_LEVELS_BY_VALUE = 8
# A task has enough cells to repay waking a thread. Nodes differ in size, so a thread takes several tasks.
_CELLS_PER_TASK, _TASKS_PER_THREAD = 1 << 16, 4
# A smaller tree stays in the cache of one core, in whatever order the queries come.
_CACHE_BYTES = 1 << 20
# From this many queries, they are sorted into groups, each of which meets one part in this many of the cache.
_FEW_QUERIES, _CACHE_PARTS = 2_000, 16
# A limit has mostly settled after this many visits, and one more for every eight neighbours. For this many
# more, leaves still often hold a neighbour.
_VISITS_TO_SETTLE, _FRUITFUL_VISITS = 3, 16
# The points to spare when asking whether a list is worth tightening.
_SPARE = 2


class PointColumns(NamedTuple):
    """Points column by column, with their numbers. Both have LANES of padding."""

    columns: NDArray[Any]
    numbers: NDArray[np.int32]


class KDNodes(NamedTuple):
    """Node 0 is the root."""

    # (nodes, LANES + 1): see ``_grow``.
    edges: NDArray[np.int32]
    # (nodes, LANES): the number of each child that is itself a node, and 0 for a leaf.
    children: NDArray[np.int32]
    # (nodes, columns, 2, LANES): the lowest and highest coordinates in each child.
    boxes: NDArray[Any]


class KDTree:
    """The points in a tree, as float32; or as float64, where the table spans too many scales for that."""

    # In one call.
    most_queries = 1024

    def __init__(self, space: MetricSpace, leaf: int = LANES, dtype: Any = np.float32) -> None:
        self.space = space
        self.n_points = len(space.firsts)
        self.bound = space.bound(dtype)
        self.points = _by_column(space, space.X, space.firsts, dtype)
        levels = _grow(self.points, len(space.firsts), leaf)
        self.depth = len(levels)
        edges = np.concatenate(levels)
        children = np.zeros((len(edges), LANES), np.int32)
        children[edges[:, 1:] - edges[:, :-1] > leaf] = np.arange(1, len(edges))
        self.nodes = KDNodes(edges, children, aligned((len(edges), space.columns, 2, LANES), dtype))
        columns = self.points.columns
        # A node counts as a row of so many cells.
        cells = 4 * LANES * space.columns
        in_parts(lambda part: _box_leaves(columns, self.nodes, *part), len(edges), cells)
        _box_nodes(self.nodes)

    def order(self, queries: NDArray[Any]) -> NDArray[np.int32]:
        """Near queries one after another, so that each finds its leaves in the cache."""
        rows = np.arange(len(queries), dtype=np.int32)
        if self.points.columns.nbytes < _CACHE_BYTES or len(queries) < _FEW_QUERIES:
            return rows
        points = _by_column(self.space, queries, rows, np.float32)
        group = len(rows) * _CACHE_BYTES // _CACHE_PARTS // self.points.columns.nbytes
        _grow(points, len(rows), max(group, 2 * LANES))
        return points.numbers[: len(rows)]

    def pack_queries(self, queries: NDArray[Any], rows: NDArray[np.int32]) -> tuple[Any, NDArray[np.float64]]:
        """These queries in the tree's coordinates, and their sizes."""
        packed = np.empty((len(rows), self.space.columns, 1), self.points.columns.dtype)
        return packed, self.space.pack(queries, rows, packed)

    def shortlist(self, packed: NDArray[Any], lists: Shortlists, k: int) -> int:
        """Returns how many nodes and leaves were visited."""
        term, path = self.space.key_term_for(packed), scratch(_path, self.depth)
        return _walk(term, self.bound, self.points, self.nodes, packed, lists, k, *path)


def _by_column(space: MetricSpace, source: NDArray[Any], rows: NDArray[np.int32], dtype: Any) -> PointColumns:
    """These rows in the space's coordinates, numbered from 0."""
    # A vector may be read from the last point on. The second LANES covers the rounding to lines.
    length = odd_lines(len(rows) + 2 * LANES)
    columns = aligned((1, space.columns, length), dtype)
    columns[0, :, len(rows) :] = 0
    space.pack(source, rows, columns)
    return PointColumns(columns[0], np.arange(length, dtype=np.int32))


def _grow(points: PointColumns, count: int, leaf: int = LANES) -> list[NDArray[np.int32]]:
    """Reorder the points, and return for each level from the root the edges of its nodes' children.

    Child c of a node holds the positions ``edges[node, c]:edges[node, c + 1]``. It is a node of the
    next level if they are more than ``leaf``.
    """
    levels: list[NDArray[np.int32]] = []
    starts, stops = np.zeros(1, np.int32), np.full(1, count, np.int32)
    while len(starts):
        edges = np.empty((len(starts), LANES + 1), np.int32)
        edges[:, 0], edges[:, 1:] = starts, stops[:, np.newaxis]
        _divide_level(points, edges, leaf, len(levels) < _LEVELS_BY_VALUE)
        levels.append(edges)
        large = edges[:, 1:] - edges[:, :-1] > leaf
        starts, stops = edges[:, :-1][large], edges[:, 1:][large]
    return levels


def _divide_level(points: PointColumns, edges: NDArray[np.int32], leaf: int, by_value: bool) -> None:
    sizes = edges[:, -1] - edges[:, 0]
    # ``partition`` may write the whole of a node, and up to two vectors beyond.
    room, total = int(sizes.max()) + 2 * LANES, int(sizes.sum())

    def divide(part: tuple[int, int]) -> None:
        values, numbers, sides = scratch(_spare, room)
        values = values.view(points.columns.dtype)
        _divide(points, edges[part[0] : part[1]], leaf, by_value, values, numbers, sides)

    tasks = 1 + min(total * len(points.columns) // _CELLS_PER_TASK, _TASKS_PER_THREAD * parallel.threads())
    parallel.run(divide, parallel.blocks(len(edges), -(-len(edges) // tasks)))


def _spare(room: int) -> tuple[NDArray[Any], ...]:
    """Room for one column of either type, for the points' numbers, and for a word of sides to each vector."""
    return aligned((room,), np.float64), aligned((room,), np.int32), np.empty(room // LANES, np.int64)


@kernel
def _divide(
    points: PointColumns, edges: Any, leaf: int, by_value: bool, values: Any, numbers: Any, sides: Any
) -> None:
    """Each row of ``edges`` comes as one child and empty ones."""
    length = points.columns.shape[1]
    for node in range(len(edges)):
        at = node * (LANES + 1)
        most = leaf
        while most * _FAN < edges[node, LANES] - edges[node, 0]:
            most *= _FAN
        for _ in range(LANES - 1):
            ends = load(edges, at + 1)
            sizes = ends - load(edges, at)
            size = signed(highest(sizes))
            if size <= most:
                break
            child = first_bit(bits(sizes == size))
            start = signed(edges[node, child])
            left = _choose_sides(points.columns, start, size, sides) if by_value else 0
            if 0 < left < size:
                for column in range(len(points.columns)):
                    if _varies(points.columns, column * length + start, size):
                        partition(points.columns, column * length + start, size, sides, values)
                partition(points.numbers, start, size, sides, numbers)
            else:
                left = size // 2
            shifted = where(lane_numbers() == child, start + left, load(edges, at))
            store(edges, at + 1, where(lane_numbers() < child, ends, shifted))


@step
def _choose_sides(columns: Any, start: int, size: int, sides: Any) -> int:
    """Set the bits of the points that go left, and count them."""
    length = columns.shape[1]
    # Runs of LANES points, evenly spaced, stand for the node. It is larger than a leaf, so they are several.
    runs = min((size + LANES - 1) // LANES, _SAMPLED_RUNS + (size >> _POINTS_PER_RUN_BITS))
    spacing = (size - LANES) // (runs - 1)
    share = np.float32(1 / (runs * LANES))
    best, cut, widest = 0, 0.0, -1.0
    for column in range(len(columns)):
        at = column * length + start
        # Offsets from one of the values keep the variance from cancelling. A missing cell adds nothing.
        origin = columns[column, start]
        origin = origin if origin == origin else np.float32(0)
        sums = squares = filled(load(columns, at), 0)
        for run in range(runs):
            offsets = load(columns, at + run * spacing) - origin
            offsets = where(offsets == offsets, offsets, 0)
            sums = sums + offsets
            squares = multiply_add(offsets, offsets, squares)
        mean = lane_sum(sums) * share
        variance = lane_sum(squares) * share - mean * mean
        if variance > widest:
            best, cut, widest = column, origin + mean, variance
    return mark_left(columns, best * length + start, size, cut, sides)


@step
def _varies(array: Any, start: int, size: int) -> bool:
    """Below the first few cuts, most indicators no longer do."""
    value = ahead(array, start)[0]
    for done in range(0, size, LANES):
        if ~bits(load(array, start + done) == value) & first_lanes(size - done):
            return True
    return False


@kernel
def _box_leaves(columns: Any, nodes: KDNodes, start: int, stop: int) -> None:
    for node in range(start, stop):
        for column in range(len(columns)):
            for child in range(LANES):
                first, last = nodes.edges[node, child], nodes.edges[node, child + 1]
                lows = filled(load(columns, 0), math.inf)
                highs = -lows
                for position in range(first, first if nodes.children[node, child] else last, LANES):
                    values = load(columns, column * columns.shape[1] + position)
                    held = lane_numbers() < last - position
                    # A missing cell is at no distance from anything in its column.
                    lows = where(held, minimum(maximum(values, -math.inf), lows), lows)
                    highs = where(held, maximum(minimum(values, math.inf), highs), highs)
                nodes.boxes[node, column, 0, child] = lowest(lows)
                nodes.boxes[node, column, 1, child] = highest(highs)


@kernel
def _box_nodes(nodes: KDNodes) -> None:
    """Children come after their parents, so going backwards finds their boxes ready."""
    columns = nodes.boxes.shape[1]
    for node in range(len(nodes.edges) - 1, -1, -1):
        for child in range(LANES):
            inner = nodes.children[node, child]
            for column in range(columns if inner else 0):
                at = (inner * columns + column) * 2 * LANES
                nodes.boxes[node, column, 0, child] = lowest(load(nodes.boxes, at))
                nodes.boxes[node, column, 1, child] = highest(load(nodes.boxes, at + LANES))


def _path(depth: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """A walk has one node open at each level."""
    return np.empty(depth, np.int32), aligned((depth, LANES), np.float32)


@kernel
def _walk(
    term: Any,
    bound: KeyBound,
    points: PointColumns,
    nodes: KDNodes,
    packed: Any,
    lists: Shortlists,
    k: int,
    path: Any,
    pending: Any,
) -> int:
    """``path`` holds the open node of each level, and ``pending`` the keys of its boxes yet to visit."""
    visits = lists.starts[0] = signed(0)
    for query in range(len(packed)):
        start, count, due = lists.starts[query], signed(0), k
        limit = lists.limits[query] = first_limit(bound, lists.radii[query], lists.sizes[query])
        # Once the limit has settled, finding the nearest leaf no longer pays.
        settled = visits + _VISITS_TO_SETTLE + (k >> 3 if limit == NO_LIMIT else 0)
        level = path[0] = signed(0)
        store(pending, 0, _box_keys(term, nodes, level, packed, query))
        while level >= 0:
            boxes, node = load(pending, level * LANES), signed(path[unsigned(level)])
            if not any_lane(boxes <= limit):
                level -= 1
                continue
            nearest = lowest(boxes)
            is_leaf = load(nodes.children, node * LANES) == 0
            taken = (boxes <= (limit if visits > settled else nearest)) & is_leaf
            leaves = bits(taken)
            if not leaves:
                child = first_bit(bits(boxes == nearest))
                store(pending, level * LANES, where(lane_numbers() == child, math.inf, boxes))
                level, visits = level + 1, visits + 1
                inner = path[unsigned(level)] = signed(nodes.children[unsigned(node), unsigned(child)])
                store(pending, level * LANES, _box_keys(term, nodes, inner, packed, query))
                continue
            store(pending, level * LANES, where(taken, math.inf, boxes))
            first = last = signed(0)
            while leaves or first < last:
                if first >= last:
                    child = first_bit(leaves)
                    leaves &= leaves - 1
                    first = nodes.edges[unsigned(node), unsigned(child)]
                    last = nodes.edges[unsigned(node), unsigned(child + 1)]
                keys = _leaf_keys(term, points.columns, first, packed, query)
                chosen = bits(keys <= limit) & first_lanes(last - first)
                # Early leaves often hold a neighbour, so a branch on that would often be mispredicted.
                if (chosen != 0) | (visits < settled + _FRUITFUL_VISITS):
                    count += append(lists, start + count, keys, load(points.numbers, first), chosen)
                    if count >= min(due, lists.room - END_MARGIN):
                        count = tighten(lists, bound, query, start, count, k)
                        # The next time is when the list has grown by half.
                        limit, due = lists.limits[query], count + (count >> 1) + _SPARE
                        leaves &= bits(boxes <= limit)
                first, visits = first + LANES, visits + 1
        if worth_tightening(count, k, _SPARE):
            count = tighten(lists, bound, query, start, count, k)
        lists.starts[query + 1] = start + count
    return visits


@step
def _box_keys(term: Any, nodes: KDNodes, node: int, packed: Any, query: int) -> Any:
    """For each child, a key that obeys the bound for every point in it; infinite for an empty child."""
    columns = packed.shape[1]
    total = other = weight = filled(load(nodes.boxes, 0), 0)
    for column in range(columns):
        at, value = (node * columns + column) * 2 * LANES, packed[query, column, 0]
        gap = maximum(maximum(load(nodes.boxes, at) - value, value - load(nodes.boxes, at + LANES)), 0)
        total, other = add_term(term, other, gap, column), total
        weight = add_weight(term, weight, gap, column)
    edges = node * (LANES + 1)
    has_points = load(nodes.edges, edges) < load(nodes.edges, edges + 1)
    return where(has_points, to_key(term, join(term, total, other), weight), math.inf)


@step
def _leaf_keys(term: Any, columns: Any, first: int, packed: Any, query: int) -> Any:
    """Two totals take turns, here and for boxes, so that a column need not wait for the one before."""
    total = other = weight = filled(load(columns, 0), 0)
    for column in range(len(columns)):
        gap = load(columns, column * columns.shape[1] + first) - packed[query, column, 0]
        total, other = add_term(term, other, gap, column), total
        weight = add_weight(term, weight, gap, column)
    return to_key(term, join(term, total, other), weight)

"""Shortlists by walking a tree of boxes, nearest box first, and skipping those beyond the limit.

A node has up to LANES children and a leaf, by default, up to LANES points, so either is one pass over
the columns.
Boxes are the tightest that hold their points.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel, lean_step
from voisin.neighbors.search.dispatch import typed_once
from voisin.neighbors.search.frame import Frame, in_parts
from voisin.neighbors.search.growth import Cloud, grow, spread_out
from voisin.neighbors.search.scratch import scratch
from voisin.neighbors.search.shortlist import (
    NO_LIMIT,
    Gauge,
    Shortlists,
    append,
    first_lanes,
    first_limit,
    tighten,
)
from voisin.neighbors.search.terms import add_term, add_weight, join, to_key
from voisin.simd.across import any_lane, bits, first_bit, highest, lowest
from voisin.simd.host import LANES
from voisin.simd.lanes import filled, lane_numbers, maximum, minimum, where
from voisin.simd.memory import aligned, load, signed, store, unsigned

_CACHE_BYTES = 1 << 20
_FEW_QUERIES = 2_000


class Nodes(NamedTuple):
    """Node 0 is the root."""

    # (nodes, LANES + 1): see ``grow``.
    edges: NDArray[np.int32]
    # (nodes, LANES): the number of each child that is itself a node, and 0 for a leaf.
    children: NDArray[np.int32]
    # (nodes, columns, 2, LANES): the lowest and highest coordinates in each child.
    boxes: NDArray[Any]


class Tree:
    """The points in a tree, as float32; or as float64, where the table spans too many scales for that."""

    most_queries = 1024

    def __init__(self, frame: Frame, leaf: int = LANES, dtype: Any = np.float32) -> None:
        self.frame = frame
        self.n_points = len(frame.firsts)
        self.gauge = frame.gauge(dtype)
        self.cloud = spread_out(frame, frame.X, frame.firsts, dtype)
        levels = grow(self.cloud, len(frame.firsts), leaf)
        self.depth = len(levels)
        edges = np.concatenate(levels)
        children = np.zeros((len(edges), LANES), np.int32)
        children[edges[:, 1:] - edges[:, :-1] > leaf] = np.arange(1, len(edges))
        self.nodes = Nodes(edges, children, aligned((len(edges), frame.columns, 2, LANES), dtype))
        columns = self.cloud.columns
        in_parts(lambda part: _box_leaves(columns, self.nodes, *part), len(edges), 128 * frame.columns)
        _box_nodes(self.nodes)

    def order(self, queries: NDArray[Any]) -> NDArray[np.int32]:
        """Near queries one after another, so that each finds its leaves in the cache."""
        rows = np.arange(len(queries), dtype=np.int32)
        if self.cloud.columns.nbytes < _CACHE_BYTES or len(queries) < _FEW_QUERIES:
            return rows
        cloud = spread_out(self.frame, queries, rows, np.float32)
        # Each group of queries then covers points that take a small part of the cache.
        grow(cloud, len(rows), max(len(rows) * _CACHE_BYTES // 16 // self.cloud.columns.nbytes, 2 * LANES))
        return cloud.numbers[: len(rows)]

    def probes(self, queries: NDArray[Any], rows: NDArray[np.int32]) -> tuple[Any, NDArray[np.float64]]:
        """These queries in the tree's coordinates, and their sizes."""
        packed = np.empty((len(rows), self.frame.columns, 1), self.cloud.columns.dtype)
        return packed, self.frame.pack(queries, rows, packed)

    def shortlist(self, probes: NDArray[Any], lists: Shortlists, k: int) -> int:
        """Returns how many nodes and leaves were visited."""
        term, k, path = self.frame.key_term, k or self.n_points, scratch(_path, self.depth)
        return _walk(
            (type(term), probes.dtype), term, self.gauge, self.cloud, self.nodes, probes, lists, k, *path
        )


def _path(depth: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    return np.empty(depth, np.int32), aligned((depth, LANES), np.float32)


@lean_kernel
def _box_leaves(columns: Any, nodes: Nodes, start: int, stop: int) -> None:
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


@lean_kernel
def _box_nodes(nodes: Nodes) -> None:
    """Children come after their parents, so going backwards finds their boxes ready."""
    columns = nodes.boxes.shape[1]
    for node in range(len(nodes.edges) - 1, -1, -1):
        for child in range(LANES):
            inner = nodes.children[node, child]
            for column in range(columns if inner else 0):
                at = (inner * columns + column) * 2 * LANES
                nodes.boxes[node, column, 0, child] = lowest(load(nodes.boxes, at))
                nodes.boxes[node, column, 1, child] = highest(load(nodes.boxes, at + LANES))


@typed_once
@lean_kernel
def _walk(
    term: Any,
    gauge: Gauge,
    cloud: Cloud,
    nodes: Nodes,
    probes: Any,
    lists: Shortlists,
    k: int,
    path: Any,
    pending: Any,
) -> int:
    """``path`` holds the open node of each level, and ``pending`` the keys of its boxes yet to visit."""
    visits = lists.starts[0] = signed(0)
    for query in range(len(probes)):
        start, count, due = lists.starts[query], signed(0), k
        limit = lists.limits[query] = first_limit(gauge, lists.radii[query], lists.sizes[query])
        # After this many visits the limit has mostly settled, and finding the nearest leaf no longer pays.
        settled = visits + 3 + (k >> 3 if limit == NO_LIMIT else 0)
        level = path[0] = signed(0)
        store(pending, 0, _box_keys(term, nodes, level, probes, query))
        while level >= 0:
            boxes, node = load(pending, level * LANES), signed(path[unsigned(level)])
            if not any_lane(boxes <= limit):
                level -= 1
                continue
            nearest = lowest(boxes)
            taken = (boxes <= (limit if visits > settled else nearest)) & (
                load(nodes.children, node * LANES) == 0
            )
            leaves = bits(taken)
            if not leaves:
                child = first_bit(bits(boxes == nearest))
                store(pending, level * LANES, where(lane_numbers() == child, math.inf, boxes))
                level, visits = level + 1, visits + 1
                inner = path[unsigned(level)] = signed(nodes.children[unsigned(node), unsigned(child)])
                store(pending, level * LANES, _box_keys(term, nodes, inner, probes, query))
                continue
            store(pending, level * LANES, where(taken, math.inf, boxes))
            first = last = signed(0)
            while leaves or first < last:
                if first >= last:
                    child = first_bit(leaves)
                    leaves &= leaves - 1
                    first, last = (
                        nodes.edges[unsigned(node), unsigned(child)],
                        nodes.edges[unsigned(node), unsigned(child + 1)],
                    )
                keys = _leaf_keys(term, cloud.columns, first, probes, query)
                chosen = bits(keys <= limit) & first_lanes(last - first)
                # Early leaves often hold a neighbour, so a branch on that would often be mispredicted.
                if (chosen != 0) | (visits < settled + 16):
                    count += append(lists, start + count, keys, load(cloud.numbers, first), chosen)
                    if count >= min(due, lists.room - 2 * LANES):
                        count = tighten(lists, gauge, query, start, count, k)
                        limit, due = lists.limits[query], count + (count >> 1) + 2
                        leaves &= bits(boxes <= limit)
                first, visits = first + LANES, visits + 1
        if count > k + (k >> 2) + 2:
            count = tighten(lists, gauge, query, start, count, k)
        lists.starts[query + 1] = start + count
    return visits


@lean_step
def _box_keys(term: Any, nodes: Nodes, node: int, probes: Any, query: int) -> Any:
    """For each child, a key that obeys the gauge for every point in it; infinite for an empty child."""
    columns = probes.shape[1]
    total = other = weight = filled(load(nodes.boxes, 0), 0)
    for column in range(columns):
        at, value = (node * columns + column) * 2 * LANES, probes[query, column, 0]
        gap = maximum(maximum(load(nodes.boxes, at) - value, value - load(nodes.boxes, at + LANES)), 0)
        total, other = add_term(term, other, gap, column), total
        weight = add_weight(term, weight, gap, column)
    edges = node * (LANES + 1)
    return where(
        load(nodes.edges, edges) < load(nodes.edges, edges + 1),
        to_key(term, join(term, total, other), weight),
        math.inf,
    )


@lean_step
def _leaf_keys(term: Any, columns: Any, first: int, probes: Any, query: int) -> Any:
    """Two totals take turns, here and for boxes, so that a column need not wait for the one before."""
    total = other = weight = filled(load(columns, 0), 0)
    for column in range(len(columns)):
        gap = load(columns, column * columns.shape[1] + first) - probes[query, column, 0]
        total, other = add_term(term, other, gap, column), total
        weight = add_weight(term, weight, gap, column)
    return to_key(term, join(term, total, other), weight)

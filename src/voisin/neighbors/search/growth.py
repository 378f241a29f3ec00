"""Divides points into nested groups of near ones, by reordering their columns in place.

A node is a range of positions. It is cut in two at the mean of its most varied column, which always
falls between distinct values, and the largest part is cut again, until the node has up to LANES
children. One vector operation can then test all of them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.kernels import lean_kernel, lean_step
from voisin.neighbors.search.frame import Frame
from voisin.neighbors.search.scratch import scratch
from voisin.neighbors.search.shortlist import first_lanes
from voisin.simd.across import bits, count_bits, first_bit, highest, lane_sum
from voisin.simd.host import LANES
from voisin.simd.lanes import filled, lane_numbers, multiply_add, where
from voisin.simd.memory import aligned, load, signed, store, store_chosen, store_first

# Each level up holds this many times more points. Cuts are uneven, so it leaves spare children.
_FAN = 18
_SAMPLED_RUNS = 4
# Lopsided cuts, as of one-hot columns, could go on for as many levels as there are columns.
_LEVELS_BY_VALUE = 8
_CELLS_PER_TASK = 1 << 16


class Cloud(NamedTuple):
    """Points column by column, with their numbers. Both have LANES of padding."""

    columns: NDArray[Any]
    numbers: NDArray[np.int32]


def spread_out(frame: Frame, source: NDArray[Any], rows: NDArray[np.int32], dtype: Any) -> Cloud:
    """These rows in the frame's coordinates, numbered from 0."""
    # An odd number of cache lines, so that the columns do not compete for the same sets.
    length = (len(rows) + 2 * LANES) // 16 * 16 | 16
    columns = aligned((1, frame.columns, length), dtype)
    columns[0, :, len(rows) :] = 0
    frame.pack(source, rows, columns)
    return Cloud(columns[0], np.arange(length, dtype=np.int32))


def grow(cloud: Cloud, count: int, leaf: int = LANES) -> list[NDArray[np.int32]]:
    """Reorder the cloud, and return for each level from the root the edges of its nodes' children.

    Child c of a node holds the positions ``edges[node, c]:edges[node, c + 1]``. It is a node of the
    next level if they are more than ``leaf``.
    """
    levels: list[NDArray[np.int32]] = []
    starts, stops = np.zeros(1, np.int32), np.full(1, count, np.int32)
    while len(starts):
        edges = np.empty((len(starts), LANES + 1), np.int32)
        edges[:, 0], edges[:, 1:] = starts, stops[:, np.newaxis]
        _divide_level(cloud, edges, leaf, len(levels) < _LEVELS_BY_VALUE)
        levels.append(edges)
        large = edges[:, 1:] - edges[:, :-1] > leaf
        starts, stops = edges[:, :-1][large], edges[:, 1:][large]
    return levels


def _divide_level(cloud: Cloud, edges: NDArray[np.int32], leaf: int, by_value: bool) -> None:
    sizes = edges[:, -1] - edges[:, 0]
    room, total = int(sizes.max()) + 3 * LANES, int(sizes.sum())

    def divide(part: tuple[int, int]) -> None:
        values, numbers, sides = scratch(_spare, room)
        values = values.view(cloud.columns.dtype)
        _divide(cloud, edges[part[0] : part[1]], leaf, by_value, values, numbers, sides)

    tasks = 1 + min(total * len(cloud.columns) // _CELLS_PER_TASK, 4 * parallel.threads())
    parallel.run(divide, parallel.blocks(len(edges), -(-len(edges) // tasks)))


def _spare(room: int) -> tuple[NDArray[Any], ...]:
    return aligned((room,), np.float64), aligned((room,), np.int32), np.empty(room // LANES, np.int64)


@lean_kernel
def _divide(
    cloud: Cloud, edges: Any, leaf: int, by_value: bool, values: Any, numbers: Any, sides: Any
) -> None:
    """Each row of ``edges`` comes as one child and empty ones."""
    length = cloud.columns.shape[1]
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
            left = _choose_sides(cloud.columns, start, size, sides) if by_value else 0
            if 0 < left < size:
                for column in range(len(cloud.columns)):
                    _partition(cloud.columns, column * length + start, size, left, sides, values)
                _partition(cloud.numbers, start, size, left, sides, numbers)
            else:
                left = size // 2
            shifted = where(lane_numbers() == child, start + left, load(edges, at))
            store(edges, at + 1, where(lane_numbers() < child, ends, shifted))


@lean_step
def _choose_sides(columns: Any, start: int, size: int, sides: Any) -> int:
    """Set the bits of the points that go left, and count them."""
    length = columns.shape[1]
    # Runs of LANES points, evenly spaced, stand for the node.
    runs = min((size + LANES - 1) // LANES, _SAMPLED_RUNS + (size >> 10))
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
    left = 0
    for run in range((size + LANES - 1) // LANES):
        values = load(columns, best * length + start + run * LANES)
        sides[run] = bits(values <= cut) & first_lanes(size - run * LANES)
        left += count_bits(sides[run])
    return left


@lean_step
def _partition(array: Any, start: int, size: int, left: int, sides: Any, spare: Any) -> None:
    # The right side starts LANES further on, since storing overwrites that much past the left side.
    low, high = 0, left + LANES
    for run in range((size + LANES - 1) // LANES):
        values, side = load(array, start + run * LANES), sides[run]
        store_chosen(spare, low, values, side)
        store_chosen(spare, high, values, ~side)
        low += count_bits(side)
        high += LANES - count_bits(side)
    for done in range(0, left, LANES):
        store_first(array, start + done, load(spare, done), left - done)
    for done in range(left, size, LANES):
        store_first(array, start + done, load(spare, done + LANES), size - done)

"""A Euclidean scan on 16-bit whole numbers, which the processor multiplies two to a lane.

Rows are moved onto a grid inside a ball around the centre. On whole numbers,
|x - q|^2 = |x|^2 + |q|^2 - 2 x.q holds exactly, so the cancellation that spoils this formula in
floating point does not arise.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel
from voisin.neighbors.search.frame import Frame, in_parts
from voisin.neighbors.search.scan import Scan
from voisin.neighbors.search.terms import Squares
from voisin.simd.across import lane_sum
from voisin.simd.host import AVX2, LANES, TILE
from voisin.simd.lanes import dot_pairs, maximum, minimum, multiply_add, to_float32
from voisin.simd.memory import OCTET, aligned, load, load_octet, load_tile, store

# The ball's radius in steps of the grid. Rounding adds at most sqrt(columns) / 2, which leaves a norm
# under 2^14: twice a coordinate fits int16, and a key fits int32.
_RADIUS = 16_000.0
_MOST_COLUMNS = 500_000
_SAMPLE = 255


class Dots(NamedTuple):
    """The last cell of a packed row is its squared norm. Queries are stored times -2."""

    def tile_keys(self, blocks: Any, block: int, probes: Any, tile: int) -> Any:
        pairs = blocks.shape[1] - 1
        points, queries = block * (pairs + 1) * LANES, tile * (pairs + 1) * TILE
        total = load(blocks, points + pairs * LANES) + load_tile(probes, queries + pairs * TILE)
        for pair in range(pairs):
            total = dot_pairs(
                load(blocks, points + pair * LANES), load_tile(probes, queries + pair * TILE), total
            )
        return to_float32(total)


class CoarseScan(Scan):
    """The points in blocks of int16."""

    @staticmethod
    def suits(frame: Frame) -> bool:
        return AVX2 and isinstance(frame.term, Squares) and frame.columns <= _MOST_COLUMNS

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.n_points = len(frame.firsts)
        self.term = Dots()
        steps = _RADIUS / _ball(frame)
        self._scales = frame.scales * steps
        # Pulling a far row onto the ball never lengthens a gap. Rounding then moves each of the two rows
        # by at most sqrt(columns) / 2 steps; one more step in a hundred covers the float64 before it.
        exact = frame.gauge(np.float64)
        floor = math.sqrt(frame.columns) + 0.01 + exact.floor * steps
        # Along any one direction, rounding rarely shortens a gap by two steps.
        self.gauge = exact._replace(
            stretch=1 + 2.0**-20, unit=exact.unit * steps, floor=floor, drift=0.0, leeway=1 + 2.5 / floor
        )
        self.blocks, _ = self._pack(frame.X, frame.firsts, LANES)

    def _pack(
        self, source: NDArray[Any], rows: NDArray[np.int32], width: int, factor: int = 1
    ) -> tuple[Any, Any]:
        columns = self.frame.columns
        packed = aligned((-(-len(rows) // width), (columns + 1) // 2 + 1, width), np.int32)
        packed[-1] = 0

        def convert(part: tuple[int, int]) -> None:
            row, halves = np.zeros(columns + LANES), np.zeros(columns + LANES & ~1, np.int16)
            _round(
                source,
                rows,
                *part,
                self.frame.centre,
                self._scales,
                factor,
                row,
                halves,
                halves.view(np.int32),
                packed,
            )

        in_parts(convert, len(rows), columns // 2)
        return packed, np.zeros(len(rows))

    def probes(self, queries: NDArray[Any], rows: NDArray[np.int32]) -> tuple[Any, NDArray[np.float64]]:
        return self._pack(queries, rows, TILE, -2)


def _ball(frame: Frame) -> float:
    """A radius that holds nearly every row, without being so wide that the grid is useless for most."""
    with np.errstate(over="ignore", invalid="ignore"):
        sample = (frame.sample(_SAMPLE) - frame.centre) * frame.scales
        squares = np.sort(np.einsum("ij,ij->i", sample, sample))
    radius = min(3 * math.sqrt(squares[-1]), 32 * math.sqrt(squares[len(squares) // 2]))
    return radius if 1e-9 < radius < 1e9 else 1.0


@lean_kernel
def _round(
    source: Any,
    rows: Any,
    start: int,
    stop: int,
    centre: Any,
    scales: Any,
    factor: int,
    row: Any,
    halves: Any,
    pairs: Any,
    out: Any,
) -> None:
    """``row`` and ``halves`` hold one row as float64 and as int16. ``pairs`` is ``halves`` read as int32."""
    columns, width, last = len(centre), out.shape[2], out.shape[1] - 1
    group, lane = start // width, start % width
    for position in range(start, stop):
        squares = load_octet(centre, 0, 0)
        for column in range(0, columns, OCTET):
            left = columns - column
            values = load_octet(source, rows[position] * columns + column, left) - load_octet(
                centre, column, left
            )
            values = minimum(maximum(values * load_octet(scales, column, left), -1e100), 1e100)
            squares = multiply_add(values, values, squares)
            store(row, column, values)
        square = lane_sum(squares)
        shrink = _RADIUS / math.sqrt(square) if square > _RADIUS**2 else 1.0
        norm = np.int32(0)
        for column in range(columns + LANES - 1 & -LANES):
            whole = np.int32(np.rint(row[column] * shrink))
            norm = np.int32(norm + whole * whole)
            halves[column] = whole * factor
        for pair in range(last):
            out[np.uint64(group), pair, np.uint64(lane)] = pairs[pair]
        out[group, last, lane] = norm
        lane += 1
        if lane == width:
            group, lane = group + 1, 0

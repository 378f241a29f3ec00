"""Kriging weights: for each query, one Cholesky solve among its neighbours.

The query is taken as one more point after its neighbours. Factoring their likenesses then does the first
half of the solve too. Each query is worked alone and in a fixed order, so its batch changes nothing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.lanes import (
    filled,
    from_bits,
    lane_sum,
    minimum,
    multiply_add,
    rounded,
    square_root,
    to_int64,
)
from voisin.jit.load_store import address, aligned, at, load, store
from voisin.recipe.inputs import Floats, Rows

# The points that are worked on together: four registers of AVX2, which hides their latency.
_BLOCK = 16
# Beyond this distance the likeness is below 1e-40. Products of smaller ones would be slow subnormal numbers.
_FARTHEST = 100.0
_LOG_2 = math.log(2)
# The exponential's series, from its last term. These give nine digits, and the noise is at least 0.001.
_SERIES = tuple(1 / math.factorial(power) for power in range(8, -1, -1))


def kriging_weights(points: Floats, noise: Floats, smoothness: float, queries: Floats, near: Rows) -> Floats:
    """A weight for each entry of ``near``, whose lines list points and then -1. ``noise`` is by point."""
    # Whole blocks, with a place for the query.
    room = (near.shape[1] // _BLOCK + 1) * _BLOCK
    cells, factor = aligned((points.shape[1], room), np.float64), aligned((room, room), np.float64)
    cells[:], weights = 0, np.zeros((len(near), room))
    _solve(points, noise, smoothness, queries, near, cells, factor, weights)
    return weights[:, : near.shape[1]]


@kernel
def _solve(
    points: Floats,
    noise: Floats,
    smoothness: float,
    queries: Floats,
    near: NDArray[np.intp],
    cells: Floats,
    factor: Floats,
    weights: Floats,
) -> None:
    """Line j of ``factor`` is column j of the lower triangle. What lies before its diagonal is never used."""
    columns, room = cells.shape
    cell, lower = at(address(cells), np.float64), at(address(factor), np.float64)
    for query in range(len(near)):
        count = 0
        while count < near.shape[1] and near[query, count] >= 0:
            point = at(address(points) + 8 * columns * near[query, count], np.float64)
            for column in range(columns):
                cell[column * room + count] = point[column]
            count += 1
        for column in range(columns):
            cell[column * room + count] = queries[query, column]

        for j in range(count):
            for block in range(j // _BLOCK * _BLOCK, count + 1, _BLOCK):
                total = filled(_BLOCK, 0.0)
                for line in range(0, columns * room, room):
                    gap = load(cell, line + block, _BLOCK) - cell[line + j]
                    total = multiply_add(gap, gap, total)
                store(lower, j * room + block, _likeness(square_root(total), smoothness))
            lower[j * room + j] += noise[near[query, j]]

        for j in range(count):
            first, scale = j // _BLOCK * _BLOCK, 0.0
            for block in range(first, count + 1, _BLOCK):
                total = -load(lower, j * room + block, _BLOCK)
                for line in range(0, j * room, room):
                    total = multiply_add(load(lower, line + block, _BLOCK), lower[line + j], total)
                if block == first:
                    store(lower, j * room + block, total)
                    scale = -1 / math.sqrt(-lower[j * room + j])
                store(lower, j * room + block, total * scale)

        # The weights not yet known are 0, so whole blocks can be multiplied.
        own = at(address(weights) + 8 * room * query, np.float64)
        for j in range(count - 1, -1, -1):
            total = filled(_BLOCK, 0.0)
            for block in range((count - 1) // _BLOCK * _BLOCK, j // _BLOCK * _BLOCK - 1, -_BLOCK):
                total = multiply_add(load(lower, j * room + block, _BLOCK), load(own, block, _BLOCK), total)
            own[j] = (lower[j * room + count] - lane_sum(total)) / lower[j * room + j]


@step
def _likeness(distance: Any, smoothness: float) -> Any:
    """(1 + smoothness * distance) * exp(-distance)."""
    distance = minimum(distance, _FARTHEST)
    halvings = rounded(distance * (1 / _LOG_2))
    rest = multiply_add(halvings, _LOG_2, -distance)
    series = filled(_BLOCK, _SERIES[0])
    for term in range(1, len(_SERIES)):
        series = multiply_add(series, rest, _SERIES[term])
    return series * from_bits((1023 - to_int64(halvings)) << 52) * (1.0 + smoothness * distance)

"""Exact Shapley values of trees, where a column that is left out follows the training rows' shares.

Let a leaf's path give column i the share z of the training weight, and let p be 1/z if the row meets all the
path's conditions on that column, or else 0. The leaf gives the column

    value × share of the leaf × (p − 1) × ∫ Π (1 + (p' − 1) t) dt,    t from 0 to 1,

with a factor for each other column on the path. The product is a polynomial, which Gauss's rule integrates
exactly from a few values of t. One pass down the tree makes the products, and one pass up adds them by
branch, so a row costs nodes × points. Rows go eight at a time.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel
from voisin.jit.lanes import filled, keep_rolled, to_float32, to_int32, where
from voisin.jit.load_store import OCTET, ahead, load, pointers, store


class Branches(NamedTuple):
    """The nodes of some trees, end to end. In a tree the root is first, and a node follows its parent."""

    # Where each tree starts, and where the last ends.
    starts: NDArray[np.int64]
    # By node: its parent, counted from the root; the column that its condition is about; the line of codes
    # that the condition reads; the highest code on the lower side; and whether it is the upper side.
    parent: NDArray[np.int64]
    column: NDArray[np.int64]
    line: NDArray[np.int64]
    cut: NDArray[np.int64]
    upper: NDArray[np.int64]
    # A leaf's training weight, above 0, and its (nodes, outputs) values. Both are 0 for any other node.
    weight: NDArray[np.float64]
    values: NDArray[np.float64]


class _Work(NamedTuple):
    points: Any
    point_weights: Any
    # By node: the last node above it with the same column, its weight, and its p for a row that meets it.
    earlier: Any
    weight: Any
    inverse: Any
    # (nodes, points, 4): the factor and the credit of a row that meets the condition, and of one that fails.
    terms: Any
    # (nodes, OCTET): 1 if the row meets the path's conditions on the node's column, 0 if it fails only
    # this one, and -1 if it had failed before.
    meets: Any
    # (nodes, points, OCTET)
    products: Any
    sums: Any


def shapley_values(
    trees: Branches, codes: NDArray[np.uint8], columns: int, depth: int
) -> NDArray[np.float64]:
    """(outputs, columns, rows), from ``codes`` of (lines, rows), where the rows are a multiple of eight.

    No path has more than ``depth`` different columns.
    """
    points, weights = np.polynomial.legendre.leggauss(max(1, (depth + 1) // 2))
    nodes = int(np.diff(trees.starts).max(initial=0))
    shapes: Any = nodes, nodes, (nodes, len(points), 4), (nodes, OCTET), *[(nodes, len(points), OCTET)] * 2
    work = _Work((points + 1) / 2, weights / 2, np.empty(nodes, np.int64), *map(np.empty, shapes))
    totals = np.zeros((trees.values.shape[1], columns, codes.shape[1]))
    _add_shapley(trees, work, codes, totals)
    return totals


@kernel
def _add_shapley(
    trees: Branches, arrays: _Work, codes: NDArray[np.uint8], totals: NDArray[np.float64]
) -> None:
    every, work, points = pointers(trees), pointers(arrays), len(arrays.points)
    (outputs, columns, rows), one = totals.shape, filled(OCTET, 1.0)
    for tree in range(len(trees.starts) - 1):
        root, size = every.starts[tree], every.starts[tree + 1] - every.starts[tree]
        parent, column = ahead(every.parent, root), ahead(every.column, root)
        for node in range(size):
            keep_rolled()
            work.weight[node] = every.weight[root + node]
        for node in range(size - 1, 0, -1):
            keep_rolled()
            work.weight[parent[node]] += work.weight[node]
        work.inverse[0] = 1.0
        for node in range(1, size):
            earlier = parent[node]
            while earlier and column[earlier] != column[node]:
                earlier = parent[earlier]
            before = work.inverse[earlier]
            now = before * work.weight[parent[node]] / work.weight[node]
            work.earlier[node], work.inverse[node] = earlier, now
            for point in range(points):
                keep_rolled()
                t, terms = work.points[point], ahead(work.terms, 4 * (node * points + point))
                old, new = 1 / (1 + (before - 1) * t), 1 + (now - 1) * t
                terms[0], terms[1] = (
                    new * old,
                    work.point_weights[point] * ((now - 1) / new - (before - 1) * old),
                )
                terms[2], terms[3] = (
                    (1 - t) * old,
                    work.point_weights[point] * (1 / (t - 1) - (before - 1) * old),
                )
        for cell in range(0, points * OCTET, OCTET):
            keep_rolled()
            store(work.products, cell, one)
        store(work.meets, 0, one)
        for row in range(0, rows, OCTET):
            for node in range(1, size):
                code = to_float32(to_int32(load(codes, every.line[root + node] * rows + row, OCTET)))
                met = (code > every.cut[root + node]) ^ (every.upper[root + node] == 0)
                alive = load(work.meets, OCTET * work.earlier[node], OCTET) > 0.0
                store(work.meets, OCTET * node, where(alive, where(met, one, 0.0), -1.0))
                for point in range(points):
                    keep_rolled()
                    cell, terms = node * points + point, work.terms
                    factor = where(alive, where(met, one * terms[4 * cell], terms[4 * cell + 2]), one)
                    above = load(work.products, OCTET * (parent[node] * points + point), OCTET)
                    store(work.products, OCTET * cell, above * factor)
            for output in range(outputs):
                for node in range(size):
                    value = (
                        every.values[(root + node) * outputs + output] * work.weight[node] / work.weight[0]
                    )
                    for cell in range(OCTET * node * points, OCTET * (node + 1) * points, OCTET):
                        keep_rolled()
                        store(work.sums, cell, load(work.products, cell, OCTET) * value)
                for node in range(size - 1, 0, -1):
                    if_met = if_failed = one * 0.0
                    for point in range(points):
                        keep_rolled()
                        cell, above_cell = node * points + point, OCTET * (parent[node] * points + point)
                        below = load(work.sums, OCTET * cell, OCTET)
                        store(work.sums, above_cell, load(work.sums, above_cell, OCTET) + below)
                        if_met = if_met + below * work.terms[4 * cell + 1]
                        if_failed = if_failed + below * work.terms[4 * cell + 3]
                    meets, place = (
                        load(work.meets, OCTET * node, OCTET),
                        (output * columns + column[node]) * rows + row,
                    )
                    credit = where(meets > 0.0, if_met, where(meets == 0.0, if_failed, 0.0))
                    store(totals, place, load(totals, place, OCTET) + credit)

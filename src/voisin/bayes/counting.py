"""What naive Bayes learns: each class's moments for a number, and its counts for a category.

scikit-learn's naive Bayes models refuse missing cells. Here a missing cell is left out of its own
column's statistics, and of nothing else.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.kernels import lean_kernel, plain_floats
from voisin.locale import msg

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

MOST_LEVELS = 10_000
# Blocks are summed in order, and their size does not depend on the threads. So neither do the bits.
_CELLS_PER_TASK = 1 << 18


@dataclass(frozen=True, eq=False)
class Counts:
    """All sums are of row weights."""

    # (classes,)
    classes: Floats
    # (columns, classes): the cells that are not missing, and their mean and n deviation. 0 for a category.
    present: Floats
    means: Floats
    deviations: Floats
    # (columns,): 0 for a number. A category's levels follow those of the one before it in ``by_level``.
    levels: Positions
    # (all levels, classes)
    by_level: Floats

    @classmethod
    def of(
        cls, X: NDArray[Any], y: Positions, n_classes: int, weights: Floats | None, categorical: Positions
    ) -> Counts:
        weights, columns = np.ones(len(X)) if weights is None else weights, X.shape[1]
        size = max(1 + _CELLS_PER_TASK // columns, 16 * n_classes)
        parts = [slice(*bounds) for bounds in parallel.blocks(len(X), size)]
        y = np.require(y, np.intp, ["C", "W"])

        def total(add: Callable[[Floats, Positions, Floats], Floats]) -> Floats:
            sums = parallel.run(lambda part: add(plain_floats(X[part]), y[part], weights[part]), parts)
            return np.array(sums)

        def extremes(rows: Floats, _: Positions, row_weights: Floats) -> Floats:
            found = np.full((2, columns), [[np.inf], [-np.inf]])
            _extremes(rows, row_weights, found[0], found[1])
            return found

        def moments(centres: Floats) -> Floats:
            def add(rows: Floats, labels: Positions, row_weights: Floats) -> Floats:
                sums = np.zeros((3, n_classes, columns))
                _add_moments(rows, labels, row_weights, centres, scales, sums)
                return sums

            return total(add).sum(axis=0)

        found = total(extremes)
        low, high = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
        low, high = np.where(low > high, 0.0, (low, high))
        # In units of the range no square overflows, and a constant column has a deviation of exactly 0.
        spans = np.where(high > low, high - low, 1.0)
        scales = 1 / spans
        present, gaps, _ = moments(np.tile(low, (n_classes, 1)))
        sizes = np.where(present > 0, present, 1.0)
        means = low + spans * (gaps / sizes)
        deviations = spans * np.sqrt(moments(means)[2] / sizes)
        levels, tables = np.zeros(columns, np.intp), [np.zeros((0, n_classes))]
        for column in categorical:
            tables.append(_level_counts(X[:, column], y, n_classes, weights, int(column)))
            levels[column], means[:, column], deviations[:, column] = len(tables[-1]), 0.0, 0.0
        classes = np.bincount(y, weights, n_classes).astype(np.float64)
        return cls(classes, present.T.copy(), means.T.copy(), deviations.T.copy(), levels, np.vstack(tables))


def _level_counts(cells: NDArray[Any], y: Positions, n_classes: int, weights: Floats, column: int) -> Floats:
    cells = np.ascontiguousarray(cells)
    known = ~np.isnan(cells)
    if not known.all():
        cells, y, weights = cells[known], y[known], weights[known]
    codes = cells.clip(0, MOST_LEVELS - 1).astype(np.intp)
    if (codes != cells).any():
        raise VoisinError(
            msg(
                "Column {column} is categorical, but holds {value}. Number its levels from 0, up to {most}.",
                column=column,
                value=float(cells[(codes != cells).argmax()]),
                most=MOST_LEVELS - 1,
            )
        )
    size = (codes.max(initial=0) + 1) * n_classes
    return np.bincount(codes * n_classes + y, weights, size).reshape(-1, n_classes).astype(np.float64)


@lean_kernel
def _extremes(X: Floats, weights: Floats, low: Floats, high: Floats) -> None:
    for row in range(len(X)):
        if weights[row] > 0:
            for column in range(X.shape[1]):
                value = X[row, column]
                low[column] = value if value < low[column] else low[column]
                high[column] = value if value > high[column] else high[column]


@lean_kernel
def _add_moments(
    X: Floats, y: Positions, weights: Floats, centres: Floats, scales: Floats, sums: Floats
) -> None:
    for row in range(len(X)):
        label, weight = y[row], weights[row]
        if weight > 0:
            for column in range(X.shape[1]):
                gap = (X[row, column] - centres[label, column]) * scales[column]
                known = gap == gap
                sums[0, label, column] += weight if known else 0.0
                sums[1, label, column] += weight * gap if known else 0.0
                sums[2, label, column] += weight * gap * gap if known else 0.0

"""What naive Bayes learns from each class, and the probabilities that follow.

scikit-learn's naive Bayes models refuse missing cells. Here a missing cell is left out of its own
column's statistics, and of nothing else.

A row is summed alone, from its first column to its last, so its bits depend on no other row.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.jit.compiling import kernel, plain_floats
from voisin.locale import msg

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

# A column of measurements, called categorical by mistake, would otherwise ask for a huge table.
MOST_LEVELS = 10_000
# Enough work to be worth handing to another thread. Blocks are summed in order, and their size does not
# depend on the threads, so neither do the bits.
_CELLS_PER_TASK = 1 << 18
# With this many rows for each class, the sums of all the blocks stay smaller than the table.
_ROWS_PER_CLASS = 16
# A cell this many deviations from a mean counts as no farther, so that no sum overflows.
_FARTHEST = 1e150
_LOG_ROOT_TAU = math.log(math.tau) / 2


@dataclass(frozen=True, eq=False)
class ClassStatistics:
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
    ) -> ClassStatistics:
        weights, columns = np.ones(len(X)) if weights is None else weights, X.shape[1]
        size = max(1 + _CELLS_PER_TASK // columns, _ROWS_PER_CLASS * n_classes)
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


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A missing cell, a level never seen and a number that never varied all count for nothing."""

    log_priors: Floats
    # (columns, classes), for numbers: the log density is ``peaks - ((x - means) * sharpness)² / 2``.
    means: Floats
    sharpness: Floats
    peaks: Floats
    # (columns,), for categories: level i of a column is row ``starts + i`` of ``log_proba``.
    levels: Positions
    starts: Positions
    log_proba: Floats

    @classmethod
    def of(cls, counts: ClassStatistics, priors: Floats, alpha: float, var_smoothing: float) -> Likelihood:
        means, deviations = _normal_laws(counts, var_smoothing)
        varies = deviations > 0
        sharpness = varies / np.where(varies, deviations, 1.0)
        peaks = varies * (np.log(np.where(varies, sharpness, 1.0)) - _LOG_ROOT_TAU)
        starts, log_proba = np.cumsum(counts.levels) - counts.levels, np.zeros(counts.by_level.shape)
        for column in np.flatnonzero(counts.levels):
            rows = np.arange(starts[column], starts[column] + counts.levels[column])
            seen = rows[counts.by_level[rows].any(axis=1)]
            smoothed = counts.by_level[seen] + alpha
            log_proba[seen] = np.log(smoothed / smoothed.sum(axis=0))
        with np.errstate(divide="ignore"):
            return cls(np.log(priors), means, sharpness, peaks, counts.levels, starts, log_proba)

    def joint(self, X: NDArray[Any], as_proba: bool = False) -> Floats:
        """(rows, classes): the logarithm of prior times likelihood, or else the probabilities."""
        out = np.empty((len(X), len(self.log_priors)))
        size = 1 + _CELLS_PER_TASK // self.means.size
        if len(X) <= size:
            self._sum(X, self.log_priors, as_proba, out)
        else:
            parts = [slice(*bounds) for bounds in parallel.blocks(len(X), size)]
            parallel.run(lambda part: self._sum(X[part], self.log_priors, as_proba, out[part]), parts)
        return out

    def terms(self, X: NDArray[Any], column: int) -> Floats:
        """(rows, classes): the logarithms that ``joint`` adds for one column."""
        by_column = ("means", "sharpness", "peaks", "levels", "starts")
        alone = replace(self, **{name: getattr(self, name)[column : column + 1] for name in by_column})
        out = np.empty((len(X), len(self.log_priors)))
        alone._sum(X[:, column : column + 1], np.zeros(len(self.log_priors)), False, out)
        return out

    def _sum(self, X: NDArray[Any], first: Floats, as_proba: bool, out: Floats) -> None:
        laws = self.means, self.sharpness, self.peaks
        _sum_terms(plain_floats(X), first, *laws, self.levels, self.starts, self.log_proba, as_proba, out)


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


@kernel
def _extremes(X: Floats, weights: Floats, low: Floats, high: Floats) -> None:
    for row in range(len(X)):
        if weights[row] > 0:
            for column in range(X.shape[1]):
                value = X[row, column]
                low[column] = value if value < low[column] else low[column]
                high[column] = value if value > high[column] else high[column]


@kernel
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


def _normal_laws(counts: ClassStatistics, var_smoothing: float) -> tuple[Floats, Floats]:
    """The means and smoothed deviations. A class with no cell in a column takes the whole column's."""
    present = counts.present
    shares = present / np.maximum(present.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    origin = np.take_along_axis(counts.means, present.argmax(axis=1, keepdims=True), axis=1)
    mean = origin + (shares * (counts.means - origin)).sum(axis=1, keepdims=True)
    parts = np.sqrt(shares) * np.hypot(counts.deviations, counts.means - mean)
    overall = np.hypot.reduce(parts, axis=1, keepdims=True, initial=0.0)
    # Each column is smoothed by its own variance, so that its units make no difference.
    deviations = np.hypot(
        np.where(present > 0, counts.deviations, overall), math.sqrt(var_smoothing) * overall
    )
    return np.where(present > 0, counts.means, mean), deviations


@kernel
def _sum_terms(
    X: Floats,
    first: Floats,
    means: Floats,
    sharpness: Floats,
    peaks: Floats,
    levels: Positions,
    starts: Positions,
    log_proba: Floats,
    as_proba: bool,
    out: Floats,
) -> None:
    for row in range(len(X)):
        top = -np.inf
        for label in range(len(first)):
            total = first[label]
            for column in range(X.shape[1]):
                value = X[row, column]
                if levels[column]:
                    if 0 <= value < levels[column] and value == int(value):
                        total += log_proba[starts[column] + int(value), label]
                elif value == value:
                    gap = abs(value - means[column, label]) * sharpness[column, label]
                    gap = gap if gap < _FARTHEST else _FARTHEST
                    total += peaks[column, label] - 0.5 * gap * gap
            out[row, label] = total
            top = total if total > top else top
        if as_proba:
            total = 0.0
            for label in range(len(first)):
                out[row, label] = math.exp(out[row, label] - top)
                total += out[row, label]
            for label in range(len(first)):
                out[row, label] /= total

"""What naive Bayes learns from each class, and the probabilities that follow.

scikit-learn's naive Bayes models refuse missing cells. Here a missing cell is left out of its own
column's statistics, and of nothing else.

A row is summed alone, from its first column to its last, so its bits depend on no other row.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError
from voisin.jit.compiling import kernel, plain_floats
from voisin.learners.linear.kernels import to_probabilities
from voisin.locale import msg
from voisin.metrics.outcome import cross_table
from voisin.recipe.inputs import Floats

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
# Sums of a column's cells and of their squares that differ by no more than this share are equal.
_ROUNDING = 1e-10
_LOG_ROOT_TAU = math.log(math.tau) / 2


class ClassStatistics(NamedTuple):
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
    # (columns, 2): the lower and the higher value of a number that counts as two levels. 0 for the others.
    pairs: Floats

    @classmethod
    def of(
        cls,
        X: NDArray[Any],
        y: Positions,
        n_classes: int,
        weights: Floats | None,
        categorical: Positions,
        bernoulli: bool,
    ) -> ClassStatistics:
        if weights is not None and not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        weights, columns = np.ones(len(X)) if weights is None else weights, X.shape[1]
        size = max(1 + _CELLS_PER_TASK // columns, _ROWS_PER_CLASS * n_classes)
        parts = [slice(*bounds) for bounds in parallel.blocks(len(X), size)]
        y = np.require(y, np.intp, ["C", "W"])

        def extremes(part: slice) -> Floats:
            found = np.full((2, columns), [[np.inf], [-np.inf]])
            _extremes(plain_floats(X[part]), found[0], found[1])
            return found

        def moments(centres: Floats) -> Floats:
            def add(part: slice) -> Floats:
                sums = np.zeros((3, n_classes, columns))
                _add_moments(plain_floats(X[part]), y[part], weights[part], centres, 1 / spans, sums)
                return sums

            return np.sum(parallel.run(add, parts), axis=0)

        found = np.array(parallel.run(extremes, parts))
        low, high = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
        low, high = np.where(low > high, 0.0, (low, high))
        # In units of the range no square overflows, and a constant column has a deviation of exactly 0.
        spans = np.where(high > low, high - low, 1.0)
        present, gaps, squares = moments(np.tile(low, (n_classes, 1)))
        sizes = np.where(present > 0, present, 1.0)
        means = low + spans * (gaps / sizes)
        deviations = spans * np.sqrt(moments(means)[2] / sizes)
        # In those units, only the two ends of the range equal their squares.
        paired = bernoulli & (high > low) & (gaps - squares <= _ROUNDING * gaps).all(axis=0)
        paired[categorical] = False
        levels, tables = np.zeros(columns, np.intp), [np.zeros((0, n_classes))]
        for column in np.union1d(categorical, np.flatnonzero(paired)).tolist():
            if paired[column]:
                tables.append(np.array([present[:, column] - gaps[:, column], gaps[:, column]]).clip(0))
            else:
                tables.append(_level_counts(X[:, column], y, n_classes, weights, column))
            levels[column], means[:, column], deviations[:, column] = len(tables[-1]), 0.0, 0.0
        classes = np.bincount(y, weights, n_classes).astype(np.float64)
        pairs = np.column_stack([low * paired, high * paired])
        return cls(
            classes, present.T.copy(), means.T.copy(), deviations.T.copy(), levels, np.vstack(tables), pairs
        )


class Likelihood(NamedTuple):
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
    # As in ClassStatistics. Any other value of such a column counts as the nearer of its two.
    pairs: Floats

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
            return cls(
                np.log(priors), means, sharpness, peaks, counts.levels, starts, log_proba, counts.pairs
            )

    def joint(self, X: NDArray[Any], as_proba: bool = False) -> Floats:
        """(rows, classes): the logarithm of prior times likelihood, or else the probabilities."""
        out = np.empty((len(X), len(self.log_priors)))

        def fill(bounds: tuple[int, int]) -> None:
            part = slice(*bounds)
            _sum_terms(self, plain_floats(X[part]), 0, self.log_priors, out[part])
            if as_proba:
                to_probabilities(out[part])

        parallel.run(fill, parallel.blocks(len(X), 1 + _CELLS_PER_TASK // self.means.size))
        return out

    def terms(self, X: NDArray[Any], column: int) -> Floats:
        """(rows, classes): the logarithms that ``joint`` adds for one column."""
        out = np.empty((len(X), len(self.log_priors)))
        _sum_terms(self, plain_floats(X[:, column : column + 1]), int(column), np.zeros(out.shape[1]), out)
        return out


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
    return cross_table(codes, codes.max(initial=0) + 1, y, n_classes, weights).astype(np.float64)


@kernel
def _extremes(X: Floats, low: Floats, high: Floats) -> None:
    for row in range(len(X)):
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
def _sum_terms(laws: Likelihood, X: Floats, first: int, start: Floats, out: Floats) -> None:
    """Add to ``start`` the terms of the columns from ``first`` on, which are those of X."""
    for row in range(len(X)):
        for label in range(len(start)):
            total = start[label]
            for column in range(first, first + X.shape[1]):
                value = X[row, column - first]
                if value != value:
                    continue
                if not laws.levels[column]:
                    gap = abs(value - laws.means[column, label]) * laws.sharpness[column, label]
                    gap = gap if gap < _FARTHEST else _FARTHEST
                    total += laws.peaks[column, label] - 0.5 * gap * gap
                    continue
                low, high = laws.pairs[column, 0], laws.pairs[column, 1]
                if low < high:
                    value = 1.0 if value > low / 2 + high / 2 else 0.0
                if 0 <= value < laws.levels[column] and value == int(value):
                    total += laws.log_proba[laws.starts[column] + int(value), label]
            out[row, label] = total

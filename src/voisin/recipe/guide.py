"""What the target says about the columns, in one training part.

A small forest is grown on the part. The gain of its cuts says which columns matter, and where along
each of them. That gives a weight to each column, and more columns hold a linear trend. Together they make
a learned metric, diagonal plus low rank, that any distance can then use.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from voisin.recipe.inputs import Floats, Inputs, Rows, median
from voisin.recipe.kernels import weigh

Learned = TypeVar("Learned")
# From a matrix and its target: the column, threshold and gain of every cut of a forest.
Grower = Callable[[Floats, NDArray[Any]], tuple[Rows, Floats, Floats]]

# More rows than these hardly change what is learned.
_FEWEST_SAMPLED, _MOST_SAMPLED, _SAMPLED_SHARE = 5_000, 40_000, 0.05
_MOST_RESPONSES = 32
# A level is drawn towards the overall mean as if it had this many more rows, all average.
_PRIOR_ROWS = 10
_MOST_EFFECTS = 3

# A column's weight is its importance to this power.
POWERS = {"equal": 0.0, "learned": 0.5, "strong": 1.0}

_MOST_TRENDS = 12
_RIDGE = 0.02
# The trend's cost grows with the cube of the columns, so on a wider table only the most important enter.
_MOST_REGRESSORS = 300


@dataclass(frozen=True, eq=False)
class Guide:
    inputs: Inputs
    rows: Rows
    # By row of ``inputs``. Only ``rows`` are ever read.
    y: NDArray[Any]
    n_classes: int
    grow: Grower
    seed: int
    _memory: dict[Hashable, Any] = field(default_factory=dict)

    def remember(self, key: Hashable, learn: Callable[[], Learned]) -> Learned:
        """Candidates share most steps of their recipes, so each step is learned once."""
        if key not in self._memory:
            self._memory[key] = learn()
        learned: Learned = self._memory[key]
        return learned

    @property
    def sample(self) -> Rows:
        return self.remember("sample", self._sample)

    def _sample(self) -> Rows:
        size = min(_MOST_SAMPLED, max(_FEWEST_SAMPLED, int(len(self.rows) * _SAMPLED_SHARE)))
        if len(self.rows) <= size:
            return self.rows
        return np.sort(np.random.default_rng(self.seed).choice(self.rows, size, replace=False))

    def responses(self, rows: Rows) -> Floats:
        """The target as centred columns: the number itself, or an indicator for each common class."""
        y = self.y[rows][:, np.newaxis]
        if not self.n_classes:
            # The range cannot overflow where the variance would.
            table = (y - y[0]) / (np.ptp(y) or 1.0)
        elif self.n_classes == 2:
            table = y.astype(np.float64)
        else:
            common = np.argsort(-np.bincount(y[:, 0]), kind="stable")[:_MOST_RESPONSES]
            table = (y == common).astype(np.float64)
        centred: Floats = table - table.mean(axis=0)
        return centred

    def effects(self, column: int) -> Floats:
        """For each of ``inputs.codes``: how far the level's mean response is from the overall mean."""
        return self.remember(("effects", column), lambda: self._effects(column))

    def _effects(self, column: int) -> Floats:
        codes, size = self.inputs.codes(column, self.sample), len(self.inputs.levels[column]) + 1
        counts = np.bincount(codes, minlength=size)[:, np.newaxis]
        sums = np.column_stack([np.bincount(codes, values, size) for values in self.responses(self.sample).T])
        table = sums / (counts + _PRIOR_ROWS)
        if table.shape[1] > _MOST_EFFECTS:
            seen = counts[:, 0] > 0
            axes = main_axes(table[seen] * np.sqrt(counts[seen]), _MOST_EFFECTS)
            table = (table[:, :, np.newaxis] * axes).sum(axis=1)
        scaled: Floats = table / (np.ptp(table, axis=0).max() or 1.0)
        return scaled

    @property
    def cuts(self) -> list[tuple[Floats, Floats]]:
        """For each source: the thresholds of the forest's cuts, ascending, and their gains."""
        # Not a cached_property, whose lock in Python 3.11 would make the splits take turns.
        return self.remember("cuts", self._cuts)

    def _cuts(self) -> list[tuple[Floats, Floats]]:
        inputs, blocks = self.inputs, []
        # In the order of their names, so that the order of the table's columns changes nothing.
        order = sorted(range(len(inputs.sources)), key=lambda column: inputs.sources[column].name)
        for column in order:
            if not inputs.sources[column].has_order:
                blocks.append(self.effects(column)[inputs.codes(column, self.sample)].T)
                continue
            values = inputs.values[self.sample, column]
            gaps = np.isnan(values)
            if gaps.any():
                values[gaps] = 0.0 if gaps.all() else median(values)
            blocks.append(values[np.newaxis])
        columns, thresholds, gains = self.grow(np.ascontiguousarray(np.vstack(blocks).T), self.y[self.sample])
        sources = np.repeat(order, [len(block) for block in blocks])[columns]
        ascending = np.lexsort((thresholds, sources))
        ends = np.cumsum(np.bincount(sources, minlength=len(order)))[:-1]
        return list(zip(np.split(thresholds[ascending], ends), np.split(gains[ascending], ends), strict=True))

    @property
    def importance(self) -> Floats:
        """Each source's gain, as a share of the largest. All are 1 if the forest found no cut."""
        gains = self.remember("gains", lambda: np.array([gains.sum() for _, gains in self.cuts]))
        return gains / gains.max() if gains.max() > 0 else np.ones(len(gains))


def main_axes(points: Floats, count: int) -> Floats:
    """The directions in which the rows spread most, as columns. Their signs are fixed, not LAPACK's."""
    axes = np.linalg.eigh(points.T @ points)[1][:, ::-1][:, :count]
    signed: Floats = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return signed


@dataclass(frozen=True, eq=False)
class Weighting:
    """A scaled row x becomes ``x * weights``, followed by ``directions @ (x - centre)``."""

    weights: Floats
    centre: Floats
    directions: Floats

    def write(self, matrix: Floats) -> None:
        """In place. The matrix has room for the trend after the scaled columns."""
        weigh(matrix, self.weights, self.centre, self.directions)


def column_weights(variances: Floats, starts: Rows, importance: Floats) -> Floats:
    """Each source comes to spread in proportion to its importance, however many columns it has."""
    spreads = np.sqrt(np.add.reduceat(variances, starts[:-1]))
    return np.repeat(importance / np.where(spreads > 0, spreads, np.inf), np.diff(starts))


def linear_trend(X: Floats, responses: Floats, importance: Floats) -> Floats:
    """The directions of a ridge regression's predictions, scaled so that their variances add up to 1."""
    spread = X.std(axis=0)
    used = np.sort(np.argsort(-importance * (spread > 0), kind="stable")[:_MOST_REGRESSORS])
    spread = np.where(spread > 0, spread, np.inf)[used]
    Z = (X[:, used] - X[:, used].mean(axis=0)) / spread
    penalty = (_RIDGE * len(Z) + len(used)) * np.eye(len(used))
    slopes = np.linalg.solve(Z.T @ Z + penalty, Z.T @ responses)
    if slopes.shape[1] > min(_MOST_TRENDS, len(used)):
        slopes = slopes @ main_axes(Z @ slopes, min(_MOST_TRENDS, len(used)))
    directions = np.zeros((slopes.shape[1], X.shape[1]))
    directions[:, used] = slopes.T / spread / (np.sqrt((Z @ slopes).var(axis=0).sum()) or 1.0)
    return directions

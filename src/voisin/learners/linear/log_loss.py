"""The cost that a logistic fit lowers: the mean log loss plus the penalty, and its derivatives.

A point is (equations, working columns). Two classes have one equation, and the first then scores 0.
A product with a small result is written ``np.dot``, since ``@`` would keep the GIL for it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from voisin import parallel
from voisin.learners.linear.kernels.least_squares import Floats, lengths

Result = TypeVar("Result")

# The blocks depend on the shape of the table alone, so the bits of their sums do not depend on the threads.
_CELLS_PER_BLOCK = 1 << 17
_LEAST_ROWS = 1024
_BLOCKS_BEFORE_LARGER = 8
# A row costs as much as so many cells for each class, besides its own.
_CELLS_PER_CLASS = 4
# A pass over no more blocks than this is over before another thread would wake.
_FEW_BLOCKS = 3
# The penalty of a column is divided by the square of its unit, which must not vanish.
_LEAST_UNIT = 1e-100

# Keeps a step finite along a column that no row has any doubt about.
LEAST_CURVATURE = 1e-18

_LEAST_SCORE = -30.0
_NARROW = 40
_CELLS_SCALED = 1 << 15
_LEAST_ROWS_SCALED = 256
_CELLS_HELD = 1 << 20


@dataclass(frozen=True, eq=False)
class Design:
    parts: list[slice]
    # For each part, (working columns, rows). The first is all ones, or all zeros with no intercept.
    blocks: list[Floats]
    # Of the columns of X. A standardised one is (x - centre) / unit.
    means: Floats
    deviations: Floats
    centre: Floats
    units: Floats
    # The positions of the columns that are used.
    kept: NDArray[np.intp]
    # Once they are decorrelated, a triangle: they are the working columns times it, standardised.
    mixing: Floats | None = None

    @classmethod
    def of(cls, X: NDArray[Any], n_classes: int, intercept: bool) -> Design:
        rows, width = len(X), 1 + X.shape[1]
        parts, cells = _parts(rows, width + _CELLS_PER_CLASS * n_classes), np.empty(rows * width)
        blocks = [cells[part.start * width : part.stop * width].reshape(width, -1) for part in parts]
        origin = X[0].astype(np.float64)

        def copy(block: int) -> tuple[Floats, Floats]:
            gaps = np.subtract(X[parts[block]].T, origin[:, np.newaxis], out=blocks[block][1:])
            return np.dot(gaps, np.ones(gaps.shape[1])), lengths(gaps.T)

        sums, roots = np.array(each_block(copy, len(parts))).swapaxes(0, 1)
        shift, reach = sums.sum(axis=0) / rows, lengths(roots) / rows**0.5
        means, deviations = origin + shift, np.sqrt(abs(reach - shift)) * np.sqrt(abs(reach + shift))
        # The intercept has no penalty, so centring changes nothing but the speed.
        centre, shift = (means, shift) if intercept else (0 * means, -origin)
        units = np.hypot(deviations, means - centre)
        units = np.where(units > 0, np.maximum(units, _LEAST_UNIT), 1.0)

        def standardise(block: int) -> None:
            blocks[block][0], gaps = intercept, blocks[block][1:]
            gaps -= shift[:, np.newaxis]
            gaps *= 1 / units[:, np.newaxis]

        each_block(standardise, len(parts))
        return cls(parts, blocks, means, deviations, centre, units, np.arange(len(units)))

    def decorrelated(self, kept: NDArray[np.intp], triangle: Floats) -> Design:
        """From the root of the kept columns' covariance. A Hessian then loses no digit to their likeness."""
        mixing = np.eye(1 + len(kept))
        mixing[1:, 1:] = triangle / self.units[kept]
        inverse, lines = lapack.dtrtri(mixing)[0].T, np.append(0, 1 + kept)
        blocks = parallel.run(lambda block: inverse @ block[lines], self.blocks)
        return replace(self, blocks=blocks, kept=kept, mixing=mixing)

    def equations(self, point: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the intercepts, in the units of X, from those of the working columns."""
        point = point if self.mixing is None else lapack.dtrtrs(self.mixing, point.T)[0].T
        coef = np.zeros((len(point), len(self.units)))
        coef[:, self.kept] = point[:, 1:] / self.units[self.kept]
        intercepts = point[:, 0] - coef @ self.centre
        return coef, intercepts if len(coef) == 1 else intercepts - intercepts.mean()

    def unscaled(self, triangle: Floats) -> Floats:
        """The triangle of [1, X - centre, 0], from that of the working columns."""
        triangle = triangle if self.mixing is None else triangle @ self.mixing
        wide = np.zeros((len(triangle), 2 + len(self.units)))
        wide[:, 0], wide[:, 1 + self.kept] = triangle[:, 0], triangle[:, 1:] * self.units[self.kept]
        return wide


def each_block(task: Callable[[int], Result], count: int) -> list[Result]:
    """One quick pass over the blocks."""
    return [*map(task, range(count))] if count <= _FEW_BLOCKS else parallel.run(task, range(count))


def _parts(rows: int, cells_per_row: int) -> list[slice]:
    count = -(-rows // max(_LEAST_ROWS, _CELLS_PER_BLOCK // cells_per_row))
    # Once every thread has work, larger blocks leave less of the time to Python.
    count = min(count, max(_BLOCKS_BEFORE_LARGER, count // 4))
    return [slice(*bounds) for bounds in parallel.blocks(rows, -(-rows // count))]


class LogLoss:
    """The penalty is the sum of ``ridge`` x point² / 2 and of ``lasso`` x |point|, both by working column."""

    def __init__(
        self, design: Design, y: NDArray[np.intp], weights: Floats, ridge: Floats, lasso: Floats
    ) -> None:
        """The weights add up to 1."""
        self.blocks, self.ridge, self.lasso = design.blocks, ridge, lasso
        self.class_proba = np.asarray(np.bincount(y, weights), np.float64)
        n_classes = len(self.class_proba)
        self.rows, self.equations = len(y), 1 if n_classes == 2 else n_classes
        self.weights = [weights[part] for part in design.parts]
        # For each block, (classes, rows): the probabilities at the latest point.
        self._shares = [np.empty((n_classes, len(own))) for own in self.weights]
        # Where the probability of each row's own class lies in those.
        self._truth = [y[part] * len(y[part]) + np.arange(len(y[part])) for part in design.parts]

    def at(self, point: Floats, doubting: bool = False) -> tuple[float, Floats]:
        """The cost, and the gradient of all of it but the lasso.

        When ``doubting``, no class is quite ruled out, so rows predicted for certain still pull a little.
        """

        def of_block(block: int) -> tuple[float, Floats]:
            X, proba, truth = self.blocks[block], self._shares[block], self._truth[block]
            proba[0] = 0.0
            np.matmul(point, X, out=proba[-self.equations :])
            proba -= proba.max(axis=0)
            own = proba.take(truth)
            if doubting:
                np.maximum(proba, _LEAST_SCORE, out=proba)
            totals = np.exp(proba, out=proba).sum(axis=0)
            proba /= totals
            errors = proba.copy()
            errors.ravel()[truth] -= 1.0
            errors = errors[-self.equations :]
            errors *= self.weights[block]
            return np.dot(np.log(totals) - own, self.weights[block]), np.dot(errors, X.T)

        losses, gradients = zip(*each_block(of_block, len(self.blocks)), strict=True)
        pull = self.ridge * point
        penalty = np.vdot(pull, point) / 2 + sum(abs(point) @ self.lasso)
        return float(sum(losses) + penalty), sum(gradients, pull)

    def proba(self) -> Floats:
        """(equations, rows), at the latest point."""
        return np.hstack([proba[-self.equations :] for proba in self._shares])

    def hessians(self, coupled: bool) -> Floats:
        """Of the loss alone, at the latest point: one for each equation, or one for all if ``coupled``."""
        count, width = self.equations, len(self.ridge)
        if len(self.blocks) == 1:
            return self._hessians_of(0, coupled)
        size = (count * width) ** 2 if coupled else count * width**2
        total: Any = 0.0
        # A few blocks at a time, lest all their Hessians be held at once. They are still added in order.
        for group in parallel.blocks(len(self.blocks), parallel.threads() * (1 + _CELLS_HELD // size)):
            total = sum(parallel.run(lambda block: self._hessians_of(block, coupled), range(*group)), total)
        return total

    def _hessians_of(self, block: int, coupled: bool) -> Floats:
        X, proba = self.blocks[block], self._shares[block][-self.equations :]
        weighted = proba * self.weights[block]
        own = _products(X, weighted * (1 - proba))
        if not coupled:
            return own
        count, width, roots = len(own), len(X), proba * np.sqrt(self.weights[block])
        whole = np.zeros((count * width, count * width))
        for _, scaled in _scaled(X, roots):
            stacked = scaled.reshape(len(whole), -1)
            whole -= stacked @ stacked.T
        whole.reshape(count, width, count, width)[range(count), :, range(count)] = own
        return whole[np.newaxis]


def _products(X: Floats, weights: Floats) -> Floats:
    """X diag(w) Xᵀ, for each line w of ``weights``."""
    width = len(X)
    # The product of a matrix with itself takes half the arithmetic, but gains only when it is wide.
    if width > _NARROW:
        parts = (scaled @ scaled.mT for _, scaled in _scaled(X, np.sqrt(weights)))
    else:
        parts = (np.dot(scaled.reshape(-1, plain.shape[1]), plain.T) for plain, scaled in _scaled(X, weights))
    return np.reshape(functools.reduce(np.add, parts), (-1, width, width))


def _scaled(X: Floats, factors: Floats) -> Iterator[tuple[Floats, Floats]]:
    """As many rows at a time as stay in the cache: as they are, and times each line of ``factors``."""
    size = max(_LEAST_ROWS_SCALED, 8 * len(X), _CELLS_SCALED // (len(factors) * len(X)))
    for start, stop in parallel.blocks(X.shape[1], size):
        yield X[:, start:stop], factors[:, np.newaxis, start:stop] * X[:, start:stop]

"""The coefficients of a logistic regression and, with no penalty, what may be said of them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from voisin.linear.design import Design
from voisin.linear.log_loss import LogLoss
from voisin.linear.newton import Hessian
from voisin.linear.reduction import Floats, Reduction
from voisin.linear.search import minimise
from voisin.linear.solution import Solution

# Rounding allows no finer tolerance, and no stronger penalty differs from this one.
_LEAST_TOL = 1e-11
_LEAST_C = 1e-100
# With no penalty, the coefficients are wanted for themselves. One more step then gives every digit.
_UNPENALISED_TOL = 1e-6
# Columns are plainly independent when the earlier ones leave each this share of its length.
_PLAINLY = 1e-2
# At an optimum a step changes nothing. For separated rows, each adds about 1 to the log-odds.
_RUNAWAY = 0.1
_NONE = np.zeros(0, np.intp)


class Options(NamedTuple):
    C: float
    l1_ratio: float
    tol: float
    max_iter: int


class Fit(NamedTuple):
    # (1 or classes, columns), and (1 or classes,).
    coef: Floats
    intercept: Floats
    n_iter: int
    converged: bool
    # With no penalty: the columns left out, and those whose coefficients would grow without end.
    collinear: NDArray[np.intp] = _NONE
    separating: NDArray[np.intp] = _NONE
    # With no penalty and two classes: the rows, weighted by what each tells of the coefficients.
    information: Reduction | None = None


class Problem:
    """Rows to fit, under any penalty. ``y`` counts the classes from 0, and each has a row.

    Use it under ``serial_blas``.
    """

    def __init__(
        self, X: NDArray[Any], y: NDArray[np.intp], weights: Floats | None, n_classes: int, intercept: bool
    ) -> None:
        self._X, self._y, self._intercept = X, y, intercept
        self._total = float(len(X) if weights is None else weights.sum())
        self._weights = np.full(len(X), 1 / len(X)) if weights is None else weights / self._total
        self.design = Design.of(X, n_classes, intercept)

    def fit(self, options: Options) -> Fit:
        return self._unpenalised(options.max_iter) if math.isinf(options.C) else self._penalised(options)

    def _penalised(self, options: Options) -> Fit:
        inverses = np.append(0.0, 1 / self.design.units)
        strengths = inverses / max(options.C * self._total, _LEAST_C)
        ridge, lasso = (1 - options.l1_ratio) * strengths * inverses, options.l1_ratio * strengths
        loss = LogLoss(self.design, self._y, self._weights, ridge, lasso)
        point, n_iter, converged = minimise(
            loss, self._intercept, max(options.tol, _LEAST_TOL), options.max_iter
        )
        return Fit(*self.design.equations(point), n_iter, converged)

    def _unpenalised(self, max_iter: int) -> Fit:
        design, columns = self._independent(), self._X.shape[1]
        free, collinear = np.zeros(1 + len(design.kept)), _NONE
        if len(design.kept) < columns:
            collinear = np.delete(np.arange(columns), design.kept)
        loss = LogLoss(design, self._y, self._weights, free, free)
        point, n_iter, converged = minimise(loss, self._intercept, _UNPENALISED_TOL, max_iter)
        if not converged:
            return Fit(*design.equations(point), n_iter, False, collinear)
        gradient = loss.at(point, doubting=True)[1]
        hessian = Hessian(loss, coupled=True)
        move, information = -hessian.solve(gradient), None
        if len(point) == 1:
            triangle = design.unscaled(hessian.factors[0].T * self._total**0.5)
            information = Reduction(triangle, np.append(design.centre, 0.0), columns, loss.rows)
        separating = self._runaways(design, move)
        point = point if len(separating) else point + move
        return Fit(*design.equations(point), n_iter, True, collinear, separating, information)

    def _independent(self) -> Design:
        """With no penalty, nothing decides between collinear columns. The later are left out, as in R."""
        design, (rows, columns) = self.design, self._X.shape
        # A column that barely varies may do so by rounding alone.
        if columns < rows and (design.units > 1e-9 * abs(design.means)).all():
            root, failed = lapack.dpotrf(sum(block[1:] @ block[1:].T for block in design.blocks))
            if not failed and root.diagonal().min() > _PLAINLY * rows**0.5:
                return design
        solution = Solution.of(Reduction.of(self._X, np.empty((rows, 0)), self._weights), self._intercept)
        return design.decorrelated(solution.kept, solution.triangle)

    def _runaways(self, design: Design, move: Floats) -> NDArray[np.intp]:
        """The columns whose coefficients still move when the cost no longer does, as they separate rows."""
        if all(abs(move @ block).max() < _RUNAWAY for block in design.blocks):
            return _NONE
        reach = np.maximum(self._X.max(axis=0) - design.centre, design.centre - self._X.min(axis=0))
        sizes = abs(design.equations(move)[0]).max(axis=0) * reach
        return np.flatnonzero(sizes > sizes.max() / 1000)

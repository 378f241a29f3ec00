"""The coefficients of a logistic regression and, with no penalty, what may be said of them.

A step solves with the latest Hessian, corrected by the gradients met since, as in L-BFGS. A new one is
computed once the passes over the rows since the last have cost more than it will. So a small table gets
Newton's method, a very wide one gets L-BFGS from a diagonal, and Hessians take about half the time at most.
With several equations, each has its own Hessian until the one that couples them is affordable too.

Costs are reckoned from the shape of the table and never timed, so a fit is the same on every run.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from voisin.learners.linear.kernels.lasso import Lasso
from voisin.learners.linear.kernels.least_squares import Floats, Reduction, Solution
from voisin.learners.linear.log_loss import LEAST_CURVATURE, Design, LogLoss

_STEPS_REMEMBERED = 10
# A first Hessian that costs no more passes than this is computed at once.
_CREDIT = 5
_MOST_CELLS = 1 << 23
# Collinear columns and separated classes make a Hessian singular. Its diagonal is raised by such a share.
_DAMPINGS = (1e-15, 1e-13, 1e-10, 1e-7, 1e-4, 1.0)

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# Armijo's rule: the cost must fall by this share of what its slope promises.
_ENOUGH = 1e-4
_MOST_TRIALS = 50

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


class Hessian:
    """Of the cost, at the latest point."""

    def __init__(self, loss: LogLoss, coupled: bool) -> None:
        coupled = coupled and _can_couple(loss)
        # Cholesky's lower triangles: one for each equation, or one for all.
        self.factors = [_cholesky(hessian, loss.ridge) for hessian in loss.hessians(coupled)]

    def solve(self, gradient: Floats) -> Floats:
        if len(gradient) == 1:
            return lapack.dpotrs(self.factors[0], gradient.T, lower=True)[0].T
        parts = zip(self.factors, gradient.reshape(len(self.factors), -1), strict=True)
        solved = np.array([lapack.dpotrs(factor, part, lower=True)[0] for factor, part in parts])
        return _levelled(solved.reshape(gradient.shape))


class Newton:
    def __init__(self, loss: LogLoss, variances: Floats) -> None:
        """``variances`` are those of the classes that have an equation."""
        self._loss, self._diagonal = loss, variances[:, np.newaxis] + loss.ridge + LEAST_CURVATURE
        self._hessian: Hessian | None = None
        # Each is a move, the change that it made in the gradient, and their product.
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_STEPS_REMEMBERED)
        self._latest: tuple[Floats, Floats] | None = None
        self._passes, self._passes_at_hessian = 0, 1 - _CREDIT
        self._apart, self._coupled = _prices(loss)

    def step(self, point: Floats, gradient: Floats) -> tuple[Floats, float]:
        """The move from the latest point, and how fast the cost falls along it."""
        self._passes += 1
        coupled = self._passes >= self._coupled
        renewed = self._passes - self._passes_at_hessian >= (self._coupled if coupled else self._apart)
        if renewed:
            self._hessian, self._passes_at_hessian = Hessian(self._loss, coupled), self._passes
        if renewed and (coupled or len(point) == 1):
            self._history.clear()
        elif self._latest is not None:
            move, change = point - self._latest[0], gradient - self._latest[1]
            if (product := float(np.vdot(move, change))) > 0:
                self._history.append((move, change, product))
        self._latest = point, gradient
        ascent = self._corrected(gradient) if self._history else self._solve(gradient)
        return -ascent, float(np.vdot(ascent, gradient))

    def _solve(self, gradient: Floats) -> Floats:
        return (
            _levelled(gradient / self._diagonal) if self._hessian is None else self._hessian.solve(gradient)
        )

    def _corrected(self, gradient: Floats) -> Floats:
        """Nocedal's two loops."""
        amounts = []
        for move, change, product in reversed(self._history):
            amounts.append(np.vdot(move, gradient) / product)
            gradient = gradient - amounts[-1] * change
        _, change, product = self._history[-1]
        ascent = self._solve(gradient) * (product / np.vdot(change, self._solve(change)))
        for move, change, product in self._history:
            ascent += (amounts.pop() - np.vdot(change, ascent) / product) * move
        return ascent


def hessian_cells(width: int, n_classes: int) -> int:
    """About the most numbers that Hessians take: the latest factors, the next Hessians and their parts."""
    equations = n_classes if n_classes > 2 else 1
    sizes = equations * width**2, (equations * width) ** 2
    return 3 * max((size for size in sizes if size <= _MOST_CELLS), default=0)


def _levelled(move: Floats) -> Floats:
    """Adding the same to every equation changes no probability, and the ridge is least at a sum of 0."""
    return move if len(move) == 1 else move - move.sum(axis=0) / len(move)


def _cholesky(hessian: Floats, ridge: Floats) -> Floats:
    diagonal = hessian.reshape(-1)[:: len(hessian) + 1].reshape(-1, len(ridge))
    undamped = diagonal + ridge + LEAST_CURVATURE
    for damping in _DAMPINGS:
        np.multiply(undamped, 1 + damping, out=diagonal)
        factor, failed = lapack.dpotrf(hessian.T, lower=True)
        if not failed:
            break
    return factor


def _can_couple(loss: LogLoss) -> bool:
    return loss.equations > 1 and (loss.equations * len(loss.ridge)) ** 2 <= _MOST_CELLS


def _prices(loss: LogLoss) -> tuple[float, float]:
    """In passes over the rows: a Hessian for each equation, and one that couples them.

    The terms are rough nanoseconds, for Python's calls, for the cells, and for the products.
    """
    rows, equations, width = loss.rows, loss.equations, len(loss.ridge)
    unknowns = equations * width
    one_pass = 40e3 + rows * (0.2 * width + 0.03 * unknowns + 3 * max(2, equations))
    apart = 15e3 + equations * (5e3 + rows * width * (0.7 + 0.013 * width) + 0.01 * width**3)
    coupled = apart + rows * unknowns * (0.5 + 0.012 * unknowns) + 0.01 * unknowns**3
    return (
        apart / one_pass if unknowns * width <= _MOST_CELLS else np.inf,
        coupled / one_pass if _can_couple(loss) else np.inf,
    )


def minimise(loss: LogLoss, intercept: bool, tol: float, max_iter: int) -> tuple[Floats, int, bool]:
    """The point reached, the steps taken, and whether the last promised to gain tol² / 2 or less."""
    # Starting from the shares of the classes spares several steps when one is rare.
    point, proba = np.zeros((loss.equations, len(loss.ridge))), loss.class_proba
    odds = np.log(proba) * intercept
    point[:, 0] = odds[1] - odds[0] if len(odds) == 2 else odds - odds.mean()
    method = Lasso(loss) if loss.lasso.any() else Newton(loss, (proba * (1 - proba))[-len(point) :])
    cost, gradient = loss.at(point)
    for steps in range(1, max_iter + 1):
        move, rate = method.step(point, gradient)
        slight = rate <= tol * tol
        for _ in range(_MOST_TRIALS):
            new_cost, gradient = loss.at(point + move)
            if new_cost - cost <= _ROUNDING - _ENOUGH * rate:
                break
            # To the bottom of the parabola through the two costs, within reason.
            share = max(0.1, rate / (2 * (new_cost - cost + rate)))
            move, rate = share * move, share * rate
        else:
            return point, steps, slight
        point, cost = point + move, new_cost
        if slight:
            return point, steps, True
    return point, max_iter, False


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

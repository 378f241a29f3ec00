"""Newton's steps, for a Hessian that may be too dear to compute at each one.

A step solves with the latest Hessian, corrected by the gradients met since, as in L-BFGS. A new one is
computed once the passes over the rows since the last have cost more than it will. So a small table gets
Newton's method, a very wide one gets L-BFGS from a diagonal, and Hessians take about half the time at most.
With several equations, each has its own Hessian until the one that couples them is affordable too.

Costs are reckoned from the shape of the table and never timed, so a fit is the same on every run.
"""

from __future__ import annotations

from collections import deque

import numpy as np
from scipy.linalg import lapack

from voisin.linear.log_loss import LEAST_CURVATURE, LogLoss
from voisin.linear.reduction import Floats

_STEPS_REMEMBERED = 10
# A first Hessian that costs no more passes than this is computed at once.
_CREDIT = 5
_MOST_CELLS = 1 << 23
# Collinear columns and separated classes make a Hessian singular. Its diagonal is raised by such a share.
_DAMPINGS = (1e-15, 1e-13, 1e-10, 1e-7, 1e-4, 1.0)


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

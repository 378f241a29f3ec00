"""Newton's steps under a lasso, which has no derivative at 0.

The loss is replaced by its parabola at the latest point, and that plus the penalty is lowered one
coefficient at a time. No Hessian is formed. With p the probabilities of a row and d the changes in its
scores so far, the row adds x × pₖ × (dₖ − p · d) to the slope for equation k, so only d and p · d are kept.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import filled, lane_sum
from voisin.jit.load_store import load
from voisin.learners.linear.kernels.least_squares import Floats
from voisin.learners.linear.log_loss import LEAST_CURVATURE, LogLoss

_MOST_SWEEPS = 100
# A step is good enough once a sweep gains no more than this share of what all have gained.
_SLIGHT = 1e-3


class Parabola(NamedTuple):
    # (working columns, rows)
    X: Floats
    # (equations, rows): the probabilities, and the same times the weights.
    proba: Floats
    weighted: Floats
    # (equations, working columns), of the loss alone.
    slopes: Floats
    curvatures: Floats
    ridge: Floats
    lasso: Floats


class Lasso:
    def __init__(self, loss: LogLoss) -> None:
        self._loss, self._X, self._weights = loss, np.hstack(loss.blocks), np.hstack(loss.weights)

    def step(self, point: Floats, gradient: Floats) -> tuple[Floats, float]:
        """The move from the latest point, and a least rate at which the cost falls along it."""
        loss, X, proba = self._loss, self._X, self._loss.proba()
        weighted = proba * self._weights
        curvatures = np.einsum("kr,jr,jr->kj", weighted * (1 - proba), X, X) + LEAST_CURVATURE
        slopes = gradient - loss.ridge * point
        parabola = Parabola(X, proba, weighted, slopes, curvatures, loss.ridge, loss.lasso)
        goal, changes, mean_changes = point.copy(), np.zeros(proba.shape), np.zeros(loss.rows)
        gained = 0.0
        for sweep in range(_MOST_SWEEPS):
            # Coefficients at 0 mostly stay there, and the next step looks at them again.
            gain = _sweep(parabola, sweep == 0, goal, changes, mean_changes)
            gained += gain
            if gain <= _SLIGHT * gained:
                break
        move = goal - point
        return move, -np.vdot(gradient, move) - (loss.lasso * (abs(goal) - abs(point))).sum()


@kernel
def _sweep(parabola: Parabola, zeros_too: bool, goal: Floats, changes: Floats, mean_changes: Floats) -> float:
    """Move each coefficient of ``goal`` to its best, given the others. Returns about twice the gain."""
    X, proba, weighted, slopes, curvatures, ridge, lasso = parabola
    rows, gain = X.shape[1], 0.0
    for k in range(len(goal)):
        for j in range(len(X)):
            if goal[k, j] == 0 and not zeros_too:
                continue
            slope = slopes[k, j] + _slope(X[j], weighted[k], changes[k], mean_changes)
            pull, curvature = curvatures[k, j] * goal[k, j] - slope, curvatures[k, j] + ridge[j]
            best = math.copysign(max(abs(pull) - lasso[j], 0.0), pull) / curvature + 0.0
            move = best - goal[k, j]
            if move != 0:
                goal[k, j] = best
                gain += curvature * move * move
                for row in range(rows):
                    changes[k, row] += move * X[j, row]
                    mean_changes[row] += move * X[j, row] * proba[k, row]
    return gain


@step
def _slope(x: Floats, weighted: Floats, changes: Floats, mean_changes: Floats) -> float:
    whole, total = len(x) - len(x) % LANES, 0.0
    if whole:
        sums = filled(load(x, 0), 0.0)
        for row in range(0, whole, LANES):
            sums = sums + load(x, row) * load(weighted, row) * (load(changes, row) - load(mean_changes, row))
        total = lane_sum(sums)
    for row in range(whole, len(x)):
        total += x[row] * weighted[row] * (changes[row] - mean_changes[row])
    return total

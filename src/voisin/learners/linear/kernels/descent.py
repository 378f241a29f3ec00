"""The inner loops of the two descents.

Gradient descent lowers the weighted mean of (target - row · point)², a batch of rows at a time.

Coordinate descent lowers a log loss's parabola plus a lasso, one coefficient at a time, and forms no Hessian.
With p the probabilities of a row and d the changes in its scores so far, the row adds x × pₖ × (dₖ − p · d)
to the slope for equation k, so only d and p · d are kept.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import filled, lane_sum
from voisin.jit.load_store import load
from voisin.learners.linear.kernels.least_squares import Floats


class Schedule(NamedTuple):
    """Each pass takes the rows in ``order``, ``batch`` at a time."""

    rows: Floats
    targets: Floats
    # Their mean is 1.
    weights: Floats
    order: NDArray[np.intp]
    batch: int
    # Step t, from 0, has the rate ``rate / (1 + decay * t)``.
    rate: float
    decay: float
    # The descent stops once no part of a gradient is larger than this.
    flat: float


class History(NamedTuple):
    """What was so just before each of the ``steps``, which ascend. The last line is for the latest step."""

    steps: NDArray[np.int64]
    points: Floats
    gradients: Floats
    # (steps, 3): the rate, and the mean prediction and error of the step's rows.
    figures: Floats


@kernel
def descend(
    schedule: Schedule, history: History, point: Floats, first: int, last: int, line: int
) -> tuple[int, bool]:
    """Take steps ``first`` to ``last``, logging from ``line``. Returns the next, and whether to stop."""
    rows, latest = schedule.rows, len(history.steps)
    per_pass = (len(rows) + schedule.batch - 1) // schedule.batch
    gradient, start = history.gradients[latest], first % per_pass * schedule.batch
    for number in range(first, last):
        stop = min(start + schedule.batch, len(rows))
        for j in range(len(point)):
            gradient[j] = 0.0
        predictions = errors = 0.0
        for position in range(start, stop):
            row, prediction = schedule.order[position], 0.0
            for j in range(len(point)):
                prediction += rows[row, j] * point[j]
            error = schedule.targets[row] - prediction
            pull = -2.0 * schedule.weights[row] * error / (stop - start)
            for j in range(len(point)):
                gradient[j] += pull * rows[row, j]
            predictions += prediction
            errors += error
        rate = schedule.rate / (1.0 + schedule.decay * number)
        if schedule.decay > 0:
            # Lest the rows of a short last batch count for more than the others.
            rate *= (stop - start) / schedule.batch
        logged = line < latest and history.steps[line] == number
        place, steep = line if logged else latest, False
        history.figures[place, 0] = rate
        history.figures[place, 1] = predictions / (stop - start)
        history.figures[place, 2] = errors / (stop - start)
        for j in range(len(point)):
            history.points[place, j], history.gradients[place, j] = point[j], gradient[j]
            point[j] -= rate * gradient[j]
            steep |= not abs(gradient[j]) <= schedule.flat
        if not steep:
            return number + 1, True
        line += logged
        start = stop if stop < len(rows) else 0
    return last, False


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


@kernel
def sweep_coefficients(
    parabola: Parabola, zeros_too: bool, goal: Floats, changes: Floats, mean_changes: Floats
) -> float:
    """Move each coefficient of ``goal`` to its best, given the others. Returns about twice the gain.

    ``changes`` holds d, and is shaped as ``proba``. ``mean_changes`` holds p · d for each row.
    """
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

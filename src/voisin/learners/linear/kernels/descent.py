"""The inner loops of the descents.

Gradient descent lowers the weighted mean of (target - row · point)², a batch of rows at a time.

Coordinate descent lowers a log loss's parabola plus a lasso, one coefficient at a time, and forms no Hessian.
With p the probabilities of a row and d the changes in its scores so far, the row adds x × pₖ × (dₖ − p · d)
to the slope for equation k, so only d and p · d are kept.

Conjugate gradients fit least squares to a sparse matrix, and need only its covariances times a direction.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel, step
from voisin.jit.host import LANES
from voisin.jit.lanes import filled, lane_sum
from voisin.jit.load_store import load, unsigned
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


@kernel
def add_curvature(
    values: Floats, columns: Any, starts: Any, weights: Floats, direction: Floats, level: float, out: Floats
) -> None:
    """Add Xᵀ diag(weights) (X direction - level) to ``out``, in one pass over the CSR matrix X."""
    for row in range(len(weights)):
        start, stop, score = unsigned(starts[row]), unsigned(starts[row + 1]), -level
        for cell in range(start, stop):
            score += values[cell] * direction[unsigned(columns[cell])]
        score *= weights[row]
        for cell in range(start, stop):
            out[unsigned(columns[cell])] += values[cell] * score


_SLOPE, _CURVATURE = range(2)


class StoredCells(NamedTuple):
    """Column j has ``values[starts[j]:starts[j + 1]]``, in those ``rows``."""

    values: Floats
    rows: NDArray[np.int32]
    starts: NDArray[np.intp]
    # The columns that a sweep takes, in turn.
    order: NDArray[np.intp]
    # (rows, 2): room for what each row adds to a slope and to a curvature.
    by_row: Floats


class Parabola(NamedTuple):
    # (working columns, rows), or StoredCells.
    X: Any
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
    X, proba, weighted = parabola.X, parabola.proba, parabola.weighted
    rows, gain = X.shape[1], 0.0
    for k in range(len(goal)):
        for j in range(len(X)):
            if goal[k, j] == 0 and not zeros_too:
                continue
            move, gained = _move(parabola, goal, k, j, _slope(X[j], weighted[k], changes[k], mean_changes))
            if move != 0:
                gain += gained
                for row in range(rows):
                    changes[k, row] += move * X[j, row]
                    mean_changes[row] += move * X[j, row] * proba[k, row]
    return gain


@kernel
def sparse_curvatures(cells: StoredCells, variances: Floats, curvatures: Floats) -> None:
    """For the columns in ``order``: the sum of each row's variance times the square of its cell."""
    for k in range(len(curvatures)):
        for j in cells.order:
            total = 0.0
            for cell in range(unsigned(cells.starts[j]), unsigned(cells.starts[j + 1])):
                total += cells.values[cell] * cells.values[cell] * variances[k, unsigned(cells.rows[cell])]
            curvatures[k, j] = total


@kernel
def sweep_sparse_coefficients(
    parabola: Parabola, zeros_too: bool, goal: Floats, changes: Floats, mean_changes: Floats
) -> float:
    """The same, over the stored cells alone. They are scattered, so a row's figures are put side by side.

    A lone equation keeps those figures from its first sweep, that with ``zeros_too``, and needs no others.
    """
    (values, rows, starts, order, by_row), several, gain = parabola.X, len(goal) > 1, 0.0
    for k in range(len(goal)):
        proba, weighted, own = parabola.proba[k], parabola.weighted[k], changes[k]
        if several or zeros_too:
            for row in range(len(own)):
                by_row[row, _SLOPE] = weighted[row] * (own[row] - mean_changes[row])
                by_row[row, _CURVATURE] = weighted[row] * (1 - proba[row])
        for j in order:
            if goal[k, j] == 0 and not zeros_too:
                continue
            slope, start, stop = 0.0, unsigned(starts[j]), unsigned(starts[j + 1])
            for cell in range(start, stop):
                slope += values[cell] * by_row[unsigned(rows[cell]), _SLOPE]
            move, gained = _move(parabola, goal, k, j, slope)
            if move != 0:
                gain += gained
                for cell in range(start, stop):
                    line, change = unsigned(rows[cell]), move * values[cell]
                    by_row[line, _SLOPE] += change * by_row[line, _CURVATURE]
                    if several:
                        own[line] += change
                        mean_changes[line] += change * proba[line]
    return gain


@step
def _move(parabola: Parabola, goal: Floats, k: int, j: int, added_slope: float) -> tuple[float, float]:
    """Put one coefficient at its best. Returns the move, and about twice the gain."""
    own = parabola.curvatures[k, j]
    pull, curvature = own * goal[k, j] - (parabola.slopes[k, j] + added_slope), own + parabola.ridge[j]
    best = math.copysign(max(abs(pull) - parabola.lasso[j], 0.0), pull) / curvature + 0.0
    move, goal[k, j] = best - goal[k, j], best
    return move, curvature * move * move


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

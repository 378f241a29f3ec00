"""The kernel of gradient descent, on the cost: the weighted mean of (target - row · point)²."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.kernels import lean_kernel
from voisin.linear.reduction import Floats


class Course(NamedTuple):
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


class Log(NamedTuple):
    """What was so just before each of the ``steps``, which ascend. The last line is for the latest step."""

    steps: NDArray[np.int64]
    points: Floats
    gradients: Floats
    # (steps, 3): the rate, and the mean prediction and error of the step's rows.
    figures: Floats


@lean_kernel
def descend(course: Course, log: Log, point: Floats, first: int, last: int, line: int) -> tuple[int, bool]:
    """Take steps ``first`` to ``last``, logging from ``line``. Returns the next, and whether to stop."""
    rows, latest = course.rows, len(log.steps)
    per_pass = (len(rows) + course.batch - 1) // course.batch
    gradient, start = log.gradients[latest], first % per_pass * course.batch
    for step in range(first, last):
        stop = min(start + course.batch, len(rows))
        for j in range(len(point)):
            gradient[j] = 0.0
        predictions = errors = 0.0
        for position in range(start, stop):
            row, prediction = course.order[position], 0.0
            for j in range(len(point)):
                prediction += rows[row, j] * point[j]
            error = course.targets[row] - prediction
            pull = -2.0 * course.weights[row] * error / (stop - start)
            for j in range(len(point)):
                gradient[j] += pull * rows[row, j]
            predictions += prediction
            errors += error
        rate = course.rate / (1.0 + course.decay * step)
        if course.decay > 0:
            # Lest the rows of a short last batch count for more than the others.
            rate *= (stop - start) / course.batch
        logged = line < latest and log.steps[line] == step
        place, steep = line if logged else latest, False
        log.figures[place, 0] = rate
        log.figures[place, 1] = predictions / (stop - start)
        log.figures[place, 2] = errors / (stop - start)
        for j in range(len(point)):
            log.points[place, j], log.gradients[place, j] = point[j], gradient[j]
            point[j] -= rate * gradient[j]
            steep |= not abs(gradient[j]) <= course.flat
        if not steep:
            return step + 1, True
        line += logged
        start = stop if stop < len(rows) else 0
    return last, False

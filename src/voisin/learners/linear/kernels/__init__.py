"""The compiled loops of the linear models: predictions, gradient descent, and a step on a sparse matrix.

In a prediction, each row is summed alone, from the first column to the last, so that its bits depend
neither on the batch nor on the threads. BLAS makes no such promise.

Gradient descent lowers the weighted mean of (target - row · point)², a batch of rows at a time.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from voisin import parallel
from voisin.jit.compiling import kernel, plain_floats
from voisin.jit.load_store import unsigned
from voisin.recipe.inputs import Floats

# Enough work to be worth handing to another thread.
_PRODUCTS_PER_TASK = 1 << 19
# Log-odds nearer than this give equal probabilities, and any farther apart give unequal ones.
EQUAL_ODDS = 1e-15


def scores(X: Any, coef: Any, intercept: Any, as_proba: bool = False) -> Floats:
    """(rows, equations). ``as_proba`` takes the scores for log-odds, and gives probabilities."""
    coef, intercept = plain_floats(np.array(coef, copy=None, ndmin=2)), np.array(intercept, float, ndmin=1)
    # One equation for two classes gives the log-odds of the second. The first has the score 0.
    first = int(as_proba and len(coef) == 1)
    out = np.zeros((X.shape[0], first + len(coef)))
    # The kernel checks no bound, and a user may have set coef_ by hand.
    if coef.shape != (len(intercept), X.shape[1]):
        raise ValueError("coef_ and intercept_ do not match the columns of X")
    size = 1 + _PRODUCTS_PER_TASK // coef.size
    if type(X) is not np.ndarray and sparse.issparse(X):
        out[:, first:] = X @ coef.T + intercept
        if as_proba:
            to_probabilities(out)
    elif len(X) <= size:
        _score(plain_floats(X), coef, intercept, as_proba, out)
    else:
        parts = [slice(*bounds) for bounds in parallel.blocks(len(X), size)]
        parallel.run(lambda part: _score(plain_floats(X[part]), coef, intercept, as_proba, out[part]), parts)
    return out


@kernel
def _score(X: Floats, coef: Floats, intercept: Floats, as_proba: bool, out: Floats) -> None:
    first = out.shape[1] - len(coef)
    for row in range(len(X)):
        for equation in range(len(coef)):
            total = intercept[equation]
            for column in range(X.shape[1]):
                total += coef[equation, column] * X[row, column]
            out[row, first + equation] = total
    if as_proba:
        to_probabilities(out)


@kernel
def to_probabilities(out: Floats) -> None:
    for row in range(len(out)):
        top, total = out[row, 0], 0.0
        for label in range(out.shape[1]):
            top = out[row, label] if out[row, label] > top else top
        for label in range(out.shape[1]):
            out[row, label] = math.exp(out[row, label] - top) if top - out[row, label] > EQUAL_ODDS else 1.0
            total += out[row, label]
        for label in range(out.shape[1]):
            out[row, label] /= total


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

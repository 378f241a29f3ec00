"""The kernel of gradient descent, on the cost: the weighted mean of (target - row · point)²."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from voisin.jit.compiling import kernel
from voisin.learners.arguments import unit_for_squares
from voisin.learners.linear.kernels.least_squares import Floats, Reduction, Solution, lengths

# Descent gains a digit every 2.3 x (steepest / flattest curvature) steps. Past this ratio, it crawls.
_MOST_CONDITION = 100.0

Kind = Literal["raw", "standardised", "decorrelated"]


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


@kernel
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


@dataclass(frozen=True, eq=False)
class Space:
    """A row x works as [1, x - centre] @ basis. A point is a coefficient for each working column."""

    kind: Kind
    # (columns,) and (1 + columns, working columns).
    centre: Floats
    basis: Floats
    # A few rows that stand for all: the cost at a point is the sum of (targets - design @ point)².
    design: Floats
    targets: Floats
    # The second derivative of the cost in its steepest direction, and in the flattest that is not level.
    steepest: float
    flattest: float
    left_out: NDArray[np.intp]

    @classmethod
    def of(cls, reduction: Reduction, best: Solution, intercept: bool, scale: bool, free: bool) -> Space:
        """When ``free``, the space may be any that makes the descent quick."""
        columns, root = reduction.columns, reduction.weight**0.5
        centre = reduction.means[:columns] if scale and intercept else np.zeros(columns)
        rows = reduction.about(np.append(centre, 0.0)) / root
        rank, everything = intercept + len(best.kept), np.arange(columns)

        def spanned(kind: Kind, chosen: NDArray[np.intp], mixing: Floats) -> Space:
            basis = np.zeros((1 + columns, intercept + len(chosen)))
            basis[0, : int(intercept)], basis[1 + chosen, int(intercept) :] = 1.0, mixing
            design = rows[:, :-1] @ basis
            with np.errstate(over="ignore"):
                curvatures = 2 * np.linalg.svdvals(design)[:rank] ** 2 if rank else np.ones(1)
            left_out = np.setdiff1d(everything, chosen, assume_unique=True)
            targets = rows[:, -1].copy()
            return cls(kind, centre, basis, design, targets, curvatures[0], curvatures[-1], left_out)

        if not scale:
            return spanned("raw", everything, np.eye(columns))
        deviations = lengths(reduction.system(intercept)[:, :columns]) / root
        chosen = best.kept if free else np.flatnonzero(deviations)
        space = spanned("standardised", chosen, np.diag(1 / deviations[chosen]))
        if not free or space.steepest <= _MOST_CONDITION * space.flattest:
            return space
        return spanned("decorrelated", chosen, solve_triangular(best.triangle, root * np.eye(len(chosen))))

    def rows(self, X: NDArray[Any]) -> Floats:
        working = (X - self.centre) @ self.basis[1:]
        working += self.basis[0]
        return working

    def lines(self, points: Floats) -> Floats:
        """The intercept and then the slopes, in the units of X, for one point or several."""
        lines = points @ self.basis.T
        lines[..., 0] -= lines[..., 1:] @ self.centre
        return lines

    def point(self, line: Floats) -> Floats:
        centred = np.append(line[0] + line[1:] @ self.centre, line[1:])
        used = self.basis.any(axis=1)
        return np.asarray(np.linalg.solve(self.basis[used], centred[used]), np.float64)

    @property
    def unit(self) -> float:
        """Costs are of the target over this. It is 1 unless the target is so small that they would vanish."""
        return min(unit_for_squares(self.targets), 1.0)

    def cost(self, points: Floats) -> Floats:
        """The mean squared error."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray((((self.targets - points @ self.design.T) / self.unit) ** 2).sum(axis=-1))

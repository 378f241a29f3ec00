"""The least-squares coefficients of a Reduction."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from voisin.kernels import lean_kernel
from voisin.linear.reduction import Floats, Reduction, lengths
from voisin.parallel import serial_blas

# R's: a column is collinear when the earlier ones explain all but this share of its length.
TOLERANCE = 1e-7
# What is left of a column may also be no more than the rounding of its cells.
_ROUNDING = 2 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Solution:
    """As in R, a column that adds nothing to those before it is left out. Its coefficient is 0."""

    # (targets, columns) and (targets,).
    coef: Floats
    intercept: Floats
    kept: NDArray[np.intp]
    # (kept, kept): the triangle of the kept columns, centred if there is an intercept.
    triangle: Floats
    # (targets,): the roots of the sums of squares that the columns explain, and that they leave.
    explained: Floats
    unexplained: Floats

    @classmethod
    def of(
        cls, reduction: Reduction, fit_intercept: bool, tol: float = TOLERANCE, positive: bool = False
    ) -> Solution:
        columns, means = reduction.columns, reduction.means
        with serial_blas:
            system = reduction.system(fit_intercept)
            noise = _ROUNDING * abs(means[:columns] * reduction.triangle[0, 0])
            floors = np.maximum(tol * lengths(system[:, :columns]), noise)
            kept, reduced = _without_collinear(system, floors)
            triangle, targets = reduced[: len(kept), kept], reduced[:, columns:]
            coef = np.zeros((targets.shape[1], columns))
            if len(kept) and positive:
                coef[:] = [_non_negative(system[:, :columns], target) for target in system[:, columns:].T]
            elif len(kept):
                coef[:, kept] = lapack.dtrtrs(triangle, targets[: len(kept)])[0].T
        intercept = means[columns:] - (coef * means[:columns]).sum(axis=1)
        explained, unexplained = lengths(targets[: len(kept)]), lengths(targets[len(kept) :])
        return cls(
            coef, intercept if fit_intercept else 0 * explained, kept, triangle, explained, unexplained
        )


def _without_collinear(system: Floats, floors: Floats) -> tuple[NDArray[np.intp], Floats]:
    """The columns to keep, and the system rotated so that they form a triangle."""
    columns = len(floors)
    if len(system) >= columns and (abs(system.diagonal()[:columns]) > floors).all():
        return np.arange(columns), system
    system, kept = np.array(system, order="C"), np.empty(columns, np.intp)
    return kept[: _rotate(system, floors, kept)], system


@lean_kernel
def _rotate(system: Floats, floors: Floats, kept: NDArray[np.intp]) -> int:
    """Each column left out leaves one more row to clear below the diagonal, by Givens's rotations."""
    count = 0
    for column in range(len(floors)):
        stop, length = min(column + 1, len(system)), 0.0
        for row in range(count, stop):
            length = math.hypot(length, system[row, column])
        if length <= floors[column]:
            continue
        for row in range(count + 1, stop):
            upper, lower = system[count, column:], system[row, column:]
            if lower[0] != 0:
                length = math.hypot(upper[0], lower[0])
                cosine, sine = upper[0] / length, lower[0] / length
                for j in range(len(upper)):
                    upper[j], lower[j] = (
                        cosine * upper[j] + sine * lower[j],
                        cosine * lower[j] - sine * upper[j],
                    )
                lower[0] = 0.0
        kept[count] = column
        count += 1
    return count


def _non_negative(matrix: Floats, target: Floats) -> Floats:
    from scipy.optimize import nnls

    units = lengths(matrix)
    units[units == 0] = 1.0
    return nnls(matrix / units, target)[0] / units

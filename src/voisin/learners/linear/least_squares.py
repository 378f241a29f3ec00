"""Least squares on any number of rows: their Reduction, and its Solution.

With each row multiplied by the root of its weight, [1, X - origin, Y - origin] = QR. Q preserves
lengths, so R gives the same sum of squares as the rows for every choice of coefficients. Triangles of
separate blocks, stacked and factorised again, give the triangle of all their rows. No product XᵀX is
ever formed, so the digits lost are those of the condition number and not of its square.

A sparse matrix is not reduced but solved by conjugate gradients, whose work follows its stored cells.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack, lstsq, qr

from voisin import parallel
from voisin.learners.arguments import lengths
from voisin.learners.linear.kernels import add_curvature
from voisin.learners.linear.working_columns import SparseColumns, row_parts
from voisin.recipe.inputs import Floats

# A block stays in the processor's cache. Its size depends on nothing but the width, so neither do the bits.
_CELLS_PER_BLOCK = 1 << 15
# A block's triangle is then small beside it, so merging the triangles costs little.
_LEAST_ROWS_PER_COLUMN = 8
# The columns that LAPACK reflects together: its usual 32, or fewer where two such panels would not fit.
_PANEL, _NARROW_PANEL = 32, 4

# R's: a column is collinear when the earlier ones explain all but this share of its length.
TOLERANCE = 1e-7
# What is left of a column may also be no more than the rounding of its cells.
_ROUNDING = 2 * np.finfo(np.float64).eps

# Indicators, counts and TF-IDF lie between these. Least squares rescales any other column.
_LEAST_USUAL_CELL, _LARGEST_USUAL_CELL = 1e-3, 10.0
# Beyond this precision, conjugate gradients would follow rounding errors along collinear columns.
_LEAST_TOL = 1e-13
# Without rounding, as many steps as columns would do.
_STEPS_PER_COLUMN, _LEAST_STEPS = 4, 100

# "drop" gives the columns that are not kept a coefficient of 0. "share" takes the smallest coefficients that
# fit as well, which no order of the columns changes. "positive" allows no negative one.
Choice = Literal["drop", "share", "positive"]


@dataclass(frozen=True, eq=False)
class Reduction:
    # (at most 1 + columns + targets, 1 + columns + targets), zero below the diagonal.
    triangle: Floats
    # (columns + targets,). A row of the data, so that a large offset such as a date costs no digits.
    origin: Floats
    columns: int
    # Those with a weight above 0.
    rows: int

    @classmethod
    def of(cls, X: NDArray[Any], Y: Floats, weights: Floats | None = None) -> Reduction:
        """``Y`` has a column for each target. There may be no rows."""
        width = 1 + X.shape[1] + Y.shape[1]
        rows = len(X) if weights is None else int(np.count_nonzero(weights))
        if not rows:
            return cls(np.zeros((0, width)), np.zeros(width - 1), X.shape[1], 0)
        first = 0 if weights is None else weights.argmax()
        origin = np.concatenate([X[first], Y[first]])

        def factorise(bounds: tuple[int, int]) -> Floats:
            part, block = slice(*bounds), np.empty((width, bounds[1] - bounds[0]))
            block[0], block[1 : 1 + X.shape[1]], block[1 + X.shape[1] :] = 1, X[part].T, Y[part].T
            block[1:] -= origin[:, np.newaxis]
            if weights is not None:
                block *= np.sqrt(weights[part])
            return triangle_of(block.T)

        size = max(_CELLS_PER_BLOCK // width, _LEAST_ROWS_PER_COLUMN * width)
        with parallel.serial_blas:
            triangle = _merged(parallel.run(factorise, parallel.blocks(len(X), size)))
        return cls(triangle, origin, X.shape[1], rows)

    @classmethod
    def merge(cls, parts: Sequence[Reduction]) -> Reduction:
        """The reduction of all the parts' rows."""
        filled = [part for part in parts if part.rows] or [parts[0]]
        origin = filled[0].origin
        with parallel.serial_blas:
            triangle = _merged([part.about(origin) for part in filled])
        return cls(triangle, origin, filled[0].columns, sum(part.rows for part in filled))

    def about(self, origin: Floats | float) -> Floats:
        """The triangle for another origin. The column of ones lies in the first row, which alone changes."""
        moved = self.triangle.copy()
        moved[:1, 1:] += moved[:1, :1] * (self.origin - origin)
        return moved

    @property
    def weight(self) -> float:
        return float(self.triangle[0, 0] ** 2)

    @property
    def means(self) -> Floats:
        """Of the columns, then of the targets."""
        return self.origin + self.triangle[0, 1:] / self.triangle[0, 0]

    def system(self, centred: bool) -> Floats:
        """The triangle of [X, Y] alone: about their means, or about zero."""
        return self.triangle[1:, 1:] if centred else triangle_of(self.about(0.0)[:, 1:])


def triangle_of(matrix: Floats) -> Floats:
    """R, by Householder reflections. A matrix in Fortran order is overwritten."""
    size = min(matrix.shape)
    panel = min(size, _NARROW_PANEL if size < 2 * _PANEL else _PANEL)
    return np.triu(lapack.dgeqrt(panel, matrix, overwrite_a=True)[0][:size])


def _merged(triangles: list[Floats]) -> Floats:
    while len(triangles) > 1:
        count = max(_LEAST_ROWS_PER_COLUMN, _CELLS_PER_BLOCK // triangles[0].size)
        groups = [triangles[start:stop] for start, stop in parallel.blocks(len(triangles), count)]
        triangles = parallel.run(lambda group: triangle_of(np.vstack(group)), groups)
    return triangles[0]


@dataclass(frozen=True, eq=False)
class Solution:
    """As in R, a column that adds nothing to those before it is not ``kept``."""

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
        cls, reduction: Reduction, fit_intercept: bool, tol: float = TOLERANCE, choice: Choice = "drop"
    ) -> Solution:
        columns, means = reduction.columns, reduction.means
        with parallel.serial_blas:
            system = reduction.system(fit_intercept)
            X, Y = system[:, :columns], system[:, columns:]
            sizes, noise = lengths(X), _ROUNDING * abs(means[:columns] * reduction.triangle[0, 0])
            kept, reduced = _without_collinear(system, np.maximum(tol * sizes, noise))
            triangle, (fitted, left) = reduced[: len(kept), kept], np.split(reduced[:, columns:], [len(kept)])
            coef, varying = np.zeros((Y.shape[1], columns)), np.flatnonzero(sizes > noise)
            if len(kept) and (choice == "positive" or (choice == "share" and len(kept) < len(varying))):
                # The columns get one length, so that no unit matters.
                scaled = X[:, varying] / sizes[varying]
                spread = _positive(scaled, Y) if choice == "positive" else _shared(scaled, Y, X[:, kept])
                coef[:, varying] = spread / sizes[varying]
            elif len(kept):
                coef[:, kept] = lapack.dtrtrs(triangle, fitted)[0].T
        intercept = means[columns:] - (coef * means[:columns]).sum(axis=1)
        return cls(
            coef, np.where(fit_intercept, intercept, 0.0), kept, triangle, lengths(fitted), lengths(left)
        )


def _without_collinear(system: Floats, floors: Floats) -> tuple[NDArray[np.intp], Floats]:
    """The columns to keep, and the system rotated so that they form a triangle."""
    columns = len(floors)
    if len(system) >= columns and (abs(system.diagonal()[:columns]) > floors).all():
        return np.arange(columns), system
    system, kept = system.copy(), list[int]()
    for column, floor in enumerate(floors):
        # Each column left out leaves one more row to clear below the diagonal, by Householder's reflection.
        band = system[len(kept) : column + 1, column:]
        if (length := float(lengths(band[:, 0]))) > floor:
            kept.append(column)
            mirror = band[:, 0] / math.copysign(length, band[0, 0])
            mirror[0] += 1
            band -= np.outer(mirror / mirror[0], mirror @ band)
            band[1:, 0] = 0
        if len(kept) == len(system):
            break
    return np.array(kept, np.intp), system


def _shared(X: Floats, Y: Floats, kept: Floats) -> Floats:
    """(targets, columns): the smallest coefficients that fit as well as the ``kept`` columns do.

    They lie in the span of the rows. It gets one direction for each kept column, since a second judgement of
    the rank could drop an effect that the table shows, or follow rounding errors.
    """
    directions = qr(X.T @ qr(kept, mode="economic")[0], mode="economic")[0]
    return (directions @ lstsq(X @ directions, Y, lapack_driver="gelsy")[0]).T


def _positive(X: Floats, Y: Floats) -> Floats:
    from scipy.optimize import nnls

    return np.array([nnls(X, y)[0] for y in Y.T])


def solve_sparse(
    columns: SparseColumns, Y: Floats, weights: Floats | None, intercept: bool, tol: float
) -> tuple[Floats, Floats, int, bool]:
    """The (targets, columns) coefficients, the intercepts, the most steps taken, and whether they sufficed.

    Conjugate gradients from 0 give the smallest of the coefficients that fit best. Scaling every column
    would take fewer steps, but would choose other coefficients than scikit-learn does.
    """
    unusual = (columns.sizes < _LEAST_USUAL_CELL) | (columns.sizes > _LARGEST_USUAL_CELL)
    rows, kept = len(Y), columns.kept
    units = np.where(unusual & (rows > len(kept)), columns.spreads, 1.0)
    X, shares = columns.matrix(units), np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    means, target_means, parts = intercept * (shares @ X), intercept * (shares @ Y), row_parts(X)
    places, starts = np.require(X.indices, np.int32, ["C", "W"]), X.indptr.astype(np.intp)

    def curvature(direction: Floats) -> Floats:
        """The covariances of the columns, times a direction."""
        level = np.dot(means, direction)

        def of_block(part: slice) -> Floats:
            out = np.zeros(len(direction))
            add_curvature(X.data, places, starts[part.start :], shares[part], direction, level, out)
            return out

        return functools.reduce(operator.iadd, parallel.run(of_block, parts))

    # The steps stop when the gradient is this share of the most that a target of its size could give.
    flat = max(tol, _LEAST_TOL) * float(lengths(columns.spreads[kept] / units[kept]))
    most = _LEAST_STEPS + _STEPS_PER_COLUMN * len(kept)
    coef, counts = np.zeros((Y.shape[1], len(units))), []
    for line, gaps in zip(coef, (Y - target_means).T, strict=True):
        size = float(lengths(gaps * np.sqrt(shares))) or 1.0
        found, steps = _conjugate_gradients(curvature, (shares * gaps / size) @ X, flat, most)
        line[kept] = size * found
        counts.append(steps)
    intercepts = target_means - coef[:, kept] @ means
    coef[:, kept] /= units[kept]
    return coef, intercepts - coef @ columns.centre, max(counts), max(counts) < most


def _conjugate_gradients(
    curvature: Callable[[Floats], Floats], pull: Floats, flat: float, most: int
) -> tuple[Floats, int]:
    """The solution, and the steps taken, which SciPy tells only through a callback."""
    from scipy.sparse.linalg import LinearOperator, cg

    steps: list[int] = []
    product = LinearOperator((len(pull), len(pull)), curvature, dtype=np.float64)
    found, _ = cg(product, pull, rtol=0, atol=flat, maxiter=most, callback=lambda _: steps.append(1))
    return found, len(steps)

"""Sparse matrices for the linear models: their columns' moments, their blocks, and least squares.

The work and the memory follow the number of stored cells.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from voisin import parallel
from voisin.learners.linear.kernels import add_curvature
from voisin.learners.linear.least_squares import lengths
from voisin.recipe.inputs import Floats

# Each block gives a figure for every column, so it must hold many more cells than that. The blocks depend
# on the matrix alone, so the bits of their sums do not depend on the threads.
_LEAST_CELLS, _CELLS_PER_COLUMN, _MOST_BLOCKS = 1 << 16, 3, 8
# Indicators, counts and TF-IDF lie between these. Least squares rescales any other column.
_LEAST_USUAL_CELL, _LARGEST_USUAL_CELL = 1e-3, 10.0
# Beyond this precision, conjugate gradients would follow rounding errors along collinear columns.
_LEAST_TOL = 1e-13
# Without rounding, as many steps as columns would do.
_STEPS_PER_COLUMN, _LEAST_STEPS = 4, 100


@dataclass(frozen=True, eq=False)
class SparseColumns:
    # CSR: X less ``centre``.
    cells: Any
    # By column. The centre is the mean of a column that is stored in every row, and otherwise 0.
    centre: Floats
    means: Floats
    deviations: Floats
    # The root mean square about the centre, and the mean size of the stored cells.
    spreads: Floats
    sizes: Floats

    @classmethod
    def of(cls, X: Any, centred: bool) -> SparseColumns:
        """A measurement among indicators is centred, or a large offset would hide its variation."""
        cells = sparse.csr_array(X, dtype=np.float64)
        if not cells.has_canonical_format:
            cells = cells.copy()
            cells.sum_duplicates()
        (rows, columns), places = cells.shape, cells.indices.astype(np.intp)
        counts, values = np.bincount(places, minlength=columns), cells.data
        means = np.bincount(places, values, columns) / rows
        centre = means * (centred & (counts == rows))
        if (full := np.flatnonzero(centre)).size:
            # In the order of the rows, then of the columns.
            spots, values = np.flatnonzero((centre != 0)[places]), values.copy()
            block = values[spots].reshape(rows, -1)
            # A constant column must come to exactly 0, which its rounded mean would not give.
            centre[full] = block[0] + (block - block[0]).mean(axis=0)
            values[spots] = (block - centre[full]).ravel()
            cells = sparse.csr_array((values, cells.indices, cells.indptr), cells.shape)
        sizes = np.bincount(places, abs(values), columns) / np.maximum(counts, 1)
        # In units of their size, the squares neither vanish nor overflow.
        shares = values / np.where(sizes > 0, sizes, 1.0)[places]
        spreads = sizes * np.sqrt(np.bincount(places, np.square(shares, out=shares), columns) / rows)
        gaps = np.where(centre, 0.0, abs(means))
        deviations = np.sqrt(abs(spreads - gaps)) * np.sqrt(spreads + gaps)
        return cls(cells, centre, means, deviations, spreads, sizes)

    @property
    def kept(self) -> NDArray[np.intp]:
        """The columns that hold anything. Most of those that a hashing vectoriser makes do not."""
        return np.flatnonzero(self.spreads)

    def matrix(self, units: Floats) -> Any:
        """The kept columns, centred and divided by their units."""
        cells, kept = self.cells, self.kept
        # A zero that is stored in an empty column adds nothing to the first.
        places, inverses = np.zeros(len(units), cells.indices.dtype), np.zeros(len(units))
        places[kept], inverses[kept] = np.arange(len(kept)), 1 / units[kept]
        if not len(kept):
            return sparse.csr_array((cells.shape[0], 0))
        stored = cells.data * inverses.take(cells.indices), places.take(cells.indices), cells.indptr
        return sparse.csr_array(stored, (cells.shape[0], len(kept)))


def row_parts(X: Any) -> list[slice]:
    """The blocks that threads share."""
    rows, columns = X.shape
    count = min(_MOST_BLOCKS, X.nnz // max(_LEAST_CELLS, _CELLS_PER_COLUMN * columns))
    # A power of two divides evenly among the usual numbers of cores.
    count = 1 << max(0, count.bit_length() - 1)
    return [slice(*bounds) for bounds in parallel.blocks(rows, -(-rows // count))]


class SparseSolution(NamedTuple):
    # (targets, columns) and (targets,).
    coef: Floats
    intercept: Floats
    n_iter: int
    converged: bool


def least_squares(
    columns: SparseColumns, Y: Floats, weights: Floats | None, intercept: bool, tol: float
) -> SparseSolution:
    """By conjugate gradients from 0, which give the smallest of the coefficients that fit best.

    Scaling every column would take fewer steps, but would choose other coefficients than scikit-learn does.
    """
    unusual = (columns.sizes < _LEAST_USUAL_CELL) | (columns.sizes > _LARGEST_USUAL_CELL)
    rows, kept = len(Y), columns.kept
    units = np.where(unusual & (rows > len(kept)), columns.spreads, 1.0)
    X, shares = columns.matrix(units), np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    means, target_means = intercept * (shares @ X), intercept * (shares @ Y)
    parts, places, starts = (
        row_parts(X),
        np.require(X.indices, np.int32, ["C", "W"]),
        X.indptr.astype(np.intp),
    )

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
    coef, steps, converged = np.zeros((Y.shape[1], len(units))), 0, True
    for line, gaps in zip(coef, (Y - target_means).T, strict=True):
        size = float(lengths(gaps * np.sqrt(shares))) or 1.0
        found, taken, reached = _conjugate_gradients(curvature, (shares * gaps / size) @ X, flat)
        line[kept], steps, converged = found * size, max(steps, taken), converged and reached
    intercepts = target_means - coef[:, kept] @ means
    coef[:, kept] /= units[kept]
    return SparseSolution(coef, intercepts - coef @ columns.centre, steps, converged)


def _conjugate_gradients(curvature: Any, pull: Floats, flat: float) -> tuple[Floats, int, bool]:
    from scipy.sparse.linalg import LinearOperator, cg

    if not pull.any():
        return pull, 0, True
    steps: list[int] = []
    product = LinearOperator((len(pull), len(pull)), curvature, dtype=np.float64)
    most = _LEAST_STEPS + _STEPS_PER_COLUMN * len(pull)
    found, failed = cg(product, pull, rtol=0, atol=flat, maxiter=most, callback=lambda _: steps.append(1))
    return found, len(steps), not failed

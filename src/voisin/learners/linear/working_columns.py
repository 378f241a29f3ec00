"""The columns on which a logistic or sparse fit takes its steps, and the way back to those of X."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from voisin import parallel
from voisin.learners.arguments import lengths
from voisin.recipe.inputs import Floats

Result = TypeVar("Result")

# A block of 1 MB stays in the cache, and its rows outlast Python's calls. The blocks depend on the shape of
# the table alone, so the bits of their sums do not depend on the threads.
_CELLS_PER_BLOCK, _LEAST_ROWS = 1 << 17, 1024
# Beyond this many, every thread has work, and blocks up to so many times larger leave less to Python.
_BLOCKS_BEFORE_LARGER, _MOST_ENLARGED = 8, 4
# A row costs as much as so many cells for each class, besides its own.
_CELLS_PER_CLASS = 4
# A pass over no more blocks than this is over before another thread would wake.
_FEW_BLOCKS = 3
# Each sparse block gives a figure for every column, so it must hold many more cells than that.
_LEAST_CELLS, _CELLS_PER_COLUMN, _MOST_BLOCKS = 1 << 16, 3, 8
# The penalty of a column is divided by the square of its unit, which must not vanish.
_LEAST_UNIT = 1e-100


@dataclass(frozen=True, eq=False)
class WorkingColumns:
    """The columns that the steps are taken on: standardised, and cut into blocks of rows."""

    parts: list[slice]
    # For each part, (working columns, rows). The first is all ones, or all zeros with no intercept.
    # They are sparse if X is.
    blocks: list[Any]
    # Of the columns of X. A standardised one is (x - centre) / unit.
    means: Floats
    deviations: Floats
    centre: Floats
    units: Floats
    # The positions of the columns that are used.
    kept: NDArray[np.intp]
    # Once they are decorrelated, a triangle: they are the working columns times it, standardised.
    mixing: Floats | None = None

    @classmethod
    def of(cls, X: Any, n_classes: int, intercept: bool) -> WorkingColumns:
        if sparse.issparse(X):
            return cls._of_sparse(X, intercept)
        rows, width = len(X), 1 + X.shape[1]
        parts, cells = _parts(rows, width + _CELLS_PER_CLASS * n_classes), np.empty(rows * width)
        blocks = [cells[part.start * width : part.stop * width].reshape(width, -1) for part in parts]
        origin = X[0].astype(np.float64)

        def copy(block: int) -> tuple[Floats, Floats]:
            gaps = np.subtract(X[parts[block]].T, origin[:, np.newaxis], out=blocks[block][1:])
            return np.dot(gaps, np.ones(gaps.shape[1])), lengths(gaps.T)

        sums, roots = np.array(each_block(copy, len(parts))).swapaxes(0, 1)
        shift, reach = sums.sum(axis=0) / rows, lengths(roots) / rows**0.5
        means, deviations = origin + shift, np.sqrt(abs(reach - shift)) * np.sqrt(abs(reach + shift))
        # The intercept has no penalty, so centring changes nothing but the speed.
        centre, shift = (means, shift) if intercept else (0 * means, -origin)
        units = np.hypot(deviations, means - centre)
        units = np.where(units > 0, np.maximum(units, _LEAST_UNIT), 1.0)

        def standardise(block: int) -> None:
            blocks[block][0], gaps = intercept, blocks[block][1:]
            gaps -= shift[:, np.newaxis]
            gaps *= 1 / units[:, np.newaxis]

        each_block(standardise, len(parts))
        return cls(parts, blocks, means, deviations, centre, units, np.arange(len(units)))

    @classmethod
    def _of_sparse(cls, X: Any, intercept: bool) -> WorkingColumns:
        columns = SparseColumns.of(X, intercept)
        kept, units = columns.kept, np.maximum(columns.spreads, _LEAST_UNIT)
        scaled = columns.matrix(units)

        def block(part: slice) -> Any:
            ones = sparse.csr_array(np.full((part.stop - part.start, 1), float(intercept)))
            return sparse.hstack([ones, scaled[part]]).T

        parts = row_parts(scaled)
        blocks = parallel.run(block, parts)
        return cls(parts, blocks, columns.means, columns.deviations, columns.centre, units, kept)

    def decorrelated(self, kept: NDArray[np.intp], triangle: Floats) -> WorkingColumns:
        """From the root of the kept columns' covariance. A Hessian then loses no digit to their likeness."""
        mixing = np.eye(1 + len(kept))
        mixing[1:, 1:] = triangle / self.units[kept]
        inverse, lines = lapack.dtrtri(mixing)[0].T, np.append(0, 1 + kept)
        blocks = parallel.run(lambda block: inverse @ block[lines], self.blocks)
        return replace(self, blocks=blocks, kept=kept, mixing=mixing)

    def equations(self, point: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the intercepts, in the units of X, from those of the working columns."""
        point = point if self.mixing is None else lapack.dtrtrs(self.mixing, point.T)[0].T
        coef = np.zeros((len(point), len(self.units)))
        coef[:, self.kept] = point[:, 1:] / self.units[self.kept]
        intercepts = point[:, 0] - coef @ self.centre
        return coef, intercepts if len(coef) == 1 else intercepts - intercepts.mean()

    def point(self, coef: Floats, intercepts: Floats) -> Floats:
        """The inverse of ``equations``."""
        point = np.column_stack([intercepts + coef @ self.centre, (coef * self.units)[:, self.kept]])
        return point if self.mixing is None else point @ self.mixing.T

    def unscaled(self, triangle: Floats) -> Floats:
        """The triangle of [1, X - centre, 0], from that of the working columns."""
        triangle = triangle if self.mixing is None else triangle @ self.mixing
        wide = np.zeros((len(triangle), 2 + len(self.units)))
        wide[:, 0], wide[:, 1 + self.kept] = triangle[:, 0], triangle[:, 1:] * self.units[self.kept]
        return wide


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
        matrix = self.cells[:, self.kept]
        matrix.data *= (1 / units[self.kept]).take(matrix.indices)
        return matrix


def row_parts(X: Any) -> list[slice]:
    """The blocks of a sparse matrix that threads share."""
    rows, columns = X.shape
    count = min(_MOST_BLOCKS, X.nnz // max(_LEAST_CELLS, _CELLS_PER_COLUMN * columns))
    # A power of two divides evenly among the usual numbers of cores.
    count = 1 << max(0, count.bit_length() - 1)
    return [slice(*bounds) for bounds in parallel.blocks(rows, -(-rows // count))]


def each_block(task: Callable[[int], Result], count: int) -> list[Result]:
    """One quick pass over the blocks."""
    return [*map(task, range(count))] if count <= _FEW_BLOCKS else parallel.run(task, range(count))


def _parts(rows: int, cells_per_row: int) -> list[slice]:
    count = -(-rows // max(_LEAST_ROWS, _CELLS_PER_BLOCK // cells_per_row))
    count = min(count, max(_BLOCKS_BEFORE_LARGER, count // _MOST_ENLARGED))
    return [slice(*bounds) for bounds in parallel.blocks(rows, -(-rows // count))]

"""Sums of one function for each column: a broken line for a number, and a value by level for a category.

Such a sum is a table with a line for each knot. The coordinates of the distance and the column curves of the
trend are both held that way. A number beyond the last knot counts as that knot.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from voisin import parallel
from voisin.jit.compiling import plain_floats
from voisin.learners.adjusted.kernels.interpolation import add_lines, locate
from voisin.learners.learner import State
from voisin.recipe.inputs import Floats, Rows
from voisin.recipe.state import expect, floats

# A number has at most this many knots. A level rarer than the commonest so many counts as unknown.
_MOST_KNOTS, _MOST_LEVELS = 65, 1_000
# A robust score bends towards this many interquartile ranges, so that outliers do not fill the distance.
_SOFT_LIMIT = 3.0
# The cost of learning grows with the cube of the columns. The trees still use them all.
MOST_COLUMNS = 400
# Columns are compared by the mean answer in so many slices.
_SLICES = 8
# Enough for a mean to within a hundredth of a deviation.
_COUNTED_ROWS = 20_000
# A few milliseconds of work.
_CELLS_PER_TASK = 1 << 17


class ColumnKnots(NamedTuple):
    """One column of the training rows. Each array but ``knots`` has one more entry, for missing cells."""

    position: int
    knots: Floats
    # The rows at each level. For a number, only the last entry is counted.
    counts: Rows
    # For a number: its mean rank and its robust score, standardised. A missing cell stands at the median.
    rank: Floats | None = None
    score: Floats | None = None
    # The knots within the training range.
    seen: Any = slice(-1)

    @classmethod
    def learn(cls, position: int, cells: Floats, categorical: bool) -> Self:
        present = cells[~np.isnan(cells)]
        values, counts = np.unique(present if len(present) else [0.0], return_counts=True)
        if categorical or len(values) < 3:
            kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
            counts = counts[kept] * bool(len(present))
            counts = np.append(counts, len(cells) - counts.sum())
            if categorical:
                return cls(position, values[kept], counts)
            ends = np.append(np.arange(len(values)) * 2.0, 2.0 * counts[:-1].argmax())
            return cls(position, values, counts, ends, ends)
        passed, scaled = counts.cumsum(), values / np.abs(values[[0, -1]]).max()
        low, middle, high = np.searchsorted(passed, np.array([0.25, 0.5, 0.75]) * len(present))
        gaps, width = scaled - scaled[middle], scaled[high] - scaled[low] or (scaled[-1] - scaled[0]) / 2
        rank = _standardised(passed - counts / 2, counts)
        score = _standardised(gaps / np.hypot(width, gaps / _SOFT_LIMIT), counts)
        kept = evenly_spaced(rank + score, _MOST_KNOTS)
        missing = np.append(np.zeros(len(kept), np.intp), len(cells) - len(present))
        lines = np.append(kept, middle)
        return cls(position, values[kept], missing, rank[lines], score[lines])

    def extended(self, direction: int) -> Self:
        """With one more knot, a whole range above (1) or below (-1), so that a straight line carries on."""
        if not direction or self.rank is None or self.score is None or len(self.knots) < 3:
            return self
        count = len(self.knots)
        place, near, far = (count, count - 1, 0) if direction > 0 else (0, 0, count - 1)
        knots, rank, score = (
            np.insert(a, place, 2 * a[near] - a[far]) for a in (self.knots, self.rank, self.score)
        )
        seen = slice(count) if direction > 0 else slice(1, -1)
        return self._replace(knots=knots, counts=np.append(0, self.counts), rank=rank, score=score, seen=seen)

    def indicators(self, places: Rows) -> Floats:
        return np.equal.outer(np.arange(len(self.counts)), places).astype(np.float64)


class Term(NamedTuple):
    """Some functions of one column, which are weighed or penalised together."""

    # Its position among the columns of the Knots.
    column: int
    # (places of that column, functions).
    table: Floats


@dataclass(frozen=True, eq=False)
class Knots:
    # The columns of the matrix that are used, and whether each is a category.
    columns: Rows
    categorical: NDArray[np.bool_]
    # Column i has the places ``starts[i]:starts[i + 1]``. The last of them is for missing cells.
    starts: Rows
    values: Floats

    @classmethod
    def of(cls, columns: Sequence[ColumnKnots]) -> Self:
        return cls(
            np.array([column.position for column in columns], np.intp),
            np.array([column.rank is None for column in columns], bool),
            np.cumsum([0, *(len(column.counts) for column in columns)], dtype=np.intp),
            np.concatenate([np.append(column.knots, 0.0) for column in columns]),
        )

    def locate(self, X: NDArray[Any]) -> tuple[Rows, Floats]:
        """(rows, columns, 2): the places on either side of each cell, and their shares."""
        cells = np.ascontiguousarray(X[:, self.columns], np.float64)
        places, shares = np.empty((*cells.shape, 2), np.intp), np.empty((*cells.shape, 2))
        locate(cells, self.categorical, self.starts, self.values, places, shares)
        return places, shares

    def sums(self, X: NDArray[Any], table: Floats) -> Floats:
        """Each row's sum over its columns. Unlike BLAS, it rounds alike in every batch."""

        def add_up(block: tuple[int, int]) -> None:
            sums[slice(*block)] = weighted_sums(*self.locate(X[slice(*block)]), table)

        sums = np.empty((len(X), table.shape[1]))
        parallel.run(add_up, parallel.blocks(len(X), 1 + _CELLS_PER_TASK // len(self.columns)))
        return sums

    def frequencies(self, X: NDArray[Any]) -> Floats:
        """The share of the rows at each place, in a regular sample of them."""
        places, shares = self.locate(X[:: 1 + len(X) // _COUNTED_ROWS])
        return np.bincount(places.ravel(), shares.ravel(), len(self.values)) / len(places)

    def by_column(self, frequencies: Floats, table: Floats) -> Floats:
        """Each column's mean line of a table."""
        return np.add.reduceat(frequencies[:, np.newaxis] * table, self.starts[:-1])

    def matrix(self, X: NDArray[Any], terms: Sequence[Term]) -> Floats:
        """The value of every function of the terms, for each row."""
        places, shares = (np.ascontiguousarray(array.T) for array in self.locate(X))
        lower = places[0] - self.starts[:-1, np.newaxis]
        out, end = np.empty((sum(term.table.shape[1] for term in terms), len(X))), 0
        for column, table in terms:
            start, end = end, end + table.shape[1]
            out[start:end] = table.T.take(lower[column], axis=1)
            if not self.categorical[column]:
                slopes = np.diff(table, axis=0, append=table[-1:]).T
                out[start:end] += slopes.take(lower[column], axis=1) * shares[1, column]
        return out.T

    def table(self, terms: Sequence[Term], coefficients: Floats) -> Floats:
        """The table whose sums are ``matrix @ coefficients``."""
        table, end = np.zeros((len(self.values), coefficients.shape[1])), 0
        for column, own in terms:
            start, end = end, end + own.shape[1]
            table[self.starts[column] : self.starts[column + 1]] += own @ coefficients[start:end]
        return table

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def restore(cls, state: State, width: int) -> Self:
        columns, starts = (
            np.asarray(state[name]).astype(np.intp, casting="safe") for name in ("columns", "starts")
        )
        categorical, values = np.array(state["categorical"], bool), floats(state["values"], (None,))
        expect(columns.ndim == 1 and len(columns) and categorical.shape == columns.shape, "the knots")
        expect(
            ((columns >= 0) & (columns < width)).all() and starts.shape == (len(columns) + 1,), "the knots"
        )
        inside = ((starts >= 0) & (starts <= len(values))).all()
        expect(inside and starts[0] == 0 and starts[-1] == len(values), "the knots")
        expect((np.diff(starts) > 1).all() and np.isfinite(values).all(), "the knots")
        return cls(columns, categorical, starts, values)


def learn_columns(
    X: NDArray[Any], categorical: NDArray[np.bool_], answers: Floats, judges: NDArray[np.bool_]
) -> list[ColumnKnots]:
    """Every column or, on a very wide table, those along which the answers of the ``judges`` change most."""
    by_column = np.ascontiguousarray(X.T, np.float64)
    columns = [
        ColumnKnots.learn(position, cells, categorical[position]) for position, cells in enumerate(by_column)
    ]
    if len(columns) <= MOST_COLUMNS:
        return columns
    X, centred = X[judges], answers[judges] - answers[judges].mean(axis=0)

    def association(column: ColumnKnots) -> float:
        places = Knots.of([column]).locate(X)[0][:, 0, 0]
        slices = places if column.rank is None else places * _SLICES // len(column.counts)
        counts = np.bincount(slices)
        squares = sum(np.bincount(slices, answer) ** 2 for answer in centred.T) / np.maximum(counts, 1)
        # Less what so many slices would explain by chance.
        return float(squares.sum() - (np.count_nonzero(counts) - 1) * centred.var(axis=0).sum())

    strongest = np.argsort([-association(column) for column in columns], kind="stable")[:MOST_COLUMNS]
    return [columns[position] for position in np.sort(strongest)]


def weighted_sums(places: Rows, weights: Floats, table: Any) -> Floats:
    """For each row, the sum of its weights times those lines of a table, which may be sparse."""
    places, weights = places.reshape(len(places), -1), plain_floats(weights.reshape(len(places), -1))
    if isinstance(table, np.ndarray):
        sums = np.zeros((len(places), table.shape[1]))
        add_lines(places, weights, plain_floats(table), sums)
        return sums
    entries = weights.ravel(), np.maximum(places, 0).ravel(), np.arange(len(places) + 1) * places.shape[1]
    return np.asarray((sparse.csr_array(entries, (len(places), table.shape[0])) @ table).toarray())


def evenly_spaced(ascending: Floats, most: int) -> Rows:
    """The positions of at most so many values, the two ends included."""
    if len(ascending) <= most:
        return np.arange(len(ascending))
    inner = np.searchsorted(ascending, np.linspace(ascending[0], ascending[-1], most)[1:-1])
    return np.unique(np.concatenate([[0], inner, [len(ascending) - 1]]))


def unit_codes(count: int, width: int) -> Floats:
    """A unit vector for each of so many levels, all about as far apart: exactly so if there is room."""
    if count <= width:
        return np.eye(count)
    codes = np.random.default_rng(0).standard_normal((count, width))
    return codes / np.linalg.norm(codes, axis=1, keepdims=True)


def _standardised(values: Floats, counts: Rows) -> Floats:
    centred: Floats = values - values @ counts / counts.sum()
    return centred / (np.sqrt(centred**2 @ counts / counts.sum()) or 1.0)

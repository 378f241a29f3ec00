"""How much of the spread of some rows lies between their classes, and how much within.

A centre is held as ``anchor + shift``: a point in or near the class, and a small correction. Rows are
only ever summed as gaps from an anchor, and anchors are subtracted before shifts are added, so an offset
common to the rows costs no digit.

Blocks depend on the shape of the table alone and merge in order: any number of threads gives the same bits.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError
from voisin.locale import Language, msg, plural
from voisin.metrics.kernels import ClassSums, Counts, Floats
from voisin.notices import Notice
from voisin.table.cells import Cells, frame_cells
from voisin.table.column import Label
from voisin.table.labels import Codes, check_length, number_labels, sorted_order

# Enough work to be worth handing to another thread, in a copy of 4 MB at most.
_CELLS_PER_BLOCK = 1 << 19
# With this many rows for each class, the moments of all the blocks stay smaller than the table.
_ROWS_PER_CLASS = 16
# squares - sums²/size may lose this factor to cancellation. Past it, the block is summed again.
_MOST_CANCELLED = 64


def inertia(X: Any, labels: Any, weights: Any = None, *, jobs: int | None = None) -> Inertia:
    """Split the inertia of the rows of ``X`` into what lies within the classes and what lies between them.

    ``X`` is an array or a frame of numbers, and is used as it is: ``partition`` fills and scales a table.
    A row of weight w counts as w rows. Rows with a missing label are left out, with a notice.
    """
    matrix, columns = _read_matrix(X)
    rows = matrix.shape[0]
    classes, codes = read_labels(labels, rows)
    weights = _read_weights(weights, rows)
    with parallel.budget(jobs):
        moments = Moments.of(matrix, codes, len(classes), weights)
    if not _finite(moments):
        _refuse_gaps(matrix, columns, codes, weights)
    passed_over = rows - int(moments.counts[-1])
    notices = _notices(codes, passed_over) if passed_over else []
    order = sorted_order(classes)
    return Inertia.of(moments.take(order), [classes[code] for code in order.tolist()], columns, notices)


@dataclass(frozen=True, eq=False, repr=False)
class Inertia(Displayed):
    """Inertia is a weighted sum of squared distances. Arrays follow ``classes``, then ``columns``.

    What is undefined is None, or NaN in an array.
    """

    classes: tuple[Any, ...]
    columns: tuple[str, ...]
    moments: Moments
    notices: list[Notice] = field(default_factory=list)

    @classmethod
    def of(
        cls, moments: Moments, classes: Sequence[Any], columns: Sequence[str], notices: Sequence[Notice] = ()
    ) -> Inertia:
        """From the moments of finite rows, however they were gathered. Classes with no row are dropped."""
        if not moments.counts[-1]:
            raise VoisinError(
                msg("No row has both a label and a weight above 0. Check the labels and weights.")
            )
        if not _finite(moments):
            raise VoisinError(
                msg("The values are too large for their squares to be summed. Use a larger unit.")
            )
        filled = np.flatnonzero(moments.counts[:-1])
        kept = tuple(classes[code] for code in filled.tolist())
        return cls(kept, tuple(columns), moments.take(filled), list(notices))

    @property
    def n(self) -> int:
        """The number of rows measured."""
        return int(self.moments.counts[-1])

    @property
    def counts(self) -> Counts:
        return self.moments.counts[:-1]

    @property
    def sizes(self) -> Floats:
        """The weight of each class: without weights, its number of rows."""
        return self.moments.sizes[:-1]

    @property
    def centres(self) -> Floats:
        return self.moments.centres[:-1]

    @property
    def centre(self) -> Floats:
        """Of all the rows."""
        return self.moments.centres[-1]

    @property
    def variances(self) -> Floats:
        """Corrected: divided by the class's size minus 1, and so undefined for a size of 1 or less."""
        # Weights scaled to sum to 1 may sum to a hair more.
        spare = np.where(self.sizes > 1 + 1e-9, self.sizes - 1, np.nan)
        return self.moments.squares[:-1] / spare[:, np.newaxis]

    @property
    def total(self) -> float:
        """From the rows to their common centre. The classes play no part in it."""
        return float(self.total_by_column.sum())

    @property
    def within(self) -> float:
        return float(self.within_by_class.sum())

    @property
    def between(self) -> float:
        """From the centres and sizes alone, so that within + between = total is a check."""
        return float(self.between_by_class.sum())

    @property
    def explained(self) -> float | None:
        """Between over total, from 0 to 1. Undefined when all the rows are equal."""
        return min(self.between / self.total, 1.0) if self.total else None

    @property
    def within_by_class(self) -> Floats:
        return self.moments.squares[:-1].sum(axis=1)

    @property
    def between_by_class(self) -> Floats:
        return self._between.sum(axis=1)

    @property
    def total_by_column(self) -> Floats:
        return self.moments.squares[-1]

    @property
    def within_by_column(self) -> Floats:
        return self.moments.squares[:-1].sum(axis=0)

    @property
    def between_by_column(self) -> Floats:
        return self._between.sum(axis=0)

    @property
    def explained_by_column(self) -> Floats:
        total = self.total_by_column
        return np.minimum(self.between_by_column / np.where(total > 0, total, np.nan), 1.0)

    @property
    def calinski_harabasz(self) -> float | None:
        """Between over within, each divided by its degrees of freedom."""
        count, size = len(self.classes), float(self.moments.sizes[-1])
        if count < 2 or size <= count or not self.within:
            return None
        return self.between / self.within * (size - count) / (count - 1)

    @cached_property
    def _between(self) -> Floats:
        return self.sizes[:, np.newaxis] * self.moments.gaps**2

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        by_class = {
            "label": [label if isinstance(label, Label) else str(label) for label in self.classes],
            "n": self.counts,
            "size": self.sizes,
            "within": self.within_by_class,
            "between": self.between_by_class,
            "centre": self.centres,
            "variances": self.variances,
        }
        by_column = {
            "name": self.columns,
            "centre": self.centre,
            "total": self.total_by_column,
            "within": self.within_by_column,
            "between": self.between_by_column,
            "explained": self.explained_by_column,
        }
        return self.figures() | {
            "classes": _records(by_class),
            "columns": _records(by_column),
            "notices": [notice.to_dict(lang) for notice in self.notices],
        }

    def figures(self) -> dict[str, Any]:
        """The single numbers."""
        names = ("n", "total", "within", "between", "explained", "calinski_harabasz")
        return {name: getattr(self, name) for name in names}

    document = written_by("voisin.metrics.inertia_report:summary")
    full_document = written_by("voisin.metrics.inertia_report:report")


@dataclass(frozen=True, eq=False)
class Moments:
    """One entry for each class, and a last one for all the rows, which is summed apart from the classes."""

    counts: NDArray[np.int64]
    # Sums of weights.
    sizes: Floats
    # By class and column, as are the next two.
    anchors: Floats
    shifts: Floats
    # Weighted sums of squared gaps to the centre.
    squares: Floats

    @classmethod
    def of(cls, X: Any, codes: Codes, n_classes: int, weights: Floats | None = None) -> Moments:
        """``X`` is anything with a ``shape`` whose slices are matrices. A row of weight 0 is passed over."""

        def of_block(block: tuple[int, int]) -> Moments:
            rows = slice(*block)
            return _of_block(X[rows], codes[rows], n_classes, None if weights is None else weights[rows])

        length, width = X.shape
        size = max(_CELLS_PER_BLOCK // width, _ROWS_PER_CLASS * n_classes)
        return cls.merge(parallel.run(of_block, parallel.blocks(length, size) or [(0, 0)]))

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def merge(cls, parts: Sequence[Moments]) -> Moments:
        """The moments of several sets of rows together. All must number the classes alike."""
        if len(parts) == 1:
            return parts[0]
        counts, sizes, anchors, shifts, squares = (
            np.array([getattr(part, name) for part in parts]) for name in vars(parts[0])
        )
        anchor = anchors[sizes.argmax(axis=0), np.arange(sizes.shape[1])]
        weights = sizes[..., np.newaxis]
        gaps = np.where(weights > 0, (anchors - anchor) + shifts, 0.0)
        shift = _per_unit((weights * gaps).sum(axis=0), sizes.sum(axis=0))
        spread = squares + weights * (gaps - shift) ** 2
        return cls(counts.sum(axis=0), sizes.sum(axis=0), anchor, shift, spread.sum(axis=0))

    def take(self, classes: NDArray[np.intp]) -> Moments:
        """These classes, in this order. Only empty ones may be left out."""
        kept = np.append(classes, -1)
        return Moments(*(array[kept] for array in vars(self).values()))

    @property
    def centres(self) -> Floats:
        return self.anchors + self.shifts

    @property
    def gaps(self) -> Floats:
        """From the centre of all the rows to that of each class."""
        return (self.anchors[:-1] - self.anchors[-1]) + (self.shifts[:-1] - self.shifts[-1])


def read_labels(labels: Any, rows: int) -> tuple[list[Any], Codes]:
    classes, codes = number_labels(labels)
    codes = codes[:, 0] if codes.shape[1:] == (1,) else codes
    check_length("labels", codes, rows)
    return classes, codes


@np.errstate(over="ignore", invalid="ignore")
def _of_block(X: Any, codes: Codes, n_classes: int, weights: Floats | None) -> Moments:
    anchors = None
    # A first row is a poor anchor only if it is an outlier. The centre that it gives is then a good one.
    for _ in range(2):
        summed = ClassSums.of(X, codes, n_classes, weights, anchors)
        shifts = _per_unit(summed.sums, summed.sizes)
        centred = summed.squares - summed.sums * shifts
        if not (_MOST_CANCELLED * centred < summed.squares).any():
            break
        anchors = summed.anchors + shifts
    return Moments(summed.counts, summed.sizes, summed.anchors.copy(), shifts, np.maximum(centred, 0.0))


def _per_unit(sums: Floats, sizes: Floats) -> Floats:
    return sums / np.where(sizes > 0, sizes, 1.0)[:, np.newaxis]


@np.errstate(over="ignore")
def _finite(moments: Moments) -> bool:
    return bool(np.isfinite(moments.squares.sum() + moments.sizes.sum()))


@dataclass(frozen=True, eq=False)
class SeparateColumns:
    """Separate columns, which are put side by side only a block of rows at a time."""

    arrays: Sequence[NDArray[Any]]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.arrays[0]), len(self.arrays)

    def __getitem__(self, rows: slice) -> Floats:
        return np.array([array[rows] for array in self.arrays], np.float64).T


def _read_matrix(X: Any) -> tuple[NDArray[Any] | SeparateColumns, tuple[str, ...]]:
    """The numbers, and a name for each column."""
    if isinstance(X, dict) or hasattr(X, "columns"):
        names, cells = frame_cells(X)
        arrays = [_column(name, column) for name, column in zip(names, cells, strict=True)]
        matrix = _joined(arrays) if arrays else np.empty((0, 0))
    else:
        matrix = _numbers(X, "X")
        matrix = matrix[:, np.newaxis] if matrix.ndim == 1 else matrix
        names = [f"x{position}" for position in range(matrix.shape[-1] if matrix.ndim else 0)]
    if len(matrix.shape) != 2 or 0 in matrix.shape:
        raise VoisinError(
            msg(
                "X has shape {shape}. Give a table of one row and one column or more.",
                shape=str(matrix.shape),
            )
        )
    return matrix, tuple(names)


def _read_weights(weights: Any, rows: int) -> Floats | None:
    if weights is None:
        return None
    array = _numbers(weights, "weights").astype(np.float64, copy=False)
    check_length("weights", array, rows)
    if not (array.min() >= 0 and array.max() < np.inf):
        position = int(np.argmin((array >= 0) & (array < np.inf)))
        raise VoisinError(
            msg(
                "The weight of row {row} is {value}. Give each row a finite weight of 0 or more.",
                row=position + 1,
                value=str(array[position]),
            )
        )
    return array


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any] | SeparateColumns:
    """Columns that are evenly spaced in one array, as pandas often keeps them, make a matrix with no copy."""
    first = arrays[0]
    steps = set(np.diff([array.ctypes.data for array in arrays]).tolist())
    alike = all(
        a.base is first.base and a.dtype == first.dtype and a.strides == first.strides for a in arrays
    )
    if first.base is None or not alike or len(steps) != 1:
        return SeparateColumns(arrays)
    shape, strides = (len(first), len(arrays)), (*first.strides, *steps)
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)


def _column(name: str, cells: Cells) -> NDArray[Any]:
    array = cells.array()
    return _numbers(cells.to_list() if array is None else array, name)


def _numbers(values: Any, name: str) -> NDArray[Any]:
    with contextlib.suppress(TypeError, ValueError):
        masked = isinstance(values, np.ma.MaskedArray)
        array = values.astype(np.float64).filled(np.nan) if masked else np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64) if array.dtype.kind == "O" else array
    raise VoisinError(
        msg(
            '"{name}" must be an array of numbers. For a file, or for text and dates, use vs.partition.',
            name=name,
        )
    )


def _refuse_gaps(matrix: Any, columns: Sequence[str], codes: Codes, weights: Floats | None) -> None:
    measured = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
    for start, stop in parallel.blocks(len(codes), 1 + _CELLS_PER_BLOCK // len(columns)):
        block = matrix[start:stop]
        for row, column in np.argwhere(~np.isfinite(block) & measured[start:stop, np.newaxis])[:1]:
            raise VoisinError(
                msg(
                    'Column "{column}", row {row}: {value} is not a finite number. '
                    "Leave the row out, or use vs.partition, which fills missing cells.",
                    column=columns[column],
                    row=int(start + row + 1),
                    value=str(block[row, column]),
                )
            )


def _notices(codes: Codes, passed_over: int) -> list[Notice]:
    unlabelled = int(np.count_nonzero(codes < 0))
    weightless = passed_over - unlabelled
    texts = [
        plural(
            "{n} row has no label and is left out.", "{n} rows have no label and are left out.", unlabelled
        ),
        plural("{n} row weighs 0 and is left out.", "{n} rows weigh 0 and are left out.", weightless),
    ]
    return [Notice("rows-left-out", text) for text in texts if text.values["n"]]


def _records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    lists = [
        np.where(np.isnan(values), None, values).tolist() if isinstance(values, np.ndarray) else values  # type: ignore[call-overload]
        for values in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]

"""How much of the spread of some rows lies between their classes, and how much within."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError
from voisin.locale import Language, msg, plural
from voisin.metrics.kernels import Moments
from voisin.metrics.outcome import Counts, Floats, ratio
from voisin.notices import Notice
from voisin.table.cells import Cells, frame_cells
from voisin.table.column import Label
from voisin.table.labels import Codes, check_length, number_labels, sorted_order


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
    if not moments.finite:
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
    notices: list[Notice]
    # The rows measured: in all, and by class.
    n: int
    counts: Counts
    # The weight of each class: without weights, its number of rows.
    sizes: Floats
    # Of each class, and of all the rows.
    centres: Floats
    centre: Floats
    # Corrected: divided by the class's size minus 1, and so undefined for a size of 1 or less.
    variances: Floats
    # The total ignores the classes, and ``between`` uses only their centres and sizes, so that
    # within + between = total is a check.
    total: float
    within: float
    between: float
    within_by_class: Floats
    between_by_class: Floats
    total_by_column: Floats
    within_by_column: Floats
    between_by_column: Floats

    @classmethod
    def of(
        cls, moments: Moments, classes: Sequence[Any], columns: Sequence[str], notices: Sequence[Notice] = ()
    ) -> Inertia:
        """From the moments of finite rows, however they were gathered. Classes with no row are dropped."""
        if not moments.counts[-1]:
            raise VoisinError(
                msg("No row has both a label and a weight above 0. Check the labels and weights.")
            )
        if not moments.finite:
            raise VoisinError(
                msg("The values are too large for their squares to be summed. Use a larger unit.")
            )
        filled = np.flatnonzero(moments.counts[:-1])
        moments = moments.take(filled)
        sizes, total, within = moments.sizes[:-1], moments.squares[-1], moments.squares[:-1]
        between = sizes[:, np.newaxis] * moments.gaps**2
        # Weights scaled to sum to 1 may sum to a hair more.
        spare = np.where(sizes > 1 + 1e-9, sizes - 1, np.nan)
        return cls(
            tuple(classes[code] for code in filled.tolist()),
            tuple(columns),
            moments,
            list(notices),
            n=int(moments.counts[-1]),
            counts=moments.counts[:-1],
            sizes=sizes,
            centres=moments.centres[:-1],
            centre=moments.centres[-1],
            variances=within / spare[:, np.newaxis],
            total=float(total.sum()),
            within=float(within.sum()),
            between=float(between.sum()),
            within_by_class=within.sum(axis=1),
            between_by_class=between.sum(axis=1),
            total_by_column=total,
            within_by_column=within.sum(axis=0),
            between_by_column=between.sum(axis=0),
        )

    @property
    def explained(self) -> float | None:
        """Between over total, from 0 to 1. Undefined when all the rows are equal."""
        return min(self.between / self.total, 1.0) if self.total else None

    @property
    def explained_by_column(self) -> Floats:
        return np.minimum(ratio(self.between_by_column, self.total_by_column), 1.0)

    @property
    def calinski_harabasz(self) -> float | None:
        """Between over within, each divided by its degrees of freedom."""
        count, size = len(self.classes), float(self.moments.sizes[-1])
        if count < 2 or size <= count or not self.within:
            return None
        return self.between / self.within * (size - count) / (count - 1)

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


def read_labels(labels: Any, rows: int) -> tuple[list[Any], Codes]:
    classes, codes = number_labels(labels)
    codes = codes[:, 0] if codes.shape[1:] == (1,) else codes
    check_length("labels", codes, rows)
    return classes, codes


@dataclass(frozen=True, eq=False)
class _Columns:
    """Separate columns, which are put side by side only a block of rows at a time."""

    arrays: Sequence[NDArray[Any]]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.arrays[0]), len(self.arrays)

    def __getitem__(self, rows: slice) -> Floats:
        return np.array([array[rows] for array in self.arrays], np.float64).T


def _read_matrix(X: Any) -> tuple[Any, tuple[str, ...]]:
    """The numbers, and a name for each column."""
    if isinstance(X, dict) or hasattr(X, "columns"):
        names, cells = frame_cells(X)
        arrays = [_column(name, column) for name, column in zip(names, cells, strict=True)]
        matrix: Any = _Columns(arrays) if arrays else np.empty((0, 0))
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
    cells = matrix[:]
    for row, column in np.argwhere(~np.isfinite(cells) & measured[:, np.newaxis])[:1]:
        raise VoisinError(
            msg(
                'Column "{column}", row {row}: {value} is not a finite number. '
                "Leave the row out, or use vs.partition, which fills missing cells.",
                column=columns[column],
                row=int(row + 1),
                value=str(cells[row, column]),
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

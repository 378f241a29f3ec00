"""How much of the spread of some rows lies between their classes, and how much within."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from voisin import parallel
from voisin.clustering.arguments import read_labels, read_matrix, read_weights
from voisin.clustering.ledger import Counts, Floats
from voisin.clustering.moments import Moments
from voisin.document.blocks import Document
from voisin.document.display import Displayed
from voisin.errors import VoisinError
from voisin.locale import Language, msg, plural
from voisin.metrics.numbering import Codes, sorted_order
from voisin.notices import Notice
from voisin.table.columns import Label

_CELLS_CHECKED = 1 << 20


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
        return cls(
            tuple(classes[code] for code in filled.tolist()),
            tuple(columns),
            moments.take(filled),
            list(notices),
        )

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

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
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

    def document(self) -> Document:
        from voisin.clustering.presenting import summary

        return summary(self)

    def full_document(self, **options: Any) -> Document:
        from voisin.clustering.presenting import report

        return report(self)


def inertia(X: Any, labels: Any, weights: Any = None, *, jobs: int | None = None) -> Inertia:
    """Split the inertia of the rows of ``X`` into what lies within the classes and what lies between them.

    ``X`` is an array or a frame of numbers, and is used as it is: ``partition`` fills and scales a table.
    A row of weight w counts as w rows. Rows with a missing label are left out, with a notice.
    """
    matrix, columns = read_matrix(X)
    rows = matrix.shape[0]
    classes, codes = read_labels(labels, rows)
    weights = read_weights(weights, rows)
    with parallel.budget(jobs):
        moments = Moments.of(matrix, codes, len(classes), weights)
    if not _finite(moments):
        _refuse_gaps(matrix, columns, codes, weights)
    passed_over = rows - int(moments.counts[-1])
    notices = _notices(codes, passed_over) if passed_over else []
    order = sorted_order(classes)
    return Inertia.of(moments.take(order), [classes[code] for code in order.tolist()], columns, notices)


@np.errstate(over="ignore")
def _finite(moments: Moments) -> bool:
    return bool(np.isfinite(moments.squares.sum() + moments.sizes.sum()))


def _refuse_gaps(matrix: Any, columns: Sequence[str], codes: Codes, weights: Floats | None) -> None:
    measured = codes >= 0 if weights is None else (codes >= 0) & (weights > 0)
    for start, stop in parallel.blocks(len(codes), 1 + _CELLS_CHECKED // len(columns)):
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

"""Reads the column to predict, and decides whether it holds classes or numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.notices import Notice
from voisin.recipe.inputs import LARGEST_VALUE, Floats, Rows, Source, differ_by_rounding
from voisin.table.column import Column, ColumnType, Label
from voisin.table.labels import check_class_count, factorise, sorted_order

if TYPE_CHECKING:
    from voisin.table.table import Table

# Whole numbers are classes when there are no more distinct ones than this, and they repeat.
_FEW_VALUES = 10


@dataclass(frozen=True, eq=False)
class Target:
    # Class numbers, or numbers.
    y: NDArray[Any]
    classes: tuple[Label, ...]


def read_target(table: Table, name: str, task: str | None) -> tuple[Column, list[Notice]]:
    """A column of type "category" for classification, and "number" for regression."""
    column = table.column(name, ColumnType("category") if task == "classification" else None)
    if np.isnan(column.values).all():
        raise VoisinError(msg('The target "{column}" has no value in any row.', column=name))
    if column.type.kind == "date":
        raise VoisinError(
            msg('The target "{column}" holds dates. Predict a duration or a class instead.', column=name)
        )
    if task == "regression" and column.type.kind == "category":
        return table.column(name, ColumnType("number")), []
    count = _class_count(column.values) if task is None and column.type.kind == "number" else None
    if count is None:
        return column, []
    guess = msg(
        'The target "{column}" has only {count} whole values, which are taken as classes. '
        "To predict it as a number, use --task regression.",
        column=name,
        count=count,
    )
    return table.column(name, ColumnType("category")), [Notice("task-guessed", guess)] if count > 2 else []


def target_of(column: Column, rows: Rows) -> Target:
    values = column.values[rows]
    if differ_by_rounding(values.min(), values.max()):
        value = column.levels[int(values[0])] if column.levels else f"{values[0]:g}"
        raise VoisinError(
            msg(
                'The target "{column}" has a single class or value, "{value}", so there is nothing to learn.',
                column=column.name,
                value=str(value),
            )
        )
    if column.type.kind == "number":
        if np.abs(values).max() > LARGEST_VALUE:
            raise VoisinError(
                msg('The target "{column}" has values beyond 1e150. Use a larger unit.', column=column.name)
            )
        return Target(values, ())
    present, numbers = factorise(values.astype(np.intp))
    check_class_count(len(present))
    if len(present) == len(rows) > _FEW_VALUES:
        raise VoisinError(
            msg(
                'Every row has its own class of "{column}", so there is nothing to learn. '
                "Is it an identifier?",
                column=column.name,
            )
        )
    classes = [column.levels[code] for code in present]
    return _reordered(numbers, classes, sorted_order(classes))


def in_order(target: Target, name: str, order: tuple[Label, ...], row_numbers: NDArray[np.int64]) -> Target:
    """The classes of an ordinal target, lowest first."""
    if not target.classes:
        return target
    column = Column(name, ColumnType("category"), target.y.astype(np.float64), target.classes)
    ranks = Source(name, column.type, order).ranks(column, row_numbers)
    return _reordered(target.y, target.classes, target.y[np.unique(ranks, return_index=True)[1]])


def _reordered(numbers: Rows, classes: Sequence[Label], order: Rows) -> Target:
    return Target(np.argsort(order)[numbers], tuple(classes[number] for number in order))


def _class_count(values: Floats) -> int | None:
    present = values[~np.isnan(values)]
    # A look at the first rows settles most numeric targets without a sort.
    if len(np.unique(present[:1000])) > _FEW_VALUES:
        return None
    distinct = np.unique(present)
    few = len(distinct) <= min(_FEW_VALUES, len(present) / 2) and (distinct == np.round(distinct)).all()
    return len(distinct) if few or len(distinct) <= 2 else None

"""Finds the columns in what a Python caller gives: a frame, a dict, a list of rows or a matrix."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.cells import ArrayCells, Cells, ListCells, PandasCells, PolarsCells, RowCell

_PLAIN_KINDS = "biufM"
_SHORT = 1_000


def frame_cells(source: Any) -> tuple[list[str], list[Cells]]:
    if _is(source, "pandas", "DataFrame"):
        return [str(name) for name in source.columns.tolist()], _pandas_columns(source)
    if _is(source, "polars", "LazyFrame"):
        source = source.collect()
    if _is(source, "polars", "DataFrame"):
        if source.height == 1:
            return source.columns, [RowCell(source, n, cell) for n, cell in enumerate(source.row(0))]
        return source.columns, [PolarsCells(series) for series in source.get_columns()]
    if isinstance(source, Mapping) or _is(source, "pandas", "Series"):
        return _named_columns(dict(source.items()))
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _named_columns({name: [row.get(name) for row in source] for name in names})
    if hasattr(source, "__arrow_c_stream__"):
        import polars as pl

        return frame_cells(pl.DataFrame(source))
    raise VoisinError(
        msg(
            "A table cannot be read from this {kind}. Give a path, a data frame, a dict of columns "
            "or a list of dicts, so that the columns have names.",
            kind=type(source).__name__,
        )
    )


def _is(value: Any, library: str, kind: str) -> bool:
    """Test a type without importing its library: a caller who holds such a value has done so."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _pandas_columns(frame: Any) -> list[Cells]:
    # To make a Series of each column takes longer than to predict a few rows.
    if len(frame) == 1 and frame.shape[1] > 1:
        return [ListCells([cell]) for cell in frame.to_numpy(dtype=object)[0]]
    # A long frame is not worth copying.
    dtype, *others = set(frame.dtypes) if frame.size and len(frame) <= _SHORT else [None]
    if not others and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return list(map(ArrayCells, frame.to_numpy().T))
    return [cells_of(series) for _, series in frame.items()]


def _named_columns(columns: dict[Any, Any]) -> tuple[list[str], list[Cells]]:
    names = [str(name) for name in columns]
    cells = [cells_of(values) for values in columns.values()]
    for name, column in zip(names, cells, strict=True):
        if len(column) != len(cells[0]):
            raise VoisinError(
                msg(
                    'The columns "{first}" and "{name}" differ in length: {expected} and {found}. '
                    "Give each column one value for each row.",
                    first=names[0],
                    name=name,
                    expected=len(cells[0]),
                    found=len(column),
                )
            )
    return names, cells


def cells_of(values: Any) -> Cells:
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        return ListCells([values])
    if isinstance(values, Sequence):
        return ListCells(values)
    if _is(values, "polars", "Series"):
        return PolarsCells(values)
    if _is(values, "pandas", "Series") and not isinstance(values.dtype, np.dtype):
        return PandasCells(values.array)
    if isinstance(values, np.ma.MaskedArray):
        return ListCells(values.tolist())
    array = np.atleast_1d(values.to_numpy() if _is(values, "pandas", "Series") else values)
    if array.dtype.kind == "m":
        # tolist would give nanoseconds or durations, according to the unit.
        return ListCells(list(array))
    return (
        ArrayCells(array)
        if array.ndim == 1 and array.dtype.kind in _PLAIN_KINDS
        else ListCells(array.tolist())
    )

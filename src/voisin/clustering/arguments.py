"""Reads what a caller gives to ``inertia``, copying as little as it can."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.clustering.ledger import Floats
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.metrics.numbering import Codes, number_labels
from voisin.table.cells import Cells
from voisin.table.frames import frame_cells
from voisin.targets import check_length


@dataclass(frozen=True, eq=False)
class Columns:
    """Separate columns, which are put side by side only a block of rows at a time."""

    arrays: Sequence[NDArray[Any]]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.arrays[0]), len(self.arrays)

    def __getitem__(self, rows: slice) -> Floats:
        return np.array([array[rows] for array in self.arrays], np.float64).T


def read_matrix(X: Any) -> tuple[NDArray[Any] | Columns, tuple[str, ...]]:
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


def read_labels(labels: Any, rows: int) -> tuple[list[Any], Codes]:
    classes, codes = number_labels(labels)
    codes = codes[:, 0] if codes.shape[1:] == (1,) else codes
    check_length("labels", codes, rows)
    return classes, codes


def read_weights(weights: Any, rows: int) -> Floats | None:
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


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any] | Columns:
    """Columns that are evenly spaced in one array, as pandas often keeps them, make a matrix with no copy."""
    first = arrays[0]
    steps = set(np.diff([array.ctypes.data for array in arrays]).tolist())
    alike = all(
        a.base is first.base and a.dtype == first.dtype and a.strides == first.strides for a in arrays
    )
    if first.base is None or not alike or len(steps) != 1:
        return Columns(arrays)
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

"""Rows as a model's learner meets them: filled, coded and scaled, under the names of their columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Document, Grid, Paragraph
from voisin.document.display import Displayed
from voisin.errors import VoisinError, suggest
from voisin.locale import Number, Text, msg, plural
from voisin.notices import Notice
from voisin.recipe.inputs import Floats
from voisin.recipe.legend import level_text

_ROWS_SHOWN, _COLUMNS_SHOWN = 10, 12


@dataclass(frozen=True, eq=False, repr=False)
class PreparedRows(Displayed):
    """``np.asarray(rows)`` gives the matrix, ``rows["Age"]`` one column, and ``to_pandas()`` a frame."""

    columns: tuple[str, ...]
    values: Floats
    # Counted from 1, as in a file.
    row_numbers: NDArray[np.int64]
    # Such as the cells that were filled. They are shown under the table.
    notices: tuple[Notice, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.values[key]
        if key not in self.columns:
            raise VoisinError(
                msg('There is no column "{name}". {hint}', name=key, hint=suggest(key, self.columns))
            )
        return self.values[:, self.columns.index(key)]

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.values, columns=list(self.columns))

    def document(self) -> Document:
        shown = self.values[:_ROWS_SHOWN, :_COLUMNS_SHOWN]
        numbers = self.row_numbers[:_ROWS_SHOWN].tolist()
        rows = [[Number(number, "d"), *map(_cell, row)] for number, row in zip(numbers, shown, strict=True)]
        size = {
            "rows": plural("{n} row", "{n} rows", len(self)),
            "columns": plural("{n} column", "{n} columns", len(self.columns)),
        }
        text = msg("{rows} and {columns}, as the model meets them.", **size)
        if shown.shape != self.shape:
            text = msg("{rows} and {columns}, as the model meets them. Only the first are shown.", **size)
        grid = Grid(["", *self.columns[:_COLUMNS_SHOWN]], rows)
        notes = [Paragraph(notice.message) for notice in self.notices]
        return Document(msg("The prepared table"), [Paragraph(text), grid, *notes])


def _cell(value: float) -> Text:
    return level_text(None) if np.isnan(value) else Number(float(value))

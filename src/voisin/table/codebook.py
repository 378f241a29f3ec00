"""What a statistics file declares about a column: its levels, its value labels and its missing codes.

A model keeps the labels and the codes in the column's type. It can then read an export of the same data,
which holds either the codes or the labels, and declares nothing.
"""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.cells import Cells, ListCells, PolarsCells, Positions
from voisin.table.column import Cell, ColumnType, Label, level_key, shown
from voisin.table.options import Reading
from voisin.table.types.conversion import RawColumn
from voisin.table.types.parsing import first_reading, read_numeral

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Codebook:
    # Each code with its label, and the two ends of each range of missing codes.
    labels: tuple[tuple[Label, str], ...] = ()
    missing: tuple[tuple[Label, Label], ...] = ()

    @functools.cached_property
    def by_code(self) -> dict[Any, str]:
        return dict(self.labels)

    def label(self, code: Any) -> str:
        return self.by_code.get(code, str(code_of(code)))

    def is_missing(self, code: Any, reading: Reading) -> bool:
        alike = (ends for ends in self.missing if isinstance(ends[0], str) == isinstance(code, str))
        kept = {str(code_of(code)), self.label(code)}.intersection(reading.not_missing)
        return not kept and any(low <= code <= high for low, high in alike)


class DeclaredCells(PolarsCells):
    """``data`` holds the levels of a category, or else the values. ``codes`` are what the file stores."""

    def __init__(
        self,
        data: pl.Series,
        codebook: Codebook | None = None,
        codes: pl.Series | None = None,
        *,
        ordered: bool = False,
    ) -> None:
        super().__init__(data)
        self.codebook, self.codes = codebook, codes
        dtype: Any = data.dtype
        levels = tuple(dtype.categories) if self.categorical else ()
        # Declared levels are different levels, even if only their letter case says so.
        self.cased = len(set(map(level_key, levels))) < len(levels)
        self.order = levels if ordered and len(levels) > 1 and not self.cased else ()

    def listed(self, start: int, stop: int) -> list[Cell]:
        return PolarsCells(self.data[start:stop]).to_list()

    def take(self, positions: Positions) -> Cells:
        taken = copy.copy(self)
        taken.data = super().take(positions).data
        taken.codes = None if self.codes is None else PolarsCells(self.codes).take(positions).data
        return taken


def code_of(value: Any) -> Label:
    """A stored code as it is shown: 1, and not 1.0."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def as_numbers(cells: Cells) -> Cells:
    """A declared category as the numbers that its levels spell, or else as its codes."""
    if not cells.categorical:
        return cells
    own, codes = (cells.codebook, cells.codes) if isinstance(cells, DeclaredCells) else (None, None)
    if own and codes is not None and not all(read_numeral(label) for _, label in own.labels):
        return DeclaredCells(codes, own, codes)
    return ListCells(cells.to_list())


def decode(raw: RawColumn) -> Codebook | None:
    """Give a column the cells that its type wants, labels or codes. Returns the codebook that applies."""
    cells, known = raw.cells, raw.known
    own = cells.codebook if isinstance(cells, DeclaredCells) else None
    if isinstance(cells, DeclaredCells) and cells.cased:
        raw.reading = replace(raw.reading, keep_case=True)
    if own and own.labels and isinstance(cells, DeclaredCells) and cells.codes is not None:
        spelled = cells.categorical and all(read_numeral(label) for _, label in own.labels)
        if known and known.kind == "number" and (known.value_labels or not spelled):
            raw.cells = PolarsCells(cells.codes)
        elif known and known.kind == "category" and not cells.categorical:
            codes, positions = cells.distinct()
            raw.cells = _spread([None if code is None else own.label(code) for code in codes], positions)
    elif known and (known.value_labels or known.declared_missing):
        own = Codebook(known.value_labels, known.declared_missing)
        raw.cells = _exported(raw, own, known)
    return own


def _exported(raw: RawColumn, codebook: Codebook, known: ColumnType) -> Cells:
    cells, positions = raw.cells.distinct()
    by_label = {label: code for code, label in codebook.labels}
    labels = [str(code_of(cell)).strip() for cell in cells]
    codes = [_code(cell, codebook, raw) for cell in cells]
    if _holds_labels(raw, codebook, labels, codes, positions):
        codes = [by_label.get(label, code) for label, code in zip(labels, codes, strict=True)]
    read: list[Cell] = []
    for cell, label, code in zip(cells, labels, codes, strict=True):
        if code is None or codebook.is_missing(code, raw.reading):
            read.append(None)
        elif known.kind == "category":
            read.append(codebook.by_code.get(code, cell))
        else:
            read.append(code if label in by_label else cell)
    return raw.cells if read == cells else _spread(read, positions)


def _code(cell: Cell, codebook: Codebook, raw: RawColumn) -> Any:
    """The cell as the file would have stored it."""
    if cell is None:
        return None
    text = str(code_of(cell)).strip()
    numeral = None if text in codebook.by_code or (text, text) in codebook.missing else read_numeral(cell)
    if numeral is None or numeral.unit:
        return text
    if abs(numeral.point - numeral.comma) > 0:
        mark = raw.reading.decimal or raw.conventions.likely_mark()
        return numeral.comma if mark == "," else numeral.point
    return first_reading(numeral)


def _holds_labels(
    raw: RawColumn, codebook: Codebook, labels: list[str], codes: list[Any], positions: Positions
) -> bool:
    """Where 1 is labelled "0" and 2 is labelled "1", only the other cells tell what a 1 is."""
    every_label = set(codebook.by_code.values())
    # By cell: whether it is a label, and the label that it has as a code.
    readings = [
        (label in every_label, codebook.by_code.get(code)) for label, code in zip(labels, codes, strict=True)
    ]
    doubtful = [p for p, (named, coded) in enumerate(readings) if named and coded not in (None, labels[p])]
    proven = {named for named, coded in readings if named != (coded is not None)}
    if doubtful and len(proven) != 1:
        row = int(np.argmax(np.isin(positions, doubtful)))
        raise VoisinError(
            msg(
                'Column "{column}", {place}: "{value}" is both a code and the label of another code in the '
                "file that the model learned from. Give these rows in a file that has the value labels.",
                column=raw.name,
                place=raw.place(row),
                value=shown(labels[positions[row]]),
            )
        )
    return not doubtful or proven == {True}


def _spread(cells: list[Any], positions: Positions) -> Cells:
    return ListCells(np.array(cells, object)[positions].tolist())

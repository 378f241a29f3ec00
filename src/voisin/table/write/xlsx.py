"""Writes a workbook in which numbers are numbers, and text is never a formula or a link."""

from __future__ import annotations

import datetime
import math
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.column import Cell
from voisin.table.write.extended import Extended

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_576, 16_384, 32_767
# Excel keeps 15 digits, and no date before this.
_DIGITS = 15
_FIRST_YEAR = 1900
_PLAIN = {mark: re.compile(rf"-?(?:0|[1-9][0-9]*)(?:[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?)?") for mark in ".,"}


def write_workbook(parts: Iterable[Extended], path: Path) -> None:
    import xlsxwriter

    with tempfile.TemporaryDirectory() as folder, path.open("wb") as file:
        options = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options)
        sheet = _Sheet(book)
        try:
            for part in parts:
                sheet.add(part)
        except BaseException:
            sheet.abandon()
            raise
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


class _Sheet:
    def __init__(self, book: Any) -> None:
        self._sheet = book.add_worksheet()
        self._plain, self._bold = book.add_format(), book.add_format({"bold": True})
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._rows = 0

    def add(self, part: Extended) -> None:
        columns = part.columns()
        if max(self._rows, 1) + len(part.table) > _MOST_ROWS or len(columns) > _MOST_COLUMNS:
            raise _too_large()
        if not self._rows:
            self._header(list(columns))
        cells = {name: column.to_list() for name, column in columns.items()}
        if part.table.style is not None:
            mark = part.decimal_mark()
            cells |= {name: [_number(cell, mark) for cell in cells[name]] for name in part.table.names}
        for row in zip(*cells.values(), strict=True):
            for column, cell in enumerate(row):
                self._write(column, cell)
            self._rows += 1

    def abandon(self) -> None:
        """Close the file of rows, which the workbook would do only by writing itself out."""
        self._sheet.row_data_fh.close()

    def _header(self, names: list[str]) -> None:
        for column, name in enumerate(names):
            self._sheet.set_column(column, column, min(40, max(11, len(name) + 2)))
            self._text(column, name, self._bold)
        self._sheet.freeze_panes(1, 0)
        self._rows = 1

    def _write(self, column: int, cell: Cell) -> None:
        if cell is None or cell == "":
            return
        if isinstance(cell, bool):
            self._sheet.write_boolean(self._rows, column, cell)
        elif (isinstance(cell, float) and math.isfinite(cell)) or (
            isinstance(cell, int) and abs(cell) < 10**_DIGITS
        ):
            self._sheet.write_number(self._rows, column, cell)
        elif isinstance(cell, datetime.date) and cell.year >= _FIRST_YEAR:
            shown = self._moment if isinstance(cell, datetime.datetime) else self._day
            self._sheet.write_datetime(self._rows, column, cell, shown)
        else:
            self._text(column, str(cell))

    def _text(self, column: int, text: str, style: Any = None) -> None:
        if len(text) > _LONGEST_TEXT:
            raise _too_large()
        if text.startswith("<r>"):
            # XlsxWriter would copy this into the file as markup, unless it comes in fragments.
            self._sheet.write_rich_string(self._rows, column, text[0], self._plain, text[1:])
        else:
            self._sheet.write_string(self._rows, column, text, style)


def _number(cell: Cell, mark: str) -> Cell:
    """Text that a number gives back unchanged: not 01000, nor an account number of twenty digits."""
    if not isinstance(cell, str) or not _PLAIN[mark].fullmatch(cell):
        return cell
    return cell if mark not in cell and len(cell) > _DIGITS else float(cell.replace(",", "."))


def _too_large() -> VoisinError:
    return VoisinError(
        msg(
            "A workbook holds at most {rows} rows, {columns} columns and {length} characters in a cell. "
            "Write a .csv or .parquet file instead.",
            rows=_MOST_ROWS - 1,
            columns=_MOST_COLUMNS,
            length=_LONGEST_TEXT,
        )
    )

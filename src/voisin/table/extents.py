"""Measures a workbook before it is opened.

The reader allocates each sheet's whole rectangle, however few cells are filled, and aborts the
process if that fails.
"""

from __future__ import annotations

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO
from xml.parsers import expat

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.limits import MOST_SHEET_CELLS, check_cells, check_unpacked

# The first and the last cell of each, as a row and a column from 0.
Merges = list[tuple[tuple[int, int], tuple[int, int]]]

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_PIECE = 1 << 22
# Cells and rows that carry only a style close at once, and take no room.
_FAR_COLUMN = re.compile(rb"""r=["']([A-Z]{2,8})\d+["'][^<>/]*>""")
_ROW = re.compile(rb"""r=["'][A-Z]+(\d{1,12})["'][^<>/]*>""")


def check_workbook(file: str, data: bytes) -> dict[str, Merges] | None:
    """For ods, returns the merged cells of each sheet, which the reader does not give."""
    if not data.startswith(b"PK"):
        return None
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            raise VoisinError(
                msg('"{file}" is a zip archive, not a workbook. Unpack the table first.', file=file)
            )
        check_unpacked(file, len(data), sum(entry.file_size for entry in archive.infolist()))
        if "content.xml" in archive.namelist():
            with archive.open("content.xml") as part:
                return _OpenDocument(file).measure(part)
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                _check_excel_sheet(file, archive, name)
    return None


def _check_excel_sheet(file: str, archive: zipfile.ZipFile, name: str) -> None:
    # Up to column Z, even Excel's last row is within the limit.
    letters = max(_matches(archive, name, _FAR_COLUMN), key=lambda found: (len(found), found), default=b"")
    if letters:
        columns = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
        check_cells(file, max(map(int, _matches(archive, name, _ROW)), default=0), columns, MOST_SHEET_CELLS)


def _matches(archive: zipfile.ZipFile, name: str, pattern: re.Pattern[bytes]) -> Iterator[bytes]:
    with archive.open(name) as part:
        tail = b""
        while piece := part.read(_PIECE):
            yield from set(pattern.findall(tail + piece))
            tail = piece[-200:]


class _OpenDocument:
    """An ods file says how often each row and cell repeats, so a few bytes can stand for a full sheet."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._row = self._column = self._width = 0
        self._sheet = ""
        self._merges: dict[str, Merges] = defaultdict(list)

    def measure(self, part: IO[bytes]) -> dict[str, Merges]:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.ParseFile(part)
        return self._merges

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("table:table-cell", "table:covered-table-cell"):
            if (rows := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                top = self._row - 1
                self._merges[self._sheet].append(((top, self._column), (top + rows - 1, self._column)))
            self._column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes or "office:value" in attributes:
                self._width = max(self._width, self._column)
                check_cells(self._file, self._row, self._width, MOST_SHEET_CELLS)
        elif tag == "table:table-row":
            self._row, self._column = self._row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag == "table:table":
            self._row, self._width, self._sheet = 0, 0, attributes.get("table:name", "")

"""Reads the sheet of a workbook that holds the table.

The reader allocates each sheet's whole rectangle, however few cells are filled, and aborts the
process if that fails.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import IO, Any
from xml.parsers import expat

import python_calamine as calamine

from voisin.errors import VoisinError, abridge, suggest
from voisin.locale import msg
from voisin.notices import Notice
from voisin.table.cells import ListCells
from voisin.table.column import Cell, name_key, plain
from voisin.table.options import MOST_SHEET_CELLS, Reading, check_cells, check_unpacked
from voisin.table.read.layout import HEAD_ROWS, Layout, Row, RowBlock, find_layout, from_rows
from voisin.table.read.sources import InputFile, damaged

# The first and the last cell of each, as a row and a column from 0.
Merges = list[tuple[tuple[int, int], tuple[int, int]]]

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
# A sheet's XML is searched so many bytes at a time, and never held whole.
_PIECE = 1 << 22
# Cells and rows that carry only a style close at once, and take no room.
_FAR_COLUMN = re.compile(rb"""r=["']([A-Z]{2,8})\d+["'][^<>/]*>""")
_ROW = re.compile(rb"""r=["'][A-Z]+(\d{1,12})["'][^<>/]*>""")

# A sheet this many times larger than the rest is the data, and they are notes about it.
_MUCH_LARGER = 5


def read_sheet(source: InputFile, reading: Reading) -> tuple[Layout, RowBlock]:
    data = source.read()
    with _failures(source.name):
        merges = _check_workbook(source.name, data)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        load = functools.partial(book.get_sheet_by_name, load_merged_cells=merges is None)
        sheet, notices = _choose(book, load, source.name, reading.sheet)
        check_cells(source.name, sheet.height, sheet.width, MOST_SHEET_CELLS)
        if rows := list(_rows(sheet)):
            _fill_merged(rows, sheet, sheet.merged_cell_ranges if merges is None else merges[sheet.name])
    layout = find_layout(rows[: HEAD_ROWS + (reading.header or 0)], source.name, reading)
    layout.notices[:0] = notices
    rows = [row for row in rows if row.line > layout.last_line]
    return layout, from_rows([row.cells for row in rows], [row.line for row in rows], layout, ListCells)


def _check_workbook(file: str, data: bytes) -> dict[str, Merges] | None:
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


def _fill_merged(rows: list[Row], sheet: Any, merges: Merges) -> None:
    """A cell merged over several rows is stored in the first alone, but is shown for them all."""
    lines = [row.line for row in rows]
    done: dict[int, int] = {}
    for (top, left), (bottom, _) in sorted(merges):
        column = left - sheet.start[1]
        first, stop = bisect.bisect(lines, top), bisect.bisect(lines, bottom + 1)
        # Only a damaged file has ranges that overlap.
        if done.get(column, 0) <= first < stop and lines[first] == top + 1 and 0 <= column < sheet.width:
            done[column] = stop
            for row in rows[first + 1 : stop]:
                cells: Any = row.cells
                cells[column] = rows[first].cells[column]


def _rows(sheet: Any) -> Iterator[Row]:
    """Empty rows are passed over, except in a single column, where they are missing cells."""
    if not sheet.height:
        return
    # The rows start at the top of the sheet, and the columns at the first that is filled.
    for line, row in enumerate(sheet.iter_rows(preserve_errors=True), 1):
        if row.count("") < len(row) or len(row) == 1:
            yield Row(
                line,
                [
                    cell if type(cell) is str or (type(cell) is float and cell % 1) else _cell(cell)
                    for cell in row
                ],
            )


def _cell(value: Any) -> Cell:
    if type(value) is float:
        # A sheet has one type of number, and shows 1.0 as 1.
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value.value if isinstance(value, calamine.CellError) else plain(value)


@contextlib.contextmanager
def _failures(file: str) -> Iterator[None]:
    try:
        yield
    except calamine.PasswordError:
        raise VoisinError(msg('"{file}" has a password. Save a copy without one.', file=file)) from None
    except (VoisinError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # A panic in the reader's Rust is no Exception.
        raise damaged(file, error) from error


def _choose(
    book: Any, load: Callable[[str], Any], file: str, wanted: str | int | None
) -> tuple[Any, list[Notice]]:
    if wanted is not None:
        return load(_sheet_name(book.sheet_names, file, wanted)), []
    shown = [
        about.name
        for about in book.sheets_metadata
        if about.visible == calamine.SheetVisibleEnum.Visible
        and about.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    sheets = [load(name) for name in shown or book.sheet_names[:1]]
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    *others, largest = sorted(tables, key=lambda sheet: (_area(sheet), sheet is tables[0]))
    if largest is not tables[0] and (
        _area(largest) < _MUCH_LARGER * _area(others[-1]) or _alike(tables[0], largest)
    ):
        raise VoisinError(
            msg(
                '"{file}" has tables on several sheets: {names}. Choose one with --sheet.',
                file=file,
                names=abridge(sheet.name for sheet in tables),
            )
        )
    if largest is filled[0] and not others:
        return largest, []
    message = msg(
        'The sheet "{name}" was read. To read another ({others}), use --sheet.',
        name=largest.name,
        others=abridge(sheet.name for sheet in filled if sheet is not largest),
    )
    return largest, [Notice("sheet-chosen", message)]


def _area(sheet: Any) -> int:
    return int(sheet.height * sheet.width)


def _alike(one: Any, other: Any) -> bool:
    """Whether two sheets share most of their column names, as old and new rows do."""
    names, other_names = ({str(cell) for cell in sheet.to_python(nrows=1)[0]} for sheet in (one, other))
    return 2 * len(names & other_names - {""}) > len(names)


def _sheet_name(names: list[str], file: str, wanted: str | int) -> str:
    matches = [name for name in names if isinstance(wanted, str) and name_key(name) == name_key(wanted)]
    if matches:
        return matches[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    hint = suggest(str(wanted), names)
    raise VoisinError(msg('"{file}" has no sheet "{name}". {hint}', file=file, name=str(wanted), hint=hint))

"""Reads the sheet of a workbook that holds the table."""

from __future__ import annotations

import contextlib
import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import python_calamine as calamine

from voisin.errors import VoisinError, abridge, suggest
from voisin.locale import msg
from voisin.notices import Notice
from voisin.table.blocks import Block, from_rows
from voisin.table.cells import Cell, ListCells, plain
from voisin.table.columns import name_key
from voisin.table.layout import HEAD_ROWS, Layout, Row, find_layout
from voisin.table.limits import MOST_SHEET_CELLS, check_cells, check_unpacked
from voisin.table.options import Reading
from voisin.table.sources import Source, damaged

# A sheet this many times larger than the rest is the data, and they are notes about it.
_MUCH_LARGER = 5
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
# Only a cell in column AA or beyond can make a sheet too large.
_FAR_COLUMN = re.compile(rb"""\br=["']([A-Z]{2,})\d""")
_ROW = re.compile(rb"""\br=["'][A-Z]*(\d{5,12})""")
_SCANNED = 1 << 22


def read_sheet(source: Source, reading: Reading) -> tuple[Layout, Block]:
    data = source.read()
    with _failures(source.name):
        _check_size(source.name, data)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet, notices = _choose(book, source.name, reading.sheet)
        check_cells(source.name, sheet.height, sheet.width, MOST_SHEET_CELLS)
        first = (sheet.start or (0, 0))[0] + 1
        rows = [[_cell(value) for value in row] for row in sheet.to_python(preserve_errors=True)]
    head = [Row(line, row) for line, row in enumerate(rows[: HEAD_ROWS + (reading.header or 0)], first)]
    layout = find_layout(head, source.name, reading)
    layout.notices[:0] = notices
    above = max(0, layout.last_line - first + 1)
    return layout, from_rows(rows[above:], range(first + above, first + len(rows)), layout, ListCells)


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


def _check_size(file: str, data: bytes) -> None:
    """The reader allocates a sheet's whole rectangle, and aborts the process if that fails."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            raise VoisinError(
                msg('"{file}" is a zip archive, not a workbook. Unpack the table first.', file=file)
            )
        check_unpacked(file, len(data), sum(entry.file_size for entry in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                with archive.open(name) as part:
                    check_cells(file, *_extent(part), MOST_SHEET_CELLS)


def _extent(part: Any) -> tuple[int, int]:
    """At most the rows and columns that a sheet's filled cells span, where that could be many."""
    rows, letters, tail = 1, b"A", b""
    while chunk := part.read(_SCANNED):
        # Cells that carry only a style close at once, and take no room.
        chunk, tail = re.sub(rb"<(?:c|row) [^<>]*/>", b"", tail + chunk), chunk[-40:]
        letters = max([letters, *set(_FAR_COLUMN.findall(chunk))], key=lambda name: (len(name), name))
        rows = max([rows, *map(int, set(_ROW.findall(chunk)))])
    return rows, sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1][:8]))


def _choose(book: Any, file: str, wanted: str | int | None) -> tuple[Any, list[Notice]]:
    if wanted is not None:
        return book.get_sheet_by_name(_sheet_name(book.sheet_names, file, wanted)), []
    shown = [
        about.name
        for about in book.sheets_metadata
        if about.visible == calamine.SheetVisibleEnum.Visible
        and about.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    sheets = [book.get_sheet_by_name(name) for name in shown or book.sheet_names[:1]]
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

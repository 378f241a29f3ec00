"""Reads the sheet of a workbook that holds the table."""

from __future__ import annotations

import bisect
import functools
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import python_calamine as calamine

from voisin.errors import VoisinError, abridge
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.table.cells import ListCells
from voisin.table.column import Cell, plain
from voisin.table.options import MOST_SHEET_CELLS, Reading, check_cells
from voisin.table.read.isolation import guarded, isolated
from voisin.table.read.layout import HEAD_ROWS, Layout, RowBlock, find_layout
from voisin.table.read.sheet_scan import Merges, Place, Scan, scan_workbook
from voisin.table.read.sources import InputFile, find_sheet, several_tables
from voisin.table.table import Table
from voisin.table.types.parsing import MISSING

# A sheet this many times larger than the rest is the data, and they are notes about it.
_MUCH_LARGER = 5


def sheet_table(source: InputFile, reading: Reading, build: Callable[[Layout, RowBlock], Table]) -> Table:
    data, file = source.read(), source.name
    scan = guarded(scan_workbook, data, file)
    if scan.measured:
        name, block, notices = guarded(load_sheet, data, file, reading.sheet, scan)
    else:
        name, block, notices = isolated(f"{__name__}:load_sheet", data, file, reading.sheet, scan)
    uncalculated = scan.uncalculated[name]
    try:
        layout = find_layout(block.rows(0, HEAD_ROWS + (reading.header or 0)), file, reading)
    except VoisinError:
        _check_calculated(file, uncalculated)
        raise
    layout.notices[:0] = notices
    block = block.keep(block.lines > layout.last_line)
    table = build(layout, block)
    if uncalculated and table.lines is not None:
        # A title or a total does no harm, since it is left out.
        left_out = {*range(1, layout.last_line), *block.lines.tolist()} - set(table.lines.tolist())
        _check_calculated(file, [place for place in uncalculated if place[0] + 1 not in left_out])
    return table


def load_sheet(
    data: bytes, file: str, wanted: str | int | None, scan: Scan
) -> tuple[str, RowBlock, list[Notice]]:
    """The name of the chosen sheet, its rows, and what there is to say about the choice."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.PasswordError:
        raise VoisinError(msg('"{file}" has a password. Save a copy without one.', file=file)) from None
    load = functools.partial(book.get_sheet_by_name, load_merged_cells=scan.merges is None)
    sheet, notices = _choose(book, load, file, wanted)
    check_cells(file, sheet.height, sheet.width, MOST_SHEET_CELLS)
    lines, columns = _columns(sheet)
    if lines:
        merges = sheet.merged_cell_ranges if scan.merges is None else scan.merges[sheet.name]
        _fill_merged(lines, dict(enumerate(columns, sheet.start[1])), merges)
    return sheet.name, RowBlock(list(map(ListCells, columns)), np.array(lines, np.int64)), notices


def _check_calculated(file: str, places: list[Place]) -> None:
    if places:
        from xlsxwriter.utility import xl_rowcol_to_cell

        raise VoisinError(
            plural(
                '"{file}" has {n} formula that was never calculated, in cell {cells}. {remedy}',
                '"{file}" has {n} formulas that were never calculated, in cells {cells}. {remedy}',
                len(places),
                file=file,
                cells=abridge(
                    (xl_rowcol_to_cell(*place) if min(place) >= 0 else "?" for place in places[:4]), 3
                ),
                remedy=msg(
                    "Open the workbook in Excel and save it. In LibreOffice, press Ctrl+Shift+F9 before "
                    "saving."
                ),
            )
        )


def _fill_merged(lines: list[int], columns: dict[int, list[Cell]], merges: Merges) -> None:
    """A cell merged over several rows is stored in the first alone, but is shown for them all."""
    done: dict[int, int] = {}
    for (top, left), (bottom, _) in sorted(merges):
        first, stop = bisect.bisect(lines, top), bisect.bisect(lines, bottom + 1)
        # Only a damaged file has ranges that overlap.
        if done.get(left, 0) <= first < stop and lines[first] == top + 1 and left in columns:
            done[left] = stop
            columns[left][first:stop] = [columns[left][first]] * (stop - first)


def _columns(sheet: Any) -> tuple[list[int], list[list[Cell]]]:
    """Empty rows are passed over, except in a single column, where they are missing cells."""
    lines: list[int] = []
    # One list for all the cells, since a list for each row would keep the garbage collector busy.
    cells: list[Any] = []
    # The rows start at the top of the sheet, and the columns at the first that is filled.
    for line, row in enumerate(sheet.iter_rows(preserve_errors=True) if sheet.height else (), 1):
        if row[0] != "" or row.count("") < len(row) or len(row) == 1:
            lines.append(line)
            cells += row
    cells = [
        cell if type(cell) is str or (type(cell) is float and cell % 1) else _cell(cell) for cell in cells
    ]
    return lines, [cells[column :: sheet.width] for column in range(sheet.width)]


def _cell(value: Any) -> Cell:
    if type(value) is float:
        # A sheet has one type of number, and shows 1.0 as 1.
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, calamine.CellError):
        # Each version of Excel brings new errors.
        return value.value if value.value in MISSING else "#N/A"
    return plain(value)


def _choose(
    book: Any, load: Callable[[str], Any], file: str, wanted: str | int | None
) -> tuple[Any, list[Notice]]:
    if wanted is not None:
        return load(find_sheet(book.sheet_names, file, wanted)), []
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
        raise several_tables(file, [sheet.name for sheet in tables])
    if largest is filled[0] and not others:
        return largest, []
    unread = [sheet.name for sheet in filled if sheet is not largest]
    message = msg(
        'The sheet "{name}" was read. To read another ({others}), use --sheet.',
        name=largest.name,
        others=abridge(unread),
        answers=[{"sheet": name} for name in unread],
    )
    return largest, [Notice("sheet-chosen", message)]


def _area(sheet: Any) -> int:
    return int(sheet.height * sheet.width)


def _alike(one: Any, other: Any) -> bool:
    """Whether two sheets share most of their column names, as old and new rows do."""
    names, other_names = ({str(cell) for cell in sheet.to_python(nrows=1)[0]} for sheet in (one, other))
    return 2 * len(names & other_names - {""}) > len(names)

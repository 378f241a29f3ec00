"""Reads the sheet of a workbook that holds the table, through calamine.

The XML is first scanned for what calamine cannot survive, or does not tell. It allocates each sheet's whole
rectangle, however few cells are filled, and aborts the process if that fails. It also gives a formula's saved
value, even where no spreadsheet ever calculated one.
"""

from __future__ import annotations

import bisect
import functools
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Any
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import python_calamine as calamine

from voisin.errors import VoisinError, abridge
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.table.cells import ListCells
from voisin.table.column import Cell, plain
from voisin.table.options import MOST_SHEET_CELLS, Reading, check_cells, check_unpacked
from voisin.table.read.isolation import guarded, isolated
from voisin.table.read.layout import HEAD_ROWS, Layout, RowBlock, find_layout
from voisin.table.read.sources import InputFile, find_sheet, several_tables
from voisin.table.table import Table
from voisin.table.types.parsing import MISSING

# A sheet this many times larger than the rest is the data, and they are notes about it.
_MUCH_LARGER = 5

# A row and a column, from 0.
Place = tuple[int, int]
# The first and the last cell of each.
Merges = list[tuple[Place, Place]]

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
# A sheet's XML is searched so many bytes at a time, and never held whole. Two pieces share enough for the
# longest formula.
_PIECE, _OVERLAP = 1 << 22, 1 << 16
# Cells and rows that carry only a style close at once, and take no room.
_FAR_COLUMN = re.compile(rb'<c r="([A-Z]{2,3})\d++"[^<>]*+(?<!/)>')
_ROW = re.compile(rb'<c r="[A-Z]++(\d++)"[^<>]*+(?<!/)>')
# A cell that does not open with its place, as Excel writes it, may be anywhere.
_UNPLACED = re.compile(rb'<c(?! r="[A-Z]{1,3}(?:\d{1,6}|10[0-4]\d{4})"[ />])[\s/>]')
_PREFIXED = re.compile(rb":c[\s/>]")
# The reader copies a text for each cell that shares or repeats it. So many bytes of copies are harmless.
_MOST_COPIED = 1_000_000_000
_SHORTEST_CELL = len('<c r="A1" t="s"><v>0</v></c>')
_FORMULA = re.compile(
    rb"<(?:\w++:)?c\b([^<>]*+)>\s*+<(?:\w++:)?f\b[^<>]*+>(?:[^<]*+</(?:\w++:)?f>)?\s*+"
    rb"(?:<(?:\w++:)?v\b[^<>]*+>(?:([^<]*+)</(?:\w++:)?v>)?\s*+)?</(?:\w++:)?c>"
)
_STYLED = rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*? s="(%s)"[^<>]*+(?<!/)>'
_REFERENCE = re.compile(rb"""\br=["']([A-Z]{1,3})(\d{1,7})["']""")
_TEXT_RESULT = re.compile(rb"""\bt=["']str["']""")


@dataclass
class Scan:
    # Whether every sheet is known to fit in memory. If not, it is read in a process of its own.
    measured: bool = False
    # By the name of each sheet. With None, the reader must find the merges, in a second pass.
    merges: dict[str, Merges] | None = None
    uncalculated: dict[str, list[Place]] = field(default_factory=lambda: defaultdict(list))
    # By sheet, column and line: the digits of a format that adds zeros, as that of a postcode does.
    padded: dict[str, dict[int, dict[int, int]]] = field(default_factory=dict)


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
        by_place = dict(enumerate(columns, sheet.start[1]))
        for place, digits in scan.padded.get(sheet.name, {}).items():
            for row, cell in enumerate(cells := by_place.get(place, [])):
                if type(cell) is int and lines[row] in digits:
                    cells[row] = str(cell).zfill(digits[lines[row]])
        _fill_merged(lines, by_place, merges)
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


def scan_workbook(data: bytes, file: str) -> Scan:
    """The binary formats, xls and xlsb, cannot be looked through."""
    if not data.startswith(b"PK"):
        return Scan()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        if _WORKBOOK_PARTS.isdisjoint(names):
            raise VoisinError(
                msg('"{file}" is a zip archive, not a workbook. Unpack the table first.', file=file)
            )
        check_unpacked(file, len(data), sum(entry.file_size for entry in archive.infolist()))
        if "content.xml" in names:
            with archive.open("content.xml") as part:
                return _OpenDocument(file).scan(part, archive.getinfo("content.xml").file_size)
        return _scan_excel(file, archive) if "xl/workbook.xml" in names else Scan()


def _scan_excel(file: str, archive: zipfile.ZipFile) -> Scan:
    links = _elements(archive, "xl/_rels/workbook.xml.rels")["Relationship"]
    targets = {link["Id"]: "xl/" + link["Target"].removeprefix("/").removeprefix("xl/") for link in links}
    parts = {name.casefold(): name for name in archive.namelist()}
    book, scan = _elements(archive, "xl/workbook.xml"), Scan(measured=True, merges=defaultdict(list))
    # A program that cannot calculate asks the spreadsheet to do so when it opens the file.
    awaited = any(about.get("fullCalcOnLoad") in ("1", "true") for about in book["calcPr"])
    if shared := parts.get("xl/sharedstrings.xml"):
        longest = max(map(len, archive.read(shared).split(b"si>")))
        cells = sum(entry.file_size for entry in archive.infolist()) // _SHORTEST_CELL
        scan.measured = longest * cells <= _MOST_COPIED
    styles = _padding_styles(archive.read(parts["xl/styles.xml"])) if "xl/styles.xml" in parts else {}
    for sheet in book["sheet"]:
        if part := parts.get(targets.get(sheet.get("id", ""), "").casefold()):
            scan.uncalculated[sheet["name"]] = _scan_sheet(file, archive, part, awaited, scan)
            scan.padded[sheet["name"]] = _padded_cells(archive, part, styles) if styles else {}
        else:
            scan.measured, scan.merges = False, None
    return scan


def _elements(archive: zipfile.ZipFile, name: str) -> dict[str, list[dict[str, str]]]:
    """The attributes of a small part's elements, by tag. Prefixes are dropped."""
    found = defaultdict(list)

    def start(tag: str, attributes: dict[str, str]) -> None:
        found[tag.rpartition(":")[2]].append(
            {key.rpartition(":")[2]: text for key, text in attributes.items()}
        )

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with archive.open(name) as part:
        parser.ParseFile(part)
    return found


def _padding_styles(styles: bytes) -> dict[bytes, int]:
    """The digits of each style that shows 1000 as 01000, by its number. Shorter codes are numbers anyway."""
    if b'"00000' not in styles:
        return {}
    root = ElementTree.fromstring(styles)
    codes = {one.get("numFmtId"): one.get("formatCode", "") for one in root.iterfind("{*}numFmts/*")}
    shown = enumerate(codes.get(style.get("numFmtId"), "") for style in root.iterfind("{*}cellXfs/*"))
    return {b"%d" % number: len(code) for number, code in shown if re.fullmatch("0{5,20}", code)}


def _padded_cells(archive: zipfile.ZipFile, name: str, styles: dict[bytes, int]) -> dict[int, dict[int, int]]:
    """Cell by cell, since a postcode in a title says nothing of the prices below it."""
    found: dict[bytes, dict[int, int]] = defaultdict(dict)
    for piece in _pieces(archive, name):
        for letters, line, style in re.findall(_STYLED % b"|".join(styles), piece):
            found[letters][int(line)] = styles[style]
    return {_column(letters): digits for letters, digits in found.items()}


def _scan_sheet(file: str, archive: zipfile.ZipFile, name: str, awaited: bool, scan: Scan) -> list[Place]:
    """Refuses a sheet that is too large, and gives its formulas that were never calculated."""
    far: set[bytes] = set()
    formulas: dict[Place, bytes | None] = {}
    placed = True
    for piece in _pieces(archive, name):
        placed = placed and not (_UNPLACED.search(piece) or _PREFIXED.search(piece))
        far.update(_FAR_COLUMN.findall(piece))
        if b"mergeCell" in piece:
            scan.merges = None
        if b"f>" in piece:
            formulas.update(_doubtful_formulas(piece, awaited))
    scan.measured &= placed
    # Up to column Z, even Excel's last row is within the limit.
    if far and placed:
        rows = max(int(row) for piece in _pieces(archive, name) for row in set(_ROW.findall(piece)) or [0])
        check_cells(file, rows, max(map(_column, far)) + 1, MOST_SHEET_CELLS)
    # A program that cannot calculate leaves no value, or 0 all down the column.
    calculated = {place[1] for place, value in formulas.items() if value not in (None, b"", b"0")}
    return sorted(place for place, value in formulas.items() if value is None or place[1] not in calculated)


def _doubtful_formulas(piece: bytes, awaited: bool) -> Iterator[tuple[Place, bytes | None]]:
    """Those with no saved value, or all of them if the workbook awaits its calculation."""
    for attributes, value in _FORMULA.findall(piece):
        # An empty text is a result like any other.
        saved = value or _TEXT_RESULT.search(attributes)
        if awaited or not saved:
            found = _REFERENCE.search(attributes)
            yield (int(found[2]) - 1, _column(found[1])) if found else (-1, -1), value if saved else None


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])) - 1


def _pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    with archive.open(name) as part:
        tail = b""
        while more := part.read(_PIECE):
            piece = tail + more
            # No tag is cut in two.
            yield piece[: piece.rfind(b">") + 1]
            tail = piece[-_OVERLAP:]


class _OpenDocument:
    """An ods file says how often each row and cell repeats, so a few bytes can stand for a full sheet."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._row = self._column = self._width = 0
        self._sheet = ""
        # How often the row repeats, and the most that any text does.
        self._row_copies = self._most_copies = 1
        self._merges: dict[str, Merges] = defaultdict(list)
        self._scan = Scan(merges=self._merges)
        # Whether the last cell is a formula that has shown no result so far.
        self._waiting = False

    def scan(self, part: IO[bytes], size: int) -> Scan:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.ParseFile(part)
        self._scan.measured = self._most_copies * size <= _MOST_COPIED
        return self._scan

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("table:table-cell", "table:covered-table-cell"):
            self._cell(attributes)
        elif tag == "text:p" and self._waiting:
            self._waiting = False
            self._scan.uncalculated[self._sheet].pop()
        elif tag == "table:table-row":
            self._row_copies = int(attributes.get("table:number-rows-repeated", 1))
            self._row, self._column = self._row + self._row_copies, 0
        elif tag == "text:s":
            # A run of spaces.
            self._most_copies = max(self._most_copies, int(attributes.get("text:c", 1)))
        elif tag == "table:table":
            self._row, self._width, self._sheet = 0, 0, attributes.get("table:name", "")

    def _cell(self, attributes: dict[str, str]) -> None:
        top = self._row - 1
        if (rows := int(attributes.get("table:number-rows-spanned", 1))) > 1:
            self._merges[self._sheet].append(((top, self._column), (top + rows - 1, self._column)))
        filled = "office:value-type" in attributes or "office:value" in attributes
        # A spreadsheet writes a paragraph even for an empty result.
        self._waiting = not filled and "table:formula" in attributes
        if self._waiting:
            self._scan.uncalculated[self._sheet].append((top, self._column))
        copies = int(attributes.get("table:number-columns-repeated", 1))
        self._column += copies
        if filled:
            self._most_copies = max(self._most_copies, copies * self._row_copies)
            self._width = max(self._width, self._column)
            check_cells(self._file, self._row, self._width, MOST_SHEET_CELLS)

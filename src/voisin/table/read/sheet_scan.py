"""Looks through a workbook's XML for what its reader cannot survive, or does not tell.

The reader allocates each sheet's whole rectangle, however few cells are filled, and aborts the process if
that fails. It also gives a formula's saved value, even where no spreadsheet ever calculated one.
"""

from __future__ import annotations

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.options import MOST_SHEET_CELLS, check_cells, check_unpacked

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
_REFERENCE = re.compile(rb"""\br=["']([A-Z]{1,3})(\d{1,7})["']""")
_TEXT_RESULT = re.compile(rb"""\bt=["']str["']""")


@dataclass
class Scan:
    # Whether every sheet is known to fit in memory. If not, it is read in a process of its own.
    measured: bool = False
    # By the name of each sheet. With None, the reader must find the merges, in a second pass.
    merges: dict[str, Merges] | None = None
    uncalculated: dict[str, list[Place]] = field(default_factory=lambda: defaultdict(list))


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
    for sheet in book["sheet"]:
        if part := parts.get(targets.get(sheet.get("id", ""), "").casefold()):
            scan.uncalculated[sheet["name"]] = _scan_sheet(file, archive, part, awaited, scan)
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

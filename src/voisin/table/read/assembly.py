"""Turns the blocks of a file into Tables, leaving out what is not data and saying so."""

from __future__ import annotations

import math
import re

import numpy as np

from voisin.errors import VoisinError, abridge
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.table.cells import Cells
from voisin.table.column import level_key
from voisin.table.options import Reading
from voisin.table.read.blocks import Block
from voisin.table.read.layout import Layout, Row, is_quantity, mostly_numbers
from voisin.table.read.sources import Source
from voisin.table.table import Table, TextStyle, distinct_columns
from voisin.table.types.conventions import Habits
from voisin.table.types.spellings import NO_VALUE

_LONGEST_FOOTER = 20
_ROWS_COMPARED = 200
_TOTAL = re.compile(
    r"(?:grand |sub|sous-)?(?:totals?|totaux|sum|somme|ensemble|mean|average|moyenne)"
    r"(?: général| générale)? ?:?"
)
_NOTE = re.compile(r"```|[#*(©]|\w[\w ]{0,30}:")
# Totals are often rounded.
_TOLERANCE = 0.005


def without_footer(block: Block, reading: Reading) -> tuple[Block, list[Notice]]:
    """The block, which has no blank rows, less the rows at its end that are not data."""
    if len(block.columns) < 2 or len(block) < 3 or _is_full(*_rows(block, len(block) - 1, len(block))):
        return block, []
    top = _rows(block, 0, min(len(block) - 1, _ROWS_COMPARED, max(3, 20_000 // len(block.columns))))
    tail = _rows(block, max(1, len(block) - min(_LONGEST_FOOTER, len(top))), len(block))
    end = len(block)
    notices: list[Notice] = []
    while len(tail) > 1 and end > 2:
        row = tail.pop()
        above = [other for other in top + tail if other.line < row.line]
        values = {"line": str(row.line), "text": row.summary()}
        if _is_note(row, above):
            notice = Notice("footer-row", msg('Line {line} is a note and was left out: "{text}".', **values))
        elif _is_total(row, above, block, end - 1, reading):
            notice = Notice(
                "totals-row", msg('Line {line} holds totals and was left out: "{text}".', **values)
            )
        else:
            break
        notices.insert(0, notice)
        end -= 1
    return block.keep(np.arange(len(block)) < end), notices


def _rows(block: Block, start: int, stop: int) -> list[Row]:
    columns = [cells.listed(start, stop) for cells in block.columns]
    return [
        Row(*pair) for pair in zip(block.lines[start:stop].tolist(), zip(*columns, strict=True), strict=True)
    ]


def _is_full(row: Row) -> bool:
    """With no gap and no word for a total, a row is data whatever is above it."""
    return len(_filled_cells(row)) == len(row.cells) and _label(row) is None


def _label(row: Row) -> int | None:
    return next(
        (
            c
            for c in _filled_cells(row)
            if row.text(c)[0].isalpha() and _TOTAL.fullmatch(level_key(row.text(c)))
        ),
        None,
    )


def _filled_cells(row: Row) -> list[int]:
    return [column for column in range(len(row.cells)) if row.text(column)]


def _is_new_word(row: Row, above: list[Row], column: int) -> bool:
    text = row.text(column)
    known = text.lower() in NO_VALUE or any(other.text(column) == text for other in above)
    return not known and not is_quantity(row.cells[column])


def _is_note(row: Row, above: list[Row]) -> bool:
    """One piece of text alone at the start of its row, which could not be a row with missing cells."""
    first, *others = _filled_cells(row) or [0]
    if others or first > min(_filled_cells(above[0]), default=0) or not _is_new_word(row, above, first):
        return False
    data = [other for other in above if len(_filled_cells(other)) > 1]
    apart = bool(data) and row.line - data[-1].line > len(above) - above.index(data[-1])
    marked = _NOTE.match(row.text(first)) and not any(_NOTE.match(other.text(first)) for other in data)
    return bool(data) and bool(
        apart or marked or (" " in row.text(first) and mostly_numbers(data[:20], first))
    )


def _is_total(row: Row, above: list[Row], block: Block, position: int, reading: Reading) -> bool:
    filled = _filled_cells(row)
    numbers = [column for column in filled if is_quantity(row.cells[column])]
    label = _label(row)
    gaps = [
        c for c in range(len(row.cells)) if not row.text(c) and all(other.text(c) for other in above[:20])
    ]
    if label is None:
        bare = gaps and numbers and numbers == filled and position >= 5
        return bool(bare) and all(_adds_up(block.columns[c], position, reading, means=False) for c in numbers)
    if not _is_new_word(row, above, label):
        return False
    # Total is also a company and Average a grade, so the row must differ from data in some other way.
    if mostly_numbers(above[:20], label) or (gaps and len(filled) == len(numbers) + 1):
        return True
    means = "tot" not in row.text(label).lower()
    return any(_adds_up(block.columns[c], position, reading, means=means) for c in numbers)


def _adds_up(cells: Cells, position: int, reading: Reading, *, means: bool) -> bool:
    try:
        values = Table({"": cells.take(np.arange(position + 1))}, reading).column("").values
    except VoisinError:
        return False
    above = values[:-1][~np.isnan(values[:-1])]
    totals = [above.sum(), above.mean()] if means and len(above) else [above.sum()]
    several = bool(np.count_nonzero(above) > 1)
    return several and any(math.isclose(values[-1], total, rel_tol=_TOLERANCE) for total in totals)


class Assembly:
    """Makes the successive parts of one table."""

    def __init__(
        self, source: Source, layout: Layout, reading: Reading, style: TextStyle | None = None
    ) -> None:
        self.source, self.layout, self.reading, self.style = source, layout, reading, style
        self._habits: Habits | None = None
        self._rows = 0

    def table(self, block: Block, *, last: bool) -> Table:
        notices = [] if self._rows else list(self.layout.notices)
        notices += self._unnamed(block)
        block = self._without_blanks(block, notices, last)
        if last:
            block, below = without_footer(block, self.reading)
            notices += below
        block = self._evened(block, notices)
        named = [(name, cells) for name, cells in zip(self.layout.names, block.columns, strict=True) if name]
        columns = distinct_columns([name for name, _ in named], [cells for _, cells in named], notices)
        usual_mark = "" if self.style is None else "," if self.style.delimiter == ";" else "."
        self._habits = self._habits or Habits(list(columns.values()), usual_mark)
        table = Table(columns, self.reading, first_row=self._rows + 1, habits=self._habits, notices=notices)
        table.source, table.path, table.lines = self.source.name, self.source.path, block.lines
        table.style = self.style
        table.row_names = block.columns[0] if self.layout.row_names else None
        self._rows += len(table)
        return table

    def _without_blanks(self, block: Block, notices: list[Notice], last: bool) -> Block:
        named = [0] * self.layout.row_names + [
            column for column, name in enumerate(self.layout.names) if name
        ]
        blank = block.blank(named or [0])
        if not blank.any():
            return block
        trailing = np.logical_and.accumulate(blank[::-1])[::-1] & last
        if len(block.columns) == 1:
            # In a single column, that is how a missing cell looks.
            return block.keep(~trailing)
        if len(lines := block.lines[blank & ~trailing]):
            message = plural(
                "{n} empty row was left out, on line {lines}.",
                "{n} empty rows were left out, on lines {lines}.",
                len(lines),
                lines=abridge(map(str, lines[:6]), 5),
            )
            notices.append(Notice("empty-rows", message))
        return block.keep(~blank)

    def _evened(self, block: Block, notices: list[Notice]) -> Block:
        if not block.uneven:
            return block
        width, policy = self.layout.widths[0], self.reading.uneven
        lines = {"lines": abridge(map(str, block.uneven), 5)}
        if policy == "skip":
            message = plural(
                "{n} row with too few or too many cells was left out, on line {lines}.",
                "{n} rows with too few or too many cells were left out, on lines {lines}.",
                len(block.uneven),
                **lines,
            )
            notices.append(Notice("uneven-rows", message))
            return block.keep(~np.isin(block.lines, list(block.uneven)))
        for line, count in block.uneven.items():
            if count > width or policy != "pad":
                raise self._uneven(line, count, width)
        message = plural(
            "{n} short row was completed with missing cells, on line {lines}.",
            "{n} short rows were completed with missing cells, on lines {lines}.",
            len(block.uneven),
            **lines,
        )
        notices.append(Notice("uneven-rows", message))
        return block

    def _uneven(self, line: int, count: int, width: int) -> VoisinError:
        remedy = msg("Complete it, or use --uneven pad if its last cells are missing, or --uneven skip.")
        if count > width:
            remedy = msg("Put quotes around any cell that contains the delimiter, or use --uneven skip.")
        return VoisinError(
            plural(
                'Line {line} of "{file}" has {n} cell, but the header has {width}. {remedy}',
                'Line {line} of "{file}" has {n} cells, but the header has {width}. {remedy}',
                count,
                line=str(line),
                file=self.source.name,
                width=width,
                remedy=remedy,
            )
        )

    def _unnamed(self, block: Block) -> list[Notice]:
        numbers = [
            str(column + 1)
            for column in range(self.layout.row_names, len(block.columns))
            if not self.layout.names[column] and not block.columns[column].blank().all()
        ]
        message = plural(
            "Column {numbers} has no name and few values, and was left out.",
            "Columns {numbers} have no name and few values, and were left out.",
            len(numbers),
            numbers=abridge(numbers),
        )
        return [Notice("unnamed-column", message)] if numbers else []

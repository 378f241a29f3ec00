"""Finds the header among the top rows of a file or a sheet, past titles and above any units."""

from __future__ import annotations

import itertools
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from voisin.errors import VoisinError
from voisin.locale import Message, msg, plural
from voisin.notices import Notice
from voisin.table.column import Cell, shown
from voisin.table.options import Reading, check_columns
from voisin.table.types.parsing import read_moment, read_numeral
from voisin.table.types.spellings import NO_VALUE

HEAD_ROWS = 200
_COLUMNS_JUDGED = 40
_ROWS_JUDGED = 9
_NO_UNIT = frozenset(["-", "--", "---", "–", "—"])


class Row(NamedTuple):
    line: int
    cells: Sequence[Cell]

    def text(self, column: int) -> str:
        cell = self.cells[column] if column < len(self.cells) else None
        return "" if cell is None else str(cell).strip()

    def blank(self) -> bool:
        return not any(map(self.text, range(len(self.cells))))

    def summary(self) -> str:
        return shown(" ".join(filter(None, map(self.text, range(min(len(self.cells), 30))))))


@dataclass
class Layout:
    # One for each cell of a row. A column with an empty name is no part of the data.
    names: list[str]
    # The numbers of cells that a row may have. The first is the usual one.
    widths: tuple[int, ...]
    # The last line above the data.
    last_line: int
    row_names: bool = False
    notices: list[Notice] = field(default_factory=list)


def is_quantity(cell: Cell) -> bool:
    return not isinstance(cell, bool) and bool(read_numeral(cell) or read_moment(cell))


def mostly_numbers(rows: Sequence[Row], column: int, missing: frozenset[str] = NO_VALUE) -> bool:
    cells = [row.cells[column] for row in rows if row.text(column).lower() not in missing]
    return 2 * sum(map(is_quantity, cells)) > len(cells)


def find_layout(head: Sequence[Row], file: str, reading: Reading, *, shifted: bool = False) -> Layout:
    """``shifted`` allows R's layout, where the header has no cell above the row names."""
    rows = [row for row in head if not row.blank()]
    if not rows:
        raise VoisinError(msg('"{file}" is empty. Check that the export finished.', file=file))
    check_columns(max(len(row.cells) for row in rows))
    if reading.header == 0:
        width = len(rows[0].cells)
        return Layout([f"V{n}" if _filled(rows, n - 1) else "" for n in range(1, width + 1)], (width,), 0)
    if shifted and (start := _above_row_names(rows)) is not None:
        rows[start] = Row(rows[start].line, ["", *rows[start].cells])
    body = _Body(rows, reading)
    start = _given_header(rows, file, reading.header) if reading.header else body.header(file)
    header, below = rows[start], rows[start + 1 :]
    layout = Layout([], _widths(header, below), header.line)
    if start and not reading.header:
        layout.notices.append(Notice("title-rows", _titles_skipped(rows[:start], header)))
    if len(below) > 1 and body.is_units(below[0], below[1:]):
        units, below = below[0], below[1:]
        message = msg(
            'Line {line} holds units or labels and was left out: "{text}".',
            line=str(units.line),
            text=units.summary(),
        )
        layout.notices.append(Notice("units-row", message))
        layout.last_line = units.line
    groups = rows[start - 1] if start and rows[start - 1].line == header.line - 1 else None
    _name_columns(layout, header, groups, below)
    return layout


class _Body:
    """What the data rows look like, judged from the lower half of the top rows."""

    def __init__(self, rows: list[Row], reading: Reading) -> None:
        self.rows = rows
        self.missing = NO_VALUE | {word.lower() for word in reading.missing}
        sample = rows[max(1, len(rows) // 2) :][:_ROWS_JUDGED]
        columns = range(max((len(row.cells) for row in sample), default=0))
        used = (c for c in columns if 2 * _filled(sample, c) > len(sample))
        self.used = list(itertools.islice(used, _COLUMNS_JUDGED))
        self.numeric = [c for c in self.used if mostly_numbers(sample, c, self.missing)]

    def is_number(self, row: Row, column: int) -> bool:
        return column < len(row.cells) and is_quantity(row.cells[column])

    def is_word(self, row: Row, column: int) -> bool:
        return row.text(column).lower() not in self.missing and not self.is_number(row, column)

    def header(self, file: str) -> int:
        """The position of the row that best names the columns, at or above the first row of data."""
        # The first column may hold row names, and so have no name itself.
        named = self.used[1:] or self.used
        ranks: dict[int, tuple[int, int, bool]] = {}
        for position, row in enumerate(self.rows):
            filled = sum(bool(row.text(column)) for column in named)
            if 2 * filled <= len(named):
                continue
            words = sum(self.is_word(row, column) for column in self.numeric)
            after_gap = position > 0 and row.line > self.rows[position - 1].line + 1
            ranks[position] = (words, filled, after_gap and words == len(self.numeric))
            numbers = sum(self.is_number(row, column) for column in self.numeric)
            # In two columns, "Exported on, 2024-01-31" looks like data, so look a little further.
            if not self.numeric or (numbers > words and (len(self.used) > 2 or len(ranks) > 4)):
                break
        best = max(ranks, key=ranks.__getitem__, default=0)
        if ranks and self.numeric and not self._names_columns(best):
            best = min(ranks)
            if best and self._is_short_header(best - 1):
                return best - 1
            self._check_has_names(best, file)
        return best

    def _is_short_header(self, position: int) -> bool:
        """Names straight above bare numbers are the header, even if the rows are then too long."""
        row, below = self.rows[position : position + 2]
        names = sum(self.is_word(row, column) for column in self.used)
        return names > 1 and not any(self.is_word(below, column) for column in self.used)

    def _names_columns(self, position: int) -> bool:
        return any(self.is_word(self.rows[position], column) for column in self.numeric)

    def _check_has_names(self, position: int, file: str) -> None:
        """Numbers can be names where they run in order, as years and pixel numbers do."""
        row, below = self.rows[position], self.rows[position + 1 :]
        cells = [row.cells[column] for column in self.numeric if self.is_number(row, column)]
        values = [_value(cell) for cell in cells]
        steps = {b > a if a != b else None for a, b in itertools.pairwise(values)}
        if steps not in (set(), {True}, {False}) or self._repeats_below(row, below):
            raise VoisinError(
                msg(
                    'Line {line} of "{file}" looks like data, not column names: "{text}". Use --header 0 '
                    "if the columns have no names, or --header {line} if these are the names.",
                    line=str(row.line),
                    file=file,
                    text=row.summary(),
                )
            )

    def is_units(self, row: Row, below: list[Row]) -> bool:
        words = [row.text(column) for column in self.numeric if self.is_word(row, column)]
        filled = set(map(row.text, self.used)) - {""}
        if filled and filled <= _NO_UNIT and len(self.numeric) > 1:
            return True
        if not words or any(self.is_number(row, column) for column in self.numeric):
            return False
        others = [row.text(column) for column in self.used if column not in self.numeric]
        # One word may be a slip in the first row of data, unless the rest of the row is bare.
        marked = (
            len(words) > 1 or words[0][0] in "([" or (len(self.used) > 1 and set(others) <= {"", *_NO_UNIT})
        )
        return marked and not self._repeats_below(row, below)

    def _repeats_below(self, row: Row, below: list[Row]) -> bool:
        words = [column for column in self.used if self.is_word(row, column)]
        return any(other.text(column) == row.text(column) for column in words for other in below)


def _value(cell: Cell) -> float:
    readings: Any = read_numeral(cell) or read_moment(cell)
    return float(readings[math.isnan(readings[0])])


def _filled(rows: Sequence[Row], column: int) -> int:
    return sum(bool(row.text(column)) for row in rows)


def _given_header(rows: list[Row], file: str, line: int) -> int:
    for position, row in enumerate(rows):
        if row.line == line:
            return position
    raise VoisinError(
        msg(
            'Line {line} of "{file}" is empty. Give --header the line of the column names.',
            line=str(line),
            file=file,
        )
    )


def _above_row_names(rows: list[Row]) -> int | None:
    """The position of a header that is one cell short of every row, each starting with its own name."""
    header, *below = rows
    names = {row.text(0) for row in below}
    longer = {len(row.cells) for row in below} == {len(header.cells) + 1}
    words = len(header.cells) > 1 or (bool(below) and is_quantity(below[0].cells[-1]))
    return 0 if longer and words and len(names) == len(below) and _filled(below, len(header.cells)) else None


def _widths(header: Row, below: list[Row]) -> tuple[int, ...]:
    """Rows may differ from the header by a delimiter at the end of the line, if most of them do."""
    own = len(header.cells)
    counts = Counter(len(row.cells) for row in below)
    usual = max([own, *counts], key=counts.__getitem__)
    longer = [header] if usual < own else below
    spare = any(_filled(longer, column) for column in range(min(own, usual), max(own, usual)))
    return (own,) if spare or usual == own else (usual, own)


def _titles_skipped(titles: list[Row], header: Row) -> Message:
    return plural(
        'The column names are on line {line}. {n} line above them was left out: "{text}".',
        'The column names are on line {line}. {n} lines above them were left out, from "{text}".',
        len(titles),
        line=str(header.line),
        text=titles[0].summary(),
    )


def _name_columns(layout: Layout, header: Row, groups: Row | None, below: list[Row]) -> None:
    names = [_tidy(header.text(column)) for column in range(max(layout.widths))]
    if groups is not None and sum(map(bool, map(groups.text, range(len(names))))) > 1:
        names = _under_groups(names, groups)
    first = [row.text(0) for row in below]
    if names[0] in ("", "Unnamed: 0") and any(first) and len(set(first)) == len(first) and any(names[1:]):
        names[0], layout.row_names = "", True
        layout.notices.append(Notice("row-names", msg("The first column holds row names, and is not data.")))
    for column in range(layout.row_names, len(names)):
        if not names[column] and 2 * _filled(below, column) > len(below):
            names[column] = f"V{column + 1}"
            message = msg(
                'Column {number} has no name, and is called "{name}".', number=column + 1, name=names[column]
            )
            layout.notices.append(Notice("unnamed-column", message))
    layout.names = names


def _under_groups(names: list[str], groups: Row) -> list[str]:
    """Where the lower row of a header leaves a name empty or repeated, the upper row completes it."""
    counts = Counter(names)
    completed, group = [], ""
    for column, name in enumerate(names):
        above = _tidy(groups.text(column))
        group = above or group
        completed.append(above if not name else f"{group} {name}".strip() if counts[name] > 1 else name)
    return completed


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())

"""Finds the data among the rows of a file or a sheet: below titles, names and units, and above totals."""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.locale import Message, msg, plural
from voisin.notices import Notice
from voisin.table.cells import Cells, PolarsCells
from voisin.table.column import Cell, level_key, shown
from voisin.table.options import MOST_PADDED_CELLS, Reading, check_columns, too_uneven
from voisin.table.table import Table
from voisin.table.types.parsing import NO_VALUE, first_reading, read_date, read_numeral

# Each cell that is looked at takes a Python step, so these bound the work on a long or a wide table.
HEAD_ROWS = 200
_COLUMNS_JUDGED = 40
_ROWS_JUDGED = 9
# Lines such as "Exported on, 2024-01-31" above a table of two columns.
_MOST_EXPORT_DETAILS = 4
_NO_UNIT = frozenset(["-", "--", "---", "–", "—"])

# The last rows that may be notes or totals, and the top of the table that they are compared with.
_LONGEST_FOOTER = 20
_ROWS_COMPARED, _CELLS_COMPARED = 200, 20_000
# So many rows show whether a column holds numbers, or has gaps.
_ROWS_SHOWING_KIND = 20
# Below fewer rows, a row with no label could be their sum by chance.
_FEWEST_SUMMED = 5
_TOTAL = re.compile(
    r"(?:grand |sub|sous-)?(?:totals?|totaux|sum|somme|ensemble|mean|average|moyenne)"
    r"(?: général| générale)? ?:?"
)
_NOTE = re.compile(r"```|[#*(©]|\w[\w ]{0,30}:")
# Totals are often rounded.
_TOLERANCE = 0.005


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


@dataclass
class RowBlock:
    columns: list[Cells]
    lines: NDArray[np.int64]
    # By line, the number of cells of each row that had too few or too many.
    uneven: dict[int, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, wanted: NDArray[np.bool_]) -> RowBlock:
        if wanted.all():
            return self
        rows = np.flatnonzero(wanted)
        lines = self.lines[rows]
        kept = set(lines[np.isin(lines, list(self.uneven))].tolist())
        uneven = {line: count for line, count in self.uneven.items() if line in kept}
        return RowBlock([cells.take(rows) for cells in self.columns], lines, uneven)

    def packed(self) -> RowBlock:
        return RowBlock([PolarsCells(cells.series()) for cells in self.columns], self.lines, self.uneven)

    def blank(self, columns: Sequence[int]) -> NDArray[np.bool_]:
        """Which rows have nothing in these columns."""
        rows = np.flatnonzero(self.columns[columns[0]].blank())
        for column in columns[1:]:
            rows = rows[self.columns[column].take(rows).blank()] if len(rows) else rows
        blank = np.zeros(len(self), bool)
        blank[rows] = True
        return blank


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


def from_rows(rows: list[Any], lines: Sequence[int], layout: Layout, container: type[Cells]) -> RowBlock:
    """Rows of other widths are cut or padded, and noted. Lines that are merely blank are dropped."""
    width = len(layout.names)
    uneven = {}
    if set(map(len, rows)) - {width}:
        even, starts = [], []
        for cells, line in zip(rows, lines, strict=True):
            if len(cells) != width:
                if width > 1 and not "".join(cells).strip():
                    continue
                if len(cells) not in layout.widths and cells:
                    uneven[line] = len(cells)
                if len(uneven) * width > MOST_PADDED_CELLS:
                    raise too_uneven(next(iter(uneven)), width)
                cells = [*cells[:width], *[""] * (width - len(cells))]
            even.append(cells)
            starts.append(line)
        rows, lines = even, starts
    columns = zip(*rows, strict=True) if rows else [()] * width
    return RowBlock([container(cells) for cells in columns], np.array(lines, np.int64), uneven)


def join_blocks(blocks: Sequence[RowBlock]) -> RowBlock:
    if len(blocks) == 1:
        return blocks[0]
    parts = zip(*(block.columns for block in blocks), strict=True)
    columns = [first.followed_by(others) for first, *others in parts]
    uneven = dict(itertools.chain.from_iterable(block.uneven.items() for block in blocks))
    return RowBlock(columns, np.concatenate([block.lines for block in blocks]), uneven)


def without_footer(block: RowBlock, reading: Reading) -> tuple[RowBlock, list[Notice]]:
    """The block, which has no blank rows, less the rows at its end that are not data."""
    if len(block.columns) < 2 or len(block) < 3 or _is_full(*_rows(block, len(block) - 1, len(block))):
        return block, []
    top = _rows(block, 0, min(len(block) - 1, _ROWS_COMPARED, max(3, _CELLS_COMPARED // len(block.columns))))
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


class _Body:
    """What the data rows look like, judged from the lower half of the top rows."""

    def __init__(self, rows: list[Row], reading: Reading) -> None:
        self.rows = rows
        self.missing = NO_VALUE | {word.lower() for word in reading.missing}
        sample = rows[max(1, len(rows) // 2) :][:_ROWS_JUDGED]
        columns = range(max((len(row.cells) for row in sample), default=0))
        used = (c for c in columns if 2 * _filled(sample, c) > len(sample))
        self.used = list(itertools.islice(used, _COLUMNS_JUDGED))
        self.numeric = [c for c in self.used if _mostly_numbers(sample, c, self.missing)]

    def is_number(self, row: Row, column: int) -> bool:
        return column < len(row.cells) and _is_quantity(row.cells[column])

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
            if not self.numeric or (
                numbers > words and (len(self.used) > 2 or len(ranks) > _MOST_EXPORT_DETAILS)
            ):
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
        parsed = (read_numeral(cell) or read_date(cell) for cell in cells)
        values = list(map(first_reading, filter(None, parsed)))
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


def _is_quantity(cell: Cell) -> bool:
    return not isinstance(cell, bool) and bool(read_numeral(cell) or read_date(cell))


def _mostly_numbers(rows: Sequence[Row], column: int, missing: frozenset[str] = NO_VALUE) -> bool:
    cells = [row.cells[column] for row in rows if row.text(column).lower() not in missing]
    return 2 * sum(map(_is_quantity, cells)) > len(cells)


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
    words = len(header.cells) > 1 or (bool(below) and _is_quantity(below[0].cells[-1]))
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


def _rows(block: RowBlock, start: int, stop: int) -> list[Row]:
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
    return not known and not _is_quantity(row.cells[column])


def _is_note(row: Row, above: list[Row]) -> bool:
    """One piece of text alone at the start of its row, which could not be a row with missing cells."""
    first, *others = _filled_cells(row) or [0]
    if others or first > min(_filled_cells(above[0]), default=0) or not _is_new_word(row, above, first):
        return False
    data = [other for other in above if len(_filled_cells(other)) > 1]
    apart = bool(data) and row.line - data[-1].line > len(above) - above.index(data[-1])
    marked = _NOTE.match(row.text(first)) and not any(_NOTE.match(other.text(first)) for other in data)
    return bool(data) and bool(
        apart or marked or (" " in row.text(first) and _mostly_numbers(data[:_ROWS_SHOWING_KIND], first))
    )


def _is_total(row: Row, above: list[Row], block: RowBlock, position: int, reading: Reading) -> bool:
    filled = _filled_cells(row)
    numbers = [column for column in filled if _is_quantity(row.cells[column])]
    label = _label(row)
    gaps = [
        c
        for c in range(len(row.cells))
        if not row.text(c) and all(other.text(c) for other in above[:_ROWS_SHOWING_KIND])
    ]
    if label is None:
        bare = gaps and numbers and numbers == filled and position >= _FEWEST_SUMMED
        return bool(bare) and all(_adds_up(block.columns[c], position, reading, means=False) for c in numbers)
    if not _is_new_word(row, above, label):
        return False
    # Total is also a company and Average a grade, so the row must differ from data in some other way.
    if _mostly_numbers(above[:_ROWS_SHOWING_KIND], label) or (gaps and len(filled) == len(numbers) + 1):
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

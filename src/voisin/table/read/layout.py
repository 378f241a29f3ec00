"""Finds the data among the rows of a file or a sheet.

The body of the table gives its width and says which columns hold numbers. The other lines are judged against
that: titles, names and labels above it, repeated headers within it, and totals and notes below it.
"""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import lt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.locale import Message, msg, plural
from voisin.notices import Notice
from voisin.table.cells import Cells, ParsedCells, PolarsCells
from voisin.table.column import Cell, level_key, shown
from voisin.table.options import Reading, check_columns
from voisin.table.table import Table
from voisin.table.types.parsing import NO_VALUE, first_reading, read_date, read_numeral

# Each cell that is looked at takes a Python step, so these bound the work on a long or a wide table.
HEAD_ROWS = 200
_COLUMNS_JUDGED = 40
_ROWS_JUDGED = 9
# The data starts with so many regular rows: in two columns, "Exported on, 2024-01-31" looks like one.
_RUN = 3
# The lines of labels that may follow the names, and of titles that may precede a repeated header.
_MOST_LABELS = 6
# Dashes for a rule or for no unit, and the roles and types of Orange's .tab files.
_LABEL = re.compile(r"[-–—=_:+ ]*|class|meta|ignore|discrete|continuous|string")
_YEAR, _DECIMAL = re.compile(r"(?:1[89]|20)\d\d(?:\.0)?"), re.compile(r"-?\d*[.,]\d+")
# Between blanks, a title may have a word for each column. It shows by the small words of a sentence.
_SENTENCE = re.compile(r"[A-ZÀ-Ý].* (?:of|the|for|and|with|[Dd]ata(?:set)?|des?|du|les?|la|et|pour)(?: |$)")
# Or it shows by its capital and by the names below it, which are not units or types such as these.
_UNIT = re.compile(
    r".*[/%°²³(\[€$£].*|[kcmµn]?[mgsl]|k?(?:w|wh|j|v|hz|cal)|[khm]?pa|h|hrs?|min|sec|yrs?|mo|deg[cf]?|in|ft"
    r"|lbs?|ha|pp[mb]|eur|usd|(?:kilo|centi|milli)?(?:m[eè]t(?:re|er)|gram(?:me)?|lit(?:re|er)|seconde?)s?"
    r"|(?:an|année|year|month|day|jour|hour|heure|minute|degree|degré|inche|mile|pound|kilo|euro|dollar)s"
    r"|mois|feet|percent|int|integer|float|real|double|numeric|factor|char|str",
    re.IGNORECASE,
)
# The share of rows with a row name of their own, which leaves room for a few notes.
_ROW_NAMES = 0.9

# The last rows that may be notes or totals, and the top of the table that they are compared with.
_LONGEST_FOOTER = 20
_CELLS_COMPARED = 20_000
# So many rows show whether a column holds numbers, or has gaps.
_ROWS_SHOWING_KIND = 20
# Below fewer rows, a row with no label could be their sum by chance.
_FEWEST_SUMMED = 5
_TOTAL = re.compile(
    r"(?:grand |sub|sous-)?(?:totals?|totaux|sum|somme|ensemble|mean|average|moyenne)(?: générale?)? ?:?"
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

    def filled(self) -> list[int]:
        return [column for column in range(len(self.cells)) if self.text(column)]

    def texts(self) -> list[str]:
        return [_tidy(self.text(column)) for column in self.filled()]

    def count_filled(self, columns: Iterable[int]) -> int:
        return sum(map(bool, map(self.text, columns)))

    def summary(self) -> str:
        return shown(" ".join(Row(self.line, self.cells[:30]).texts()))


@dataclass
class Layout:
    # One for each cell of a row. A column with an empty name is no part of the data.
    names: list[str]
    # The numbers of cells that a row may have. The first is the usual one.
    widths: tuple[int, ...]
    # The last line above the data.
    last_line: int
    notices: list[Notice] = field(default_factory=list)
    row_names: bool = False
    # The header and its lines of labels, unless a row of data could look like them.
    heading: list[Row] = field(default_factory=list)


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
        rows, lines = np.flatnonzero(wanted), self.lines[wanted]
        uneven = {line: self.uneven[line] for line in lines[np.isin(lines, list(self.uneven))].tolist()}
        return RowBlock([cells.take(rows) for cells in self.columns], lines, uneven)

    def rows(self, start: int = 0, stop: int | None = None) -> list[Row]:
        lines = self.lines[start:stop].tolist()
        columns = [cells.listed(start, start + len(lines)) for cells in self.columns]
        return list(map(Row, lines, zip(*columns, strict=True)))

    def packed(self) -> RowBlock:
        return RowBlock([PolarsCells(cells.series()) for cells in self.columns], self.lines, self.uneven)

    def blank(self, columns: Sequence[int]) -> NDArray[np.bool_]:
        """Which rows have nothing in these columns."""
        blank = self.columns[columns[0]].blank()
        for column in itertools.takewhile(lambda _: blank.any(), columns[1:]):
            blank[blank] = self.columns[column].take(np.flatnonzero(blank)).blank()
        return blank


def find_layout(
    head: Sequence[Row], file: str, reading: Reading, *, shifted: bool = False, blanks: bool = False
) -> Layout:
    """``shifted`` allows R's header, with no cell above the row names. ``blanks`` separate the cells."""
    rows = [row for row in head if any(map(row.text, range(len(row.cells))))]
    lines = [row.line for row in rows]
    if not rows:
        raise VoisinError(msg('"{file}" is empty. Check that the export finished.', file=file))
    if reading.header and reading.header not in lines:
        raise line_error(file, reading.header, msg("is empty. Give --header the line of the column names."))
    check_columns(max(len(row.cells) for row in rows))
    rows = rows[lines.index(reading.header) if reading.header else 0 :]
    body = _Body(rows, reading, shifted, blanks)
    start = body.header(file) if reading.header is None else 0 if reading.header else body.start
    notices = _left_out("title-rows", msg("above the table"), rows[:start])
    if reading.header == 0:
        names = [f"V{n + 1}" if _filled(rows[start:], n) else "" for n in range(body.width)]
        return Layout(names, (body.width,), lines[start - 1] if start else 0, notices)
    header, first = body.aligned(rows[start]), start + 1 + body.labels(rows[start + 1 :])
    notices += _left_out("units-row", msg("units or labels"), rows[start + 1 : first])
    layout = Layout([], _widths(header, rows[first:]), rows[first - 1].line, notices)
    if body.tally(header)[0] or (len(body.used) > 1 and not body.numeric and not body.recurs(header)):
        layout.heading = [Row(row.line, row.cells[: max(layout.widths)]) for row in rows[start:first]]
    groups = rows[start - 1] if start and lines[start - 1] == header.line - 1 and not blanks else Row(0, ())
    _name_columns(layout, header, groups, rows[first:])
    return layout


def join_blocks(blocks: Sequence[RowBlock]) -> RowBlock:
    if len(blocks) == 1:
        return blocks[0]
    parts = zip(*(block.columns for block in blocks), strict=True)
    columns = [first.followed_by(others) for first, *others in parts]
    uneven = dict(itertools.chain.from_iterable(block.uneven.items() for block in blocks))
    return RowBlock(columns, np.concatenate([block.lines for block in blocks]), uneven)


def without_repeats(block: RowBlock, layout: Layout) -> tuple[RowBlock, list[Notice]]:
    """The block less each copy of the header or of its labels, and the titles above such a copy."""
    copies = np.zeros(len(block), bool)
    for line in layout.heading:
        # A column that was parsed as numbers holds no name.
        if (filled := line.filled()) and not any(isinstance(block.columns[c], ParsedCells) for c in filled):
            same = _holds(block.columns[filled[-1]], line.cells[filled[-1]])
            rows = block.keep(same).rows() if same.any() else []
            copies[same] |= np.array([row.texts() == line.texts() for row in rows], bool)
    for _ in range(_MOST_LABELS if copies.any() else 0):
        above = np.append(copies[1:], False) & ~copies
        copies[above] = [_is_title(row, block) for row in block.keep(above).rows()]
    rows = [*filter(Row.filled, block.keep(copies).rows())] if copies.any() else []
    return block.keep(~copies), _left_out("repeated-header", msg("repeated header"), rows)


def cut_below_data(blocks: Iterable[tuple[RowBlock, bool]]) -> Iterator[tuple[RowBlock, bool]]:
    """The blocks, with any titles at the end of one moved to the next, which shows what they are."""
    moved: list[RowBlock] = []
    for following, last in blocks:
        block = join_blocks([*moved, following])
        tail = [] if last else block.rows(max(1, len(block) - _MOST_LABELS))
        count = [*(_is_title(row, block) for row in reversed(tail)), False].index(False)
        kept = np.arange(len(block)) < len(block) - count
        moved = [block.keep(~kept)] if count else []
        yield block.keep(kept), last


def without_footer(block: RowBlock, reading: Reading) -> tuple[RowBlock, list[Notice]]:
    """The block, which has no blank rows, less the rows at its end that are not data."""
    end, width = len(block), len(block.columns)
    if width < 2 or end < 3:
        return block, []
    # With no gap and no word for a total, a row is data whatever is above it.
    (row,) = block.rows(end - 1)
    if len(row.filled()) == width and _label(row) is None and row.line not in block.uneven:
        return block, []
    top = block.rows(0, min(end - 1, HEAD_ROWS, max(3, _CELLS_COMPARED // width)))
    tail = block.rows(max(1, end - min(_LONGEST_FOOTER, len(top))))
    notes: list[Row] = []
    totals: list[Row] = []
    for row in reversed(tail[1:]):
        above = list({other.line: other for other in top + tail if other.line < row.line}.values())
        note = _is_note(row, above, block)
        if not note and not _is_total(row, above, block, end - 1, reading):
            break
        (notes if note else totals).insert(0, row)
        end -= 1
    notices = _left_out("totals-row", msg("totals"), totals) + _left_out("footer-row", msg("notes"), notes)
    return block.keep(np.arange(len(block)) < end), notices


def line_error(file: str, line: int, problem: Message) -> VoisinError:
    return VoisinError(msg('Line {line} of "{file}" {problem}', line=str(line), file=file, problem=problem))


def is_quantity(cell: Cell) -> bool:
    return not isinstance(cell, bool) and bool(read_numeral(cell) or read_date(cell))


class _Body:
    """What the data rows look like, judged from the lower half of the top rows, and where they start."""

    def __init__(self, rows: list[Row], reading: Reading, shifted: bool, blanks: bool) -> None:
        self.rows, self.uneven, self.shifted, self.blanks = rows, reading.uneven, shifted, blanks
        self.missing = NO_VALUE | {word.lower() for word in reading.missing}
        lower = rows[len(rows) // 2 :]
        # Notes of one cell may outnumber the last rows of a short table.
        widths = Counter(len(row.cells) for row in rows + lower)
        self.width = max(widths, key=lambda width: (widths[width] * min(width, 3), width))
        sample = [row for row in lower if len(row.cells) == self.width] or lower
        sample = sample[:: 1 + len(sample) // _ROWS_JUDGED]
        self.used = [c for c in range(self.width) if 2 * _filled(sample, c) > len(sample)][:_COLUMNS_JUDGED]
        self.numeric = [c for c in self.used if _mostly_numbers(sample, c, self.missing)]
        self.measured = [
            c for c in self.numeric if all(_DECIMAL.match(row.text(c)) for row in sample[-_RUN:])
        ]
        run = _RUN if self.numeric else 1
        starts = (p for p in range(len(rows)) if all(map(self._is_regular, rows[p : p + run])))
        start = next(starts, len(rows) // 2 if self.numeric else 0)
        # Rows of numbers are data even when they are damaged, unless a blank line sets them apart.
        while start and rows[start - 1].line + 1 == rows[start].line and lt(*self.tally(rows[start - 1])):
            start -= 1
        self.start = start

    def tally(self, row: Row) -> tuple[int, int]:
        """How many words and how many numbers the row has where the body has numbers."""
        cells = [row.cells[c] for c in self.numeric if row.text(c).lower() not in self.missing]
        return len(cells) - (numbers := sum(map(is_quantity, cells))), numbers

    def header(self, file: str) -> int:
        """The position of the row that best names the columns: the first such row of its paragraph."""
        rows, ranks, paragraph = self.rows, {}, 0
        for position, row in enumerate(map(self.aligned, rows[: self.start + 1])):
            paragraph += row.line > rows[position - 1].line + 1
            if self._fits(row, position) and row.cells not in (above.cells for above in rows[:position]):
                words, numbers = self.tally(row)
                series = self._order(row) > max(map(self._order, rows[position + 1 :][:_RUN]), default=0)
                words, numbers = (words + numbers, 0) if series else (words, numbers)
                if (words and numbers < max(2, words)) if self.numeric else not self.recurs(row):
                    ranks[position] = (words, row.count_filled(self.used[1:]), words and paragraph)
        if ranks or len(rows) == 1 or not self.used:
            return max(ranks, key=ranks.__getitem__, default=0)
        above, row = rows[max(0, self.start - 1)], rows[self.start]
        if len(above.filled()) > 1 and len(above.cells) != len(row.cells):
            problem = msg(
                "has {count} cells, but the line above has {width}. If that is a title, use --header 0. "
                "If it holds the names, put quotes around any name or cell that contains the delimiter.",
                count=len(row.cells),
                width=len(above.cells),
                answers=[{"header": 0}],
            )
            raise line_error(file, row.line, problem)
        row = above if self._is_filled(above) and self.tally(above)[1] else row
        problem = msg(
            'looks like data, not column names: "{text}". Use --header 0 if the columns have no names, '
            "or --header {line} if these are the names.",
            line=str(row.line),
            text=row.summary(),
            answers=[{"header": 0}, {"header": row.line}],
        )
        raise line_error(file, row.line, problem)

    def aligned(self, row: Row) -> Row:
        """A header with a cell added above R's row names, or without a first mark such as # or "Data:"."""
        if self.blanks and len(row.cells) == self.width + 1 and _NOTE.fullmatch(row.text(0)):
            return Row(row.line, row.cells[1:])
        # One cell above two columns is a title, unless the rows have words for names or are counted from 1.
        counted = self.numeric and (self.numeric[0] or self.rows[self.start].text(0) == "1")
        short = self.shifted and len(row.cells) == self.width - 1 and (counted or self.width > 2)
        below = self.rows[self.start :] if short and row in self.rows[self.start - 1 : self.start] else []
        names = {other.text(0) for other in below if not _DECIMAL.fullmatch(other.text(0))}
        unique = len(names) > _ROW_NAMES * len(below) and _filled(below, self.width - 1)
        return Row(row.line, ["", *row.cells]) if unique else row

    def labels(self, below: list[Row]) -> int:
        """How many of the rows under the names hold units, types or roles."""
        count = 0
        for position, row in enumerate(below[:-1][:_MOST_LABELS]):
            words, numbers = self.tally(row)
            if numbers or position > count + 1:
                break
            # One word may be a slip in the first row of data, unless the rest of the row is bare.
            others = [row.text(c) for c in self.used if c not in self.numeric] if words else row.texts()
            bare = len(self.used) > 1 and all(map(_LABEL.fullmatch, others))
            marked = bare or words > 1 or any(row.text(c).startswith(("(", "[")) for c in self.numeric)
            data = self.recurs(row) or (not bare and self.recurs(row, {*self.used} - {*self.numeric}))
            count = position + 1 if marked and not data else count
        return count

    def recurs(self, row: Row, among: Iterable[int] = ()) -> bool:
        """Whether half its cells come again in their columns, other than in copies of the whole row."""
        columns = [column for column in among or self.numeric or self.used if row.text(column)]
        below = [other for other in self.rows if other.line > row.line and other.cells[1:] != row.cells[1:]]
        found = sum(any(other.text(column) == row.text(column) for other in below) for column in columns)
        return 2 * found >= len(columns) > 0

    def _fits(self, row: Row, position: int) -> bool:
        """Whether it has a cell for each column. Between blanks, any sentence would, but for its length."""
        below = self.rows[position + 1 : self.start] if self.blanks else []
        labels = itertools.takewhile(lambda other: not self._is_regular(other), below)
        sizes = {self.width, *(len(other.cells) for other in labels)}
        wide = {len(row.cells)} == sizes if self.blanks else len(row.cells) > max(self.used, default=0)
        # scikit-learn's files open with their numbers of rows and of predictors.
        counts = row.text(0).isdecimal() and row.text(1) == str(self.width - 1) and int(row.text(0)[:9]) > 9
        sentence = self.blanks and _SENTENCE.match(" ".join(row.texts()[:_COLUMNS_JUDGED]))
        title = counts or sentence or (row.text(0)[:1].isupper() and any(map(self._are_names, below[:1])))
        return self._is_filled(row) and (wide or bool(self.uneven)) and not title

    def _are_names(self, row: Row) -> bool:
        """Whether it has a word of its own for each column, and those are not mostly units or types."""
        words = {text for text in row.texts() if not (is_quantity(text) or text.lower() in self.missing)}
        labels = sum(bool(_UNIT.fullmatch(word) or _LABEL.fullmatch(word)) for word in words)
        return len(words) == self.width > 2 * labels

    def _is_filled(self, row: Row) -> bool:
        # The first column may hold row names, and so have no name itself.
        return 2 * row.count_filled(named := self.used[1:] or self.used) > len(named)

    def _is_regular(self, row: Row) -> bool:
        words, numbers = self.tally(row)
        return len(row.cells) == self.width and self._is_filled(row) and (numbers > words or not words)

    def _order(self, row: Row) -> int:
        """How surely its numbers are names: 2 for years or dates in order, or 0, 1, 2; 1 for other runs."""
        cells = [row.cells[c] for c in self.numeric if row.text(c) and is_quantity(row.cells[c])]
        values = list(map(first_reading, filter(None, (read_date(c) or read_numeral(c) for c in cells))))
        if not values or sorted(set(values)) not in (values, values[::-1]) or self.recurs(row):
            return 0
        times = all(read_date(cell) or _YEAR.fullmatch(str(cell).strip()) for cell in cells)
        # Doses or wavelengths are whole numbers above measurements.
        run = len(values) > _ROWS_JUDGED or sum(row.text(c).isdecimal() for c in self.measured) > 2
        return 2 if times or values == [*range(max(2, len(values)))] else run


def _mostly_numbers(rows: Sequence[Row], column: int, missing: frozenset[str] = NO_VALUE) -> bool:
    cells = [row.cells[column] for row in rows if row.text(column).lower() not in missing]
    return 2 * sum(map(is_quantity, cells)) > len(cells)


def _filled(rows: Sequence[Row], column: int) -> int:
    return sum(bool(row.text(column)) for row in rows)


def _left_out(code: str, why: Message, rows: list[Row]) -> list[Notice]:
    one = {"why": why, "line": str(rows[0].line), "text": rows[0].summary()} if rows else {}
    message = plural(
        'Line {line} was left out ({why}): "{text}".',
        '{n} lines were left out ({why}), from line {line}: "{text}".',
        len(rows),
        **one,
    )
    return [Notice(code, message)] if rows else []


def _widths(header: Row, below: list[Row]) -> tuple[int, ...]:
    """Rows may differ from the header by a delimiter at the end of the line, if most of them do."""
    own = len(header.cells)
    counts = Counter(len(row.cells) for row in below)
    usual = max([own, *counts], key=counts.__getitem__)
    longer = [header] if usual < own else below
    spare = any(_filled(longer, column) for column in range(min(own, usual), max(own, usual)))
    return (own,) if spare or usual == own else (usual, own)


def _name_columns(layout: Layout, header: Row, groups: Row, below: list[Row]) -> None:
    layout.names = names = [_tidy(header.text(column)) for column in range(max(layout.widths))]
    # Where the header leaves a name empty or repeated, the row above completes it.
    counts, group = Counter(names), ""
    for column, name in enumerate(names if groups.count_filled(range(len(names))) > 1 else ()):
        group = (above := _tidy(groups.text(column))) or group
        names[column] = above if not name else f"{group} {name}".strip() if counts[name] > 1 else name
    first = [row.text(0) for row in below]
    if names[0] in ("", "Unnamed: 0") and any(first) and len(set(first)) == len(first) and any(names[1:]):
        names[0], layout.row_names = "", True
        layout.notices.append(Notice("row-names", msg("The first column holds row names, and is not data.")))
    for column in range(layout.row_names, len(names)):
        if not names[column] and 2 * _filled(below, column) > len(below):
            names[column] = name = f"V{column + 1}"
            said = msg('Column {number} has no name, and is called "{name}".', number=column + 1, name=name)
            layout.notices.append(Notice("unnamed-column", said))


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def _holds(cells: Cells, name: Cell) -> NDArray[np.bool_]:
    text = str(name).strip()
    if cells.is_polars_text():
        return np.asarray(cells.data.str.strip_chars().eq_missing(text), bool)
    return np.array(
        [cell.strip() == text if type(cell) is str else cell == name for cell in cells.data], bool
    )


def _is_title(row: Row, block: RowBlock) -> bool:
    """Whether a row above a repeated header is blank, a total, or text that does not fill the columns."""
    first, *others = row.filled() or [0]
    loose = not others or row.line in block.uneven or _label(row) == first
    return loose and not is_quantity(row.cells[first])


def _label(row: Row) -> int | None:
    words = (column for column in row.filled() if row.text(column)[0].isalpha())
    return next((column for column in words if _TOTAL.fullmatch(level_key(row.text(column)))), None)


def _is_new_word(row: Row, above: list[Row], column: int) -> bool:
    text = row.text(column)
    known = text.lower() in NO_VALUE or any(other.text(column) == text for other in above)
    return not known and not is_quantity(row.cells[column])


def _is_note(row: Row, above: list[Row], block: RowBlock) -> bool:
    """Text at the start of its row that does not fill the columns, and could not be a row with gaps."""
    first, *others = row.filled() or [0]
    data = [other for other in above if len(other.filled()) > 1 and other.line not in block.uneven]
    if (others and row.line not in block.uneven) or not data or first > data[0].filled()[0]:
        return False
    apart = row.line - data[-1].line > len(above) - above.index(data[-1])
    marked = _NOTE.match(row.summary()) and not any(_NOTE.match(other.text(first)) for other in data)
    misplaced = " " in row.summary() and _mostly_numbers(data[:_ROWS_SHOWING_KIND], first)
    return _is_new_word(row, data, first) and bool(apart or marked or misplaced)


def _is_total(row: Row, above: list[Row], block: RowBlock, position: int, reading: Reading) -> bool:
    filled, label, top = row.filled(), _label(row), above[:_ROWS_SHOWING_KIND]
    numbers = [column for column in filled if is_quantity(row.cells[column])]
    gaps = any(not row.text(c) and _filled(top, c) == len(top) for c in range(len(row.cells)))
    if label is None:
        bare = gaps and numbers and numbers == filled and position >= _FEWEST_SUMMED
        return bool(bare) and all(_adds_up(block.columns[c], position, reading, means=False) for c in numbers)
    if not _is_new_word(row, above, label):
        return False
    # Total is also a company and Average a grade, so the row must differ from data in some other way.
    if _mostly_numbers(top, label) or (gaps and len(filled) == len(numbers) + 1):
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

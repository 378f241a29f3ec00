"""Finds the totals and notes below a table."""

from __future__ import annotations

import math
import re

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.notices import Notice
from voisin.table.blocks import Block
from voisin.table.cells import Cells
from voisin.table.columns import level_key
from voisin.table.layout import Row, is_quantity, mostly_numbers
from voisin.table.options import Reading
from voisin.table.spellings import NO_VALUE
from voisin.table.table import Table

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
    return len(_filled(row)) == len(row.cells) and _label(row) is None


def _label(row: Row) -> int | None:
    return next(
        (c for c in _filled(row) if row.text(c)[0].isalpha() and _TOTAL.fullmatch(level_key(row.text(c)))),
        None,
    )


def _filled(row: Row) -> list[int]:
    return [column for column in range(len(row.cells)) if row.text(column)]


def _is_new_word(row: Row, above: list[Row], column: int) -> bool:
    text = row.text(column)
    known = text.lower() in NO_VALUE or any(other.text(column) == text for other in above)
    return not known and not is_quantity(row.cells[column])


def _is_note(row: Row, above: list[Row]) -> bool:
    """One piece of text alone at the start of its row, which could not be a row with missing cells."""
    first, *others = _filled(row) or [0]
    if others or first > min(_filled(above[0]), default=0) or not _is_new_word(row, above, first):
        return False
    data = [other for other in above if len(_filled(other)) > 1]
    apart = bool(data) and row.line - data[-1].line > len(above) - above.index(data[-1])
    marked = _NOTE.match(row.text(first)) and not any(_NOTE.match(other.text(first)) for other in data)
    return bool(data) and bool(
        apart or marked or (" " in row.text(first) and mostly_numbers(data[:20], first))
    )


def _is_total(row: Row, above: list[Row], block: Block, position: int, reading: Reading) -> bool:
    filled = _filled(row)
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

"""Turns the blocks of a file into Tables, leaving out what is not data and saying so."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from voisin.errors import VoisinError, abridge
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.table.blocks import Block
from voisin.table.cells import Cells
from voisin.table.footers import without_footer
from voisin.table.habits import Habits
from voisin.table.layout import Layout
from voisin.table.limits import check_columns
from voisin.table.options import Reading
from voisin.table.sources import Source
from voisin.table.table import Table, TextStyle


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


def distinct_columns(
    names: Sequence[str], columns: Sequence[Cells], notices: list[Notice]
) -> dict[str, Cells]:
    """Columns by name. Exact copies count once; others that share a name are all numbered.

    None keeps the bare name, so asking for it is an error and never the wrong column.
    """
    check_columns(len(names))
    named = dict(zip(names, columns, strict=True))
    if len(named) == len(names):
        return named
    groups: dict[str, list[Cells]] = {}
    for name, cells in zip(names, columns, strict=True):
        groups.setdefault(name, []).append(cells)
    copies = {
        name
        for name, (first, *others) in groups.items()
        if all(first.to_list() == other.to_list() for other in others)
    }
    result: dict[str, Cells] = {}
    numbers: Counter[str] = Counter()
    for name, cells in zip(names, columns, strict=True):
        numbered = name
        while name not in copies and (numbered in named or numbered in result):
            numbers[name] += 1
            numbered = f"{name} ({numbers[name]})"
        result[numbered] = cells
    for name in (name for name, group in groups.items() if len(group) > 1):
        values = {"name": name, "count": len(groups[name])}
        message = msg(
            '{count} different columns are named "{name}". They are numbered, from "{name} (1)".', **values
        )
        if name in copies:
            message = msg('The column "{name}" appears {count} times, and was read once.', **values)
        notices.append(Notice("repeated-name", message))
    return result

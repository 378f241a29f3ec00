"""Reads a table, whole or a part at a time, leaving out what is not data and saying so."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from voisin.errors import VoisinError, abridge
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.table.options import Reading
from voisin.table.read.delimited import DelimitedFile
from voisin.table.read.layout import (
    Layout,
    RowBlock,
    cut_below_data,
    join_blocks,
    without_footer,
    without_repeats,
)
from voisin.table.read.sources import InputFile, open_source
from voisin.table.table import DEFAULT_READING, Table, TextStyle, distinct_columns, from_frame
from voisin.table.types.conversion import Conventions


def read_table(source: Any, reading: Reading | None = None, **options: Any) -> Table:
    """Read a file, standard input ("-"), a data frame, a dict of columns or of one row, or a list of dicts.

    The options are the fields of ``Reading``: sheet, encoding, delimiter, decimal and so on.
    """
    if isinstance(source, Table):
        return source
    reading = reading or DEFAULT_READING
    if options:
        reading = dataclasses.replace(reading, **options)
    if not isinstance(source, str | os.PathLike):
        return from_frame(source, reading).with_numeric()
    with open_source(source, held=True) as file:
        (table,) = _parts(file, reading, held=True)
        table.file_checksum = file.checksum()
    return table


def read_parts(source: Any, reading: Reading | None = None) -> Iterator[Table]:
    """A table as runs of rows, in bounded memory where the source is delimited text or Parquet."""
    if not isinstance(source, str | os.PathLike):
        yield read_table(source, reading)
        return
    with open_source(source, held=False) as file:
        yield from _parts(file, reading or DEFAULT_READING, held=False)


def _parts(source: InputFile, reading: Reading, *, held: bool) -> Iterator[Table]:
    reading.check()
    if reading.sheet is not None and source.format not in ("workbook", "r", "xport"):
        raise VoisinError(msg('"{file}" is not a workbook. Leave out --sheet.', file=source.name))
    empty = True
    for table in filter(len, _tables(source, reading, held)):
        empty = False
        yield table.with_numeric()
    if empty:
        raise VoisinError(msg('"{file}" has column names but no rows. Check the export.', file=source.name))


def _tables(source: InputFile, reading: Reading, held: bool) -> Iterator[Table]:
    """Each format's library is imported only for a file that needs it."""
    if source.format == "text":
        file = DelimitedFile(source, reading)
        builder = _TableBuilder(source, reading, file.layout, TextStyle(file.delimiter, file.encoding))
        blocks = file.blocks(held=held)
        if held:
            yield builder.table(join_blocks([block for block, _ in blocks]))
        else:
            yield from itertools.starmap(builder.table, cut_below_data(blocks))
    elif source.format == "workbook":
        from voisin.table.read.workbooks import sheet_table

        yield sheet_table(
            source, reading, lambda layout, rows: _TableBuilder(source, reading, layout).table(rows)
        )
    elif source.format == "parquet":
        from voisin.table.read.parquet import parquet_tables

        yield from parquet_tables(source, reading, held=held)
    else:
        from voisin.table.read.statistics.tables import statistics_table

        yield statistics_table(source, reading)


@dataclasses.dataclass
class _TableBuilder:
    """Makes the successive parts of one table."""

    source: InputFile
    reading: Reading
    layout: Layout
    style: TextStyle | None = None
    _conventions: Conventions | None = None
    _rows: int = 0

    def table(self, block: RowBlock, last: bool = True) -> Table:
        notices = [] if self._rows else list(self.layout.notices)
        block, repeats = without_repeats(block, self.layout)
        notices += repeats + self._unnamed(block)
        block = self._without_blanks(block, notices, last)
        if last:
            block, below = without_footer(block, self.reading)
            notices += below
        block = self._evened(block, notices)
        named = [(name, cells) for name, cells in zip(self.layout.names, block.columns, strict=True) if name]
        columns = distinct_columns([name for name, _ in named], [cells for _, cells in named], notices)
        usual_mark = "" if self.style is None else "," if self.style.delimiter == ";" else "."
        self._conventions = self._conventions or Conventions(list(columns.values()), usual_mark)
        table = Table(
            columns, self.reading, first_row=self._rows + 1, conventions=self._conventions, notices=notices
        )
        table.source, table.path, table.lines = self.source.name, self.source.path, block.lines
        table.style, table.share_read = self.style, 1.0 if last else self.source.share_read()
        table.row_names = block.columns[0] if self.layout.row_names else None
        self._rows += len(table)
        return table

    def _without_blanks(self, block: RowBlock, notices: list[Notice], last: bool) -> RowBlock:
        named = [column for column, name in enumerate(self.layout.names) if name]
        blank = block.blank([0] * self.layout.row_names + named or [0])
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

    def _evened(self, block: RowBlock, notices: list[Notice]) -> RowBlock:
        if not block.uneven:
            return block
        width, policy = self.layout.widths[0], self.reading.uneven
        count, lines = len(block.uneven), abridge(map(str, block.uneven), 5)
        if policy == "skip":
            message = plural(
                "{n} row with too few or too many cells was left out, on line {lines}.",
                "{n} rows with too few or too many cells were left out, on lines {lines}.",
                count,
                lines=lines,
            )
            block = block.keep(~np.isin(block.lines, list(block.uneven)))
        elif refused := [line for line, cells in block.uneven.items() if cells > width or policy != "pad"]:
            raise self._uneven(refused[0], block.uneven[refused[0]], width)
        else:
            message = plural(
                "{n} short row was completed with missing cells, on line {lines}.",
                "{n} short rows were completed with missing cells, on lines {lines}.",
                count,
                lines=lines,
            )
        notices.append(Notice("uneven-rows", message))
        return block

    def _uneven(self, line: int, count: int, width: int) -> VoisinError:
        remedy = msg(
            "Complete it, or use --uneven pad if its last cells are missing, or --uneven skip.",
            answers=[{"uneven": "pad"}, {"uneven": "skip"}],
        )
        if count > width:
            remedy = msg(
                "Put quotes around any cell that contains the delimiter, or use --uneven skip.",
                answers=[{"uneven": "skip"}],
            )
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

    def _unnamed(self, block: RowBlock) -> list[Notice]:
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

"""The way in for a table: whole, or a part at a time."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.options import Reading
from voisin.table.read.assembly import Assembly
from voisin.table.read.blocks import join
from voisin.table.read.delimited import DelimitedFile
from voisin.table.read.sources import Source, open_source
from voisin.table.table import DEFAULT_READING, Table, TextStyle, from_frame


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
        return from_frame(source, reading)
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


def _parts(source: Source, reading: Reading, *, held: bool) -> Iterator[Table]:
    reading.check()
    if reading.sheet is not None and source.format != "workbook":
        raise VoisinError(msg('"{file}" is not a workbook. Leave out --sheet.', file=source.name))
    read = {"text": _text_parts, "workbook": _sheet_parts, "parquet": _parquet_parts}[source.format]
    empty = True
    for table in filter(len, read(source, reading, held)):
        empty = False
        yield table
    if empty:
        raise VoisinError(msg('"{file}" has column names but no rows. Check the export.', file=source.name))


def _text_parts(source: Source, reading: Reading, held: bool) -> Iterator[Table]:
    file = DelimitedFile(source, reading)
    assembly = Assembly(source, file.layout, reading, TextStyle(file.dialect.delimiter, file.encoding))
    blocks = file.blocks(held=held)
    if held:
        yield assembly.table(join([block for block, _ in blocks]), last=True)
    else:
        yield from (assembly.table(block, last=last) for block, last in blocks)


def _sheet_parts(source: Source, reading: Reading, held: bool) -> Iterator[Table]:
    from voisin.table.read.workbooks import read_sheet

    layout, block = read_sheet(source, reading)
    yield Assembly(source, layout, reading).table(block, last=True)


def _parquet_parts(source: Source, reading: Reading, held: bool) -> Iterator[Table]:
    from voisin.table.read.parquet import parquet_frames

    rows, habits = 0, None
    for frame in parquet_frames(source, held=held):
        table = from_frame(frame, reading)
        habits = table.habits = habits or table.habits
        table.source, table.path = source.name, source.path
        table.row_numbers += rows
        rows += len(table)
        yield table

"""Splits a block of text with polars, once it is shown to hold nothing that polars would misread."""

from __future__ import annotations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.blocks import Block
from voisin.table.cells import Cells, PolarsCells
from voisin.table.layout import Layout
from voisin.table.limits import LONGEST_CELL

_QUOTE, _NEWLINE = b'"\n'


def split_regular(
    text: str, delimiter: str, layout: Layout, line: int
) -> tuple[Block, tuple[int, str]] | None:
    """The rows, then the number of lines that they take and the text left over. None if irregular."""
    width = layout.widths[0]
    # A header of our own fixes the width, and keeps polars from taking the first bytes for an archive's.
    header = delimiter.join(f"c{column}" for column in range(width)) + "\n"
    data = (header + text).encode()
    codes = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero(codes == _NEWLINE)
    quotes = np.flatnonzero(codes == _QUOTE) if '"' in text else breaks[:0]
    if not _quotes_wrap_cells(codes, quotes, ord(delimiter)):
        return None
    # The lines that end a record, and not a line within a quoted cell. The first ends our header.
    ends = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0)
    if len(ends) < 2:
        return None
    size = int(breaks[ends[-1]]) + 1
    try:
        frame = pl.read_csv(data[:size], separator=delimiter, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    lengths = np.diff(breaks[ends])
    if frame.height != len(lengths) or (lengths.max() > LONGEST_CELL and _longest_cell(frame) > LONGEST_CELL):
        return None
    # polars refuses a long row. A short one leaves the last column empty and some delimiters wanting.
    if frame[:, -1].has_nulls():
        expected = (width - 1) * (1 + np.count_nonzero(lengths > 1))
        if _count_delimiters(codes[:size], quotes, ord(delimiter)) != expected:
            return None
    spare = [pl.repeat(None, frame.height, dtype=pl.String, eager=True)] * (len(layout.names) - width)
    columns: list[Cells] = [PolarsCells(series) for series in (*frame.get_columns(), *spare)]
    block = Block(columns, line + ends[:-1].astype(np.int64))
    return block.keep((lengths > 1) | (width == 1)), (int(ends[-1]), data[size:].decode())


def _quotes_wrap_cells(codes: NDArray[np.uint8], quotes: NDArray[np.intp], delimiter: int) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled within one."""
    borders = np.zeros(256, bool)
    borders[[delimiter, _NEWLINE, _QUOTE]] = True
    return bool(borders[codes[quotes[::2] - 1]].all() and borders[codes[quotes[1::2] + 1]].all())


def _count_delimiters(codes: NDArray[np.uint8], quotes: NDArray[np.intp], delimiter: int) -> int:
    found = codes == delimiter
    quotes = quotes[quotes < len(codes)]
    if not len(quotes):
        return int(np.count_nonzero(found))
    between = np.add.reduceat(found, np.append(0, quotes), dtype=np.int32)
    return int(between[::2].sum())


def _longest_cell(frame: pl.DataFrame) -> int:
    return int(frame.select(pl.max_horizontal(pl.all().str.len_chars().max())).item() or 0)

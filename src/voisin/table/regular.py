"""Splits a block of text with polars, once it is shown to hold nothing that polars would misread."""

from __future__ import annotations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.blocks import Block, Split
from voisin.table.cells import Cells, PolarsCells
from voisin.table.layout import Layout
from voisin.table.limits import LONGEST_CELL

_QUOTE, _NEWLINE, _RETURN = b'"\n\r'
# Scanning a piece at a time keeps the temporary arrays in the processor's cache.
_PIECE = 1 << 18

Bytes = NDArray[np.uint8]


def split_regular(
    data: bytes, start: int, line: int, delimiter: str, layout: Layout, *, last: bool
) -> Split | None:
    """The rows from byte ``start``, which begins the given line. None if anything is irregular."""
    codes = np.frombuffer(data, np.uint8)[start:]
    # Each cell takes a byte at least. With more lines than that allows, padding would fill the memory.
    if _count(codes, _NEWLINE) * layout.widths[0] > len(codes):
        return None
    breaks, quotes, returns = (
        _positions(codes, byte) if data.find(byte, start) >= 0 else np.zeros(0, np.intp)
        for byte in (_NEWLINE, _QUOTE, _RETURN)
    )
    if last and not data.endswith(b"\n"):
        breaks = np.append(breaks, len(codes))
    # The lines that end a record, and not a line within a quoted cell.
    ends = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0) if len(quotes) else np.arange(len(breaks))
    if not len(ends) or (last and len(quotes) % 2):
        return None
    size = min(int(breaks[ends[-1]]) + 1, len(codes))
    codes, quotes, returns = codes[:size], quotes[quotes < size], returns[returns < size]
    # The csv module also ends a line at a lone return, and turns those within a cell into newlines.
    plain_ends = (codes.take(returns + 1, mode="clip") == _NEWLINE).all()
    if (
        not plain_ends
        or (len(returns) and len(ends) <= ends[-1])
        or not _wrap_cells(codes, quotes, delimiter)
    ):
        return None
    # polars overlooks a delimiter that is the very last byte.
    whole = data + b"\n" if data.endswith(delimiter.encode()) else data
    frame = _parse(whole if last else data[: start + size], start, delimiter)
    lengths = np.diff(breaks[ends], prepend=-1) - (
        codes[np.maximum(breaks[ends] - 1, 0)] == _RETURN if len(returns) else 0
    )
    if frame is None or frame.shape != (len(ends), layout.widths[0]):
        return None
    if not _rows_are_whole(frame, lengths, codes, quotes, delimiter):
        return None
    spare = [pl.repeat(None, frame.height, dtype=pl.String, eager=True)] * (len(layout.names) - frame.width)
    columns: list[Cells] = [PolarsCells(series) for series in (*frame.get_columns(), *spare)]
    block = Block(columns, np.append(line, line + 1 + ends[:-1]))
    return Split(block.keep((lengths > 1) | (frame.width == 1)), int(ends[-1]) + 1, start + size)


def _count(codes: Bytes, byte: int) -> int:
    starts = range(0, len(codes), _PIECE)
    return sum(int(np.count_nonzero(codes[start : start + _PIECE] == byte)) for start in starts)


def _positions(codes: Bytes, byte: int) -> NDArray[np.intp]:
    starts = range(0, len(codes), _PIECE)
    return np.concatenate([np.flatnonzero(codes[start : start + _PIECE] == byte) + start for start in starts])


def _wrap_cells(codes: Bytes, quotes: NDArray[np.intp], delimiter: str) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled within one."""
    borders = np.zeros(256, bool)
    borders[[ord(delimiter), _NEWLINE, _RETURN, _QUOTE]] = True
    # Clipped at either end of the text, a quote is its own neighbour.
    before, after = codes.take(quotes[::2] - 1, mode="clip"), codes.take(quotes[1::2] + 1, mode="clip")
    return bool(borders.take(before).all() and borders.take(after).all())


def _parse(data: bytes, start: int, delimiter: str) -> pl.DataFrame | None:
    above = data[:start]
    if above.count(b"\r") != above.count(b"\r\n"):
        return None
    try:
        return pl.read_csv(
            data, has_header=False, skip_lines=above.count(b"\n"), separator=delimiter, infer_schema=False
        )
    except (pl.exceptions.PolarsError, OSError):
        return None


def _rows_are_whole(
    frame: pl.DataFrame, lengths: NDArray[np.intp], codes: Bytes, quotes: NDArray[np.intp], delimiter: str
) -> bool:
    if lengths.max() > LONGEST_CELL and _longest_cell(frame) > LONGEST_CELL:
        return False
    # polars refuses a long row. A short one leaves the last column empty, and some delimiters wanting.
    if not frame[:, -1].has_nulls():
        return True
    count = _count(codes, ord(delimiter))
    if len(quotes):
        count -= sum(frame.select(pl.all().str.count_matches(delimiter, literal=True).sum()).row(0))
    return bool(count == (frame.width - 1) * np.count_nonzero(lengths > 1))


def _longest_cell(frame: pl.DataFrame) -> int:
    return int(frame.select(pl.max_horizontal(pl.all().str.len_chars().max())).item() or 0)

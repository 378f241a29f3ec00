"""Splits a block of text with polars, once it is shown to hold nothing that polars would misread."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.blocks import Block, Split
from voisin.table.cells import Cells, PolarsCells, Positions
from voisin.table.layout import Layout
from voisin.table.limits import LONGEST_CELL
from voisin.table.sources import Content

_QUOTE, _NEWLINE, _RETURN = b'"\n\r'
# Scanning a piece at a time keeps the temporary arrays in the processor's cache.
_PIECE = 1 << 18

Bytes = NDArray[np.uint8]


def split_regular(
    data: Content, start: int, line: int, delimiter: str, layout: Layout, *, last: bool
) -> Split | None:
    """The rows from byte ``start``, which begins the given line. None if anything is irregular."""
    codes = np.frombuffer(data, np.uint8)[start:]
    found = _record_ends(codes, data, delimiter, layout.widths[0], last)
    if found is None:
        return None
    breaks, ends = found
    size = min(int(breaks[-1]) + 1, len(codes))
    frame = _parse(data if last else data[: start + size], start, delimiter)
    if frame is None or frame.shape != (len(ends), layout.widths[0]):
        return None
    lengths = np.diff(breaks, prepend=-1)
    filled = lengths > 2
    short = np.flatnonzero(lengths == 2)
    filled[short] = codes[breaks[short] - 1] != _RETURN
    if lengths.max() > LONGEST_CELL and _longest_cell(frame) > LONGEST_CELL:
        return None
    if _has_short_row(
        frame, np.count_nonzero(filled), codes[:size], delimiter, quoted=data.find(b'"', start) >= 0
    ):
        return None
    spare = [pl.repeat(None, frame.height, dtype=pl.String, eager=True)] * (len(layout.names) - frame.width)
    columns: list[Cells] = [PolarsCells(series) for series in (*frame.get_columns(), *spare)]
    block = Block(columns, np.append(line, ends[:-1] + (line + 1)))
    return Split(block.keep(filled | (frame.width == 1)), int(ends[-1]) + 1, start + size)


def _record_ends(
    codes: Bytes, data: Content, delimiter: str, width: int, last: bool
) -> tuple[Positions, Positions] | None:
    """The byte and the line at which each record ends. None if a quote or a return is out of place."""
    offset = len(data) - len(codes)
    breaks, ends = [], []
    lines = inside = 0
    for start in range(0, len(codes), _PIECE):
        piece = codes[start : start + _PIECE]
        newlines, quotes, returns = (
            np.flatnonzero(piece == byte[0]) + start
            if data.find(byte, offset + start, offset + start + _PIECE) >= 0
            else np.zeros(0, np.intp)
            for byte in (b"\n", b'"', b"\r")
        )
        if not _wrap_cells(codes, quotes[inside::2], quotes[1 - inside :: 2], delimiter):
            return None
        # The csv module also ends a line at a lone return, and makes one within a cell a newline.
        lone = codes.take(returns + 1, mode="clip") != _NEWLINE
        if (lone | _quoted(returns, quotes, inside))[returns < len(codes) - 1 + last].any():
            return None
        outside = np.flatnonzero(~_quoted(newlines, quotes, inside))
        breaks.append(newlines[outside])
        ends.append(outside + lines)
        lines, inside = lines + len(newlines), (inside + len(quotes)) % 2
        # Each cell takes a byte at least. With more lines than that allows, padding would fill the memory.
        if len(outside) * width > 2 * len(piece) + width:
            return None
    if last and len(codes) and codes[-1] != _NEWLINE:
        breaks.append(np.array([len(codes)]))
        ends.append(np.array([lines]))
    if (last and inside) or not any(map(len, ends)):
        return None
    return np.concatenate(breaks), np.concatenate(ends)


def _quoted(positions: Positions, quotes: Positions, inside: int) -> NDArray[np.bool_]:
    if not len(quotes):
        return np.full(len(positions), bool(inside))
    return np.asarray(np.searchsorted(quotes, positions) & 1 != inside)


def _wrap_cells(codes: Bytes, opening: Positions, closing: Positions, delimiter: str) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled within one."""
    borders = np.zeros(256, bool)
    borders[[ord(delimiter), _NEWLINE, _RETURN, _QUOTE]] = True
    # Clipped at either end of the text, a quote is its own neighbour.
    before, after = codes.take(opening - 1, mode="clip"), codes.take(closing + 1, mode="clip")
    return bool(borders.take(before).all() and borders.take(after).all())


def _parse(data: Content, start: int, delimiter: str) -> pl.DataFrame | None:
    above = data[:start]
    if above.count(b"\r") != above.count(b"\r\n"):
        return None
    if data[-1] == ord(delimiter):
        # polars overlooks a delimiter that is the very last byte.
        data = data[:] + b"\n"
    source = data if isinstance(data, bytes) else data.rewound()
    try:
        return pl.read_csv(
            source, has_header=False, skip_lines=above.count(b"\n"), separator=delimiter, infer_schema=False
        )
    except (pl.exceptions.PolarsError, OSError):
        return None


def _has_short_row(frame: pl.DataFrame, rows: Any, codes: Bytes, delimiter: str, *, quoted: bool) -> bool:
    """polars refuses a long row. A short one leaves the last column empty, and some delimiters wanting."""
    if not frame[:, -1].has_nulls():
        return False
    pieces = (codes[start : start + _PIECE] for start in range(0, len(codes), _PIECE))
    count = sum(int(np.count_nonzero(piece == ord(delimiter))) for piece in pieces)
    if quoted:
        count -= sum(frame.select(pl.all().str.count_matches(delimiter, literal=True).sum()).row(0))
    return bool(count != (frame.width - 1) * rows)


def _longest_cell(frame: pl.DataFrame) -> int:
    return int(frame.select(pl.max_horizontal(pl.all().str.len_chars().max())).item() or 0)

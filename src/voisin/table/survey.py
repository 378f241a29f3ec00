"""Counts the records of some text, and checks its quotes, returns and delimiters on the way.

Each kind of byte becomes a mask with a bit for each byte, so that one operation judges 64 bytes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from voisin.table.cells import Positions
from voisin.table.limits import LONGEST_CELL

QUOTE, NEWLINE, RETURN = b'"\n\r'
# A piece at a time keeps the temporary arrays in the processor's cache. A multiple of 64.
_PIECE = 1 << 20
# A cell over the limit covers a whole run of this many words, wherever the runs start.
_RUN = LONGEST_CELL // 64 // 4

Bytes = NDArray[np.uint8]
Mask = NDArray[np.uint64]


@dataclass
class Survey:
    records: int = 0
    # The records that are blank lines, and the record of each newline that is within a cell.
    blank: list[Positions] = field(default_factory=lambda: [np.zeros(0, np.intp)])
    continued: list[Positions] = field(default_factory=lambda: [np.zeros(0, np.intp)])
    may_have_long_cell: bool = False

    def lines(self) -> int:
        return self.records + sum(map(len, self.continued))


def survey(data: bytes, delimiter: str, width: int) -> Survey | None:
    """None if a quote or a return is out of place, or the delimiters do not add up to full rows."""
    codes = np.frombuffer(data, np.uint8)
    absent = {byte for byte in (QUOTE, RETURN) if byte not in data}
    found, inside, delimiters = Survey(), 0, 0
    for window in _windows(codes):
        newlines, quotes, returns, marks = (
            np.zeros(len(window) // 64, np.uint64) if byte in absent else _mask(window == byte)
            for byte in (NEWLINE, QUOTE, RETURN, ord(delimiter))
        )
        ends, starts = newlines, _next(newlines)
        if inside or quotes.any():
            quoted = _quoted(quotes, inside)
            inside = int(quoted[-1] >> 63)
            borders = newlines | quotes | returns | marks
            # A quote opens a cell, closes one, or is doubled. The csv module rewrites a return in a cell.
            stray = (quoted & (quotes & ~_next(borders) | returns)) | (_next(quotes & ~quoted) & ~borders)
            if stray[1:].any():
                return None
            ends, marks = newlines & ~quoted, marks & ~quoted
            found.continued += _records_of(newlines & quoted, ends, found.records)
        if returns.any():
            # The csv module also ends a line at a lone return.
            if (_next(returns) & ~newlines)[1:].any():
                return None
            starts |= _next(starts & returns)
        found.blank += _records_of(starts & ends, ends, found.records)
        counts = np.add.reduceat(np.bitwise_count(ends[1:]), np.arange(0, len(ends) - 1, _RUN), dtype=np.intp)
        # Each cell takes a byte at least. With more lines than that allows, padding would fill the memory.
        if counts.sum() * width > 2 * len(window) + width:
            return None
        found.records += int(counts.sum())
        found.may_have_long_cell |= not counts.all()
        delimiters += int(np.bitwise_count(marks[1:]).sum(dtype=np.uint32))
    full = delimiters == (width - 1) * (found.records - sum(map(len, found.blank)))
    return found if full and not inside and codes[-1] != RETURN else None


def count(data: bytes, byte: bytes) -> int:
    """Several times as fast as ``bytes.count``."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def _windows(codes: Bytes) -> Iterator[Bytes]:
    """Pieces of whole words, each led by the word before it. The text starts and ends at a newline."""
    size = len(codes) + int(codes[-1] != NEWLINE)
    for start in range(0, size, _PIECE):
        window = codes[max(0, start - 64) : start + _PIECE]
        if not start:
            window = np.concatenate([np.full(64, NEWLINE, np.uint8), window])
        if start + _PIECE >= size:
            end = [NEWLINE] * (size - len(codes)) + [ord("0")] * (-size % 64)
            window = np.concatenate([window, np.array(end, np.uint8)])
        yield window


def _mask(marked: NDArray[np.bool_]) -> Mask:
    return np.packbits(marked, bitorder="little").view("<u8")


def _next(mask: Mask) -> Mask:
    """The bytes that follow those of the mask."""
    moved = mask << 1
    moved[1:] |= mask[:-1] >> 63
    return np.asarray(moved, np.uint64)


def _quoted(quotes: Mask, inside: int) -> Mask:
    """The bytes from each opening quote to just before its closing one, given the state after word 0."""
    quoted = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        quoted ^= quoted << shift
    odd = quoted >> 63
    before = np.bitwise_xor.accumulate(odd) ^ odd ^ (odd[0] ^ np.uint64(inside))
    return np.asarray(quoted ^ -before)


def _records_of(mask: Mask, ends: Mask, first: int) -> list[Positions]:
    if not mask[1:].any():
        return []
    wanted, breaks = (
        np.flatnonzero(np.unpackbits(words[1:].view(np.uint8), bitorder="little").view(bool))
        for words in (mask, ends)
    )
    return [np.searchsorted(breaks, wanted) + first]

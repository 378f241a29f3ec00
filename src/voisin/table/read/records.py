"""Splits large blocks of text with polars, once each is shown to hold nothing that polars would misread.

To show that, each kind of byte becomes a mask with a bit for each byte, so that one operation judges
64 bytes. Columns of bare numbers are then parsed straight to numbers. benchmarks/files.md gives what
each of the two saves.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.cells import Cells, Parse, ParsedBlock, ParsedCells, PolarsCells, Positions
from voisin.table.options import LONGEST_CELL, Reading
from voisin.table.read.layout import Layout, RowBlock
from voisin.table.types.parsing import R_MISSING, missing_words

QUOTE, NEWLINE, RETURN, SPACE = b'"\n\r '
# A piece at a time keeps the temporary arrays in the processor's cache. A multiple of 64.
_PIECE = 1 << 20
# A cell over the limit covers a whole run of this many words, wherever the runs start.
_WORDS_PER_RUN = LONGEST_CELL // 64 // 4

Bytes = NDArray[np.uint8]
Mask = NDArray[np.uint64]
LinesTest = Callable[[list[str]], bool]
# The positions of the columns of numbers, in a list for each type, and the keywords of read_csv.
_Schema = tuple[list[list[int]], dict[str, Any]]


@dataclass
class Records:
    """Where the records of a text lie among its lines."""

    count: int = 0
    # The records that are blank lines, and the record of each newline that is within a cell.
    blank: list[Positions] = field(default_factory=lambda: [np.zeros(0, np.intp)])
    continued: list[Positions] = field(default_factory=lambda: [np.zeros(0, np.intp)])
    may_have_long_cell: bool = False


class RecordSplitter:
    """With ``numbers``, the columns that are bare numbers all through the first block are parsed as such.

    A schema that a later block belies gives way to a more tolerant one, and at last to parsing all as text.
    """

    def __init__(self, delimiter: str, layout: Layout, reading: Reading, *, numbers: bool) -> None:
        self._delimiter, self._layout, self._decimal = delimiter, layout, reading.decimal
        self._texts = {f"column_{column}": pl.String for column in range(layout.widths[0])}
        self._missing = R_MISSING if R_MISSING in missing_words(reading) else ""
        self._schemas: list[_Schema] | None = None if numbers and reading.decimal != delimiter else []

    def regular_part(self, rest: bytes, chunk: bytes, *, last: bool) -> tuple[bytes, Records, bytes] | None:
        """The whole records of the two together, where they lie, and what follows. None if irregular."""
        end = len(chunk) if last else chunk.rfind(b"\n") + 1
        text = b"".join([rest, memoryview(chunk)[:end]])
        if self._delimiter == " " and not (text := _single_spaced(text)):
            return None
        whole = text if last or QUOTE not in text else _whole_records(text)
        found = find_records(whole, self._delimiter, len(self._texts)) if end and whole else None
        rest = text[len(whole) :] + chunk[end:]
        if not found and end and b"\r\n" in whole:
            # Web forms break the lines of a cell so.
            found = find_records(whole := whole.replace(b"\r\n", b"\n"), self._delimiter, len(self._texts))
        return (whole, found, rest) if found else None

    def split(self, text: bytes, found: Records, line: int, are_rows: LinesTest) -> RowBlock | None:
        """The rows of a regular text, which starts on the given line. None if polars would misread it."""
        filled = np.ones(found.count, bool)
        filled[np.concatenate(found.blank)] = len(self._texts) == 1
        parse = functools.partial(_parse, text, self._delimiter, self._texts, filled)
        try:
            longest = pl.max_horizontal(pl.all().str.len_chars().max()).fill_null(0)
            if found.may_have_long_cell and parse().select(longest).item() > LONGEST_CELL:
                return None
            columns = self._columns(text, parse)
        except (pl.exceptions.PolarsError, OSError):
            return None
        starts, continued = np.arange(found.count + 1), np.concatenate(found.continued)
        if len(continued):
            starts += np.searchsorted(continued, starts)
            words = [cells.data for cells in columns if type(cells) is PolarsCells]
            doubtful = np.flatnonzero(filled)[np.flatnonzero(sum(map(self._may_hold_rows, words)))]
            written = text.splitlines() if len(doubtful) else []
            spans = (written[starts[record] : starts[record + 1]] for record in doubtful)
            if any(are_rows([part.decode() + "\n" for part in span]) for span in spans):
                return None
        lines = line + (starts[:-1] if filled.all() else starts[:-1][filled])
        spare = PolarsCells(pl.Series(dtype=pl.String).clear(len(lines)))
        return RowBlock([*columns, *[spare] * (len(self._layout.names) - len(columns))], lines)

    def _may_hold_rows(self, cells: pl.Series) -> NDArray[np.bool_]:
        """Between two stray quotes, the first and last lines hold the delimiters of one row."""
        marks = cells.str.replace(r"(?s)\n.*\n", "").str.count_matches(self._delimiter, literal=True)
        return (cells.str.contains("\n") & (marks == len(self._texts) - 1)).fill_null(False).to_numpy()

    def _columns(self, text: bytes, parse: Parse) -> list[Cells]:
        texts, schemas = None, self._schemas
        if schemas is None:
            texts = parse()
            schemas = self._schemas = self._guess_schemas(text, texts, parse)
        for number, schema in enumerate(schemas):
            with contextlib.suppress(pl.exceptions.PolarsError):
                if columns := _parse_numbers(schema, text, parse, texts):
                    return columns
            self._schemas = schemas[number + 1 :]
        return list(map(PolarsCells, parse() if texts is None else texts))

    def _guess_schemas(self, text: bytes, texts: pl.DataFrame, parse: Parse) -> list[_Schema]:
        """Whole numbers are quicker to parse than floats, and to look for NA slows every cell.

        With the tolerant schema alone, credit, passengers and loans take 15 to 30% longer.
        """
        # A guess, for speed alone: the column's type decides whether these numbers are used.
        likely = "," if self._delimiter == ";" and (b"," in text or b"." not in text) else "."
        names, commas = texts.columns, (self._decimal or likely) == ","

        def unparsed(dtype: Any) -> NDArray[Any]:
            frame = parse(schema=dict.fromkeys(names, dtype), decimal_comma=commas, ignore_errors=True)
            return frame.null_count().to_numpy()[0]

        empty = np.array([cells.null_count() + (cells == self._missing).sum() for cells in texts])
        numeric = (unparsed(pl.Float64) == empty) & (empty < texts.height)
        if commas:
            # polars would take a point for the decimal mark too.
            numeric &= ~texts.select(pl.all().str.contains(".", literal=True).any()).to_numpy()[0]
        whole = numeric & (unparsed(pl.Int32) == 0)
        groups = [np.flatnonzero(group).tolist() for group in (whole, numeric & ~whole) if group.any()]
        floats = {names[column]: pl.Float64 for column in np.flatnonzero(numeric)}
        integers = {names[column]: pl.Int32 for column in np.flatnonzero(whole)}
        types = dict.fromkeys(names, pl.String) | floats
        quick = {"schema": types | integers, "decimal_comma": commas}
        tolerant = quick | {"schema": types, "null_values": dict.fromkeys(floats, self._missing)}
        return [(groups, quick), (groups, tolerant)] if groups else []


def find_records(data: bytes, delimiter: str, width: int) -> Records | None:
    """None if a quote or a return is out of place, or the delimiters do not add up to full rows."""
    codes = np.frombuffer(data, np.uint8)
    absent = {byte for byte in (QUOTE, RETURN) if byte not in data}
    found, inside, delimiters = Records(), 0, 0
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
            found.continued += _records_of(newlines & quoted, ends, found.count)
        if returns.any():
            # The csv module also ends a line at a lone return.
            if (_next(returns) & ~newlines)[1:].any():
                return None
            starts |= _next(starts & returns)
        found.blank += _records_of(starts & ends, ends, found.count)
        counts = np.add.reduceat(
            np.bitwise_count(ends[1:]), np.arange(0, len(ends) - 1, _WORDS_PER_RUN), dtype=np.intp
        )
        # Each cell takes a byte at least. With more lines than that allows, padding would fill the memory.
        if counts.sum() * width > 2 * len(window) + width:
            return None
        found.count += int(counts.sum())
        found.may_have_long_cell |= not counts.all()
        delimiters += int(np.bitwise_count(marks[1:]).sum(dtype=np.uint32))
    full = delimiters == (width - 1) * (found.count - sum(map(len, found.blank)))
    return found if full and not inside and codes[-1] != RETURN else None


def _single_spaced(text: bytes) -> bytes:
    """With one space for each run of blanks between cells. Empty if that might change a cell."""
    spaced = text.replace(b"\t", b" ").strip(b" ")
    codes = np.frombuffer(spaced, np.uint8)
    spaces, blanks = codes == SPACE, codes <= SPACE
    spare = spaces[:-1] & blanks[1:]
    if spare.any() or (blanks[:-1] & spaces[1:]).any():
        spaced = codes[np.append(~spare, True)].tobytes().replace(b"\n ", b"\n")
    odd = not text.isascii() and re.search(r"[^\S \t\r\n]", text.decode(errors="replace"))
    return b"" if odd or (QUOTE in text and spaced != text) else spaced


def _count(data: bytes, byte: bytes) -> int:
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


def _parse_numbers(
    schema: _Schema, text: bytes, parse: Parse, texts: pl.DataFrame | None
) -> list[Cells] | None:
    """None unless every cell of the schema's columns is missing, or a finite number with the right mark."""
    groups, options = schema
    frame, commas = parse(**options), options["decimal_comma"]
    numbers: dict[int, NDArray[Any]] = {}
    for group in groups:
        alike = frame[:, group]
        values = alike.to_numpy(order="fortran").T
        if np.count_nonzero(np.isfinite(values)) + sum(alike.null_count().row(0)) < values.size:
            return None
        numbers.update(zip(group, values, strict=True))
    words = {column: frame.to_series(column) for column in range(frame.width) if column not in numbers}
    if commas and b"." in text:
        in_words = sum(cells.str.count_matches(".", literal=True).sum() for cells in words.values())
        if in_words < _count(text, b"."):
            return None
    block = ParsedBlock(parse, texts, numbers, frame.height, "," if commas else ".")
    return [PolarsCells(words[c]) if c in words else ParsedCells([block], c) for c in range(frame.width)]


def _parse(
    text: bytes, delimiter: str, texts: dict[str, Any], filled: NDArray[np.bool_], /, **options: Any
) -> pl.DataFrame:
    # polars overlooks a delimiter that is the very last byte.
    ended = text if text.endswith(b"\n") else text + b"\n"
    # polars refuses a long row, so the earlier count of delimiters leaves no room for a short one.
    options = {"schema": texts, "quote_char": '"' if QUOTE in text else None} | options
    frame = pl.read_csv(ended, has_header=False, separator=delimiter, **options)
    if frame.height != len(filled):
        raise pl.exceptions.ShapeError
    return frame if filled.all() else frame.filter(filled)


def _whole_records(text: bytes) -> bytes:
    """The text up to its last newline outside quotes."""
    end, quotes = len(text), _count(text, b'"')
    while (newline := text.rfind(b"\n", 0, end)) >= 0:
        end, quotes = newline, quotes - text.count(QUOTE, newline, end)
        if quotes % 2 == 0:
            break
    return text[: newline + 1]

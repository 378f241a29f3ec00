"""Splits large blocks of text with polars, once each is shown to hold nothing that polars would misread.

Columns of bare numbers are parsed straight to numbers. benchmarks/files.md gives what that saves.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.cells import Cells, Parse, ParsedBlock, ParsedCells, PolarsCells, Positions
from voisin.table.options import LONGEST_CELL, Reading
from voisin.table.read.layout import Layout, RowBlock
from voisin.table.types.parsing import R_MISSING, missing_words

QUOTE, NEWLINE, RETURN, SPACE = b'"\n\r '

Mask = NDArray[np.uint64]
LinesTest = Callable[[list[str]], bool]
# The positions of the columns of numbers, in a list for each type, and the keywords of read_csv.
_Schema = tuple[list[list[int]], dict[str, Any]]


@dataclass
class Records:
    """Some whole records, and where they lie among the lines of their text."""

    text: bytes
    # The line on which each starts, from 0, and then the number of lines.
    starts: Positions
    filled: NDArray[np.bool_]
    longest: int
    # Whether quotes enclose cells. If none does, they are letters like any other, as in 12".
    quoted: bool


class RecordSplitter:
    """With ``numbers``, the columns that are bare numbers all through the first block are parsed as such.

    A schema that a later block belies gives way to a more tolerant one, and at last to parsing all as text.
    """

    def __init__(self, delimiter: str, layout: Layout, reading: Reading, *, numbers: bool) -> None:
        self._delimiter, self._layout, self._decimal = delimiter, layout, reading.decimal
        self._texts = {f"column_{column}": pl.String for column in range(layout.widths[0])}
        self._missing = R_MISSING if R_MISSING in missing_words(reading) else ""
        self._schemas: list[_Schema] | None = None if numbers and reading.decimal != delimiter else []

    def regular_part(self, rest: bytes, chunk: bytes, *, last: bool) -> tuple[Records, bytes] | None:
        """The whole records of the two together, and what follows them. None if they are irregular."""
        end = len(chunk) if last else chunk.rfind(b"\n") + 1
        text = b"".join([rest, memoryview(chunk)[:end], b"" if chunk[end - 1 : end] == b"\n" else b"\n"])
        text = _single_spaced(text) if self._delimiter == " " else text
        if not (end and text):
            return None
        found = find_records(text, self._delimiter, len(self._texts))
        if not found and RETURN in text:
            # Web forms put returns in a cell, and Python's csv module on Windows doubles those between rows.
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            found = find_records(text, self._delimiter, len(self._texts))
        if not found or (last and len(found.text) < len(text)):
            return None
        return found, text[len(found.text) :] + chunk[end:]

    def split(self, found: Records, line: int, are_rows: LinesTest) -> RowBlock | None:
        """The rows of records that start on the given line. None if polars would misread them."""
        parse = functools.partial(_parse, found, self._delimiter, self._texts)
        try:
            longest = pl.max_horizontal(pl.all().str.len_chars().max()).fill_null(0)
            if found.longest > LONGEST_CELL and parse().select(longest).item() > LONGEST_CELL:
                return None
            columns = self._columns(found.text, parse)
        except (pl.exceptions.PolarsError, OSError):
            return None
        starts, stops = found.starts[:-1][found.filled], found.starts[1:]
        if stops[-1] > len(stops):
            words = [cells.data for cells in columns if type(cells) is PolarsCells]
            doubtful = np.flatnonzero(sum(map(self._may_hold_rows, words)))
            written = found.text.splitlines() if len(doubtful) else []
            spans = map(slice, starts[doubtful], stops[found.filled][doubtful])
            if any(are_rows([part.decode() + "\n" for part in written[span]]) for span in spans):
                return None
        spare = PolarsCells(pl.Series(dtype=pl.String).clear(len(starts)))
        return RowBlock([*columns, *[spare] * (len(self._layout.names) - len(columns))], line + starts)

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


def find_records(text: bytes, delimiter: str, width: int) -> Records | None:
    """Those of a text that ends with a newline, less the last if it ends within quotes.

    None if a quote or a return is out of place, or the delimiters do not add up to full rows.
    """
    codes, first_quote = np.frombuffer(text, np.uint8), text.find(QUOTE)
    opening = re.compile(b'(?m)(?:^|%s) *+"' % re.escape(delimiter.encode()))
    quoted = first_quote >= 0 and bool(opening.search(text, text.rfind(NEWLINE, 0, first_quote) + 1))
    # Fresh memory costs more than a comparison, so one array serves them all. It is left with the newlines.
    flags = np.empty(len(codes), bool)
    marks, quotes, returns, newlines = (
        _mask(np.equal(codes, byte, out=flags)) if byte in text else np.zeros(-(-len(codes) // 64), np.uint64)
        for byte in (ord(delimiter), QUOTE, RETURN, NEWLINE)
    )
    ends = np.flatnonzero(flags)
    starts = np.arange(len(ends) + 1)
    if quoted:
        inside = _between(quotes)
        borders: Any = newlines | quotes | returns | marks
        # A quote opens a cell, closes one, or is doubled.
        if (inside & quotes & ~_next(borders, first=1) | _next(quotes & ~inside) & ~borders).any():
            return None
        marks &= ~inside
        if (newlines & inside).any():
            ending = ~_at(inside, ends)
            starts, ends = starts[np.append(True, ending)], ends[ending]
            if not ending[-1]:
                # The last record goes on in the next block.
                return find_records(text[: ends[-1] + 1], delimiter, width) if len(ends) else None
    lengths, returned = np.diff(ends, prepend=-1) - 1, returns.any() and codes[ends - 1] == RETURN
    # The csv module also ends a line at a lone return, and rewrites one that is in a cell.
    if np.bitwise_count(returns).sum() > np.count_nonzero(returned):
        return None
    filled = (lengths > returned) | (width == 1)
    full = np.bitwise_count(marks).sum() == (width - 1) * np.count_nonzero(filled)
    # Each cell takes a byte at least. With more blank lines than that allows, padding would fill the memory.
    if not full or len(ends) * width > 2 * len(text) + width:
        return None
    return Records(text, starts, filled, lengths.max(), quoted)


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


def _mask(marked: NDArray[np.bool_]) -> Mask:
    """A bit for each byte, so that one operation judges 64 of them."""
    bits = np.packbits(marked, bitorder="little")
    return np.pad(bits, (0, -len(bits) % 8)).view("<u8")


def _at(mask: Mask, positions: Positions) -> NDArray[np.bool_]:
    return np.asarray(mask.view(np.uint8)[positions >> 3] >> (positions & 7) & 1, bool)


def _next(mask: Mask, first: int = 0) -> Mask:
    """The bytes that follow those of the mask."""
    return np.asarray(mask << 1 | np.append(np.uint64(first), mask[:-1] >> 63), np.uint64)


def _between(quotes: Mask) -> Mask:
    """The bytes from each opening quote to just before its closing one."""
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << shift
    odd = inside >> 63
    return np.asarray(inside ^ -(np.bitwise_xor.accumulate(odd) ^ odd))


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
        if in_words < np.count_nonzero(np.frombuffer(text, np.uint8) == ord(".")):
            return None
    block = ParsedBlock(parse, texts, numbers, frame.height, "," if commas else ".")
    return [PolarsCells(words[c]) if c in words else ParsedCells([block], c) for c in range(frame.width)]


def _parse(found: Records, delimiter: str, texts: dict[str, Any], /, **options: Any) -> pl.DataFrame:
    # polars refuses a long row, so the earlier count of delimiters leaves no room for a short one.
    options = {"schema": texts, "quote_char": '"' if found.quoted else None} | options
    frame = pl.read_csv(found.text, has_header=False, separator=delimiter, **options)
    if frame.height != len(found.filled):
        raise pl.exceptions.ShapeError
    return frame if found.filled.all() else frame.filter(found.filled)

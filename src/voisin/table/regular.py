"""Splits blocks of text with polars, once each is shown to hold nothing that polars would misread."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.blocks import Block
from voisin.table.cells import Cells, PolarsCells
from voisin.table.layout import Layout
from voisin.table.limits import LONGEST_CELL
from voisin.table.options import Reading
from voisin.table.parsed import Parse, ParsedCells, Run
from voisin.table.spellings import R_MISSING, missing_words
from voisin.table.survey import QUOTE, Survey, survey

_REFUSALS = (pl.exceptions.PolarsError, OSError)


class _Plan(NamedTuple):
    """The positions of the columns to parse as numbers, by type, and the keywords of ``read_csv`` for it."""

    groups: list[list[int]]
    options: dict[str, Any]


class Splitter:
    """With ``numbers``, the columns that are bare numbers all through the first block are parsed as such.

    A plan that a block belies gives way to a more tolerant one, and at last to parsing all as text.
    """

    def __init__(self, delimiter: str, layout: Layout, reading: Reading, *, numbers: bool) -> None:
        self._delimiter, self._layout = delimiter, layout
        self._decimal = reading.decimal
        self._texts: dict[str, Any] = {f"column_{column}": pl.String for column in range(layout.widths[0])}
        self._missing = R_MISSING if R_MISSING in missing_words(reading) else ""
        self._plans: list[_Plan] | None = None if numbers and reading.decimal != delimiter else []

    def surveyed(self, rest: bytes, chunk: bytes, *, last: bool) -> tuple[bytes, Survey, bytes] | None:
        """The whole records of the two together, their survey, and what follows. None if irregular."""
        width = len(self._texts)
        end = len(chunk) if last else chunk.rfind(b"\n") + 1
        text = b"".join([rest, memoryview(chunk)[:end]])
        found = survey(text, self._delimiter, width) if end else None
        if found:
            return text, found, chunk[end:]
        # The last newline may have been within a cell.
        whole = b"" if last else _whole_records(text)
        found = survey(whole, self._delimiter, width) if 0 < len(whole) < len(text) and end else None
        return (whole, found, text[len(whole) :] + chunk[end:]) if found else None

    def split(self, text: bytes, found: Survey, line: int) -> Block | None:
        """The rows of a surveyed text, which starts on the given line. None if polars refuses it."""
        filled = np.ones(found.records, bool)
        filled[np.concatenate(found.blank)] = len(self._texts) == 1
        parse = functools.partial(_parse, text, self._delimiter, self._texts, filled)
        try:
            columns = self._columns(text, parse, checked=found.may_have_long_cell)
        except _REFUSALS:
            return None
        lines, continued = np.arange(line, line + found.records), np.concatenate(found.continued)
        if len(continued):
            lines += np.searchsorted(continued, lines - line)
        lines = lines if filled.all() else lines[filled]
        spare = PolarsCells(pl.Series(dtype=pl.String).clear(len(lines)))
        return Block([*columns, *[spare] * (len(self._layout.names) - len(columns))], lines)

    def _columns(self, text: bytes, parse: Parse, *, checked: bool) -> list[Cells]:
        texts = parse() if checked or not self._plans else None
        if texts is not None and checked and _longest_cell(texts) > LONGEST_CELL:
            raise pl.exceptions.ComputeError
        if texts is not None and self._plans is None:
            self._plans = self._planned(text, texts, parse)
        plans = self._plans or []
        for number, plan in enumerate(plans):
            with contextlib.suppress(*_REFUSALS):
                if columns := self._with_numbers(text, parse, texts, plan):
                    return columns
            self._plans = plans[number + 1 :]
        return list(map(PolarsCells, parse() if texts is None else texts))

    def _planned(self, text: bytes, texts: pl.DataFrame, parse: Parse) -> list[_Plan]:
        """Whole numbers are quicker to parse than floats, and to look for NA slows every cell."""

        def absent(dtype: Any) -> NDArray[Any]:
            frame = parse(schema=dict.fromkeys(names, dtype), decimal_comma=commas, ignore_errors=True)
            return frame.null_count().to_numpy()[0]

        # A guess, for speed alone: the column's type decides whether these numbers are used.
        likely = "," if self._delimiter == ";" and (b"," in text or b"." not in text) else "."
        names, commas = texts.columns, (self._decimal or likely) == ","
        empty = np.array([cells.null_count() + (cells == self._missing).sum() for cells in texts])
        numeric = (absent(pl.Float64) == empty) & (empty < texts.height)
        if commas:
            # polars would take a point for the decimal mark too.
            numeric &= ~texts.select(pl.all().str.contains(".", literal=True).any()).to_numpy()[0]
        whole = numeric & (absent(pl.Int32) == 0)
        groups = [np.flatnonzero(group).tolist() for group in (whole, numeric & ~whole) if group.any()]
        floats = {names[column]: pl.Float64 for column in np.flatnonzero(numeric)}
        integers = {names[column]: pl.Int32 for column in np.flatnonzero(whole)}
        quick = {"schema": self._texts | floats | integers, "decimal_comma": commas}
        tolerant = quick | {
            "schema": self._texts | floats,
            "null_values": dict.fromkeys(floats, self._missing),
        }
        return [_Plan(groups, quick), _Plan(groups, tolerant)] if groups else []

    def _with_numbers(
        self, text: bytes, parse: Parse, texts: pl.DataFrame | None, plan: _Plan
    ) -> list[Cells] | None:
        """None unless every cell of the plan's columns is missing, or a finite number with the right mark."""
        frame = parse(**plan.options)
        numbers: dict[int, NDArray[Any]] = {}
        for group in plan.groups:
            alike = frame[:, group]
            values = alike.to_numpy(order="fortran").T
            if np.count_nonzero(np.isfinite(values)) + sum(alike.null_count().row(0)) < values.size:
                return None
            numbers.update(zip(group, values, strict=True))
        words = {column: frame.to_series(column) for column in range(frame.width) if column not in numbers}
        commas = plan.options["decimal_comma"]
        if commas and b"." in text:
            in_words = sum(cells.str.count_matches(".", literal=True).sum() for cells in words.values())
            if in_words < _count(text, b"."):
                return None
        run = Run(parse, texts, numbers, frame.height, "," if commas else ".")
        return [
            PolarsCells(words[column]) if column in words else ParsedCells([run], column)
            for column in range(frame.width)
        ]


def _parse(
    text: bytes, delimiter: str, texts: dict[str, Any], filled: NDArray[np.bool_], /, **options: Any
) -> pl.DataFrame:
    # polars overlooks a delimiter that is the very last byte.
    ended = text if text.endswith(b"\n") else text + b"\n"
    # polars refuses a long row, so the survey's count of delimiters leaves no room for a short one.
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


def _count(text: bytes, byte: bytes) -> int:
    """Ten times as fast as ``bytes.count``."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(byte)))


def _longest_cell(frame: pl.DataFrame) -> int:
    return int(frame.select(pl.max_horizontal(pl.all().str.len_chars().max())).item() or 0)

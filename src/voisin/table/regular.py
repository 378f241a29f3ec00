"""Splits blocks of text with polars, once each is shown to hold nothing that polars would misread."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.table.blocks import Block
from voisin.table.cells import PolarsCells
from voisin.table.layout import Layout
from voisin.table.limits import LONGEST_CELL
from voisin.table.plans import Plans
from voisin.table.survey import QUOTE, Survey, count, survey


class Splitter:
    """With no ``plans``, every column is left as text."""

    def __init__(self, delimiter: str, layout: Layout, plans: Plans | None) -> None:
        self._delimiter, self._layout, self._plans = delimiter, layout, plans
        self._texts = {f"column_{column}": pl.String for column in range(layout.widths[0])}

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
            if found.may_have_long_cell and _longest_cell(parse()) > LONGEST_CELL:
                return None
            columns = self._plans.columns(text, parse) if self._plans else list(map(PolarsCells, parse()))
        except (pl.exceptions.PolarsError, OSError):
            return None
        lines, continued = np.arange(line, line + found.records), np.concatenate(found.continued)
        if len(continued):
            lines += np.searchsorted(continued, lines - line)
        lines = lines if filled.all() else lines[filled]
        spare = PolarsCells(pl.Series(dtype=pl.String).clear(len(lines)))
        return Block([*columns, *[spare] * (len(self._layout.names) - len(columns))], lines)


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
    end, quotes = len(text), count(text, b'"')
    while (newline := text.rfind(b"\n", 0, end)) >= 0:
        end, quotes = newline, quotes - text.count(QUOTE, newline, end)
        if quotes % 2 == 0:
            break
    return text[: newline + 1]


def _longest_cell(frame: pl.DataFrame) -> int:
    return int(frame.select(pl.max_horizontal(pl.all().str.len_chars().max())).item() or 0)

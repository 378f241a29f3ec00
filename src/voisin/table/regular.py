"""Splits a block of text with polars, once it is shown to hold nothing that polars would misread."""

from __future__ import annotations

import numpy as np
import polars as pl

from voisin.table.blocks import Block, Split
from voisin.table.cells import Cells, PolarsCells
from voisin.table.layout import Layout
from voisin.table.limits import LONGEST_CELL
from voisin.table.sources import Content
from voisin.table.survey import QUOTE, survey


def split_regular(
    data: Content, start: int, line: int, delimiter: str, layout: Layout, *, last: bool
) -> Split | None:
    """The rows from byte ``start``, which begins the given line. None if anything is irregular."""
    data = data if last else _whole_records(data[:], start)
    if len(data) <= start:
        return None
    # polars refuses a long row, so the survey's count of delimiters leaves no room for a short one.
    found = survey(data, start, delimiter, layout.widths[0])
    if found is None:
        return None
    frame = _parse(data, start, delimiter)
    if frame is None or frame.shape != (found.records, layout.widths[0]):
        return None
    if found.may_have_long_cell and _longest_cell(frame) > LONGEST_CELL:
        return None
    spare = [pl.repeat(None, frame.height, dtype=pl.String, eager=True)] * (len(layout.names) - frame.width)
    columns: list[Cells] = [PolarsCells(series) for series in (*frame.get_columns(), *spare)]
    lines, continued = np.arange(line, line + found.records), np.concatenate(found.continued)
    if len(continued):
        lines += np.searchsorted(continued, lines - line)
    filled = np.ones(found.records, bool)
    filled[np.concatenate(found.blank)] = frame.width == 1
    return Split(Block(columns, lines).keep(filled), found.records + len(continued), len(data))


def _whole_records(data: bytes, start: int) -> bytes:
    """The text up to its last newline outside quotes."""
    end, quotes = len(data), np.count_nonzero(np.frombuffer(data, np.uint8)[start:] == QUOTE)
    while (newline := data.rfind(b"\n", start, end)) >= 0:
        end, quotes = newline, quotes - data.count(QUOTE, newline, end)
        if quotes % 2 == 0:
            break
    return data[: newline + 1]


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


def _longest_cell(frame: pl.DataFrame) -> int:
    return int(frame.select(pl.max_horizontal(pl.all().str.len_chars().max())).item() or 0)
